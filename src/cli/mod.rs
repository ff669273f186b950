//! The command line: a file for each command, with its flags, one call into the library, and its output.

mod build;
mod completions;
mod context;
mod crawl;
mod doctor;
mod export;
mod frames;
mod gc;
mod import;
mod init;
mod job;
#[cfg_attr(not(feature = "train"), path = "models/absent.rs")]
mod models;
mod output;
mod parse;
mod program;
mod remove;
mod report;
mod run;
mod score;
mod settings;
mod stats;
mod status;
mod verify;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use hvo_core::console::{note, printable};

use self::context::{Caller, Context, Globals, OrderAlarm, UsageError};
use self::models::with_libtorch;
pub use self::program::{Full, Program, Quick};

/// Builds step-ordering datasets from how-to material, and trains models that put shuffled steps back in order
#[derive(Parser)]
#[command(name = "hvo", bin_name = "hvo", version, max_term_width = 110, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
The main job:
  hvo import steps.jsonl            (or: hvo crawl URL)
  hvo build
  hvo train joint
  hvo eval joint
  hvo order joint shuffled.jsonl

With no training:
  hvo order steps.txt
  hvo align video.mp4 --steps steps.txt";

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Run(run::Args),
    Crawl(crawl::Args),
    Import(import::Args),
    Remove(remove::Args),
    Parse(parse::Args),
    Status(status::Args),
    Frames(frames::Args),
    Build(build::Args),
    Stats(stats::Args),
    Verify(verify::Args),
    Export(export::Args),
    #[command(flatten)]
    Model(models::Command),
    Score(score::Args),
    Report(report::Args),
    Settings(settings::Args),
    Doctor(doctor::Args),
    Gc(gc::Args),
    Completions(completions::Args),
    /// A job on a cluster. `hvo run --executor slurm` queues these
    #[command(hide = true)]
    Job(job::Args),
}

pub fn main<P: Program>() -> ! {
    // The limit on open files is raised, because all shards of a dataset stay open.
    let files = rustix::process::Resource::Nofile;
    let limit = rustix::process::getrlimit(files);
    rustix::process::setrlimit(files, rustix::process::Rlimit { current: limit.maximum, ..limit }).ok();

    let status = match run_line::<P>(std::env::args_os(), Caller::User) {
        Ok(()) => 0,
        Err(error) if error.is::<output::ClosedPipe>() => 0,
        Err(error) if error.is::<OrderAlarm>() => 3,
        Err(error) => {
            note!("error: {error:#}");
            if error.is::<UsageError>() { 2 } else { 1 }
        }
    };
    std::io::stdout().flush().ok();
    // A normal exit would spend a tenth of a second in the destructors of libtorch's globals.
    signal_hook::low_level::exit(status)
}

/// This avoids clap's `global`, with which a `--set` after the command would replace those before it.
fn definition() -> clap::Command {
    let with_globals = |command: clap::Command| Globals::augment_args(command.next_help_heading("Global options"));
    with_globals(Cli::command()).mut_subcommands(with_globals)
}

fn run_line<P: Program>(arguments: impl IntoIterator<Item = OsString>, caller: Caller) -> Result<()> {
    let matches = definition().try_get_matches_from(arguments).unwrap_or_else(|error| {
        // Its message repeats what was typed, which may hold a password.
        let message = error.to_string();
        if error.use_stderr() && printable(&message) != message {
            note!("{}", message.trim_end());
            std::process::exit(error.exit_code());
        }
        error.exit()
    });
    let mut globals = Globals::from_arg_matches(&matches)?;
    if let Some((_, after_the_command)) = matches.subcommand() {
        globals.extend(Globals::from_arg_matches(after_the_command)?);
    }
    let context = || Context::new(globals.clone(), caller);
    match Cli::from_arg_matches(&matches)?.command {
        Command::Init(args) => args.run(context()?),
        Command::Run(args) => with_models::<P>(|| args.run(globals)),
        Command::Job(args) => with_models::<P>(|| args.run(globals)),
        Command::Crawl(args) => args.run(context()?),
        Command::Import(args) => args.run::<P>(context()?),
        Command::Remove(args) => args.run(context()?),
        Command::Parse(args) => args.run(context()?),
        Command::Status(args) => args.run(context()?),
        Command::Frames(args) => args.run(context()?),
        Command::Build(args) => args.run(context()?),
        Command::Stats(args) => args.run::<P>(context()?),
        Command::Verify(args) => args.run(context()?),
        Command::Export(args) => args.run::<P>(context()?),
        Command::Model(command) => P::with_libtorch(|| command.run(context()?)),
        Command::Score(args) => args.run(context()?),
        Command::Report(args) => with_models::<P>(|| args.run(context()?)),
        Command::Settings(args) => args.run(context()?),
        Command::Doctor(args) => with_models::<P>(|| args.run(context()?)),
        Command::Gc(args) => args.run(context()?),
        Command::Completions(args) => args.run(),
    }
}

fn with_models<P: Program>(command: impl FnOnce() -> Result<()>) -> Result<()> {
    P::with_libtorch(|| with_libtorch(command))
}

#[cfg(test)]
mod tests;
