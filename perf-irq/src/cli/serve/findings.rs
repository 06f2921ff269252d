//! What the rules have found in a sliding window, so that a scrape misses nothing between two others.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use perf_irq::Snapshot;
use perf_irq::diagnosis::{Diagnosis, Monitor, Severity};

/// The first judgement comes this soon, so that the gauges are there early.
const FIRST: Duration = Duration::from_secs(1);

pub struct Findings {
    monitor: Monitor,
    window: Duration,
    step: Duration,
    /// When each code last had each level.
    seen: BTreeMap<(&'static str, u8), Instant>,
}

impl Findings {
    /// `None` if /proc can't be read.
    pub fn start(window: Duration, step: Duration) -> Option<Self> {
        Some(Self {
            monitor: Monitor::start().ok()?,
            window,
            step: step.max(FIRST),
            seen: BTreeMap::new(),
        })
    }

    pub fn add(&mut self, interval: &Snapshot, now: Instant) {
        self.monitor.add(interval);
        let due = if self.seen.is_empty() { FIRST } else { self.step };
        if u128::from(self.monitor.elapsed_ns()) >= due.as_nanos()
            && let Ok(diagnosis) = self.monitor.judge()
        {
            self.seen.extend(levels(&diagnosis).map(|level| (level, now)));
        }
    }

    /// The highest level of each code within the window. One that was not checked has none.
    pub fn levels(&self, now: Instant) -> BTreeMap<&'static str, u8> {
        let recent = self.seen.iter().filter(|(_, at)| now < **at + self.window + self.step);
        recent.map(|(level, _)| *level).collect()
    }
}

fn levels(diagnosis: &Diagnosis) -> impl Iterator<Item = (&'static str, u8)> {
    let found = diagnosis
        .findings
        .iter()
        .map(|it| (it.kind.code(), 1 + u8::from(it.severity == Severity::Problem)));
    diagnosis.checked.iter().map(|kind| (kind.code(), 0)).chain(found)
}
