//! Text to token ids. The only user of the `tokenizers` crate.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use tokenizers::models::bpe::BPE;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

use super::{BPE_VOCABULARY, MERGES, TOKENIZER, TOKENIZER_CONFIG, VOCABULARY, read_json};

/// No tokenizer averages this many characters a token, so text past it could never be kept.
const MAX_CHARS_PER_TOKEN: usize = 64;

/// Whether to lowercase text, if the folder has only a vocab.txt and no `do_lower_case`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Casing {
    /// Lowercases unless the vocabulary has capitals.
    #[default]
    Auto,
    /// Always lowercases.
    Lower,
}

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
}

impl Tokenizer {
    pub fn open(folder: &Path, casing: Casing) -> Result<Self> {
        let inner = read(folder, casing);
        Ok(Self {
            inner: inner.map_err(|cause| anyhow!("cannot read the tokenizer in {}: {cause}", folder.display()))?,
        })
    }

    /// The first of these special tokens that it has.
    pub(crate) fn special(&self, names: &[&str]) -> Result<u32> {
        names.iter().find_map(|name| self.inner.token_to_id(name)).with_context(|| format!("it has none of {names:?}"))
    }

    /// Empty if there is no such token.
    pub(crate) fn name_of(&self, token: u32) -> String {
        self.inner.id_to_token(token).unwrap_or_default()
    }

    pub(crate) fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, true).map_err(|cause| anyhow!("cannot turn tokens into text: {cause}"))
    }

    /// Fails if it has tokens past a model's `rows` of embeddings.
    pub(crate) fn ensure_fits(&self, rows: usize, folder: &Path) -> Result<()> {
        let tokens = self.size();
        ensure!(tokens <= rows, "the tokenizer in {} has {tokens} tokens, but the model has {rows}", folder.display());
        Ok(())
    }

    /// A whole document, with the token that opens one if the model has such.
    pub(crate) fn encode_document(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.inner.encode_fast(text, true).map_err(|cause| anyhow!("cannot tokenize: {cause}"))?;
        Ok(encoding.get_ids().to_vec())
    }

    /// The text of the first `limit` tokens.
    pub fn cut<'a>(&self, text: &'a str, limit: usize) -> Result<&'a str> {
        let text = &text[..text.floor_char_boundary(limit.saturating_mul(MAX_CHARS_PER_TOKEN))];
        let encoding = self.inner.encode(text, false).map_err(|cause| anyhow!("cannot tokenize: {cause}"))?;
        let end = encoding.get_offsets().get(limit).map_or(text.len(), |&(start, _)| start);
        Ok(&text[..text.floor_char_boundary(end)])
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
        // Every tokenizer spells with these letters, so they cannot show a language to be unknown.
        if text.is_ascii() {
            return Ok(true);
        }
        let tokens = self.encode(&text, usize::MAX)?;
        let unknown_id = self.inner.token_to_id("[UNK]").or_else(|| self.inner.token_to_id("<unk>"));
        let unknown = tokens.iter().filter(|&&token| Some(token) == unknown_id).count();
        Ok(unknown * 10 <= tokens.len() && tokens.len() <= text.chars().count())
    }

    /// The rows of embeddings that it needs. No text gives the mask token, for which bart-large-cnn has none.
    fn size(&self) -> usize {
        let usable = self.inner.get_vocab(true).into_iter().filter(|(token, _)| token != "<mask>" && token != "[MASK]");
        usable.map(|(_, id)| id as usize + 1).max().unwrap_or(0)
    }
}

fn read(folder: &Path, casing: Casing) -> tokenizers::Result<tokenizers::Tokenizer> {
    let mut tokenizer = match [TOKENIZER, VOCABULARY].map(|name| folder.join(name).exists()) {
        [true, _] => tokenizers::Tokenizer::from_file(folder.join(TOKENIZER))?,
        [_, true] => from_vocabulary(folder, casing)?,
        _ => from_merges(folder)?,
    };
    tokenizer.with_truncation(None)?.with_padding(None);
    // "[SEP]" in a user's step is text, not a separator.
    tokenizer.set_encode_special_tokens(true);
    Ok(tokenizer)
}

#[derive(Default, Deserialize)]
struct Stated {
    do_lower_case: Option<bool>,
    #[serde(default)]
    add_prefix_space: bool,
}

fn stated_in(folder: &Path) -> Result<Stated> {
    if folder.join(TOKENIZER_CONFIG).exists() { read_json(folder, TOKENIZER_CONFIG) } else { Ok(Stated::default()) }
}

fn from_merges(folder: &Path) -> tokenizers::Result<tokenizers::Tokenizer> {
    let [subwords, merges] = [BPE_VOCABULARY, MERGES].map(|name| folder.join(name).to_string_lossy().into_owned());
    let mut tokenizer = tokenizers::Tokenizer::new(BPE::from_file(&subwords, &merges).build()?);
    tokenizer.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(stated_in(folder)?.add_prefix_space)));
    Ok(tokenizer)
}

/// Older BERT models come with a word list alone.
fn from_vocabulary(folder: &Path, casing: Casing) -> tokenizers::Result<tokenizers::Tokenizer> {
    let list = folder.join(VOCABULARY);
    let has_capitals =
        std::fs::read_to_string(&list)?.lines().any(|word| word.starts_with(|first: char| first.is_ascii_uppercase()));
    let lower_case = stated_in(folder)?.do_lower_case.unwrap_or(casing == Casing::Lower || !has_capitals);
    let words = WordPiece::from_file(&list.to_string_lossy()).build()?;
    let mut tokenizer = tokenizers::Tokenizer::new(words);
    tokenizer.with_normalizer(Some(BertNormalizer::new(true, true, None, lower_case)))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}
