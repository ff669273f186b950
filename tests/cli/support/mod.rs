//! What the tests share: a folder to run hvo in, a site to crawl, and videos to sample.
// A build without a feature leaves out the tests that use some of this.
#![cfg_attr(not(all(feature = "video", feature = "train")), allow(dead_code))]

#[cfg(all(feature = "train", target_os = "linux"))]
pub mod second_device;
pub mod site;
pub mod video;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// An empty folder in which hvo runs, with its workspace at the default hvo-data.
pub struct Lab(TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Lab {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    pub fn write_records(&self, relative: &str, records: impl IntoIterator<Item = Value>) {
        self.write(relative, records.into_iter().map(|record| format!("{record}\n")).collect::<String>());
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// `line` is split as a shell would. The environment is all but empty, so hvo meets no proxy, and no user's cache.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hvo"));
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path()).env_clear();
        // Tests run side by side, and libtorch's threads would fight over the cores.
        command.envs([("OMP_NUM_THREADS", "1"), ("HF_HUB_OFFLINE", "1"), ("CUDA_VISIBLE_DEVICES", "")]);
        command.env("HOME", self.path("home"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Like [`Self::command`], but a write that takes a file past `bytes` fails, as on a full disk.
    pub fn with_small_disk(&self, bytes: u64, line: &str) -> Command {
        let hvo = self.command(line);
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" \"$@\"", bytes / 512));
        shell.arg(hvo.get_program()).args(hvo.get_args()).current_dir(self.0.path()).env_clear();
        shell.stdout(Stdio::piped()).stderr(Stdio::piped());
        shell
    }

    /// Changes the store behind hvo's back.
    pub fn sql(&self, statements: &'static str) {
        use sqlx::Connection;
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename(self.path("hvo-data/store.sqlite"));
        let run = async {
            sqlx::raw_sql(statements).execute(&mut sqlx::SqliteConnection::connect_with(&options).await?).await
        };
        tokio::runtime::Runtime::new().unwrap().block_on(run).unwrap();
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(self.command(line).spawn().unwrap())
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        self.run(line).ok()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.ok(&format!("{line} --json")).json()
    }

    /// Asserts that the command exits with `code`, and that its message holds `cause`.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, cause: &str) -> Ran {
        let ran = self.run(line);
        assert!(
            ran.code == Some(code) && ran.stderr.contains(cause),
            "hvo {line}: exit {:?}\n{}",
            ran.code,
            ran.stderr
        );
        ran
    }

    /// Every file below a folder, by its relative path, but for the lists that hvo keeps beside its outputs.
    pub fn files(&self, relative: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.path(relative);
        let files = walkdir::WalkDir::new(&root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let is_list = |name: &str| name.starts_with('.') && name.ends_with(".hvo");
        files
            .filter(|file| !is_list(&file.file_name().to_string_lossy()))
            .map(|file| (file.path().strip_prefix(&root).unwrap().to_owned(), fs::read(file.path()).unwrap()))
            .collect()
    }

    /// Writes tiny.toml: miniature random encoders, and models to match.
    #[cfg(feature = "train")]
    pub fn write_tiny_pipeline(&self) {
        hvo_model::encoders::miniature::write_bert(&self.path("tiny-bert"), 0.1).unwrap();
        hvo_model::encoders::miniature::write_bart(&self.path("tiny-bart"), 0.1).unwrap();
        hvo_model::encoders::miniature::write_llama(&self.path("tiny-llama")).unwrap();
        hvo_model::encoders::miniature::write_resnet(&self.path("tiny-resnet")).unwrap();
        self.write("tiny.toml", include_str!("tiny.toml"));
    }
}

impl Ran {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn records(&self) -> Vec<Value> {
        records_in(&self.stdout)
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stderr.contains(words) || self.stdout.contains(words),
            "no {words:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

pub fn records_in(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The value under `key` in each element of a JSON array, as a JSON array.
pub fn column(array: &Value, key: &str) -> Value {
    array.as_array().unwrap().iter().map(|element| element[key].clone()).collect()
}

/// Text-only procedures of 2 to 5 steps of random words, from which no order can be learned.
pub fn noise_records(ids: std::ops::Range<usize>) -> impl Iterator<Item = Value> {
    ids.map(|id| {
        let mut rng = hvo_core::random::Rng::new(id as u64);
        let mut word = || (0..4).map(|_| char::from(b'a' + rng.below(26) as u8)).collect::<String>();
        let steps: Vec<Value> =
            (0..2 + id % 4).map(|_| json!({"headline": format!("{} {}", word(), word())})).collect();
        json!({"id": format!("p{id}"), "steps": steps})
    })
}

/// Waits for something that another process is bound to do. The limit only ends a test that has already failed.
#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}
