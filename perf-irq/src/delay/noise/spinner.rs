//! Reads the clock in a loop, and reports each gap between two readings.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::backend::clock::now_ns;

/// Twenty readings of the window fit in it, at 150,000 gaps a second.
const CAPACITY: u64 = 1 << 16;
/// A real-time thread rests this long after each spell, or the CPU's own kernel threads would starve.
const SPELL_NS: u64 = 200_000_000;
pub(super) const REST: Duration = Duration::from_millis(10);
/// A gap must be this many turns of the loop, since the turn that reports one takes longer.
const LEAST_TURNS: u64 = 8;
/// Being moved to another CPU takes longer than this, whatever the threshold is.
const MOVE_NS: u64 = 2000;
/// Waking a thread can take nearly this long on a CPU that sleeps deeply, as a busy one never does.
pub(super) const WAKE_NS: u64 = 1_000_000;
/// Set in the end of an entry that is a rest.
const IS_REST: u64 = 1 << 63;

/// A time between two readings of the clock.
pub(super) struct Absence {
    pub span: Range<u64>,
    /// The loop slept, and should have woken after [`REST`].
    pub is_rest: bool,
}

/// What one thread shares with the collector.
#[derive(Default)]
pub(super) struct Spinner {
    pub cpu: u32,
    gaps: Box<[[AtomicU64; 2]]>,
    written: AtomicU64,
    read: AtomicU64,
    /// The number and the sum of the gaps for which there was no room.
    pub overflow: [AtomicU64; 2],
    /// How long it has been looking.
    pub measured_ns: AtomicU64,
    /// When it last read the clock; `u64::MAX` once it has ended.
    pub seen_ns: AtomicU64,
    /// One turn of the loop, and the threshold that this allows.
    pub turn_ns: AtomicU64,
    pub threshold_ns: AtomicU64,
    /// Its CPU went offline.
    pub was_moved: AtomicBool,
}

impl Spinner {
    pub fn new(cpu: u32, threshold_ns: u64) -> Arc<Self> {
        // Writing each entry brings its page in, which would else be a gap of our own making.
        let gaps = (0..CAPACITY).map(|_| [1, 1].map(AtomicU64::new)).collect();
        Arc::new(Self { cpu, gaps, threshold_ns: threshold_ns.into(), ..Self::default() })
    }

    pub fn spin(&self, rests: bool, stop: &AtomicBool) {
        let batch = |_| {
            let start = now_ns();
            (0..32).fold(start, |_, _| now_ns()) - start
        };
        let turn_ns = (0..16).map(batch).min().unwrap_or(0) / 32;
        self.turn_ns.store(turn_ns, Relaxed);
        let threshold_ns = self.threshold_ns.load(Relaxed).max(LEAST_TURNS * turn_ns);
        self.threshold_ns.store(threshold_ns, Relaxed);
        self.look(threshold_ns, rests, stop);
        self.seen_ns.store(u64::MAX, Relaxed);
    }

    fn look(&self, threshold_ns: u64, rests: bool, stop: &AtomicBool) {
        let (told_ns, mut last) = (self.seen_ns.load(Relaxed), now_ns());
        // The CPU may have been taken since before the loop was told to start.
        if told_ns != 0 && last - told_ns >= threshold_ns.max(WAKE_NS) {
            self.report(told_ns, last);
            self.measured_ns.store(last - told_ns, Relaxed);
        }
        let notice_ns = threshold_ns.min(MOVE_NS);
        loop {
            let (start, before_ns) = (last, self.measured_ns.load(Relaxed));
            let until = if rests { start + SPELL_NS } else { u64::MAX };
            while last < until {
                // In this order, so that the last reading comes after all of the time asked.
                let (is_over, now) = (stop.load(Acquire), now_ns());
                if now - last >= notice_ns {
                    if self.has_moved() {
                        return;
                    }
                    if now - last >= threshold_ns {
                        self.report(last, now);
                    }
                }
                self.measured_ns.store(before_ns + (now - start), Relaxed);
                self.seen_ns.store(now, Relaxed);
                if is_over {
                    return;
                }
                last = now;
            }
            std::thread::sleep(REST);
            let woken = now_ns();
            if self.has_moved() {
                return;
            }
            self.report(last, woken | IS_REST);
            last = woken;
        }
    }

    fn has_moved(&self) -> bool {
        let has_moved = rustix::thread::sched_getcpu() as u32 != self.cpu;
        self.was_moved.store(has_moved, Relaxed);
        has_moved
    }

    fn report(&self, start: u64, end: u64) {
        let written = self.written.load(Relaxed);
        if written - self.read.load(Acquire) >= CAPACITY {
            self.overflow[0].fetch_add(1, Relaxed);
            self.overflow[1].fetch_add((end & !IS_REST) - start, Relaxed);
        } else {
            let [first, second] = &self.gaps[(written % CAPACITY) as usize];
            first.store(start, Relaxed);
            second.store(end, Relaxed);
            self.written.store(written + 1, Release);
        }
    }

    /// The gaps and the rests since the last time.
    pub fn take_absences(&self) -> Vec<Absence> {
        let (read, written) = (self.read.load(Relaxed), self.written.load(Acquire));
        let gap = |position| {
            let [start, end] = &self.gaps[(position % CAPACITY) as usize];
            let end = end.load(Relaxed);
            Absence { span: start.load(Relaxed)..end & !IS_REST, is_rest: end & IS_REST != 0 }
        };
        let gaps = (read..written).map(gap).collect();
        self.read.store(written, Release);
        gaps
    }
}
