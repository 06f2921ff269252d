//! Reads a stored run, one measurement at a time.

use std::fmt;
use std::path::{Path, PathBuf};

use perf_core::internal::data;
use perf_core::internal::sampling::Record;

use super::{MEASUREMENT_NOTE, Measurement, SETUP_NOTE, Setup, foreign};
use crate::{Error, Provenance};

/// A file of a [`Recorder`](super::Recorder) or of `perf stat record`. It yields intervals, whole
/// runs, or intervals and then their summary: at least one, and holds only one in memory.
///
/// ```no_run
/// for measurement in perf_irq::runs::Reader::open("perf.data")? {
///     let measurement = measurement?;
///     println!("{:?}: {} rows", measurement.end_ns, measurement.snapshot.rows.len());
/// }
/// # Ok::<(), perf_irq::Error>(())
/// ```
pub struct Reader {
    path: PathBuf,
    records: data::Reader,
    setup: Setup,
    /// Whether the file has our notes. Otherwise perf wrote it.
    has_notes: bool,
    rounds: foreign::Rounds,
    event_names: Vec<String>,
    first: Option<Measurement>,
    has_ended: bool,
}

impl Reader {
    /// Opens the file, and reads as far as its first measurement.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut reader = Self {
            path: path.into(),
            records: data::Reader::open(path).map_err(|error| unreadable(path, error))?,
            setup: Setup::default(),
            has_notes: false,
            rounds: foreign::Rounds::default(),
            event_names: Vec::new(),
            first: None,
            has_ended: false,
        };
        let first = reader.read()?.ok_or_else(|| {
            // The likeliest reason is that the file was cut short.
            let damage: String =
                reader.records.warnings().iter().map(|it| format!("{it}; ")).collect();
            refusal(path, damage + "it holds no counts; `perf-irq stat record` stores some")
        })?;
        if !reader.has_notes {
            reader.setup = reader.rounds.setup(reader.records.header(), &first);
        }
        if reader.setup.origin == Provenance::default() {
            reader.setup.origin = Provenance::of_file(reader.records.header());
        }
        reader.event_names = first.snapshot.events.iter().map(|event| event.name.clone()).collect();
        reader.first = Some(first);
        Ok(reader)
    }

    /// How the run was set up.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The events that it counted.
    pub fn event_names(&self) -> &[String] {
        &self.event_names
    }

    /// The damage that was found in the file so far, such as a missing end.
    pub fn warnings(&self) -> Vec<crate::Warning> {
        let named = |mut warning: crate::Warning| {
            warning.message = format!("{}: {warning}", self.path.display());
            warning
        };
        self.records.warnings().into_iter().map(named).collect()
    }

    fn read(&mut self) -> Result<Option<Measurement>, Error> {
        let path = &self.path;
        let damaged = |error: serde_json::Error| {
            refusal(path, format_args!("the stored run is damaged: {error}")).with_source(error)
        };
        while let Some(item) = self.records.next_record().map_err(|it| unreadable(path, it))? {
            match item.record {
                Record::Note { tag: SETUP_NOTE, bytes } => {
                    self.setup = serde_json::from_slice(bytes).map_err(damaged)?;
                    self.has_notes = true;
                }
                Record::Note { tag: MEASUREMENT_NOTE, bytes } if self.has_notes => {
                    return serde_json::from_slice(bytes).map(Some).map_err(damaged);
                }
                Record::Sample(_) => {
                    let why = "it holds samples and not counts; use `perf-irq report`";
                    return Err(refusal(path, why));
                }
                _ if self.has_notes => {}
                _ => {
                    if let Some(measurement) = self.rounds.add(&item) {
                        return Ok(Some(measurement));
                    }
                }
            }
        }
        Ok(None)
    }
}

/// It ends after an error.
impl Iterator for Reader {
    type Item = Result<Measurement, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        let next = self.first.take().map(Ok).or_else(|| self.read().transpose());
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("path", &self.path).finish_non_exhaustive()
    }
}

fn refusal(path: &Path, why: impl fmt::Display) -> Error {
    Error::usage(format_args!("{}: {why}", path.display()))
}

fn unreadable(path: &Path, cause: data::Error) -> Error {
    let error = refusal(path, &cause);
    match cause {
        data::Error::Io(cause) => error.with_source(cause),
        data::Error::Format(_) => error,
    }
}
