//! The table's columns, for the screen and for `--batch` alike.

use perf_core::formula::Variables;
use perf_irq::{CountState, Row};

use super::board::Board;
use super::lines::{Line, Sheet};
use crate::output::{escape, number};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Column {
    Context,
    Irq,
    Name,
    Calls,
    #[default]
    Time,
    Mean,
    P99,
    Max,
    /// The 99th percentile of the wait to run.
    Wait,
    /// An event per call.
    Event(usize),
    Formula(usize),
    Cpus,
}

/// What `--sort` takes.
pub const SORT_KEYS: [(&str, Column); 7] = [
    ("time", Column::Time),
    ("calls", Column::Calls),
    ("avg", Column::Mean),
    ("p99", Column::P99),
    ("max", Column::Max),
    ("irq", Column::Irq),
    ("name", Column::Name),
];

impl Column {
    /// Those that the board has figures for.
    pub fn all(board: &Board) -> Vec<Self> {
        let mut columns = vec![Self::Context, Self::Irq, Self::Name, Self::Calls];
        if board.has_times() {
            columns.extend([Self::Time, Self::Mean, Self::P99, Self::Max]);
        }
        columns.extend(board.has_latency.then_some(Self::Wait));
        columns.extend((0..board.last.events.len()).map(Self::Event));
        columns.extend((0..board.formulas.outputs().len()).map(Self::Formula));
        columns.push(Self::Cpus);
        columns
    }

    pub fn is_sortable(self) -> bool {
        !matches!(self, Self::Context | Self::Cpus)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Context | Self::Name | Self::Cpus)
    }

    pub fn heading(self, board: &Board) -> String {
        match self {
            Self::Context => "CONTEXT",
            Self::Irq => "IRQ",
            Self::Name => "NAME",
            Self::Calls => "CALLS/s",
            Self::Time => "CPU%",
            Self::Mean => "AVG",
            Self::P99 => "P99",
            Self::Max => "MAX",
            Self::Wait => "P99 WAIT",
            Self::Cpus => "ON CPU",
            Self::Formula(index) => {
                return escape::terminal(board.formulas.outputs()[index].name()).into();
            }
            Self::Event(index) => {
                return format!("{}/call", escape::terminal(&board.last.events[index].name));
            }
        }
        .to_owned()
    }

    /// The figure to sort by.
    pub fn value(self, line: &Line, sheet: &Sheet) -> Option<f64> {
        let (row, load) = (line.usage.row.as_ref(), line.usage.load());
        let per_call = |total: u64| (load.calls > 0).then(|| total as f64 / load.calls as f64);
        match self {
            Self::Calls => row.map_or(Some(0), |row| row.calls).map(|calls| calls as f64),
            Self::Time => row.map_or(Some(0), |row| row.time_ns).map(|ns| ns as f64),
            Self::Mean => per_call(row?.time_ns?),
            Self::P99 => Some(row?.p99_ns? as f64),
            Self::Max => row?.max_ns.filter(|_| load.calls > 0).map(|ns| ns as f64),
            Self::Wait => Some(row?.latency.as_ref()?.quantile(0.99)? as f64),
            Self::Event(index) => per_call(row?.events.get(index)?.value?),
            Self::Formula(index) => formulas(row?, sheet)[index],
            Self::Context | Self::Irq | Self::Name | Self::Cpus => None,
        }
    }

    /// The cell's text, safe for a terminal.
    pub fn cell(self, line: &Line, sheet: &Sheet) -> String {
        let figure =
            |format: &dyn Fn(f64) -> String| number::or_missing(self.value(line, sheet), format);
        // An estimate, or a figure that is lost in the probe's own variation.
        let mark =
            |unsure: bool| if unsure && self.value(line, sheet).is_some() { "~" } else { "" };
        let row = line.usage.row.as_ref();
        match self {
            Self::Context => line.key.context.to_string(),
            Self::Irq => line.irq_label(),
            Self::Name => escape::terminal(&line.key.name).into_owned(),
            Self::Calls => figure(&|calls| number::compact(sheet.per_second(calls as u64))),
            Self::Time => figure(&|ns| number::percent(sheet.share(ns as u64))),
            Self::Mean => {
                let mark = mark(row.is_some_and(|row| row.within_noise));
                format!("{mark}{}", figure(&|ns| number::time(ns.round() as u64)))
            }
            Self::P99 | Self::Max | Self::Wait => figure(&|ns| number::time(ns as u64)),
            Self::Event(index) => {
                let count = row.and_then(|row| row.events.get(index));
                let mark =
                    mark(count.is_some_and(|count| {
                        count.within_noise || count.state == CountState::Scaled
                    }));
                let scale = sheet.board.last.events[index].scale.unwrap_or(1.0);
                format!("{mark}{}", figure(&|count| number::compact(count * scale)))
            }
            Self::Formula(_) => figure(&number::compact),
            Self::Cpus => cpus(line),
        }
    }
}

fn formulas(row: &Row, sheet: &Sheet) -> Vec<Option<f64>> {
    let count = |index: usize| {
        let scale = sheet.board.last.events.get(index)?.scale.unwrap_or(1.0);
        Some(row.events.get(index)?.value? as f64 * scale)
    };
    let variables = Variables::new().calls(row.calls).time_ns(row.time_ns);
    sheet.board.formulas.evaluate(count, variables.elapsed_ns(sheet.elapsed_ns))
}

/// `3`, `0-7`, or where the list is long, how many there are.
fn cpus(line: &Line) -> String {
    let cpus: Vec<u32> = line.usage.cpus.keys().copied().collect();
    match number::cpu_list(&cpus) {
        list if list.is_empty() => number::MISSING.into(),
        list if list.len() > 7 => format!("({})", cpus.len()),
        list => list,
    }
}
