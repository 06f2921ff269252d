//! System calls that a thread makes just to pass through the kernel, such as a signal that it sends
//! to itself and never receives.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr;

/// By default it is ignored, and it does not queue.
const SIGNAL: libc::c_int = libc::SIGURG;

#[derive(Clone, Copy)]
pub(crate) struct SelfSignal {
    process: libc::pid_t,
    thread: libc::pid_t,
}

impl SelfSignal {
    /// Blocks the signal in the calling thread for good, so that no handler of the program runs.
    pub fn block() -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: the first call fills the set that the others read.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            libc::sigaddset(set.as_mut_ptr(), SIGNAL);
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), ptr::null_mut());
        }
        Self {
            process: std::process::id() as libc::pid_t,
            thread: rustix::thread::gettid().as_raw_pid(),
        }
    }

    pub fn send(self) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, self.process, self.thread, SIGNAL) };
    }
}

/// Few other programs make this call, and it changes nothing.
pub(crate) fn ask_priority_max() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_sched_get_priority_max, libc::SCHED_FIFO) };
}

/// Runs `work` while `stack` is the calling thread's stack for signal handlers.
pub(crate) fn with_stack<T>(stack: &mut [u8], work: impl FnOnce() -> T) -> Option<T> {
    let new = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
    let mut old = MaybeUninit::uninit();
    // SAFETY: `stack` outlives its use, and the first call fills what the second reads.
    unsafe {
        (libc::sigaltstack(&new, old.as_mut_ptr()) == 0).then(|| {
            let result = work();
            libc::sigaltstack(old.as_ptr(), ptr::null_mut());
            result
        })
    }
}

/// Leaves the process's signals to the program's own threads.
pub(crate) fn block_all() {
    let mut set = MaybeUninit::uninit();
    // SAFETY: the first call fills the set that the second reads.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), ptr::null_mut());
    }
}
