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
mod output;
mod parse;
mod remove;
mod report;
mod run;
mod score;
mod score_tables;
mod stats;
mod status;
mod verify;

#[cfg(feature = "train")]
mod check;
#[cfg(feature = "train")]
mod compare;
#[cfg(feature = "train")]
mod demo;
#[cfg(feature = "train")]
mod eval;
#[cfg(feature = "train")]
mod order;
#[cfg(feature = "train")]
mod own_steps;
#[cfg(feature = "train")]
mod prefetch;
#[cfg(feature = "train")]
mod train;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::context::{Caller, Context, Globals, WrongUsage};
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
  hvo train vota
  hvo eval vota
  hvo order vota shuffled.jsonl";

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
    #[cfg(feature = "train")]
    Train(train::Args),
    #[cfg(feature = "train")]
    Eval(eval::Args),
    Score(score::Args),
    #[cfg(feature = "train")]
    Compare(compare::Args),
    #[cfg(feature = "train")]
    Order(order::Args),
    #[cfg(feature = "train")]
    Check(check::Args),
    Report(report::Args),
    Doctor(doctor::Args),
    Gc(gc::Args),
    Completions(completions::Args),
    #[cfg(feature = "train")]
    Prefetch(prefetch::Args),
    #[cfg(feature = "train")]
    Demo(demo::Args),
    #[cfg(not(feature = "train"))]
    #[command(hide = true, aliases = ["eval", "compare", "order", "check", "prefetch", "demo"])]
    Train {
        #[arg(allow_hyphen_values = true)]
        _ignored: Vec<OsString>,
    },
    /// A media worker. hvo starts these itself
    #[command(hide = true)]
    Worker,
    /// A job on a cluster. `hvo run --executor slurm` queues these
    #[command(hide = true)]
    Job(run::job::Args),
}

pub fn main() -> ExitCode {
    // A dataset's shards are all held open.
    let files = rustix::process::Resource::Nofile;
    let limit = rustix::process::getrlimit(files);
    rustix::process::setrlimit(files, rustix::process::Rlimit { current: limit.maximum, ..limit }).ok();

    match run(std::env::args_os(), Caller::User) {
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

fn run(arguments: impl IntoIterator<Item = OsString>, caller: Caller) -> Result<()> {
    let matches = definition().get_matches_from(arguments);
    let mut globals = Globals::from_arg_matches(&matches)?;
    if let Some((_, after_the_command)) = matches.subcommand() {
        globals.extend(Globals::from_arg_matches(after_the_command)?);
    }
    let context = || Context::new(globals.clone(), caller);
    match Cli::from_arg_matches(&matches)?.command {
        Command::Init(args) => args.run(context()?),
        Command::Run(args) => with_libtorch(|| args.run(globals)),
        Command::Job(args) => with_libtorch(|| args.run(globals)),
        Command::Crawl(args) => args.run(context()?),
        Command::Import(args) => args.run(context()?),
        Command::Remove(args) => args.run(context()?),
        Command::Parse(args) => args.run(context()?),
        Command::Status(args) => args.run(context()?),
        Command::Frames(args) => args.run(context()?),
        Command::Build(args) => args.run(context()?),
        Command::Stats(args) => args.run(context()?),
        Command::Verify(args) => args.run(context()?),
        Command::Export(args) => with_libtorch(|| args.run(context()?)),
        #[cfg(feature = "train")]
        Command::Train(args) => with_libtorch(|| args.run(context()?)),
        #[cfg(feature = "train")]
        Command::Eval(args) => with_libtorch(|| args.run(context()?)),
        Command::Score(args) => args.run(context()?),
        #[cfg(feature = "train")]
        Command::Compare(args) => with_libtorch(|| args.run(context()?)),
        #[cfg(feature = "train")]
        Command::Order(args) => with_libtorch(|| args.run(context()?)),
        #[cfg(feature = "train")]
        Command::Check(args) => with_libtorch(|| args.run(context()?)),
        Command::Report(args) => with_libtorch(|| args.run(context()?)),
        Command::Doctor(args) => with_libtorch(|| args.run(context()?)),
        Command::Gc(args) => args.run(context()?),
        Command::Completions(args) => args.run(),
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
    hvo_model::compute::prepare_process();
    hvo_model::compute::guarded(command)
}

#[cfg(not(feature = "train"))]
fn with_libtorch(command: impl FnOnce() -> Result<()>) -> Result<()> {
    command()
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
            assert_commands_are_true(&help, command.get_name());
        }
    }

    /// Each indented line that starts with `hvo`, up to a remark or a redirection, must parse and have sound settings.
    fn assert_commands_are_true(text: &str, source: &str) -> usize {
        let lines =
            text.lines().filter(|line| line.starts_with("  ")).filter_map(|line| line.trim().strip_prefix("hvo "));
        let commands: Vec<_> = lines
            .flat_map(|line| line.split("  ").next()?.split(" >").next())
            .filter(|line| !line.contains('['))
            .collect();
        for line in &commands {
            let words = ["hvo".into()].into_iter().chain(shlex::split(line).unwrap());
            let matches =
                definition().try_get_matches_from(words).unwrap_or_else(|error| panic!("{source}: {line}: {error}"));
            let globals = Globals::from_arg_matches(matches.subcommand().unwrap().1).unwrap();
            Context::new(globals, Caller::User).map(drop).unwrap_or_else(|error| panic!("{source}: {line}: {error}"));
        }
        commands.len()
    }

    #[test]
    #[cfg(feature = "train")]
    fn the_docs_name_only_commands_flags_settings_and_files_that_exist() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = root.join("docs").read_dir().unwrap().map(|page| page.unwrap().path());
        let (mut commands, find) = (0, |pattern| regex::Regex::new(pattern).unwrap());
        for page in pages.filter(|page| page.extension().is_some_and(|end| end == "md")).chain([root.join("README.md")])
        {
            let (text, name) = (std::fs::read_to_string(&page).unwrap(), page.display().to_string());
            commands += assert_commands_are_true(&text, &name);
            for found in find(r"`hvo ([a-z]+)([^`]*)`").captures_iter(&text) {
                let command =
                    definition().find_subcommand(&found[1]).cloned().unwrap_or_else(|| panic!("{name}: {}", &found[0]));
                for flag in found[2].split_whitespace().filter_map(|word| word.strip_prefix("--")) {
                    assert!(command.get_arguments().any(|own| own.get_long() == Some(flag)), "{name}: {}", &found[0]);
                }
            }
            for found in find(r"`((?:vota|pairwise|pretrain|baselines|media|dataset|split)\.[a-z_.]+) ?= ?([^`]+)`")
                .captures_iter(&text)
            {
                assert_commands_are_true(&format!("  hvo stats --set '{}={}'", &found[1], &found[2]), &name);
            }
            for found in find(r"\]\(([^)#:]+)[)#]").captures_iter(&text) {
                assert!(page.with_file_name(&found[1]).exists(), "{name}: {}", &found[1]);
            }
        }
        assert!(commands > 30);
    }
}
