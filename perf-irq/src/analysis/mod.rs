//! Judgements on a [`Snapshot`]: whether it keeps to a budget, and what stands out in it.
//!
//! ```
//! use std::time::Duration;
//! use perf_irq::analysis::Budget;
//!
//! # let snapshot = perf_irq::Snapshot::default();
//! let verdict = Budget::new().max(Duration::from_micros(50)).judge(&snapshot)?;
//! for breach in &verdict.breaches {
//!     println!("{:?} broke {:?}", breach.row.name, breach.limit);
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```

mod budget;
pub(crate) mod proof;
#[cfg(test)]
mod tests;
pub(crate) mod worst;

use std::collections::BTreeMap;

pub use budget::{Breach, Budget, Limit, Verdict};

pub use crate::diagnosis::{Finding, FindingKind, findings};
use crate::{Context, Row, Snapshot};

/// One row for each interrupt context, or for each on each CPU, however the snapshot was split.
fn contexts(snapshot: &Snapshot, keep_cpus: bool) -> Vec<Row> {
    let mut groups = BTreeMap::<_, Vec<&Row>>::new();
    let rows = snapshot.rows.iter();
    for row in rows.filter(|row| !matches!(row.context, Context::Outside | Context::Unbound)) {
        let cpu = row.cpu.filter(|_| keep_cpus);
        groups.entry((row.id(), cpu)).or_default().push(row);
    }
    groups.into_values().filter_map(whole).collect()
}

fn whole(rows: Vec<&Row>) -> Option<Row> {
    let mut total = Row::total(rows.iter().copied())?;
    // A thread's parts can end before its own call does.
    if rows.iter().all(|row| row.is_part()) {
        total.calls = Some(0);
    }
    Some(total)
}
