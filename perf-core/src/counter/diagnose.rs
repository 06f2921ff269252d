//! From the errno of a failed open to its cause and fix.

use std::{fmt, io};

use rustix::thread::{CapabilitySet, capabilities};

use super::OpenOptions;
use crate::error::reason;
use crate::{Attr, CpuSet, Error, ErrorKind, Event, Root};

/// Why an event could not be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenErrorKind {
    /// This machine, or this CPU, has no such event. perf prints `<not supported>` and goes on.
    NotSupported,
    /// The CPU is offline.
    CpuOffline,
    /// The task has exited, or never was.
    NoSuchTask,
    /// The process lacks the rights.
    Permission,
    /// The limit on open files is reached and can't be raised.
    TooManyFiles,
    /// The event opens alone, but not in this group.
    Group,
    /// The kernel refused the tracepoint's filter.
    Filter,
    /// Anything else.
    Other,
}

/// A failed open. The message names the event, the cause and, where there is one, the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct OpenError {
    kind: OpenErrorKind,
    errno: Option<i32>,
    message: String,
}

impl OpenError {
    /// The cause.
    pub fn kind(&self) -> OpenErrorKind {
        self.kind
    }

    /// What the kernel answered, if it was asked.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.errno
    }

    pub(super) fn new(kind: OpenErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, errno: None, message: message.to_string() }
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        let kind = match error.kind {
            OpenErrorKind::Permission => ErrorKind::Permission,
            OpenErrorKind::NoSuchTask | OpenErrorKind::Filter => ErrorKind::Usage,
            _ => ErrorKind::Machine,
        };
        Self::new(kind, &error.message).with_source(error)
    }
}

pub(super) fn failure(
    options: &OpenOptions<'_>,
    name: &str,
    pmu: Option<&str>,
    attr: &Attr,
    error: &io::Error,
) -> OpenError {
    use OpenErrorKind::*;
    let errno = error.raw_os_error();
    let place = options.place();
    let opens_alone = || options.leader(None).try_open(*attr).is_ok();
    let (kind, why) = match errno.unwrap_or(0) {
        libc::EACCES | libc::EPERM => (Permission, missing_rights(options, attr)),
        libc::ESRCH => (NoSuchTask, format!("there is no task {}", options.task.unwrap_or(0))),
        libc::EMFILE | libc::ENFILE => (
            TooManyFiles,
            "too many open files, as each event needs one for each CPU or thread; raise the limit \
             with `ulimit -n`, or choose fewer events or CPUs"
                .to_owned(),
        ),
        libc::ENODEV | libc::EINVAL | libc::ENXIO if options.cpu.is_some_and(is_offline) => {
            (CpuOffline, "that CPU is not online".to_owned())
        }
        libc::EINVAL | libc::ENOSPC | libc::E2BIG if options.leader.is_some() && opens_alone() => {
            (Group, group_conflict(options.leader.and_then(|leader| leader.pmu.as_deref()), pmu))
        }
        libc::ENOSPC if attr.type_ == Attr::TYPE_BREAKPOINT => {
            (Other, "every hardware breakpoint is in use; watch fewer addresses".to_owned())
        }
        libc::EBUSY => (Other, "another program holds the PMU for itself; stop it".to_owned()),
        libc::ENOSYS => (NotSupported, "the kernel lacks CONFIG_PERF_EVENTS".to_owned()),
        libc::ENOENT
        | libc::EINVAL
        | libc::EOPNOTSUPP
        | libc::ENODEV
        | libc::ENXIO
        | libc::E2BIG => (NotSupported, unsupported(attr).to_owned()),
        _ => (Other, reason(error)),
    };
    OpenError { kind, errno, message: format!("cannot open {name}{place}: {why}") }
}

pub(super) fn filter(event: &Event, filter: &str, error: &io::Error) -> OpenError {
    let fields = match event.tracepoint_fields().join(", ") {
        fields if fields.is_empty() => fields,
        fields => format!("; its fields are {fields}"),
    };
    let message = format!(
        "the kernel refused the filter '{}' for {} ({}){fields}",
        filter.escape_debug(),
        event.name(),
        reason(error)
    );
    OpenError { kind: OpenErrorKind::Filter, errno: error.raw_os_error(), message }
}

fn is_offline(cpu: u32) -> bool {
    CpuSet::online(&Root::host()).is_ok_and(|online| !online.contains(cpu))
}

fn sysctl(name: &str) -> Option<i32> {
    Root::host().read(format!("/proc/sys/kernel/{name}")).ok()?.parse().ok()
}

fn unsupported(attr: &Attr) -> &'static str {
    match attr.type_ {
        Attr::TYPE_BREAKPOINT => {
            "this CPU can't watch that address, length and access; the address must be a multiple \
             of the length, and x86 has rw but no r"
        }
        _ if attr.precise_ip > 0 => "it is not supported here, or not that precisely; try fewer :p",
        _ => "it is not supported here",
    }
}

fn missing_rights(options: &OpenOptions<'_>, attr: &Attr) -> String {
    let (needed, what) = match options.task {
        None => (0, "counting a whole CPU"),
        Some(_) if !attr.exclude_kernel => (1, "counting in the kernel"),
        Some(_) => (2, "any counting"),
    };
    let has_perfmon =
        capabilities(None).is_ok_and(|held| held.effective.contains(CapabilitySet::PERFMON));
    match sysctl("perf_event_paranoid") {
        _ if rustix::process::geteuid().is_root() => "permission denied even to root; a container \
            needs CAP_PERFMON and a seccomp profile that allows perf_event_open, and a security \
            module may forbid it too"
            .to_owned(),
        // Debian and Ubuntu add levels above 2, at which CAP_PERFMON is not enough.
        Some(level @ 3..) if has_perfmon => format!(
            "kernel.perf_event_paranoid is {level}, and CAP_PERFMON needs 2 or less; run as root, \
             or run `sudo sysctl kernel.perf_event_paranoid=2`"
        ),
        Some(level) if level > needed && !has_perfmon => format!(
            "kernel.perf_event_paranoid is {level}, and {what} needs {needed} or less; run as root, \
             {}or run `sudo sysctl kernel.perf_event_paranoid={needed}`",
            if level > 2 { "" } else { "grant CAP_PERFMON, " }
        ),
        _ => "permission denied; another user's task and some events need root or CAP_PERFMON"
            .to_owned(),
    }
}

fn group_conflict(leader_pmu: Option<&str>, pmu: Option<&str>) -> String {
    match leader_pmu.zip(pmu) {
        Some((leader, member)) if leader != member => mixed_pmus(leader, member),
        _ => format!(
            "its group needs more counters than the PMU has; split the group, or add :W to let it \
             fall apart{}",
            watchdog_note().map(|note| format!(". Also, {note}")).unwrap_or_default()
        ),
    }
}

pub(super) fn mixed_pmus(one: &str, other: &str) -> String {
    format!("its group mixes the PMUs {one} and {other}, and a group must lie on one; split it")
}

/// Says so if the NMI watchdog is keeping a hardware counter.
pub fn watchdog_note() -> Option<&'static str> {
    (sysctl("nmi_watchdog")? > 0).then_some(
        "the NMI watchdog holds one counter; free it with `sudo sysctl kernel.nmi_watchdog=0`",
    )
}
