//! Parses subtitles. In WebVTT and SRT, a cue is a line with two times followed by its text. In ASS it is one line.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use hvo_core::procedure::{Cue, tidy};
use itertools::Itertools;
use regex::Regex;

use crate::{html, parse_seconds};

/// Matches markup that only subtitles have: voices, classes, word timestamps and screen positions.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<[\d:.]+>|\{\\[^}]*\}|</?(?:c|v|lang)(?:\.[^<>\s]*)?>|<(?:v|lang)[. ][^<>]*>|<rt>.*?</rt>")
        .expect("the pattern is valid")
});
static TIMES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(\S+?)\s*-->\s*(\d[\d:.,]*)(?:\s|$)|^\s*(\d+:[\d:.,]+)\s*-->\s*(\S*)")
        .expect("the pattern is valid")
});

const MAX_LINES: usize = 200_000;

struct Block {
    start: f64,
    end: f64,
    lines: Vec<String>,
}

fn is_ass(text: &str) -> bool {
    text.trim_start().starts_with("[Script Info]")
}

pub fn has_cues(text: &str) -> bool {
    is_ass(text)
        || text
            .split(['\n', '\r'])
            .any(|line| TIMES.captures(line).is_some_and(|found| found[0].matches(':').count() > 1))
}

pub fn read(text: &str) -> Result<Vec<Cue>> {
    let text = text.replace("\r\n", "\n");
    let lines: Vec<&str> = text.split(['\n', '\r']).take(MAX_LINES + 1).collect();
    ensure!(lines.len() <= MAX_LINES, "it is over the limit of {MAX_LINES} lines");
    if is_ass(&text) {
        return read_ass(&lines);
    }
    let starts: Vec<usize> = lines.iter().positions(|line| line.contains("-->") && TIMES.is_match(line)).collect();
    ensure!(!starts.is_empty(), "it has no cue, which is a line such as 00:01:05.000 --> 00:01:20.000 and then text");
    let cue = |(at, next): (usize, usize)| {
        let found = TIMES.captures(lines[at]).context("it has no times")?;
        let times = found.iter().skip(1).flatten().map(|time| parse_seconds(time.as_str()));
        let times: Vec<f64> = times.collect::<Result<_>>().with_context(|| format!("line {}", at + 1))?;
        Ok(Block { start: times[0], end: times[1], lines: text_lines(&lines[at + 1..next], next < lines.len()) })
    };
    starts.into_iter().chain([lines.len()]).tuple_windows().map(cue).collect::<Result<_>>().map(each_line_once)
}

/// The fields of an event are in a fixed order, and the last is its text.
fn read_ass(lines: &[&str]) -> Result<Vec<Cue>> {
    static OVERRIDE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[^}]*\}").expect("the pattern is valid"));
    let block = |event: &str| {
        let [_, start, end, .., text] = event.splitn(10, ',').collect_vec()[..] else { bail!("it has too few fields") };
        // After the override \p1, the text is the outline of a shape.
        let text = OVERRIDE.replace_all(if text.contains(r"\p1") { "" } else { text }, "");
        let text = text.replace(r"\h", " ").replace(r"\n", r"\N");
        let lines = text.split(r"\N").map(tidy).filter(|line| !line.is_empty()).collect();
        Ok(Block { start: parse_seconds(start)?, end: parse_seconds(end)?, lines })
    };
    let events = (1..).zip(lines).filter_map(|(number, line)| Some((number, line.strip_prefix("Dialogue:")?)));
    let blocks = events.map(|(number, event): (usize, _)| block(event).with_context(|| format!("line {number}")));
    let mut blocks: Vec<Block> = blocks.try_collect()?;
    blocks.sort_by(|a, b| a.start.total_cmp(&b.start));
    Ok(each_line_once(blocks))
}

/// Cleans the cues of an embedded subtitle stream, which still have markup and line breaks.
pub fn speech_in_track(cues: Vec<Cue>) -> Vec<Cue> {
    let block = |Cue { start, end, text }| Block { start, end, lines: text_lines(&text.lines().collect_vec(), false) };
    each_line_once(cues.into_iter().map(block).collect()).into_iter().filter(is_spoken).collect()
}

fn each_line_once(mut blocks: Vec<Block>) -> Vec<Cue> {
    unroll(&mut blocks);
    let cue = |Block { start, end, lines }| Cue { start, end, text: lines.join(" ") };
    merge_growing(blocks).into_iter().map(cue).collect()
}

/// Extracts a cue's text from the lines between its times and the next cue's.
fn text_lines(mut lines: &[&str], has_next: bool) -> Vec<String> {
    // The next cue's number or name stands right before its times.
    match lines {
        [text @ .., "", _] if has_next => lines = text,
        [text @ .., last] if has_next && last.trim().parse::<u32>().is_ok() => lines = text,
        _ => {}
    }
    let starts_a_remark = |pair: &[&str]| {
        pair[0].trim().is_empty() && matches!(pair[1].split_whitespace().next(), Some("NOTE" | "STYLE" | "REGION"))
    };
    let text = &lines[..lines.windows(2).position(starts_a_remark).unwrap_or(lines.len())];
    text.iter().map(|line| html::plain(&MARKUP.replace_all(line, ""))).filter(|line| !line.is_empty()).collect()
}

/// Removes repeated lines from automatic captions, in which each cue shows the previous cue's last line above its own.
fn unroll(cues: &mut [Block]) {
    let repeated = |earlier: &Block, later: &Block| {
        let longest = earlier.lines.len().min(later.lines.len()).min(3);
        (1..=longest).rev().find(|&lines| earlier.lines.ends_with(&later.lines[..lines])).unwrap_or(0)
    };
    let repeats: Vec<usize> = cues.iter().tuple_windows().map(|(earlier, later)| repeated(earlier, later)).collect();
    let adds_a_line = |(cue, &lines): (&Block, &usize)| lines > 0 && cue.lines.len() > lines;
    if cues.iter().skip(1).zip(&repeats).any(adds_a_line)
        && 3 * repeats.iter().filter(|&&lines| lines > 0).count() >= repeats.len()
    {
        cues[1..].iter_mut().zip(repeats).for_each(|(cue, lines)| drop(cue.lines.drain(..lines)));
    }
}

/// Merges live captions, which grow by one word at a time.
fn merge_growing(cues: Vec<Block>) -> Vec<Block> {
    let grows = |one: &Block, next: &Block| {
        let [shorter, longer] = [one, next].map(|cue| cue.lines.join(" "));
        !shorter.is_empty() && longer.strip_prefix(&shorter).is_some_and(|added| added.starts_with(' '))
    };
    if 2 * cues.iter().tuple_windows().filter(|(one, next)| grows(one, next)).count() <= cues.len() {
        return cues;
    }
    let merge = |one: Block, next: Block| {
        if grows(&one, &next) { Ok(Block { start: one.start, ..next }) } else { Err((one, next)) }
    };
    cues.into_iter().coalesce(merge).collect()
}

/// Whether the cue is speech, and not a sound such as "[Music]".
pub fn is_spoken(cue: &Cue) -> bool {
    let is_a_sound =
        cue.text.starts_with('[') && cue.text.find(']') == Some(cue.text.len() - 1) && cue.text.split(' ').count() <= 2;
    cue.text.contains(char::is_alphanumeric) && !is_a_sound
}

/// Turns cues into steps. A cue without text is dropped. A cue without a duration of its own, or that only repeats the
/// previous text, is merged with its neighbour.
pub fn as_steps(mut cues: Vec<Cue>) -> Result<Vec<Cue>> {
    cues.retain(is_spoken);
    ensure!(!cues.is_empty(), "none of its cues has any text");
    ensure!(cues.iter().any(|cue| cue.end != cue.start), "every cue ends where it starts, so none has a clip");
    cues.sort_by(|a, b| a.start.total_cmp(&b.start));
    let merge = |one: Cue, next: Cue| {
        let end = one.end.max(next.end);
        if one.text == next.text && next.start <= one.end {
            Ok(Cue { end, ..one })
        } else if next.start == next.end || one.start == one.end || one.start == next.start {
            Ok(Cue { start: one.start, end, text: one.text + " " + &next.text })
        } else {
            Err((one, next))
        }
    };
    Ok(cues.into_iter().coalesce(merge).collect())
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::*;

    fn steps(text: &str) -> Vec<(f64, f64, String)> {
        as_steps(read(text).unwrap()).unwrap().into_iter().map(|cue| (cue.start, cue.end, cue.text)).collect()
    }

    #[test]
    fn webvtt_srt_and_ass_give_the_same_cues() {
        let vtt = "WEBVTT\n\nNOTE made by hand\n\nmix\n00:01.500 --> 01:05.000 align:start\n<v Cook>Mix <00:02.000><b>salt</b> &amp;\nflour\n\nNOTE later\n\n01:05.000 --> 01:06.000\nFile --> <Save> if a<b\n";
        let srt = "1\r\n00:00:01,500 --> 00:01:05,000\r\n{\\an8}<i>Mix salt</i> & flour\r\n2\r\n00:01:05,000 --> 00:01:06,000\r\nFile --> <Save> if a<b";
        let ass = "[Script Info]\n[Events]\nDialogue: 0,0:01:05.00,0:01:06.00,,,0,0,0,,File --> <Save> if a<b\nDialogue: 0,0:00:01.50,0:01:05.00,Default,,0,0,0,,{\\i1}Mix\\hsalt &\\Nflour";
        for text in [vtt, srt, ass] {
            assert_eq!(
                steps(text),
                [(1.5, 65.0, "Mix salt & flour".into()), (65.0, 66.0, "File --> <Save> if a<b".into())]
            );
        }
        assert!(format!("{:#}", read("1\nsoon --> 00:02,000\nMix").unwrap_err()).starts_with("line 2: "));
    }

    #[test]
    fn each_line_is_one_step_whether_it_rolls_or_not() {
        let mut rng = Rng::new(1);
        for _ in 0..200 {
            let lines = (0..3 + rng.below(9)).map(|at| format!("line {at} {}", rng.below(9))).collect_vec();
            let rolls = rng.below(2) == 0;
            let mut text = String::from("WEBVTT\n\n");
            for (at, line) in lines.iter().enumerate() {
                let above = if rolls && at > 0 { &lines[at - 1] } else { " " };
                let between = if rolls { line } else { "" };
                text += &format!(
                    "0:{at:02}.0 --> 0:{at:02}.9\n{above}\n<c>{line}</c>\n\n0:{at:02}.9 --> 0:{at:02}.99\n{between}\n \n\n"
                );
            }
            assert_eq!(steps(&text).into_iter().map(|(.., title)| title).collect_vec(), lines, "{text}");
        }
    }

    #[test]
    fn a_cue_without_a_time_of_its_own_joins_its_neighbour() {
        let text = "0:00 --> 0:04\nBoil the\n\n0:04 --> 0:04\nwater\n\n0:04 --> 0:08\nWarm\n\n0:04 --> 0:08\nthe pot";
        assert_eq!(steps(text), [(0.0, 4.0, "Boil the water".into()), (4.0, 8.0, "Warm the pot".into())]);
        let growing = "0:00 --> 0:01\nBoil\n\n0:01 --> 0:02\nBoil the\n\n0:02 --> 0:03\nBoil the hot\n\n0:03 --> 0:04\nBoil the hot tea\n\n0:04 --> 0:05\n[Music]";
        assert_eq!(steps(growing), [(0.0, 4.0, "Boil the hot tea".into())]);
        assert!(as_steps(read("0:00 --> 0:00\nBoil\n\n0:00 --> 0:00\nWarm").unwrap()).is_err());
    }
}
