//! The processes and threads whose exit ends a run.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub struct Followed {
    id: u32,
    /// pidfd_open(2) takes only a thread-group leader. Other threads are looked up in /proc.
    pidfd: Option<OwnedFd>,
}

impl Followed {
    pub fn new(id: u32) -> Self {
        let pid = id.try_into().ok().and_then(Pid::from_raw);
        Self { id, pidfd: pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok()) }
    }

    /// Becomes readable at the exit.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    pub fn has_exited(&self) -> bool {
        if let Some(pidfd) = &self.pidfd {
            return poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&Timespec::default()))
                == Ok(1);
        }
        match fs::read(format!("/proc/{0}/task/{0}/stat", self.id)) {
            // The state follows the name, which may itself hold a bracket.
            Ok(stat) => {
                matches!(stat.rsplit(|byte| *byte == b')').next(), Some([_, b'Z' | b'X', ..]))
            }
            Err(error) => {
                error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
            }
        }
    }
}
