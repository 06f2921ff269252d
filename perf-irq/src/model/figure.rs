//! The table of figures. Every output takes a row's numbers from here.

use super::{Histogram, Row, Split, WorkUnit};

/// What a [`Figure`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Calls, or other things that are counted.
    Count,
    /// Nanoseconds.
    Nanoseconds,
}

/// How the [`Figure`]s of several rows, intervals or runs make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Combine {
    /// They are added. Such a figure also has a rate, and a mean over repeated runs.
    Sum,
    /// It is computed again from the sum of the histograms.
    Quantile,
    /// The greatest is kept.
    Max,
}

/// One number of a [`Row`], with all that an output needs to show it.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    /// Its name in JSON, CSV and Python.
    pub name: &'static str,
    /// What it counts.
    pub unit: Unit,
    /// How rows add up.
    pub combine: Combine,
    /// Its heading in a table of totals; `None` if tables leave it out.
    pub heading: Option<&'static str>,
    /// Its heading in a live view, which shows sums as rates; `None` if that leaves it out.
    pub live_heading: Option<&'static str>,
    /// The name and help text of its Prometheus counter, which has times in seconds.
    pub metric: Option<(&'static str, &'static str)>,
    get: fn(&Row) -> Option<u64>,
    /// The row's field, unless the figure is computed when it is read.
    field: Option<fn(&mut Row) -> &mut Option<u64>>,
}

/// The figure that is kept in this field of a row.
macro_rules! field {
    ($name:ident, $unit:ident, $combine:ident) => {
        Figure {
            field: Some(|row| &mut row.$name),
            ..Figure::new(stringify!($name), Unit::$unit, Combine::$combine, |row| row.$name)
        }
    };
}

impl Figure {
    /// The figures that every row has a place for, in the order of JSON.
    pub const ALL: &[Self] = &[
        Self::CALLS,
        field!(handled, Count, Sum),
        field!(unhandled, Count, Sum)
            .heading("unhandled")
            .metric("perf_irq_unhandled_total", "Calls of a handler that returned IRQ_NONE."),
        field!(ksoftirqd_calls, Count, Sum),
        Self::TIME,
        field!(raw_time_ns, Nanoseconds, Sum),
        Self::MAX,
        field!(p50_ns, Nanoseconds, Quantile),
        Self::P99,
        field!(raw_max_ns, Nanoseconds, Max),
        field!(raw_p99_ns, Nanoseconds, Quantile),
    ];

    /// The figures of [`Row::latency`], which is measured only on request.
    pub const LATENCY: &[Self] = &[
        Self::latency("latency_p50_ns", |row| latency_quantile(row, 0.5)).heading("wait p50"),
        Self::latency("latency_p99_ns", |row| latency_quantile(row, 0.99))
            .heading("wait p99")
            .live("P99 WAIT"),
        Self::latency("latency_max_ns", |row| latency_quantile(row, 1.0)).heading("wait max"),
    ];

    /// The figures of [`Row::work`], which only rows that are split by device have.
    pub const WORK: &[Self] = &[
        Self::work("packets", |row| work_count(row, WorkUnit::Packets))
            .heading("packets")
            .metric("perf_irq_packets_total", "Packets that a network device received."),
        Self::work("requests", |row| work_count(row, WorkUnit::Requests))
            .heading("requests")
            .metric("perf_irq_requests_total", "Requests that a disk completed."),
        Self::work("budget_exhausted", |row| row.work?.budget_exhausted)
            .heading("polls out of budget")
            .metric("perf_irq_budget_exhausted_total", "NAPI polls that used up their budget."),
    ];

    /// [`Row::calls`].
    pub const CALLS: Self = field!(calls, Count, Sum)
        .heading("calls")
        .live("CALLS/s")
        .metric("perf_irq_calls_total", "Completed invocations.");

    /// [`Row::time_ns`].
    pub const TIME: Self = field!(time_ns, Nanoseconds, Sum)
        .heading("time")
        .live("CPU%")
        .metric("perf_irq_time_seconds_total", "Time in the context, without nested contexts.");

    /// [`Row::p99_ns`].
    pub const P99: Self = field!(p99_ns, Nanoseconds, Quantile).heading("p99").live("P99");

    /// [`Row::max_ns`].
    pub const MAX: Self = field!(max_ns, Nanoseconds, Max).heading("max").live("MAX");

    /// The figures that rows have only with these options, beyond [`ALL`](Self::ALL).
    pub(crate) fn asked_for(
        by: &[Split],
        latency: bool,
    ) -> impl Iterator<Item = &'static Self> + use<> {
        let work = if by.contains(&Split::Device) { Self::WORK } else { &[] };
        work.iter().chain(if latency { Self::LATENCY } else { &[] })
    }

    /// Looks a figure up by its [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .chain(Self::LATENCY)
            .chain(Self::WORK)
            .find(|figure| figure.name == name)
            .copied()
    }

    /// Its value in a row, if it was measured.
    pub fn of(&self, row: &Row) -> Option<u64> {
        (self.get)(row)
    }

    /// Adds `row`'s value to `total`'s. Quantiles are left for the caller to compute again.
    pub(super) fn add(&self, total: &mut Row, row: &Row) {
        let Some(field) = self.field.map(|field| field(total)) else { return };
        match self.combine {
            Combine::Sum => *field = super::row::sum(*field, self.of(row)),
            Combine::Max => *field = self.of(row).max(*field),
            Combine::Quantile => {}
        }
    }

    /// The row's field, if it has one that is a sum.
    pub(super) fn sum_in<'a>(&self, row: &'a mut Row) -> Option<&'a mut Option<u64>> {
        self.field.filter(|_| self.combine == Combine::Sum).map(|field| field(row))
    }

    const fn new(
        name: &'static str,
        unit: Unit,
        combine: Combine,
        get: fn(&Row) -> Option<u64>,
    ) -> Self {
        let (heading, live_heading) = (None, None);
        Self { name, unit, combine, heading, live_heading, metric: None, get, field: None }
    }

    const fn latency(name: &'static str, get: fn(&Row) -> Option<u64>) -> Self {
        Self::new(name, Unit::Nanoseconds, Combine::Quantile, get)
    }

    const fn work(name: &'static str, get: fn(&Row) -> Option<u64>) -> Self {
        Self::new(name, Unit::Count, Combine::Sum, get)
    }

    const fn heading(self, heading: &'static str) -> Self {
        Self { heading: Some(heading), ..self }
    }

    const fn live(self, heading: &'static str) -> Self {
        Self { live_heading: Some(heading), ..self }
    }

    const fn metric(self, name: &'static str, help: &'static str) -> Self {
        Self { metric: Some((name, help)), ..self }
    }
}

impl PartialEq for Figure {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Figure {}

fn work_count(row: &Row, unit: WorkUnit) -> Option<u64> {
    row.work.filter(|work| work.unit == unit)?.whole_count()
}

fn latency_quantile(row: &Row, quantile: f64) -> Option<u64> {
    Histogram::quantile(row.latency.as_ref()?, quantile)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_of_a_row_is_in_the_table() {
        let serde_json::Value::Object(row) = serde_json::to_value(Row::default()).unwrap() else {
            panic!("a row is an object");
        };
        let takes_a_number = |name: &&String| {
            serde_json::from_value::<Row>(serde_json::json!({ *name: u64::MAX })).is_ok()
        };
        let mut numbers: Vec<_> = row.keys().filter(takes_a_number).collect();
        let mut names: Vec<_> = Figure::ALL.iter().map(|figure| figure.name).collect();
        numbers.sort();
        names.sort();
        assert_eq!(numbers, names);
    }
}
