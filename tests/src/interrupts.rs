//! Reads /proc/interrupts and /proc/softirqs. It shares no code with the product that it checks.

use std::fs;

use crate::{Context, Result};

/// One row of the kernel's table.
#[derive(Clone, Debug)]
pub struct Line {
    /// `36`, `LOC` or `NET_RX`.
    pub label: String,
    /// One count for each CPU that is online.
    pub counts: Vec<u64>,
    /// The words after the counts, with single spaces between them.
    pub description: String,
}

impl Line {
    /// The count on all CPUs.
    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The last word, which on a numbered line is the name of its last handler.
    pub fn handler(&self) -> &str {
        self.description.rsplit(' ').next().unwrap_or_default()
    }
}

/// The kernel's table at one moment.
#[derive(Clone, Debug)]
pub struct Interrupts {
    /// Its rows, in order.
    pub lines: Vec<Line>,
}

impl Interrupts {
    /// Reads /proc/interrupts.
    pub fn read() -> Result<Self> {
        Self::read_file("/proc/interrupts")
    }

    /// Reads /proc/softirqs.
    pub fn read_softirqs() -> Result<Self> {
        Self::read_file("/proc/softirqs")
    }

    fn read_file(path: &str) -> Result<Self> {
        let text = fs::read_to_string(path).context(format!("can't read {path}"))?;
        let mut rows = text.lines();
        let cpus = rows.next().unwrap_or_default().split_whitespace().count();
        let parse = |row: &str| {
            let (label, rest) = row.split_once(':')?;
            let words: Vec<_> = rest.split_whitespace().collect();
            let counts: Vec<_> = words.iter().take(cpus).map_while(|w| w.parse().ok()).collect();
            let description = words[counts.len()..].join(" ");
            Some(Line { label: label.trim().into(), counts, description })
        };
        Ok(Self { lines: rows.filter_map(parse).collect() })
    }

    /// The row with this label, or else the first with a handler of this name.
    pub fn line(&self, name: &str) -> Result<&Line> {
        let has_handler = |line: &&Line| line.description.split([' ', ',']).any(|w| w == name);
        let by_label = self.lines.iter().find(|line| line.label == name);
        by_label.or_else(|| self.lines.iter().find(has_handler)).context(format!("no row {name}"))
    }

    /// How far the row found by [`Self::line`] has moved since `earlier`.
    pub fn since(&self, earlier: &Self, name: &str) -> Result<u64> {
        Ok(self.line(name)?.total() - earlier.line(name)?.total())
    }

    /// A numbered line with a handler that has never fired, if there is one.
    pub fn idle_line(&self) -> Option<&Line> {
        self.lines.iter().find(|line| {
            let no_handler = ["edge", "level", "fasteoi"]
                .iter()
                .any(|flow| line.handler().to_lowercase().ends_with(flow));
            line.label.parse::<u32>().is_ok() && line.total() == 0 && !no_handler
        })
    }
}
