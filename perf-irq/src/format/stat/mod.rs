//! The report of `stat`, with one module for each way of printing it.

pub mod columns;
mod counters;
mod cpu_grid;
pub mod csv;
mod derived;
pub mod fields;
pub mod histogram;
mod json;
pub mod labels;
pub mod notes;
mod readings;
pub mod table;
pub mod text;

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Style, display};
use crate::runs::{Report, Run};
use crate::{Error, Snapshot};

/// What `perf-irq stat -o FILE` writes: the table, its notes and the warnings.
impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut warnings = self.snapshot().caveats();
        // Losses are among the notes.
        warnings.retain(|warning| !warning.kind.is_loss());
        display(f, |out| {
            text::write(out, self, &Style::default())?;
            text::write_warnings(out, &warnings)
        })
    }
}

/// As its [`Report`].
impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = Run::new([self.clone()]);
        match report_of(&run) {
            Ok(report) => report.fmt(f),
            Err(error) => error.fmt(f),
        }
    }
}

/// As its [`Report`]. A snapshot does not say where it was measured, so `origin` is this process
/// and this machine: for one from a file, serialize the file's `Report`.
impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let run = Run::new([self.clone()]);
        report_of(&run).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

fn report_of(run: &Run) -> Result<Report<'_>, Error> {
    Report::new(run.setup(), &run.repeats(), &[])
}
