//! Folders as cameras, phones and downloaders leave them.

use serde_json::{Value, json};

use super::parsed;
use crate::support::{Lab, column};

fn pictures(lab: &Lab, arguments: &str) -> Value {
    column(&parsed(lab, arguments)[0]["steps"], "image")
}

/// A JPEG's start, with no more than the time at which it was taken.
fn taken_at(minute: u8) -> Vec<u8> {
    let value = exif::Value::Ascii(vec![format!("2026:03:01 10:{minute:02}:00").into()]);
    let field = exif::Field { tag: exif::Tag::DateTimeOriginal, ifd_num: exif::In::PRIMARY, value };
    let mut tags = std::io::Cursor::new(Vec::new());
    let mut writer = exif::experimental::Writer::new();
    writer.push_field(&field);
    writer.write(&mut tags, false).unwrap();
    let tags = tags.into_inner();
    [&[0xff, 0xd8, 0xff, 0xe1, 0, tags.len() as u8 + 8][..], b"Exif\0\0", &tags].concat()
}

#[test]
fn where_names_and_recording_times_disagree_the_user_decides() {
    let lab = Lab::new();
    for (name, minute) in
        [("camera/IMG_0412", 30), ("camera/IMG_0413", 20), ("own/1", 30), ("own/2", 20), ("bare/a", 30), ("bare/b", 20)]
    {
        lab.write(&format!("{name}.jpg"), taken_at(minute));
    }
    lab.fails("parse camera", 1, "IMG_0413.jpg comes after IMG_0412.jpg by its name, but was recorded before it")
        .says("--order-by");
    assert_eq!(pictures(&lab, "camera --order-by name"), json!(["camera/IMG_0412.jpg", "camera/IMG_0413.jpg"]));
    assert_eq!(pictures(&lab, "camera --order-by time"), json!(["camera/IMG_0413.jpg", "camera/IMG_0412.jpg"]));
    assert_eq!(pictures(&lab, "bare --order-by time"), json!(["bare/b.jpg", "bare/a.jpg"]));
    // Numbers that a person put in the names take precedence.
    lab.ok("parse own").says("recorded before it");
    assert_eq!(pictures(&lab, "own"), json!(["own/1.jpg", "own/2.jpg"]));
}

#[test]
fn files_may_share_a_number_where_their_names_do_not_decide_the_order() {
    let lab = Lab::new();
    lab.write("tied/left-1.jpg", taken_at(30));
    lab.write("tied/right-1.jpg", taken_at(20));
    lab.fails("parse tied --order-by name", 1, "have the same number");
    assert_eq!(pictures(&lab, "tied --order-by time"), json!(["tied/right-1.jpg", "tied/left-1.jpg"]));
}

#[cfg(feature = "video")]
#[test]
fn a_clips_recording_time_counts_too() {
    let lab = Lab::new();
    lab.write("clips/.keep", "");
    for (name, minute) in [("MVI_0001", 30), ("MVI_0002", 20)] {
        let recorded = format!("-metadata creation_time=2026-03-01T10:{minute}:00Z");
        crate::support::video::make_video(&lab, &format!("clips/{name}.mp4"), 0.2, &recorded);
    }
    lab.fails("parse clips", 1, "was recorded before it");
    assert_eq!(parsed(&lab, "clips --order-by time")[0]["steps"][0]["video"], "clips/MVI_0002.mp4");
}

#[test]
fn every_file_is_used_or_named() {
    let lab = Lab::new();
    for name in
        ["1 Boil.jpg", "2 Warm.jfif", "2 Warm copy.jfif", "2 Warm.xmp", "3 Pour.JPG", "cover.png", "shopping.pdf"]
    {
        lab.write(&format!("all/tea/{name}"), name);
    }
    lab.write("all/notes.docx", "");
    lab.ok("import all")
        .says("with 3 steps")
        .says("did not use notes.docx")
        .says("2 Warm copy.jfif, 2 Warm.xmp, cover.png, shopping.pdf");
    for name in ["4 Sip.avif", "4 Sip.xyz"] {
        lab.write(&format!("all/tea/{name}"), "");
        lab.fails("parse all/tea", 1, &format!("hvo cannot read {name}"));
        std::fs::remove_file(lab.path(&format!("all/tea/{name}"))).unwrap();
    }
}

#[test]
fn split_chapters_give_a_procedure_for_each_video() {
    let lab = Lab::new();
    for name in [
        "Tea [aB3dE5gH7jK]",
        "Tea - 001 Boil [aB3dE5gH7jK]",
        "Tea - 002 Pour [aB3dE5gH7jK]",
        "5 toasts - 001 Cut [z-9_yX8wV7u]",
        "5 toasts - 002 Grill [z-9_yX8wV7u]",
    ] {
        lab.write(&format!("downloads/{name}.mp4"), "");
    }
    let headlines: Vec<Value> = parsed(&lab, "downloads").iter().map(|one| column(&one["steps"], "headline")).collect();
    assert_eq!(headlines, [json!(["Boil", "Pour"]), json!(["Cut", "Grill"])]);
}

#[test]
fn a_phones_picture_is_built_and_comes_back_from_parquet() {
    let lab = Lab::new();
    lab.write("tea/1 Boil.HEIC", include_bytes!("flag.heic"));
    image::RgbImage::from_fn(32, 32, |x, _| [0, 8 * x as u8, 0].into()).save(lab.path("tea/2 Pour.bmp")).unwrap();
    lab.ok("import tea");
    lab.ok("build --split 1:0:0 --require image");
    lab.ok("export --format parquet --out table");
    lab.ok("import table --workspace again");
    lab.ok("build --split 1:0:0 --require image --workspace again");
    lab.ok("export --format jsonl --out out --workspace again");
    let steps = crate::support::records_in(&lab.read("out/procedures.jsonl"))[0]["steps"].take();
    assert_eq!(column(&steps, "headline"), json!(["Boil", "Pour"]));
    let flag = image::open(lab.path("out").join(steps[0]["image"].as_str().unwrap())).unwrap().into_rgb8();
    assert_eq!(flag.dimensions(), (64, 64));
    // The file states no colours, as an iPhone's states no matrix.
    for (x, right) in [(4, [200, 40, 30]), (60, [30, 40, 200])] {
        let shown = flag.get_pixel(x, 4).0;
        assert!(shown.iter().zip(right).all(|(level, right)| level.abs_diff(right) <= 5), "{shown:?}");
    }

    let (name, whole) = lab.files("table/data").pop_first().unwrap();
    let mut rng = hvo_core::random::Rng::new(1);
    for round in 0..200 {
        let mut bytes = whole.clone();
        // Its images are in the middle, and its structure at the ends.
        let at = (bytes.len() + 200 - rng.below(2_500)) % bytes.len();
        bytes[at] = rng.below(256) as u8;
        lab.write(&format!("mangled/{round}/{}", name.display()), bytes);
    }
    assert!(lab.json("import mangled --workspace third")["unreadable_files"].as_u64() > Some(10));
}

#[test]
fn a_dry_run_shows_each_steps_medium_and_span() {
    let lab = Lab::new();
    lab.write("tea.mp4", "");
    lab.write("a.csv", "procedure,headline,video,start,end\nTea,Boil,tea.mp4,4,1:05.5\nTea,Pour,tee.mp4,66,\n");
    let shown = lab.ok("import a.csv --dry-run").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(shown.contains("1 Boil tea.mp4 0:04.00 to 1:05.50 2 Pour tee.mp4 (not found) from 1:06.00"), "{shown}");
}
