//! Real-time priority for a thread of ours. `rustix` has no call for it.
#![allow(unsafe_code)]

use std::io;

/// Puts the calling thread under `SCHED_FIFO`, or under `SCHED_OTHER` for 0.
pub(crate) fn set(priority: u32) -> io::Result<()> {
    let policy = if priority == 0 { libc::SCHED_OTHER } else { libc::SCHED_FIFO };
    let parameters: libc::c_int = priority as _;
    // SAFETY: the kernel's `struct sched_param` is one int, which it only reads.
    match unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const parameters) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
