use std::time::Duration;

use crate::{Builder, Spelling};

/// Describes a [`Late`](super::Late). It has only the options that apply to one:
///
/// ```
/// let builder = perf_irq::late::Late::builder().pid(1);
/// ```
///
/// ```compile_fail,E0599
/// let builder = perf_irq::late::Late::builder().softirq("NET_RX");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LateBuilder {
    pub(super) session: Builder,
    pub(super) slower_than: Duration,
    pub(super) worst: Option<usize>,
    pub(super) lists_no_preemptions: bool,
    pub(super) alert_at: Option<Duration>,
    pub(super) period: Option<Duration>,
    pub(super) priority: Option<u32>,
}

impl LateBuilder {
    /// Measures on these CPUs.
    pub fn cpus(self, cpus: impl ToString) -> Self {
        Self { session: self.session.cpus(cpus), ..self }
    }

    /// As [`Builder::keep_off_cpus`].
    pub fn keep_off_cpus(self) -> Self {
        Self { session: self.session.keep_off_cpus(), ..self }
    }

    /// As [`Builder::spelling`].
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { session: self.session.spelling(spelling), ..self }
    }

    /// Times the waits of this process, and of what it starts.
    pub fn pid(self, pid: u32) -> Self {
        Self { session: self.session.pid(pid), ..self }
    }

    /// Times the waits of this thread, and of what it starts.
    pub fn tid(self, tid: u32) -> Self {
        Self { session: self.session.tid(tid), ..self }
    }

    /// Times the tasks in this cgroup of cgroup v2, and in those below it.
    pub fn cgroup(self, cgroup: impl Into<String>) -> Self {
        Self { session: self.session.cgroup(cgroup), ..self }
    }

    /// Times a child that is about to exec, unless a process, a thread or a cgroup is named.
    pub fn workload(self, pid: u32) -> Self {
        Self { session: self.session.workload(pid), ..self }
    }

    /// Lists and ranks only the waits that are at least this long. The kernel just counts the others.
    pub fn slower_than(self, slower_than: Duration) -> Self {
        Self { slower_than, ..self }
    }

    /// Only this many of the latest. [`Late::finish`](super::Late::finish) gives them, latest first.
    pub fn worst(self, worst: usize) -> Self {
        Self { worst: Some(worst), ..self }
    }

    /// Counts waits after a preemption, and lists none: on a shared CPU they would crowd out the others.
    pub(crate) fn list_no_preemptions(self) -> Self {
        Self { lists_no_preemptions: true, ..self }
    }

    /// Has [`Late::alert`](super::Late::alert) tell of waits of this length as they end, whatever is listed.
    pub fn alert_at(self, length: Duration) -> Self {
        Self { alert_at: Some(length), ..self }
    }

    /// The period of the measuring threads, from 50 us to a second; 1 ms by default.
    pub fn period(self, period: Duration) -> Self {
        Self { period: Some(period), ..self }
    }

    /// Runs the measuring threads under `SCHED_FIFO`.
    pub fn priority(self, priority: u32) -> Self {
        Self { priority: Some(priority), ..self }
    }
}
