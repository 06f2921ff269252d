use std::time::SystemTime;

use serde::Serialize;

use crate::{Histogram, Provenance, Share, Source, Warning};

/// What one source took.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SourceRow {
    /// The interrupt, the task, or what is unexplained.
    #[serde(flatten)]
    pub source: Source,
    /// The CPU, with [`NoiseBuilder::per_cpu`](super::NoiseBuilder::per_cpu).
    pub cpu: Option<u32>,
    /// An interrupt's calls within gaps, a task's turns on the CPU, or the gaps that have an
    /// unexplained part.
    pub hits: u64,
    /// Its own time, as `stat` would show it.
    pub own_ns: Option<u64>,
    /// The time that the loop lost to it.
    pub lost_ns: u64,
    /// The most that one hit took.
    pub max_ns: Option<u64>,
    /// How much of `lost_ns` is the cost of our probes.
    pub probe_ns: Option<u64>,
}

/// One time that the loop did not run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The wall-clock time at which it began.
    #[serde(with = "humantime_serde")]
    pub at: Option<SystemTime>,
    /// The same on `CLOCK_MONOTONIC`.
    pub start_ns: u64,
    /// The CPU.
    pub cpu: u32,
    /// Its length.
    pub lost_ns: u64,
    /// Whether records of its time were lost, so that it is not explained.
    pub incomplete: bool,
    /// What took it. They add up to its length.
    pub parts: Vec<Share>,
}

/// The gaps of one CPU's loop. The figures are those of a [`NoiseReport`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CpuGaps {
    /// The CPU.
    pub cpu: u32,
    /// The time for which its loop looked.
    pub measured_ns: u64,
    /// The number of gaps.
    pub gaps: u64,
    /// Their sum.
    pub lost_ns: u64,
    /// The longest, if there was any.
    pub max_ns: Option<u64>,
    /// Their 99th percentile.
    pub p99_ns: Option<u64>,
}

/// What the loops have lost so far, on all their CPUs together.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct NoiseReport {
    /// The version of its JSON: 1.
    pub(crate) schema: u32,
    /// The wall-clock time at which the loops began.
    #[serde(with = "humantime_serde")]
    pub started_at: Option<SystemTime>,
    /// Where it was measured: the `host`, its `kernel` release, and the `command`'s words.
    pub origin: Provenance,
    /// The time since it began.
    pub elapsed_ns: u64,
    /// The CPUs.
    pub cpus: Vec<u32>,
    /// The sum of the times for which each loop looked.
    pub measured_ns: u64,
    /// The shortest gap that is looked for.
    pub threshold_ns: u64,
    /// The number of gaps.
    pub gaps: u64,
    /// Their sum, which is also that of the rows.
    pub lost_ns: u64,
    /// The longest, if there was any.
    pub max_ns: Option<u64>,
    /// Their 99th percentile.
    pub p99_ns: Option<u64>,
    /// How much of `lost_ns` is the cost of our probes on interrupts.
    pub probe_ns: u64,
    /// As in [`Snapshot`](crate::Snapshot::steal_ns).
    pub steal_ns: Option<u64>,
    /// The NMIs that /proc counted, where it counts them.
    pub nmis: Option<u64>,
    /// Each CPU's own figures, with [`NoiseBuilder::per_cpu`](super::NoiseBuilder::per_cpu).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub per_cpu: Vec<CpuGaps>,
    /// Costliest first.
    pub rows: Vec<SourceRow>,
    /// The longest gaps, longest first.
    pub worst: Vec<Gap>,
    /// The lengths of the gaps.
    pub histogram: Histogram,
    /// What a reader must know before trusting the rows.
    #[serde(flatten, with = "crate::model::warnings_json")]
    pub warnings: Vec<Warning>,
    /// Those of the warnings that concern only how the gaps are explained.
    #[serde(skip)]
    pub(super) of_probes: Vec<Warning>,
}

impl NoiseReport {
    /// The time that a row's `lost_ns` is a share of: its own CPU's, if it has one.
    pub(crate) fn measured_ns_of(&self, row: &SourceRow) -> u64 {
        let own = self.per_cpu.iter().find(|it| Some(it.cpu) == row.cpu);
        own.map_or(self.measured_ns, |it| it.measured_ns)
    }
}
