//! A thread that only sleeps until the next multiple of its period, as cyclictest's do.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::thread::{clock_nanosleep_absolute, sched_getcpu, set_current_timer_slack};
use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::backend::lock;
use crate::thread::affinity;

/// How often a thread asks for its CPU back.
const RETRY: Duration = Duration::from_millis(50);

/// A thread that is bound to `cpu` and finds itself elsewhere adds that CPU to `strayed`.
pub(super) fn tick(
    period: Duration,
    cpu: Option<u32>,
    strayed: &Mutex<BTreeSet<u32>>,
    stop: &AtomicBool,
) {
    let _ = set_current_timer_slack(NonZero::new(1));
    let now = || Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let mut due = now();
    while !stop.load(Ordering::Relaxed) {
        // Periods that were missed are skipped, so the thread always sleeps.
        due += period * (1 + (now().saturating_sub(due).as_nanos() / period.as_nanos()) as u32);
        let Ok(due) = Timespec::try_from(due) else { return };
        let _ = clock_nanosleep_absolute(ClockId::Monotonic, &due);
        // The kernel unbinds the threads of a CPU that goes offline, and does not bind them again.
        if let Some(cpu) = cpu.filter(|cpu| *cpu as usize != sched_getcpu()) {
            lock(strayed).insert(cpu);
            while !affinity::pin(cpu) && !stop.load(Ordering::Relaxed) {
                std::thread::sleep(RETRY);
            }
        }
    }
}
