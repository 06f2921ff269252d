//! The clock of the BPF programs, and the wall-clock time of its readings.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};

/// A smaller change of the offset is the time between our two readings.
const LEAST_STEP_NS: i64 = 100_000;
const STEPS_KEPT: usize = 64;

/// A time namespace shifts `CLOCK_MONOTONIC` for us, and not for the programs.
static NAMESPACE_OFFSET_NS: LazyLock<i64> = LazyLock::new(|| {
    let text = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let numbers = text.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let numbers = numbers.split_whitespace().filter_map(|number| number.parse::<i64>().ok());
    numbers.zip([1_000_000_000, 1]).map(|(number, unit)| number.saturating_mul(unit)).sum()
});

static STEPS: Mutex<Steps> = Mutex::new(Steps(VecDeque::new()));

fn read_ns(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// The kernel's own `CLOCK_MONOTONIC`.
#[inline]
pub(crate) fn now_ns() -> u64 {
    (read_ns(ClockId::Monotonic) - *NAMESPACE_OFFSET_NS) as u64
}

/// Since when each offset of the wall clock has held, oldest first.
#[derive(Clone, Default)]
pub(crate) struct Steps(VecDeque<(u64, i64)>);

impl Steps {
    /// Looks whether the wall clock has been stepped, and returns all steps that have been seen.
    pub fn update() -> Self {
        // Of a few readings, the one that was interrupted least.
        let reading = |_| {
            let (before, wall, after) = (now_ns(), read_ns(ClockId::Realtime), now_ns());
            (after - before, before, wall - before.midpoint(after) as i64)
        };
        let (_, at_ns, offset_ns) = (0..3).map(reading).min().unwrap_or_default();
        let mut steps = STEPS.lock().unwrap_or_else(PoisonError::into_inner);
        steps.note(at_ns, offset_ns);
        steps.clone()
    }

    fn note(&mut self, at_ns: u64, offset_ns: i64) {
        if self.0.back().is_none_or(|(_, last)| (offset_ns - last).abs() >= LEAST_STEP_NS) {
            self.0.push_back((at_ns, offset_ns));
        }
        if self.0.len() > STEPS_KEPT {
            self.0.pop_front();
        }
    }

    /// What the wall clock showed at that moment.
    pub fn wall_time(&self, at_ns: u64) -> Option<SystemTime> {
        let step = self.0.iter().rfind(|(since_ns, _)| *since_ns <= at_ns).or(self.0.front())?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(at_ns.checked_add_signed(step.1)?))
    }
}

/// A descriptor that is readable once the wall clock has been stepped.
pub(crate) fn next_step() -> Option<OwnedFd> {
    let timer = timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC).ok()?;
    let never = Timespec { tv_sec: 1 << 33, tv_nsec: 0 };
    let flags = TimerfdTimerFlags::ABSTIME | TimerfdTimerFlags::CANCEL_ON_SET;
    timerfd_settime(
        &timer,
        flags,
        &Itimerspec { it_interval: Timespec::default(), it_value: never },
    )
    .ok()?;
    Some(timer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_keeps_the_time_that_the_clock_showed_then() {
        let mut steps = Steps::default();
        for (at_ns, offset_ns) in [(100, 5_000_000), (200, 5_000_040), (300, 1_000_000)] {
            steps.note(at_ns, offset_ns);
        }
        let wall = |at_ns| steps.wall_time(at_ns)?.duration_since(SystemTime::UNIX_EPOCH).ok();
        let expected = [5_000_050, 5_000_299, 1_000_300].map(|ns| Some(Duration::from_nanos(ns)));
        assert_eq!([50, 299, 300].map(wall), expected);
    }
}
