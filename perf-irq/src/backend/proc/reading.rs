//! The kernel's own counts, and how they grew between two readings.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use perf_core::CpuSet;

use crate::namespace::{Interrupts, Softirqs};
use crate::selection::Selection;
use crate::{Context, Error};

/// No CPU takes more interrupts in a second than this.
const MOST_PER_SECOND: u64 = 5_000_000;

/// /proc/interrupts and /proc/softirqs at one moment.
pub(crate) struct Reading {
    pub at: Instant,
    pub interrupts: Interrupts,
    softirqs: Softirqs,
}

/// What /proc keeps one count for. A line's actions share theirs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Line(u32),
    Vector(String),
    Softirq(String),
}

/// One row of /proc, between two readings.
pub(crate) struct Growth {
    pub source: Source,
    /// A line's handlers now.
    pub actions: Vec<String>,
    /// Whether the line had other handlers, or none, at the earlier reading.
    pub handlers_changed: bool,
    /// A line's counter fell far. Over a long time, /proc can't tell a wrap from a freed line.
    pub may_be_freed: bool,
    /// Whether the kernel has tracepoints for this kind of interrupt.
    pub measurable: bool,
    /// The counts that are not 0. The CPU is `None` where /proc has one count for the machine.
    pub calls: Vec<(Option<u32>, u64)>,
}

impl Reading {
    pub fn take(root: &Path) -> Result<Self, Error> {
        let at = Instant::now();
        Ok(Self { at, interrupts: Interrupts::read(root)?, softirqs: Softirqs::read(root)? })
    }

    /// Those of `cpus` that are online; `None` is all.
    pub fn online(&self, cpus: Option<&CpuSet>) -> CpuSet {
        let online = self.interrupts.cpus.iter().copied();
        online.filter(|cpu| cpus.is_none_or(|cpus| cpus.contains(*cpu))).collect()
    }

    /// Every row that counts interrupts of its own, on those of `cpus` that both readings have.
    pub fn since(&self, earlier: &Self, cpus: Option<&CpuSet>) -> Vec<Growth> {
        let cpus = self.online(cpus).intersection(&earlier.online(cpus));
        let calls = |columns: &[u32], counts: &[u64]| -> Vec<_> {
            let mut calls = vec![(None, counts.iter().sum())];
            if columns.len() == counts.len() {
                calls = columns.iter().copied().map(Some).zip(counts.iter().copied()).collect();
            }
            calls.retain(|(cpu, count)| *count > 0 && cpu.is_none_or(|cpu| cpus.contains(cpu)));
            calls
        };
        let before: HashMap<_, _> =
            earlier.interrupts.rows.iter().map(|row| (row.irq, row)).collect();
        let now: HashMap<_, _> = self.interrupts.rows.iter().map(|row| (row.irq, row)).collect();
        let same_cpus = self.interrupts.cpus == earlier.interrupts.cpus;
        let most_possible = MOST_PER_SECOND * (1 + self.at.duration_since(earlier.at).as_secs());
        let interrupts = self.interrupts.since(&earlier.interrupts).rows.into_iter();
        let interrupts = interrupts.filter(|row| row.has_own_interrupts()).map(|row| {
            let (before, now) = (row.irq.and(before.get(&row.irq)), now[&row.irq]);
            // A line that is freed and allocated again counts from 0, which looks like a 32-bit
            // wrap. It was no wrap if that would take more interrupts than a CPU can serve.
            let has_fallen = same_cpus
                && before.is_some_and(|it| it.counts.iter().zip(&now.counts).any(|(a, b)| b < a));
            let if_wrapped = row.counts.iter().max().filter(|_| has_fallen).copied().unwrap_or(0);
            // A restarted line is a new one: it has no earlier reading.
            let before = before.filter(|_| if_wrapped <= most_possible);
            let is_new = row.irq.is_some() && before.is_none();
            Growth {
                handlers_changed: is_new || before.is_some_and(|it| it.actions != row.actions),
                may_be_freed: if_wrapped > MOST_PER_SECOND,
                measurable: row.measurable(),
                calls: calls(&self.interrupts.cpus, if is_new { &now.counts } else { &row.counts }),
                source: row.irq.map_or(Source::Vector(row.label), Source::Line),
                actions: row.actions,
            }
        });
        let softirqs = self.softirqs.since(&earlier.softirqs).rows.into_iter().map(|row| Growth {
            calls: calls(&self.softirqs.cpus, &row.counts),
            source: Source::Softirq(row.name),
            actions: Vec::new(),
            handlers_changed: false,
            may_be_freed: false,
            measurable: true,
        });
        interrupts.chain(softirqs).collect()
    }

    /// The number of counters in /proc/interrupts, a measure of what reading it costs.
    pub fn counters(&self) -> usize {
        self.interrupts.rows.len() * self.interrupts.cpus.len()
    }
}

impl Source {
    /// `None` for a context that /proc does not count, such as a thread.
    pub fn of(context: Context, irq: Option<u32>, name: &str) -> Option<Self> {
        match context {
            Context::Hardirq => irq.map(Self::Line),
            Context::Vector => Some(Self::Vector(name.into())),
            Context::Softirq => Some(Self::Softirq(name.into())),
            _ => None,
        }
    }

    pub fn irq(&self) -> Option<u32> {
        if let Self::Line(irq) = self { Some(*irq) } else { None }
    }
}

impl Growth {
    /// The names of the selected contexts that run at each of these interrupts.
    pub fn selected(&self, selection: &Selection) -> Vec<&str> {
        let (context, name) = match &self.source {
            Source::Line(irq) => return selection.actions_of(*irq, &self.actions),
            Source::Vector(label) => (Context::Vector, label),
            Source::Softirq(name) => (Context::Softirq, name),
        };
        selection.matches(context, None, None, name).then_some(name.as_str()).into_iter().collect()
    }
}
