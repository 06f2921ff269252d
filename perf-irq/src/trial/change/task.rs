//! The scheduling of a handler's thread, as text such as `fifo 50`.
#![allow(unsafe_code)]

use std::{fs, io};

use serde::{Deserialize, Serialize};

/// The policies that a priority describes in full, under chrt's names.
const POLICIES: [(&str, libc::c_int); 5] = [
    ("other", libc::SCHED_OTHER),
    ("fifo", libc::SCHED_FIFO),
    ("rr", libc::SCHED_RR),
    ("batch", libc::SCHED_BATCH),
    ("idle", libc::SCHED_IDLE),
];

/// Fields of /proc/PID/stat, as proc(5) numbers them.
const START_TIME: usize = 22;
const RT_PRIORITY: usize = 40;
const POLICY: usize = 41;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Task {
    pub pid: u32,
    pub comm: String,
    /// It tells the thread from a later one with its id.
    started: u64,
}

impl Task {
    pub fn new(pid: u32, comm: String) -> io::Result<Self> {
        let [started] = fields(pid, [START_TIME])?;
        Ok(Self { pid, comm, started })
    }

    /// ESRCH or ENOENT if it has ended.
    pub fn scheduling(&self) -> io::Result<String> {
        let [started, priority, policy] = fields(self.pid, [START_TIME, RT_PRIORITY, POLICY])?;
        if started != self.started {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        let known = POLICIES.iter().find(|(_, number)| *number as u64 == policy);
        Ok(known.map_or(format!("policy {policy}"), |(name, _)| format!("{name} {priority}")))
    }

    pub fn set_scheduling(&self, text: &str) -> io::Result<()> {
        let (policy, priority) = parse(text).ok_or(io::ErrorKind::InvalidInput)?;
        let pid = self.pid as libc::pid_t;
        // SAFETY: the kernel's `struct sched_param` is one int, which it only reads.
        match unsafe {
            libc::syscall(libc::SYS_sched_setscheduler, pid, policy, &raw const priority)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// `None` for a policy that could not be set again.
pub(super) fn parse(text: &str) -> Option<(libc::c_int, libc::c_int)> {
    let (name, priority) = text.split_once(' ')?;
    Some((POLICIES.iter().find(|(known, _)| *known == name)?.1, priority.parse().ok()?))
}

fn fields<const N: usize>(pid: u32, numbers: [usize; N]) -> io::Result<[u64; N]> {
    let stat = fs::read(format!("/proc/{pid}/stat"))?;
    let stat = String::from_utf8_lossy(&stat);
    // The second field is the name, which may hold anything.
    let rest: Vec<_> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().collect();
    let values = numbers.iter().filter_map(|number| rest.get(number - 3)?.parse().ok());
    Vec::from_iter(values).try_into().map_err(|_| io::ErrorKind::InvalidData.into())
}
