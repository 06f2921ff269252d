//! The lines of the kernel's configuration that measuring takes.

use std::fs::{self, File};
use std::io;

use flate2::read::GzDecoder;
use perf_core::internal::Arch;
use perf_irq::{Backend, Session};

use super::finding::{Finding, Status};

/// The last can't be chosen: it follows from the others.
const NEEDED: [&str; 6] =
    ["BPF_SYSCALL", "PERF_EVENTS", "FTRACE", "KPROBES", "KPROBE_EVENTS", "BPF_EVENTS"];
/// Whoever builds a kernel anyway wants these too.
const WANTED: [&str; 2] = ["BPF_JIT", "DEBUG_INFO_BTF"];

pub fn check(can_measure: bool) -> Finding {
    if can_measure {
        return Finding::ok("it has what measuring takes");
    }
    let config = read();
    let forces_jit =
        config.as_deref().is_some_and(|it| it.contains("\nCONFIG_BPF_JIT_ALWAYS_ON=y"));
    if forces_jit && Arch::of_kernel() == Arch::Arm {
        return Finding::failed(
            "it has no BPF interpreter, and the JIT of 32-bit Arm can't compile our programs",
            "build the kernel without CONFIG_BPF_JIT_ALWAYS_ON; --backend proc counts calls as it is",
        );
    }
    let snapshot = Session::builder().no_events().start().and_then(|mut it| it.snapshot());
    judge(config.as_deref(), snapshot.is_ok_and(|it| it.backend == Backend::Proc))
}

fn read() -> Option<String> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let built_in =
        File::open("/proc/config.gz").and_then(|it| io::read_to_string(GzDecoder::new(it)));
    let config = built_in.or_else(|_| fs::read_to_string(format!("/boot/config-{release}")));
    config.ok().filter(|text| text.contains("CONFIG_"))
}

fn judge(config: Option<&str>, lacks_bpf: bool) -> Finding {
    const COUNTS_ONLY: &str = "so stat and top have only /proc's counts";
    let is_set = |name: &str| {
        let wanted = format!("CONFIG_{name}=y");
        config.is_some_and(|text| text.lines().any(|line| line.trim() == wanted))
    };
    let missing = NEEDED.iter().chain(&WANTED).filter(|name| !is_set(name));
    let lines: Vec<_> = missing.map(|name| format!("CONFIG_{name}=y")).collect();
    let lines = lines.join(" ");
    match (config.map(|_| is_set("BPF_EVENTS")), lacks_bpf) {
        (Some(false), _) => Finding::failed(
            format_args!("it has no BPF for tracing, {COUNTS_ONLY}"),
            format_args!("build the kernel with {lines}"),
        ),
        (Some(true), true) => Finding::failed(
            format_args!(
                "it has BPF for tracing, but that is too old or kept from us, {COUNTS_ONLY}"
            ),
            "see kernel and lockdown, or run it outside any container or seccomp filter",
        ),
        (Some(true), false) => Finding::ok("it has BPF for tracing"),
        (None, true) => Finding::failed(
            format_args!("it can't be read, and there is no BPF that will do, {COUNTS_ONLY}"),
            format_args!("build Linux 5.10 or later with {lines}"),
        ),
        (None, false) => {
            Finding::new(Status::Unknown, "it is neither in /proc/config.gz nor in /boot")
        }
    }
}
