//! Tells the user what attaching did to CPUs that are meant to be left alone.
//!
//! The kernel switches a tracepoint on and off by patching its own code, and each step of that
//! sends every CPU an IPI. No tracer can avoid it. For x86, see
//! <https://elixir.bootlin.com/linux/v6.12/A/ident/text_poke_bp_batch>.

use std::fs;
use std::path::Path;

use crate::Setting::ProcBackend;
use perf_core::CpuSet;

use crate::backend::ebpf::host::vectors;
use crate::namespace::Interrupts;
use crate::{Warning, WarningKind, message};

pub(crate) fn isolated_cpus() -> CpuSet {
    let lists = [
        "/sys/devices/system/cpu/isolated",
        "/sys/devices/system/cpu/nohz_full",
        "/sys/fs/cgroup/cpuset.cpus.isolated",
    ];
    let read = |path| fs::read_to_string(path).ok()?.trim().parse::<CpuSet>().ok();
    lists.into_iter().filter_map(read).flat_map(|cpus| cpus.iter().collect::<Vec<_>>()).collect()
}

/// A note on the IPIs that attaching sent, given /proc/interrupts from before attaching.
pub(crate) fn note(isolated: &CpuSet, before: &Interrupts) -> Option<Warning> {
    let cpus = Some(isolated).filter(|cpus| !cpus.is_empty())?;
    let (now, label) = (Interrupts::read(Path::new("/")).ok()?, vectors::call_label(before));
    let calls = now.since(before).rows.into_iter().find(|row| row.label == label)?;
    let on_isolated = now.cpus.iter().zip(calls.counts).filter(|(cpu, _)| cpus.contains(**cpu));
    let ipis = on_isolated.map(|(_, count)| count).max()?;
    let message = message!(
        "attaching sent up to {ipis} IPIs to each isolated CPU ({cpus}), and detaching sends about as many; \
         they are in no row. {ProcBackend} sends none"
    );
    Some(Warning::new(WarningKind::IsolatedCpuInterrupted, message).about(cpus))
}
