use hvo_core::random::Rng;

use super::*;
use crate::ReadOptions;

/// Returns each procedure as "section: headline, headline", and then each remark.
fn outline(markdown: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tea.mdx");
    std::fs::write(&file, markdown).unwrap();
    let mut lines = Vec::new();
    let summary = crate::read(&file, &ReadOptions::default(), &mut |record| {
        let Procedure { section, steps, .. } = record.procedure?;
        lines.push(format!("{section}: {}", steps.iter().map(|step| &step.headline).join(", ")));
        Ok(())
    });
    lines.extend(summary.map_or_else(|error| vec![error.to_string()], |summary| summary.remarks));
    lines
}

#[test]
fn each_tab_or_admonition_with_a_list_is_a_procedure() {
    let forms = [
        "=== \"@\"\n\n    1. A\n    2. B\n\n",
        "??? tip \"@\"\n\t1. A\n\t2. B\n",
        ":::tip[@]\n1. A\n2. B\n:::\n",
        "<Tabs>\n  <TabItem\n    value=\"x\"\n    label=\"@\">\n    1. A\n    2. B\n  </TabItem>\n</Tabs>\n",
        "{{% tab \"@\" %}}\n1. A\n2. B\n{{% /tab %}}\n",
        "{% tab title=\"@\" %}\n1. A\n2. B\n{% endtab %}\n",
        "<details><summary>@</summary>\n1. A\n2. B\n</details>\n",
        "- **@**:\n  1. A\n  2. B\n",
    ];
    for form in forms {
        let markdown = format!("# Tea\n## Brew\n{}{}", form.replace('@', "Pot"), form.replace('@', "Cup"));
        assert_eq!(outline(&markdown), ["Brew: Pot: A, B", "Brew: Cup: A, B"], "{markdown}");
    }
}

#[test]
fn a_step_keeps_its_headline_however_a_site_writes_it() {
    let forms = [
        "<Steps>\n  <Step title=\"A\">\n\n    1. x\n    2. y\n\n  </Step>\n  <Step title=\"B\">x</Step>\n  <Step>C</Step>\n</Steps>",
        "<Steps>\n### A\nx\n### B\n```sh\n# </Steps>\n```\n### C\n</Steps>",
        "<Steps>\n\n1. A\n2. B\n3. C\n\n</Steps>",
        "{% stepper %}\n{% step %}\n### A\n{% endstep %}\n{% step %}\n\nB\n{% endstep %}\n{% step %}\nC\n{% endstep %}\n{% endstepper %}",
        "1. A\n1. B\n!!! warning\n       x\n1. C",
        "1. A\n2. B\n=== \"Pot\"\n    1. x\n    2. y\n3. C",
        "1. A\n\n    !!! note\n\n        x\n2. B\n   :::tip\n   x\n   :::\n3. C",
        "1. A\n2. B\n\n![](a.png)\n\n1. C",
        "1. [A]{.underline}\n\n> ![](a.png){width=\"6in\"\n> height=\"2in\"}\n\n2. B![](a.png){width=50%}\n\n<!-- -->\n\n3. [C](c.md){: .button}",
    ];
    for markdown in forms {
        assert_eq!(outline(markdown), [": A, B, C"], "{markdown}");
    }
    assert_eq!(outline("1. Type <Name> and `{a=1}`\n2. B"), [": Type <Name> and {a=1}, B"]);
}

#[test]
fn a_list_that_gives_no_procedure_is_named() {
    for hidden in ["    1. x\n    2. y", "<div>\n1. x\n2. y\n</div>", "<ol><li>x<li>y</ol>"] {
        let found = outline(&format!("1. A\n2. B\n\n# Tea\n\n{hidden}"));
        assert!(found.len() == 2 && found[1].starts_with("the numbered list at line"), "{found:?}");
    }
    assert_eq!(outline("1. [A](#a)\n2. [B](#b)\n# Tea\n1. A\n2. B\n# Code\n```\n1. x\n2. y\n```"), [": A, B"]);
}

#[test]
fn an_embedded_image_becomes_a_file_and_a_step_keeps_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tea.md");
    let image = BASE64_STANDARD.encode(vec![7; 2 * MAX_BYTES]);
    std::fs::write(&file, format!("!!! tip\n    1. A ![][i]\n    2. B\n\n[i]: <data:image/png;base64,{image}>"))
        .unwrap();
    let options = ReadOptions::default();
    let steps = &crate::read_whole(&file, &options).unwrap()[0].steps;
    assert_eq!(std::fs::read(steps[0].image.as_ref().unwrap().path()).unwrap(), vec![7; 2 * MAX_BYTES]);
    assert_eq!([steps[0].line, steps[1].line], [Some(2), Some(3)]);
}

#[test]
fn no_mix_of_syntaxes_is_a_panic_or_loses_a_word() {
    let pieces = [
        "\n",
        "\n",
        "\n\n",
        "    ",
        "\t",
        "1. ",
        "2. ",
        "- ",
        "> ",
        "é",
        "## ",
        "```",
        "!!! a",
        "=== \"t\"",
        ":::",
        ":::a",
        "<Steps>",
        "</Steps>",
        "<Step title=\"t\">",
        "</Step>",
        "<Tab",
        ">",
        "</Tab>",
        "{% a %}",
        "{% enda %}",
        "![](a)",
        "\nword\n",
    ];
    let mut rng = Rng::new(1);
    for _ in 0..3_000 {
        let text: String = (0..rng.below(25)).map(|_| pieces[rng.below(pieces.len())]).collect();
        let markdown = CommonMark::of(&text);
        if !text.contains("<Tab") {
            assert_eq!(markdown.text.matches("word").count(), text.matches("word").count(), "{text:?}");
        }
        let blocks = Document::of(&markdown).blocks;
        assert!(sections_in(&blocks).iter().all(|section| section.steps.len() > 1), "{text:?}");
    }
}
