//! What this process may do.

use perf_core::internal::symbols::KallsymsLine;
use rustix::thread::CapabilitySet;

use super::finding::{Finding, Status, read};

/// `CAP_SYS_ADMIN` stands in for the capabilities that were split off from it.
fn may(capability: CapabilitySet) -> bool {
    let held = rustix::thread::capabilities(None);
    held.is_ok_and(|held| held.effective.intersects(capability | CapabilitySet::SYS_ADMIN))
}

/// How to get a capability. sudo is no help to root.
fn gain(capability: &str) -> String {
    if rustix::process::geteuid().is_root() {
        format!("grant {capability}")
    } else {
        "use sudo".into()
    }
}

pub fn capabilities() -> Finding {
    let needed = [(CapabilitySet::BPF, "CAP_BPF"), (CapabilitySet::PERFMON, "CAP_PERFMON")];
    let missing: Vec<&str> =
        needed.iter().filter(|(c, _)| !may(*c)).map(|(_, name)| *name).collect();
    let is_root = rustix::process::geteuid().is_root();
    let owns_the_kernel = read("/proc/self/uid_map")
        .is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]));
    match (missing.join(" or "), is_root) {
        _ if !owns_the_kernel => Finding::failed(
            "this is a user namespace, whose capabilities don't reach BPF or perf events",
            "run on the host, or in a container without a user namespace",
        ),
        (missing, true) if missing.is_empty() => Finding::ok("root"),
        (missing, false) if missing.is_empty() => Finding::ok("CAP_BPF and CAP_PERFMON"),
        (missing, true) => Finding::failed(
            format_args!("root, but without {missing}"),
            "start the container with --cap-add BPF --cap-add PERFMON",
        ),
        (missing, false) => Finding::failed(
            format_args!("not root, and without {missing}"),
            "use sudo, or run `sudo setcap cap_bpf,cap_perfmon+ep $(command -v perf-irq)`",
        ),
    }
}

pub fn paranoid() -> Finding {
    let level = read("/proc/sys/kernel/perf_event_paranoid").and_then(|level| level.parse().ok());
    let Some(level): Option<i32> = level else {
        return Finding::failed(
            "the kernel has no perf events",
            "boot a kernel built with CONFIG_PERF_EVENTS=y",
        );
    };
    let allowed = match level {
        _ if may(CapabilitySet::SYS_ADMIN) => None,
        // Only Debian's and Ubuntu's kernels treat levels above 2 as stricter than 2.
        3.. if !can_count_itself() => Some("no event can be opened, even with CAP_PERFMON"),
        _ if may(CapabilitySet::PERFMON) => None,
        2.. => Some("only your own processes can be counted, in user mode"),
        1 => Some("only your own processes can be counted"),
        _ => None,
    };
    let enough = if may(CapabilitySet::PERFMON) { 2 } else { 0 };
    match allowed {
        None => {
            Finding::ok(format_args!("kernel.perf_event_paranoid is {level}, which is no obstacle"))
        }
        Some(allowed) => Finding::limited(
            format_args!("kernel.perf_event_paranoid is {level}: {allowed}"),
            format_args!(
                "{}, or set the sysctl kernel.perf_event_paranoid={enough}",
                gain("CAP_SYS_ADMIN")
            ),
        ),
    }
}

fn can_count_itself() -> bool {
    perf_core::Region::new("task-clock:u").is_ok()
}

pub fn lockdown() -> Finding {
    let modes = read("/sys/kernel/security/lockdown").unwrap_or_default();
    match modes.split(['[', ']']).nth(1) {
        Some("confidentiality") => Finding::failed(
            "confidentiality, which forbids BPF to read kernel memory",
            "boot with lockdown=integrity",
        ),
        Some(mode) => Finding::ok(format_args!("{mode}, which is no obstacle")),
        None => Finding::ok("none that can be seen"),
    }
}

/// It looks without mounting, since a check should change nothing.
pub fn tracefs() -> Finding {
    let is_readable = |dir: &&str| std::fs::read_dir(format!("{dir}/events")).is_ok();
    let readable =
        ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"].into_iter().find(is_readable);
    let exists = read("/proc/filesystems").is_some_and(|kinds| kinds.contains("tracefs"));
    match readable {
        Some(dir) => Finding::ok(format_args!("tracepoints can be read in {dir}")),
        None if !exists => Finding::limited(
            "the kernel has no tracefs, so tracepoints can't be counted as events",
            "boot a kernel built with CONFIG_EVENT_TRACING=y",
        ),
        None if may(CapabilitySet::SYS_ADMIN) => {
            Finding::ok("it will be mounted when it is needed")
        }
        None => Finding::limited(
            "it can't be read, so tracepoints can't be counted as events",
            format_args!("{}, or mount /sys/kernel/tracing with mode=755", gain("CAP_SYS_ADMIN")),
        ),
    }
}

pub fn symbols() -> Finding {
    let Some(text) = read("/proc/kallsyms") else {
        return Finding::limited(
            "there is no /proc/kallsyms, so kernel functions have no names",
            "boot a kernel built with CONFIG_KALLSYMS=y",
        );
    };
    let first = text.lines().filter_map(KallsymsLine::parse).find(KallsymsLine::is_function);
    match first.map(|function| function.address != 0) {
        Some(true) => Finding::ok("/proc/kallsyms shows the addresses of functions"),
        Some(false) => Finding::limited(
            "/proc/kallsyms hides its addresses, so kernel functions have no names",
            "run it with CAP_SYSLOG, which root has, and keep kernel.kptr_restrict below 2",
        ),
        None => Finding::new(Status::Unknown, "/proc/kallsyms lists no function"),
    }
}
