//! What a run yields. Stored runs hold these as JSON, so fields may be added but never changed.

use perf_core::formula::Recipe;
use perf_irq::{Snapshot, Split};
use serde::{Deserialize, Serialize};

/// What is fixed before a run starts.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// What follows `Performance counter stats for`.
    pub title: String,

    /// The splits other than by CPU.
    pub by: Vec<Split>,
    pub aggregation: Aggregation,
    /// Empty unless the rows were measured per CPU.
    pub places: Vec<Place>,
    pub interval_ns: Option<u64>,
    pub latency: bool,
    pub histogram: Option<HistogramOf>,
    pub formulas: Recipe,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Aggregation {
    #[default]
    Global,
    Cpu,
    Core,
    Socket,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HistogramOf {
    Time,
    Event(String),
}

/// Where a CPU sits.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    pub cpu: u32,
    /// Socket, die and core; unknown for a CPU that is offline.
    pub position: Option<[u32; 3]>,
}

impl Place {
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

/// One whole run, or one interval.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Measurement {
    pub snapshot: Snapshot,
    /// When the interval ended, since counting began; `None` for a whole run.
    pub end_ns: Option<u64>,
    /// The workload's CPU time in user mode and in the kernel.
    pub workload_ns: Option<[u64; 2]>,
    pub findings: Vec<String>,
}

impl Measurement {
    /// Parts one after the other, as one run. Its rows repeat; a report adds them up.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut parts = parts.into_iter();
        let mut whole = parts.next()?.snapshot.clone();
        parts.for_each(|part| whole.append(&part.snapshot));
        Some(Self { snapshot: whole, ..Self::default() })
    }
}
