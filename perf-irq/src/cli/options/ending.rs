//! Tells a blocked writer whether the run has ended, since it can't ask the [`Run`](super::Run).

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::followed::Followed;
use super::signals;

static CURRENT: Mutex<Option<Ending>> = Mutex::new(None);

#[derive(Clone, Default)]
pub struct Ending {
    pub(super) has_started: bool,
    pub(super) deadline: Option<Instant>,
    pub(super) workload: Option<Pid>,
    pub(super) followed: Vec<Arc<Followed>>,
}

impl Ending {
    /// `None` in a command that does not measure.
    pub fn current() -> Option<Self> {
        lock().clone()
    }

    pub(super) fn publish(self) {
        *lock() = Some(self);
    }

    /// Whether `--duration` or a signal has told the command to end.
    pub fn stop_requested(&self) -> bool {
        signals::any_received() || self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Whether the run has started, and has more to measure.
    pub fn is_running(&self) -> bool {
        self.has_started && !self.has_ended()
    }

    fn has_ended(&self) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.stop_requested()
            || self.workload.is_some_and(|pid| !matches!(waitid(WaitId::Pid(pid), peek), Ok(None)))
            || (!self.followed.is_empty() && self.followed.iter().all(|task| task.has_exited()))
    }
}

fn lock() -> MutexGuard<'static, Option<Ending>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}
