//! The wikiHow articles of Zhang et al. (2020) and of Wu et al. (2022).

use anyhow::{Result, ensure};
use hvo_core::procedure::{Kind, Procedure, Step, full_text};
use serde::Deserialize;

use super::Loose;
use crate::Source;
use crate::budget::Budget;
use crate::names::split_in_name;
use crate::page::{group_of, web_link};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ZhangArticle {
    title: Loose,
    url: Loose,
    category_hierarchy: Option<Vec<String>>,
    methods: Option<Vec<ZhangSection>>,
    parts: Option<Vec<ZhangSection>>,
    steps: Option<Vec<ZhangStep>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ZhangSection {
    name: Loose,
    steps: Vec<ZhangStep>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ZhangStep {
    headline: Loose,
    description: Loose,
    img: Loose,
}

pub fn zhang(source: &mut Source, article: ZhangArticle) -> Result<Vec<Procedure>> {
    let lone = article.steps.map(|steps| vec![ZhangSection { steps, ..ZhangSection::default() }]);
    let categories = article.category_hierarchy.unwrap_or_default();
    let mut budget = Budget::of_record();
    let mut sections = Vec::new();
    for (kind, of_kind) in [(Kind::Method, article.methods), (Kind::Part, article.parts), (Kind::Single, lone)] {
        for ZhangSection { name, steps } in of_kind.unwrap_or_default() {
            let step = |step: ZhangStep| {
                Ok(Step {
                    headline: step.headline.0,
                    text: step.description.0,
                    image: source.media.resolve(&step.img.0)?,
                    ..Step::default()
                })
            };
            let steps = budget.steps(steps, step)?;
            sections.push(Procedure { kind: Some(kind), section: name.0, steps, ..Procedure::default() });
        }
    }
    as_one_article(
        source,
        Procedure { title: article.title.0, url: article.url.0, categories, ..Procedure::default() },
        sections,
        &mut budget,
    )
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WuArticle {
    title: Loose,
    url: Loose,
    sections: Vec<WuSection>,
    multiref_gt: Option<Vec<Vec<usize>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WuSection {
    steps: Vec<WuStep>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WuStep {
    step_headline: Loose,
    step_text: Option<WuText>,
    step_assets: Option<WuAssets>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WuText {
    text: Loose,
    bullet_points: Option<Vec<Loose>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WuAssets {
    #[serde(rename = "image-large")]
    large: Loose,
    #[serde(rename = "image-src-1")]
    small: Loose,
}

/// The folder in which Wu et al.'s archive keeps the images.
const WU_IMAGES: &str = "www.wikihow.com";

pub fn wu(source: &mut Source, article: WuArticle) -> Result<Vec<Procedure>> {
    let step = |step: WuStep| {
        let WuText { text, bullet_points } = step.step_text.unwrap_or_default();
        let WuAssets { large, small } = step.step_assets.unwrap_or_default();
        let text = bullet_points.unwrap_or_default().iter().fold(text.0, |text, bullet| full_text(&text, &bullet.0));
        let link = if large.0.trim().is_empty() { &small.0 } else { &large.0 };
        let archived = source.media.locate(format!("{WU_IMAGES}/{link}").as_ref()).ok();
        let archived = archived.filter(|url| url.to_file_path().is_ok_and(|file| file.is_file()));
        let image = if archived.is_some() { archived } else { source.media.resolve(link)? };
        Ok(Step { headline: step.step_headline.0, text, image, ..Step::default() })
    };
    let mut budget = Budget::of_record();
    let section = |section: WuSection| {
        Ok(Procedure {
            split: split_in_name(source.path),
            steps: budget.steps(section.steps, step)?,
            ..Procedure::default()
        })
    };
    let sections = article.sections.into_iter().map(section).collect::<Result<_>>()?;
    let whole = Procedure { title: article.title.0, url: article.url.0, ..Procedure::default() };
    let multiref_gt = article.multiref_gt.unwrap_or_default();
    let sections = as_one_article(source, whole, sections, &mut budget)?;
    let finished =
        sections.into_iter().filter_map(|section| super::wu::finish(source, section, &multiref_gt).transpose());
    // The sections have gained their alternatives, so they are counted again.
    let mut budget = Budget::of_record();
    finished.map(|section| budget.section(section?)).collect()
}

/// Gives the sections the group and ids that a crawl of their page would give them.
fn as_one_article(
    source: &mut Source,
    article: Procedure,
    mut sections: Vec<Procedure>,
    budget: &mut Budget,
) -> Result<Vec<Procedure>> {
    sections.retain(|section| !section.steps.is_empty());
    ensure!(!sections.is_empty(), "the article has no steps");
    let Procedure { title, url, categories, .. } = &article;
    let group = web_link(None, url).map_or_else(|| title.trim().to_owned(), |url| group_of(&url));
    let group = if group.is_empty() { source.name() } else { group };
    let named = |(number, mut section): (usize, Procedure)| {
        section.id = source.unique_id(format!("{group}-{number}"));
        section.group = group.clone();
        section.title = title.to_owned();
        section.url = url.to_owned();
        section.categories = categories.clone();
        budget.section(section)
    };
    (1..).zip(sections).map(named).collect()
}
