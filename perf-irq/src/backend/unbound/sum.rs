//! Adds one event's readings from many CPUs or tasks into one count.

use perf_core::Reading;

use crate::{Count, CountState};

#[derive(Clone, Default)]
pub(super) struct Sum {
    parts: usize,
    /// A pinned counter was off the PMU for a time that is not known.
    evicted: bool,
    raw: u64,
    scaled: u64,
    enabled_ns: u64,
    running_ns: u64,
    /// The enabled time of the parts that never ran.
    unseen_ns: u64,
}

impl Sum {
    pub fn add(&mut self, reading: Option<Reading>) {
        self.parts += 1;
        let Some(reading) = reading else {
            self.evicted = true;
            return;
        };
        self.raw = self.raw.saturating_add(reading.value);
        self.scaled = self.scaled.saturating_add(reading.scaled().unwrap_or(reading.value));
        self.enabled_ns += reading.enabled_ns.max(reading.running_ns);
        self.running_ns += reading.running_ns;
        if reading.running_ns == 0 {
            self.unseen_ns += reading.enabled_ns;
        }
    }

    /// Each part is scaled by its own running time, since an idle CPU and a busy one need not
    /// share one ratio. A part that never ran is taken to be like the others.
    pub fn count(&self) -> Count {
        if self.parts == 0 {
            return Count::missing(CountState::NotSupported);
        }
        // A task that never ran was never enabled either, and 0 is its exact count.
        let coverage = match self.enabled_ns {
            _ if self.evicted => 0.0,
            0 => 1.0,
            enabled_ns => self.running_ns as f64 / enabled_ns as f64,
        };
        let mut count = Count::covering(self.raw, coverage);
        count.running_ns = Some(self.running_ns);
        if count.state == CountState::Scaled {
            let whole = u128::from(self.scaled) * u128::from(self.enabled_ns);
            let estimate = whole / u128::from(self.enabled_ns - self.unseen_ns);
            count.value = Some(estimate.try_into().unwrap_or(u64::MAX));
        }
        count
    }
}
