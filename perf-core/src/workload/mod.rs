//! A command that is forked at once and runs only when its counters are ready.
#![allow(unsafe_code)]

mod child;

use std::ffi::{CString, OsStr};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

pub use child::remember_signals;
use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions, pidfd_open, waitid};

use crate::Error;
use crate::error::reason;

/// How a workload ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exit {
    /// The status as a shell gives it: the command's own, or 128 plus the signal.
    pub code: u8,
    /// The signal that killed it.
    pub signal: Option<i32>,
    /// Its CPU time in user mode, with that of the children that it waited for.
    pub user: Duration,
    /// The same in the kernel.
    pub system: Duration,
}

/// The workload's program could not be run.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot run '{}': {reason}", program.escape_debug())]
pub struct StartError {
    program: String,
    reason: String,
    code: u8,
}

impl StartError {
    /// The status that a shell would give: 127 if the program was not found, else 126.
    pub fn code(&self) -> u8 {
        self.code
    }
}

/// A child process that waits, before its exec, until it is [released](Self::release).
///
/// If it is dropped while held, or this process dies, the command never runs. Once released it is
/// left alone, like a [`std::process::Child`]. Its descriptor becomes readable when it exits, so
/// it can be polled beside signals and timers.
///
/// ```
/// let mut workload = perf_core::Workload::hold(["sh", "-c", "exit 3"])?;
/// // Open counters for workload.pid() here.
/// workload.release()?;
/// assert_eq!(workload.wait()?.code, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Workload {
    pid: Pid,
    program: String,
    /// While it is held: a byte sent releases it, and the errno of a failed exec comes back.
    gate: Option<UnixStream>,
    exited: OwnedFd,
    exit: Option<Exit>,
}

impl Workload {
    /// Forks a child for `command`: a program, looked up in `PATH`, and its arguments.
    pub fn hold(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self, Error> {
        Self::hold_with(command, None)
    }

    fn hold_with(
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
        streams: Option<[BorrowedFd<'_>; 3]>,
    ) -> Result<Self, Error> {
        let argv: Result<Vec<CString>, _> =
            command.into_iter().map(|arg| CString::new(arg.as_ref().as_bytes())).collect();
        let argv = argv.map_err(|_| Error::usage("the command holds a NUL byte"))?;
        let program = argv.first().ok_or_else(|| Error::usage("there is no command to run"))?;
        let program = program.to_string_lossy().into_owned();

        let failed = |error| Error::io("start the workload", error);
        let (gate, childs_end) = UnixStream::pair().map_err(failed)?;
        let pid = child::fork_held(&argv, childs_end, gate.as_fd(), streams).map_err(failed)?;
        let exited = exit_notice(pid).map_err(failed)?;
        Ok(Self { pid, program, gate: Some(gate), exited, exit: None })
    }

    /// The child's process id.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Lets the command run, and returns once its exec has succeeded or failed.
    pub fn release(&mut self) -> Result<(), StartError> {
        let Some(mut gate) = self.gate.take() else { return Ok(()) };
        // If a signal has killed the child, this fails and `wait` tells of it.
        // SAFETY: the buffer is one readable byte.
        unsafe { libc::send(gate.as_raw_fd(), [1u8].as_ptr().cast(), 1, libc::MSG_NOSIGNAL) };
        let mut errno = [0; 4];
        if gate.read_exact(&mut errno).is_err() {
            return Ok(());
        }
        let _ = self.wait();
        let errno = i32::from_ne_bytes(errno);
        Err(StartError {
            program: self.program.clone(),
            reason: reason(&io::Error::from_raw_os_error(errno)),
            code: child::status_for(errno),
        })
    }

    /// Waits for the command to end. One that is still held ends without having run.
    pub fn wait(&mut self) -> Result<Exit, Error> {
        if self.gate.take().is_some() {
            self.signal(libc::SIGKILL)?;
        }
        loop {
            if let Some(exit) = self.reap(0)? {
                return Ok(exit);
            }
        }
    }

    /// How the command ended, if it has.
    pub fn try_wait(&mut self) -> Result<Option<Exit>, Error> {
        self.reap(libc::WNOHANG)
    }

    /// Sends a signal to the command, unless it has been waited for.
    pub fn signal(&self, signal: i32) -> Result<(), Error> {
        // SAFETY: kill takes no pointer, and until it is reaped the pid is our child's.
        if self.exit.is_none() && unsafe { libc::kill(self.pid.as_raw_pid(), signal) } == -1 {
            return Err(Error::io("signal the workload", io::Error::last_os_error()));
        }
        Ok(())
    }

    fn reap(&mut self, flags: i32) -> Result<Option<Exit>, Error> {
        if self.exit.is_some() {
            return Ok(self.exit);
        }
        let mut status = 0;
        // SAFETY: rusage is plain numbers, for which zeroes are valid.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: both pointers are to live, writable values.
        match unsafe { libc::wait4(self.pid.as_raw_pid(), &mut status, flags, &mut usage) } {
            0 => return Ok(None),
            -1 => {
                return match io::Error::last_os_error() {
                    error if error.kind() == io::ErrorKind::Interrupted => Ok(None),
                    error => Err(Error::io("wait for the workload", error)),
                };
            }
            _ => {}
        }
        let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
        self.exit = Some(Exit {
            code: signal.map_or(libc::WEXITSTATUS(status), |signal| 128 + signal) as u8,
            signal,
            user: duration(usage.ru_utime),
            system: duration(usage.ru_stime),
        });
        Ok(self.exit)
    }
}

impl AsFd for Workload {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.exited.as_fd()
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = if self.gate.is_some() { self.wait().map(Some) } else { self.try_wait() };
    }
}

/// As [`Workload::hold`], with `streams` as its standard input, output and error.
pub fn hold_redirected(
    command: impl IntoIterator<Item = impl AsRef<OsStr>>,
    streams: [BorrowedFd<'_>; 3],
) -> Result<Workload, Error> {
    Workload::hold_with(command, Some(streams))
}

/// The user and system time of all children that this process has waited for.
pub fn reaped_children_times() -> [Duration; 2] {
    // SAFETY: rusage is plain numbers, for which zeroes are valid, and the pointer is to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(duration)
}

fn duration(time: libc::timeval) -> Duration {
    Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000)
}

/// A descriptor that becomes readable when `pid` exits.
fn exit_notice(pid: Pid) -> io::Result<OwnedFd> {
    pidfd_open(pid, PidfdFlags::empty()).or_else(|_| {
        // Kernels before 5.3 have no pidfd, so a thread waits without reaping.
        let (reader, mut writer) = io::pipe()?;
        std::thread::Builder::new().name("workload".into()).spawn(move || {
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            let _ = io::Write::write(&mut writer, &[0]);
        })?;
        Ok(reader.into())
    })
}

#[cfg(test)]
mod tests;
