//! One line of a report: the sum of the rows that the report does not tell apart.

use std::borrow::Cow;

use super::served::{Served, Servers};
use crate::model::cores::{self, Need};
use crate::{Combine, Context, Figure, Row};

/// A CPU, core or socket.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Area {
    pub order: [u32; 3],
    /// As perf writes it: `CPU3`, `S0-D0-C1` or `S0`.
    pub label: String,
    /// How many CPUs it has.
    pub cpus: usize,
}

/// One line of a [`Report`](super::Report).
#[derive(Clone, Debug)]
pub struct Line {
    pub(super) row: Row,
    pub(crate) area: Option<Area>,
    /// For each repeat, the value of each of [`summed_figures`] and then of each event.
    pub(super) runs: Vec<Vec<u64>>,
    /// Its share on each kind of core, where those differ in the events that they have.
    cores: Vec<Line>,
    /// What went to packets, and to requests.
    pub(super) served: Vec<Served>,
}

/// Something that a row has a number for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Measure {
    /// One of a row's own numbers, such as [`Measure::CALLS`].
    Figure(&'static Figure),
    /// The event at this index of [`Snapshot::events`](crate::Snapshot::events).
    Event(usize),
}

impl Measure {
    /// [`Row::calls`].
    pub const CALLS: Self = Self::Figure(&Figure::CALLS);
    /// [`Row::time_ns`].
    pub const TIME: Self = Self::Figure(&Figure::TIME);

    pub(super) fn index(self) -> Option<usize> {
        match self {
            Self::Figure(figure) => summed_figures().position(|it| it == figure),
            Self::Event(index) => Some(summed_figures().count() + index),
        }
    }
}

fn summed_figures() -> impl Iterator<Item = &'static Figure> {
    Figure::ALL.iter().chain(Figure::WORK).filter(|figure| figure.combine == Combine::Sum)
}

/// A line of one row and one repeat.
impl From<Row> for Line {
    fn from(row: Row) -> Self {
        let served = Served::of(&[(0, &row)], 1, &Servers::default());
        let cores = row.cores.iter().cloned().map(Self::from).collect();
        Self { runs: vec![values(&row).collect()], row, area: None, cores, served }
    }
}

impl Line {
    /// Adds up rows, each with the index of its run. A run without a row counts as 0.
    pub(super) fn of(rows: &[(usize, &Row)], run_count: usize, area: Option<Area>) -> Option<Self> {
        let row = Row::total(rows.iter().map(|(_, row)| *row))?;
        let mut runs = vec![vec![0; values(&row).count()]; run_count];
        let has_contexts = rows.iter().any(|(_, row)| !row.is_part());
        for (run, row) in rows {
            add(&mut runs[*run], values(row), has_contexts && row.is_part());
        }
        add_estimates(&mut runs, rows, &row);
        let cores =
            by_kind(rows).iter().filter_map(|rows| Self::of(rows, run_count, None)).collect();
        Some(Self { row, area, runs, cores, served: Vec::new() })
    }

    /// The same, with what [`Line::serving`] needs.
    pub(super) fn with_work(
        rows: &[(usize, &Row)],
        run_count: usize,
        area: Option<Area>,
        servers: &Servers,
    ) -> Option<Self> {
        let mut line = Self::of(rows, run_count, area)?;
        line.served = Served::of(rows, run_count, servers);
        for (share, rows) in line.cores.iter_mut().zip(by_kind(rows)) {
            share.served = Served::of(&rows, run_count, servers);
        }
        Some(line)
    }

    /// Adds up lines of one report.
    pub fn sum(lines: &[&Self]) -> Option<Self> {
        let (first, rest) = lines.split_first()?;
        let mut runs: Vec<_> = first.runs.iter().map(|run| vec![0; run.len()]).collect();
        let has_contexts = lines.iter().any(|line| !line.row.is_part());
        for line in lines {
            for (sums, more) in runs.iter_mut().zip(&line.runs) {
                add(sums, more.iter().copied(), has_contexts && line.row.is_part());
            }
        }
        let area = first.area.clone().filter(|_| rest.iter().all(|line| line.area == first.area));
        let kinds = cores::by_kind(lines.iter().flat_map(|line| line.shares()), |line| &line.row);
        let cores = kinds.iter().filter_map(|lines| Self::sum(lines)).collect();
        Some(Self {
            row: Row::total(lines.iter().map(|line| &line.row))?,
            area,
            runs,
            cores,
            served: Served::sum(lines),
        })
    }

    fn shares(&self) -> &[Self] {
        if self.cores.is_empty() { std::slice::from_ref(self) } else { &self.cores }
    }

    /// As [`Row::where_counted`].
    pub fn where_counted(&self, events: &[usize]) -> Cow<'_, Self> {
        self.narrowed(&Need::all(events))
    }

    pub(super) fn narrowed(&self, need: &Need) -> Cow<'_, Self> {
        let chosen = need.choose(&self.cores, |line| &line.row);
        let Some(mut part) = chosen.and_then(|lines| Self::sum(&lines)) else {
            return Cow::Borrowed(self);
        };
        part.row.take_shared_events(&self.row);
        Cow::Owned(part)
    }

    /// The sum over all repeats; [`Report::mean`](super::Report::mean) gives one repeat's share.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// The CPU, core or socket that it covers, as perf writes them: `CPU3`, `S0-D0-C1` or `S0`.
    pub fn area(&self) -> Option<&str> {
        self.area.as_ref().map(|area| area.label.as_str())
    }

    /// Whether it is of an interrupt context, and not a plain count or what lies outside them.
    pub fn is_interrupt(&self) -> bool {
        !matches!(self.row.context, Context::Outside | Context::Unbound)
    }

    /// The value over all repeats, if it was measured.
    pub fn total(&self, measure: Measure) -> Option<u64> {
        match measure {
            Measure::Figure(figure) => figure.of(&self.row),
            Measure::Event(index) => self.row.events.get(index)?.value,
        }
    }

    /// The total divided by the calls, if there were any. For an event, they are the calls on the
    /// CPUs that have it.
    pub fn per_call(&self, measure: Measure) -> Option<f64> {
        let calls = match measure {
            Measure::Figure(_) => self.row.calls,
            Measure::Event(event) => self.row.where_counted(&[event]).calls,
        };
        Some(self.total(measure)? as f64 / calls.filter(|&calls| calls > 0)? as f64)
    }

    /// The standard error of the repeats' mean, as a share of that mean, which is what perf shows
    /// after `+-`. `None` for one repeat, and for a quantile or a maximum.
    pub fn standard_error(&self, measure: Measure) -> Option<f64> {
        standard_error(&self.series(measure))
    }

    /// How far the probe can have put the [`total`](Self::total) off.
    pub(super) fn noise(&self, measure: Measure) -> f64 {
        let place = match measure {
            Measure::Figure(figure) if *figure == Figure::TIME => 0,
            Measure::Figure(_) => return 0.0,
            Measure::Event(event) => 1 + event,
        };
        self.row.noise.get(place).map_or(0.0, |noise| *noise as f64)
    }

    /// The value in each repeat.
    pub(super) fn series(&self, measure: Measure) -> Vec<f64> {
        self.values_of(self.total(measure).and(measure.index()))
    }

    pub(super) fn values_of(&self, index: Option<usize>) -> Vec<f64> {
        self.runs.iter().filter_map(|run| Some(*run.get(index?)? as f64)).collect()
    }
}

/// The rows' shares on each kind of core.
fn by_kind<'a>(rows: &[(usize, &'a Row)]) -> Vec<Vec<(usize, &'a Row)>> {
    let shares = rows.iter().flat_map(|(run, row)| row.shares().iter().map(|it| (*run, it)));
    cores::by_kind(shares, |(_, row)| row)
}

/// The standard error of the mean, as a share of the mean.
pub(super) fn standard_error(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (values.len() > 1).then(|| if mean == 0.0 { 0.0 } else { (variance / count).sqrt() / mean })
}

fn values(row: &Row) -> impl Iterator<Item = u64> {
    let events = row.events.iter().map(|count| count.value);
    summed_figures().map(|figure| figure.of(row)).chain(events).map(|value| value.unwrap_or(0))
}

/// A row that a counter missed gets its share of the `total`, so that its run does not read as 0.
fn add_estimates(runs: &mut [Vec<u64>], rows: &[(usize, &Row)], total: &Row) {
    for (run, row) in rows {
        for (event, _) in row.events.iter().enumerate().filter(|(_, it)| it.missed_its_turn()) {
            let whole = total.where_counted(&[event]);
            let value = whole.events.get(event).and_then(|count| count.value).unwrap_or(0);
            let share =
                row.raw_time_ns.unwrap_or(0) as f64 / whole.raw_time_ns.unwrap_or(0).max(1) as f64;
            if let Some(sum) = Measure::Event(event).index().and_then(|at| runs[*run].get_mut(at)) {
                *sum = sum.saturating_add((value as f64 * share) as u64);
            }
        }
    }
}

/// As in [`Row::total`], a part's calls are not added to those of contexts.
fn add(sums: &mut [u64], values: impl Iterator<Item = u64>, without_calls: bool) {
    let skipped = Measure::CALLS.index().filter(|_| without_calls);
    for (index, (sum, value)) in sums.iter_mut().zip(values).enumerate() {
        if Some(index) != skipped {
            *sum = sum.saturating_add(value);
        }
    }
}
