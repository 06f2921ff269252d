use std::path::Path;

use super::columns::{Difference, Lines, split_counts, split_label, sum};
use crate::Error;

/// The softirqs' names, by vector.
pub const SOFTIRQ_NAMES: &[&str] =
    &["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];

/// One reading of /proc/softirqs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Softirqs {
    /// The CPU of each column. Unlike /proc/interrupts, it has every possible CPU.
    pub cpus: Vec<u32>,
    /// The softirqs, by vector.
    pub rows: Vec<SoftirqRow>,
}

/// How often one softirq has run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SoftirqRow {
    /// Its name, such as `NET_RX`.
    pub name: String,
    /// One count for each of [`Softirqs::cpus`].
    pub counts: Vec<u64>,
}

impl SoftirqRow {
    /// The count on all CPUs.
    pub fn total(&self) -> u64 {
        sum(self.counts.iter().copied())
    }
}

impl Softirqs {
    /// Reads `root`/proc/softirqs; `root` is `/` for this machine.
    pub fn read(root: &Path) -> Result<Self, Error> {
        let mut lines = Lines::open(root, "proc/softirqs")?;
        let cpus = lines.header()?;
        let mut rows = Vec::new();
        while let Some(line) = lines.next()? {
            let Some((name, rest)) = split_label(&line) else { continue };
            let (counts, _) = split_counts(rest, cpus.len());
            if counts.len() < cpus.len() {
                return Err(lines.error(format!(
                    "{name:?} has {} counts for {} CPUs; the copy is cut off or was edited",
                    counts.len(),
                    cpus.len()
                )));
            }
            rows.push(SoftirqRow { name: name.into(), counts });
        }
        Ok(Self { cpus, rows })
    }

    /// This reading with each count replaced by its growth since `earlier`, across a wrap of the
    /// kernel's 32-bit counters.
    pub fn since(&self, earlier: &Self) -> Self {
        let difference = Difference::new(&self.cpus, &earlier.cpus);
        let rows = self.rows.iter().map(|row| {
            let before = earlier.rows.iter().find(|before| before.name == row.name);
            let counts = difference.of(&row.counts, before.map(|row| row.counts.as_slice()));
            SoftirqRow { name: row.name.clone(), counts }
        });
        Self { cpus: self.cpus.clone(), rows: rows.collect() }
    }
}
