//! The sampler against a full decode, on the kinds of file that break other samplers.

use serde_json::json;

use crate::support::site::{Reply, Site};
use crate::support::video::{assert_matches_a_full_decode, ffmpeg, make_video};
use crate::support::{Lab, column};

const H264: &str = "-c:v libx264 -pix_fmt yuv420p -g 20";

#[test]
fn every_kind_of_stream_matches_a_full_decode() {
    let lab = Lab::new();
    let bt709 = "-vf scale=out_color_matrix=bt709:out_range=full -colorspace bt709 -color_range pc";
    for (name, options) in [
        ("b-frames.mp4", format!("{H264} -bf 3")),
        ("open-groups.mp4", format!("{H264} -x264-params open-gop=1:b-adapt=0:bframes=3:scenecut=0")),
        ("one-keyframe.mkv", "-c:v libx264 -x264-params intra-refresh=1:keyint=10".into()),
        ("variable-rate.mp4", format!("-vf select='lt(n\\,30)+not(mod(n\\,9))' -vsync vfr {H264}")),
        ("late-start.mp4", format!("{H264} -output_ts_offset 3.3")),
        ("fragmented.mp4", format!("{H264} -movflags frag_keyframe+empty_moov")),
        ("no-timestamps.avi", format!("{H264} -bf 2")),
        ("stream.ts", H264.into()),
        ("odd-size.mp4", "-vf scale=121:67 -c:v libx264 -pix_fmt yuv444p".into()),
        ("wide-pixels.mp4", format!("-vf setsar=4/3 {H264}")),
        ("bt709-full.mp4", format!("{bt709} {H264}")),
        ("ten-bits-full.mp4", format!("{bt709} -c:v libx264 -pix_fmt yuv420p10le")),
        ("hevc.mp4", "-c:v libx265 -x265-params keyint=20:log-level=none".into()),
        ("hidden-frames.webm", "-c:v libvpx -auto-alt-ref 1 -lag-in-frames 16".into()),
        ("vp9.webm", "-c:v libvpx-vp9 -g 20 -deadline realtime".into()),
        ("animated.gif", String::new()),
    ] {
        make_video(&lab, name, 4.0, &options);
        assert_matches_a_full_decode(&lab, &lab.path(name), None);
    }
    // A copy that starts between keyframes has an edit list, and packets that are decoded but never shown.
    ffmpeg(&lab, "-ss 0.5 -i b-frames.mp4 -c copy edit-list.mp4");
    assert_matches_a_full_decode(&lab, &lab.path("edit-list.mp4"), None);
    for name in ["b-frames.mp4", "open-groups.mp4", "edit-list.mp4", "late-start.mp4", "hevc.mp4"] {
        assert_matches_a_full_decode(&lab, &lab.path(name), Some((1.5, 2.9)));
    }
}

#[test]
fn resized_frames_keep_their_colours_in_any_matrix_and_range() {
    let lab = Lab::new();
    for (matrix, range, side) in [("bt470bg", "tv", 36), ("bt709", "tv", 90), ("bt709", "pc", 90), ("bt709", "tv", 45)]
    {
        let tags =
            format!("-vf scale=out_color_matrix={matrix}:out_range={range} -colorspace {matrix} -color_range {range}");
        ffmpeg(
            &lab,
            &format!("-f lavfi -i color=c=0xd04020:size=128x72:duration=0.2 {tags} -c:v libvpx-vp9 -lossless 1 a.webm"),
        );
        let frame =
            lab.json(&format!("frames a.webm --out f --count 1 --size {side} --format raw"))["clips"][0]["frames"][0]
                .take();
        let pixels = std::fs::read(lab.path(frame["file"].as_str().unwrap())).unwrap();
        assert_eq!(pixels.len(), 3 * side * side * 16 / 9);
        let error = pixels.iter().zip([0xd0, 0x40, 0x20].iter().cycle()).map(|(found, &own)| found.abs_diff(own)).max();
        assert!(error <= Some(4), "{matrix} {range} at {side}: {error:?}");
    }
}

#[test]
fn rotation_and_mirroring_follow_the_display_matrix() {
    let lab = Lab::new();
    make_video(&lab, "plain.mp4", 1.0, H264);
    let plain = std::fs::read(lab.path("plain.mp4")).unwrap();
    // In a version 0 track header, the matrix starts 44 bytes after the box's name.
    let matrix = plain.windows(4).position(|name| name == b"tkhd").unwrap() + 44;
    for [a, b, c, d] in
        [[0, 1, -1, 0], [-1, 0, 0, -1], [0, -1, 1, 0], [-1, 0, 0, 1], [1, 0, 0, -1], [0, 1, 1, 0], [0, -1, -1, 0i32]]
    {
        let mut turned = plain.clone();
        for (entry, value) in [(0, a), (1, b), (3, c), (4, d)] {
            turned[matrix + 4 * entry..][..4].copy_from_slice(&(value << 16).to_be_bytes());
        }
        lab.write("turned.mp4", turned);
        assert_matches_a_full_decode(&lab, &lab.path("turned.mp4"), None);
    }
}

#[test]
fn spans_are_half_open_and_files_are_as_asked() {
    let lab = Lab::new();
    make_video(&lab, "a.mp4", 4.0, H264);
    lab.write("other/a.mp4", std::fs::read(lab.path("a.mp4")).unwrap());
    let clips =
        lab.json("frames a.mp4 other/a.mp4 --out f --start 0:01 --end 2 --count 25 --size 36 --format png")["clips"]
            .take();
    assert_eq!(column(&clips[0]["frames"], "index"), json!(Vec::from_iter(25..50)));
    assert_eq!([&clips[0]["frames"][0]["file"], &clips[1]["frames"][24]["file"]], ["f/a/00.png", "f/a-2/24.png"]);
    assert_eq!(image::image_dimensions(lab.path("f/a/00.png")).unwrap(), (64, 36));

    let frames = lab.json("frames a.mp4 --out f --end 0.08")["clips"][0]["frames"].take();
    assert_eq!(column(&frames, "index"), json!([[0; 8], [1; 8]].concat()));
    assert_eq!(image::image_dimensions(lab.path("f/a/15.jpg")).unwrap(), (398, 224));
    lab.fails("frames a.mp4 --out f --start 1 --end 9", 1, "the span ends at 9.00 s, but the video lasts 4.00 s");
}

#[test]
fn a_cut_or_damaged_file_is_rejected_and_never_a_shorter_clip() {
    let lab = Lab::new();
    let mut names = Vec::new();
    for (extension, options) in
        [("mp4", "-movflags +faststart"), ("mov", ""), ("mkv", ""), ("avi", "-c:v libx264"), ("gif", "")]
    {
        make_video(&lab, &format!("whole.{extension}"), 4.0, options);
        let whole = std::fs::read(lab.path(&format!("whole.{extension}"))).unwrap();
        for percent in [10, 35, 60, 85, 93] {
            let at = whole.len() * percent / 100;
            names.push(format!("cut-{percent}.{extension}"));
            lab.write(&names[names.len() - 1], &whole[..at]);
            if extension != "gif" && percent <= 85 {
                names.push(format!("zeroed-{percent}.{extension}"));
                lab.write(&names[names.len() - 1], [&whole[..at], &[0; 600], &whole[at + 600..]].concat());
            }
        }
    }
    lab.write("empty.mp4", "");
    // With two frames wanted, most of the damage is in packets that are never decoded.
    let result = lab.json(&format!("frames whole.mp4 empty.mp4 absent.mp4 {} --out f --count 2", names.join(" ")));
    assert_eq!(column(&result["clips"], "path"), json!(["whole.mp4"]));
    assert_eq!(lab.files("f").len(), 2);
}

#[test]
fn ffmpeg_opens_no_address_and_no_playlist() {
    let lab = Lab::new();
    let site = Site::serve(|_| Reply::status(404));
    make_video(&lab, "secret.ts", 1.0, H264);
    let playlist = |entry: &str| format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{entry}\n#EXT-X-ENDLIST\n");
    lab.write("remote.m3u8", playlist(&site.url("/a.ts")));
    lab.write("local.m3u8", playlist("secret.ts"));
    lab.write("list.mp4", "ffconcat version 1.0\nfile secret.ts\n");
    lab.fails(
        &format!("frames remote.m3u8 local.m3u8 list.mp4 concat:secret.ts {} --out f", site.url("/a.mp4")),
        1,
        "no video could be sampled",
    );
    assert_eq!(site.paths(), [""; 0]);
}

#[test]
fn a_file_name_need_not_be_utf8() {
    use std::os::unix::ffi::OsStrExt;
    let lab = Lab::new();
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9.mp4");
    make_video(&lab, "a.mp4", 1.0, H264);
    std::fs::rename(lab.path("a.mp4"), lab.path("").join(name)).unwrap();
    crate::support::Ran::of(lab.command("frames --out f").arg(name).spawn().unwrap()).ok().says("Wrote 16 frames");
}

fn sampled(lab: &Lab, arguments: &str) -> Vec<(u64, image::RgbImage)> {
    let frames =
        lab.json(&format!("frames {arguments} --out f --size native --format png"))["clips"][0]["frames"].take();
    let read = |frame: &serde_json::Value| image::open(lab.path(frame["file"].as_str().unwrap())).unwrap().into_rgb8();
    frames.as_array().unwrap().iter().map(|frame| (frame["index"].as_u64().unwrap(), read(frame))).collect()
}

fn indices(lab: &Lab, arguments: &str) -> Vec<u64> {
    sampled(lab, arguments).into_iter().map(|(index, _)| index).collect()
}

#[test]
fn times_are_a_players_in_files_that_were_joined_cut_or_out_of_step() {
    let lab = Lab::new();
    make_video(&lab, "a.ts", 2.0, H264);
    make_video(&lab, "later.ts", 2.0, &format!("{H264} -output_ts_offset 600"));
    for second in ["a.ts", "later.ts"] {
        lab.write("joined.ts", ["a.ts", second].map(|part| std::fs::read(lab.path(part)).unwrap()).concat());
        assert_eq!(indices(&lab, "joined.ts --count 4"), [12, 37, 62, 87], "{second}");
    }

    make_video(&lab, "a.mp4", 2.0, H264);
    ffmpeg(&lab, "-itsoffset 3 -i a.mp4 -f lavfi -i sine=duration=8 -c:v copy -c:a pcm_s16le late.mkv");
    for (span, right) in [("--start 3 --end 5", [12, 37]), ("--start 6 --end 8", [49, 49]), ("", [12, 37])] {
        assert_eq!(indices(&lab, &format!("late.mkv --count 2 {span}")), right, "{span}");
    }

    make_video(
        &lab,
        "open.mp4",
        6.0,
        "-c:v libx264 -pix_fmt yuv420p -x264-params open-gop=1:keyint=25:scenecut=0:b-adapt=0",
    );
    make_video(&lab, "plain.mp4", 2.0, "-c:v libx264 -pix_fmt yuv420p -bf 0");
    for (from, to) in
        [("-ss 2.3 -i open.mp4", "cut.mp4"), ("-ss 2.3 -i open.mp4", "cut.mkv"), ("-i plain.mp4", "copied.avi")]
    {
        ffmpeg(&lab, &format!("{from} -c copy {to}"));
        assert_matches_a_full_decode(&lab, &lab.path(to), None);
    }
}

#[test]
fn hdr_transparency_fields_and_turns_look_as_in_a_player() {
    let lab = Lab::new();
    let assert_shows = |video: &str, right: [u8; 3]| {
        let shown = sampled(&lab, &format!("{video} --count 1"))[0].1.get_pixel(8, 8).0;
        assert!(shown.iter().zip(right).all(|(level, right)| level.abs_diff(right) <= 8), "{video}: {shown:?}");
    };
    // The levels of (200, 60, 40) at a white of 203 nits, by the formulas of BT.2100.
    for (curve, levels) in [("smpte2084", "0x7a533d"), ("arib-std-b67", "0x9b4528")] {
        let tags = format!("-color_trc {curve} -color_primaries bt2020 -colorspace bt2020nc -c:v libx264 -qp 0");
        ffmpeg(
            &lab,
            &format!(
                "-f lavfi -i color={levels}:size=32x32:duration=0.2,format=rgb24 -vf scale=out_color_matrix=bt2020 -pix_fmt yuv444p {tags} {curve}.mp4"
            ),
        );
        assert_shows(&format!("{curve}.mp4"), [200, 60, 40]);
    }
    for (codec, name) in [("qtrle", "clear.mov"), ("libvpx-vp9 -pix_fmt yuva420p", "clear.webm")] {
        ffmpeg(&lab, &format!("-f lavfi -i color=black@0:size=32x32:duration=0.2,format=rgba -c:v {codec} {name}"));
        assert_shows(name, [255; 3]);
    }

    let combed = "-f lavfi -i \"color=size=32x32:duration=0.2,geq=lum='16+200*mod(Y,2)':cb=128:cr=128\"";
    ffmpeg(
        &lab,
        &format!("{combed} -vf setfield=tff -flags +ildct+ilme -c:v libx264 -crf 5 -pix_fmt yuv420p fields.ts"),
    );
    let field = sampled(&lab, "fields.ts --count 1").remove(0).1;
    assert!(field.pixels().all(|pixel| pixel[0] < 20));

    make_video(&lab, "a.mp4", 2.0, H264);
    ffmpeg(&lab, "-i a.mp4 -c copy -bsf:v h264_metadata=display_orientation=insert:rotate=90 turned.mp4");
    assert_eq!(sampled(&lab, "turned.mp4 --start 1.5 --count 1")[0].1.dimensions(), (72, 128));
}
