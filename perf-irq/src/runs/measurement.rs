//! What a run yields. Stored runs hold these as JSON, so fields may be added but never changed.

use perf_core::formula::Recipe;
use perf_core::internal::sampling::Record;
use serde::{Deserialize, Serialize};

use crate::{Provenance, Snapshot, Split};

/// What is fixed before a run starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Setup {
    /// What was measured, in words that follow `Performance counter stats for`.
    pub title: String,
    /// The splits other than by CPU.
    pub by: Vec<Split>,
    /// Which CPUs share a line of a report.
    pub aggregation: Aggregation,
    /// Each `cpu` in rising order, with its `position`; empty unless the rows were measured per CPU.
    pub places: Vec<Place>,
    /// The length of an interval, if the run has intervals.
    pub interval_ns: Option<u64>,
    /// Whether latency was measured.
    pub latency: bool,
    /// The histogram that reports show.
    pub histogram: Option<HistogramOf>,
    /// The run's own formulas.
    pub formulas: Recipe,
    /// Where it was measured: the `host`, its `kernel` release, and the `command`'s words.
    pub origin: Provenance,
}

/// Which CPUs' rows are added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Aggregation {
    /// All of them.
    #[default]
    Global,
    /// None.
    Cpu,
    /// Those of one core.
    Core,
    /// Those of one socket.
    Socket,
}

/// What a histogram of calls is of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HistogramOf {
    /// Their time.
    Time,
    /// The event of this name.
    Event(String),
}

/// Where a CPU sits.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// Its number.
    pub cpu: u32,
    /// Its socket, die and core, if those are known.
    pub position: Option<[u32; 3]>,
}

impl Place {
    /// A CPU with its socket, die and core, if those are known.
    pub fn new(cpu: u32, position: Option<[u32; 3]>) -> Self {
        Self { cpu, position }
    }

    /// A CPU of this machine.
    pub fn read(cpu: u32) -> Self {
        let id = |name| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}_id");
            // Some machines say -1 for a level that they don't have.
            Some(std::fs::read_to_string(path).ok()?.trim().parse().unwrap_or(0))
        };
        let position = || Some([id("physical_package")?, id("die").unwrap_or(0), id("core")?]);
        Self { cpu, position: position() }
    }
}

impl Setup {
    /// Whether the rows were measured finely enough to be added up in this way.
    pub fn allows(&self, aggregation: Aggregation) -> bool {
        match aggregation {
            Aggregation::Global => true,
            Aggregation::Cpu => !self.places.is_empty(),
            _ => self.places.iter().any(|place| place.position.is_some()),
        }
    }
}

/// One whole run, or one interval.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Measurement {
    /// The results.
    #[serde(with = "Snapshot")]
    pub snapshot: Snapshot,
    /// When the interval ended, since counting began; `None` for a whole run.
    pub end_ns: Option<u64>,
    /// The workload's CPU time in user mode and in the kernel.
    pub workload_ns: Option<[u64; 2]>,
    /// The text of its [`findings`](crate::diagnosis::Monitor).
    pub findings: Vec<String>,
}

/// A whole run.
impl From<Snapshot> for Measurement {
    fn from(snapshot: Snapshot) -> Self {
        Self { snapshot, ..Self::default() }
    }
}

/// The measurement that a record of a stored run holds, if any.
pub fn measurement_in(record: &Record<'_>) -> Option<Measurement> {
    let Record::Note { tag: super::MEASUREMENT_NOTE, bytes } = record else { return None };
    serde_json::from_slice(bytes).ok()
}

/// The parts one after the other. Rows of one context are not yet added up.
pub(super) fn join(parts: &[Measurement]) -> Option<Snapshot> {
    let (first, rest) = parts.split_first()?;
    let mut whole = first.snapshot.clone();
    rest.iter().for_each(|part| whole.append(&part.snapshot));
    Some(whole)
}
