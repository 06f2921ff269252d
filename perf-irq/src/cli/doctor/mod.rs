//! `perf-irq doctor`.

use std::process::ExitCode;

/// Check what this kernel, CPU and user allow
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`doctor` is not built yet")
}
