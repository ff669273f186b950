//! The ordering methods. Each is a file or a folder here, and a line in the list below.

mod registry;

#[cfg(feature = "train")]
pub use self::common::{ContrastiveKeys, Encoders, Method, Server};
pub use self::registry::{Category, Entry, MethodSettings, StepForm};

/// Declares each module, which has an `ENTRY`. A build without libtorch keeps their names alone.
macro_rules! methods {
    ($($(#[$condition:meta])* $module:ident,)*) => {
        cfg_select! {
            feature = "train" => {
                mod common;
                $($(#[$condition])* mod $module;)*
                static ENTRIES: &[Entry] = &[$($(#[$condition])* Entry { build: None, ..$module::ENTRY }),*];
                /// The constructor of each entry, in the same order.
                static BUILDS: &[registry::Build] = &[$($(#[$condition])* $module::ENTRY.build.unwrap()),*];
                static LEFT_OUT: &[&str] = &[];
            }
            _ => {
                static ENTRIES: &[Entry] = &[];
                static LEFT_OUT: &[&str] = &[$(stringify!($module)),*];
            }
        }
    };
}

methods! {
    vota,
    pairwise,
    joint,
    language_model,
    continuity,
    random,
    word_counts,
    b_tsort,
    berson,
    re_bart,
    bhaonet,
    nacon,
    berson_clip_vil,
    mhaonet,
    lxmert,
    uniter,
    mhaonet_video,
    svo,
    #[cfg(test)]
    toy,
}

/// The methods that this build lacks. A pipeline may still have settings for them.
pub fn left_out() -> impl Iterator<Item = String> {
    LEFT_OUT.iter().map(|module| module.replace('_', "-"))
}
