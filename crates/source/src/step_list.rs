//! One procedure as plain text: a step to a line, or a numbered list whose steps may take several.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use hvo_core::procedure::{
    Cue, MAX_STEPS, Procedure, Step, StepCounter, StepMarker, ensure_step_count, shortened, tidy,
};
use itertools::Itertools;
use regex::Regex;

use super::text::read_text;
use super::{NoList, Source, budget, parse_seconds, timed};

/// The limit allows each step to wrap over many lines.
const MAX_LINES: usize = 50 * MAX_STEPS;

#[derive(Default)]
pub struct List<'a> {
    pub preamble: Vec<&'a str>,
    pub items: Vec<String>,
    /// The line on which each item starts, from 1.
    first_lines: Vec<usize>,
    is_numbered: bool,
}

pub fn read(source: &mut Source) -> Result<()> {
    source.read_as = "one procedure, a step to a line";
    let text = read_text(source.path)?;
    let lines = lines_of(&text).count();
    ensure!(lines > 0, NoList("it has no steps".into()));
    if lines > MAX_LINES {
        return source.emit("line 1".into(), ensure_step_count(lines).map(|()| Procedure::default()));
    }
    // Looking for a video lists the whole folder, so it is done only for a file that may hold chapters.
    let video = chapters_in(&text, true).map(|_| timed::video_of(source, &[])).transpose()?.flatten();
    if let Some(chapters) = chapters_in(&text, video.is_some()).filter(|_| !source.options.is_shuffled) {
        source.read_as = "a list of a video's chapters";
        let procedure = timed::procedure_of(source, video, chapters);
        return source.emit("line 1".into(), procedure);
    }
    let List { preamble, items, first_lines, is_numbered } = list_in(&text);
    if source.options.format.is_none() && !is_numbered {
        ensure_are_steps(&lines_of(&text).collect_vec())?;
        let numbers = lines_of(&text).filter_map(|line| StepMarker::at_start(line).filter(|mark| mark.is_set_off));
        let lists = numbers
            .tuple_windows()
            .filter(|(one, next)| one.count == StepCounter::Number(vec![1]) && next.count.follows(&one.count));
        ensure!(
            source.options.is_shuffled || lists.count() < 2,
            "it has several numbered lists. With --format markdown each is a procedure, and with --format lines each line is a step"
        );
    }
    if let Some(first) = preamble.first() {
        source.remark(format!(
            "took {:?} for its title, and the numbered list after it for its steps",
            shortened(first, 40)
        ));
    }
    let steps = items.into_iter().zip(first_lines);
    let steps = budget::steps(steps, |(headline, line)| Ok(Step { headline, line: Some(line), ..Step::default() }));
    let title = shortened(preamble.first().unwrap_or(&""), 200);
    let procedure = steps.map(|steps| Procedure { id: source.name(), title, steps, ..Procedure::default() });
    source.emit("line 1".into(), procedure)
}

/// Rejects other programs' text files, which have lines of ids, counts or URLs.
fn ensure_are_steps(items: &[&str]) -> Result<()> {
    let is_data = |item: &&&str| !item.contains(char::is_alphabetic) || (item.contains("://") && !item.contains(' '));
    let data = items.iter().filter(is_data).collect_vec();
    if data.len() > 1 && 5 * data.len() >= items.len() {
        bail!(
            "it has lines such as {:?}, so it is in a format that hvo does not read. If each line is a step, say so with --format lines",
            shortened(data[0], 40)
        );
    }
    ensure!(!items.iter().any(|item| item.contains('\0')), "it is not a text file");
    Ok(())
}

fn without_bullet(line: &str) -> &str {
    let line = line.trim().trim_start_matches(['•', '◦']);
    let line = line.strip_prefix("- ").or(line.strip_prefix("* ")).unwrap_or(line).trim();
    ["[ ] ", "[x] "].into_iter().find_map(|checkbox| line.strip_prefix(checkbox)).unwrap_or(line)
}

/// The lines that are not blank, without their bullets.
pub fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(without_bullet).filter(|line| !line.is_empty())
}

/// Parses chapters from a video's description, which are lines such as "0:04 Warm the pot". Without a video, the first
/// must be 0:00, or they could be times of day.
fn chapters_in(text: &str, has_a_video: bool) -> Option<Vec<Cue>> {
    fn time_of(mark: Option<StepMarker<'_>>) -> Option<(f64, &str)> {
        let mark = mark.filter(|mark| mark.word.is_empty())?;
        let StepCounter::Time(time) = &mark.count else { return None };
        Some((parse_seconds(time).ok()?, mark.rest))
    }
    // A number or an emoji may come before the time.
    static FROM_THE_TIME: LazyLock<Regex> = LazyLock::new(|| {
        let signs = r"[^\p{L}\p{N}]*";
        let number = r"(?:\p{L}+\s*)?\d{1,3}(?:[.:)]?\s|\u{fe0f}?\u{20e3})";
        Regex::new(&format!(r"^(?:{signs}{number})?{signs}(\d{{1,2}}:\d\d.*)")).expect("the pattern is valid")
    });
    static END_OF_RANGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r":\d\d(?:[.,]\d+)?\s*(?:[-–—]|-->)\s*(\d+(?::\d\d)+(?:[.,]\d+)?)").expect("the pattern is valid")
    });
    let group = |pattern: &Regex, line| Some(pattern.captures(line)?.get(1)?.as_str());
    let mut chapters = Vec::<Cue>::new();
    for line in lines_of(text) {
        let at_start = StepMarker::at_start(group(&FROM_THE_TIME, line).unwrap_or(line));
        if let Some((start, rest)) = time_of(at_start).or_else(|| time_of(StepMarker::at_end(line))) {
            let after_dash = || Some((parse_seconds(group(&END_OF_RANGE, line)?).ok()?, rest));
            let second_time = after_dash().or_else(|| time_of(StepMarker::at_start(rest.trim_start_matches("to "))));
            let (end, title) = second_time.filter(|&(end, _)| end > start).unwrap_or((start, rest));
            chapters.push(Cue { start, end, text: tidy(title) });
        } else if let Some(untitled) = chapters.last_mut().filter(|last| last.text.is_empty()) {
            untitled.text = tidy(line);
        }
    }
    let is_timed = chapters.len() > 1 && (has_a_video || chapters[0].start == 0.0);
    (is_timed && chapters.is_sorted_by(|a, b| a.start < b.start)).then_some(chapters)
}

struct Line<'a> {
    number: usize,
    text: &'a str,
    indent: usize,
    has_bullet: bool,
    follows_a_blank: bool,
    mark: Option<StepMarker<'a>>,
}

pub fn list_in(text: &str) -> List<'_> {
    let line = |(number, (above, raw)): (usize, (&str, _))| {
        let text = without_bullet(raw);
        let mark =
            StepMarker::at_start(text).filter(|mark| mark.is_set_off && matches!(mark.count, StepCounter::Number(_)));
        Line {
            number,
            text,
            indent: raw.len() - raw.trim_start().len(),
            has_bullet: text != raw.trim(),
            follows_a_blank: above.trim().is_empty(),
            mark,
        }
    };
    let is_filled = |line: &Line| !line.text.is_empty() && !line.text.starts_with("```");
    let raw = text.lines().flat_map(|line| line.split('\r'));
    let lines: Vec<Line> =
        (1..).zip([""].into_iter().chain(raw).tuple_windows()).map(line).filter(is_filled).take(MAX_LINES).collect();
    let has_paragraphs = lines.iter().skip(1).any(|line| line.follows_a_blank);
    let numbered = numbered_lines(&lines);
    // A line after the last number is a new step, unless an earlier step also wraps over several lines.
    let wraps = numbered.iter().tuple_windows().any(|(one, next)| next - one > 1);
    let first = numbered.first().copied().unwrap_or(0);
    let last = numbered.last().copied().unwrap_or(0);

    let mut items = Vec::<String>::new();
    let mut first_lines = Vec::new();
    let mut opening: Option<&Line> = None;
    for (at, line) in lines.iter().enumerate().skip(first) {
        let goes_on = opening.is_some_and(|opening| {
            let is_a_bare_number =
                at > 0 && lines[at - 1].mark.as_ref().is_some_and(|mark| mark.rest.is_empty() && mark.word.is_empty());
            let is_within = (opening.mark.is_some() || opening.has_bullet) && line.indent > opening.indent;
            let ends_a_sentence = has_paragraphs
                && !line.follows_a_blank
                && opening.text.starts_with(char::is_uppercase)
                && line.text.starts_with(char::is_lowercase);
            !numbered.contains(&at)
                && (at < last || wraps || is_within || ends_a_sentence || (is_a_bare_number && line.mark.is_none()))
        });
        match items.last_mut().filter(|_| goes_on) {
            Some(item) => *item = format!("{item} {}", tidy(line.text)),
            None => {
                items.push(if line.text.contains('\t') { tidy(line.text) } else { line.text.to_owned() });
                first_lines.push(line.number);
                opening = Some(line);
            }
        }
    }
    List {
        preamble: lines[..first].iter().map(|line| line.text).collect(),
        items,
        first_lines,
        is_numbered: !numbered.is_empty(),
    }
}

/// Returns the lines that start a numbered list's items, or none unless the outermost numbers count up from the first.
fn numbered_lines(lines: &[Line]) -> Vec<usize> {
    let marked = lines.iter().enumerate().filter_map(|(at, line)| Some((at, line.indent, line.mark.as_ref()?)));
    let Some((_, indent, first)) = marked.clone().next() else { return Vec::new() };
    let outermost = marked.filter(|&(_, own, mark)| own <= indent && mark.word == first.word).collect_vec();
    let counts_up = outermost.iter().tuple_windows().all(|(one, next)| next.2.count.follows(&one.2.count));
    // In a list of "Bolt 1" and "Bolt 2", the numbers are content and not step numbers.
    let are_marks = first.word.is_empty()
        || outermost
            .iter()
            .all(|&(at, _, mark)| !mark.rest.is_empty() || lines.get(at + 1).is_some_and(|next| next.mark.is_none()));
    let starts_at_one = matches!(&first.count, StepCounter::Number(parts) if parts.iter().all(|&part| part <= 1));
    let is_a_list = outermost.len() > 1 && counts_up && are_marks && starts_at_one;
    outermost.into_iter().map(|(at, ..)| at).filter(|_| is_a_list).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chapter_s_time_may_follow_a_number_or_an_emoji_and_may_be_a_range() {
        let chapters = |form: &str| {
            let line = |number, start, end| form.replace('N', number).replace('S', start).replace('E', end);
            let text = [line("1", "0:00", "0:15"), line("2", "0:20", "0:35")].join("\n");
            chapters_in(&text, false).unwrap().into_iter().map(|cue| (cue.start, cue.end, cue.text)).collect_vec()
        };
        for form in ["N. S Tea", "⌨\u{fe0f} (S) Tea", "N\u{fe0f}\u{20e3} S - Tea", "Part N: [S] Tea", "N) 🔥 S | Tea"]
        {
            assert_eq!(chapters(form), [(0.0, 0.0, "Tea".into()), (20.0, 20.0, "Tea".into())], "{form}");
        }
        for form in ["S - E Tea", "N. [S–E] Tea", "S to E: Tea", "Tea (S-E)", "S E Tea"] {
            assert_eq!(chapters(form), [(0.0, 15.0, "Tea".into()), (20.0, 35.0, "Tea".into())], "{form}");
        }
    }

    #[test]
    fn a_step_is_a_line_unless_numbers_or_indents_say_more() {
        for (text, items) in [
            ("Boil\n  Pour\n", &["Boil", "Pour"][..]),
            ("Boil it\r\nwell.\r\n\r\nPour.\r\nSip.", &["Boil it well.", "Pour.", "Sip."]),
            ("Tea\n1. Boil\nit\n\n2. Pour\nslowly", &["1. Boil it", "2. Pour slowly"]),
            ("\t1.\tBoil\t(2 min)\n\t2.\tPour\nEnjoy", &["1. Boil (2 min)", "2. Pour", "Enjoy"]),
            ("Step 1\nBoil\nStep 2\nPour", &["Step 1 Boil", "Step 2 Pour"]),
            ("1. Boil\n   a. Fill\n   b. Heat\n2. Pour", &["1. Boil a. Fill b. Heat", "2. Pour"]),
            ("- Boil\n  it\n- [ ] Pour", &["Boil it", "Pour"]),
            ("Sip\n2. Pour\n1. Boil", &["Sip", "2. Pour", "1. Boil"]),
            ("Lift it\nBolt 1\nBolt 2", &["Lift it", "Bolt 1", "Bolt 2"]),
        ] {
            assert_eq!(list_in(text).items, items, "{text}");
        }
    }
}
