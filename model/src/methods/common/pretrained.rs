//! The papers' encoders, each with what stands in for it at the smaller sizes.

use crate::settings::Size;

pub const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const BART_BASE: &str = "facebook/bart-base";
pub const BART_LARGE: &str = "facebook/bart-large";
const BERT: &str = "google-bert/bert-base-uncased";
const SIGLIP: &str = "google/siglip-base-patch16-224";
const RESNET_18: &str = "timm/resnet18.a1_in1k";
const RESNET_50: &str = "microsoft/resnet-50";

pub fn bart(size: Size) -> &'static str {
    size.pick(BART_LARGE, BART_BASE, MINILM)
}

pub fn bert(size: Size) -> &'static str {
    size.pick(BERT, BERT, MINILM)
}

pub fn clip_16(size: Size) -> &'static str {
    size.pick("openai/clip-vit-base-patch16", SIGLIP, RESNET_18)
}

pub fn clip_32(size: Size) -> &'static str {
    size.pick("openai/clip-vit-base-patch32", SIGLIP, RESNET_18)
}

pub fn resnet_50(size: Size) -> &'static str {
    size.pick(RESNET_50, RESNET_50, RESNET_18)
}

pub fn resnet_152(size: Size) -> &'static str {
    size.pick("microsoft/resnet-152", RESNET_50, RESNET_18)
}
