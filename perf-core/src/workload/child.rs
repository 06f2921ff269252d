//! The child's side. The parent may have threads, so between fork and exec nothing here allocates
//! or takes a lock.

use std::ffi::{CString, c_char};
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::{io, ptr};

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::{Pid, Resource, Rlimit, setrlimit};

use crate::system::original_descriptor_limit;

const HIGHEST_SIGNAL: i32 = 64;

/// Bit n is set if signal n was ignored when this process started.
static IGNORED_AT_START: OnceLock<u128> = OnceLock::new();

/// Notes which signals this process was started with ignored, as under nohup, so that workloads
/// inherit that. Call it before installing handlers; otherwise the first workload does.
pub fn remember_signals() {
    IGNORED_AT_START.get_or_init(|| {
        // Rust and Python both ignore SIGPIPE before main, so the caller's setting is unknown.
        let ignored = (1..=HIGHEST_SIGNAL).filter(|s| *s != libc::SIGPIPE && is_ignored(*s));
        ignored.fold(0, |set, signal| set | 1 << signal)
    });
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid sigaction, and a null new action only reads the old one.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

pub(super) fn status_for(exec_errno: i32) -> u8 {
    if exec_errno == libc::ENOENT { 127 } else { 126 }
}

/// Forks a child that execs `argv`, which is not empty, once a byte arrives on `gate`.
pub(super) fn fork_held(
    argv: &[CString],
    gate: UnixStream,
    parents_end: BorrowedFd<'_>,
    streams: Option<[BorrowedFd<'_>; 3]>,
) -> io::Result<Pid> {
    remember_signals();
    let ignored = IGNORED_AT_START.get().copied().unwrap_or(0);
    let limit = original_descriptor_limit();
    let argv: Vec<*const c_char> = argv.iter().map(|a| a.as_ptr()).chain([ptr::null()]).collect();

    // SAFETY: the signal sets are live values, and the child calls only what is safe after a fork,
    // and never returns. Signals are blocked so that none of our handlers runs in the child.
    unsafe {
        if is_ignored(libc::SIGCHLD) {
            // With SIGCHLD ignored, the kernel would discard the exit status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        }
        let (mut all, mut before) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let pid = libc::fork();
        if pid == 0 {
            libc::close(parents_end.as_raw_fd());
            for (number, stream) in (0..).zip(streams.into_iter().flatten()) {
                libc::dup2(stream.as_raw_fd(), number);
            }
            run(&argv, gate.as_raw_fd(), ignored, limit);
        }
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        Pid::from_raw(pid.max(0)).ok_or(error)
    }
}

/// # Safety
///
/// Only for a forked child. `argv` is C strings followed by a null pointer.
unsafe fn run(argv: &[*const c_char], gate: RawFd, ignored: u128, limit: Option<Rlimit>) -> ! {
    // SAFETY: these calls are async-signal-safe, and each pointer is to a live value of the length
    // given. The descriptors that are closed are never used again, as this function never returns.
    unsafe {
        for signal in 1..=HIGHEST_SIGNAL {
            let action = if ignored >> signal & 1 == 1 { libc::SIG_IGN } else { libc::SIG_DFL };
            libc::signal(signal, action);
        }
        let mut none = zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
        close_private_descriptors(gate);
        if let Some(limit) = limit {
            let _ = setrlimit(Resource::Nofile, limit);
        }

        let gate_fd = BorrowedFd::borrow_raw(gate);
        if rustix::io::retry_on_intr(|| rustix::io::read(gate_fd, &mut [0u8])) != Ok(1) {
            libc::_exit(126);
        }
        libc::execvp(argv[0], argv.as_ptr());
        let errno = io::Error::last_os_error().raw_os_error().unwrap_or(0);
        let _ = rustix::io::write(gate_fd, &errno.to_ne_bytes());
        libc::_exit(status_for(errno).into())
    }
}

/// Closes now what exec would close later. Else a held child would keep our counters and BPF
/// programs alive, and the gates of other workloads open. Descriptors that the user passed stay.
///
/// # Safety
///
/// Only for a forked child that will not use those descriptors again.
unsafe fn close_private_descriptors(keep: RawFd) {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(dir) = rustix::fs::open(c"/proc/self/fd", flags, Mode::empty()) else { return };
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(&dir, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let fd = entry.file_name().to_str().ok().and_then(|name| name.parse::<RawFd>().ok());
        if let Some(fd) = fd.filter(|fd| ![keep, dir.as_raw_fd()].contains(fd)) {
            // SAFETY: neither call takes a pointer, and the caller gives the descriptor up.
            unsafe {
                if libc::fcntl(fd, libc::F_GETFD) & libc::FD_CLOEXEC != 0 {
                    libc::close(fd);
                }
            }
        }
    }
}
