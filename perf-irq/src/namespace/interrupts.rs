use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::columns::{Difference, Lines, split_counts, split_label, sum};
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
    pub fn read(root: &Path) -> Result<Self, Error> {
        let mut lines = Lines::open(root, "proc/interrupts")?;
        let cpus = lines.header()?;
        let sysfs = Some(root.join("sys/kernel/irq")).filter(|directory| directory.is_dir());
        let mut rows = Vec::new();
        while let Some(line) = lines.next()? {
            // A line without a label is blank, or continues a name that contains a newline.
            let Some((label, rest)) = split_label(&line) else { continue };
            if label.contains('\x1b') {
                return Err(lines.error("the copy holds terminal colour codes; make a plain one"));
            }
            let mut row = InterruptRow { label: label.into(), ..InterruptRow::default() };
            row.irq = label.parse().ok();
            let limit = if row.irq.is_some() { cpus.len() } else { usize::MAX };
            let text;
            (row.counts, text) = split_counts(rest, limit);
            if row.irq.is_none() {
                row.description = text.trim().into();
                rows.push(row);
                continue;
            }
            if row.counts.len() < cpus.len() {
                return Err(lines.error(format!(
                    "line {label} has {} counts for {} CPUs; the copy is cut off or was edited",
                    row.counts.len(),
                    cpus.len()
                )));
            }
            let names = sysfs.as_ref().and_then(|sysfs| read(&sysfs.join(label).join("actions")));
            let mut text = text.to_owned();
            for _ in names.iter().flat_map(|names| names.matches('\n')) {
                text.push('\n');
                text.extend(lines.next()?);
            }
            (row.description, row.actions) =
                actions::split(&text, names.as_deref(), rest.contains("  "));
            rows.push(row);
        }
        classify::classify(&mut rows, cpus.len());
        Ok(Self { cpus, rows, root: root.into() })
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
        Self { cpus: self.cpus.clone(), rows: rows.collect(), root: self.root.clone() }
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
