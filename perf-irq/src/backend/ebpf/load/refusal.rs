//! Explains why the kernel refused a map, a program or a link, and names the fix.

use std::error::Error as StdError;
use std::io;

use aya::programs::ProgramError;
use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

use super::sys::errno;
use crate::Setting::{Cpus, DebugLog};
use crate::backend::ebpf::host::features;
use crate::{Error, ErrorKind, message};

/// Explains a failed bpf(2) call.
pub(crate) fn refused(action: &str, error: impl StdError + Send + Sync + 'static) -> Error {
    let errno = errno(&error);
    let reason = errno
        .map_or_else(|| error.to_string(), |errno| io::Error::from_raw_os_error(errno).to_string());
    let fewer_cpus = message!("measure fewer CPUs ({Cpus}), or allow this cgroup more memory");
    let (kind, fix): (_, &dyn std::fmt::Display) = match errno {
        Some(libc::EINVAL) if let Some(missing) = features::missing() => return missing,
        Some(libc::EPERM) if may_lack_locked_memory() => (
            ErrorKind::Permission,
            &"we have CAP_BPF and CAP_PERFMON, so a container or a security policy forbids BPF, or before Linux 5.11 locked memory is short: run it on the host, or after `ulimit -l unlimited`",
        ),
        Some(libc::EPERM | libc::EACCES) if rustix::process::geteuid().is_root() => (
            ErrorKind::Permission,
            &"even root needs CAP_BPF and CAP_PERFMON, and a container or a security policy can forbid BPF: see `perf-irq doctor`",
        ),
        Some(libc::EPERM | libc::EACCES) => (
            ErrorKind::Permission,
            &"measuring interrupts needs root, or CAP_BPF and CAP_PERFMON: run it with sudo, or see `perf-irq doctor`",
        ),
        Some(libc::ENOSYS) => {
            (ErrorKind::Machine, &"boot a kernel built with CONFIG_BPF_SYSCALL=y")
        }
        Some(libc::EMFILE | libc::ENFILE) => {
            (ErrorKind::Machine, &"raise the limit on open files (`ulimit -n`)")
        }
        Some(libc::ENOMEM | libc::E2BIG) => (ErrorKind::Machine, &fewer_cpus),
        _ => (ErrorKind::Machine, &"see `perf-irq doctor`"),
    };
    Error::new(kind, message!("can't {action}: {reason}; {fix}")).with_source(error)
}

/// Whether we have the right to use BPF, and a limit on locked memory that we could not lift.
fn may_lack_locked_memory() -> bool {
    let rights = rustix::thread::capabilities(None);
    rights
        .is_ok_and(|rights| rights.effective.contains(CapabilitySet::BPF | CapabilitySet::PERFMON))
        && getrlimit(Resource::Memlock).current.is_some()
}

pub(crate) fn not_loaded(name: &str, error: ProgramError) -> Error {
    let (
        ProgramError::LoadError { io_error, verifier_log },
        Some(libc::EACCES | libc::EINVAL | libc::E2BIG),
    ) = (&error, errno(&error))
    else {
        return refused(&format!("load the BPF program {name}"), error);
    };
    if let Some(missing) = features::missing() {
        return missing;
    }
    let log = verifier_log.to_string();
    let lines: Vec<_> = log.lines().collect();
    log::debug!("the verifier on {name}:\n{}", lines[lines.len().saturating_sub(200)..].join("\n"));
    let reason = lines.iter().rev().find(|line| !line.starts_with("processed ")).unwrap_or(&"");
    let fix =
        message!("`perf-irq doctor` checks the kernel, and {DebugLog} shows the verifier's log");
    let message =
        message!("the kernel refused the BPF program {name}: {io_error}: {reason}; {fix}");
    Error::machine(message).with_source(error)
}
