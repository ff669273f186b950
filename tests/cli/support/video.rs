//! Videos made with the ffmpeg program, and its full decode as the reference for hvo's frames.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use super::Lab;

/// Runs the ffmpeg program in the lab.
pub fn ffmpeg(lab: &Lab, arguments: &str) {
    let mut command = Command::new("ffmpeg");
    let output = command
        .args(["-v", "error", "-y"])
        .args(shlex::split(arguments).unwrap())
        .current_dir(lab.path(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "ffmpeg {arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A moving test pattern at 25 frames a second, in which no two frames are alike.
pub fn make_video(lab: &Lab, name: &str, seconds: f64, options: &str) {
    ffmpeg(lab, &format!("-f lavfi -i testsrc2=size=128x72:rate=25:duration={seconds} {options} {name}"));
}

/// Returns the PSNR in decibels, which is infinite for equal images.
pub fn psnr(a: &[u8], b: &[u8]) -> f64 {
    assert_eq!(a.len(), b.len());
    let squares: f64 = a.iter().zip(b).map(|(&x, &y)| f64::from(x.abs_diff(y)).powi(2)).sum();
    10.0 * (255.0 * 255.0 * a.len() as f64 / squares).log10()
}

fn ffprobe(video: &Path, streams: &str, entries: &str) -> Value {
    let arguments = ["-v", "error", "-select_streams", streams, "-show_entries", entries, "-of", "json"];
    serde_json::from_slice(&Command::new("ffprobe").args(arguments).arg(video).output().unwrap().stdout).unwrap()
}

/// The number of the video stream that the ffmpeg program takes by itself: the first of the largest.
fn largest_stream(video: &Path) -> String {
    let report = ffprobe(video, "V", "stream=index,width,height");
    let pixels = |stream: &&Value| stream["width"].as_u64().unwrap() * stream["height"].as_u64().unwrap();
    report["streams"].as_array().unwrap().iter().rev().max_by_key(pixels).unwrap()["index"].to_string()
}

/// When each displayed frame starts, then when the last ends, in microseconds from the file's start; by ffprobe.
fn frame_edges(video: &Path, stream: &str) -> Vec<f64> {
    let report = ffprobe(video, stream, "frame=best_effort_timestamp_time,pkt_duration_time,duration_time");
    let time = |frame: &Value, key: &str| frame[key].as_str().map(|seconds| seconds.parse::<f64>().unwrap() * 1e6);
    let mut edges = Vec::<f64>::new();
    let mut duration = None;
    for frame in report["frames"].as_array().unwrap() {
        let following = edges.last().zip(duration).map(|(last, duration)| last + duration);
        edges.push(time(frame, "best_effort_timestamp_time").or(following).unwrap_or(0.0));
        let gap = edges.last_chunk().map(|[before, last]| last - before);
        duration = time(frame, "duration_time").or(time(frame, "pkt_duration_time")).or(gap);
    }
    edges.push(edges[edges.len() - 1] + duration.unwrap_or(1.0));
    // The audio may start before the video.
    let sound = ffprobe(video, "a", "stream=index:format=start_time");
    let start = time(&sound["format"], "start_time").filter(|_| !sound["streams"][0].is_null());
    let origin = start.map_or(edges[0], |start| start.max(0.0).min(edges[0]));
    edges.iter().map(|edge| edge - origin).collect()
}

/// Samples `video` at its native size, and asserts that each frame is the one on screen at its time, with the pixels
/// of a full decode. Returns the lowest PSNR. For HDR there is none, since the full decode is not tone-mapped.
pub fn assert_matches_a_full_decode(lab: &Lab, video: &Path, span: Option<(f64, f64)>) -> Option<f64> {
    let span_flags = span.map(|(start, end)| format!("--start {start} --end {end}")).unwrap_or_default();
    let result =
        lab.json(&format!("frames '{}' --out sampled --size native --format raw {span_flags}", video.display()));
    let frames = result["clips"][0]["frames"].as_array().unwrap();
    let number = |frame: &Value, key: &str| frame[key].as_u64().unwrap() as usize;
    assert_eq!(frames.len(), 16);

    let stream = largest_stream(video);
    let edges = frame_edges(video, &stream);
    let (start, end) = span.map_or((edges[0], edges[edges.len() - 1]), |(start, end)| (start * 1e6, end * 1e6));
    for (part, frame) in frames.iter().enumerate() {
        let middle = start + (end - start) * (part as f64 + 0.5) / 16.0;
        let index = number(frame, "index");
        // ffprobe rounds to microseconds, so a middle right on an edge may go either way.
        assert!(
            edges[index] - 3.0 <= middle && middle < edges[index + 1] + 3.0,
            "{}: frame {part} is {index}",
            video.display()
        );
        assert!((frame["seconds"].as_f64().unwrap() * 1e6 - edges[index]).abs() < 3.0);
    }

    let about = ffprobe(video, &stream, "stream=pix_fmt,color_transfer:stream_tags=alpha_mode")["streams"][0].take();
    if about["color_transfer"] == "smpte2084" {
        return None;
    }
    // FFmpeg's own VP9 decoder passes over transparency.
    let is_clear_vp9 = !about["tags"]["alpha_mode"].is_null();
    let mut filters = "scale=round(iw*sar):ih".to_owned();
    if is_clear_vp9 || about["pix_fmt"] == "bgra" {
        filters += ",format=rgba,split[a][b];[a]lutrgb=255:255:255:255[white];[white][b]overlay=format=rgb";
    }
    let map = format!("0:{stream}");
    let arguments =
        ["-map", &map, "-vsync", "passthrough", "-vf", &filters, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"];
    let mut decoder = Command::new("ffmpeg")
        .args(["-c:v", "libvpx-vp9"].into_iter().filter(|_| is_clear_vp9))
        .args(["-v", "quiet", "-i"])
        .arg(video)
        .args(arguments)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut decoded = decoder.stdout.take().unwrap();
    let mut reference = vec![0; 3 * number(&frames[0], "width") * number(&frames[0], "height")];
    let mut lowest = f64::INFINITY;
    for index in 0..edges.len() - 1 {
        decoded.read_exact(&mut reference).unwrap();
        for frame in frames.iter().filter(|frame| number(frame, "index") == index) {
            lowest = lowest.min(psnr(&std::fs::read(lab.path(frame["file"].as_str().unwrap())).unwrap(), &reference));
        }
    }
    assert_eq!(decoded.read(&mut reference).unwrap(), 0, "{}: the sizes differ", video.display());
    decoder.wait().unwrap();
    assert!(lowest >= 35.0, "{}: {lowest:.1} dB", video.display());
    Some(lowest)
}
