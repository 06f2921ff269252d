//! Mounts that the machine never sees.
#![allow(unsafe_code)]

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::thread::{UnshareFlags, unshare_unsafe};

/// Runs `work` on a thread whose mounts end with it; `None` if we may not have such a thread.
pub(crate) fn with_own_mounts<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    let apart = || {
        // SAFETY: only unsharing descriptors is unsafe, and these flags leave them shared.
        unsafe { unshare_unsafe(UnshareFlags::FS | UnshareFlags::NEWNS) }.ok()?;
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).ok()?;
        Some(work())
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, apart).ok()?.join().ok()?
    })
}
