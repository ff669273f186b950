//! The static markup of the views that site/views.js fills. Controls are never replaced, so that they keep the focus.

use maud::{Markup, html};

fn choice(name: &str, label: &str) -> Markup {
    html! { select name=(name) aria-label=(label) {} }
}

pub fn list(controls: Markup) -> Markup {
    html! {
        form { (controls) }
        .pager { span role="status" {} a.button rel="prev" { "Previous" } a.button rel="next" { "Next" } }
        .items {}
    }
}

pub fn doubts() -> Markup {
    html! {
        p {
            "The procedures that a run most believes to be in the wrong order, of those that it did not train on. Some are \
             its own mistakes, and some are bad labels. " code { "hvo train joint --folds 5" } " has every procedure judged."
        }
        (list(html! { (choice("dataset", "Dataset")) (choice("judge", "Run")) }))
    }
}

pub fn procedures() -> Markup {
    list(html! {
        input name="search" type="search" placeholder="Search titles and steps" aria-label="Search";
        (choice("dataset", "Dataset")) (choice("split", "Split")) (choice("category", "Category")) (choice("reason", "Reason"))
    })
}

pub fn procedure() -> Markup {
    html! {
        .items {}
        dialog aria-label="Image" {
            .pager { span {} a.button rel="prev" { "Previous" } a.button rel="next" { "Next" } button type="button" autofocus { "Close" } }
            .stage {}
        }
    }
}

pub fn duplicates() -> Markup {
    html! {
        p { "Articles that repeat one another's text or media, or translate one another. The split keeps each set on one side." }
        (list(html! { (choice("dataset", "Dataset")) (choice("cause", "Cause")) }))
    }
}
