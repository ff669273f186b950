//! Encoders by name, from a hub on loopback.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::json;

use crate::support::site::{Manner, Reply, Site};
use crate::support::{Lab, Ran, noise_records, wait_until};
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
        path if path.starts_with("/lab/old") && path.contains(".safetensors") => Reply::status(404),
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

fn prefetch(lab: &Lab, hub: &Site, variables: &[(&str, &str)]) -> Ran {
    Ran::of(start_prefetch(lab, hub, variables))
}

/// `prefetch` of one text encoder, with a home folder of its own.
fn start_prefetch(lab: &Lab, hub: &Site, variables: &[(&str, &str)]) -> Child {
    let mut command = lab.command("prefetch berson --set berson.inputs.text_encoder=lab/tiny --pipeline cpu");
    command.env_remove("HF_HUB_OFFLINE").env("HOME", lab.path("home")).env("HF_ENDPOINT", &hub.origin);
    command.envs(variables.iter().copied()).spawn().unwrap()
}

#[test]
fn the_token_file_the_older_variables_and_a_tilde_count_as_in_the_hubs_own_clients() {
    let lab = Lab::new();
    let hub =
        Site::serve(|asked| if asked.headers.contains("bearer sesame") { Reply::ok("{}") } else { Reply::status(401) });
    prefetch(&lab, &hub, &[]).says("401");
    lab.write("home/.cache/huggingface/token", "sesame\n");
    prefetch(&lab, &hub, &[("TRANSFORMERS_OFFLINE", "1")]).says("forbids downloading");
    prefetch(&lab, &hub, &[("HUGGINGFACE_HUB_CACHE", "~/models")]).ok();
    assert!(lab.path("home/models/models--lab--tiny").exists());
}

#[test]
fn a_busy_hub_is_asked_again_and_a_broken_transfer_goes_on_where_it_was() {
    let lab = Lab::new();
    let hub = Site::serve(|asked| match (asked.path.ends_with(".safetensors"), asked.earlier) {
        (false, 0) => Reply::status(429).header("Retry-After", "0"),
        (false, 1) => Reply::status(503).header("Retry-After", "0"),
        (false, _) => Reply::ok("{}"),
        (true, 0) => Reply::ok("01234567").in_manner(Manner::CutShort),
        (true, _) if asked.headers.contains("range: bytes=4-") => Reply::ok("4567").with_status(206),
        (true, _) => Reply::status(400),
    });
    prefetch(&lab, &hub, &[]).ok();
    assert_eq!(lab.read("home/.cache/huggingface/hub/models--lab--tiny/snapshots/main/model.safetensors"), "01234567");
    let down = Site::serve(|_| Reply::status(503).header("Retry-After", "0"));
    assert!(!prefetch(&Lab::new(), &down, &[]).says("busy or down").stderr.contains("Check the name"));
}

#[test]
fn weights_in_several_files_download_and_train_as_those_in_one() {
    let lab = with_dataset(noise_records(0..10), "8:1:1");
    lab.ok("train vota --run whole --pipeline tiny.toml");
    // Each tensor gets a file of its own.
    let whole = std::fs::read(lab.path("tiny-bert/model.safetensors")).unwrap();
    let (length, rest) = whole.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let mut weight_map = serde_json::Map::new();
    for (number, (name, mut tensor)) in
        serde_json::from_slice::<serde_json::Map<_, _>>(header).unwrap().into_iter().enumerate()
    {
        let [start, end] = [0, 1].map(|edge| tensor["data_offsets"][edge].as_u64().unwrap() as usize);
        tensor["data_offsets"] = json!([0, end - start]);
        let header = json!({&name: tensor}).to_string();
        let file = format!("model-{number}.safetensors");
        lab.write(
            &format!("tiny-bert/{file}"),
            [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data[start..end]].concat(),
        );
        weight_map.insert(name, file.into());
    }
    lab.write("tiny-bert/model.safetensors.index.json", json!({"weight_map": weight_map}).to_string());
    std::fs::remove_file(lab.path("tiny-bert/model.safetensors")).unwrap();

    let folder = lab.path("tiny-bert");
    let hub = Site::serve(move |asked| {
        std::fs::read(folder.join(asked.path.rsplit('/').next().unwrap())).map_or(Reply::status(404), Reply::ok)
    });
    let mut train = lab.command("train vota --run parts --pipeline tiny.toml --set vota.inputs.text_encoder=lab/tiny");
    Ran::of(train.envs([("HF_ENDPOINT", &*hub.origin), ("HF_HUB_OFFLINE", "0"), ("HF_HOME", "hf")]).spawn().unwrap())
        .ok();
    let weights =
        |run: &str| std::fs::read(lab.path(&format!("hvo-data/runs/{run}/model/weights.safetensors"))).unwrap();
    assert!(weights("parts") == weights("whole"));
    std::fs::remove_file(lab.path("tiny-bert/model-3.safetensors")).unwrap();
    lab.fails("train vota --pipeline tiny.toml", 1, "it lacks model-3.safetensors");
}

#[test]
fn a_second_download_waits_for_the_first_and_takes_over_where_that_is_killed() {
    const WEIGHTS: &str = "/lab/tiny/resolve/main/model.safetensors";
    let lab = Lab::new();
    let hub = Site::serve(|asked| match (asked.path == WEIGHTS, asked.earlier) {
        (false, _) => Reply::ok("{}"),
        (true, 0) => Reply::ok("01234567").in_manner(Manner::CutShort),
        (true, 1) => Reply::status(200).in_manner(Manner::Silent),
        (true, _) if asked.headers.contains("range: bytes=4-") => Reply::ok("4567").with_status(206),
        (true, _) => Reply::status(400),
    });
    let mut first = start_prefetch(&lab, &hub, &[]);
    wait_until(|| hub.times_asked(WEIGHTS) == 2);
    let mut second = start_prefetch(&lab, &hub, &[]);
    let mut notes = BufReader::new(second.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(notes.any(|note| note.contains("Waiting for another hvo")));
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(second.wait().unwrap().success());
    let blobs = lab.files("home/.cache/huggingface/hub/models--lab--tiny/blobs");
    assert_eq!(blobs.into_values().map(|blob| blob.len()).sum::<usize>(), "{}01234567".len());
}
