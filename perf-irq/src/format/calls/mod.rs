//! Single calls and incidents, as `trace` lists them: a line for each, as text, JSON or CSV.

mod json;
mod rows;
#[cfg(test)]
mod tests;
mod text;

pub use json::write_json_summary;
pub use rows::{flat_rows, records};
pub use text::{Text, heading, victim};

use crate::Invocation;
pub use crate::model::CallColumns;

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Totals {
    pub listed: u64,
    /// The calls that were measured, listed or not.
    pub calls: u64,
}

/// Each event's name and its count in the call.
pub fn counts<'a>(
    call: &'a Invocation,
    columns: &'a CallColumns,
) -> impl Iterator<Item = (&'a str, Option<u64>)> {
    let events = columns.events.iter().enumerate();
    events.map(|(index, name)| (name.as_str(), call.events.get(index).copied().flatten()))
}
