//! `perf-irq script`.

use std::process::ExitCode;

/// Print a perf.data file, or run a Python or Perl script on it
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`script` is not built yet")
}
