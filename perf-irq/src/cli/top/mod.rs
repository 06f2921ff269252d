//! `perf-irq top`.

use std::process::ExitCode;

/// Watch interrupt contexts live
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`top` is not built yet")
}
