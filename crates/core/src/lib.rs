//! The types and helpers that every other crate of hvo shares.
//!
//! A procedure is the record that flows from the importers to the models. This crate defines it, together with orders,
//! their searches and their metrics. It also writes files safely, and prints notes, tables and progress bars. It uses
//! no network, SQL, FFmpeg or libtorch.

pub mod console;
pub mod continuity;
pub mod ordering;
pub mod procedure;
pub mod question;
pub mod random;
pub mod retry;
pub mod settings;
pub mod workspace;
