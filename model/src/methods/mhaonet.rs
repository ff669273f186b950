//! MHAONet (Yang and Li): BHAONet, with each step's patches inside the paragraph encoder. A mask keeps them to their
//! own step.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::bhaonet::{Bhaonet, Reader};
use super::common::{BuildContext, Entry, Method, MethodConfig, PointerSettings, RegionSettings, Values, pretrained};
use crate::encoders::TextEncoder;
use crate::input::{Media, Packed, TextBatch};
use crate::layers::{Pass, embedding_table};
use crate::settings::{Count, Inputs, Size, TrainSettings, VisualInput};

pub const ENTRY: Entry = Entry {
    needs_media: true,
    files: RegionSettings::FILES,
    ..Entry::of::<Settings>("mhaonet", "Text and image: BHAONet, with patches inside the encoder")
};

#[derive(Serialize, Deserialize)]
struct Settings {
    #[serde(flatten)]
    pointer: PointerSettings,
    #[serde(flatten)]
    regions: RegionSettings,
}

pub(super) fn training(size: Size) -> TrainSettings {
    TrainSettings { epochs: Count(3), batch: Count(size.pick(1, 1, 8)), ..TrainSettings::usual(size) }
}

impl MethodConfig for Settings {
    fn at(size: Size) -> Values<Self> {
        Values {
            inputs: Inputs::text(pretrained::bart(size)).and_vision(pretrained::clip_32(size)),
            beam: Some(Count(16)),
            train: Some(TrainSettings { window: Some(Count(15)), ..training(size) }),
            own: Self { pointer: PointerSettings::at(size), regions: RegionSettings::of_grid(size.pick(7, 7, 2)) },
        }
    }

    fn visual_input(&self) -> Option<VisualInput<'_>> {
        Some(self.regions.visual_input())
    }

    fn build(&self, ctx: &BuildContext) -> Result<Box<dyn Method>> {
        let text = ctx.text_encoder()?;
        let grid = self.regions.tokens(ctx, text.width(), self.pointer.context.dropout)?;
        let summary = embedding_table(&ctx.fusion_scope("summary"), 1, text.width())?;
        let media = grid.reader.media();
        with_media(&self.pointer, ctx, text, Some(summary), media, move |patches, pass| grid.forward(patches, pass))
    }
}

/// What a row of the joint sequence is, with the number of its step.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Token {
    Start,
    Word(usize),
    /// The `[CLS]` of all images.
    Summary,
    Patch(usize),
}

fn sees(query: Token, key: Token) -> bool {
    use Token::{Patch, Start, Summary, Word};
    match (query, key) {
        (Start | Word(_), Start | Word(_)) | (Summary, Summary | Patch(_)) | (Patch(_), Summary) => true,
        (Word(own) | Patch(own), Patch(other)) | (Patch(own), Word(other)) => own == other,
        _ => false,
    }
}

/// Lists each sequence's rows: its text, the summary if there is one, and the media of its steps.
fn tokens(layout: &TextBatch, media: &[usize], has_summary: bool) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut first = 0;
    for count in &layout.step_counts {
        let steps = first..first + count;
        first = steps.end;
        tokens.push(Token::Start);
        tokens.extend(steps.clone().flat_map(|step| vec![Token::Word(step); layout.steps[step].len()]));
        if has_summary {
            tokens.push(Token::Summary);
        }
        tokens.extend(steps.flat_map(|step| vec![Token::Patch(step); media[step]]));
    }
    tokens
}

/// `embed` turns each step's `media` into a sequence of tokens.
pub(super) fn with_media(
    settings: &PointerSettings,
    ctx: &BuildContext,
    text: TextEncoder,
    summary: Option<Tensor>,
    media: Media,
    embed: impl Fn(&Packed, &Pass) -> Packed + 'static,
) -> Result<Box<dyn Method>> {
    let modalities = embedding_table(&ctx.fusion_scope("modalities"), 2, text.width())?;
    let reader: Reader = Box::new(move |text, batch, pass| {
        let layout = batch.text();
        let words = text.embed(layout, pass);
        let media = embed(batch.media(), pass);
        let roles = tokens(layout, &media.packing.lengths().collect::<Vec<_>>(), summary.is_some());
        let media = summary.iter().fold(media.merge(layout.step_counts.clone()), |media, token| media.prepend(token));
        let marked = |x: &Packed, modality| x.with_rows(&x.rows + modalities.get(modality));
        let Packed { rows, packing } = marked(&words, 0).join(&marked(&media, 1));
        let states = text.run(packing.with_custom_mask(&roles, sees).of(rows), pass);
        layout.steps_of(&states.truncate(words.packing.lengths()))
    });
    Ok(Box::new(Bhaonet::new(settings, ctx, text, reader, Some(media))?))
}

#[cfg(test)]
mod tests {
    use super::Token::*;
    use super::*;

    #[test]
    fn text_sees_all_text_and_patches_stay_with_their_own_step() {
        let all = [Start, Word(0), Word(1), Summary, Patch(0), Patch(1)];
        let seen_by = |query| all.into_iter().filter(|&key| sees(query, key)).collect::<Vec<_>>();
        assert_eq!(seen_by(Start), [Start, Word(0), Word(1)]);
        assert_eq!(seen_by(Word(1)), [Start, Word(0), Word(1), Patch(1)]);
        assert_eq!(seen_by(Patch(0)), [Word(0), Summary, Patch(0)]);
        assert_eq!(seen_by(Summary), [Summary, Patch(0), Patch(1)]);
    }
}
