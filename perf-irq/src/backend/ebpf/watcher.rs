//! A thread that looks after a session between reads: after hotplug, when the wall clock is
//! stepped, and a few times a second.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use perf_core::CpuSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, netlink};
use rustix::thread::CapabilitySet;

use crate::Error;
use crate::backend::clock::{self, Steps};
use crate::thread::{affinity, privileges};

/// The thread rests at least this many times as long as it worked.
const REST_FACTOR: u32 = 5;
/// A container may get no uevents, and new handlers send none.
const LONGEST_REST: Duration = Duration::from_secs(1);

pub(crate) struct Watcher {
    /// A byte asks the thread to drop its privileges, and closing ends it.
    control: UnixStream,
    thread: Option<JoinHandle<()>>,
    /// The process that has the thread.
    owner: u32,
}

impl Watcher {
    /// `task` returns how soon to run it again, and takes the rights in `needs`. `avoid` is where
    /// the thread should not run.
    pub fn spawn(
        avoid: Option<CpuSet>,
        needs: CapabilitySet,
        task: impl FnMut() -> Duration + Send + 'static,
    ) -> Result<Self, Error> {
        let spawn = || -> io::Result<Self> {
            let (control, theirs) = UnixStream::pair()?;
            let uevents = listen_to_uevents().ok();
            let thread = thread::Builder::new().name("perf-irq-watch".into()).spawn(move || {
                let _kept_off = avoid.as_ref().and_then(affinity::keep_off);
                run(theirs, uevents, needs, task);
            })?;
            Ok(Self { control, thread: Some(thread), owner: std::process::id() })
        };
        spawn().map_err(|error| {
            Error::machine(format!(
                "can't start a thread: {error}; raise `ulimit -n` or `ulimit -u`"
            ))
        })
    }

    pub fn drop_privileges(&mut self) -> Result<(), Error> {
        if self.owner != std::process::id() {
            return Err(Error::usage("the session belongs to the parent of this process"));
        }
        let mut done = [0];
        match self.control.write_all(&[0]).and_then(|()| self.control.read_exact(&mut done)) {
            Ok(()) if done == [1] => Ok(()),
            _ => {
                Err(Error::machine("can't drop the privileges of the thread that follows hotplug"))
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        // A forked child has no thread to join, and a shutdown would end the parent's.
        if self.owner != std::process::id() {
            return std::mem::forget(self.thread.take());
        }
        let _ = self.control.shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A socket that is readable after a device, such as a CPU, has come or gone.
pub fn listen_to_uevents() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        flags,
        Some(netlink::KOBJECT_UEVENT),
    )?;
    rustix::net::bind(&socket, &netlink::SocketAddrNetlink::new(0, 1))?;
    Ok(socket)
}

fn run(
    mut control: UnixStream,
    uevents: Option<OwnedFd>,
    needs: CapabilitySet,
    mut task: impl FnMut() -> Duration,
) {
    let mut rest = super::rows::reuse::BUSY_PERIOD;
    let mut step = clock::next_step();
    Steps::update();
    loop {
        let fds = [control.as_fd()].into_iter().chain(uevents.iter().chain(&step).map(AsFd::as_fd));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut fds, Timespec::try_from(rest).ok().as_ref());
        let is_ready = |fd: Option<&PollFd>| fd.is_some_and(|fd| !fd.revents().is_empty());
        let is_asked = is_ready(fds.first());
        if step.is_some() && is_ready(fds.last()) {
            step = clock::next_step();
            Steps::update();
        }
        if is_asked {
            if control.read_exact(&mut [0]).is_err() {
                return;
            }
            let _ = control.write_all(&[privileges::keep_only(needs).is_ok().into()]);
        }
        // The uevents need no parsing: the programs have already marked the CPUs that need
        // counters.
        while uevents.as_ref().is_some_and(|socket| {
            rustix::net::recv(socket, &mut [0; 1], RecvFlags::empty()).is_ok()
        }) {}
        let started = Instant::now();
        rest = task().max(started.elapsed() * REST_FACTOR).min(LONGEST_REST);
    }
}
