//! `--format` and `-o`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use perf_irq::Warning;

use super::Output;
use crate::exit;

/// `F` has the formats that the command offers, `text` among them.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct OutputArgs<F: ValueEnum + Send + Sync + 'static> {
    /// How to write the results
    #[arg(long, default_value = "text")]
    pub format: F,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl<F: ValueEnum + Send + Sync + 'static> OutputArgs<F> {
    /// The file to write, or `None` for standard output.
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// Opens the output. That empties a file, so check the usage first.
    pub fn create(&self) -> anyhow::Result<Output> {
        Output::create(self.file())
    }

    /// Opens the output, writes all of it, and flushes it.
    pub fn write<E: Into<anyhow::Error>>(
        &self,
        write: impl FnOnce(&mut Output) -> Result<(), E>,
    ) -> anyhow::Result<()> {
        let mut out = self.create()?;
        write(&mut out).map_err(Into::into)?;
        Ok(out.flush()?)
    }

    pub fn is_terminal(&self) -> bool {
        self.file().is_none() && std::io::stdout().is_terminal()
    }

    /// Puts the caveats on stderr, unless the terminal has just shown them as part of the text.
    pub fn warn(&self, is_text: bool, caveats: &[Warning]) {
        if !(is_text && self.is_terminal()) {
            caveats.iter().for_each(exit::caveat);
        }
    }
}
