//! A table, with what its filter and its footer need beside the cells.

use perf_irq::ContextId;
use serde::Serialize;

use crate::output::{Align, Table};

const MAX_ROWS: usize = 5000;

#[derive(Default, Serialize)]
pub struct Grid {
    headings: Vec<String>,
    numeric: Vec<bool>,
    rows: Vec<Vec<String>>,
    footer: Vec<Vec<String>>,
    left_out: usize,
    /// For each row, what goes before its name in `hardirq:36:nvme0q1`.
    contexts: Vec<String>,
    /// Each with its column, and each row's value before rounding.
    sums: Vec<(usize, Sum, Vec<Option<f64>>)>,
    /// The number of rows, from the top, that have a timeline each.
    timelines: usize,
}

/// What a column adds up.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sum {
    Count,
    Time,
    /// A share, from 0 to 1.
    Share,
}

impl Grid {
    /// What follows a rule stays at the bottom when the rows are sorted.
    pub fn new(table: Table) -> Self {
        let mut rows = table.lines;
        let headings = rows.remove(0);
        let mut footer = rows.split_off(rows.iter().position(Vec::is_empty).unwrap_or(rows.len()));
        footer.retain(|cells| !cells.is_empty());
        let left_out = rows.drain(MAX_ROWS.min(rows.len())..).count();
        for cells in rows.iter_mut().chain(&mut footer) {
            cells.resize(headings.len(), String::new());
        }
        let numeric = table.aligns.iter().map(|align| *align == Align::Right).collect();
        Self { headings, numeric, rows, footer, left_out, ..Self::default() }
    }

    /// Lets the filter find each row by its context, spelt as elsewhere on the page.
    pub fn contexts(mut self, ids: impl IntoIterator<Item = ContextId>) -> Self {
        let prefix = |id: ContextId| {
            let whole = id.to_string();
            whole[..whole.len() - id.name().map_or(0, str::len)].to_owned()
        };
        self.contexts = ids.into_iter().take(self.rows.len()).map(prefix).collect();
        self
    }

    /// Lets the footer add this column up over the rows that a filter leaves. It gives no sum if
    /// one of them has `None`.
    pub fn sum(
        mut self,
        heading: &str,
        sum: Sum,
        values: impl IntoIterator<Item = Option<f64>>,
    ) -> Self {
        if let Some(column) = self.headings.iter().position(|it| it == heading) {
            self.sums.push((column, sum, values.into_iter().take(self.rows.len()).collect()));
        }
        self
    }

    pub fn timelines(self, timelines: usize) -> Self {
        Self { timelines, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.footer.is_empty()
    }
}
