//! `--format json`: one object for each report, on one line. Keys may be added, never changed.

use std::borrow::Cow;

use crate::runs::{Aggregation, HistogramOf, Line, Measure, Report};
use crate::{
    Backend, Bucket, Context, CountState, Dropped, Figure, Shortfall, Split, Untimed, Warning, Work,
};
use serde::{Serialize, Serializer};

use crate::format::json::{Header, Object};

#[derive(Serialize)]
struct Document<'a, R> {
    #[serde(flatten)]
    header: Header<'a>,
    backend: Backend,
    elapsed_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    interval_end_ns: Option<u64>,
    runs: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    elapsed_spread: Option<f64>,
    cpus: &'a [u32],
    rows: Vec<R>,
    untimed: &'a Option<Vec<Untimed>>,
    time_squeeze: Option<u64>,
    steal_ns: Option<u64>,
    total: Option<Figures<'a>>,
    probe: Option<Probe<'a>>,
    dropped: Dropped,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    shortfalls: &'a [Shortfall],
    findings: &'a [String],
    #[serde(flatten, with = "crate::model::warnings_json")]
    warnings: &'a [Warning],
}

#[derive(Serialize)]
struct Probe<'a> {
    corrected: bool,
    time_ns: u64,
    noise_ns: u64,
    pair_ns: u64,
    events: Object<'a, Option<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_noise: Option<Object<'a, Option<u64>>>,
}

/// In an `Option<Option<_>>`, the outer says whether the key was asked for, and the inner whether
/// its value is known.
#[derive(Serialize)]
struct Row<'a, K> {
    context: Context,
    irq: Option<u32>,
    action: Option<u32>,
    name: &'a Option<String>,
    cpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    core: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    socket: Option<Option<&'a str>>,
    #[serde(flatten)]
    splits: Object<'a, K>,
    #[serde(skip_serializing_if = "Option::is_none")]
    work: Option<Option<Work>>,
    #[serde(flatten)]
    figures: Figures<'a>,
}

#[derive(Serialize)]
struct Figures<'a> {
    #[serde(flatten)]
    numbers: Object<'a, Option<u64>>,
    within_noise: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls_spread: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_spread: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency: Option<Option<Latency<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    histogram: Option<Option<&'a [Bucket]>>,
    events: Object<'a, Count<'a>>,
    metrics: Object<'a, Option<f64>>,
}

#[derive(Serialize)]
struct Latency<'a> {
    count: u64,
    mean_ns: u64,
    #[serde(flatten)]
    quantiles: Object<'a, Option<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    histogram: Option<&'a [Bucket]>,
}

#[derive(Serialize)]
struct Count<'a> {
    state: CountState,
    value: Option<u64>,
    raw: Option<u64>,
    coverage: Option<f64>,
    /// `calls` and `time_ns` are present if some of the row ran on CPUs that lack the event.
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ns: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    within_noise: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quantity: Option<Option<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spread: Option<f64>,
}

/// The object that `perf-irq stat --format json` prints.
impl Serialize for Report<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let snapshot = self.snapshot();
        let total = Line::sum(&self.lines().iter().collect::<Vec<_>>());
        let keys = self.event_keys().iter().map(String::as_str);
        let probe = snapshot.probe.as_ref().map(|probe| Probe {
            corrected: probe.corrected,
            time_ns: probe.time_ns,
            noise_ns: probe.noise_ns,
            pair_ns: probe.pair_ns,
            events: Object(keys.clone().zip(probe.events.iter().copied()).collect()),
            event_noise: (!probe.event_noise.is_empty())
                .then(|| Object(keys.zip(probe.event_noise.iter().copied()).collect())),
        });
        let document = Document {
            header: Header::new(snapshot.started_at, &self.setup().origin),
            backend: snapshot.backend,
            elapsed_ns: self.mean(snapshot.elapsed_ns),
            interval_end_ns: self.end_ns(),
            runs: self.runs(),
            elapsed_spread: self.elapsed_standard_error(),
            cpus: &snapshot.cpus,
            rows: self.lines().iter().map(|line| row(self, line)).collect(),
            untimed: &snapshot.untimed,
            // Rounded up, as untimed calls are, so that what happened at all is not shown as 0.
            time_squeeze: snapshot.time_squeeze.map(|sum| sum.div_ceil(self.runs() as u64)),
            steal_ns: snapshot.steal_ns.map(|sum| self.mean(sum)),
            total: total.as_ref().map(|total| figures(self, total)),
            probe,
            dropped: snapshot.dropped,
            shortfalls: &snapshot.shortfalls,
            findings: self.findings(),
            warnings: &snapshot.warnings,
        };
        document.serialize(serializer)
    }
}

fn row<'a>(report: &'a Report, line: &'a Line) -> Row<'a, impl Serialize + use<'a>> {
    let (row, setup) = (line.row(), report.setup());
    let area = line.area();
    Row {
        context: row.context,
        irq: row.irq,
        action: row.action,
        name: &row.name,
        cpu: row.cpu,
        core: (setup.aggregation == Aggregation::Core).then_some(area),
        socket: (setup.aggregation == Aggregation::Socket).then_some(area),
        splits: Object(Split::keys(&setup.by, row)),
        work: setup.by.contains(&Split::Device).then(|| row.work.map(|sum| mean_work(report, sum))),
        figures: figures(report, line),
    }
}

fn mean_work(report: &Report, mut work: Work) -> Work {
    work.count = report.mean(work.count);
    work.budget_exhausted = work.budget_exhausted.map(|sum| report.mean(sum));
    work
}

fn figures<'a>(report: &'a Report, line: &'a Line) -> Figures<'a> {
    let (row, setup) = (line.row(), report.setup());
    let mean = |sum: Option<u64>| sum.map(|sum| report.mean(sum));
    let events =
        report.event_keys().iter().zip(&report.snapshot().events).zip(&row.events).enumerate();
    let events = events.map(|(index, ((key, info), count))| {
        let counted = Some(row.where_counted(&[index])).filter(|it| matches!(it, Cow::Owned(_)));
        let count = Count {
            calls: mean(counted.as_ref().and_then(|it| it.calls)),
            time_ns: mean(counted.as_ref().and_then(|it| it.time_ns)),
            state: count.state,
            value: mean(count.value),
            raw: mean(count.raw),
            coverage: count.coverage,
            within_noise: count.within_noise,
            unit: info.unit.as_deref(),
            quantity: (info.unit.is_some() || info.scale.is_some())
                .then(|| report.quantity(line, index)),
            spread: line.standard_error(Measure::Event(index)),
        };
        (key.as_str(), count)
    });
    let metrics = report.metrics().iter().map(|metric| metric.name());
    let histogram = setup.histogram.as_ref().map(|subject| match subject {
        HistogramOf::Event(_) => &row.event_histogram,
        _ => &row.time_histogram,
    });
    let numbers = Figure::ALL.iter().map(|it| (it.name, report.figure(it, line)));
    Figures {
        numbers: Object(numbers.collect()),
        within_noise: row.within_noise,
        calls_spread: line.standard_error(Measure::CALLS),
        time_spread: line.standard_error(Measure::TIME),
        latency: setup.latency.then(|| latency(row, histogram.is_some())),
        histogram: histogram.map(|histogram| Some(histogram.as_ref()?.buckets.as_slice())),
        events: Object(events.collect()),
        metrics: Object(metrics.zip(report.evaluate(line)).collect()),
    }
}

fn latency(row: &crate::Row, with_buckets: bool) -> Option<Latency<'_>> {
    let waits = row.latency.as_ref()?;
    let quantiles = Figure::LATENCY.iter();
    let quantiles = quantiles.map(|it| (it.name.trim_start_matches("latency_"), it.of(row)));
    Some(Latency {
        count: waits.count(),
        mean_ns: waits.sum.checked_div(waits.count())?,
        quantiles: Object(quantiles.collect()),
        histogram: with_buckets.then_some(&waits.buckets),
    })
}
