//! The executor that does each stage here, one after another.

use anyhow::Result;

use super::journal::Mode;
use super::outlook::Outlook;
use super::slurm::Submission;
use super::{Build, Journal, Report, Workflow};

impl Mode {
    pub(super) fn of(is_dry_run: bool) -> Self {
        if is_dry_run { Self::List } else { Self::Do }
    }

    /// A dry run goes on, to list them with the rest.
    pub(super) fn stop_for_missing_inputs(self, outlook: &Outlook) -> Result<()> {
        if self == Self::Do { outlook.ensure_nothing_lacks() } else { Ok(()) }
    }
}

impl Workflow {
    pub fn run_here(mut self, is_dry_run: bool) -> Result<Journal> {
        let mode = Mode::of(is_dry_run);
        let mut outlook = self.check_files(mode)?;
        if !is_dry_run {
            Submission::of(&self.project.workspace.root).ensure_idle()?;
        }
        let journal = self.fill_store(&mut outlook, mode)?;
        self.finish_here(journal, outlook, mode)
    }

    pub(super) fn check_files(&self, mode: Mode) -> Result<Outlook> {
        let mut outlook = Outlook::default();
        for missing in self.stages().flat_map(|stage| stage.missing_files(&self.project)) {
            outlook.add_missing(missing);
        }
        mode.stop_for_missing_inputs(&outlook)?;
        Ok(outlook)
    }

    pub(super) fn fill_store(&mut self, outlook: &mut Outlook, mode: Mode) -> Result<Journal> {
        let mut journal = Journal::default();
        for stage in &self.sources {
            journal.visit(&**stage, &mut self.project, outlook, mode)?;
        }
        Ok(journal)
    }

    pub(super) fn build_and_train(&mut self, journal: &mut Journal, outlook: &mut Outlook, mode: Mode) -> Result<()> {
        journal.visit(&Build, &mut self.project, outlook, mode)?;
        for stage in &self.models {
            if let Some(missing) = stage.missing_data(&self.project, outlook) {
                outlook.add_missing(missing);
            }
        }
        mode.stop_for_missing_inputs(outlook)?;
        self.models.iter().try_for_each(|stage| journal.visit(&**stage, &mut self.project, outlook, mode))
    }

    /// Everything that comes after the store.
    pub(super) fn finish_here(mut self, mut journal: Journal, mut outlook: Outlook, mode: Mode) -> Result<Journal> {
        self.build_and_train(&mut journal, &mut outlook, mode)?;
        let report = Report { inputs: self.stages().map(|stage| stage.output()).collect(), device: self.device };
        journal.visit(&report, &mut self.project, &mut outlook, mode)?;
        journal.needs = (mode == Mode::List).then_some(outlook);
        Ok(journal)
    }
}
