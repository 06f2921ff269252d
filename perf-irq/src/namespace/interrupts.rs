use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::columns::{Difference, Rows, split_counts, sum};
use super::copy::Kind;
use super::{IrqThread, actions, classify, threads};
use crate::Error;

/// One reading of /proc/interrupts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interrupts {
    /// The CPU of each column: those that are online.
    pub cpus: Vec<u32>,
    /// The rows, in the file's order.
    pub rows: Vec<InterruptRow>,
    /// What was left out of a copy of the file, or assumed about it. Show these to the user.
    pub notes: Vec<String>,
    root: PathBuf,
}

/// A numbered line, or one of the architecture's own rows such as `LOC` or `IPI0`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InterruptRow {
    /// The text before the colon. It is not always unique: POWER has two `LOC` rows.
    pub label: String,
    /// The line's number.
    pub irq: Option<u32>,
    /// The handlers' names, by action index. They come from drivers: escape them for display.
    pub actions: Vec<String>,
    /// A line's controller and trigger, or the kernel's description of another row.
    pub description: String,
    /// One count for each of [`Interrupts::cpus`], except that some rows have one count for the
    /// whole machine (`ERR`), none (`FIQ`), or counts of offline CPUs too.
    pub counts: Vec<u64>,
    /// Why the row can't be measured; `None` if it can.
    pub unmeasurable: Option<String>,
    /// What else counts the same interrupts, such as `CAL` for `TLB`.
    pub overlaps: Option<String>,
}

/// The CPUs of a line, as lists such as `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Affinity {
    /// Where it may be delivered.
    pub allowed: Option<String>,
    /// Where it is delivered.
    pub effective: Option<String>,
}

impl InterruptRow {
    /// Whether a session can measure this row.
    pub fn measurable(&self) -> bool {
        self.unmeasurable.is_none()
    }

    /// Whether it counts interrupts, and no other row counts the same ones.
    pub(crate) fn has_own_interrupts(&self) -> bool {
        match self.irq {
            Some(_) => !self.actions.is_empty() && self.overlaps.is_none(),
            None => self.overlaps.is_none() && !classify::NOT_INTERRUPTS.contains(&&*self.label),
        }
    }

    /// The count on all CPUs.
    pub fn total(&self) -> u64 {
        sum(self.counts.iter().copied())
    }
}

impl Interrupts {
    /// Reads `root`/proc/interrupts; `root` is `/` for this machine. The handlers' names come
    /// from `root`/sys/kernel/irq where that exists.
    ///
    /// Under any other root the file may be a paste, with prompts, quoting, or several snapshots.
    /// One that has lost counts or names is refused, with the line and the cause.
    pub fn read(root: &Path) -> Result<Self, Error> {
        let sysfs = Some(root.join("sys/kernel/irq")).filter(|directory| directory.is_dir());
        let names_of = |label: &str| read(&sysfs.as_ref()?.join(label).join("actions"));
        let newlines = |names: Option<&str>| names.map_or(0, |names| names.matches('\n').count());
        let mut file =
            Rows::open(root, Kind::Interrupts, |label| newlines(names_of(label).as_deref()))?;
        let mut rows = Vec::new();
        let mut unsplit = Vec::new();
        while let Some((label, rest)) = file.next()? {
            let mut row =
                InterruptRow { irq: label.parse().ok(), label, ..InterruptRow::default() };
            let limit = if row.irq.is_some() { file.cpus.len() } else { usize::MAX };
            let text;
            (row.counts, text) = split_counts(&rest, limit);
            if row.irq.is_none() {
                row.description = text.split_whitespace().collect::<Vec<_>>().join(" ");
                rows.push(row);
                continue;
            }
            file.check(&row.label, &row.counts)?;
            let names = names_of(&row.label);
            let mut text = text.to_owned();
            file.complete(&mut text, newlines(names.as_deref()))?;
            let aligned = rest.trim_end().contains("  ");
            (row.description, row.actions) = actions::split(&text, names.as_deref(), aligned);
            if file.is_copy() && names.is_none() && row.actions.is_empty() {
                unsplit.push(rows.len());
            }
            rows.push(row);
        }
        actions::name_chipless(&mut rows, &unsplit);
        let is_copy = file.is_copy();
        classify::classify(&mut rows, file.cpus.len(), is_copy);
        Ok(Self { cpus: file.cpus, rows, notes: file.notes, root: root.into() })
    }

    /// The row of a numbered line.
    pub fn line(&self, irq: u32) -> Option<&InterruptRow> {
        self.rows.iter().find(|row| row.irq == Some(irq))
    }

    /// All interrupts, each counted once: rows that [overlap](InterruptRow::overlaps) are left out.
    pub fn total(&self) -> u64 {
        sum(self.rows.iter().filter(|row| row.overlaps.is_none()).map(InterruptRow::total))
    }

    /// This reading with each count replaced by its growth since `earlier`, across a wrap of the
    /// kernel's 32-bit counters. A new row counts from zero; a CPU that was offline shows 0.
    pub fn since(&self, earlier: &Self) -> Self {
        let difference = Difference::new(&self.cpus, &earlier.cpus);
        let before: HashMap<_, _> =
            earlier.rows.iter().map(|row| (identity(row), row.counts.as_slice())).collect();
        let rows = self.rows.iter().map(|row| InterruptRow {
            counts: difference.of(&row.counts, before.get(&identity(row)).copied()),
            ..row.clone()
        });
        let (cpus, notes) = (self.cpus.clone(), self.notes.clone());
        Self { cpus, rows: rows.collect(), notes, root: self.root.clone() }
    }

    /// Reads the CPUs of a line.
    pub fn affinity(&self, irq: u32) -> Affinity {
        let list = |file| {
            let list = read(&self.root.join(format!("proc/irq/{irq}/{file}")))?;
            Some(list.trim().to_owned()).filter(|list| !list.is_empty())
        };
        Affinity { allowed: list("smp_affinity_list"), effective: list("effective_affinity_list") }
    }

    /// Looks through all processes for the handlers' threads. It is `None` where kernel threads
    /// can't be seen, as in a container or in a capture without them.
    pub fn threads(&self) -> Option<Vec<IrqThread>> {
        threads::find(&self.root, &self.rows)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn is_x86(&self) -> bool {
        classify::is_x86(&self.rows)
    }
}

/// The description tells apart named rows that share a label.
fn identity(row: &InterruptRow) -> (&str, &str) {
    (&row.label, if row.irq.is_some() { "" } else { &row.description })
}

/// A small file of /proc or /sys, without its final newline.
pub(super) fn read(path: &Path) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes)).into_owned())
}
