//! The models that `hvo train` knows by name.

use std::path::Path;
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use hvo_model::baselines::Baseline;
use hvo_model::settings::MethodSettings;

use crate::pipeline::Settings;

#[derive(Clone, Copy, PartialEq)]
pub enum Model {
    Pretrain,
    Vota,
    Pairwise,
    Baseline(Baseline),
}

impl clap::ValueEnum for Model {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Model>> = LazyLock::new(|| {
            [Model::Pretrain, Model::Vota, Model::Pairwise]
                .into_iter()
                .chain(Baseline::all().map(Model::Baseline))
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let about = match self {
            Self::Pretrain => "VOTA's first stage: ordering text alone, from a corpus",
            Self::Vota => "Yang and Li's pointer model over text and clips",
            Self::Pairwise => "Batra and Keller's ResNet and BERT model of pairs",
            Self::Baseline(baseline) => baseline.entry().about,
        };
        Some(PossibleValue::new(self.name()).help(self.marked(about)))
    }
}

impl Model {
    /// Also that of its table of settings, and of its default run.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pretrain => "pretrain",
            Self::Vota => "vota",
            Self::Pairwise => "pairwise",
            Self::Baseline(baseline) => baseline.name(),
        }
    }

    pub fn method(self, settings: &Settings) -> MethodSettings {
        match self {
            Self::Pretrain => settings.pretrain.method(&settings.vota),
            Self::Vota => MethodSettings::Vota(settings.vota.clone()),
            Self::Pairwise => MethodSettings::Pairwise(settings.pairwise.clone()),
            Self::Baseline(baseline) => MethodSettings::Baseline(settings.baselines[&baseline].clone()),
        }
    }

    /// The pairwise paper's models learn from its dataset.
    pub fn default_dataset(self) -> &'static Path {
        Path::new(if self.judges_pairs() && (self == Self::Pairwise || self.needs_media()) {
            "pairwise"
        } else {
            "wikihvo"
        })
    }

    pub fn judges_pairs(self) -> bool {
        matches!(self, Self::Baseline(baseline) if baseline.entry().judges_pairs) || self == Self::Pairwise
    }

    /// The papers' own models make do with what a dataset has. A baseline without its media would be another method.
    pub fn needs_media(self) -> bool {
        matches!(self, Self::Baseline(baseline) if baseline.entry().needs_media())
    }

    pub fn is_adapted(self) -> bool {
        matches!(self, Self::Baseline(baseline) if baseline.entry().is_adapted)
    }

    /// `label`, as every table shows it for a run of this model.
    pub fn marked(self, label: &str) -> String {
        if self.is_adapted() { format!("{label} (adapted)") } else { label.to_owned() }
    }
}
