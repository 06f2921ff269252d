use std::path::Path;

use super::columns::{Difference, Rows, split_counts, sum};
use super::copy::Kind;
use crate::Error;

/// The softirqs' names, by vector.
pub const SOFTIRQ_NAMES: &[&str] =
    &["HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU"];

/// The vector of a softirq. `BLOCK_IOPOLL` is what kernels before 4.5 call `IRQ_POLL`.
pub(super) fn vector_of(name: &str) -> Option<usize> {
    let name = if name == "BLOCK_IOPOLL" { "IRQ_POLL" } else { name };
    SOFTIRQ_NAMES.iter().position(|known| *known == name)
}

/// One reading of /proc/softirqs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Softirqs {
    /// The CPU of each column. Unlike /proc/interrupts, it has every possible CPU.
    pub cpus: Vec<u32>,
    /// The softirqs, by vector.
    pub rows: Vec<SoftirqRow>,
    /// What was left out of a copy of the file, or assumed about it. Show these to the user.
    pub notes: Vec<String>,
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
    /// Its number, which in a copy of some rows is not its position.
    pub fn vector(&self) -> Option<usize> {
        vector_of(&self.name)
    }

    /// The count on all CPUs.
    pub fn total(&self) -> u64 {
        sum(self.counts.iter().copied())
    }
}

impl Softirqs {
    /// Reads `root`/proc/softirqs; `root` is `/` for this machine.
    pub fn read(root: &Path) -> Result<Self, Error> {
        let mut file = Rows::open(root, Kind::Softirqs, |_| 0)?;
        let mut rows = Vec::new();
        while let Some((name, rest)) = file.next()? {
            let (counts, _) = split_counts(&rest, file.cpus.len());
            file.check(&name, &counts)?;
            rows.push(SoftirqRow { name, counts });
        }
        Ok(Self { cpus: file.cpus, rows, notes: file.notes })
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
        Self { cpus: self.cpus.clone(), rows: rows.collect(), notes: self.notes.clone() }
    }
}
