use serde_json::{Value, json};

use crate::support::Lab;
use crate::support::video::{ffmpeg, make_video};

/// hum.wav is silent but for a second, from 40 seconds on.
fn with_whisper() -> Lab {
    let lab = Lab::new();
    hvo_model::speech::miniature::write_whisper(&lab.path("tiny-whisper")).unwrap();
    lab.write("hvo-data/hvo.toml", format!("speech.model = {}", json!(lab.path("tiny-whisper"))));
    ffmpeg(&lab, "-f lavfi -i \"aevalsrc='0.5*sin(2000*t)*between(t,40,41)':sample_rate=11025:duration=45\" hum.wav");
    lab
}

fn cached(lab: &Lab) -> Vec<std::path::PathBuf> {
    lab.files("hvo-data/cache/speech").into_keys().map(|file| lab.path("hvo-data/cache/speech").join(file)).collect()
}

#[test]
fn a_transcript_is_kept_under_the_medias_hash_and_written_in_each_form() {
    let lab = with_whisper();
    lab.ok("transcribe hum.wav");
    let [entry] = &cached(&lab)[..] else { panic!() };
    let speech = json!([{"start": 1.5, "end": 61.25, "text": "Boil <it>."}]);
    std::fs::write(entry, json!({"language": "de", "speech": speech}).to_string()).unwrap();

    std::fs::copy(lab.path("hum.wav"), lab.path("copy.wav")).unwrap();
    assert_eq!(
        lab.json("transcribe copy.wav"),
        json!({"recordings": [{"path": "copy.wav", "language": "de", "speech": speech}]})
    );
    lab.ok("transcribe hum.wav copy.wav --out all");
    assert_eq!(lab.read("all/copy.vtt"), "WEBVTT\n\n1\n00:00:01.500 --> 00:01:01.250\nBoil &lt;it&gt;.\n\n");
    lab.ok("transcribe hum.wav --out hum.srt");
    assert_eq!(lab.read("hum.srt"), "1\n00:00:01,500 --> 00:01:01,250\nBoil <it>.\n\n");
    lab.ok("transcribe hum.wav --out said.json");
    assert_eq!(serde_json::from_str::<Value>(&lab.read("said.json")).unwrap()["speech"], speech);
    for input in ["copy.wav", "copy.wav --subtitles said.json"] {
        assert_eq!(lab.json(&format!("align {input}"))["procedures"][0]["steps"][0]["text"], "Boil <it>.");
    }

    assert_eq!(lab.json("transcribe hum.wav --language en-GB")["recordings"][0]["language"], "en");
    assert_eq!(cached(&lab).len(), 2);
}

#[test]
fn any_sound_is_read_and_silence_has_no_speech() {
    let lab = with_whisper();
    let files = ["a.mp3", "b.flac", "c.ogg", "d.m4a", "e.aiff", "f.wav"];
    for (file, layout) in files.into_iter().zip(["mono", "stereo", "stereo", "5.1", "mono", "7.1"]) {
        ffmpeg(&lab, &format!("-f lavfi -i anullsrc=channel_layout={layout}:sample_rate=44100 -t 2 {file}"));
    }
    let silent = files.map(|path| json!({"path": path, "language": null, "speech": []}));
    assert_eq!(lab.json(&format!("transcribe {}", files.join(" ")))["recordings"], json!(silent));
}

#[test]
fn a_bad_recording_costs_only_itself() {
    let lab = with_whisper();
    make_video(&lab, "mute.mp4", 1.0, "");
    lab.write("list.mp3", "#EXTM3U\n#EXTINF:1,\nhum.wav\n");
    let ran =
        lab.ok("transcribe mute.mp4 list.mp3 hum.wav --json").says("mute.mp4: it has no sound").says("list.mp3: ");
    assert_eq!(ran.json()["recordings"].as_array().unwrap().len(), 1);
    ffmpeg(&lab, "-i hum.wav -c:a pcm_s16le whole.mkv");
    lab.write("cut.mkv", &std::fs::read(lab.path("whole.mkv")).unwrap()[..400_000]);
    lab.fails("transcribe cut.mkv", 1, "truncated");
    lab.fails("transcribe mute.mp4", 1, "nothing could be transcribed");
    lab.fails("transcribe hum.wav --set speech.track=2", 1, "speech.track is 2, but it has 1 audio track");
    lab.fails("transcribe hum.wav --language xx", 1, "It knows en, de");
    lab.fails("transcribe hum.wav mute.mp4 --out one.vtt", 2, "need a folder");
    std::fs::copy(lab.path("hum.wav"), lab.path("hum.aac")).unwrap();
    lab.fails("transcribe hum.wav hum.aac --out all", 2, "both be written to all/hum.vtt");
    lab.write_tiny_pipeline();
    lab.fails("transcribe hum.wav --set speech.model=tiny-bert", 1, "is no Whisper");
}

#[test]
#[cfg(target_os = "linux")]
fn whisper_runs_on_another_device() {
    let lab = with_whisper();
    let on_the_cpu = lab.json("transcribe hum.wav --language de");
    std::fs::remove_dir_all(lab.path("hvo-data/cache")).unwrap();
    let ran = lab.run_on_second_device("transcribe hum.wav --language de --json", 1 << 30).ok();
    assert!(ran.usage().waits > 1);
    assert_eq!(ran.json(), on_the_cpu);
}
