//! The options of the commands that describe a machine without measuring it.

use std::path::{Path, PathBuf};

use perf_core::Root;

use crate::exit;
use crate::output::{Format, OutputArgs};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct ListingArgs {
    #[command(flatten)]
    pub out: OutputArgs<Format>,

    /// Read DIR/proc and DIR/sys, such as an unpacked sosreport
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
}

impl ListingArgs {
    /// The directory that holds `proc` and `sys`.
    pub fn root_dir(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new("/"))
    }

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
