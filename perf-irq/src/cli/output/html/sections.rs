//! The components that pages are made of. page.js has a function for each.

use perf_irq::{Histogram, Share};
use serde::Serialize;

use super::flame::Flame;
use crate::output::folded::Stacks;
use crate::output::{Align, Table, bars, number};

const MAX_ROWS: usize = 5000;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Section {
    Table {
        headings: Vec<String>,
        numeric: Vec<bool>,
        rows: Vec<Vec<String>>,
        footer: Vec<Vec<String>>,
        left_out: usize,
    },
    /// Each row has its label, and a value for each CPU.
    Heat {
        cpus: Vec<u32>,
        rows: Vec<(String, Vec<u64>)>,
        unit: &'static str,
    },
    Bars {
        groups: Vec<Bars>,
    },
    /// `seconds` has the end of each interval.
    Chart {
        seconds: Vec<f64>,
        series: Vec<Series>,
        unit: String,
    },
    Flame(Flame),
    Timelines {
        views: Vec<Timeline>,
    },
}

/// Each row has its label, its length and its text.
#[derive(Serialize)]
pub struct Bars {
    title: String,
    rows: Vec<(String, u64, String)>,
    notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Series {
    pub name: String,
    pub values: Vec<Option<f64>>,
}

#[derive(Serialize)]
pub struct Timeline {
    pub title: String,
    /// Times are in nanoseconds from the start of the call of interest.
    pub span: [i64; 2],
    pub lanes: Vec<Lane>,
}

/// Each slice has its start, its length, its kind and its label.
#[derive(Serialize)]
pub struct Lane {
    pub name: String,
    pub slices: Vec<(i64, u64, &'static str, String)>,
}

impl Section {
    /// What follows a rule stays at the bottom when the rows are sorted.
    pub fn table(table: Table) -> Self {
        let mut rows = table.lines;
        let headings = rows.remove(0);
        let mut footer = rows.split_off(rows.iter().position(Vec::is_empty).unwrap_or(rows.len()));
        footer.retain(|cells| !cells.is_empty());
        let left_out = rows.drain(MAX_ROWS.min(rows.len())..).count();
        let numeric = table.aligns.iter().map(|align| *align == Align::Right).collect();
        Self::Table { headings, numeric, rows, footer, left_out }
    }

    pub fn bars(groups: impl IntoIterator<Item = Bars>) -> Self {
        Self::Bars { groups: groups.into_iter().collect() }
    }

    pub fn flame(stacks: &Stacks) -> Self {
        Self::Flame(Flame::new(stacks))
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Table { rows, footer, .. } => rows.is_empty() && footer.is_empty(),
            Self::Heat { rows, .. } => rows.is_empty(),
            Self::Bars { groups } => groups.is_empty(),
            Self::Chart { series, .. } => series.is_empty(),
            Self::Flame(flame) => flame.is_empty(),
            Self::Timelines { views } => views.is_empty(),
        }
    }
}

impl Bars {
    /// As many groups as a page has room for.
    pub const MOST: usize = 60;

    /// `None` if it counted nothing.
    pub fn histogram(
        title: String,
        histogram: &Histogram,
        format: fn(u64) -> String,
    ) -> Option<Self> {
        let row = |(low, high, count)| {
            (format!("{} – {}", format(low), format(high)), count, number::count(count))
        };
        let rows = bars::bins(histogram).into_iter().map(row).collect();
        (histogram.count() > 0).then_some(Self { title, rows, notes: Vec::new() })
    }

    /// The parts of a gap or of a late wake-up, in order, with their stacks below.
    pub fn shares(title: String, shares: &[Share], note: Option<&str>) -> Self {
        let rows = shares.iter().map(|it| (it.source.to_string(), it.ns, number::time(it.ns)));
        let stacks = shares.iter().filter(|it| !it.stack.is_empty()).map(|it| it.stack.join(" ← "));
        Self {
            title,
            rows: rows.collect(),
            notes: note.map(Into::into).into_iter().chain(stacks).collect(),
        }
    }
}
