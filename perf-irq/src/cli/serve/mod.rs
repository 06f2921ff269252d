//! `perf-irq serve`.

use std::process::ExitCode;

/// Export Prometheus metrics
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`serve` is not built yet")
}
