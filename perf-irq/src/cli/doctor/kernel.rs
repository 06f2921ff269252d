//! What the kernel offers.

use perf_irq::internal::{KernelFacts, NativeAbi, OffsetSource};
use perf_irq::{Backend, ErrorKind, Session};

use super::finding::{Finding, Status, booted_with};

pub fn version(facts: &KernelFacts) -> Finding {
    if let Err(error) = &facts.version {
        return Finding::from_error(Status::Failed, error);
    }
    let system = rustix::system::uname();
    let threaded = match (facts.realtime, booted_with(|word| word == "threadirqs")) {
        (true, _) => ", PREEMPT_RT: handlers run in threads, so select them with --irq",
        (_, true) => ", threadirqs: handlers run in threads, so select them with --irq",
        _ => "",
    };
    let (release, machine) =
        (system.release().to_string_lossy(), system.machine().to_string_lossy());
    Finding::ok(format_args!("Linux {release} on {machine}{threaded}"))
}

pub fn btf(facts: &KernelFacts) -> Finding {
    match &facts.offsets {
        Ok(_) if let Some(error) = &facts.without_callbacks => {
            Finding::from_error(Status::Limited, error)
        }
        Ok(OffsetSource::Btf) => Finding::ok("it describes all that the BPF programs read"),
        Ok(OffsetSource::BtfFile) => Finding::ok("from a file, which fits this kernel"),
        Ok(OffsetSource::Survey) => Finding::limited(
            "none: all works but --by device, --by owner, and late's names for throttling",
            "name a file that has it with --btf, or build the kernel with CONFIG_DEBUG_INFO_BTF=y",
        ),
        Err(error) if error.kind() == ErrorKind::Permission => {
            Finding::new(Status::Unknown, "none, and doing without takes the rights to use BPF")
        }
        Err(error) => Finding::from_error(Status::Failed, error),
    }
}

pub fn helpers(facts: &KernelFacts) -> Finding {
    match &facts.running_times {
        Ok(true) => Finding::ok("BPF can read counters and their running times"),
        Ok(false) => Finding::limited(
            "no bpf_perf_event_read_value, so events that don't fit the PMU are not counted",
            "count fewer hardware events at once, or boot a kernel that has the helper",
        ),
        Err(error) if error.kind() == ErrorKind::Permission => {
            Finding::new(Status::Unknown, "this takes the rights to load a BPF program")
        }
        Err(error) => Finding::from_error(Status::Failed, error),
    }
}

pub fn clock(facts: &KernelFacts) -> Finding {
    match &facts.clock {
        None => Finding::ok("fine-grained, and quick to read"),
        Some(warning) => Finding::limited(
            warning,
            "choose a better one, if /sys/devices/system/clocksource lists any",
        ),
    }
}

pub fn splits(facts: &KernelFacts) -> Finding {
    match facts.missing_parts.as_deref() {
        None => Finding::new(Status::Unknown, "this takes the kernel's BTF"),
        Some([]) => Finding::ok("--by callback and --by device have all their tracepoints"),
        Some(missing) => Finding::limited(
            format_args!("--by callback or --by device can't tell apart {}", missing.join(", ")),
            "boot Linux 6.5 or later",
        ),
    }
}

/// It probes a system call that does next to nothing.
pub fn functions(facts: &KernelFacts, can_measure: bool) -> Finding {
    const FIX: &str = "boot a kernel built with CONFIG_KPROBE_EVENTS=y";
    if !can_measure {
        return Finding::new(Status::Unknown, "this takes a working session");
    }
    let builder = Session::builder().no_events().backend(Backend::Ebpf).softirq("HI");
    let snapshot = builder.inside("*sys_sched_get_priority_max").start();
    let snapshot = match snapshot.and_then(|mut session| session.snapshot()) {
        Ok(snapshot) => snapshot,
        Err(error) => return Finding::from_error(Status::Limited, error),
    };
    let has_fentry = snapshot.warnings.iter().any(|it| it.subject.as_deref() == Some("fentry"));
    match (has_fentry, facts.kprobes) {
        (true, true) => Finding::ok("--inside uses fentry, and kprobes for modules"),
        (true, false) => Finding::limited("--inside uses fentry, and can't probe modules", FIX),
        (false, _) => Finding::ok("--inside uses kprobes"),
    }
}

pub fn native_abi() -> Finding {
    match NativeAbi::probe() {
        NativeAbi::Present => Finding::ok("present"),
        NativeAbi::Unknown(why) => Finding::from_error(Status::Unknown, why),
        _ => Finding::ok("absent, as on all mainline kernels; eBPF does its job"),
    }
}

/// The final check: it starts a real session and reads it.
pub fn measuring() -> Finding {
    let session = Session::builder().no_events().backend(Backend::Ebpf).start();
    match session.and_then(|mut session| session.snapshot()) {
        Ok(snapshot) => Finding::ok(match snapshot.probe {
            Some(probe) => {
                format!("it works; the probe adds about {} ns to each call", probe.pair_ns)
            }
            None => "it works".to_owned(),
        }),
        Err(_) if NativeAbi::probe() == NativeAbi::Present => Finding::ok(
            "through the native ABI alone: hardware events in handlers, no calls or time",
        ),
        Err(error) if error.kind() == ErrorKind::Permission => Finding::failed(
            "no permission to load the BPF programs",
            "see rights, paranoid and lockdown above; --unbound needs no BPF",
        ),
        Err(error) => Finding::from_error(Status::Failed, error),
    }
}
