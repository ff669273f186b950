//! Uncut narrated video. Whisper has random weights here; real/narrated.rs checks what the real one hears.

mod align;
mod import;
mod transcribe;

use serde_json::{Value, json};

use crate::support::Lab;
use crate::support::video::ffmpeg;

pub const STEPS: [&str; 4] =
    ["Boil water in the kettle", "Warm the teapot", "Add two spoons of leaves", "Pour the tea through a strainer"];
/// The time at which each step is narrated.
const SPANS: [[f64; 2]; 4] = [[10.0, 24.0], [24.0, 38.0], [52.0, 66.0], [66.0, 80.0]];
const SPEECH: [(f64, &str); 13] = [
    (0.0, "Hello everybody, and welcome back to my channel."),
    (5.0, "It has been raining here for weeks."),
    (10.0, "First, we boil some fresh water."),
    (17.0, "My kettle takes a minute to get it boiling."),
    (24.0, "Now warm your teapot with a splash."),
    (31.0, "A warm teapot makes all the difference."),
    (38.0, "By the way, my cousin visited on Sunday."),
    (45.0, "She brought her dog, who barked all night."),
    (52.0, "Next, add two spoons."),
    (59.0, "These leaves come from Assam, and I add big spoons of them."),
    (66.0, "Finally, pour it out."),
    (73.0, "The strainer keeps the tea clear as you pour."),
    (80.0, "Thanks for watching, and please subscribe."),
];
const DURATION: f64 = 88.0;

pub fn speech() -> Vec<Value> {
    let ends = SPEECH.iter().skip(1).map(|(start, _)| start - 0.5).chain([DURATION]);
    SPEECH.iter().zip(ends).map(|((start, text), end)| json!({"start": start, "end": end, "text": text})).collect()
}

fn subtitles() -> String {
    let time = |seconds: &Value| {
        format!("00:{:02}:{:06.3}", seconds.as_f64().unwrap() as u32 / 60, seconds.as_f64().unwrap() % 60.0)
    };
    let block = |cue: Value| {
        format!("{} --> {}\n{}\n\n", time(&cue["start"]), time(&cue["end"]), cue["text"].as_str().unwrap())
    };
    format!("WEBVTT\n\n{}", speech().into_iter().map(block).collect::<String>())
}

/// tea.webm, with tea.vtt beside it and steps.txt. One shot lasts from 52.4 to 66.4 seconds, and only that has sound.
pub fn with_tea() -> Lab {
    let lab = Lab::new();
    let picture = format!("testsrc2=size=96x54:rate=5:duration={DURATION},negate=enable='between(t,52.3,66.3)'");
    let sound = format!("aevalsrc='0.5*sin(2000*t)*between(t,52.4,66.4)':sample_rate=8000:duration={DURATION}");
    ffmpeg(
        &lab,
        &format!("-f lavfi -i \"{picture}\" -f lavfi -i \"{sound}\" -c:v libvpx -deadline realtime -g 10 tea.webm"),
    );
    lab.write("tea.vtt", subtitles());
    lab.write("steps.txt", STEPS.join("\n"));
    lab
}

#[track_caller]
fn assert_are_placed<'a>(steps: impl IntoIterator<Item = &'a Value>) {
    let steps: Vec<&Value> = steps.into_iter().collect();
    assert_eq!(steps.len(), SPANS.len());
    for (step, [start, end]) in steps.into_iter().zip(SPANS) {
        let [found_start, found_end] = ["start", "end"].map(|edge| step[edge].as_f64().unwrap());
        assert!((start..end).contains(&found_start.midpoint(found_end)), "{step}");
        assert!(start - 5.0 < found_start && found_end < end + 7.0, "{step}");
    }
}

/// The samples of a file, by the ffmpeg program, at 1,000 a second.
fn loudness(lab: &Lab, file: &str) -> Vec<u16> {
    ffmpeg(lab, &format!("-i {file} -ac 1 -ar 1000 -f s16le samples.raw"));
    let bytes = std::fs::read(lab.path("samples.raw")).unwrap();
    bytes.as_chunks().0.iter().map(|&sample| i16::from_le_bytes(sample).unsigned_abs()).collect()
}
