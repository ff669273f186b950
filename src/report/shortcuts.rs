//! The view of how well shortcuts order each dataset.

use anyhow::Result;
use hvo_core::console::scores::subset_rows;
use hvo_core::workspace::Workspace;
use hvo_data::dataset::Dataset;
use maud::{Markup, html};

use super::{Options, glossary, panel, table};
use crate::audit::audit;

pub fn section(workspace: &Workspace, datasets: &[Dataset], options: &Options) -> Result<Markup> {
    Ok(html! {
        p {
            "How well one shallow cue orders the " (options.split) " split. All but the edges are fitted to \
             the training split, and the words are English."
        }
        @for dataset in datasets.iter().filter(|dataset| !dataset.entries.is_empty()) {
            @let audit = audit(workspace, dataset, options.split, options.inference)?;
            @let rows = subset_rows(audit.rows());
            .panels { (panel(&dataset.manifest.name, html! { p.conclusion { (audit.conclusion) } (table(&rows)) })) }
        }
        (glossary())
    })
}
