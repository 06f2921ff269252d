//! The options of the commands that describe a machine without measuring it.

use std::path::PathBuf;

use perf_core::Root;

use crate::exit;
use crate::output::Format;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ListingArgs {
    /// How to print it
    #[arg(long, default_value = "text")]
    pub format: Format,

    /// Write to this file and not to stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Read DIR/proc and DIR/sys, such as an unpacked sosreport
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
}

impl ListingArgs {
    /// The machine that `--root` names, or else this one.
    pub fn machine(&self) -> anyhow::Result<Root> {
        match &self.root {
            None => Ok(Root::host()),
            Some(dir) if dir.is_dir() => Ok(Root::new(dir)),
            Some(dir) => {
                Err(exit::usage(format_args!("--root: {} is no directory", dir.display())))
            }
        }
    }
}
