//! `perf-irq stat`.

use std::process::ExitCode;

/// Count events inside interrupt contexts
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`stat` is not built yet")
}
