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
    let tokenizer = Tokenizer::open(folder.path(), Casing::default()).unwrap();
    assert!(
        !tokenizer.encode("stir [SEP] well", 60).unwrap().contains(&tokenizer.special(&["[SEP]", "</s>"]).unwrap())
    );
    assert_eq!(tokenizer.encode("Stir well", 3).unwrap(), tokenizer.encode("sti", 60).unwrap());
    assert!(tokenizer.knows_the_language_of("Stir the soup.").unwrap());
    assert!(!tokenizer.knows_the_language_of("スープを混ぜます。").unwrap());
}

#[test]
fn a_folder_opens_in_each_form_that_transformers_saves_or_says_what_it_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let write = |name: &str, content: &str| std::fs::write(folder.join(name), content).unwrap();
    let open = || TextEncoder::open(&Weights::new(Device::Cpu).fresh(0), folder).map(drop);
    miniature::write_bert(folder, 0.0).unwrap();
    let mut config: Map<String, Value> = read_json(folder, CONFIG).unwrap();
    config.remove("model_type").unwrap();
    write(CONFIG, &Value::from(config).to_string());
    open().unwrap();
    write(WEIGHTS, "version https://git-lfs.github.com/spec/v1\n");
    assert!(open().unwrap_err().to_string().contains("Git LFS pointer"));

    write(VOCABULARY, "[UNK]\n[CLS]\n[SEP]\nturkey\nTurkey");
    let ids = |text: &str, casing| Tokenizer::open(folder, casing).unwrap().encode(text, 9).unwrap();
    assert_eq!([ids("Turkey", Casing::Auto), ids("Turkey", Casing::Lower)], [[4], [3]]);

    std::fs::remove_file(folder.join(VOCABULARY)).unwrap();
    write(BPE_VOCABULARY, r#"{"<s>": 0, "</s>": 1, "a": 2, "Ġ": 3, "Ġa": 4}"#);
    assert_eq!(lack_of_tokenizer(folder).as_deref(), Some(MERGES));
    write(MERGES, "#version: 0.2\nĠ a\n");
    assert_eq!(ids("a a", Casing::default()), [2, 4]);

    write(CONFIG, r#"{"model_type": "clip_vision_model", "hidden_size": 16, "projection_dim": 24}"#);
    assert_eq!(
        [Readout::Embedding, Readout::Patches].map(|readout| FrozenVision::width(folder, readout).unwrap()),
        [24, 16]
    );
    assert!(lack_of_preprocessing(folder).is_some_and(|lack| lack.contains(PROCESSOR)));
    write(PROCESSOR, r#"{"image_processor": {"image_mean": [0, 0, 0], "image_std": [1, 1, 1]}}"#);
    Normalization::read(folder, Device::Cpu).unwrap();
}

#[test]
fn a_bert_with_relative_positions_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    miniature::write_bert(folder.path(), 0.0).unwrap();
    let open = |kind: &str| {
        let mut config: Value = read_json(folder.path(), CONFIG).unwrap();
        config["position_embedding_type"] = kind.into();
        std::fs::write(folder.path().join(CONFIG), config.to_string()).unwrap();
        TextEncoder::open(&Weights::new(Device::Cpu).fresh(0), folder.path()).map(drop)
    };
    open("absolute").unwrap();
    for kind in ["relative_key", "relative_key_query"] {
        let error = open(kind).unwrap_err().to_string();
        assert!(error.contains(&format!("has position_embedding_type {kind},")), "{error}");
    }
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
    Likelihoods(Vec<String>),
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
            let images: Vec<&[u8]> = rgb.chunks(3 * encoder.framing().side.pow(2) as usize).collect();
            Tensor::from_slice(&encoder.encode(&images).unwrap().concat())
        };
        let found = match input {
            Input::Embedding(rgb) => see(Readout::Embedding, &rgb),
            Input::Patches(rgb) => see(Readout::Patches, &rgb),
            Input::Grid(rgb) => see(Readout::Grid { side: 4 }, &rgb),
            Input::Likelihoods(texts) => {
                let model = Llama::open(&Weights::new(Device::Cpu).fresh(0), &folder).unwrap();
                Tensor::from_slice(&model.likelihoods(texts).unwrap())
            }
            Input::Decoded(texts) => {
                let tokenizer = Tokenizer::open(&folder, Casing::default()).unwrap();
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
                let tokenizer = Tokenizer::open(&folder, Casing::default()).unwrap();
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

#[test]
fn a_vocabulary_with_merges_gets_its_added_tokens_and_the_bos_that_its_configuration_asks_for() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write(BPE_VOCABULARY, r#"{"a": 0, "Ġ": 1, "Ġa": 2}"#);
    write(MERGES, "#version: 0.2\nĠ a\n");
    write(ADDED_TOKENS, r#"{"<|en|>": 4, "<|start|>": 3}"#);
    let open = || Tokenizer::open(folder.path(), Casing::default()).unwrap();
    assert_eq!(open().special(&["<|en|>"]).unwrap(), 4);
    assert_eq!(open().decode(&[3, 0, 2]).unwrap(), "a a");
    assert_eq!(open().encode_document("a a").unwrap(), [0, 2]);
    write(TOKENIZER_CONFIG, r#"{"add_bos_token": true, "bos_token": {"content": "<|start|>"}}"#);
    assert_eq!(open().encode_document("a a").unwrap(), [3, 0, 2]);
}
