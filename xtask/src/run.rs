//! Builds perf-irq as the user, and runs it as root.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::shell;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Arguments for perf-irq, such as `stat -- sleep 1`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let binary = shell::build_perf_irq("release")?;
    // Replacing this process passes signals and the exit status through untouched.
    Err(shell::as_root(&binary)?.args(args.args).exec()).context("can't start perf-irq")
}
