//! Tells which times of a wait were the scheduler's own doing.

use std::ops::Range;

use crate::backend::ebpf::has_been_throttled;
use crate::delay::timeline::Stretch;
use crate::delay::{Source, SourceKind};
use crate::model::activity::{Activity, Limit, Throttle, Wait};

/// The names of what throttles, unless it is a cgroup whose path is known.
pub(super) const QUOTA: &str = "CPU quota";
pub(super) const REAL_TIME: &str = "real-time limit";
pub(super) const DEADLINE: &str = "deadline budget";
const DEADLINE_PRIORITY: u32 = 100;
/// That a CPU passes its real-time tasks over may be old news, so it explains no shorter wait.
const PASSED_OVER_NS: u64 = 1_000_000;

/// Without BTF, finds the waits that a limit may have caused, so that nothing else is blamed for them.
#[derive(Default)]
pub(super) struct Doubts {
    /// The answer for the last task, which stands for one that has exited.
    has_quota: bool,
}

impl Doubts {
    pub fn mark(&mut self, wait: &mut Wait) {
        if wait.ran_ns.saturating_sub(wait.woken_ns) < PASSED_OVER_NS {
            return;
        }
        let may_be_held = match wait.task.priority {
            Some(priority) => priority >= DEADLINE_PRIORITY,
            None => {
                let now = wait.task.tid.and_then(has_been_throttled);
                self.has_quota = now.unwrap_or(self.has_quota);
                self.has_quota
            }
        };
        if may_be_held {
            wait.throttle = Some(Throttle { limit: Limit::Unknown, start_ns: None, ns: None });
        }
    }
}

/// What the scheduler did to one wait.
pub(super) struct Throttling<'a> {
    wait: &'a Wait,
    pub source: Source,
    /// The task could not run in this time, whatever else did.
    pub span: Range<u64>,
}

impl<'a> Throttling<'a> {
    /// `cgroup` gives the path of the cgroup with that id.
    pub fn of(wait: &'a Wait, cgroup: impl FnOnce(u64) -> Option<String>) -> Self {
        let name = match wait.throttle.map(|it| it.limit) {
            Some(Limit::Unknown) => {
                return Self {
                    wait,
                    source: Source::unexplained(Source::PERHAPS_THROTTLED),
                    span: 0..0,
                };
            }
            Some(Limit::Quota { cgroup: id }) => cgroup(id).unwrap_or_else(|| QUOTA.into()),
            Some(Limit::Deadline) => DEADLINE.into(),
            Some(Limit::RealTime) | None => REAL_TIME.into(),
        };
        let span = match wait.throttle {
            Some(Throttle { start_ns: Some(at), ns: Some(ns), .. }) => at..at.saturating_add(ns),
            // Its queue was throttled while it waited its turn, and it ran soon after that ended.
            Some(Throttle { ns: Some(ns), .. }) => wait.ran_ns.saturating_sub(ns)..wait.ran_ns,
            _ => 0..0,
        };
        Self { wait, source: Source::new(SourceKind::Throttled, Some(&name)), span }
    }

    /// Whether the task would have had the CPU in a stretch outside [`span`](Self::span), had it
    /// not been throttled.
    pub fn covers(&self, stretch: &Stretch, activity: &Activity) -> bool {
        let (wait, Some(task)) = (self.wait, stretch.task) else { return false };
        let is_real_time = matches!(wait.task.priority, Some(..DEADLINE_PRIORITY));
        match wait.throttle {
            // The wait is not over, so the quota's time is not known.
            Some(Throttle { limit: Limit::Quota { .. }, ns: None, .. }) => task.priority.is_none(),
            Some(Throttle { limit: Limit::Quota { .. }, .. }) => {
                task.is_idle() && stretch.call.is_none()
            }
            Some(Throttle { limit: Limit::Deadline, .. }) => {
                task.priority < Some(DEADLINE_PRIORITY)
            }
            Some(Throttle { limit: Limit::RealTime, .. }) => task.priority.is_none(),
            Some(Throttle { limit: Limit::Unknown, .. }) => {
                task.priority.is_none() || task.priority < wait.task.priority
            }
            None if is_real_time && wait.late_ns() >= PASSED_OVER_NS => {
                activity.passed_over.iter().any(|it| it.contains(&stretch.span.start))
            }
            None => false,
        }
    }
}
