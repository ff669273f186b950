//! Reads runs of format 1 into today's types.

use std::collections::BTreeSet;

use hvo_model::encoders::Casing;
use serde::{Deserialize, Serialize};

use super::Definition;
use super::seen::Seen;

/// What the format of a run implies about its model/ folder.
pub struct Conventions {
    pub casing: Casing,
    pub requires_checksums: bool,
}

impl Conventions {
    /// Format 1 lowercased all text unless the tokenizer said otherwise, and checksums were optional.
    pub fn of(format: u32) -> Self {
        Self { casing: if format == 1 { Casing::Lower } else { Casing::default() }, requires_checksums: format != 1 }
    }
}

/// Format 1 had no seen.bin, and kept hashes of the training split's groups in run.json.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrainedGroups {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    trained_groups: BTreeSet<String>,
}

impl TrainedGroups {
    /// Of a pre-training corpus, format 1 recorded only which datasets had been held out from it.
    pub fn into_seen(self, definition: Definition) -> Seen {
        Seen::of_groups(self.trained_groups, definition.pretraining.map(|stage| stage.corpus.guarded))
    }
}
