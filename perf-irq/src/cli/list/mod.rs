//! `perf-irq list`.

use std::process::ExitCode;

/// Show what can be selected or counted here
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`list` is not built yet")
}
