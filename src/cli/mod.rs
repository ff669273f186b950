//! The command line: a file for each command, with its flags, one call into the library, and its output.

mod build;
mod context;
mod crawl;
mod export;
mod frames;
mod import;
mod output;
mod parse;
mod score;
mod score_tables;
mod stats;
mod status;
mod verify;

#[cfg(feature = "train")]
mod demo;
#[cfg(feature = "train")]
mod eval;
#[cfg(feature = "train")]
mod order;
#[cfg(feature = "train")]
mod prefetch;
#[cfg(feature = "train")]
mod train;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::context::{Context, Globals, Hints, WrongUsage};
use crate::console::note;

/// Builds step-ordering datasets from how-to material, and trains models that put shuffled steps back in order
#[derive(Parser)]
#[command(name = "hvo", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
The main job:
  hvo import steps.jsonl            (or: hvo crawl URL)
  hvo build
  hvo train vota --pipeline cpu
  hvo eval vota
  hvo order vota shuffled.jsonl";

#[derive(Subcommand)]
enum Command {
    Crawl(crawl::Args),
    Import(import::Args),
    Parse(parse::Args),
    Status(status::Args),
    Frames(frames::Args),
    Build(build::Args),
    Stats(stats::Args),
    Verify(verify::Args),
    Export(export::Args),
    #[cfg(feature = "train")]
    Train(train::Args),
    #[cfg(feature = "train")]
    Eval(eval::Args),
    Score(score::Args),
    #[cfg(feature = "train")]
    Order(order::Args),
    #[cfg(feature = "train")]
    Prefetch(prefetch::Args),
    #[cfg(feature = "train")]
    Demo(demo::Args),
    #[cfg(not(feature = "train"))]
    #[command(hide = true, aliases = ["eval", "order", "prefetch", "demo"])]
    Train {
        #[arg(allow_hyphen_values = true)]
        _ignored: Vec<OsString>,
    },
    /// A media worker. hvo starts these itself
    #[command(hide = true)]
    Worker,
}

pub fn main() -> ExitCode {
    // A dataset's shards are all held open.
    let files = rustix::process::Resource::Nofile;
    let limit = rustix::process::getrlimit(files);
    rustix::process::setrlimit(files, rustix::process::Rlimit { current: limit.maximum, ..limit }).ok();

    match run(std::env::args_os(), Hints::Shown) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            note!("error: {error:#}");
            ExitCode::from(if error.is::<WrongUsage>() { 2 } else { 1 })
        }
    }
}

/// Not clap's `global`, under which a `--set` after the command would replace those before it.
fn definition() -> clap::Command {
    let with_globals = |command: clap::Command| Globals::augment_args(command.next_help_heading("Global options"));
    with_globals(Cli::command()).mut_subcommands(with_globals)
}

fn run(arguments: impl IntoIterator<Item = OsString>, hints: Hints) -> Result<()> {
    let matches = definition().get_matches_from(arguments);
    let mut globals = Globals::from_arg_matches(&matches)?;
    if let Some((_, after_the_command)) = matches.subcommand() {
        globals.extend(Globals::from_arg_matches(after_the_command)?);
    }
    let context = || Context::new(globals, hints);
    match Cli::from_arg_matches(&matches)?.command {
        Command::Crawl(args) => args.run(context()?),
        Command::Import(args) => args.run(context()?),
        Command::Parse(args) => args.run(context()?),
        Command::Status(args) => args.run(context()?),
        Command::Frames(args) => args.run(context()?),
        Command::Build(args) => args.run(context()?),
        Command::Stats(args) => args.run(context()?),
        Command::Verify(args) => args.run(context()?),
        Command::Export(args) => args.run(context()?),
        #[cfg(feature = "train")]
        Command::Train(args) => with_libtorch(|| args.run(context()?)),
        #[cfg(feature = "train")]
        Command::Eval(args) => with_libtorch(|| args.run(context()?)),
        Command::Score(args) => args.run(context()?),
        #[cfg(feature = "train")]
        Command::Order(args) => with_libtorch(|| args.run(context()?)),
        #[cfg(feature = "train")]
        Command::Prefetch(args) => args.run(context()?),
        #[cfg(feature = "train")]
        Command::Demo(args) => args.run(context()?),
        #[cfg(not(feature = "train"))]
        Command::Train { .. } => {
            anyhow::bail!("this hvo was built without the `train` feature; `make build` includes it")
        }
        Command::Worker => crate::media::serve(),
    }
}

/// tch reports libtorch's failures by panicking. They become errors, without a panic's message.
#[cfg(feature = "train")]
fn with_libtorch(command: impl FnOnce() -> Result<()>) -> Result<()> {
    hvo_model::device::tune_process();
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.payload_as_str().and_then(hvo_model::device::torch_failure).is_none() {
            print_panic(panic);
        }
    }));
    hvo_model::device::guarded(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_its_help_has_an_example() {
        definition().debug_assert();
        for command in definition().get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("  hvo {}", command.get_name())), "{}", command.get_name());
        }
    }
}
