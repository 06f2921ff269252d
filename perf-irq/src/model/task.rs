use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// One thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its process; 0 for the idle task. `None` outside our pid namespace, or when unknown.
    pub pid: Option<u32>,
    /// The thread, likewise.
    pub tid: Option<u32>,
    /// The thread's name, or `idle`. It comes from outside: escape it for display.
    pub comm: String,
    /// Its real-time priority, from 1 to 99, or 100 for a deadline task; `None` for any other.
    pub priority: Option<u32>,
    /// Its ids in the initial pid namespace.
    #[serde(skip)]
    pub(crate) key: u64,
}

impl Task {
    pub(crate) fn is_idle(&self) -> bool {
        self.key == 0
    }
}

/// `bash/4711`, or `idle`.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.comm)?;
        self.tid.filter(|tid| *tid != 0).map_or(Ok(()), |tid| write!(f, "/{tid}"))
    }
}

/// A task switch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Switch {
    /// Its wall-clock time.
    #[serde(with = "humantime_serde")]
    pub at: Option<SystemTime>,
    /// When `next` got the CPU, on `CLOCK_MONOTONIC`.
    pub start_ns: u64,
    /// The CPU.
    pub cpu: u32,
    /// The task that left it, if that is known.
    pub prev: Option<Task>,
    /// The task that got it.
    pub next: Task,
}
