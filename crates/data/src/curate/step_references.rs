//! Masks the number in a reference to another step. "Repeat step 2" reveals that its own step is the third or later.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "N";
const DIGITS: &str = r"[0-9０-９]{1,3}(?:\.[0-9]+)?";
const SPELLED: &str = "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve";
const ORDINALS: &str = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|[0-9]{1,3}(?:st|nd|rd|th)";
const STEP: &str = "step|[eé]tape|paso|passo|passaggio|schritt|stap|steg|trinn?|vaihe(?:essa|esta|eseen)?|kroku?|\
                    adım|langkah|bước|шаг[аеу]?|кро(?:к|ку|ці)|βήμα";
const STEPS: &str = "steps|[eé]tapes|pasos|passos|passaggi|schritten?|stappen|vaiheet|krok[iy]|\
                     шаг(?:и|ах|ов)|βήματα";
const JOINER: &str = r"[-–—~&]|(?:and|or|to|through|thru|et|à|y|e|a|al|und|bis|en|tot|и)\s";
/// A number before one of these is a quantity, as in "step 2 feet back" and "repeat the step 3 times".
const UNITS: &str = "(?:more )?times?|foot|feet|ft|inch(?:es)?|yards?|met(?:er|re)s?|[cm]m|paces?|legs?|seconds?|\
                     minutes?|hours?|days?|degrees|cups?|fois|veces|vezes|volte|mal|keer";

static NUMBER: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{DIGITS}|{SPELLED}")));

/// The one group that matches holds the numbers.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let list = |number: &str, tail: &str| {
        let next = format!(r"\s*#?{number}");
        format!(r"{number}(?:(?:,{next})*,?\s*(?:{JOINER}){next})*(?:,{next}){tail}")
    };
    // After the singular, a comma alone more likely starts a quantity, as in "In step 2, 3 eggs go in".
    let forms = [(STEPS, "*"), (STEP, "{0}")].map(|(word, tail)| {
        let digits = list(&format!(r"{DIGITS}[a-d]?(?-u:\b)"), tail);
        let spelled = list(&format!(r"(?:{SPELLED})(?-u:\b)"), tail);
        format!(r"(?:{word})(?:\s*#\s*|\s+(?:(?:number|n[or]\.?|n[°º])\s*|\()?)({digits}|{spelled})")
    });
    let unspaced = [
        format!(r"(?:ステップ|手順|步骤|步驟|단계)\s*({DIGITS}(?:[-~〜～と和至]{DIGITS})*)"),
        r"第\s*([0-9一二三四五六七八九十]+)\s*步".to_owned(),
        format!(r"({DIGITS})\s*단계"),
    ];
    let ordinal = format!(r"(?:in|from|repeat|to|as|see|until|after|of)\s+the\s+({ORDINALS})\s+step(?-u:\b)");
    compile(&format!("{}|{}|{ordinal}", forms.join("|"), unspaced.join("|")))
});

static UNIT: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"^\s*(?:[%°/]|(?:{UNITS})(?-u:\b))")));

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid")
}

pub fn mask_step_references(text: &str) -> Cow<'_, str> {
    REFERENCE.replace_all(text, |found: &Captures| masked(text, found))
}

/// Returns the replacement for one match in `text`.
fn masked(text: &str, found: &Captures) -> String {
    let whole = found.get_match();
    let is_cased = |letter: char| letter.is_lowercase() || letter.is_uppercase();
    let is_within_a_word = text[..whole.start()].ends_with(is_cased) && whole.as_str().starts_with(is_cased);
    let Some(numbers) = found.iter().skip(1).flatten().next().filter(|_| !is_within_a_word) else {
        return whole.as_str().to_owned();
    };
    let before = &text[whole.start()..numbers.start()];
    let after = &text[numbers.end()..whole.end()];
    if !after.is_empty() {
        // Only an ordinal stands before the word for a step.
        let mask = if after.ends_with(is_cased) { "Nth" } else { MASK };
        return format!("{before}{mask}{after}");
    }
    let has_a_unit = UNIT.is_match(&text[whole.end()..]);
    // In "Repeat steps 2 and 3, 4 times", the quantity starts at the last comma.
    let end = if has_a_unit { numbers.as_str().rfind(',').unwrap_or(0) } else { numbers.len() };
    let (references, quantity) = numbers.as_str().split_at(end);
    format!("{before}{}{quantity}", NUMBER.replace_all(references, MASK))
}

#[cfg(test)]
mod tests {
    use hvo_core::random::Rng;

    use super::*;

    #[test]
    fn any_numbers_in_a_reference_give_the_same_text() {
        let mut rng = Rng::new(1);
        for form in [
            "Repeat step @.",
            "Repeat Steps @-@ three times.",
            "Repeat steps @, @, & @, 4 times.",
            "Repeat steps @, @.",
            "Redo steps #@ and #@ with 2 eggs",
            "Skip step number @ (see STEP #@)",
            "In step @, 3 eggs went in.",
            "Do step @ through @, then the last steps (@ and @).",
            "Répétez les étapes @ à @.",
            "Wie in Schritt @ mischen",
            "Повторите шаги @ и @",
            "手順@を繰り返す",
            "重复第@步",
            "@단계를 반복",
        ] {
            for _ in 0..10 {
                let number = |c: char| if c == '@' { (1 + rng.below(120)).to_string() } else { c.into() };
                let text: String = form.chars().map(number).collect();
                assert_eq!(mask_step_references(&text), form.replace('@', MASK), "{text}");
            }
        }
        assert_eq!(mask_step_references("Repeat steps two and Three."), "Repeat steps N and N.");
        assert_eq!(mask_step_references("Fold as in the second step."), "Fold as in the Nth step.");
    }

    #[test]
    fn quantities_and_other_words_stay() {
        for text in [
            "Step 9 to 13 feet to the left.",
            "Step 1.5 metres back.",
            "Repeat this step two more times.",
            "Repeat the step 2-3 times.",
            "Step one foot forward.",
            "Step 1/2 way in.",
            "Paint the doorstep 2 shades darker.",
            "Run step2.py for 1000 steps.",
            "Take the first step.",
            "Step tenderly.",
        ] {
            assert_eq!(mask_step_references(text), text);
        }
    }
}
