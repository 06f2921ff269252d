//! What /proc/interrupts and /proc/softirqs share: a header of CPUs, then labelled counters.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use perf_core::internal::decode_text;

use crate::Error;

/// A row of 8192 CPUs takes 90 KiB.
const MAX_LINE: u64 = 1 << 20;

/// Reads a line at a time, since a large machine's file has tens of megabytes.
pub(super) struct Lines {
    path: PathBuf,
    /// A bad file is a usage error only if the user supplied it.
    is_live: bool,
    reader: BufReader<Box<dyn Read>>,
    number: usize,
}

impl Lines {
    pub fn open(root: &Path, file: &str) -> Result<Self, Error> {
        let (path, is_live) = (root.join(file), root == Path::new("/"));
        let file = File::open(&path).map_err(|error| {
            let message = format!("cannot read {}: {error}", path.display());
            match is_live {
                _ if error.raw_os_error() == Some(libc::EMFILE) => {
                    Error::machine(format!("{message}; raise `ulimit -n`"))
                }
                true => Error::machine(format!("{message}; is /proc mounted?")),
                false => Error::usage(format!("{message}; the root must hold {file}")),
            }
            .with_source(error)
        })?;
        Ok(Self { path, is_live, reader: BufReader::new(Box::new(decode_text(file))), number: 0 })
    }

    pub fn next(&mut self) -> Result<Option<String>, Error> {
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
        // A copy from a web page or a mail may be padded with no-break spaces.
        if line.contains(":\u{a0}") || line.contains("\u{a0}\u{a0}") {
            line = line.replace('\u{a0}', " ");
        }
        Ok(Some(line))
    }

    /// The CPU of each column. A capture may have a prompt or a title above the header.
    pub fn header(&mut self) -> Result<Vec<u32>, Error> {
        const MAX_TITLE_LINES: usize = 20;
        while self.number < MAX_TITLE_LINES {
            let Some(line) = self.next()? else { break };
            let words = line.split_whitespace();
            let cpus: Option<Vec<u32>> =
                words.map(|word| word.strip_prefix("CPU")?.parse().ok()).collect();
            if let Some(cpus) = cpus.filter(|cpus| !cpus.is_empty()) {
                return Ok(cpus);
            }
        }
        let path = self.path.display();
        Err(match self.is_live {
            true => Error::machine(format!(
                "{path} is empty or masked, as in a container; start that with --privileged or \
                 --security-opt systempaths=unconfined, or run on the host"
            )),
            false => Error::usage(format!(
                "{path} has no header such as `CPU0 CPU1`; it must be a plain copy of the kernel's file"
            )),
        })
    }

    pub fn error(&self, problem: impl Display) -> Error {
        let message = format!("{}:{}: {problem}", self.path.display(), self.number);
        if self.is_live { Error::machine(message) } else { Error::usage(message) }
    }
}

/// Splits at the colon and not at a space: a wide counter touches its label, as in `IPI0:27688`.
pub(super) fn split_label(line: &str) -> Option<(&str, &str)> {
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
        let before = |column: usize| match per_cpu {
            true => earlier.get(self.earlier_columns[column]?),
            false => earlier.get(column),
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
