//! A user's steps, written out in their new order.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hvo_model::ordering::Order;
use image::{ImageFormat, RgbImage};
use serde_json::Value;

use crate::build::Scratch;
use crate::media::{picture, sheet};
use crate::procedure::{Procedure, full_text, tidy};
use crate::source::extension_of;
use crate::workspace::files::{Durability, write_atomically};

pub struct Target {
    file: PathBuf,
    form: Form,
}

enum Form {
    Records,
    Lines,
    Sheet(ImageFormat),
}

impl Target {
    /// Refuses, before any work is done, a form that cannot hold these procedures, and a file that they came from.
    pub fn new(file: PathBuf, inputs: &[PathBuf], procedures: &[Procedure]) -> Result<Self> {
        let is_input = file.canonicalize().is_ok_and(|existing| is_read_from(&existing, inputs, procedures));
        ensure!(!is_input, "{} is part of the input; give --out another name", file.display());
        let form = match &*file.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "jsonl" | "json" => Form::Records,
            "txt" => Form::Lines,
            "jpg" | "jpeg" => Form::Sheet(ImageFormat::Jpeg),
            "png" => Form::Sheet(ImageFormat::Png),
            _ => bail!("--out takes a file that ends in .jsonl, .txt, .jpg or .png"),
        };
        let mut steps = procedures.iter().flat_map(|procedure| &procedure.steps);
        let lack = match form {
            Form::Records => None,
            _ if procedures.len() > 1 => Some("holds one procedure, and the input has several"),
            Form::Lines => steps.any(|step| !step.has_text()).then_some("needs text for every step"),
            Form::Sheet(_) => {
                steps.any(|step| step.media().next().is_none()).then_some("needs a picture or a clip for every step")
            }
        };
        ensure!(lack.is_none(), "{} {}; write .jsonl", file.display(), lack.unwrap_or_default());
        Ok(Self { file, form })
    }

    pub fn write<'a>(&self, ordered: impl Iterator<Item = (&'a Procedure, &'a Order)>) -> Result<()> {
        let mut bytes = Vec::new();
        for (given, order) in ordered {
            let steps = order.positions().iter().map(|&at| given.steps[at].clone()).collect();
            let procedure = Procedure { steps, alternatives: Vec::new(), ..given.clone() };
            bytes.extend(match self.form {
                Form::Records => format!("{}\n", self.record(&procedure)?).into_bytes(),
                Form::Lines => {
                    let lines = procedure.steps.iter().map(|step| tidy(&full_text(&step.headline, &step.text)) + "\n");
                    lines.collect::<String>().into_bytes()
                }
                Form::Sheet(format) => encode(&contact_sheet(procedure)?, format)?,
            });
        }
        write_atomically(&self.file, &bytes, Durability::Synced)
    }

    /// Local media are named from the file's folder where they are within it, so that the two can move together.
    fn record(&self, procedure: &Procedure) -> Result<Value> {
        let folder = std::path::absolute(&self.file)?.parent().and_then(|folder| folder.canonicalize().ok());
        let mut record = serde_json::to_value(procedure)?;
        for (at, step) in procedure.steps.iter().enumerate() {
            for (field, url) in [("image", &step.image), ("video", &step.video)] {
                let path = url.iter().filter(|url| url.scheme() == "file").find_map(|url| url.to_file_path().ok());
                let within =
                    path.as_deref().zip(folder.as_deref()).and_then(|(path, folder)| path.strip_prefix(folder).ok());
                if let Some(relative) = within.and_then(Path::to_str) {
                    record["steps"][at][field] = relative.into();
                }
            }
        }
        Ok(record)
    }
}

/// Whether the canonical `file` is an input, a step's medium, or what may be a caption: a text beside a medium of the
/// same name, or in an input folder.
fn is_read_from(file: &Path, inputs: &[PathBuf], procedures: &[Procedure]) -> bool {
    let is_text = extension_of(file) == "txt";
    let mut inputs = inputs.iter().flat_map(|input| input.canonicalize());
    let mut media = procedures.iter().flat_map(Procedure::media).flat_map(url::Url::to_file_path);
    inputs.any(|input| input == file || (is_text && file.parent() == Some(&input)))
        || media.any(|medium| medium == file || medium.with_extension("txt") == file)
}

fn contact_sheet(procedure: Procedure) -> Result<RgbImage> {
    let steps = Scratch::pictures_of(procedure).context("cannot make the contact sheet")?;
    let cells = steps.iter().map(|step| Ok((picture::from_jpeg(&step.images.picture)?, step.headline_or_text())));
    sheet::draw(&cells.collect::<Result<Vec<_>>>()?)
}

fn encode(sheet: &RgbImage, format: ImageFormat) -> Result<Vec<u8>> {
    if format == ImageFormat::Jpeg {
        return picture::to_jpeg(sheet, 90);
    }
    let mut bytes = std::io::Cursor::new(Vec::new());
    sheet.write_to(&mut bytes, format)?;
    Ok(bytes.into_inner())
}
