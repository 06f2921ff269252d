//! The ways of counting, behind one trait.

pub(crate) mod ebpf;
pub(crate) mod native;
mod outside;
pub(crate) mod proc;
pub(crate) mod unbound;

use std::time::Duration;

use perf_core::{CpuSet, EventList};

use crate::selection::Selector;
use crate::{Backend, Error, ErrorKind, EventInfo, Invocation, Snapshot, Split};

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
    pub raw: bool,
    pub latency: bool,
    pub event_histogram: Option<String>,
    pub trace: Option<Duration>,
    pub backend: Option<Backend>,
    /// Overrides the number of rows that each CPU has for handlers.
    pub table_rows: Option<u32>,
}

impl Request {
    pub fn splits_by(&self, split: Split) -> bool {
        self.splits.contains(&split)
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Span {
    /// Since the start, or the last reset.
    Total,
    /// Since the last read of this kind, or else as `Total`.
    Interval,
}

/// A back end that is counting. Dropping it stops it.
pub(crate) trait Engine: Send {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error>;

    /// Forgets all that was counted so far.
    fn reset(&mut self) -> Result<(), Error>;

    fn invocations(&mut self) -> Result<Vec<Invocation>, Error> {
        Ok(Vec::new())
    }

    /// Whether, by the last read, hotplug had left a CPU without counters.
    fn misses_a_cpu(&self) -> bool {
        false
    }

    fn set_slower_than(&mut self, _threshold: Duration) {}

    /// Leaves the back end's own threads only the rights that they still need.
    fn drop_privileges(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

pub(crate) fn start(request: &Request) -> Result<Box<dyn Engine>, Error> {
    match (request.scope, request.backend) {
        (_, Some(Backend::Proc)) => proc::start(request),
        (Scope::Unbound, _) => unbound::start(request),
        (_, Some(Backend::Native)) => native::start(request),
        (Scope::Outside, _) => outside::start(request),
        (Scope::Contexts, Some(_)) => ebpf::start(request, ebpf::Purpose::Report),
        (Scope::Contexts, None) => start_either(request),
    }
}

fn start_either(request: &Request) -> Result<Box<dyn Engine>, Error> {
    if native::can_serve(request) && native::is_present() {
        return native::start(request);
    }
    ebpf::start(request, ebpf::Purpose::Report).or_else(|error| {
        match error.kind() == ErrorKind::Machine && native::is_present() {
            true => native::start(request),
            false => Err(error),
        }
    })
}
