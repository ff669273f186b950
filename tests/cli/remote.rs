//! Datasets at a URL: on a web server of the test's own, and under `make test` in MinIO on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::support::site::{Manner, Reply, Site};
use crate::support::{Lab, Ran, noise_records, wait_until};
use crate::train::with_dataset;

const TRAIN: &str = "train vota --pipeline tiny.toml --epochs 1";

/// Serves a folder, with ranges. Returns its URL, and the count of requests for ranges.
fn serve(folder: PathBuf) -> (String, Arc<AtomicUsize>) {
    let server = Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.server_addr());
    let ranges = Arc::new(AtomicUsize::new(0));
    let counted = ranges.clone();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let range = request.headers().iter().find(|header| header.field.equiv("Range"));
            let range = range.and_then(|header| header.value.as_str().strip_prefix("bytes=")?.split_once('-'));
            let response = match (std::fs::read(folder.join(&request.url()[1..])), range) {
                (Err(_), _) => Response::from_data([]).with_status_code(404),
                (Ok(bytes), None) => Response::from_data(bytes),
                (Ok(bytes), Some((first, last))) => {
                    counted.fetch_add(1, Ordering::Relaxed);
                    let header = Header::from_bytes("Content-Range", format!("bytes {first}-{last}/{}", bytes.len()));
                    let part = &bytes[first.parse().unwrap()..=last.parse().unwrap()];
                    Response::from_data(part).with_status_code(206).with_header(header.unwrap())
                }
            };
            request.respond(response.with_chunked_threshold(usize::MAX)).ok();
        }
    });
    (address, ranges)
}

fn reader() -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab
}

#[test]
fn a_dataset_on_a_web_server_trains_as_it_does_in_its_folder_and_damage_is_never_read() {
    let author = with_dataset(noise_records(0..60), "4:1:1");
    let (site, ranges) = serve(author.path("hvo-data/datasets"));
    let reader = reader();
    assert_eq!(reader.json(&format!("stats --dataset {site}/wikihvo/")), author.json("stats --dataset wikihvo"));
    reader.ok(&format!("{TRAIN} --dataset {site}/wikihvo"));
    author.ok(TRAIN);
    let weights = |lab: &Lab| std::fs::read(lab.path("hvo-data/runs/vota/model/weights.safetensors")).unwrap();
    assert!(weights(&reader) == weights(&author));
    let scores = author.json("eval vota");
    assert_eq!(reader.json("eval vota"), scores);

    let asked = ranges.load(Ordering::Relaxed);
    reader.ok("eval vota");
    assert_eq!(ranges.load(Ordering::Relaxed), asked, "the cache has it all");
    for (name, bytes) in reader.files("hvo-data/cache/remote") {
        reader.write(&format!("hvo-data/cache/remote/{}", name.display()), vec![7; bytes.len()]);
    }
    assert_eq!(reader.json("eval vota"), scores);

    let shard = "hvo-data/datasets/wikihvo/data/test-00000-of-00001.tar";
    author.write(shard, author.read(shard).replace("headline", "headlinE"));
    reader.fails(&format!("verify --dataset {site}/wikihvo"), 1, "the check found damage");
    reader.fails("eval vota", 1, "a checksum is wrong");
    reader.fails(&format!("stats --dataset {site}/other"), 1, "there is no dataset at");
}

#[test]
fn a_cut_download_is_tried_again_and_a_denied_pointer_is_absent() {
    let author = with_dataset(noise_records(0..10), "8:1:1");
    let folder = author.path("hvo-data/datasets");
    let site = Site::serve(move |asked| {
        let Ok(bytes) = std::fs::read(folder.join(asked.path.trim_start_matches("/lab/"))) else {
            return Reply::status(403);
        };
        let range = format!("bytes 0-{}/{}", bytes.len() - 1, bytes.len());
        let reply = Reply::ok(bytes).header("Last-Modified", "Wed, 21 Oct 2015 07:28:00 GMT");
        // S3 always gives an ETag, and this web server does not.
        let reply = if asked.headers.contains("x-amz") { reply.header("ETag", "1") } else { reply };
        let reply = if asked.headers.contains("range:") {
            reply.with_status(206).header("Content-Range", &range)
        } else {
            reply
        };
        reply.in_manner(if asked.earlier == 0 { Manner::CutShort } else { Manner::Whole })
    });
    let reader = Lab::new();
    reader.ok(&format!("verify --dataset {}", site.url("/lab/wikihvo"))).says("again in 0.5 s");
    Ran::of(reader.command("stats --dataset s3://lab/wikihvo").envs(variables(&site.origin, SECRET)).spawn().unwrap())
        .ok();
}

#[test]
fn the_cache_keeps_to_its_limit() {
    let long = |id: usize| json!({"id": id, "steps": [format!("a{id} {}", "x".repeat(30_000)), format!("b{id}")]});
    let author = with_dataset((0..200).map(long), "1:0:0 --groups-only");
    let (site, _) = serve(author.path("hvo-data/datasets"));
    let cached = |megabytes: usize| {
        let reader = Lab::new();
        reader.ok(&format!("verify --dataset {site}/wikihvo --set folders.remote_cache_megabytes={megabytes}"));
        reader.files("hvo-data/cache/remote").values().map(Vec::len).sum::<usize>()
    };
    assert!(cached(100) > 6_000_000 && (1..=3 << 20).contains(&cached(3)));
}

#[test]
fn an_address_with_a_secret_is_refused_and_not_repeated() {
    let lab = with_dataset(noise_records(0..10), "8:1:1");
    for address in ["https://me:hunter2@127.0.0.1:1/data", "https://127.0.0.1:1/data?key=hunter2"] {
        let ran = lab.fails(&format!("stats --dataset {address}"), 1, "no user, password or query");
        assert!(!ran.stderr.contains("hunter2"));
    }
    lab.fails("stats --dataset https://127.0.0.1:1/data#part", 1, "may hold no #");
    lab.fails("stats --dataset gs://bucket/data", 1, "and not gs://");
    lab.fails("export --out https://127.0.0.1:1/data", 1, "publishes to s3:// alone");
    lab.fails("export --out s3://bucket/data --format links", 2, "with no --format");
    lab.fails("export --out folder", 2, "needs a --format");
}

const KEY: &str = "dummy-access-key";
const SECRET: &str = "dummy-secret-key";

fn variables<'a>(endpoint: &'a str, secret: &'a str) -> [(&'static str, &'a str); 3] {
    [("AWS_ENDPOINT_URL", endpoint), ("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", secret)]
}

struct Minio {
    server: Child,
    endpoint: String,
    _data: Lab,
}

impl Minio {
    /// With an empty bucket, `lab`.
    fn start() -> Self {
        let data = Lab::new();
        std::fs::create_dir_all(data.path("disk/lab")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new("minio");
        command.args(["server", "--quiet", "--address", &address]).arg(data.path("disk")).env("HOME", data.path(""));
        command.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        let server = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| TcpStream::connect(&address).is_ok());
        Self { server, endpoint: format!("http://{address}"), _data: data }
    }

    fn run_with(&self, secret: &str, lab: &Lab, line: &str) -> Ran {
        let ran = Ran::of(lab.command(line).envs(variables(&self.endpoint, secret)).spawn().unwrap());
        assert!(
            ![KEY, secret].iter().any(|word| ran.stdout.contains(word) || ran.stderr.contains(word)),
            "{}",
            ran.stderr
        );
        ran
    }

    fn run(&self, lab: &Lab, line: &str) -> Ran {
        self.run_with(SECRET, lab, line)
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

#[test]
#[ignore = "needs MinIO"]
fn a_reader_of_s3_sees_one_whole_version_and_a_run_keeps_its_own() {
    let s3 = Minio::start();
    let author = with_dataset(noise_records(0..60), "4:1:1");
    let reader = reader();
    let published = || -> Value { s3.run(&reader, "stats --dataset s3://lab/sets/wikihvo --json").ok().json() };
    let publish = || s3.run(&author, "export --out s3://lab/sets/wikihvo");
    // Before the first request, the server may still be starting.
    wait_until(|| s3.run(&reader, "stats --dataset s3://lab/sets/wikihvo").stderr.contains("there is no dataset at"));
    author.write("hvo-data/datasets/wikihvo/README.md", "A card of my own.");
    publish().ok().says("Wrote 60 procedures to s3://lab/sets/wikihvo/versions/");
    let first = author.json("stats --dataset wikihvo");
    assert_eq!(published(), first);
    s3.run(&reader, &format!("{TRAIN} --dataset s3://lab/sets/wikihvo --devices 2")).ok();
    let scores = s3.run(&reader, "eval vota --json").ok().json();

    // The upload of the next version breaks off at its last shard.
    author.write_records("steps.jsonl", noise_records(0..90));
    author.ok("import steps.jsonl");
    author.ok("build --require text --split 4:1:1");
    let shard = "hvo-data/datasets/wikihvo/data/test-00000-of-00001.tar";
    let sound = author.read(shard);
    author.write(shard, sound.replace("headline", "headlinE"));
    assert_eq!(publish().says("test-00000-of-00001.tar is missing or damaged").code, Some(1));
    assert_eq!(published(), first);
    author.write(shard, sound);
    publish().ok();
    assert_eq!(published(), author.json("stats --dataset wikihvo"));
    s3.run(&reader, "verify --dataset s3://lab/sets/wikihvo").ok();
    assert_eq!(s3.run(&reader, "eval vota --json").ok().json(), scores);
    s3.run(&reader, &format!("{TRAIN} --dataset s3://lab/sets/wikihvo/")).ok().says("is already trained");

    let mut unconditional = author.command("export --out s3://lab/plain");
    unconditional.envs(variables(&s3.endpoint, SECRET)).env("AWS_CONDITIONAL_PUT", "disabled");
    Ran::of(unconditional.spawn().unwrap()).ok().says("no conditional writes");
    s3.run(&reader, "stats --dataset s3://lab/plain").ok();

    s3.run_with("a-wrong-secret", &reader, "stats --dataset s3://lab/sets/wikihvo")
        .says("is refused: check AWS_ACCESS_KEY_ID");
    s3.run(&author, "export --out s3://no-such-bucket/wikihvo").says("or its bucket is not");
    let holds_a_secret =
        |bytes: &Vec<u8>| [KEY, SECRET].iter().any(|word| String::from_utf8_lossy(bytes).contains(word));
    assert!(![&reader, &author].iter().any(|lab| lab.files("hvo-data").values().any(holds_a_secret)));
}
