use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Deserialize;

use super::{Context, LongestPart, Victim};

/// One call of one context.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Invocation {
    /// The wall-clock time at which it began.
    #[serde(with = "humantime_serde")]
    pub at: Option<SystemTime>,
    /// When it began, on `CLOCK_MONOTONIC`.
    pub start_ns: u64,
    /// When it ended. The span includes whatever interrupted or preempted it.
    pub end_ns: u64,
    /// The CPU that it ended on.
    pub cpu: u32,
    /// The kind of context.
    pub context: Context,
    /// The line of a handler or thread.
    pub irq: Option<u32>,
    /// The action's index on its line.
    pub action: Option<u32>,
    /// The action, the vector's label or the softirq.
    pub name: Option<String>,
    /// Its own time, without the probe's cost.
    pub time_ns: u64,
    /// Its own time as measured.
    pub raw_time_ns: u64,
    /// What the hypervisor took from its CPU around it, if that can account for the call. It may
    /// then be a pause of the virtual CPU, and no work of its context.
    pub steal_ns: Option<u64>,
    /// Nanoseconds from raise or wake-up to run, when asked for and known.
    pub latency_ns: Option<u64>,
    /// Who was interrupted.
    pub victim: Victim,
    /// Each event's count; `None` for a counter that did not run throughout.
    pub events: Vec<Option<u64>>,
    /// Its longest part's `function`, `module`, `device` and `time_ns`, if calls are cut in parts.
    pub longest_part: Option<LongestPart>,
    /// Set by the session, so that the call can be printed without it.
    #[serde(skip)]
    pub(crate) columns: Option<Arc<CallColumns>>,
}

/// The optional columns that a session's calls have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallColumns {
    /// The [keys](super::Snapshot::event_keys) of the events.
    pub events: Vec<String>,
    /// Whether latency is measured.
    pub latency: bool,
    /// Whether calls are split into parts.
    pub longest_part: bool,
}

impl Invocation {
    /// A call that no session made has its events numbered from 0.
    pub(crate) fn columns(&self) -> Cow<'_, CallColumns> {
        match &self.columns {
            Some(columns) => Cow::Borrowed(columns),
            None => Cow::Owned(CallColumns {
                events: (0..self.events.len()).map(|index| index.to_string()).collect(),
                latency: self.latency_ns.is_some(),
                longest_part: self.longest_part.is_some(),
            }),
        }
    }
}
