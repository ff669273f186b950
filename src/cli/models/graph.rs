use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use hvo_core::console::table;
use hvo_core::procedure::{MadeBy, Procedure};
use hvo_core::workspace::output::OutputFile;
use hvo_run::graph::{BASIS, Diagram, Edge, Graph, WHAT_TO_TRAIN};
use hvo_run::infer::{Orderer, read_from};
use hvo_source::{extension_of, portable_record};
use itertools::Itertools;
use serde_json::json;

use super::choice::ModelFlag;
use super::own_steps::{StepInputs, label};
use crate::cli::context::{Context, DeviceFlag, UsageError};

/// Say what each step depends on, and which can be done side by side
#[derive(clap::Args)]
#[command(
    override_usage = "hvo graph [OPTIONS] <RUN> <INPUT>...",
    mut_arg("paths", |arg| arg.help("A run's name or path, and then the steps: a text file with a step to a line, - for standard input, or records")),
    after_help = "Examples:
  hvo graph joint steps.txt
  hvo graph joint steps.txt --out steps.svg
  hvo graph joint procedures.jsonl --out graphed.jsonl

The run must have trained on records with `before`. Give the steps in an order that works."
)]
pub struct Args {
    #[command(flatten)]
    inputs: StepInputs,
    /// Write records with `before` (.jsonl), or one procedure as Mermaid (.mmd), DOT (.dot) or an image (.svg)
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceFlag,
}

enum GraphFormat {
    Records,
    Drawn(fn(&Diagram) -> String),
}

impl GraphFormat {
    fn of(file: &Path, procedures: usize) -> Result<Self> {
        let draw = match &*extension_of(file) {
            "jsonl" | "json" => return Ok(Self::Records),
            "mmd" | "mermaid" => Diagram::mermaid,
            "dot" | "gv" => Diagram::dot,
            "svg" => |drawing: &Diagram| drawing.svg().into_string() + "\n",
            _ => bail!("--out takes a file that ends in .jsonl, .mmd, .dot or .svg"),
        };
        ensure!(procedures == 1, "{} holds one procedure, and the input has several; write .jsonl", file.display());
        Ok(Self::Drawn(draw))
    }

    fn text(&self, procedure: &Procedure, graph: &Graph, folder: &Path) -> Result<String> {
        Ok(match self {
            Self::Drawn(draw) => draw(&Diagram::of_graph(&procedure.steps.iter().map(label).collect_vec(), graph)),
            Self::Records => {
                let before = Some(graph.before.direct());
                let graphed = Procedure { before, graphed_by: Some(MadeBy::Model), ..procedure.clone() };
                format!("{}\n", portable_record(&graphed, folder)?)
            }
        })
    }
}

impl Args {
    pub fn run(mut self, context: Context) -> Result<()> {
        let run = ModelFlag::default().take_run(&mut self.inputs.paths, &context)?;
        let run = run.with_context(|| format!("name a run that has learned dependencies. {WHAT_TO_TRAIN}"))?;
        let procedures = self.inputs.read_in_order()?;
        let target = |file: &PathBuf| {
            anyhow::Ok((
                GraphFormat::of(file, procedures.len())?,
                OutputFile::new(file, read_from(&self.inputs.paths, &procedures))?,
            ))
        };
        let target = self.out.as_ref().map(target).transpose().map_err(UsageError)?;
        let orderer = Orderer::of_run(&run, context.settings.inference_options(self.device.choice), NonZeroUsize::MIN)?;
        let graphs = orderer.graphs(&procedures)?;
        let all = || procedures.iter().zip(&graphs);
        if let Some((graph_format, file)) = target {
            let texts = all().map(|(procedure, graph)| graph_format.text(procedure, graph, file.folder()));
            file.write(texts.collect::<Result<String>>()?.as_bytes())?;
        }
        let as_json = |(procedure, graph): (&Procedure, &Graph)| {
            let before = &graph.before;
            json!({"id": procedure.id, "edges": graph.edges(), "stages": before.stages(), "unordered": before.is_unordered()})
        };
        let result = json!({"basis": BASIS, "procedures": all().map(as_json).collect_vec()});
        context.out.result(&result, || all().map(|(procedure, graph)| describe(procedure, graph)).join("\n"))
    }
}

fn describe(procedure: &Procedure, graph: &Graph) -> String {
    let edges = graph.edges();
    let supports = |step: usize| {
        let own = edges.iter().filter(|edge| edge.to == step);
        let named =
            own.map(|Edge { from, probability, .. }| format!("{} ({:.0}%)", from + 1, 100.0 * probability)).join(", ");
        if named.is_empty() { named } else { format!("after {named}") }
    };
    let mut rows = Vec::new();
    for (number, stage) in (1..).zip(graph.before.stages()) {
        for (position, step) in stage.into_iter().enumerate() {
            let heading = if position == 0 { format!("Stage {number}") } else { String::new() };
            rows.push([heading, format!("{}. {}", step + 1, label(&procedure.steps[step])), supports(step)]);
        }
    }
    let verdict = if graph.before.is_unordered() { "  This list has no order to speak of.\n" } else { "" };
    format!("{}\n{}{verdict}", procedure.name(), table(3, rows))
}
