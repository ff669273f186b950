//! Numbers at the start of a step give the answer away.

use std::sync::LazyLock;

use regex::Regex;

/// Each form ends in a group for the character after the number, which is how "3. Mix" differs from "3.5 cups".
static NUMBERING: LazyLock<Regex> = LazyLock::new(|| {
    let word = r"(?i:step|étape|paso|passo|schritt|stap|krok|шаг|ステップ|手順|步骤)\s*(?:#|(?i:no)\.?)?\s*";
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

/// Strips "Step 3:", "3." and their like, however many there are.
pub fn without_step_number(mut text: &str) -> &str {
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
        ] {
            assert_eq!(without_step_number(&format!("{numbering}Mix well.")), "Mix well.", "{numbering:?}");
        }
        assert_eq!(without_step_number("Step 3"), "");
        assert_eq!(without_step_number("3. 2 eggs go in"), "2 eggs go in");
        assert_eq!(without_step_number("Step 3: 2 eggs go in"), "2 eggs go in");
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
