//! Text to token ids. The only user of the `tokenizers` crate.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use tokenizers::AddedToken;
use tokenizers::models::bpe::BPE;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

use super::{ADDED_TOKENS, BPE_VOCABULARY, MERGES, TOKENIZER, TOKENIZER_CONFIG, VOCABULARY, read_json};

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
    /// The tokens that open a document, if `add_bos_token` overrules the template in tokenizer.json.
    opening: Option<Vec<u32>>,
}

impl Tokenizer {
    pub fn open(folder: &Path, casing: Casing) -> Result<Self> {
        let stated: Stated = if folder.join(TOKENIZER_CONFIG).exists() {
            read_json(folder, TOKENIZER_CONFIG)?
        } else {
            Stated::default()
        };
        let inner = read(folder, &stated, casing);
        let inner = inner.map_err(|cause| anyhow!("cannot read the tokenizer in {}: {cause}", folder.display()))?;
        let bos = stated.bos_token.get("content").unwrap_or(&stated.bos_token).as_str();
        let opening = match stated.add_bos_token {
            Some(true) => bos.and_then(|bos| inner.token_to_id(bos)).map(|bos| vec![bos]),
            Some(false) => Some(Vec::new()),
            None => None,
        };
        Ok(Self { inner, opening })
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
        let encoding = self.inner.encode_fast(text, self.opening.is_none());
        let encoding = encoding.map_err(|cause| anyhow!("cannot tokenize: {cause}"))?;
        Ok(self.opening.iter().flatten().chain(encoding.get_ids()).copied().collect())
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

fn read(folder: &Path, stated: &Stated, casing: Casing) -> tokenizers::Result<tokenizers::Tokenizer> {
    let mut tokenizer = match [TOKENIZER, VOCABULARY].map(|name| folder.join(name).exists()) {
        [true, _] => tokenizers::Tokenizer::from_file(folder.join(TOKENIZER))?,
        [_, true] => with_added_tokens(from_vocabulary(folder, stated, casing)?, folder)?,
        _ => with_added_tokens(from_merges(folder, stated)?, folder)?,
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
    add_bos_token: Option<bool>,
    /// This is a string, or an object with that string as its `content`.
    #[serde(default)]
    bos_token: Value,
}

fn with_added_tokens(mut tokenizer: tokenizers::Tokenizer, folder: &Path) -> tokenizers::Result<tokenizers::Tokenizer> {
    if folder.join(ADDED_TOKENS).exists() {
        let ids: HashMap<String, u32> = read_json(folder, ADDED_TOKENS)?;
        let names = ids.keys().sorted_by_key(|&name| ids[name]);
        tokenizer.add_tokens(names.map(|name| AddedToken::from(name, name.starts_with(['<', '[']))))?;
        if ids.iter().any(|(name, &id)| tokenizer.token_to_id(name) != Some(id)) {
            return Err(format!("the ids in {ADDED_TOKENS} do not follow those of the vocabulary").into());
        }
    }
    Ok(tokenizer)
}

fn from_merges(folder: &Path, stated: &Stated) -> tokenizers::Result<tokenizers::Tokenizer> {
    let [subwords, merges] = [BPE_VOCABULARY, MERGES].map(|name| folder.join(name).to_string_lossy().into_owned());
    let mut tokenizer = tokenizers::Tokenizer::new(BPE::from_file(&subwords, &merges).build()?);
    tokenizer.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(stated.add_prefix_space)));
    tokenizer.with_decoder(Some(ByteLevel::default()));
    Ok(tokenizer)
}

/// Older BERT models come with a word list alone.
fn from_vocabulary(folder: &Path, stated: &Stated, casing: Casing) -> tokenizers::Result<tokenizers::Tokenizer> {
    let list = folder.join(VOCABULARY);
    let has_capitals =
        std::fs::read_to_string(&list)?.lines().any(|word| word.starts_with(|first: char| first.is_ascii_uppercase()));
    let lower_case = stated.do_lower_case.unwrap_or(casing == Casing::Lower || !has_capitals);
    let words = WordPiece::from_file(&list.to_string_lossy()).build()?;
    let mut tokenizer = tokenizers::Tokenizer::new(words);
    tokenizer.with_normalizer(Some(BertNormalizer::new(true, true, None, lower_case)))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}
