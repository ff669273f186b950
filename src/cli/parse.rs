use std::path::PathBuf;

use anyhow::{Result, ensure};
use hvo_core::console::note;
use hvo_source::{ParsedRecord, ReadOptions, Units, UsedFiles};

use super::context::Context;
use super::import::ReadFlags;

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
        let Units { units, others } = hvo_source::units_of(&self.file, &options)?;
        let has_several = units.len() > 1;
        let mut used = UsedFiles::default();
        used.pass_over(others);
        for unit in units {
            if !used.admits(&unit) {
                continue;
            }
            let file = unit.path.display();
            let mut show = |ParsedRecord { location: place, procedure }: ParsedRecord| match procedure {
                Ok(procedure) => {
                    used.add_media_of(&procedure);
                    shown += 1;
                    context.out.record(&procedure.redacted())
                }
                Err(cause) => {
                    note!("{file}, {place}: rejected: {cause:#}");
                    Ok(())
                }
            };
            match hvo_source::read(&unit.path, &options, &mut show) {
                Ok(understood) => understood.report_remarks(&unit.path),
                Err(cause) if has_several => note!("{file}: {cause:#}"),
                Err(cause) => return Err(cause.context(file.to_string())),
            }
        }
        used.report_unused(&self.file);
        ensure!(shown > 0, "{} holds no procedure that hvo can read", self.file.display());
        Ok(())
    }
}
