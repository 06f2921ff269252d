//! A process that outlives a trial that is killed, and puts the machine back.
//!
//! It is a fork with no exec, since a program that links this library has no command to run for
//! it. It allocates, which the C libraries allow after a fork, and shows that it can before the
//! trial changes anything.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitOptions, getpid, kill_process, kill_process_group, pidfd_open,
    pidfd_send_signal, setsid, waitpid,
};

use super::command::{GRACE, ends_within};
use super::journal::{Journal, Lock};
use super::restore::restore;
use crate::Error;
use crate::format::escape;

/// It has no `perf-irq` in it, so that killing that by name spares the guardian.
const NAME: &std::ffi::CStr = c"irq-try-guard";
const READY_WITHIN: Duration = Duration::from_secs(60);

/// What the trial is running. Each message is one of these, and a process id.
#[derive(Clone, Copy)]
pub(super) enum Child {
    None,
    Workload,
    Apply,
    Revert,
}

/// Dropping it ends the guardian, which then restores nothing.
pub(super) struct Guardian {
    pid: Pid,
    socket: UnixStream,
}

impl Guardian {
    pub fn start(lock: &Lock) -> Result<Self, Error> {
        Self::fork(lock).map_err(|error| {
            Error::machine(format!("cannot start the process that guards the trial: {error}"))
                .with_source(error)
        })
    }

    fn fork(lock: &Lock) -> io::Result<Self> {
        let (socket, its_end) = UnixStream::pair()?;
        // Another fork of the program could keep the socket open after our death.
        let trial = pidfd_open(getpid(), PidfdFlags::empty())?;
        perf_core::internal::remember_signals();
        // SAFETY: the signal sets are live values. The child never returns or unwinds from here,
        // and with every signal blocked none of the program's handlers runs in it.
        let pid = unsafe {
            let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            let pid = libc::fork();
            if pid == 0 {
                let _ = catch_unwind(AssertUnwindSafe(|| guard(lock, &its_end, &trial)));
                libc::_exit(0);
            }
            let error = io::Error::last_os_error();
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            Pid::from_raw(pid.max(0)).ok_or(error)?
        };
        drop(its_end);
        let mut guardian = Self { pid, socket };
        guardian.socket.set_read_timeout(Some(READY_WITHIN))?;
        guardian.socket.read_exact(&mut [0])?;
        Ok(guardian)
    }

    /// It says nothing after it is ready, so its socket is readable only once it has died.
    pub fn is_alive(&self) -> bool {
        !ends_within(self.socket.as_fd(), Duration::ZERO)
    }

    /// Call it while the child is still held.
    pub fn announce(&self, child: Child, pid: u32) {
        let [a, b, c, d] = pid.to_ne_bytes();
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        let _ = send(&self.socket, &[child as u8, a, b, c, d], flags);
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        // A dead one may have been reaped by the program, and its id used again.
        if self.is_alive() {
            let _ = kill_process(self.pid, Signal::KILL);
        }
        let _ = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

fn guard(lock: &Lock, socket: &UnixStream, trial: &OwnedFd) -> io::Result<()> {
    // Out of reach of the terminal, of a kill of the process group, and of the OOM killer.
    setsid()?;
    rustix::thread::set_name(NAME)?;
    let _ = fs::write("/proc/self/oom_score_adj", "-1000");
    close_all_but(&[lock.as_fd().as_raw_fd(), socket.as_raw_fd(), trial.as_raw_fd()])?;
    send(socket, &[0], SendFlags::NOSIGNAL)?;

    match await_death(socket, trial) {
        Some((kind, group, process)) if kind == Child::Workload as u8 => {
            // While the process is there, no other group can have its id.
            let _ = pidfd_send_signal(process, Signal::TERM)
                .and_then(|()| kill_process_group(group, Signal::TERM));
        }
        // Whatever is still being applied would outlast the revert.
        Some((kind, group, process)) if kind == Child::Apply as u8 => {
            while !ends_within(process.as_fd(), GRACE) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
        Some((_, _, revert)) => while !ends_within(revert.as_fd(), GRACE) {},
        None => {}
    }
    // A daemon that the revert starts must not inherit our protection.
    let _ = fs::write("/proc/self/oom_score_adj", "0");
    let restored = Journal::load(lock)
        .and_then(|journal| journal.map(|mut it| restore(&mut it, &|_| ())).transpose());
    lock.release();
    let message = match restored {
        Ok(None) => return Ok(()),
        Ok(Some(done)) => {
            let notes: String = done.notes.iter().map(|note| format!("; {note}")).collect();
            format!("note: the trial was killed, and its own changes have been put back{notes}")
        }
        Err(error) => format!("error: the trial was killed, and {error}"),
    };
    // Another thread may have held the lock of `io::stderr` at the fork.
    let line = format!("perf-irq: {}\n", escape::lines(&message));
    Ok(rustix::io::write(rustix::stdio::stderr(), line.as_bytes()).map(drop)?)
}

/// Returns once the trial is dead, with the child that it was running.
fn await_death(mut socket: &UnixStream, trial: &OwnedFd) -> Option<(u8, Pid, OwnedFd)> {
    let mut child = None;
    loop {
        let mut polled = [PollFd::new(&socket, PollFlags::IN), PollFd::new(trial, PollFlags::IN)];
        if poll(&mut polled, None).is_err() {
            continue;
        }
        // A message may have come between poll's look at the socket and its look at the process.
        let has_message = ends_within(socket.as_fd(), Duration::ZERO);
        let mut message = [0; 5];
        if !has_message || socket.read_exact(&mut message).is_err() {
            return child;
        }
        let [kind, pid @ ..] = message;
        child = Pid::from_raw(i32::from_ne_bytes(pid))
            .and_then(|pid| Some((kind, pid, pidfd_open(pid, PidfdFlags::empty()).ok()?)));
    }
}

/// Standard error stays too. The program's pipes, sockets and probes must end when it closes them.
fn close_all_but(kept: &[RawFd]) -> io::Result<()> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse::<RawFd>().ok();
    let open: Vec<_> = fs::read_dir("/proc/self/fd")?.flatten().filter_map(number).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2 && !kept.contains(fd)) {
        // SAFETY: their owners are in frames and threads that never run again in this process.
        unsafe { libc::close(fd) };
    }
    let null = File::options().read(true).write(true).open("/dev/null")?;
    if !kept.contains(&0) && !kept.contains(&1) {
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
    }
    Ok(())
}
