//! Reads the clock in a loop, and reports each gap between two readings.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::clock::now_ns;

/// Twenty readings of the window fit in it, at 150,000 gaps a second.
const CAPACITY: u64 = 1 << 16;
/// A real-time thread rests this long after each spell, or the CPU's own kernel threads would starve.
const SPELL_NS: u64 = 200_000_000;
const REST: Duration = Duration::from_millis(10);
/// A gap must be this many turns of the loop, since the turn that reports one takes longer.
const LEAST_TURNS: u64 = 8;

/// What one thread shares with the collector.
pub(super) struct Spinner {
    pub cpu: u32,
    gaps: Box<[[AtomicU64; 2]]>,
    written: AtomicU64,
    read: AtomicU64,
    /// The number and the sum of the gaps for which there was no room.
    pub overflow: [AtomicU64; 2],
    /// How long it has been looking.
    pub measured_ns: AtomicU64,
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
        let (written, read, overflow, measured_ns, turn_ns, was_moved) = Default::default();
        let threshold_ns = threshold_ns.into();
        Arc::new(Self {
            cpu,
            gaps,
            written,
            read,
            overflow,
            measured_ns,
            turn_ns,
            threshold_ns,
            was_moved,
        })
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
        while !stop.load(Relaxed) && !self.was_moved.load(Relaxed) {
            let (start, before_ns) = (now_ns(), self.measured_ns.load(Relaxed));
            let (mut last, until) = (start, if rests { start + SPELL_NS } else { u64::MAX });
            while last < until {
                let (now, is_over) = (now_ns(), stop.load(Relaxed));
                if now - last >= threshold_ns && !self.report(last, now) {
                    break;
                }
                self.measured_ns.store(before_ns + (now - start), Relaxed);
                last = if is_over { u64::MAX } else { now };
            }
            if rests && !stop.load(Relaxed) {
                std::thread::sleep(REST);
            }
        }
    }

    /// False if the thread is no longer on its CPU.
    fn report(&self, start: u64, end: u64) -> bool {
        let written = self.written.load(Relaxed);
        if rustix::thread::sched_getcpu() as u32 != self.cpu {
            self.was_moved.store(true, Relaxed);
            return false;
        } else if written - self.read.load(Acquire) >= CAPACITY {
            self.overflow[0].fetch_add(1, Relaxed);
            self.overflow[1].fetch_add(end - start, Relaxed);
        } else {
            let [first, second] = &self.gaps[(written % CAPACITY) as usize];
            first.store(start, Relaxed);
            second.store(end, Relaxed);
            self.written.store(written + 1, Release);
        }
        true
    }

    /// The gaps since the last time, each from one reading to the next.
    pub fn take_gaps(&self) -> Vec<Range<u64>> {
        let (read, written) = (self.read.load(Relaxed), self.written.load(Acquire));
        let gap = |position| {
            let [start, end] = &self.gaps[(position % CAPACITY) as usize];
            start.load(Relaxed)..end.load(Relaxed)
        };
        let gaps = (read..written).map(gap).collect();
        self.read.store(written, Release);
        gaps
    }
}
