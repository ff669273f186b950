//! Trains models on datasets, and uses the finished runs.
//!
//! This is where hvo-data and hvo-model meet. It resolves the settings of both, feeds shards to the training loop, and
//! keeps each run in a folder. It then predicts with those runs, compares them in tables, and aligns steps with speech.
//! Without the `train` feature it has only the settings, and does not link libtorch.

pub mod settings;

cfg_select! {
    feature = "train" => {
        pub mod align;
        pub mod chat;
        pub mod compare;
        pub mod distributed;
        pub mod features;
        pub mod graph;
        pub mod hub;
        pub mod infer;
        pub mod run;
        pub mod speech;
    }
    _ => {}
}
