use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::context::Context;
use super::import::ReadFlags;
use crate::console::note;
use crate::source::{self, Reading};

/// Show what a file holds, as one record to a line. Stores nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo parse Boil-an-Egg.html --url https://howto.example/Boil-an-Egg")]
pub struct Args {
    file: PathBuf,
    #[command(flatten)]
    reading: ReadFlags,
}

impl Args {
    pub fn run(self, context: Context) -> Result<()> {
        let (mut shown, file) = (0, self.file.display());
        let mut show = |Reading { place, procedure }| match procedure {
            Ok(procedure) => context.out.record(&procedure).map(|()| shown += 1),
            Err(cause) => {
                note!("{file}, {place}: rejected: {cause:#}");
                Ok(())
            }
        };
        source::read(&self.file, &self.reading.options(), &mut show).with_context(|| file.to_string())?;
        ensure!(shown > 0, "{file} holds no procedure that hvo can read");
        Ok(())
    }
}
