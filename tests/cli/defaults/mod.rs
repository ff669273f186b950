//! Under default settings nothing is lost, nothing leaks, and nothing that was seen is scored.

mod damage;
mod duplicates;
mod empty_splits;
mod expansion;
mod figures;
mod files;
mod intervals;
mod leaks;
mod limits;
mod markup;
mod secrets;
mod seen;
mod step_references;
mod unknown;

use hvo_core::random::Rng;
use image::RgbImage;
use serde_json::{Value, json};

use crate::support::{Lab, noise_records};

/// Smooth blotches of colour, unlike those of any other seed.
fn picture(seed: u64) -> RgbImage {
    let mut rng = Rng::new(seed);
    let blotches = RgbImage::from_fn(5, 4, |_, _| [(); 3].map(|()| 30 + rng.below(200) as u8).into());
    image::imageops::resize(&blotches, 160, 120, image::imageops::FilterType::CatmullRom)
}

/// Noise with an image of its own for each step, in `folder`.
fn pictured_records(lab: &Lab, folder: &str, ids: std::ops::Range<usize>) -> Vec<Value> {
    std::fs::create_dir_all(lab.path(folder)).unwrap();
    let with_pictures = |(id, mut record): (usize, Value)| {
        for (at, step) in record["steps"].as_array_mut().unwrap().iter_mut().enumerate() {
            let file = format!("{folder}/{id}-{at}.png");
            picture((10 * id + at) as u64).save(lab.path(&file)).unwrap();
            step["image"] = json!(file);
        }
        record
    };
    ids.clone().zip(noise_records(ids)).map(with_pictures).collect()
}

/// A workspace with datasets of so many such procedures.
fn with_pictures(procedures: usize) -> Lab {
    let lab = Lab::new();
    lab.write_tiny_pipeline();
    lab.write_records("steps.jsonl", pictured_records(&lab, "pictures", 0..procedures));
    lab.ok("import steps.jsonl");
    lab.ok("build --require image --split 2:1:1");
    lab
}

/// Of the dataset wikihvo, after a build that printed `stats`.
fn sizes(stats: &Value) -> [u64; 3] {
    ["train", "validation", "test"]
        .map(|split| stats["datasets"]["wikihvo"]["splits"][split]["procedures"].as_u64().unwrap())
}
