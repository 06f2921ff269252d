//! What the moving window tells of one CPU.

use std::ops::Range;

use super::{ContextId, Part, Switch, Task};

/// One call of a context, or one part of a call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    pub context: ContextId,
    pub part: Option<Part>,
    pub span: Range<u64>,
    pub time_ns: u64,
    pub raw_time_ns: u64,
    /// The whole cost of its probe.
    pub probe_ns: u64,
}

/// A timer's interrupt that was overdue.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimerInterrupt {
    pub at_ns: u64,
    /// `None` for that of a soft timer.
    pub expiry_ns: Option<u64>,
    /// The last idle state that the CPU entered.
    pub idle_state: Option<u32>,
    /// The kernel stack, innermost first: each address, and the code before it.
    pub frames: Vec<(u64, [u8; 8])>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Activity {
    pub calls: Vec<Call>,
    /// In order, from the last one before the time that was asked for.
    pub switches: Vec<Switch>,
    pub timer_interrupts: Vec<TimerInterrupt>,
    /// The times in which a lower class had the CPU because real-time tasks were throttled.
    pub passed_over: Vec<Range<u64>>,
    /// The times of which records may be missing.
    pub missing: Vec<Range<u64>>,
}

impl Activity {
    pub fn is_whole(&self, span: &Range<u64>) -> bool {
        !self.missing.iter().any(|it| it.start < span.end && span.start < it.end)
    }

    pub fn task_at(&self, at_ns: u64) -> Option<&Task> {
        let later = self.switches.partition_point(|switch| switch.start_ns <= at_ns);
        Some(&self.switches[later.checked_sub(1)?].next)
    }
}

/// The hrtimer that woke a task.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ArmedTimer {
    /// When its slack ran out.
    pub expiry_ns: u64,
    /// A time within the interrupt that noticed it.
    pub noticed_ns: u64,
}

/// The interrupt that woke a task, and the links that carried its work on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Chain {
    /// The row of the first link; `None` for a NAPI thread.
    pub row: Option<u64>,
    /// The network device whose packet woke the task.
    pub device: Option<String>,
    /// The CPUs that the work was on before the waker's, each with when it was handed on.
    pub segments: Vec<(u32, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    /// With the id of the cgroup, or of one below it.
    Quota {
        cgroup: u64,
    },
    RealTime,
    Deadline,
    /// One may have held the task, and it could not be read.
    Unknown,
}

/// How the scheduler held a runnable task back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Throttle {
    pub limit: Limit,
    /// `None` if it began after the wait did.
    pub start_ns: Option<u64>,
    /// How long it is known to have lasted; `None` while the task still waits.
    pub ns: Option<u64>,
}

/// A task's wait for a CPU, as the programs saw it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wait {
    pub task: Task,
    pub due_ns: u64,
    pub timer: Option<ArmedTimer>,
    pub chain: Option<Chain>,
    pub was_preempted: bool,
    pub waker_cpu: u32,
    /// When it was woken or preempted.
    pub woken_ns: u64,
    pub throttle: Option<Throttle>,
    /// The CPUs that it then waited for, each with when that ended. `None` is an unknown one.
    pub segments: Vec<(Option<u32>, u64)>,
    pub cpu: u32,
    /// When it got a CPU or, if it is `unfinished`, when we stopped looking.
    pub ran_ns: u64,
    pub unfinished: bool,
}

impl Wait {
    pub fn late_ns(&self) -> u64 {
        self.ran_ns.saturating_sub(self.due_ns)
    }
}
