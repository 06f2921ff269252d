//! The eBPF back end.
//!
//! [`load`] turns the request into settings for this [`host`], and attaches the programs. [`rows`] reads
//! their totals, and [`calls`] their rings. [`cost`] takes the probe's cost off both, and [`checks`] compares
//! them with /proc. The [`meter`] makes snapshots of all that; the [`gate`] uses the programs to filter samples.

mod calls;
mod checks;
mod cost;
mod gate;
mod host;
mod load;
mod made_up;
mod meter;
mod rows;
mod watcher;

use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(crate) use calls::wakeups::Wakeups;
pub(crate) use gate::Gate;
pub use host::btf::fuzz_btf;
pub use host::facts::KernelFacts;
pub use host::kernel::pid_namespace;
pub(crate) use host::symbols::kernel_functions;
pub use made_up::made_up_snapshot;
pub(crate) use meter::{Meter, Purpose, WINDOW_PERIOD};
use rustix::thread::CapabilitySet;
pub(crate) use watcher::Watcher;
pub use watcher::listen_to_uevents;

use super::engine::lock;
use super::{Engine, Request, Span};
use crate::{Error, Incident, Invocation, Snapshot};

struct Ebpf {
    watcher: Watcher,
    meter: Arc<Mutex<Meter>>,
}

pub(crate) fn start(request: &Request, purpose: Purpose) -> Result<Box<dyn Engine>, Error> {
    let meter = Meter::start(request, purpose)?;
    let settings = meter.probe.plan.settings;
    let meter = Arc::new(Mutex::new(meter));
    let shared = Arc::clone(&meter);
    let needs =
        if settings.events == 0 { CapabilitySet::empty() } else { rights_to_open_counters() };
    let watcher = Watcher::spawn(request.cpus.clone(), needs, move || lock(&shared).maintain())?;
    Ok(Box::new(Ebpf { watcher, meter }))
}

fn rights_to_open_counters() -> CapabilitySet {
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .ok()
        .and_then(|text| text.trim().parse::<i32>().ok());
    // Debian adds a level at which CAP_PERFMON is not enough.
    let admin = if paranoia > Some(2) { CapabilitySet::SYS_ADMIN } else { CapabilitySet::empty() };
    CapabilitySet::PERFMON | CapabilitySet::BPF | admin
}

impl Engine for Ebpf {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error> {
        lock(&self.meter).read(span)
    }

    fn reset(&mut self) -> Result<(), Error> {
        lock(&self.meter).reset()
    }

    fn invocations(&mut self) -> Result<Vec<Invocation>, Error> {
        Ok(lock(&self.meter).invocations())
    }

    fn lost_calls(&self) -> u64 {
        lock(&self.meter).lost_calls()
    }

    fn incidents(&mut self) -> Vec<Incident> {
        lock(&self.meter).incidents()
    }

    fn set_slower_than(&mut self, threshold: Duration) {
        lock(&self.meter).set_slower_than(threshold);
    }

    fn drop_privileges(&mut self) -> Result<(), Error> {
        lock(&self.meter).keep_symbols_readable();
        self.watcher.drop_privileges()
    }
}
