//! Reads text files within size limits, with support for gzip and byte-order marks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use tempfile::TempDir;

/// The most that is read whole: a page, a list of steps, a settings file, or one line of a larger file.
pub const MAX_TEXT_BYTES: usize = 8 << 20;

/// A compressed file may expand this many times, or to the size below. Real text expands about 5 times.
const MAX_EXPANSION: u64 = 200;
const ALWAYS_EXPANDED_BYTES: u64 = 16 << 20;
const EXPANDS_TOO_FAR: &str = "it unzips to over the limit of 200 times its size; if that is right, unzip it first";

pub const NOT_UTF8: &str = "it is not UTF-8 text, which is the encoding that hvo reads";

/// Opens a file, or standard input for `-`. It unzips `.gz`, and decodes according to any byte-order mark.
pub fn open_text(path: &Path) -> Result<impl BufRead + use<>> {
    let bytes: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        if is_gzipped(path) {
            let limit = expansion_limit(&file)?;
            Box::new(Unzipped(MultiGzDecoder::new(file).take(limit)))
        } else {
            Box::new(file)
        }
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(1 << 16, text))
}

/// Returns the most bytes that the file may unzip to.
pub fn expansion_limit(compressed: &File) -> io::Result<u64> {
    Ok(compressed.metadata()?.len().saturating_mul(MAX_EXPANSION).max(ALWAYS_EXPANDED_BYTES))
}

/// A reader that fails at its limit, where `Take` would end silently.
struct Unzipped<R>(io::Take<R>);

impl<R: Read> Read for Unzipped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 { Err(io::Error::other(EXPANDS_TOO_FAR)) } else { self.0.read(buffer) }
    }
}

/// Copies a pipe into a temporary file, which lasts as long as the returned folder.
pub fn copy_of_stream(path: &Path) -> Result<(TempDir, PathBuf)> {
    const MAX_BYTES: u64 = 1 << 30;
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("input");
    let bytes = io::copy(&mut open_text(path)?.take(MAX_BYTES + 1), &mut File::create(&file)?)?;
    ensure!(bytes <= MAX_BYTES, "it is over the limit of 1 GB for a pipe; give a file");
    Ok((folder, file))
}

pub fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open_text(path)?.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() <= MAX_TEXT_BYTES,
        "cannot read {}: it is over the limit of {} MB",
        path.display(),
        MAX_TEXT_BYTES >> 20
    );
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String> {
    String::from_utf8(read_bytes(path)?).map_err(|_| anyhow!("cannot read {}: {NOT_UTF8}", path.display()))
}

/// Calls `each` with the number and text of every line that is not blank. A line that is too long or not UTF-8 is
/// passed as an error, so that the other lines are still read.
pub fn for_each_line(mut reader: impl BufRead, mut each: impl FnMut(usize, Result<&str>) -> Result<()>) -> Result<()> {
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if reader.by_ref().take(MAX_TEXT_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.len() > MAX_TEXT_BYTES {
            if !line.ends_with(b"\n") {
                reader.skip_until(b'\n')?;
            }
            each(number, Err(anyhow!("it is over the limit of {} MB for a line", MAX_TEXT_BYTES >> 20)))?;
            continue;
        }
        // Files joined with `cat` keep their byte-order marks.
        match str::from_utf8(&line).map(|text| text.trim_start_matches('\u{feff}').trim()) {
            Ok("") => {}
            // An old Mac ends lines with a carriage return alone.
            Ok(all) if number == 1 && !line.ends_with(b"\n") => {
                let mut lines = (1..).zip(all.split('\r').map(str::trim)).filter(|(_, line)| !line.is_empty());
                lines.try_for_each(|(number, line)| each(number, Ok(line)))?;
            }
            text => each(number, text.map_err(|_| anyhow!(NOT_UTF8)))?,
        }
    }
    Ok(())
}

/// Reads one JSON value; an error names the field at fault.
pub fn parse_json<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        if !error.is_data() {
            return anyhow!("it is not valid JSON: {}", error.to_string().replace("line 1 column", "column"));
        }
        // Tracking the path slows parsing, so it is done only for a record known to be wrong.
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text)).err();
        let field = traced.map(|traced| traced.path().to_string()).filter(|path| path != ".");
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        anyhow!("{}{message}", field.map(|field| format!("{field}: ")).unwrap_or_default())
    })
}

/// Returns the start of a text file, for detecting its format. Invalid UTF-8 is left for the reader to report.
pub fn head_of(path: &Path) -> Result<String> {
    // This is enough for a table's title rows and header.
    const HEAD_BYTES: u64 = 64 << 10;
    let mut head = Vec::new();
    open_text(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(String::from_utf8_lossy(&head).into_owned())
}
