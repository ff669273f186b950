//! Black-box tests: each runs the real binary in a temporary folder. They are linked as one program.

mod crawl;
mod import;
mod layout;
mod parse;
mod score;
mod setup;
mod split;
mod support;
mod usage;

cfg_select! {
    feature = "video" => {
        mod build;
        mod export;
        mod frames;
        mod report;
    }
    _ => {}
}

cfg_select! {
    feature = "train" => {
        mod chat;
        mod compare;
        #[cfg(target_os = "linux")]
        mod device;
        mod ensemble;
        mod folds;
        mod hub;
        mod language_model;
        mod own_steps;
        mod partial_media;
        mod partial_orders;
        mod pretrain;
        mod remote;
        #[cfg(target_os = "linux")]
        mod distributed;
        mod settings;
        mod train;
    }
    _ => {}
}

cfg_select! {
    all(feature = "video", feature = "train") => {
        mod cluster;
        mod compatibility;
        mod continuity;
        mod cut;
        mod defaults;
        mod everyday;
        mod main_job;
        mod narrated;
        mod python;
        mod real;
        mod recipes;
    }
    _ => {}
}
