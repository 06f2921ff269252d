use std::time::SystemTime;

use serde::Serialize;

use crate::analysis::{Budget, Limit};
use crate::{Error, Histogram, Provenance, Share, Source, Warning};

/// What one source took.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The interrupt, the task, or what is unexplained.
    #[serde(flatten)]
    pub source: Source,
    /// The CPU, with [`Options::per_cpu`](super::Options::per_cpu).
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
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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

/// What the loops have lost so far, on all their CPUs together.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of its JSON: 1.
    pub schema: u32,
    /// The wall-clock time at which the loops began.
    #[serde(with = "humantime_serde")]
    pub started_at: Option<SystemTime>,
    /// Where it was measured.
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
    /// Costliest first.
    pub rows: Vec<Row>,
    /// The longest gaps, longest first.
    pub worst: Vec<Gap>,
    /// The lengths of the gaps.
    pub histogram: Histogram,
    /// What a reader must know before trusting the rows.
    #[serde(flatten, serialize_with = "crate::delay::both_spellings")]
    pub warnings: Vec<Warning>,
    /// A loop stopped early.
    #[serde(skip)]
    pub(super) was_cut_short: bool,
}

impl Report {
    /// The limits that the gaps went over, each with what was measured. `Max` and `P99` are on a
    /// gap's length, `CpuShare` is on the share of the time that was lost, and `Calls` is on the
    /// number of gaps. It fails if none was broken, and some gaps were not seen or could not be.
    pub fn breaches(&self, budget: &Budget) -> Result<Vec<(Limit, f64)>, Error> {
        let measure = |limit: &Limit| match limit {
            Limit::Max(_) => self.max_ns.unwrap_or(0) as f64,
            Limit::P99(_) => self.p99_ns.unwrap_or(0) as f64,
            Limit::CpuShare(_) => self.lost_ns as f64 / self.measured_ns.max(1) as f64,
            Limit::Calls(_) => self.gaps as f64,
        };
        let limits = budget.limits()?;
        let measured = limits.iter().map(|limit| (*limit, measure(limit)));
        let breaches: Vec<_> =
            measured.filter(|(limit, measured)| *measured > limit.allowed()).collect();
        let is_too_fine = |limit: &Limit| matches!(limit, Limit::Max(time) | Limit::P99(time) if time.as_nanos() < self.threshold_ns.into());
        let why = if !breaches.is_empty() {
            return Ok(breaches);
        } else if self.was_cut_short || self.measured_ns == 0 {
            "a CPU was not measured throughout"
        } else if self.histogram.count() != self.gaps {
            "some gaps came too fast to be kept; raise the threshold"
        } else if limits.iter().any(is_too_fine) {
            "a limit is below the threshold, so gaps that break it are not seen"
        } else {
            return Ok(breaches);
        };
        Err(Error::machine(format!("the budget is not proven: {why}")))
    }
}
