//! Regenerates the committed BPF object.

use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the committed object is stale, and leave it as it is
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<()> {
    bail!("there is no BPF object to {} yet", if args.check { "check" } else { "build" })
}
