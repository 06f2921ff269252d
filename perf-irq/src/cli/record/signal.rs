//! SIGUSR2, which asks `--overwrite` for a dump.
#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

static REQUESTED: AtomicBool = AtomicBool::new(false);

extern "C" fn request(_: libc::c_int) {
    REQUESTED.store(true, Ordering::Relaxed);
}

pub fn catch_dump_requests() -> io::Result<()> {
    // SAFETY: the handler only stores to an atomic.
    match unsafe { libc::signal(libc::SIGUSR2, request as *const () as libc::sighandler_t) } {
        libc::SIG_ERR => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

pub fn take_dump_request() -> bool {
    REQUESTED.swap(false, Ordering::Relaxed)
}
