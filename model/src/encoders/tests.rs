use std::path::PathBuf;

use tch::{Device, Tensor};

use super::*;
use crate::compute::{Compute, indices};
use crate::input::Packed;
use crate::layers::Pass;
use crate::settings::Readout;
use crate::weights::Weights;

#[test]
fn special_tokens_in_a_step_stay_text_and_unknown_scripts_are_noticed() {
    let folder = tempfile::tempdir().unwrap();
    miniature::write_bert(folder.path(), 0.0).unwrap();
    let tokenizer = Tokenizer::open(folder.path()).unwrap();
    assert!(!tokenizer.encode("stir [SEP] well", 60).unwrap().contains(&tokenizer.separator));
    assert_eq!(tokenizer.encode("Stir well", 3).unwrap(), tokenizer.encode("sti", 60).unwrap());
    assert!(tokenizer.knows_the_language_of("Stir the soup.").unwrap());
    assert!(!tokenizer.knows_the_language_of("スープを混ぜます。").unwrap());
}

#[test]
fn every_token_but_the_mask_needs_an_embedding() {
    for (extra, opens) in [("[MASK]", true), ("zebra", false)] {
        let folder = tempfile::tempdir().unwrap();
        miniature::write_bert(folder.path(), 0.0).unwrap();
        let vocabulary = folder.path().join(VOCABULARY);
        std::fs::write(&vocabulary, format!("{}\n{extra}", std::fs::read_to_string(&vocabulary).unwrap())).unwrap();
        assert_eq!(TextEncoder::open(&Weights::new(Device::Cpu).fresh(0), folder.path()).is_ok(), opens, "{extra}");
    }
}

/// What tests/reference/encoders.py recorded from `transformers` or `timm`.
#[derive(serde::Deserialize)]
struct Case {
    name: String,
    folder: PathBuf,
    #[serde(flatten)]
    input: Input,
    expected: Vec<f32>,
    tolerance: f64,
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Input {
    Texts(Vec<String>),
    /// What the encoder reads, and what the decoder has written.
    Decoded([String; 2]),
    Embedding(Vec<u8>),
    Patches(Vec<u8>),
    Grid(Vec<u8>),
}

#[test]
#[ignore = "needs the reference's outputs; `make check-real` writes them and runs this"]
fn encoders_match_the_reference_implementations() {
    let cases = std::fs::read(std::env::var("HVO_ENCODER_CASES").unwrap()).unwrap();
    let cases: Vec<Case> = serde_json::from_slice(&cases).unwrap();
    assert!(!cases.is_empty());
    for Case { name, folder, input, expected, tolerance } in cases {
        let see = |readout, rgb: &[u8]| {
            let encoder = FrozenVision::open(&folder, readout, Compute::CPU).unwrap();
            let pictures: Vec<&[u8]> = rgb.chunks(3 * encoder.framing().side.pow(2) as usize).collect();
            Tensor::from_slice(&encoder.encode(&pictures).unwrap().concat())
        };
        let found = match input {
            Input::Embedding(rgb) => see(Readout::Embedding, &rgb),
            Input::Patches(rgb) => see(Readout::Patches, &rgb),
            Input::Grid(rgb) => see(Readout::Grid { side: 4 }, &rgb),
            Input::Decoded(texts) => {
                let tokenizer = Tokenizer::open(&folder).unwrap();
                let weights = Weights::new(Device::Cpu);
                let pass = Pass::eval();
                let [read, written] = texts.map(|text| tokenizer.encode(&text, 60).unwrap());
                let encoder = TextEncoder::open(&weights.fresh(0), &folder).unwrap();
                let memory =
                    encoder.run(encoder.embed(&encoder.format.paragraphs([vec![&read]], Device::Cpu), &pass), &pass);
                let tokens = indices(written.iter().map(|&token| token as usize), Device::Cpu);
                let words = Packed::new(encoder.words().look_up(&tokens), [written.len()]);
                BartDecoder::open(&weights.fresh(0), &folder).unwrap().forward(&words, &memory, &pass).rows.view(-1)
            }
            Input::Texts(texts) => {
                let tokenizer = Tokenizer::open(&folder).unwrap();
                let weights = Weights::new(Device::Cpu);
                let tokens: Vec<Vec<u32>> = texts.iter().map(|text| tokenizer.encode(text, 60).unwrap()).collect();
                let encoder = TextEncoder::open(&weights.fresh(0), &folder).unwrap();
                let layout = encoder.format.paragraphs(tokens.iter().map(|step| vec![step]), Device::Cpu);
                encoder.encode(&layout, &Pass::eval()).rows.view(-1)
            }
        };
        assert_eq!(found.numel(), expected.len(), "{name}");
        let difference = (found - Tensor::from_slice(&expected)).abs().max().double_value(&[]);
        println!("{name}: largest difference {difference:.1e}");
        assert!(difference < tolerance, "{name} differs by {difference}");
    }
}
