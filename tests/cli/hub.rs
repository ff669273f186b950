//! Encoders by name, from a hub on loopback.

use crate::support::site::{Reply, Site};
use crate::support::{Lab, Ran, noise_records};
use crate::train::with_dataset;

#[test]
fn an_encoder_is_fetched_by_name_once_and_its_token_stays_with_the_hub() {
    let lab = with_dataset(noise_records(0..10), "8:1:1");
    let folder = lab.path("tiny-bert");
    let storage = Site::serve(move |asked| Reply::ok(std::fs::read(folder.join(&asked.path[1..])).unwrap()));
    let folder = lab.path("tiny-bert");
    let storage_origin = storage.origin.clone();
    let hub = Site::serve(move |asked| match asked.path.rsplit_once('/').unwrap() {
        (_, file) if !folder.join(file).exists() => Reply::status(404),
        (place, file) => {
            let reply = Reply::redirect(&format!("{storage_origin}/{file}")).header("X-Repo-Commit", "c0ffee");
            if place.starts_with("/lab/damaged") { reply.header("X-Linked-Etag", &"0".repeat(64)) } else { reply }
        }
    });
    let train = |run: &str, encoder: &str| {
        let mut command = lab
            .command(&format!("train vota --run {run} --pipeline tiny.toml --set vota.inputs.text_encoder={encoder}"));
        command
            .env_remove("HF_HUB_OFFLINE")
            .env("HF_HOME", lab.path("hf"))
            .envs([("HF_ENDPOINT", &*hub.origin), ("HF_TOKEN", "sesame")]);
        Ran::of(command.spawn().unwrap())
    };
    train("a", "lab/tiny").ok();
    train("b", "lab/tiny@c0ffee").ok();
    assert_eq!(storage.repeats(), [""; 0]);
    assert_eq!(lab.read("hf/hub/models--lab--tiny/refs/main"), "c0ffee");
    assert!(hub.log().iter().all(|asked| asked.headers.contains("bearer sesame")));
    assert!(!storage.log().iter().any(|asked| asked.headers.contains("sesame")));
    train("c", "lab/damaged").says("arrived damaged");
}

#[test]
fn prefetch_fills_the_cache_for_an_offline_machine_with_either_form_of_weights() {
    let lab = Lab::new();
    let hub = Site::serve(|asked| match asked.path.as_str() {
        path if path.starts_with("/lab/old") && path.ends_with(".safetensors") => Reply::status(404),
        _ => Reply::ok("{}").header("X-Repo-Commit", "c0ffee"),
    });
    let prefetch = |is_offline: &str| {
        let encoders = "--set vota.inputs.text_encoder=lab/old --set vota.inputs.vision_encoder=lab/new";
        let mut command = lab.command(&format!("prefetch vota {encoders} --json"));
        command.envs([("HF_ENDPOINT", &*hub.origin), ("HF_HUB_OFFLINE", is_offline), ("HF_HOME", "hf")]);
        Ran::of(command.spawn().unwrap())
    };
    prefetch("1").says("hvo prefetch");
    assert!(hub.log().is_empty());
    let folders = prefetch("0").ok().json();
    assert_eq!(prefetch("1").ok().json(), folders);
    let has_bin = |name: &str| lab.path(folders["encoders"][name].as_str().unwrap()).join("pytorch_model.bin").exists();
    assert_eq!([has_bin("lab/old"), has_bin("lab/new")], [true, false]);
}

#[test]
fn a_mirror_that_states_no_commit_completes_what_another_program_cached() {
    let cached = "hf/hub/models--lab--tiny";
    let lab = Lab::new();
    lab.write(&format!("{cached}/refs/main"), "c0ffee");
    lab.write(&format!("{cached}/snapshots/c0ffee/model.safetensors"), "kept");
    let mirror = Site::serve(|_| Reply::ok("{}"));
    let encoders = "--set vota.inputs.text_encoder=lab/tiny --set vota.inputs.vision_encoder=lab/other@refs/pr/1";
    let mut command = lab.command(&format!("prefetch vota {encoders}"));
    command.envs([("HF_ENDPOINT", &*mirror.origin), ("HF_HUB_OFFLINE", "0"), ("HF_HOME", "hf")]);
    Ran::of(command.spawn().unwrap()).ok();
    let read = |file: &str| lab.read(&format!("{cached}/snapshots/c0ffee/{file}"));
    assert_eq!([read("tokenizer.json"), read("model.safetensors")], ["{}", "kept"]);
    assert!(mirror.log().iter().all(|asked| asked.path.contains("/main/") || asked.path.contains("/refs/pr/1/")));
}
