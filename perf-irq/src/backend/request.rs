//! What a back end is asked to measure.

use std::time::Duration;

use perf_core::internal::{NamedTargets, Target};
use perf_core::system::threads_of;
use perf_core::{CpuSet, EventList};

use crate::model::CallColumns;
use crate::{Backend, Error, EventInfo, Selector, Snapshot, Split};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Inside the selected interrupt contexts.
    #[default]
    Contexts,
    Outside,
    Unbound,
}

/// What a [`Builder`](crate::Builder) asked for, with its events parsed and its CPUs checked.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub scope: Scope,
    pub selectors: Selector,
    pub events: EventList,
    /// Nobody named the `events`, so a back end that has none may leave them out.
    pub has_default_events: bool,
    pub cpus: Option<CpuSet>,
    pub all_cpus: bool,
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub cgroups: Vec<String>,
    /// A child that is forked and held before its exec.
    pub workload: Option<u32>,
    /// The `pids` count only from their exec, as a workload's own counters do.
    pub from_exec: bool,
    pub splits: Vec<Split>,
    /// Lists of the kernel functions to measure inside the contexts.
    pub inside: Vec<String>,
    pub raw: bool,
    pub latency: bool,
    pub whole_calls: bool,
    /// How many rows the totals keep for what comes and goes.
    pub max_passing_rows: Option<usize>,
    pub event_histogram: Option<String>,
    pub trace: Option<Duration>,
    /// How much to keep on each side of a traced call, and the least time between two incidents.
    pub around: Option<Duration>,
    pub incident_spacing: Duration,
    /// Keep the moving window, even without `around`.
    pub window: bool,
    /// Time the waits of `pids`, `tids` and `cgroups`, which then don't limit the interrupts.
    pub lateness: bool,
    pub backend: Option<Backend>,
    /// /proc's counts won't do in place of the probes.
    pub needs_times: bool,
    /// Overrides the number of rows that each CPU has for handlers.
    pub table_rows: Option<u32>,
}

impl Request {
    pub fn target(&self) -> Target {
        Target::choose(NamedTargets {
            tasks: !self.pids.is_empty() || !self.tids.is_empty(),
            cgroups: !self.cgroups.is_empty(),
            cpus: self.all_cpus || self.cpus.is_some(),
            workload: self.workload,
        })
    }

    /// The threads that are named, and those that the named processes have now.
    pub fn threads(&self) -> Result<Vec<u32>, Error> {
        let mut threads = self.tids.clone();
        for pid in &self.pids {
            threads.extend(threads_of(*pid)?);
        }
        threads.sort_unstable();
        threads.dedup();
        Ok(threads)
    }

    pub fn splits_by(&self, split: Split) -> bool {
        self.splits.contains(&split)
    }

    pub fn call_columns(&self) -> CallColumns {
        CallColumns {
            events: Snapshot { events: self.event_infos(), ..Snapshot::default() }.event_keys(),
            latency: self.latency,
            longest_part: !self.inside.is_empty() || self.splits.iter().any(|it| it.makes_parts()),
        }
    }

    /// The value for [`Snapshot::events`].
    pub fn event_infos(&self) -> Vec<EventInfo> {
        let info = |event: &perf_core::Event| EventInfo {
            name: event.name().into(),
            scale: event.scale(),
            unit: event.unit().map(Into::into),
            filter: event.filter().map(Into::into),
        };
        self.events.events().map(info).collect()
    }
}
