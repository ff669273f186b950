//! Text to token ids. The only user of the `tokenizers` crate.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;

use super::{TOKENIZER, TOKENIZER_CONFIG, VOCABULARY, read_json};

/// No tokenizer averages this many characters a token, so text past it could never be kept.
const MAX_CHARS_PER_TOKEN: usize = 64;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// `[CLS]` or `<s>`.
    pub(crate) start: u32,
    /// `[SEP]` or `</s>`.
    pub(crate) separator: u32,
}

impl Tokenizer {
    pub fn open(folder: &Path) -> Result<Self> {
        let inner =
            read(folder).map_err(|cause| anyhow!("cannot read the tokenizer in {}: {cause}", folder.display()))?;
        let id = |names: [&str; 2]| {
            let found = names.iter().find_map(|name| inner.token_to_id(name));
            found.with_context(|| format!("the tokenizer in {} has none of {names:?}", folder.display()))
        };
        Ok(Self { start: id(["[CLS]", "<s>"])?, separator: id(["[SEP]", "</s>"])?, inner })
    }

    /// The first `limit` tokens, without special ones.
    pub fn encode(&self, text: &str, limit: usize) -> Result<Vec<u32>> {
        let text = &text[..text.floor_char_boundary(limit.saturating_mul(MAX_CHARS_PER_TOKEN))];
        let encoding = self.inner.encode_fast(text, false).map_err(|cause| anyhow!("cannot tokenize: {cause}"))?;
        Ok(encoding.get_ids().iter().take(limit).copied().collect())
    }

    /// False if over a tenth of the tokens of its words are unknown, or if they fall apart into bytes. Signs, numbers
    /// and the odd foreign name say nothing of a text's language.
    pub fn knows_the_language_of(&self, text: &str) -> Result<bool> {
        let text = text.replace(|c: char| !c.is_alphabetic(), " ").split_whitespace().collect::<Vec<_>>().join(" ");
        let tokens = self.encode(&text, usize::MAX)?;
        let unknown_id = self.inner.token_to_id("[UNK]").or_else(|| self.inner.token_to_id("<unk>"));
        let unknown = tokens.iter().filter(|&&token| Some(token) == unknown_id).count();
        Ok(unknown * 10 <= tokens.len() && tokens.len() <= text.chars().count())
    }

    /// The rows of embeddings that it needs. No text gives the mask token, for which bart-large-cnn has none.
    pub(crate) fn size(&self) -> usize {
        let usable = self.inner.get_vocab(true).into_iter().filter(|(token, _)| token != "<mask>" && token != "[MASK]");
        usable.map(|(_, id)| id as usize + 1).max().unwrap_or(0)
    }
}

fn read(folder: &Path) -> tokenizers::Result<tokenizers::Tokenizer> {
    let path = folder.join(TOKENIZER);
    let mut tokenizer = if path.exists() { tokenizers::Tokenizer::from_file(path)? } else { from_vocabulary(folder)? };
    tokenizer.with_truncation(None)?.with_padding(None);
    // "[SEP]" in a user's step is text, not a separator.
    tokenizer.set_encode_special_tokens(true);
    Ok(tokenizer)
}

/// Older BERT models come with a word list alone.
fn from_vocabulary(folder: &Path) -> tokenizers::Result<tokenizers::Tokenizer> {
    #[derive(Deserialize)]
    struct Casing {
        do_lower_case: Option<bool>,
    }
    let casing = folder.join(TOKENIZER_CONFIG).exists().then(|| read_json::<Casing>(folder, TOKENIZER_CONFIG));
    let lower_case = casing.transpose()?.and_then(|casing| casing.do_lower_case).unwrap_or(true);
    let words = WordPiece::from_file(&folder.join(VOCABULARY).to_string_lossy()).build()?;
    let mut tokenizer = tokenizers::Tokenizer::new(words);
    tokenizer.with_normalizer(Some(BertNormalizer::new(true, true, None, lower_case)))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}
