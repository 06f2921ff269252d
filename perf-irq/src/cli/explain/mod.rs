//! `perf-irq explain`.

use std::process::ExitCode;

/// Show what an event string would open
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`explain` is not built yet")
}
