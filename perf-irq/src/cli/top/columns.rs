//! Which columns the table has, and their headings.

use perf_irq::Split;
use perf_irq::internal::{Combine, Figure};

use super::stats::Stats;
use crate::output::escape;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column {
    Context,
    Irq,
    Name,
    Owner,
    /// The one that was interrupted.
    Cgroup,
    /// A sum is shown as a rate, or as a share of a CPU.
    Figure(&'static Figure),
    Mean,
    /// An event per call.
    Event(usize),
    Formula(usize),
    Cpus,
}

/// What `--sort` takes.
pub const SORT_KEYS: [(&str, Column); 7] = [
    ("time", Column::TIME),
    ("calls", Column::CALLS),
    ("avg", Column::Mean),
    ("p99", Column::P99),
    ("max", Column::MAX),
    ("irq", Column::Irq),
    ("name", Column::Name),
];

impl Column {
    pub const CALLS: Self = Self::Figure(&Figure::CALLS);
    pub const TIME: Self = Self::Figure(&Figure::TIME);
    pub const P99: Self = Self::Figure(&Figure::P99);
    pub const MAX: Self = Self::Figure(&Figure::MAX);

    /// Those that were measured.
    pub fn all(stats: &Stats) -> Vec<Self> {
        let shown =
            |figures: &'static [Figure]| figures.iter().filter(|it| it.live_heading.is_some());
        let mut columns = vec![Self::Context, Self::Irq, Self::Name];
        let splits = [(Split::Owner, Self::Owner), (Split::Cgroup, Self::Cgroup)];
        columns.extend(splits.iter().filter(|(by, _)| stats.by.contains(by)).map(|it| it.1));
        if stats.has_times() {
            let (sums, mut per_call): (Vec<&Figure>, Vec<_>) =
                shown(Figure::ALL).partition(|figure| figure.combine == Combine::Sum);
            per_call.sort_by_key(|figure| figure.combine);
            columns.extend(sums.into_iter().map(Self::Figure).chain([Self::Mean]));
            columns.extend(per_call.into_iter().map(Self::Figure));
        } else {
            columns.push(Self::CALLS);
        }
        columns.extend(shown(Figure::LATENCY).filter(|_| stats.has_latency).map(Self::Figure));
        columns.extend((0..stats.last.events.len()).map(Self::Event));
        columns.extend((0..stats.formulas.outputs().len()).map(Self::Formula));
        columns.push(Self::Cpus);
        columns
    }

    pub fn is_sortable(self) -> bool {
        !matches!(self, Self::Context | Self::Owner | Self::Cgroup | Self::Cpus)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Context | Self::Name | Self::Owner | Self::Cgroup | Self::Cpus)
    }

    pub fn heading(self, stats: &Stats) -> String {
        match self {
            Self::Context => "CONTEXT",
            Self::Irq => "IRQ",
            Self::Name => "NAME",
            Self::Owner => "OWNER",
            Self::Cgroup => "PAID BY",
            Self::Figure(figure) => figure.live_heading.unwrap_or(figure.name),
            Self::Mean => "AVG",
            Self::Cpus => "ON CPU",
            Self::Formula(index) => {
                return escape::terminal(stats.formulas.outputs()[index].name()).into();
            }
            Self::Event(index) => {
                return format!("{}/call", escape::terminal(&stats.last.events[index].name));
            }
        }
        .to_owned()
    }
}

impl Default for Column {
    fn default() -> Self {
        Self::TIME
    }
}
