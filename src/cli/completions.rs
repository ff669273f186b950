use anyhow::Result;
use clap_complete::Shell;

use super::output::write_line;

/// Print a shell's completions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hvo completions bash > ~/.local/share/bash-completion/completions/hvo")]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::definition(), "hvo", &mut script);
        write_line(String::from_utf8(script)?.trim_end())
    }
}
