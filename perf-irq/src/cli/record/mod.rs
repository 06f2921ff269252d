//! `perf-irq record`.

use std::process::ExitCode;

/// Sample inside interrupt contexts into a perf.data file
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`record` is not built yet")
}
