use std::time::SystemTime;

use serde::Serialize;

use crate::{Histogram, Provenance, Share, Task, Warning};

/// One late wake-up.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename = "late")]
#[non_exhaustive]
pub struct Wakeup {
    /// The version of its JSON: 1.
    pub(crate) schema: u32,
    /// The wall-clock time at which it was due.
    #[serde(with = "humantime_serde")]
    pub at: Option<SystemTime>,
    /// The same on `CLOCK_MONOTONIC`: its timer's time, or else that of the wake-up.
    pub due_ns: u64,
    /// Whether an hrtimer woke the task.
    pub timer: bool,
    /// The CPU on which it ran at last.
    pub cpu: u32,
    /// The task.
    pub task: Task,
    /// From when it was due until the task had the CPU.
    pub late_ns: u64,
    /// Whether some of it is unexplained because records were lost.
    pub incomplete: bool,
    /// What held it up, each once, in the order of their first appearance. They add up to `late_ns`.
    pub parts: Vec<Share>,
    /// A sentence on the largest part. Its wording may change, and its names come from outside.
    pub explanation: String,
}

/// All wake-ups so far, late or not.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename = "summary")]
#[non_exhaustive]
pub struct Summary {
    /// The version of its JSON: 1.
    pub(crate) schema: u32,
    /// The wall-clock time at which the run began.
    #[serde(with = "humantime_serde")]
    pub started_at: Option<SystemTime>,
    /// Where it was measured: the `host`, its `kernel` release, and the `command`'s words.
    pub origin: Provenance,
    /// The time since it began.
    pub elapsed_ns: u64,
    /// How many there were.
    pub wakeups: u64,
    /// Their mean lateness, if there were any.
    pub mean_ns: Option<u64>,
    /// The 99th percentile.
    pub p99_ns: Option<u64>,
    /// The greatest.
    pub max_ns: Option<u64>,
    /// Wake-ups that may have been late, and whose records were lost.
    pub lost: u64,
    /// As in [`Snapshot`](crate::Snapshot::steal_ns).
    pub steal_ns: Option<u64>,
    /// How late they were.
    pub histogram: Histogram,
    /// What a reader must know before trusting the results.
    #[serde(flatten, with = "crate::model::warnings_json")]
    pub warnings: Vec<Warning>,
}
