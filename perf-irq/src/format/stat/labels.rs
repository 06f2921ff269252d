//! How the parts of a row are named. The results still need escaping.

use std::collections::HashSet;

use crate::{Context, ContextId, Count, CountState, Part, Row, Split};

/// The lines on which an action other than the first was seen.
pub struct SharedLines(HashSet<u32>);

impl SharedLines {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        Self(
            rows.into_iter().filter(|row| row.action > Some(0)).filter_map(|row| row.irq).collect(),
        )
    }

    /// `36`, `11:1`, `36 thread`, `vector` or `softirq`.
    pub fn label(&self, row: &Row) -> String {
        let line = match (row.irq, row.action) {
            (Some(irq), Some(action)) if self.0.contains(&irq) => format!("{irq}:{action}"),
            (Some(irq), _) => irq.to_string(),
            (None, _) => return row.context.to_string(),
        };
        if row.context == Context::Thread { line + " thread" } else { line }
    }
}

/// The contexts that have rows for their parts.
pub struct Divided(HashSet<ContextId>);

impl Divided {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        Self(rows.into_iter().filter(|row| row.is_part()).map(Row::id).collect())
    }

    /// `(rest)`, if the row is what its context's parts leave.
    pub fn rest(&self, row: &Row) -> Option<String> {
        (!row.is_part() && self.0.contains(&row.id())).then(|| Part::default().to_string())
    }
}

/// The cgroup that a plain count is of, which perf puts after the event.
pub fn counted_cgroup(row: &Row) -> Option<&str> {
    row.victim.as_ref().filter(|_| row.context == Context::Unbound)?.cgroup.as_deref()
}

/// All that one split says of a row, in one text.
pub fn split(split: Split, row: &Row) -> String {
    Split::labels(&[split]).filter_map(|label| label.of(row)).collect::<Vec<_>>().join(" ")
}

/// What stands in the place of a count that has no value.
pub fn missing(count: Option<&Count>) -> &'static str {
    match count.map(|count| count.state) {
        Some(CountState::NotSupported) => "<not supported>",
        _ => "<not counted>",
    }
}
