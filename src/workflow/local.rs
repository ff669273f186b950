//! The executor that runs stages on this machine, one after another.

use anyhow::Result;

use super::dry_run::DryRunPlan;
use super::slurm::Submission;
use super::stage_log::Mode;
use super::{Build, Report, StageLog, Workflow};

impl Mode {
    pub(super) fn of(is_dry_run: bool) -> Self {
        if is_dry_run { Self::List } else { Self::Run }
    }

    /// A dry run continues despite missing inputs, so that it can list them.
    pub(super) fn stop_for_missing_inputs(self, plan: &DryRunPlan) -> Result<()> {
        if self == Self::Run { plan.ensure_no_missing_inputs() } else { Ok(()) }
    }
}

impl Workflow {
    pub fn run_locally(mut self, is_dry_run: bool) -> Result<StageLog> {
        let mode = Mode::of(is_dry_run);
        let mut plan = self.check_files(mode)?;
        if !is_dry_run {
            Submission::of(&self.project.workspace.root).ensure_idle()?;
        }
        let log = self.fill_store(&mut plan, mode)?;
        self.finish_locally(log, plan, mode)
    }

    pub(super) fn check_files(&self, mode: Mode) -> Result<DryRunPlan> {
        let mut plan = DryRunPlan::default();
        for missing in self.stages().flat_map(|stage| stage.missing_files(&self.project)) {
            plan.add_missing(missing);
        }
        mode.stop_for_missing_inputs(&plan)?;
        Ok(plan)
    }

    pub(super) fn fill_store(&mut self, plan: &mut DryRunPlan, mode: Mode) -> Result<StageLog> {
        let mut log = StageLog::default();
        for stage in &self.sources {
            log.visit(&**stage, &mut self.project, plan, mode)?;
        }
        Ok(log)
    }

    pub(super) fn build_and_train(&mut self, log: &mut StageLog, plan: &mut DryRunPlan, mode: Mode) -> Result<()> {
        log.visit(&Build, &mut self.project, plan, mode)?;
        for stage in &self.models {
            if let Some(missing) = stage.missing_data(&self.project, plan) {
                plan.add_missing(missing);
            }
        }
        mode.stop_for_missing_inputs(plan)?;
        self.models.iter().try_for_each(|stage| log.visit(&**stage, &mut self.project, plan, mode))
    }

    /// Runs every stage from the build on.
    pub(super) fn finish_locally(mut self, mut log: StageLog, mut plan: DryRunPlan, mode: Mode) -> Result<StageLog> {
        self.build_and_train(&mut log, &mut plan, mode)?;
        let report = Report { inputs: self.stages().map(|stage| stage.output()).collect(), device: self.device };
        log.visit(&report, &mut self.project, &mut plan, mode)?;
        log.needs = (mode == Mode::List).then_some(plan);
        Ok(log)
    }
}
