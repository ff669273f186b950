//! Turns web pages and files into datasets.
//!
//! The crawler and the importer put procedures into the store, which is an SQLite database and a folder of blobs. The
//! build filters them, splits them and writes them as tar shards. This crate also reads those shards, from a disk or
//! an object store, and exports them to other formats. It knows nothing of models.

pub mod build;
pub mod crawl;
pub mod curate;
pub mod dataset;
pub mod export;
pub mod import;
pub mod release;
pub mod remote;
pub mod requests;
pub mod shortcuts;
pub mod store;
