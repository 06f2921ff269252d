//! Stored runs. A file holds each result twice: as perf's STAT records, for perf to read, and
//! whole, as JSON in notes that perf skips.

mod foreign;
mod recorder;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perf_core::data::Reader;
use perf_core::sampling::Record;
pub use recorder::Recorder;

use super::{Measurement, Setup};
use crate::exit;

pub const DEFAULT_PATH: &str = "perf.data";

const SETUP_NOTE: u32 = 1;
const MEASUREMENT_NOTE: u32 = 2;

pub struct StoredRun {
    pub setup: Setup,
    /// Intervals, whole runs, or intervals and then their summary. There is at least one.
    pub measurements: Vec<Measurement>,
}

impl StoredRun {
    pub fn event_names(&self) -> Vec<&str> {
        let events = self.measurements.iter().take(1).flat_map(|first| &first.snapshot.events);
        events.map(|event| event.name.as_str()).collect()
    }

    /// Each repeat, or the intervals added up.
    pub fn whole_runs(&self) -> Vec<Measurement> {
        let whole: Vec<_> =
            self.measurements.iter().filter(|it| it.end_ns.is_none()).cloned().collect();
        if whole.is_empty() {
            Measurement::join(&self.measurements).into_iter().collect()
        } else {
            whole
        }
    }
}

/// Reads a file of `perf-irq stat record` or of `perf stat record`, and prints its warnings.
pub fn read(path: &Path) -> anyhow::Result<StoredRun> {
    let refuse =
        |why: &dyn std::fmt::Display| exit::usage(format_args!("{}: {why}", path.display()));
    let mut reader = Reader::open(path).map_err(|error| refuse(&error))?;
    let (mut setup, mut measurements) = (None, Vec::new());
    let mut perfs = foreign::Collector::default();
    let damaged = |error| refuse(&format_args!("the stored run is damaged: {error}"));
    while let Some(item) = reader.next_record().map_err(|error| refuse(&error))? {
        match item.record {
            Record::Note { tag: SETUP_NOTE, bytes } => {
                setup = Some(serde_json::from_slice(bytes).map_err(damaged)?);
            }
            Record::Note { tag: MEASUREMENT_NOTE, bytes } => {
                measurements.push(serde_json::from_slice(bytes).map_err(damaged)?);
            }
            Record::Sample(_) => {
                return Err(refuse(&"it holds samples and not counts; use `perf-irq report`"));
            }
            _ if setup.is_none() => perfs.add(&item),
            _ => {}
        }
    }
    for warning in reader.warnings() {
        exit::warn(format_args!("{}: {warning}", path.display()));
    }
    let run = match setup {
        Some(setup) => StoredRun { setup, measurements },
        None => perfs.finish(reader.header()),
    };
    if run.measurements.is_empty() {
        return Err(refuse(&"it holds no counts; `perf-irq stat record` stores some"));
    }
    Ok(run)
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
