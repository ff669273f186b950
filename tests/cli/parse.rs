//! Pages, in each form of markup that the parser must tell apart.

use serde_json::{Value, json};

use crate::support::{Lab, column, repository};

fn parse(page: &str) -> Vec<Value> {
    let lab = Lab::new();
    lab.write("page.html", page);
    lab.ok("parse page.html --url http://howto.example/Make-Tea").records()
}

fn section(label: &str, body: &str) -> String {
    format!(r#"<div class="section  steps sticky"><h3>{label}</h3><div class="section_text">{body}</div></div>"#)
}

fn list(items: &[&str]) -> String {
    let item = |item: &&str| {
        if item.contains("class=\"step\"") {
            format!("<li>{item}</li>")
        } else {
            format!(r#"<li><div class="step">{item}</div></li>"#)
        }
    };
    format!(r#"<ol class="steps_list_2">{}</ol>"#, items.iter().map(item).collect::<String>())
}

#[test]
fn a_fixture_page_gives_a_record_for_each_method() {
    let records = Lab::new()
        .ok(&format!("parse '{}'", repository().join("fixtures/site/Brew-Green-Tea.html").display()))
        .records();
    let mut cold = records[1].clone();
    let steps = cold["steps"].take();
    let expected = json!({
        "id": "Brew-Green-Tea-2", "title": "How to Brew Green Tea", "group": "Brew-Green-Tea", "kind": "method", "section": "Cold",
        "categories": ["Food and Entertaining", "Drinks"], "url": "https://howto.example/Brew-Green-Tea", "language": "en", "steps": null,
    });
    assert_eq!((records.len(), cold), (2, expected));
    assert_eq!(
        [&steps[0]["headline"], &steps[0]["text"]],
        ["Put the leaves in a jar of cold water.", "Use twice as many as for hot tea."]
    );
    assert!(steps[0]["video"].as_str().unwrap().ends_with("/Brew%20Green%20Tea%20Step%205.360p.mp4"));
}

#[test]
fn the_headline_is_the_opening_bold_and_the_text_is_only_the_steps_own() {
    let cases = [
        (
            r#"<b class="whb">Mix.</b> <b>Never</b> stop.<ul><li>Left</li><li>Right<ol><li>Fast</li></ol></li></ul>"#,
            "Mix.",
            "Never stop. Left Right Fast",
        ),
        (
            r#"<a><b class="whb">Press</b></a><b class="whb"> </b><kbd><b class="whb">OK</b></kbd><b class="whb">.</b> Then <b class="whb">X</b>."#,
            "Press OK.",
            "Then X.",
        ),
        (r#"<b>Tap <span><b class="whb">Next</b></span> twice</b> Wait."#, "Tap Next twice", "Wait."),
        (r#"Plain <b class="whb">words</b>."#, "", "Plain words."),
        (
            r#"<b class="whb">Add<script>no()</script></b><sup class="reference">[1]</sup> x<sup>2</sup><div class="green_box">Expert</div><noscript>no</noscript>"#,
            "Add",
            "x2",
        ),
        (
            r#"<b class="whb">Solve</b> <span class="mwe-math-element"><math alttext="{\displaystyle a^{2}}"><mi>a</mi></math><img alt="a"></span>."#,
            "Solve",
            "a^{2}.",
        ),
    ];
    let steps = &parse(&section("", &list(&cases.map(|(markup, ..)| markup))))[0]["steps"];
    for (at, (_, headline, text)) in cases.into_iter().enumerate() {
        assert_eq!(["headline", "text"].map(|key| steps[at][key].as_str().unwrap_or_default()), [headline, text]);
    }
}

#[test]
fn a_step_has_its_own_clip_and_picture_and_no_other() {
    let step = |media: &str, inside: &str| format!(r#"{media}<div class="step"><b class="whb">Go.</b>{inside}</div>"#);
    let player = |attributes: &str| {
        let video = format!(r#"<video class="wh-video m-video" data-poster="/poster.jpg" {attributes}></video>"#);
        format!(
            r#"<div class="mwimg largeimage"><div class="video-player">{video}<img class="m-video-wm-img" src="/logo.svg"></div></div>"#
        )
    };
    let details = r#"<div class="image_details"><script>{"bigUrl":"\/big.jpg","licensing":"<p><a href=\"https://howto.example/licenses/by\">Open</a>"}</script></div>"#;
    let items = [
        step(&player(r#"data-src="/a/Thé (1), 5%?.mp4""#), &player(r#"data-src="/a/Bullet.mp4""#)),
        step(
            &player(r#"data-src="/a/Step 0.mp4" data-summary="1""#),
            r#"<div class="mwimg techicon"><img src="/icon.png"></div>"#,
        ),
        step(
            &format!(
                r#"<div class="mwimg largeimage"><picture><img class="whcdn" src="/small.jpg"></picture>{details}</div>"#
            ),
            "",
        ),
    ];
    let page = section("", &list(&items.each_ref().map(String::as_str)));
    let steps = parse(&page)[0]["steps"].take();
    assert_eq!(
        column(&steps, "video"),
        json!(["http://howto.example/video/a/Th%C3%A9%20%281%29%2C%205%25%3F.mp4", null, null])
    );
    assert_eq!(column(&steps, "image"), json!([null, null, "http://howto.example/big.jpg"]));
    assert_eq!(steps[2]["image_licence"], "https://howto.example/licenses/by");

    let rooted = parse(&format!(r#"<script>x={{videoRoot:"http://clips.example/v"}}</script>{page}"#));
    assert!(rooted[0]["steps"][0]["video"].as_str().unwrap().starts_with("http://clips.example/v/a/Th"));
}

#[test]
fn sections_are_told_by_structure_in_any_language() {
    let heading = |label: &str| {
        format!(
            r#"<div class="altblock">{label} <span>1</span></div><span class="mw-headline"><div class="method_label">1/2:</div>Name</span>"#
        )
    };
    for (label, kind) in [
        ("Método", json!("method")),
        ("パート", json!("part")),
        ("Часть", json!("part")),
        ("Teil", json!("part")),
        ("???", Value::Null),
    ] {
        let record = &parse(&section(&heading(label), &list(&["a"])))[0];
        assert_eq!([&record["kind"], &record["section"]], [&kind, &json!("Name")]);
    }
    let body = format!("{}<p>A note</p>{}<h4>Again</h4>{}", list(&["a"]), list(&["b"]), list(&["c"]));
    let english = r#"<link rel="alternate" hreflang="en" href="https://en.howto.example/Brew-Tea">"#;
    let records = json!(parse(&format!(
        "{english}{}{}",
        section(&heading("Method"), &body),
        section(&heading("Method"), "<ul><li>Trivia</ul>")
    )));
    assert_eq!(
        [column(&records, "section"), column(&records[0]["steps"], "text")],
        [json!(["Name", "Name: Again"]), json!(["a", "b"])]
    );
    assert_eq!([&records[1]["id"], &records[1]["translation_of"]], ["Make-Tea-2", "Brew-Tea"]);
}

#[test]
fn pages_that_are_not_articles_are_refused_by_name() {
    let lab = Lab::new();
    let steps = section("", &list(&["a", "b"]));
    for (mark, what) in [
        (r#"<div class="pagepolicy"></div>"#, "quality review"),
        (r#"<div class="questions_as_methods_articles"></div>"#, "questions and answers"),
        (r#"<body class="quiz_article">"#, "a quiz"),
        (r#"<body class="page-Main_Page">"#, "the home page"),
        (r#"<script>{"wgArticleId":0}</script>"#, "no article of this name"),
        (r#"<script>{"wgNamespaceNumber":4}</script>"#, "a project, user or special page"),
    ] {
        lab.write("page.html", format!("{mark}{steps}"));
        assert_eq!(lab.fails("parse page.html", 1, what).stdout, "");
    }
    lab.write("page.html", crate::support::site::article("A"));
    lab.fails("parse page.html", 1, "give that with --url");
}

#[test]
fn any_site_with_schema_org_steps_is_read() {
    let page = |data: Value| {
        parse(&format!(
            r#"<script type="application/ld+json">{{broken</script><script type="application/ld+json">{data}</script>"#
        ))
    };
    let recipe = json!({"@type": ["Recipe"], "name": "Salt &amp; Rice", "recipeCategory": "Sides", "recipeInstructions": [
        {"@type": "HowToStep", "position": "2", "name": "Boil it for…", "text": "Boil it for <b>ten</b> minutes.", "image": [{"url": "/2.jpg"}]},
        {"@type": "HowToStep", "position": 1, "name": "Rinse", "text": "Use a sieve."},
    ]});
    let records = page(json!({"@graph": [{"@type": "WebSite"}, recipe]}));
    assert_eq!([&records[0]["id"], &records[0]["title"], &records[0]["kind"]], ["Make-Tea-1", "Salt & Rice", "single"]);
    assert_eq!(
        records[0]["steps"],
        json!([{"headline": "Rinse", "text": "Use a sieve."}, {"text": "Boil it for ten minutes.", "image": "http://howto.example/2.jpg"}])
    );

    let clip = json!({"itemListElement": [{"text": "Cut."}, {"text": "Fold."}], "video": {"@type": "Clip", "startOffset": 3, "endOffset": 9}});
    let sections = json!([{"@type": "HowToSection", "name": "Paper", "itemListElement": clip}, "Throw.", "Catch."]);
    let records = page(json!([{"@type": "HowTo", "video": {"contentUrl": "/all.mp4"}, "step": sections}]));
    assert_eq!(
        records[0]["steps"],
        json!([{"text": "Cut. Fold.", "video": "http://howto.example/all.mp4", "start": 3.0, "end": 9.0}])
    );
    assert_eq!(column(&records[1]["steps"], "text"), json!(["Throw.", "Catch."]));

    let records = page(json!({"@type": "Recipe", "recipeInstructions": "<ol><li>Mix.</li><li>Bake.</li></ol>"}));
    assert_eq!(column(&records[0]["steps"], "text"), json!(["Mix.", "Bake."]));
}
