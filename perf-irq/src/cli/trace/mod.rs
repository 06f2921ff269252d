//! `perf-irq trace`.

use std::process::ExitCode;

/// List single invocations: the slow ones, or a timeline
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`trace` is not built yet")
}
