//! Exports a dataset as conversations, for fine-tuning a chat model. Each asks what hvo asks a chat server.
//!
//! As in a benchmark, ids are hashes, files are named by their content, and the test split has no answers.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hvo_core::procedure::{Contents, Split, first_words, tidy};
use hvo_core::question::{ContentPart, RawStep, answer, question};
use hvo_core::settings::{Inputs, MAX_TITLE_TOKENS};
use hvo_core::workspace::files::write_json;
use itertools::Itertools;
use serde_json::{Value, json};

use super::benchmark::{file_of, write_splits};
use super::clips::MediaFolder;
use crate::dataset::{Dataset, IndexEntry, StepContent};

/// What the question shows of each step.
pub struct QuestionSettings {
    pub inputs: Inputs,
    pub frames: usize,
}

impl QuestionSettings {
    fn shown(&self, entry: &IndexEntry, step: StepContent) -> RawStep {
        let Inputs { text, step_text, max_tokens, .. } = self.inputs;
        let title = if self.inputs.reads_title() { tidy(&entry.record.full_title()) } else { String::new() };
        RawStep {
            title: first_words(&title, MAX_TITLE_TOKENS),
            text: if text { first_words(&step.text_for(step_text), max_tokens.get()) } else { String::new() },
            jpegs: step.images.into_jpegs(),
        }
    }
}

pub fn write(dataset: &Dataset, settings: &QuestionSettings, folder: &Path) -> Result<PathBuf> {
    let stored = dataset.manifest.recipe.stored();
    let has_images = stored.has_media() && settings.inputs.vision == Some(true);
    let wanted = if has_images { stored } else { Contents::NOTHING };
    let media = MediaFolder(folder.join("media"));
    write_splits(dataset, folder, |_, entry| {
        let steps = entry.scoring_shuffle().apply(dataset.read(entry, wanted)?);
        let mut steps = steps.into_iter().map(|step| settings.shown(entry, step)).collect_vec();
        if !stored.text {
            // A server is given no title either where the steps have no text.
            steps.iter_mut().for_each(|step| step.title.clear());
        }
        let mut turns = vec![(USER, question(&steps.iter().collect_vec(), settings.frames))];
        if entry.record.split != Some(Split::Test) {
            turns.push((ASSISTANT, vec![ContentPart::Text(answer(&entry.scoring_truth().order))]));
        }
        let jpegs =
            turns[0].1.iter().filter_map(|part| if let ContentPart::Jpeg(jpeg) = part { Some(*jpeg) } else { None });
        let images: Vec<String> = media.put_jpegs(jpegs)?;
        let content = |parts: &[ContentPart]| if has_images { typed(parts) } else { with_placeholders(parts).into() };
        let messages = turns.iter().map(|(role, parts)| json!({"role": role.openai, "content": content(parts)}));
        let sharegpt =
            turns.iter().map(|(role, parts)| json!({"from": role.sharegpt, "value": with_placeholders(parts)}));
        Ok(json!({"messages": messages.collect_vec(), "sharegpt": sharegpt.collect_vec(), "images": images}))
    })?;
    let describe = |split: Split| {
        let columns = json!({"messages": "sharegpt", "images": "images"});
        (split.to_string(), json!({"file_name": file_of(split), "formatting": "sharegpt", "columns": columns}))
    };
    write_json(&folder.join("dataset_info.json"), &Value::from_iter([Split::Train, Split::Validation].map(describe)))?;
    Ok(folder.to_owned())
}

/// A speaker's name in the two formats.
struct Role {
    openai: &'static str,
    sharegpt: &'static str,
}

const USER: Role = Role { openai: "user", sharegpt: "human" };
const ASSISTANT: Role = Role { openai: "assistant", sharegpt: "gpt" };

/// TRL takes a list of parts. Given a string, it would move all images to the front, away from their steps.
fn typed(parts: &[ContentPart]) -> Value {
    let part = |part: &ContentPart| match part {
        ContentPart::Text(text) => json!({"type": "text", "text": text}),
        ContentPart::Jpeg(_) => json!({"type": "image"}),
    };
    parts.iter().map(part).collect()
}

/// LLaMA-Factory takes one string. A step's text cannot hold a placeholder, since the question escapes its brackets.
fn with_placeholders(parts: &[ContentPart]) -> String {
    parts.iter().map(|part| if let ContentPart::Text(text) = part { text } else { "<image>" }).collect()
}
