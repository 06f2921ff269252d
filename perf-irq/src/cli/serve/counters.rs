//! The values of one series. They are sums of intervals, so they never fall.

use perf_irq::internal::Figure;
use perf_irq::{Count, CountState, Histogram, Row};

/// The upper bounds of the histograms' buckets, in nanoseconds and as labels.
pub const BOUNDS: [(u64, &str); 12] = [
    (1_000, r#"le="1e-06""#),
    (2_000, r#"le="2e-06""#),
    (5_000, r#"le="5e-06""#),
    (10_000, r#"le="1e-05""#),
    (20_000, r#"le="2e-05""#),
    (50_000, r#"le="5e-05""#),
    (100_000, r#"le="0.0001""#),
    (200_000, r#"le="0.0002""#),
    (500_000, r#"le="0.0005""#),
    (1_000_000, r#"le="0.001""#),
    (10_000_000, r#"le="0.01""#),
    (u64::MAX, r#"le="+Inf""#),
];

/// A total is absent until it is measured.
fn add(total: &mut Option<u64>, more: Option<u64>) {
    if let Some(more) = more {
        *total = Some(total.unwrap_or(0).saturating_add(more));
    }
}

#[derive(Default)]
pub struct Counters {
    /// One for each of [`figures`].
    figures: [Option<u64>; Figure::ALL.len() + Figure::WORK.len()],
    pub events: Vec<EventTotal>,
}

fn figures() -> impl Iterator<Item = &'static Figure> {
    Figure::ALL.iter().chain(Figure::WORK)
}

impl Counters {
    pub fn get(&self, figure: &Figure) -> Option<u64> {
        self.figures[figures().position(|it| it == figure)?]
    }

    pub fn add(&mut self, row: &Row) {
        for (total, figure) in self.figures.iter_mut().zip(figures()) {
            add(total, figure.metric.and_then(|_| figure.of(row)));
        }
        self.add_events(row);
        for (event, (total, count)) in self.events.iter_mut().zip(&row.events).enumerate() {
            if count.state != CountState::NotSupported {
                add(&mut total.calls, row.where_counted(&[event]).calls);
            }
        }
    }

    /// A part's time and events are its context's too, and its calls are not.
    pub fn add_part(&mut self, row: &Row) {
        for (total, figure) in self.figures.iter_mut().zip(figures()) {
            if *figure == Figure::TIME {
                add(total, row.time_ns);
            } else if *figure == Figure::CALLS {
                add(total, Some(0));
            }
        }
        self.add_events(row);
    }

    fn add_events(&mut self, row: &Row) {
        self.events.resize(row.events.len(), EventTotal::default());
        let weight = row.raw_time_ns.or(row.time_ns).unwrap_or(1) as f64;
        self.events.iter_mut().zip(&row.events).for_each(|(total, count)| total.add(count, weight));
    }
}

/// An event that is multiplexed can miss a rare context for a whole interval. Such time is then
/// estimated from the rest, as it is within an interval.
#[derive(Clone, Default)]
pub struct EventTotal {
    /// An estimate can fall, which Prometheus would take for a restart. This is the highest so far.
    pub value: Option<u64>,
    /// The calls on the CPUs that have the event.
    pub calls: Option<u64>,
    sum: u64,
    /// The context's time in the intervals that had a value, in those that had none, and while the
    /// event was counting.
    known_ns: f64,
    unknown_ns: f64,
    counted_ns: f64,
}

impl EventTotal {
    fn add(&mut self, count: &Count, time_ns: f64) {
        match count.value {
            Some(value) => {
                self.sum = self.sum.saturating_add(value);
                self.known_ns += time_ns;
                self.counted_ns += time_ns * count.coverage.unwrap_or(1.0);
            }
            None if count.state == CountState::NotSupported => return,
            None => self.unknown_ns += time_ns,
        }
        if self.known_ns > 0.0 {
            let missed = self.sum as f64 * self.unknown_ns / self.known_ns;
            self.value = self.value.max(Some(self.sum.saturating_add(missed as u64)));
        } else {
            // A context that has run uncounted has no sample: 0 would read as a rate of 0.
            self.value = self.value.or(count.value).filter(|_| self.unknown_ns == 0.0);
        }
    }

    /// The share of the time that it was counted for.
    pub fn coverage(&self) -> Option<f64> {
        let all_ns = self.known_ns + self.unknown_ns;
        (all_ns > 0.0).then(|| self.counted_ns / all_ns)
    }
}

#[derive(Default)]
pub struct Distribution {
    /// The calls at or below each of [`BOUNDS`].
    pub at_most: [u64; BOUNDS.len()],
    pub sum_ns: Option<u64>,
}

impl Distribution {
    pub fn add(&mut self, histogram: Option<&Histogram>) {
        let Some(histogram) = histogram else { return };
        for (count, (bound, _)) in self.at_most.iter_mut().zip(BOUNDS) {
            let below = histogram.buckets.iter().filter(|it| it.low.midpoint(it.high) <= bound);
            *count += below.map(|bucket| bucket.count).sum::<u64>();
        }
        add(&mut self.sum_ns, Some(histogram.sum));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_has_only_the_calls_of_the_cpus_that_have_it() {
        let row = |calls: u64, state: &str| -> Row {
            serde_json::from_value(json!({"calls": calls, "events": [{"state": state}]})).unwrap()
        };
        let (big, small) = (row(10, "counted"), row(90, "not-supported"));
        let mut counters = Counters::default();
        counters.add(&Row::total([&big, &small]).unwrap());
        counters.add(&small);
        assert_eq!((counters.get(&Figure::CALLS), counters.events[0].calls), (Some(190), Some(10)));
    }
}
