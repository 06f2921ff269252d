//! Turns snapshots into a bounded set of series whose counters never fall.

use std::collections::BTreeMap;

use perf_irq::{ContextId, Figure, Histogram, Part, Row, Snapshot};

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
    /// One for each of [`figures`].
    figures: [Monotonic; Figure::ALL.len() + Figure::WORK.len()],
    /// Each event's total, and the share of the time that it was counted for.
    pub events: Vec<(Monotonic, Option<f64>)>,
}

fn figures() -> impl Iterator<Item = &'static Figure> {
    Figure::ALL.iter().chain(Figure::WORK)
}

impl Counters {
    pub fn get(&self, figure: &Figure) -> Option<u64> {
        self.figures[figures().position(|it| it == figure)?].0
    }

    fn raise(&mut self, total: &Row) {
        for (counter, figure) in self.figures.iter_mut().zip(figures()) {
            counter.raise(figure.of(total));
        }
        self.events.resize(total.events.len(), Default::default());
        for ((value, coverage), count) in self.events.iter_mut().zip(&total.events) {
            // A count that is no longer known loses its sample: repeating it would read as a rate of 0.
            *value = Monotonic(count.value.and(value.0.max(count.value)));
            *coverage = count.coverage;
        }
    }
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
#[derive(Default)]
pub struct Series {
    /// Whole contexts, with their parts added in.
    pub counters: BTreeMap<String, Counters>,
    /// These are never split by CPU, which would multiply the series by the buckets as well.
    pub distributions: BTreeMap<String, Distributions>,
    /// Callbacks and devices.
    pub parts: BTreeMap<String, Counters>,
    pub part_durations: BTreeMap<String, Distribution>,
    /// The longest recent call of each context.
    pub recent: BTreeMap<String, u64>,
    /// How many incidents had each outcome.
    pub incidents: Option<[(&'static str, u64); 2]>,
    /// The rows of the last snapshot that were beyond the limit.
    pub folded_rows: usize,
    max_rows: usize,
}

type Groups<'a> = BTreeMap<String, Vec<&'a Row>>;

impl Series {
    pub fn new(max_rows: usize) -> Self {
        Self { max_rows, ..Self::default() }
    }

    /// Takes in the totals since the start. A row keeps its series for good; once the limit is
    /// reached, new rows are added up by context under the name `(other)`, and new parts are only
    /// in their context's series.
    pub fn update(&mut self, snapshot: &Snapshot) {
        self.folded_rows = 0;
        self.update_contexts(&snapshot.rows);
        self.update_parts(&snapshot.rows);
    }

    /// Contexts that are beyond the limit share a series here too.
    pub fn set_recent(&mut self, maxima: BTreeMap<&ContextId, u64>) {
        self.recent.clear();
        for (id, max_ns) in maxima {
            let labels = Some(context_labels(id)).filter(|it| self.distributions.contains_key(it));
            let other = || context_labels(&ContextId::new(id.context, "(other)"));
            let known = self.recent.entry(labels.unwrap_or_else(other)).or_default();
            *known = max_ns.max(*known);
        }
    }

    fn is_full(&self) -> bool {
        self.counters.len() + self.parts.len() >= self.max_rows
    }

    fn update_contexts(&mut self, rows: &[Row]) {
        let (mut by_labels, mut by_context) = (Groups::new(), Groups::new());
        for row in rows {
            let mut context = context_labels(&row.id());
            let mut labels = with_cpu(&context, row);
            if self.is_full() && !self.counters.contains_key(&labels) {
                context = context_labels(&ContextId::new(row.context, "(other)"));
                labels.clone_from(&context);
                self.folded_rows += usize::from(!row.is_part());
            }
            self.counters.entry(labels.clone()).or_default();
            by_labels.entry(labels).or_default().push(row);
            by_context.entry(context).or_default().push(row);
        }
        for (labels, rows) in by_labels {
            let counters = self.counters.entry(labels).or_default();
            whole(&rows).inspect(|total| counters.raise(total));
        }
        for (labels, rows) in by_context {
            let Some(total) = whole(&rows) else { continue };
            let distributions = self.distributions.entry(labels).or_default();
            // No row has the time of a whole call then, and old counts would read as a rate of 0.
            match rows.iter().any(|row| row.is_part()) {
                true => distributions.duration = Distribution::default(),
                false => distributions.duration.raise(total.time_histogram.as_ref()),
            }
            distributions.latency.raise(total.latency.as_ref());
        }
    }

    fn update_parts(&mut self, rows: &[Row]) {
        let (mut by_labels, mut by_part) = (Groups::new(), Groups::new());
        for (row, part) in rows.iter().filter_map(|row| Some((row, row.part()?))) {
            let part = format!("{},{}", context_labels(&row.id()), part_labels(&part));
            let labels = with_cpu(&part, row);
            if self.is_full() && !self.parts.contains_key(&labels) {
                self.folded_rows += 1;
                continue;
            }
            self.parts.entry(labels.clone()).or_default();
            by_labels.entry(labels).or_default().push(row);
            by_part.entry(part).or_default().push(row);
        }
        for (labels, total) in totals(by_labels) {
            self.parts.entry(labels).or_default().raise(&total);
        }
        for (labels, total) in totals(by_part) {
            self.part_durations.entry(labels).or_default().raise(total.time_histogram.as_ref());
        }
    }
}

/// A thread's parts can end before its own first call does.
fn whole(rows: &[&Row]) -> Option<Row> {
    let mut total = Row::total(rows.iter().copied())?;
    if rows.iter().all(|row| row.is_part()) {
        total.calls = Some(0);
    }
    Some(total)
}

fn with_cpu(labels: &str, row: &Row) -> String {
    row.cpu.map_or_else(|| labels.into(), |cpu| format!("{labels},cpu=\"{cpu}\""))
}

/// Only those that apply. Prometheus takes a missing label for an empty one.
fn part_labels(part: &Part) -> String {
    let device = part.device.as_ref();
    let labels = [
        ("callback", part.callback.map(|kind| kind.to_string())),
        ("function", part.function.clone()),
        ("module", part.module.clone()),
        ("device", device.map(|device| device.name.clone())),
        ("queue", device.and_then(|device| Some(device.queue?.to_string()))),
        ("netns", device.and_then(|device| Some(device.netns?.to_string()))),
    ];
    let labels = labels.into_iter().filter_map(|(name, value)| Some(label(name, &value?)));
    labels.collect::<Vec<_>>().join(",")
}

fn totals(groups: Groups<'_>) -> impl Iterator<Item = (String, Row)> {
    groups.into_iter().filter_map(|(labels, rows)| Some((labels, Row::total(rows)?)))
}

fn context_labels(id: &ContextId) -> String {
    let number = |value: Option<u32>| value.map(|value| value.to_string()).unwrap_or_default();
    let name = label("name", &id.name);
    let (irq, action) = (number(id.irq), number(id.action));
    format!(r#"context="{}",irq="{irq}",action="{action}",{name}"#, id.context)
}
