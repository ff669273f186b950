//! Removes text that reveals a step's position: its number, its timestamp, a tool's numbered placeholder, or the number
//! of another step.

use std::borrow::Cow;
use std::sync::LazyLock;

use hvo_core::procedure::{Procedure, StepCounter, StepMarker};
use itertools::Itertools;
use regex::Regex;

use super::step_references::mask_step_references;

/// Matches the default names that tools give to chapters and images, such as "Chapter 3" and "IMG_0412".
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let numbered =
        r"(?:untitled|unnamed|new)?\s*(?:chapter|kapitel|chapitre|cap[ií]tulo|marker|scene|slide|segment)\s*\d+";
    let pattern = format!(
        r"^(?i)[<(\[]?(?:{numbered}|untitled\s*\d*|@placeholder|(?:img|dsc|mvi|vid|pxl)[ _]?\d{{4}}[\d _]*)[>)\]]?$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Each form captures the character after the number, which tells "3. Mix" from "3.5 cups".
static NUMBERING: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"(?i:step|[eé]tape|paso|passo|schritt|stap|steg|trinn?|vaihe|krok|adım|langkah|bước|шаг|крок|βήμα|ステップ|手順|步骤|步驟|단계)\s*(?:#|(?i:no)\.?)?\s*";
    let number =
        r"(?:\d{1,3}[a-z]?|(?i:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve))(?:\s*(?:of|/)\s*\d+)?";
    let forms = [
        format!(r"{word}{number}\s*[:：.．)、–—-]+\s*(\D|$)"),
        format!(r"{word}{number}\s*[:：)–—]\s*(.)"),
        format!(r"{word}{number}(?:\s*[.-]\s+(.)|\s+(\p{{Lu}}|\p{{Lo}})|\s*\n\s*(.)|()$)"),
        r"(?:[#(\[（]?\d{1,3}\s?(?:\.\)|[.)\]）．、:：]|\s[–—-]\s)|#\d{1,3}\s|[①-⑳❶-❿])\s*([^\d\s]|$)".to_owned(),
        r"(?:[(\[]?\d{1,3}(?:\.\)|[.)\]])|[①-⑳❶-❿])\s+(.)".to_owned(),
    ];
    Regex::new(&format!("^(?:{})", forms.join("|"))).expect("the pattern is valid")
});

/// Returns each step's headline and text without hints of its position.
pub fn without_order_hints(procedure: &Procedure) -> Vec<[Cow<'_, str>; 2]> {
    let steps = &procedure.steps;
    // If a numbered label is all that a step says, as in "Bolt 3", it is the content and must stay.
    let headlines = without_series(steps.iter().map(|step| &*step.headline), |at| !steps[at].text.is_empty());
    let texts = without_series(steps.iter().map(|step| &*step.text), |_| false);
    headlines
        .into_iter()
        .zip(texts)
        .map(|both| <[&str; 2]>::from(both).map(without_step_number).map(mask_step_references))
        .collect()
}

/// Removes numbered labels that form a series across the steps, whatever order the steps are in.
fn without_series<'a>(texts: impl Iterator<Item = &'a str>, may_be_emptied: impl Fn(usize) -> bool) -> Vec<&'a str> {
    let mut texts: Vec<&str> = texts.collect();
    let filled = texts.iter().filter(|text| !text.is_empty()).count();
    for find in [StepMarker::at_start, StepMarker::at_end] {
        let marks = texts.iter().enumerate().filter_map(|(at, text)| Some((at, find(text)?)));
        let removable = marks.filter(|(at, mark)| {
            mark.word.is_empty() || (mark.is_set_off && (!mark.rest.is_empty() || may_be_emptied(*at)))
        });
        for alike in removable.into_group_map_by(|(_, mark)| mark.word.clone()).into_values() {
            if is_a_series(&alike.iter().map(|(_, mark)| mark).collect_vec(), filled) {
                alike.into_iter().for_each(|(at, mark)| texts[at] = mark.rest);
            }
        }
    }
    texts
}

/// The more a label looks like a quantity, as in "2 eggs", the more regular the series must be.
fn is_a_series(marks: &[&StepMarker], steps: usize) -> bool {
    let counts = marks.iter().map(|mark| &mark.count).sorted().dedup().collect_vec();
    if counts.len() < 2 || 2 * marks.len() < steps {
        return false;
    }
    let are_distinct = counts.len() == marks.len();
    let gaps = counts.iter().tuple_windows().filter(|(earlier, later)| !later.follows(earlier)).count();
    let starts_a_sentence =
        |mark: &&StepMarker| !mark.rest.starts_with(|first: char| first.is_lowercase() || first.is_numeric());
    if counts.iter().all(|count| matches!(count, StepCounter::Time(_))) {
        are_distinct
    } else if marks.iter().all(|mark| mark.is_set_off) {
        2 * gaps < counts.len()
    } else {
        are_distinct && gaps == 0 && marks.len() == steps && (steps > 2 || marks.iter().all(starts_a_sentence))
    }
}

/// Removes the numbering that is recognizable from one step alone, such as "Step 3:" and "3.".
pub fn without_step_number(mut text: &str) -> &str {
    if PLACEHOLDER.is_match(text) {
        return "";
    }
    // Markup hides the number from the regex, as in "**Step 3:** Mix".
    if text.starts_with(['*', '_', '#', '<', '['])
        && let Some(mark) = StepMarker::at_start(text)
        && mark.is_set_off
        && NUMBERING.is_match(format!("{} 1: ", mark.word).trim_start())
    {
        text = mark.rest;
    }
    while NUMBERING.is_match(text)
        && let Some(next) = NUMBERING.captures(text).and_then(|found| found.iter().skip(1).flatten().next())
    {
        text = text[next.start()..].trim_start();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use hvo_core::procedure::Step;

    #[test]
    fn numbering_goes() {
        for numbering in [
            "3. ",
            "3.",
            "3) ",
            "(3) ",
            "3.) ",
            "#3 ",
            "3: ",
            "3 - ",
            "[12] ",
            "③",
            "３．",
            "Step 3: ",
            "step 3 - ",
            "STEP #3. ",
            "Step 3 ",
            "Step three: ",
            "Step 3 of 7: ",
            "Step 3\n",
            "1. Step 1: ",
            "Étape 3 : ",
            "ステップ3：",
            "**Step 3:** ",
            "<b>Step 3</b> ",
            "## 3. ",
        ] {
            assert_eq!(without_step_number(&format!("{numbering}Mix well.")), "Mix well.", "{numbering:?}");
        }
        assert_eq!(without_step_number("Step 3"), "");
        assert_eq!(without_step_number("3. 2 eggs go in"), "2 eggs go in");
        assert_eq!(without_step_number("Step 3: 2 eggs go in"), "2 eggs go in");
    }

    fn cleaned(headlines: &[String]) -> Vec<String> {
        let step = |headline: &String| Step { headline: headline.clone(), ..Step::default() };
        let procedure = Procedure { steps: headlines.iter().map(step).collect(), ..Procedure::default() };
        without_order_hints(&procedure).into_iter().map(|[headline, _]| headline.into_owned()).collect()
    }

    #[test]
    fn a_series_goes_in_any_language_markup_and_order() {
        let forms = [
            "Hakbang @: Mix",
            "**Vaihe @.** Mix",
            "@ Mix",
            "1.@ Mix",
            "@- Mix",
            "第@步：Mix",
            "@단계: Mix",
            "@\u{fe0f}\u{20e3} Mix",
            "0:0@ Mix",
            "[00:0@:30 - 00:09:59] Mix",
            "Mix (@/7)",
            "Mix - part @",
            "Mix (1:0@)",
        ];
        let numerals = ["1 2 3 4 5", "٣ ٤ ٥ ٦ ٧", "१ २ ३ ४ ५"];
        let mut rng = hvo_core::random::Rng::new(1);
        let mut assert_goes = |form: &str, numerals: &str| {
            let mut headlines = numerals.split(' ').map(|numeral| form.replace('@', numeral)).collect_vec();
            rng.shuffle(&mut headlines);
            assert_eq!(cleaned(&headlines), ["Mix"; 5], "{headlines:?}");
        };
        forms.into_iter().cartesian_product(numerals).for_each(|(form, numerals)| assert_goes(form, numerals));
        for numerals in ["a b c d e", "II III IV V VI", "八 九 十 十一 十二"] {
            ["@) Mix", "Stage @: Mix"].into_iter().for_each(|form| assert_goes(form, numerals));
        }
        assert_eq!(cleaned(&["<Untitled Chapter 1>".into(), "Chapter 02".into()]), ["", ""]);
    }

    #[test]
    fn numbers_that_count_nothing_stay() {
        for headlines in [
            &["1 egg goes in", "2 cups follow", "Stir"][..],
            &["2 Eier trennen", "1 Prise Salz zugeben", "1 Minute rühren"],
            &["1.5 Cups of flour", "2.5 Cups of milk"],
            &["Add 1 egg", "Add 2 cups", "Add 3 spoons"],
            &["Bolt 1", "Bolt 2", "Bolt 3"],
            &["Bake (20)", "Cool (45)"],
            &["A pan is needed", "I stir it"],
            &["1-2 minutes will do", "2-3 more make it crisp"],
        ] {
            let headlines = headlines.iter().map(|&text| text.to_owned()).collect_vec();
            assert_eq!(cleaned(&headlines), headlines);
        }
    }

    #[test]
    fn quantities_stay() {
        for text in [
            "1.5 cups of flour go in.",
            "2 eggs go in.",
            "3 - 4 minutes is enough.",
            "10:30 is a good time.",
            "1/2 cup",
            "Step 2 feet to the left.",
            "Step 1.5 metres back.",
            "Step 2-3 paces back.",
            "Step on the pedal.",
        ] {
            assert_eq!(without_step_number(text), text);
        }
    }
}
