//! `perf-irq report`.

use std::process::ExitCode;

/// Summarise a perf.data file or an address trace
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`report` is not built yet")
}
