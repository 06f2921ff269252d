//! Tells which times of a wait were the scheduler's own doing.

use std::ops::Range;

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
            None if is_real_time && wait.late_ns() >= PASSED_OVER_NS => {
                activity.passed_over.iter().any(|it| it.contains(&stretch.span.start))
            }
            None => false,
        }
    }
}
