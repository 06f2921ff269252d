//! Questions to the running kernel: its kind, its helpers, our pid namespace.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Setting::Unbound;
use aya::programs::ProgramType;
use aya::sys::{BpfHelper, is_helper_supported};
use perf_ebpf::settings::Settings;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::backend::ebpf::load::refusal::refused;
use crate::{Error, message};

const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

pub(crate) fn check_architecture() -> Result<(), Error> {
    if cfg!(target_endian = "big") {
        return Err(Error::machine(message!(
            "the BPF programs need a little-endian machine; {Unbound} works anywhere"
        )));
    }
    Ok(())
}

pub(crate) fn is_realtime() -> bool {
    rustix::system::uname().version().to_string_lossy().contains("PREEMPT_RT")
        || Path::new("/sys/kernel/realtime").exists()
}

/// Raises RLIMIT_MEMLOCK as far as allowed. If that is too little, loading reports it.
pub(crate) fn lift_locked_memory_limit() {
    if setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None }).is_err() {
        let maximum = getrlimit(Resource::Memlock).maximum;
        let _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    }
}

/// Whether some lines are delivered as NMIs, on arm64.
pub(crate) fn has_pseudo_nmis() -> bool {
    let words = fs::read_to_string("/proc/cmdline").unwrap_or_default();
    let mut values =
        words.split_whitespace().filter_map(|word| word.strip_prefix("irqchip.gicv3_pseudo_nmi="));
    values.any(|value| value.starts_with(['1', 'y', 'Y']) || value == "on")
}

/// Whether programs can call `bpf_perf_event_read_value`. BTF lists it even where they can't.
pub(crate) fn gives_running_times() -> Result<bool, Error> {
    is_helper_supported(ProgramType::RawTracePoint, BpfHelper::BPF_FUNC_perf_event_read_value)
        .map_err(|error| refused("load a BPF program", error))
}

/// Our pid namespace, unless it is the initial one, whose ids BPF sees.
pub fn pid_namespace() -> Option<fs::Metadata> {
    fs::metadata("/proc/self/ns/pid").ok().filter(|it| it.ino() != INITIAL_PID_NAMESPACE)
}

pub(crate) fn read_pid_namespace(settings: &mut Settings) {
    if let Some(namespace) = pid_namespace() {
        let (major, minor) =
            (rustix::fs::major(namespace.dev()), rustix::fs::minor(namespace.dev()));
        // The helper compares the kernel's own encoding of a device number.
        settings.pid_namespace_device = u64::from(major) << 20 | u64::from(minor);
        settings.pid_namespace_inode = namespace.ino();
    }
}

/// In a namespace of our own, BPF can tell a task's id only if that is the task's namespace too.
pub(crate) fn check_same_namespace(id: u32) -> Result<(), Error> {
    // This file, unlike the namespace's own, can be read without the right to trace the task.
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    let depth = |status: &str| {
        status
            .lines()
            .find(|line| line.starts_with("NSpid:"))
            .map(|line| line.split_whitespace().count())
    };
    if depth(&status) > depth(&fs::read_to_string("/proc/self/status").unwrap_or_default()) {
        return Err(Error::machine(format!(
            "process {id} is in a pid namespace below ours, where it can't be told from others; run perf-irq on the host, or in that namespace"
        )));
    }
    Ok(())
}
