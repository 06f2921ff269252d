use serde::{Deserialize, Serialize};

use super::Row;

/// A row's longest calls, where steal time shows that they may be pauses of a virtual CPU. The
/// row's figures still hold them. The times are raw, and exact to an eighth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Paused {
    /// How many they are.
    pub calls: u64,
    /// Their time, at most.
    pub time_ns: u64,
    /// The longest of the other calls, at least.
    pub own_max_ns: u64,
}

impl Paused {
    /// Those of the sum of two rows.
    pub(super) fn of_both(rows: [&Row; 2]) -> Option<Self> {
        let none = |row: &Row| Self { own_max_ns: row.raw_max_ns.unwrap_or(0), ..Self::default() };
        let [one, other] = rows.map(|row| row.paused.unwrap_or_else(|| none(row)));
        rows.iter().any(|row| row.paused.is_some()).then(|| Self {
            calls: one.calls.saturating_add(other.calls),
            time_ns: one.time_ns.saturating_add(other.time_ns),
            own_max_ns: one.own_max_ns.max(other.own_max_ns),
        })
    }
}
