//! A thread that only sleeps until the next multiple of its period, as cyclictest's do.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::thread::{clock_nanosleep_absolute, set_current_timer_slack};
use rustix::time::{ClockId, Timespec, clock_gettime};

pub(super) fn tick(period: Duration, stop: &AtomicBool) {
    let _ = set_current_timer_slack(NonZero::new(1));
    let now = || Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let mut due = now();
    while !stop.load(Ordering::Relaxed) {
        // Periods that were missed are skipped, so the thread always sleeps.
        due += period * (1 + (now().saturating_sub(due).as_nanos() / period.as_nanos()) as u32);
        let Ok(due) = Timespec::try_from(due) else { return };
        let _ = clock_nanosleep_absolute(ClockId::Monotonic, &due);
    }
}
