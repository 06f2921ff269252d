//! Turns snapshots into a bounded set of series whose counters never fall.

use std::collections::BTreeMap;

use perf_irq::{ContextId, Figure, Histogram, Row, Snapshot};

use super::exposition::label;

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

/// A total that is absent until it is measured, and then only grows.
///
/// Taking off the probe's cost, or scaling a multiplexed count, can make a total step back a
/// little. Prometheus would take that for a restart and add the whole total to the rate.
#[derive(Clone, Copy, Default)]
pub struct Monotonic(pub Option<u64>);

impl Monotonic {
    fn raise(&mut self, total: Option<u64>) {
        self.0 = self.0.max(total);
    }
}

#[derive(Default)]
pub struct Counters {
    /// One for each of [`Figure::ALL`].
    pub figures: [Monotonic; Figure::ALL.len()],
    /// Each event's total, and the share of the time that it was counted for.
    pub events: Vec<(Monotonic, Option<f64>)>,
}

#[derive(Default)]
pub struct Distribution {
    /// The calls at or below each of [`BOUNDS`].
    pub at_most: [Monotonic; BOUNDS.len()],
    pub sum_ns: Monotonic,
}

impl Distribution {
    fn raise(&mut self, histogram: Option<&Histogram>) {
        let Some(histogram) = histogram else { return };
        for (count, (bound, _)) in self.at_most.iter_mut().zip(BOUNDS) {
            let below = histogram.buckets.iter().filter(|it| it.low.midpoint(it.high) <= bound);
            count.raise(Some(below.map(|bucket| bucket.count).sum()));
        }
        self.sum_ns.raise(Some(histogram.sum));
    }
}

#[derive(Default)]
pub struct Distributions {
    pub duration: Distribution,
    pub latency: Distribution,
}

/// Every series so far, by its labels.
pub struct Series {
    pub counters: BTreeMap<String, Counters>,
    /// These are never split by CPU, which would multiply the series by the buckets as well.
    pub distributions: BTreeMap<String, Distributions>,
    /// The rows of the last snapshot that were beyond the limit.
    pub folded_rows: usize,
    max_rows: usize,
}

impl Series {
    pub fn new(max_rows: usize) -> Self {
        Self { counters: BTreeMap::new(), distributions: BTreeMap::new(), folded_rows: 0, max_rows }
    }

    /// Takes in the totals since the start. A row keeps its series for good; once the limit is
    /// reached, new rows are added up by context under the name `(other)`.
    pub fn update(&mut self, snapshot: &Snapshot) {
        let mut by_labels = BTreeMap::<String, Vec<&Row>>::new();
        let mut by_context = BTreeMap::<String, Vec<&Row>>::new();
        self.folded_rows = 0;
        for row in &snapshot.rows {
            let mut context = context_labels(&row.id());
            let mut labels = match row.cpu {
                Some(cpu) => format!("{context},cpu=\"{cpu}\""),
                None => context.clone(),
            };
            if self.counters.len() >= self.max_rows && !self.counters.contains_key(&labels) {
                context = context_labels(&ContextId::new(row.context, "(other)"));
                labels.clone_from(&context);
                self.folded_rows += 1;
            }
            self.counters.entry(labels.clone()).or_default();
            by_labels.entry(labels).or_default().push(row);
            by_context.entry(context).or_default().push(row);
        }
        for (labels, total) in totals(by_labels) {
            let counters = self.counters.entry(labels).or_default();
            for (counter, figure) in counters.figures.iter_mut().zip(Figure::ALL) {
                counter.raise(figure.of(&total));
            }
            counters.events.resize(total.events.len(), Default::default());
            for ((value, coverage), count) in counters.events.iter_mut().zip(&total.events) {
                // A count that is no longer known loses its sample: repeating it would read as a rate of 0.
                *value = Monotonic(count.value.and(value.0.max(count.value)));
                *coverage = count.coverage;
            }
        }
        for (labels, total) in totals(by_context) {
            let distributions = self.distributions.entry(labels).or_default();
            distributions.duration.raise(total.time_histogram.as_ref());
            distributions.latency.raise(total.latency.as_ref());
        }
    }
}

fn totals(groups: BTreeMap<String, Vec<&Row>>) -> impl Iterator<Item = (String, Row)> {
    groups.into_iter().filter_map(|(labels, rows)| Some((labels, Row::total(rows)?)))
}

fn context_labels(id: &ContextId) -> String {
    let number = |value: Option<u32>| value.map(|value| value.to_string()).unwrap_or_default();
    let name = label("name", &id.name);
    let (irq, action) = (number(id.irq), number(id.action));
    format!(r#"context="{}",irq="{irq}",action="{action}",{name}"#, id.context)
}
