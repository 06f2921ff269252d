use std::fmt;
use std::time::SystemTime;

use serde::Serialize;

use crate::{Context, Histogram, Provenance, Share, Source, Task, Warning};

/// What a wait is timed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Start {
    /// The time for which the hrtimer that woke the task was set.
    Timer,
    /// The first link in the chain of interrupts that woke it.
    Interrupt,
    /// The wake-up: a task woke it, or the chain is not known.
    Wakeup,
    /// When it lost its CPU while it was runnable.
    Preemption,
}

/// The first link in a chain of interrupts. Its texts come from outside: escape them for display.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FirstLink {
    /// A hardirq or a vector; or a softirq or a NAPI thread that no interrupt is known to have set off.
    pub context: Context,
    /// A handler's line.
    pub irq: Option<u32>,
    /// Its index on that line.
    pub action: Option<u32>,
    /// The handler, the vector, the softirq, or the NAPI thread's device.
    pub name: Option<String>,
    /// The network device whose packet woke the task at the end of the chain.
    pub device: Option<String>,
}

/// `hardirq 36 eth0-rx-1`, or `softirq NET_RX for veth0`.
impl fmt::Display for FirstLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.context)?;
        self.irq.iter().try_for_each(|irq| write!(f, " {irq}"))?;
        self.name.iter().try_for_each(|name| write!(f, " {name}"))?;
        let device = self.device.iter().filter(|_| self.device != self.name);
        device.into_iter().try_for_each(|device| write!(f, " for {device}"))
    }
}

/// What one source has added to the waits of a whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Culprit {
    /// The source.
    #[serde(flatten)]
    pub source: Source,
    /// The sum of its parts.
    pub ns: u64,
    /// How many waits it had a part in.
    pub waits: u64,
    /// Its largest part of one.
    pub max_ns: u64,
}

/// One wait: a time in which a task should have been running, and was not.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename = "late")]
#[non_exhaustive]
pub struct Wakeup {
    /// The version of its JSON: 1.
    pub(crate) schema: u32,
    /// The wall-clock time at which it was due.
    #[serde(with = "humantime_serde")]
    pub at: Option<SystemTime>,
    /// The same on `CLOCK_MONOTONIC`.
    pub due_ns: u64,
    /// What happened at that time.
    pub from: Start,
    /// With [`Start::Interrupt`]: which.
    pub interrupt: Option<FirstLink>,
    /// Whether an hrtimer woke the task.
    pub timer: bool,
    /// The CPU on which it ran at last, or for which it was still waiting.
    pub cpu: u32,
    /// The task.
    pub task: Task,
    /// From when it was due until the task had the CPU.
    pub late_ns: u64,
    /// Whether the task was still waiting when the run ended. `late_ns` goes up to then.
    pub unfinished: bool,
    /// Whether some of it is unexplained because records were lost.
    pub incomplete: bool,
    /// What held it up, each once, in the order of their first appearance. They add up to `late_ns`.
    pub parts: Vec<Share>,
    /// A sentence on the largest part. Its wording may change, and its names come from outside.
    pub explanation: String,
}

/// All waits so far, long or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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
    /// How many began with a wake-up.
    pub wakeups: u64,
    /// How many began with a preemption.
    pub preemptions: u64,
    /// How many of both kinds are not over. The figures have them up to now.
    pub unfinished: u64,
    /// The mean length of both kinds, if there were any.
    pub mean_ns: Option<u64>,
    /// The 99th percentile.
    pub p99_ns: Option<u64>,
    /// The greatest.
    pub max_ns: Option<u64>,
    /// Waits that may have been long, and whose records were lost.
    pub lost: u64,
    /// What held the tasks up, the one that caused the most first.
    pub culprits: Vec<Culprit>,
    /// The rest of the waits' sum: those below the threshold, and the shortest when there are many.
    pub unranked_ns: u64,
    /// As in [`Snapshot`](crate::Snapshot::steal_ns).
    pub steal_ns: Option<u64>,
    /// How late they were.
    pub histogram: Histogram,
    /// What a reader must know before trusting the results.
    #[serde(flatten, with = "crate::model::warnings_json")]
    pub warnings: Vec<Warning>,
    /// What [`Late::alert`](super::Late::alert) would give next. It is not in JSON.
    #[serde(skip)]
    pub last_alert: Option<Wakeup>,
    /// Those of the warnings that concern only how the waits are explained.
    #[serde(skip)]
    pub(super) of_parts: Vec<Warning>,
}
