//! The eBPF back end.
//!
//! [`load`] turns the request into settings for this [`host`], and attaches the programs. [`rows`] reads
//! their totals, and [`calls`] their rings. [`cost`] takes the probe's cost off both, and [`checks`] compares
//! them with /proc. The [`meter`] makes snapshots of all that; the [`gate`] uses the programs to filter samples.
//! On a kernel without BTF, a [`survey`] finds the offsets that the programs need.

mod calls;
mod checks;
mod cost;
mod gate;
mod host;
mod load;
mod made_up;
mod meter;
mod rows;
mod survey;
mod watcher;

pub(crate) use calls::wakeups::{Lateness, Wakeups, is_ours};
pub(crate) use gate::Gate;
pub use host::btf::fuzz_btf;
pub(crate) use host::cgroups::{cgroup_paths, has_been_throttled, quota_holder};
pub use host::detached_btf::{has_btf, use_btf};
pub use host::facts::KernelFacts;
pub use host::kernel::pid_namespace;
pub use host::offsets::OffsetSource;
pub(crate) use host::symbols::kernel_functions;
pub(crate) use host::tasks::run_time_ns;
pub(crate) use load::memory::check_start as check_memory;
pub use made_up::made_up_snapshot;
pub(crate) use meter::{Meter, Purpose, WINDOW_PERIOD};
use rustix::thread::CapabilitySet;
pub(crate) use watcher::Watcher;
pub use watcher::listen_to_uevents;

use super::{Request, Running};
use crate::Error;

pub(crate) fn start(request: &Request, purpose: Purpose) -> Result<Running, Error> {
    let meter = Meter::start(request, purpose)?;
    let settings = meter.probe.plan.settings;
    let needs =
        if settings.events == 0 { CapabilitySet::empty() } else { rights_to_open_counters() };
    Running::watched(meter, request.cpus.clone(), needs, Meter::maintain)
}

/// Why no request can have the programs on this kernel, whatever its rights and its memory.
pub(crate) fn why_absent() -> Option<Error> {
    let without_the_call =
        || host::kernel::gives_running_times().err().filter(|it| it.errno() == Some(libc::ENOSYS));
    host::kernel::check_architecture()
        .err()
        .or_else(without_the_call)
        .or_else(host::features::missing)
}

fn rights_to_open_counters() -> CapabilitySet {
    let paranoia = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .ok()
        .and_then(|text| text.trim().parse::<i32>().ok());
    // Debian adds a level at which CAP_PERFMON is not enough.
    let admin = if paranoia > Some(2) { CapabilitySet::SYS_ADMIN } else { CapabilitySet::empty() };
    CapabilitySet::PERFMON | CapabilitySet::BPF | admin
}
