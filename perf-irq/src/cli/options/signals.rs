//! Turns the signals that end a run into bytes on a pipe, which can be polled.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::pipe::{PipeFlags, pipe_with};

/// Marks a signal that the terminal sent to the whole foreground group.
const FROM_TERMINAL: u8 = 0x80;

static PIPE: OnceLock<(OwnedFd, OwnedFd)> = OnceLock::new();
static ANY_CAME: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signal {
    pub number: i32,
    /// Whether the terminal sent it to the foreground process group, and so to the workload too.
    pub from_terminal: bool,
}

pub struct Signals(BorrowedFd<'static>);

impl Signals {
    /// From now on SIGINT, SIGTERM, SIGHUP and SIGQUIT no longer kill this process.
    pub fn catch() -> io::Result<Self> {
        let pipe = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        let (reader, _) = PIPE.get_or_init(|| pipe);
        perf_core::internal::remember_signals();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
            // SAFETY: zeroes are a valid sigaction, both pointers are to a live one, and the
            // handler has the type that SA_SIGINFO calls for and is async-signal-safe.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                // A signal that is ignored stays so, as under nohup or in a script's background job.
                let stays_ignored = matches!(signal, libc::SIGHUP | libc::SIGQUIT)
                    && action.sa_sigaction == libc::SIG_IGN;
                action.sa_sigaction = note as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
                if !stays_ignored && libc::sigaction(signal, &action, std::ptr::null_mut()) != 0 {
                    return Err(io::Error::last_os_error());
                }
            }
        }
        Ok(Self(reader.as_fd()))
    }

    /// Removes the oldest pending signal from the pipe.
    pub fn take(&self) -> Option<Signal> {
        let mut byte = [0];
        (rustix::io::read(self.0, &mut byte) == Ok(1)).then_some(Signal {
            number: (byte[0] & !FROM_TERMINAL).into(),
            from_terminal: byte[0] & FROM_TERMINAL != 0,
        })
    }

    pub fn fd(&self) -> BorrowedFd<'static> {
        self.0
    }
}

/// Whether any signal has been caught, read from the pipe or not.
pub fn any_received() -> bool {
    ANY_CAME.load(Ordering::Relaxed)
}

extern "C" fn note(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let Some((_, writer)) = PIPE.get() else { return };
    ANY_CAME.store(true, Ordering::Relaxed);
    // SAFETY: the kernel passes a valid siginfo, errno is this thread's, and the buffer is one
    // readable byte.
    unsafe {
        let errno = *libc::__errno_location();
        let origin = if (*info).si_code == libc::SI_KERNEL { FROM_TERMINAL } else { 0 };
        libc::write(writer.as_raw_fd(), [signal as u8 | origin].as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
}
