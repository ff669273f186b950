//! Steps in Markdown, in pages and in other people's JSON, and the files that are refused.

use serde_json::{Value, json};

use super::parsed;
use crate::support::{Lab, column};

pub const RUNBOOK: &str = "---\ntitle: \"The queue\"\n---\n\n1. [Restart](#restart)\n2. [Drain](#drain)\n\n## Restart\n\nRead this first.\n\n\
    1. Stop the <name> workers, and\n   wait.\n\n   ![step 1](img/a%20b.png)\n2. Clear the lock:\n\n```sh\n# as root\n1. rm lock\n```\n\n3. Start them.\n   - All\n\n\
    ## Drain\n\n### Step 1: Pause\n\nUse the <kbd>P</kbd> key.\n\n<img src=\"/img/c.png\">\n\n### Note\n\n### Step 2: Wait\n\n1. Look.\n2. Look again.\n\n\
    ## Move\n\n**Step 1:** Pack.\n\n**Step 2:** Go.\n";

#[test]
fn markdown_gives_a_procedure_for_each_section_and_a_folder_is_a_collection() {
    let lab = Lab::new();
    lab.write("docs/queue.md", RUNBOOK);
    lab.write("docs/README.md", "# Start\n\n1. Read.\n1. Try.\n");
    ["img/a b.png", "img/c.png"].iter().for_each(|name| lab.write(&format!("docs/{name}"), ""));
    let found = json!(parsed(&lab, "docs"));
    assert_eq!(column(&found, "id"), json!(["queue/Restart", "queue/Drain", "queue/Move", "README"]));
    assert_eq!(column(&found, "title"), json!(["The queue", "The queue", "The queue", "Start"]));
    let restart = json!([
        {"headline": "Stop the <name> workers, and wait.", "image": "docs/img/a%20b.png"},
        {"headline": "Clear the lock:", "text": "# as root\n1. rm lock"},
        {"headline": "Start them.", "text": "All"},
    ]);
    let drain = json!([
        {"headline": "Step 1: Pause", "text": "Use the P key.\nNote", "image": "docs/img/c.png"},
        {"headline": "Step 2: Wait", "text": "Look.\nLook again."},
    ]);
    assert_eq!([&found[0]["steps"], &found[1]["steps"]], [&restart, &drain]);
    assert_eq!(lab.json("import docs")["procedures"], 4);
}

fn with_json_ld(json: &str) -> String {
    format!(r#"<html><script type="application/ld+json">{json}</script>"#)
}

#[test]
fn a_recipe_reads_the_same_however_its_site_marks_it_up() {
    let steps = ["Sauté the ginger gently.", "Don't let it boil over.", "Pour it through a sieve."];
    let each = |form: &str| steps.map(|step| form.replace('@', step)).concat();
    let recipe = |instructions: Value| json!({"@type": "Recipe", "recipeInstructions": instructions}).to_string();
    let listed = recipe(json!(steps.map(|text| json!({"@type": "HowToStep", "text": text}))));
    let section = |text| json!({"@type": "HowToSection", "name": "Part", "ItemListElement": [{"text": text}]});
    let microdata =
        |inner: String| format!(r#"<html><div itemscope itemtype="http://schema.org/Recipe">{inner}</div>"#);
    let pages = [
        with_json_ld(&format!("//<![CDATA[\n{};\n//]]>", listed.replace("\"Recipe\"", "\"recipe\""))),
        with_json_ld(&listed.replace('\'', "\\'").replace("}]", "},]")),
        with_json_ld(&format!(r#"{{"@graph": {{"0": {{"@type": "WebPage", "about": {listed}}}}}}}"#)),
        with_json_ld(&listed.replace("Sauté", "&lt;p&gt;Saut&amp;eacute;")),
        with_json_ld(&recipe(json!(steps.map(section)))),
        with_json_ld(&recipe(json!(steps.join("\n")))),
        with_json_ld(&recipe(json!(format!("We love it. {}", steps.join(" "))))) + &format!("<ol>{}</ol>", each("<li>@")),
        with_json_ld(&recipe(json!(steps.join(" ")))) + &each("<p>@</p>"),
        with_json_ld(&recipe(json!(""))) + &format!("<h2>Ingredients</h2><ol><li>Ginger<li>Water</ol><h2>Method</h2>{}", each("<p>@</p>")),
        microdata(each(r#"<li itemprop="recipeInstructions">@</li>"#)),
        microdata(format!(r#"<div itemprop="recipeInstructions"><h3>Method</h3><ol>{}</ol></div>"#, each("<li>@"))),
        microdata(each(r#"<p itemprop="recipeInstructions" itemscope itemtype="http://schema.org/HowToStep"><span itemprop="text">@</span></p>"#).repeat(2)),
        format!(r#"<html><div typeof="schema:Recipe">{}</div>"#, each(r#"<p property="schema:recipeInstructions">@</p>"#)),
    ];
    let lab = Lab::new();
    let assert_reads = |name: &str, bytes: &[u8]| {
        lab.write(name, bytes);
        let found = parsed(&lab, name);
        assert_eq!(
            (found.len(), column(&found[0]["steps"], "text")),
            (1, json!(steps)),
            "{}",
            String::from_utf8_lossy(bytes)
        );
    };
    pages.iter().for_each(|page| assert_reads("a.html", page.as_bytes()));
    assert_reads("a.json", listed.as_bytes());
    assert_reads(
        "a.html",
        &encoding_rs::WINDOWS_1252.encode(&(with_json_ld(&listed) + "<meta charset=windows-1252>")).0,
    );
    lab.write("a.html", with_json_ld(&listed.replace("gently", "\"gently\"")));
    lab.fails("parse a.html", 1, "its JSON-LD is not valid");

    for site in ["a", "b"] {
        lab.write(
            &format!("saved/{site}.html"),
            with_json_ld(&listed) + &format!("<link rel=canonical href=https://{site}.example/tea>"),
        );
    }
    assert_eq!(lab.json("import saved")["procedures"], 2);
}

#[test]
fn steps_may_be_columns_and_have_several_pictures() {
    let lab = Lab::new();
    lab.write_records(
        "a.jsonl",
        [json!({"steps": {"headline": ["Boil", "Pour"], "image": [["a.jpg", "b.jpg"], null]}})],
    );
    lab.ok("parse a.jsonl").says("several images");
    assert_eq!(
        parsed(&lab, "a.jsonl")[0]["steps"],
        json!([{"headline": "Boil", "image": "a.jpg"}, {"headline": "Pour"}])
    );
}

#[test]
fn repair_guides_that_share_a_run_of_steps_stay_on_one_side() {
    let lab = Lab::new();
    let guide = |id: usize| {
        // Each four guides are of one device, and open it in the same two steps.
        let step = |at: usize| {
            let mut rng = hvo_core::random::Rng::new((100 * if at < 2 { id / 4 } else { 1_000 + id } + at) as u64);
            json!({"Order": at, "Text_raw": (0..14).map(|_| format!("w{} ", rng.below(5_000))).collect::<String>(), "Images": []})
        };
        json!({"Guidid": id, "Title": format!("Part {id}"), "Steps": (0..9).rev().map(step).collect::<Vec<_>>()})
    };
    lab.write_records("guides.json", (0..80).map(guide));
    lab.ok("import guides.json");
    lab.ok("build --require text").says("80 articles repeat one another's text or media, in 20 sets");
}

#[test]
fn a_format_that_is_not_read_is_refused_by_name_and_never_taken_for_lines() {
    let lab = Lab::new();
    for (name, content, cause) in [
        ("a.docx", "", "does not read .docx files"),
        ("a.yaml", "- Boil\n- Pour", "does not read .yaml files"),
        ("a.xml", "<?xml version=\"1.0\"?><annotations/>", "it is XML"),
        ("a.txt", "{\\rtf1 Boil\\par\nPour}", "it is RTF"),
        ("a.txt", "101\nMake Tea\nhttps://howto.example/Tea\n2\nboil,pour\n", "a format that hvo does not read"),
        ("a.txt", "1\n00:00:00,000 --> 00:00:04,000\nBoil\n", "its video is not found"),
        ("a.txt", "Needs\n1. Water\n2. Tea\nSteps\n1. Boil\n2. Pour", "several numbered lists"),
        ("a.md", "# Notes\n\nBoil.\n\nPour.", "no numbered list"),
    ] {
        lab.write(name, content);
        lab.fails(&format!("parse {name}"), 1, cause);
    }
}
