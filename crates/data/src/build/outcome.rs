//! The summary of a build, as JSON and as text.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anyhow::{Context, Result};
use hvo_core::console::{count, note};
use hvo_core::workspace::Workspace;
use serde::Serialize;

use crate::curate::Reason;
use crate::dataset::stats::Stats;
use crate::dataset::{Dataset, Manifest, Overview};
use crate::release::{Comparison, Release};

#[derive(Default, Serialize)]
pub struct Built {
    #[serde(flatten)]
    overview: Overview,
    /// How each dataset compares with the links-only release that it was rebuilt from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    releases: BTreeMap<String, Comparison>,
}

impl Built {
    pub(super) fn of(manifests: &[Manifest], workspace: &Workspace) -> Result<Self> {
        let mut built = Self::default();
        for manifest @ Manifest { name, .. } in manifests {
            built.overview.add(name, manifest, None);
            if let Some(release) = Release::imported(workspace, name)? {
                built.releases.insert(name.clone(), release.compare(&Dataset::open(&workspace.datasets.join(name))?)?);
            }
        }
        Ok(built)
    }

    /// Returns the name of the first dataset that is not empty. It explains each empty one, and fails if all are.
    pub fn first_nonempty(&self) -> Result<&str> {
        let (filled, empty): (Vec<_>, Vec<_>) = self.overview.each().partition(|(_, stats)| stats.kept() > 0);
        for (name, stats) in empty {
            explain_emptiness(name, stats);
        }
        filled.first().map(|&(name, _)| name).context("every dataset is empty")
    }
}

impl Display for Built {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        self.overview.fmt(out)?;
        self.releases.iter().try_for_each(|(name, comparison)| write!(out, "\n{}", comparison.describe(name)))
    }
}

fn explain_emptiness(name: &str, stats: &Stats) {
    let Some((reason, &procedures)) = stats.rejected.iter().max_by_key(|(_, procedures)| **procedures) else {
        return;
    };
    let remedy = match reason {
        Reason::MissingVideo => {
            "It requires a clip for every step; `--require image` and `--require text` ask for less."
        }
        Reason::MissingImage => "It requires an image or a clip for every step; `--require text` asks for less.",
        Reason::MissingText => "For steps without text, set its filters.require_text to false.",
        Reason::UnavailableMedia => {
            "`hvo crawl` downloads remote media, and `hvo import --media DIR` finds local ones."
        }
        Reason::Category => "Its filters.categories keep to other articles; set that to [] for all.",
        _ => "`hvo stats --rejected` gives the details.",
    };
    note!("{name} is empty: {} rejected as {reason}. {remedy}", count(procedures, "procedure"));
}
