//! iFixit's guides, as the MyFixit dataset has them and as the site's API gives them.

use anyhow::Result;
use hvo_core::procedure::{Procedure, Step, tidy};
use itertools::Itertools;
use serde::Deserialize;

use super::Loose;
use crate::{Source, budget};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Guide {
    #[serde(alias = "Guidid")]
    guideid: Loose,
    #[serde(alias = "Title")]
    title: Loose,
    #[serde(alias = "Url")]
    url: Loose,
    #[serde(alias = "Category")]
    category: Loose,
    #[serde(alias = "Ancestors")]
    ancestors: Vec<String>,
    #[serde(alias = "Steps")]
    steps: Vec<GuideStep>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GuideStep {
    #[serde(alias = "Order")]
    orderby: Loose,
    title: Loose,
    #[serde(alias = "Text_raw")]
    text_raw: Loose,
    #[serde(alias = "Lines")]
    lines: Vec<Line>,
    #[serde(alias = "Images")]
    images: Vec<Loose>,
    media: Option<Media>,
}

#[derive(Deserialize)]
struct Line {
    #[serde(default, alias = "Text")]
    text_raw: Loose,
}

#[derive(Deserialize)]
struct Media {
    /// A list of images, or one video.
    #[serde(default)]
    data: serde_json::Value,
}

pub fn read(source: &mut Source, guide: Guide) -> Result<Procedure> {
    let in_order =
        guide.steps.into_iter().sorted_by_key(|step| step.orderby.0.parse::<f64>().map_or(0, |index| index as i64));
    let steps = budget::steps(in_order, |GuideStep { title, text_raw, lines, images, media, .. }| {
        let from_the_api = media
            .iter()
            .filter_map(|media| media.data.as_array())
            .flatten()
            .filter_map(|image| image["standard"].as_str());
        let links = images.iter().map(|link| link.0.as_str()).chain(from_the_api).collect_vec();
        if links.len() > 1 {
            source.remark_on_several_images();
        }
        let text = if text_raw.0.is_empty() { lines.iter().map(|line| &line.text_raw.0).join(" ") } else { text_raw.0 };
        let image = source.media.resolve(links.first().unwrap_or(&""))?;
        Ok(Step { headline: title.0, text: tidy(&text), image, ..Step::default() })
    })?;
    // Categories are listed broadest first, as in a breadcrumb.
    let categories = guide.ancestors.into_iter().rev().chain([guide.category.0]);
    Ok(Procedure {
        id: if guide.guideid.0.is_empty() { String::new() } else { format!("ifixit-{}", guide.guideid.0) },
        title: guide.title.0,
        url: guide.url.0,
        categories: categories.filter(|name| !name.is_empty() && name != "Root").collect(),
        steps,
        ..Procedure::default()
    })
}
