use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Interrupts that /proc counted and no probe can see, such as NMIs. Their time and events are
/// part of whatever they interrupted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Untimed {
    /// The label in /proc/interrupts, or a line's handlers. It comes from outside: escape it.
    pub name: String,
    /// The line, for a handler that passes no tracepoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub irq: Option<u32>,
    /// The CPU, when rows are split by CPU and /proc has a count for each.
    pub cpu: Option<u32>,
    /// How many there were.
    pub calls: u64,
}

impl Untimed {
    /// Adds up the entries of each interrupt: on each CPU if `by_cpu`, or else on all together.
    pub(crate) fn totals(entries: impl IntoIterator<Item = Self>, by_cpu: bool) -> Vec<Self> {
        let mut sums = BTreeMap::<_, u64>::new();
        for Self { name, irq, cpu, calls } in entries {
            let sum = sums.entry((irq, name, cpu.filter(|_| by_cpu))).or_default();
            *sum = sum.saturating_add(calls);
        }
        sums.into_iter().map(|((irq, name, cpu), calls)| Self { name, irq, cpu, calls }).collect()
    }
}
