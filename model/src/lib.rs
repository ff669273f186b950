//! The encoders, the ordering methods and the training loop of hvo. This is the only crate that calls libtorch.
//!
//! **Internal.** The product is the `hvo` command and its files; these items change without notice.
//!
//! Nothing here knows of SQL, FFmpeg, crawling or shards. Without the `train` feature the crate is plain Rust.
#![doc(hidden)]
// Tests may read tensors as they like.
#![cfg_attr(test, allow(clippy::disallowed_methods))]

pub mod methods;

use hvo_core::{ordering, settings};

cfg_select! {
    feature = "train" => {
        use hvo_core::random;

        pub mod compute;
        pub mod encoders;
        pub mod input;
        mod layers;
        mod parts;
        pub mod speech;
        pub mod train;
        pub mod weights;
    }
    _ => {}
}
