//! Real speech, and real narration with labelled steps.

use hvo_core::random::Rng;
use serde_json::{Value, json};

use super::{shared, with_encoders};
use crate::support::video::ffmpeg;
use crate::support::{Lab, records_in};

fn speech_of(recording: &Value) -> &Vec<Value> {
    recording["speech"].as_array().unwrap()
}

fn validation_videos(set: &str) -> Vec<Value> {
    let videos = records_in(&std::fs::read_to_string(shared(&format!("data/narrated/{set}.jsonl"))).unwrap());
    videos.into_iter().filter(|video| video["split"] == "validation").collect()
}

#[test]
#[ignore = "needs the shared data"]
fn steps_are_placed_and_proposed_in_real_narration() {
    let lab = Lab::new();
    for (set, least_middle, least_iou) in [("youcook2", 0.7, 0.46), ("tutorialvqa", 0.82, 0.52)] {
        lab.write_records("videos.jsonl", validation_videos(set));
        let [placed, proposed] =
            ["", "--propose"].map(|flag| lab.json(&format!("align videos.jsonl {flag}"))["scores"].take());
        println!("{set}: {placed}\n{proposed}");
        assert!(placed["middle"].as_f64() > Some(least_middle) && placed["iou"].as_f64() > Some(least_iou));
        // A cook's narration says little of where a step starts, and proposals there are only level with equal parts.
        assert!(set == "youcook2" || proposed["f1"].as_f64() > proposed["equal_parts_f1"].as_f64());
    }
}

#[test]
#[ignore = "needs the shared data"]
fn a_step_from_another_subject_is_not_found_and_the_true_ones_are() {
    let [cooking, software] = ["youcook2", "tutorialvqa"].map(validation_videos);
    let mut rng = Rng::new(0);
    let mut videos = Vec::new();
    let mut places = Vec::new();
    for (own, others) in [(&cooking, &software), (&software, &cooking)] {
        for mut video in own.iter().cloned() {
            let foreign = others[rng.below(others.len())]["steps"].as_array().unwrap();
            let steps = video["steps"].as_array_mut().unwrap();
            let place = rng.below(steps.len() + 1);
            steps.insert(place, json!({"text": foreign[rng.below(foreign.len())]["text"]}));
            places.push(place);
            videos.push(video);
        }
    }
    let lab = Lab::new();
    lab.write_records("videos.jsonl", videos);
    let [mut of_true, mut of_foreign] = [Vec::new(), Vec::new()];
    for (video, place) in lab.json("align videos.jsonl")["procedures"].as_array().unwrap().iter().zip(places) {
        let mut steps = video["steps"].as_array().unwrap().clone();
        of_foreign.push(steps.remove(place));
        of_true.extend(steps);
    }
    let share_not_found =
        |steps: Vec<Value>| steps.iter().filter(|step| step["start"].is_null()).count() as f64 / steps.len() as f64;
    let [lost, refused] = [of_true, of_foreign].map(share_not_found);
    println!("true steps lost: {lost}, foreign steps not found: {refused}");
    assert!(lost <= 0.05 && refused >= 0.9);
}

#[test]
#[ignore = "needs the shared data and Whisper"]
fn speech_is_heard_at_its_time_and_other_sounds_give_no_words() {
    let lab = Lab::new();
    let said = shared("data/narrated/speech/agent-user.wav").display().to_string();
    ffmpeg(
        &lab,
        &format!("-f lavfi -i color=duration=60:size=32x32:rate=2 -itsoffset 41 -i {said} -c:a flac late.mkv"),
    );
    ffmpeg(&lab, &format!("-stream_loop 11 -i {said} repeated.wav"));
    ffmpeg(&lab, "-f lavfi -i anoisesrc=color=pink:amplitude=0.05:duration=40 noise.wav");
    ffmpeg(&lab, "-f lavfi -i \"aevalsrc='0.2*sin(2*PI*t*(220+55*mod(floor(3*t),5)))':duration=40\" tune.wav");
    let music = shared("data/videos/moviepy/big_buck_bunny_0_30.webm").display().to_string();

    let heard =
        with_encoders(&lab, &format!("transcribe late.mkv repeated.wav noise.wav tune.wav {music}"))["recordings"]
            .take();
    let late = speech_of(&heard[0]);
    assert_eq!(heard[0]["language"], "en");
    assert!(
        (41.0..41.5).contains(&late[0]["start"].as_f64().unwrap()) && json!(late).to_string().contains("pound key")
    );
    let repeats = heard[1]["speech"].to_string().matches("pound key").count();
    assert!((10..=12).contains(&repeats), "{}", heard[1]);
    let in_german =
        with_encoders(&lab, &format!("transcribe noise.wav tune.wav {music} --language de"))["recordings"].take();
    for recording in heard.as_array().unwrap()[2..].iter().chain(in_german.as_array().unwrap()) {
        assert!(speech_of(recording).is_empty(), "{recording}");
    }
}

#[test]
#[ignore = "needs the shared data"]
fn speech_is_found_in_awkward_sound() {
    let lab = Lab::new();
    for (file, flags, word, seconds) in [
        ("out-of-phase.m4a", "", "leaves", 8.2),
        ("two-tracks.mkv", "", "leaves", 8.2),
        ("dubbed.mkv", "--language en", "leaves", 8.2),
        ("jingle-then-quiet.m4a", "", "leaves", 13.2),
        ("long-gap.ts", "", "leaves", 23.2),
        ("music-en.ogg", "", "kettle", 35.0),
        ("greeting-es.ogg", "", "minutos", 35.4),
        ("silence-es.ogg", "", "minutos", 45.5),
    ] {
        let path = shared("cases/sound").join(file);
        let line = format!("transcribe '{}' --set speech.model=openai/whisper-tiny {flags}", path.display());
        let speech = with_encoders(&lab, &line)["recordings"][0]["speech"].take();
        let cue = speech.as_array().unwrap().iter().find(|cue| cue["text"].as_str().unwrap().contains(word));
        assert!(cue.is_some_and(|cue| (cue["start"].as_f64().unwrap() - seconds).abs() < 1.0), "{file}: {speech}");
    }
}
