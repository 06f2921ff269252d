//! One line of a report: a row, summed over whatever the report folds together.

use perf_irq::{Context, Row};

/// A CPU, core or socket.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Area {
    pub order: [u32; 3],
    /// As perf writes it: `CPU3`, `S0-D0-C1` or `S0`.
    pub label: String,
    /// How many CPUs it has.
    pub cpus: usize,
}

#[derive(Clone)]
pub struct Line {
    /// The sum over all runs; [`Report::mean`](super::report::Report::mean) gives one run's share.
    pub row: Row,
    pub area: Option<Area>,
    /// Each run's own figures: calls, time, then the events.
    runs: Vec<Vec<u64>>,
}

#[derive(Clone, Copy)]
pub enum Figure {
    Calls,
    Time,
    Event(usize),
}

impl Figure {
    fn index(self) -> usize {
        match self {
            Self::Calls => 0,
            Self::Time => 1,
            Self::Event(index) => 2 + index,
        }
    }
}

impl Line {
    /// Adds up rows, each with the index of its run. A run without a row counts as 0.
    pub fn of(rows: &[(usize, &Row)], run_count: usize, area: Option<Area>) -> Option<Self> {
        let row = Row::total(rows.iter().map(|(_, row)| *row))?;
        let mut runs = vec![vec![0; 2 + row.events.len()]; run_count];
        for (run, row) in rows {
            let events = row.events.iter().map(|count| count.value);
            add(&mut runs[*run], [row.calls, row.time_ns].into_iter().chain(events));
        }
        Some(Self { row, area, runs })
    }

    pub fn sum(lines: &[&Self]) -> Option<Self> {
        let (first, rest) = lines.split_first()?;
        let mut runs = first.runs.clone();
        for (sum, more) in rest.iter().flat_map(|line| line.runs.iter().enumerate()) {
            add(&mut runs[sum], more.iter().copied().map(Some));
        }
        let area = first.area.clone().filter(|_| rest.iter().all(|line| line.area == first.area));
        Some(Self { row: Row::total(lines.iter().map(|line| &line.row))?, area, runs })
    }

    pub fn is_interrupt(&self) -> bool {
        !matches!(self.row.context, Context::Outside | Context::Unbound)
    }

    /// The figure over all runs, if it was measured.
    pub fn figure(&self, figure: Figure) -> Option<u64> {
        match figure {
            Figure::Calls => self.row.calls,
            Figure::Time => self.row.time_ns,
            Figure::Event(index) => self.row.events.get(index)?.value,
        }
    }

    pub fn per_call(&self, figure: Figure) -> Option<f64> {
        Some(self.figure(figure)? as f64 / self.row.calls.filter(|&calls| calls > 0)? as f64)
    }

    /// The figure in each run.
    pub fn series(&self, figure: Figure) -> Vec<f64> {
        let measured = self.runs.iter().filter(|_| self.figure(figure).is_some());
        measured.filter_map(|run| Some(*run.get(figure.index())? as f64)).collect()
    }

    pub fn spread(&self, figure: Figure) -> Option<f64> {
        spread(&self.series(figure))
    }
}

/// The standard error of the mean as a share of the mean, which is what perf shows after `+-`.
pub fn spread(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    (values.len() > 1).then(|| if mean == 0.0 { 0.0 } else { (variance / count).sqrt() / mean })
}

fn add(sums: &mut [u64], values: impl Iterator<Item = Option<u64>>) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = sum.saturating_add(value.unwrap_or(0));
    }
}
