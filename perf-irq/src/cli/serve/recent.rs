//! The longest call of each context in a sliding window. Reading it changes nothing, so any number of
//! scrapers see the same.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use perf_irq::{ContextId, Snapshot};

/// The window moves in this many steps.
const STEPS: u32 = 6;

pub struct Recent {
    window: Duration,
    /// When each step began and when its last interval ended, and the maxima in it.
    steps: VecDeque<(Instant, Instant, BTreeMap<ContextId, u64>)>,
}

impl Recent {
    pub fn new(window: Duration) -> Self {
        Self { window, steps: VecDeque::new() }
    }

    /// Intervals must be no longer than this.
    pub fn step(&self) -> Duration {
        self.window / STEPS
    }

    /// Adds an interval that ended at `now`.
    pub fn add(&mut self, interval: &Snapshot, now: Instant) {
        if self.steps.back().is_none_or(|(began, ..)| now >= *began + self.step()) {
            self.steps.push_back((now, now, BTreeMap::new()));
        }
        self.steps.retain(|(_, ended, _)| now < *ended + self.window);
        let Some((_, ended, maxima)) = self.steps.back_mut() else { return };
        *ended = now;
        for row in interval.rows.iter().filter(|row| !row.is_part()) {
            if let Some(max_ns) = row.max_ns {
                let known = maxima.entry(row.id()).or_default();
                *known = max_ns.max(*known);
            }
        }
    }

    /// How long a call can stay among the maxima.
    pub fn reach(&self) -> Duration {
        self.window + self.step() * 2
    }

    /// A context that has not run in the window has none.
    pub fn maxima(&self) -> BTreeMap<&ContextId, u64> {
        let mut all = BTreeMap::new();
        for (id, max_ns) in self.steps.iter().flat_map(|(.., maxima)| maxima) {
            let known = all.entry(id).or_default();
            *known = (*max_ns).max(*known);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_maximum_lasts_for_the_window_however_often_it_is_read() {
        let (mut recent, start) = (Recent::new(Duration::from_secs(60)), Instant::now());
        let mut after = |seconds, max_ns: u64| {
            let rows = serde_json::json!({"rows": [{"name": "it", "max_ns": max_ns}]});
            recent
                .add(&serde_json::from_value(rows).unwrap(), start + Duration::from_secs(seconds));
            recent.maxima().into_values().collect::<Vec<_>>()
        };
        assert_eq!([after(0, 900), after(1, 5), after(30, 7), after(60, 5)], [[900]; 4]);
        assert_eq!([after(70, 5), after(95, 1)], [[7], [5]]);
    }
}
