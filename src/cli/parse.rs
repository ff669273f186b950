use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::context::Context;
use super::import::ReadFlags;
use crate::console::note;
use crate::source::{self, ReadOptions, Reading};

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
        let options = ReadOptions { root: self.file.is_dir().then(|| self.file.clone()), ..self.reading.options() };
        let mut shown = 0;
        let mut units = source::units_of(&self.file)?;
        // Beside files of records, media are taken to be theirs.
        let has_records = units.iter().any(|unit| !unit.is_loose_media);
        units.retain(|unit| !(has_records && unit.is_loose_media));
        for unit in units {
            let file = unit.path.display();
            let mut show = |Reading { place, procedure }: Reading| match procedure {
                Ok(procedure) => context.out.record(&procedure.for_showing()).map(|()| shown += 1),
                Err(cause) => {
                    note!("{file}, {place}: rejected: {cause:#}");
                    Ok(())
                }
            };
            source::read(&unit.path, &options, &mut show).with_context(|| file.to_string())?;
        }
        ensure!(shown > 0, "{} holds no procedure that hvo can read", self.file.display());
        Ok(())
    }
}
