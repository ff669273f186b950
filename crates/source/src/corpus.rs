//! Streams pre-training text from wiki_dpr's table, plain paragraphs, or any file of procedures.

use std::path::Path;

use anyhow::{Context, Result};
use hvo_core::procedure::{Procedure, Step};
use unicode_segmentation::UnicodeSegmentation;

use super::text::{for_each_line, head_of, open_text};
use super::{Format, ReadOptions};

/// A longer paragraph gives only its first sentences.
const MAX_SENTENCES: usize = 20;

/// Calls `each` with every paragraph as a procedure of sentences, or with the reason that it cannot be read.
pub fn read(path: &Path, each: &mut dyn FnMut(Result<Procedure>) -> Result<()>) -> Result<()> {
    let options = ReadOptions { is_unconfined: true, ..ReadOptions::default() };
    let is_wiki_dpr = |line: &str| line.trim().eq_ignore_ascii_case("id\ttext\ttitle");
    let mut lines = |paragraph: &mut dyn FnMut(&str) -> Result<Procedure>| {
        for_each_line(open_text(path)?, |number, line| match line {
            Ok(line) if is_wiki_dpr(line) => Ok(()),
            line => each(line.and_then(&mut *paragraph).with_context(|| format!("line {number}"))),
        })
    };
    if !path.is_dir() && head_of(path)?.trim_start().lines().next().is_some_and(is_wiki_dpr) {
        let mut passages = Passages::default();
        return lines(&mut |row| passages.next(row));
    }
    match Format::of(path, &options.columns).map(Format::name) {
        Ok("lines") | Err(_) => lines(&mut |line| Ok(paragraph(&sentences(line)))),
        Ok(_) => super::read(path, &options, &mut |record| each(record.procedure.context(record.location))).map(drop),
    }
}

/// Splits by Unicode's rules (UAX #29), and drops pieces without letters, such as the marks around a heading.
fn sentences(text: &str) -> Vec<&str> {
    text.unicode_sentences().map(str::trim).filter(|sentence| sentence.contains(char::is_alphabetic)).collect()
}

fn paragraph(sentences: &[&str]) -> Procedure {
    let steps = sentences.iter().take(MAX_SENTENCES).map(|&text| Step { text: text.into(), ..Step::default() });
    Procedure { steps: steps.collect(), ..Procedure::default() }
}

/// wiki_dpr cuts articles every 100 words. Cut sentences are dropped, since they would reveal the first and last step.
#[derive(Default)]
struct Passages {
    /// The previous row's article, if that row ended in the middle of a sentence.
    cut_article: Option<String>,
}

impl Passages {
    fn next(&mut self, row: &str) -> Result<Procedure> {
        let cells = row.split_once('\t').and_then(|(_, rest)| rest.rsplit_once('\t'));
        let [text, title] = <[&str; 2]>::from(cells.context("it is not id, text and title")?).map(|cell| {
            let quoted = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
            quoted.map_or(cell.to_owned(), |quoted| quoted.replace("\"\"", "\""))
        });
        let starts_cut = self.cut_article.as_ref() == Some(&title);
        let ends_cut = !text.trim_end_matches(['"', '”', '\'', ')', ' ']).ends_with(['.', '!', '?', '。']);
        self.cut_article = ends_cut.then(|| title.clone());
        let all = sentences(&text);
        let whole = all.get(usize::from(starts_cut)..all.len().saturating_sub(ends_cut.into()));
        Ok(Procedure { group: title.clone(), title, ..paragraph(whole.unwrap_or_default()) })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn read_file(name: &str, content: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let mut found = Vec::new();
        std::fs::write(folder.path().join(name), content).unwrap();
        let joined = |one: Procedure| one.steps.into_iter().map(|step| step.text).join("|");
        let mut keep = |one: Result<Procedure>| {
            found.push(one.map_or_else(|error| format!("{error:#}"), joined));
            Ok(())
        };
        read(&folder.path().join(name), &mut keep).unwrap();
        found
    }

    #[test]
    fn passages_lose_the_sentences_that_their_borders_cut() {
        let table = "\u{feff}id\ttext\ttitle\r\n1\t\"One \"\"a\"\" b. Two. Three and\"\tTea\r\n2\ta half. Four. Five.\tTea\r\n\
            3\tSix. Seven. Eight\tTea\r\n4\tNew. Start.\tMilk\r\nbroken\r\n";
        assert_eq!(
            read_file("psgs.tsv", table),
            ["One \"a\" b.|Two.", "Four.|Five.", "Six.|Seven.", "New.|Start.", "line 6: it is not id, text and title"]
        );
    }

    #[test]
    fn a_line_is_a_paragraph_and_a_record_is_its_steps() {
        let text = " = Tea = \n\n It weighs 2.5 g . It is green ! Is it ? \n";
        assert_eq!(read_file("wiki.txt", text), ["= Tea =", "It weighs 2.5 g .|It is green !|Is it ?"]);
        assert_eq!(read_file("a.jsonl", r#"{"steps": [{"text": "A. B."}, {"text": "C."}]}"#), ["A. B.|C."]);
    }
}
