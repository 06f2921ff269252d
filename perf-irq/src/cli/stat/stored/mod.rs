//! Stored runs. A file holds each result twice: as perf's STAT records, for perf to read, and
//! whole, as JSON in notes that perf skips.

mod foreign;
mod recorder;
mod whole;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perf_core::data::Reader;
use perf_core::sampling::Record;
pub use recorder::Recorder;
pub use whole::WholeRuns;

use super::{Measurement, Setup};
use crate::exit;

pub const DEFAULT_PATH: &str = "perf.data";

const SETUP_NOTE: u32 = 1;
const MEASUREMENT_NOTE: u32 = 2;

/// A file of `perf-irq stat record` or of `perf stat record`. It yields intervals, whole runs, or
/// intervals and then their summary: at least one, and one at a time.
pub struct StoredRun {
    pub setup: Setup,
    pub event_names: Vec<String>,
    first: Option<Measurement>,
    records: Records,
}

struct Records {
    path: PathBuf,
    reader: Reader,
    /// Only our own files have one.
    setup: Option<Setup>,
    perfs: foreign::Rounds,
}

impl StoredRun {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let reader = Reader::open(path).map_err(|error| refuse(path, error))?;
        let mut records = Records { path: path.into(), reader, setup: None, perfs: <_>::default() };
        let first = records.next_measurement()?;
        let first = first.ok_or_else(|| {
            refuse(path, "it holds no counts; `perf-irq stat record` stores some")
        })?;
        let perfs = || records.perfs.setup(records.reader.header(), &first);
        Ok(Self {
            setup: records.setup.clone().unwrap_or_else(perfs),
            event_names: first.snapshot.events.iter().map(|event| event.name.clone()).collect(),
            first: Some(first),
            records,
        })
    }

    /// At the end it prints the file's warnings.
    pub fn next_measurement(&mut self) -> anyhow::Result<Option<Measurement>> {
        self.first.take().map_or_else(|| self.records.next_measurement(), |first| Ok(Some(first)))
    }
}

impl Records {
    fn next_measurement(&mut self) -> anyhow::Result<Option<Measurement>> {
        let path = &self.path;
        let damaged = |error| refuse(path, format_args!("the stored run is damaged: {error}"));
        while let Some(item) = self.reader.next_record().map_err(|error| refuse(path, error))? {
            match item.record {
                Record::Note { tag: SETUP_NOTE, bytes } => {
                    self.setup = Some(serde_json::from_slice(bytes).map_err(damaged)?);
                }
                Record::Note { tag: MEASUREMENT_NOTE, bytes } if self.setup.is_some() => {
                    return serde_json::from_slice(bytes).map(Some).map_err(damaged);
                }
                Record::Sample(_) => {
                    let why = "it holds samples and not counts; use `perf-irq report`";
                    return Err(refuse(path, why));
                }
                _ if self.setup.is_some() => {}
                _ => {
                    if let Some(measurement) = self.perfs.add(&item) {
                        return Ok(Some(measurement));
                    }
                }
            }
        }
        for warning in self.reader.warnings() {
            exit::warn(format_args!("{}: {warning}", path.display()));
        }
        Ok(None)
    }
}

/// What a stored run's counts leave out, for a reader that takes them from perf's records.
#[derive(Default)]
pub struct Caveats(WholeRuns);

impl Caveats {
    pub fn add(&mut self, record: &Record<'_>) {
        if let Record::Note { tag: MEASUREMENT_NOTE, bytes } = record
            && let Ok(measurement) = serde_json::from_slice(bytes)
        {
            self.0.add(measurement);
        }
    }

    pub fn finish(self) -> Vec<String> {
        let whole = Measurement::join(&self.0.finish());
        whole.iter().flat_map(|whole| whole.snapshot.caveats()).map(|it| it.message).collect()
    }
}

fn refuse(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    exit::usage(format_args!("{}: {why}", path.display()))
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
