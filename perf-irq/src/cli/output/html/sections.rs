//! The components that pages are made of. Each has a script of its name that draws it.

use perf_irq::profile::{self, Key};
use perf_irq::{Histogram, Share};
use serde::Serialize;

use super::flame::Flame;
use super::table::Grid;

use crate::output::{Table, bars, number};

const MAX_GROUPS: usize = 60;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Section {
    Table(Grid),
    /// Each row has its label, and a value for each CPU.
    Heat {
        cpus: Vec<u32>,
        rows: Vec<(String, Vec<u64>)>,
        unit: &'static str,
    },
    Bars {
        groups: Vec<Bars>,
        left_out: usize,
    },
    /// `seconds` has the end of each interval.
    Chart {
        seconds: Vec<f64>,
        series: Vec<Series>,
        unit: String,
        /// How many intervals make a point.
        joined: u64,
        /// The end and the total of the highest single interval.
        peak: Option<(f64, f64)>,
    },
    Cards {
        cards: Vec<Card>,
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

/// A heading with some named fields. `kind` is a word of ours, which sets its colour.
#[derive(Serialize)]
pub struct Card {
    kind: String,
    title: String,
    /// Each has its name, its paragraphs, and whether those are code.
    fields: Vec<(&'static str, Vec<String>, bool)>,
}

impl Card {
    pub fn new(kind: impl ToString, title: &str) -> Self {
        Self { kind: kind.to_string(), title: title.into(), fields: Vec::new() }
    }

    /// A field with no paragraph is left out.
    pub fn text(
        &mut self,
        name: &'static str,
        paragraphs: impl IntoIterator<Item = impl ToString>,
    ) {
        let paragraphs: Vec<_> = paragraphs.into_iter().map(|it| it.to_string()).collect();
        self.fields.extend((!paragraphs.is_empty()).then_some((name, paragraphs, false)));
    }

    pub fn code(&mut self, name: &'static str, code: Option<String>) {
        self.fields.extend(code.map(|code| (name, vec![code], true)));
    }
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

/// Each slice has its start, its length, its kind, its label and, if it is a call, its own time.
#[derive(Serialize)]
pub struct Lane {
    pub name: String,
    pub slices: Vec<(i64, u64, &'static str, String, Option<u64>)>,
}

impl Section {
    pub fn table(table: Table) -> Self {
        Self::Table(Grid::new(table))
    }

    /// The first groups are kept, and the page says how many more there were.
    pub fn bars(groups: impl IntoIterator<Item = Bars>) -> Self {
        let mut all = groups.into_iter();
        Self::Bars { groups: all.by_ref().take(MAX_GROUPS).collect(), left_out: all.count() }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Table(grid) => grid.is_empty(),
            Self::Heat { rows, .. } => rows.is_empty(),
            Self::Bars { groups, .. } => groups.is_empty(),
            Self::Cards { cards } => cards.is_empty(),
            Self::Chart { series, .. } => series.is_empty(),
            Self::Flame(flame) => flame.frames.is_empty(),
            Self::Timelines { views } => views.is_empty(),
        }
    }
}

impl Bars {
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

    pub fn times(title: String, times: Vec<(String, u64)>) -> Self {
        let rows = times.into_iter().map(|(label, ns)| (label, ns, number::time(ns))).collect();
        Self { title, rows, notes: Vec::new() }
    }

    /// The shares of a profile's histogram by layer.
    pub fn layers(title: String, histogram: &profile::Histogram) -> Self {
        let rows = histogram.rows.iter().map(|row| {
            let layer = number::or_missing(row.text(Key::Layer), |name| name);
            (layer, row.own.period, number::percent(row.own.share_of(histogram.total)))
        });
        Self { title, rows: rows.collect(), notes: Vec::new() }
    }

    /// A bar for each labelled value, as long as its magnitude.
    pub fn values(title: String, rows: Vec<(String, f64)>, format: impl Fn(f64) -> String) -> Self {
        let most = rows.iter().map(|(_, value)| value.abs()).fold(0.0, f64::max);
        let row = |(label, value): (String, f64)| {
            (label, (value.abs() / most * 1e4) as u64, format(value))
        };
        Self { title, rows: rows.into_iter().map(row).collect(), notes: Vec::new() }
    }

    /// The parts of a gap or of a wait, in order, with their stacks below.
    pub fn shares(title: String, shares: &[Share], note: Option<&str>) -> Self {
        let (shown, rest) = perf_irq::internal::format::shares::fold(shares);
        let rows = shown.iter().map(|it| (it.source.to_string(), it.ns)).chain(rest);
        let rows = rows.map(|(label, ns)| (label, ns, number::time(ns)));
        let stacks = shown.iter().filter(|it| !it.stack.is_empty()).map(|it| it.stack.join(" ← "));
        Self {
            title,
            rows: rows.collect(),
            notes: note.map(Into::into).into_iter().chain(stacks).collect(),
        }
    }
}
