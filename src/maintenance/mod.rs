//! The maintenance commands: `doctor`, `verify` and `gc`.

mod doctor;
mod garbage;
mod verify;

pub use self::doctor::{Check, Verdict, run_checks};
pub use self::garbage::Garbage;
pub use self::verify::Findings;

cfg_select! {
    feature = "train" => {
        mod models;
    }
    _ => {
        /// Without libtorch, training cannot be tested, and the features that a run reads are unknown.
        mod models {
            use super::Check;

            pub fn try_training(_: &hvo_run::settings::Settings, _: hvo_core::settings::DeviceChoice) -> Vec<Check> {
                vec![Check::left_out("libtorch")]
            }

            pub fn verify_runs(_: &hvo_core::workspace::Workspace) -> Vec<anyhow::Result<()>> {
                Vec::new()
            }

            pub fn unused_features(_: &hvo_core::workspace::Workspace) -> anyhow::Result<Vec<std::path::PathBuf>> {
                Ok(Vec::new())
            }
        }
    }
}
