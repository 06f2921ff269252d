//! What /proc/interrupts and /proc/softirqs share: a header of CPUs, then labelled counters.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use perf_core::internal::decode_text;

use super::copy::{self, Kind};
use crate::Error;

/// A row of 8192 CPUs takes 90 KiB.
const MAX_LINE: u64 = 1 << 20;

/// The rows of either file, as the kernel wrote them.
pub(super) struct Rows {
    pub cpus: Vec<u32>,
    /// What was left out of a copy, or assumed about it.
    pub notes: Vec<String>,
    lines: Lines,
    /// `None` for the kernel's own file, which needs no repair.
    copied: Option<std::vec::IntoIter<copy::Row>>,
}

impl Rows {
    /// `newlines_in` tells how many newlines the handlers' names of a row hold.
    pub fn open(
        root: &Path,
        kind: Kind,
        newlines_in: impl Fn(&str) -> usize,
    ) -> Result<Self, Error> {
        let file = if kind == Kind::Softirqs { "proc/softirqs" } else { "proc/interrupts" };
        let mut lines = Lines::open(root, file)?;
        if lines.is_live {
            return Ok(Self { cpus: lines.header()?, notes: Vec::new(), lines, copied: None });
        }
        let mut all = Vec::new();
        while let Some(line) = lines.next()? {
            all.extend(line.split('\r').map(|part| (lines.number, part.to_owned())));
        }
        let path = lines.path.display();
        let table = copy::read(all, kind, newlines_in).map_err(|problem| match problem.line {
            Some(line) => Error::usage(format!("{path}:{line}: {}", problem.cause)),
            None => Error::usage(format!("{path} {}", problem.cause)),
        })?;
        let notes = table.notes.iter().map(|note| format!("{path}: {note}")).collect();
        Ok(Self { cpus: table.cpus, notes, lines, copied: Some(table.rows.into_iter()) })
    }

    /// The next row's label, and what follows its colon.
    pub fn next(&mut self) -> Result<Option<(String, String)>, Error> {
        if let Some(rows) = &mut self.copied {
            let Some(row) = rows.next() else { return Ok(None) };
            self.lines.number = row.number;
            return Ok(Some((row.label, row.rest)));
        }
        while let Some(line) = self.lines.next()? {
            // A line without a label is blank, or continues a name that contains a newline.
            if let Some((label, rest)) = split_label(&line) {
                return Ok(Some((label.into(), rest.into())));
            }
        }
        Ok(None)
    }

    /// Adds the lines that continue a row whose names hold newlines. A copy's rows have them.
    pub fn complete(&mut self, text: &mut String, newlines: usize) -> Result<(), Error> {
        for _ in text.matches('\n').count()..newlines {
            text.push('\n');
            text.extend(self.lines.next()?);
        }
        Ok(())
    }

    pub fn is_copy(&self) -> bool {
        self.copied.is_some()
    }

    /// Fails unless the latest row has a count for each CPU.
    pub fn check(&self, label: &str, counts: &[u64]) -> Result<(), Error> {
        let (counts, cpus) = (counts.len(), self.cpus.len());
        if counts < cpus {
            return Err(self.lines.error(format!("{label} has {counts} counts for {cpus} CPUs")));
        }
        Ok(())
    }
}

/// Reads a line at a time, since a large machine's file has tens of megabytes.
struct Lines {
    path: PathBuf,
    /// A bad file is a usage error only if the user supplied it.
    is_live: bool,
    reader: BufReader<Box<dyn Read>>,
    number: usize,
}

impl Lines {
    fn open(root: &Path, file: &str) -> Result<Self, Error> {
        let (path, is_live) = (root.join(file), root == Path::new("/"));
        let file = File::open(&path).map_err(|error| {
            let message = format!("cannot read {}: {error}", path.display());
            if error.raw_os_error() == Some(libc::EMFILE) {
                Error::machine(format!("{message}; raise `ulimit -n`"))
            } else if is_live {
                Error::machine(format!("{message}; is /proc mounted?"))
            } else {
                Error::usage(format!("{message}; the root must hold {file}"))
            }
            .with_source(error)
        })?;
        Ok(Self { path, is_live, reader: BufReader::new(Box::new(decode_text(file))), number: 0 })
    }

    fn next(&mut self) -> Result<Option<String>, Error> {
        let mut bytes = Vec::new();
        self.number += 1;
        match self.reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes) {
            Ok(0) => return Ok(None),
            Ok(length) if length as u64 == MAX_LINE => {
                return Err(self.error("the line is longer than 1 MiB"));
            }
            Ok(_) => {}
            Err(error) => return Err(self.error(error)),
        }
        let mut line = String::from_utf8_lossy(&bytes).into_owned();
        line.truncate(line.trim_end_matches(['\n', '\r']).len());
        Ok(Some(line))
    }

    /// The CPU of each column of the kernel's own file.
    fn header(&mut self) -> Result<Vec<u32>, Error> {
        let line = self.next()?.unwrap_or_default();
        let cpus: Option<Vec<u32>> =
            line.split_whitespace().map(|word| word.strip_prefix("CPU")?.parse().ok()).collect();
        cpus.filter(|cpus| !cpus.is_empty()).ok_or_else(|| {
            Error::machine(format!(
                "{} is empty or masked, as in a container; start that with --privileged or \
                 --security-opt systempaths=unconfined, or run on the host",
                self.path.display()
            ))
        })
    }

    fn error(&self, problem: impl Display) -> Error {
        let message = format!("{}:{}: {problem}", self.path.display(), self.number);
        if self.is_live { Error::machine(message) } else { Error::usage(message) }
    }
}

/// Splits at the colon and not at a space: a wide counter touches its label, as in `IPI0:27688`.
fn split_label(line: &str) -> Option<(&str, &str)> {
    let (label, rest) = line.split_once(':')?;
    let label = label.trim();
    (!label.is_empty() && !label.contains(char::is_whitespace)).then_some((label, rest))
}

/// Takes at most `limit` counters off the front of `text`, and returns the rest too.
pub(super) fn split_counts(mut text: &str, limit: usize) -> (Vec<u64>, &str) {
    let mut counts = Vec::new();
    while counts.len() < limit {
        let word = text.trim_ascii_start();
        let end = word.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(word.len());
        let Ok(count) = word[..end].parse() else { break };
        counts.push(count);
        text = &word[end..];
    }
    counts.shrink_to_fit();
    (counts, text)
}

/// Lines up the columns of two readings, between which CPUs may have come and gone.
pub(super) struct Difference {
    earlier_columns: Vec<Option<usize>>,
    earlier_width: usize,
}

impl Difference {
    pub fn new(cpus: &[u32], earlier_cpus: &[u32]) -> Self {
        let columns: HashMap<u32, usize> = earlier_cpus.iter().copied().zip(0..).collect();
        Self {
            earlier_columns: cpus.iter().map(|cpu| columns.get(cpu).copied()).collect(),
            earlier_width: earlier_cpus.len(),
        }
    }

    pub fn of(&self, counts: &[u64], earlier: Option<&[u64]>) -> Vec<u64> {
        let Some(earlier) = earlier else { return counts.to_vec() };
        let per_cpu =
            counts.len() == self.earlier_columns.len() && earlier.len() == self.earlier_width;
        let before = |column: usize| {
            if per_cpu { earlier.get(self.earlier_columns[column]?) } else { earlier.get(column) }
        };
        let growth = |(column, &now)| before(column).map_or(0, |&before| growth(before, now));
        counts.iter().enumerate().map(growth).collect()
    }
}

/// The kernel's counters have 32 bits, and start again when a line is freed. A fall that would
/// mean over 2^31 interrupts is taken to be a restart, not a wrap.
fn growth(before: u64, now: u64) -> u64 {
    now.checked_sub(before).unwrap_or_else(|| {
        match now.saturating_add(1 << 32).checked_sub(before) {
            Some(wrapped) if before < 1 << 32 && wrapped < 1 << 31 => wrapped,
            _ => now,
        }
    })
}

pub(super) fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
