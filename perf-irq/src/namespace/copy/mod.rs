//! Finds the kernel's table in a copy, as people paste it from terminals, mail and forums.

mod damage;
mod frame;
mod line;
#[cfg(test)]
mod tests;
mod wrapped;

use std::collections::HashSet;

use super::columns::split_counts;
use super::softirqs::vector_of;
use line::Line;

/// Which of the two files is wanted. A copy may hold both.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Interrupts,
    Softirqs,
}

/// The table as the kernel wrote it.
pub(super) struct Table {
    pub cpus: Vec<u32>,
    pub rows: Vec<Row>,
    /// What was left out or assumed.
    pub notes: Vec<String>,
}

pub(super) struct Row {
    /// Its line in the copy.
    pub number: usize,
    pub label: String,
    /// All that follows the colon.
    pub rest: String,
    /// The spaces before the label, if nothing else is there.
    indent: Option<usize>,
    /// The length of the line, with its prefix.
    width: usize,
    /// The length of the line, with its prefix and trailing spaces.
    padded_width: usize,
    /// The first word of the next line, if that is prose or the wrapped end of this one.
    text_below: Option<String>,
}

/// Why a copy can't be read.
pub(super) struct Problem {
    pub line: Option<usize>,
    pub cause: String,
}

impl Problem {
    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), cause: cause.into() }
    }
}

impl Row {
    /// POWER has two rows with one label.
    fn identity(&self) -> String {
        let description = if self.label == "LOC" { self.text(usize::MAX) } else { "" };
        format!("{} {description}", self.label)
    }

    /// What follows the first `cpus` counts.
    fn text(&self, cpus: usize) -> &str {
        split_counts(&self.rest, cpus).1.trim()
    }

    fn is_numbered(&self) -> bool {
        self.label.parse::<u32>().is_ok()
    }
}

/// One snapshot of the table. A paste from `watch` may hold several.
#[derive(Default)]
struct Snapshot {
    cpus: Option<Vec<u32>>,
    rows: Vec<Row>,
    identities: HashSet<String>,
    /// Where the rows under its latest header start. A header may be repeated within a table.
    last_header: usize,
    notes: Vec<String>,
}

impl Snapshot {
    fn new(cpus: Option<Vec<u32>>, rows: Vec<Row>) -> Self {
        Self { cpus, identities: rows.iter().map(Row::identity).collect(), rows, ..Self::default() }
    }

    /// Whether this is only the start of `earlier`, or some rows quoted from it.
    fn is_part_of(&self, earlier: &Self) -> bool {
        self.identities.is_subset(&earlier.identities)
            && (self.rows.len() * 2 <= earlier.rows.len()
                || earlier.rows.last().is_some_and(|it| !self.identities.contains(&it.identity())))
    }
}

/// Keeps the last whole snapshot while the lines go by.
#[derive(Default)]
struct Snapshots {
    whole: Option<Snapshot>,
    current: Snapshot,
    /// A header that no row has followed yet. It may be the other file's.
    header: Option<Vec<u32>>,
    count: usize,
    ends_in_a_part: bool,
}

impl Snapshots {
    /// How many columns the next row should have, if a header has told.
    fn cpus(&self) -> Option<usize> {
        self.header.as_ref().or(self.current.cpus.as_ref()).map(Vec::len)
    }

    fn add(&mut self, row: Row) {
        if let Some(cpus) = self.header.take() {
            if self.current.cpus.as_ref() != Some(&cpus) {
                self.start(Snapshot::new(Some(cpus), Vec::new()));
            }
            self.current.last_header = self.current.rows.len();
        }
        if self.current.identities.contains(&row.identity()) {
            let Snapshot { cpus, rows, last_header, .. } = &mut self.current;
            let is_repeat = |other: &Row| other.identity() == row.identity();
            let is_below_header = rows[*last_header..].iter().any(is_repeat);
            let own = if is_below_header { Vec::new() } else { rows.split_off(*last_header) };
            let next = Snapshot::new(cpus.clone(), own);
            self.start(next);
        }
        self.current.identities.insert(row.identity());
        self.current.rows.push(row);
    }

    fn start(&mut self, next: Snapshot) {
        let done = std::mem::replace(&mut self.current, next);
        if done.rows.is_empty() {
            return;
        }
        self.count += 1;
        self.ends_in_a_part = self.whole.as_ref().is_some_and(|whole| done.is_part_of(whole));
        if !self.ends_in_a_part {
            self.whole = Some(done);
        }
    }

    fn finish(mut self) -> Option<Snapshot> {
        self.start(Snapshot::default());
        let Some(mut last) = self.whole else {
            return self.header.map(|cpus| Snapshot::new(Some(cpus), Vec::new()));
        };
        if self.count > 1 {
            let which = if self.ends_in_a_part { "last whole one" } else { "last" };
            let (count, from) = (self.count, last.rows[0].number);
            last.notes
                .push(format!("it holds {count} snapshots; the {which} is read, from line {from}"));
        }
        Some(last)
    }
}

/// Reads the numbered `lines` of a copy. `newlines_in` tells how many newlines the handlers' names
/// of a row hold.
pub(super) fn read(
    lines: Vec<(usize, String)>,
    kind: Kind,
    newlines_in: impl Fn(&str) -> usize,
) -> Result<Table, Problem> {
    let mut snapshots = Snapshots::default();
    let (mut is_numbered, mut has_other_file) = (false, false);
    let (mut follows_row, mut follows_header) = (false, false);
    let mut lines = wrapped::join(frame::strip(lines)).into_iter();
    let mut sources = damage::Sources::default();
    // The first line of prose since the last row, if it is not right below that.
    let mut prose = None;
    while let Some((number, raw)) = lines.next() {
        let text = line::plain(&raw);
        let line = line::classify(&text, is_numbered);
        if let Line::Row { label, rest, .. } = line
            && kind == Kind::Interrupts
            && !(follows_row || follows_header)
            && vector_of(label).is_none()
            && damage::is_stray(label, rest, snapshots.cpus())
        {
            let note = format!("line {number} is not part of the table, and is left out");
            snapshots.current.notes.push(note);
            continue;
        }
        damage::check_line(&raw, &text, &line).map_err(|cause| Problem::at(number, cause))?;
        let below_row = std::mem::take(&mut follows_row);
        let below_header = std::mem::take(&mut follows_header);
        match line {
            Line::Header { prefix, cpus } => {
                let above = snapshots.header.as_ref().filter(|_| below_header);
                if above.is_some_and(|above| above.last() < cpus.first()) {
                    return Err(Problem::at(number, damage::WRAPPED));
                }
                is_numbered = prefix.contains(|c: char| c.is_ascii_digit());
                (snapshots.header, follows_header) = (Some(cpus), true);
                prose = None;
            }
            Line::Row { label, .. } if vector_of(label).is_some() != (kind == Kind::Softirqs) => {
                (snapshots.header, has_other_file) = (None, true);
            }
            Line::Row { prefix, label, rest }
                if line::is_from_a_tool(prefix) && is_kernels(label, kind) =>
            {
                is_numbered = prefix.contains(|c: char| c.is_ascii_digit());
                sources.add(prefix).map_err(|cause| Problem::at(number, cause))?;
                let mut rest = rest.to_owned();
                for (_, more) in lines.by_ref().take(newlines_in(label)) {
                    rest = format!("{rest}\n{more}");
                }
                let [width, padded_width] = [text.trim_end(), &text].map(|it| it.chars().count());
                snapshots.add(Row {
                    number,
                    label: label.into(),
                    rest,
                    indent: prefix.trim().is_empty().then_some(prefix.len()),
                    width,
                    padded_width,
                    text_below: None,
                });
                if let Some(line) = prose.take().filter(|_| snapshots.current.rows.len() > 1) {
                    snapshots.current.notes.push(format!(
                        "line {line} is no row; if it stands for rows, the total lacks them"
                    ));
                }
                follows_row = true;
            }
            Line::Row { label, .. } if is_kernels(label, kind) => {
                let note = format!("line {number} has other text before {label}, and is left out");
                snapshots.current.notes.push(note);
            }
            Line::Elision if !snapshots.current.rows.is_empty() || snapshots.header.is_some() => {
                let note = format!("line {number} stands for rows that the total lacks");
                snapshots.current.notes.push(note);
            }
            Line::Text if below_row => {
                let word =
                    text.split_whitespace().find(|word| word.contains(char::is_alphanumeric));
                if let Some(row) = snapshots.current.rows.last_mut() {
                    row.text_below = word.map(String::from);
                }
            }
            Line::Text => prose = prose.or(Some(number)),
            _ => {}
        }
    }
    let Some(snapshot) = snapshots.finish() else {
        let cause = match (has_other_file, kind) {
            (true, Kind::Interrupts) => "is a copy of /proc/softirqs; save it as proc/softirqs",
            (true, Kind::Softirqs) => "is a copy of /proc/interrupts; save it as proc/interrupts",
            (false, _) => {
                "has no header such as `CPU0 CPU1`, and no row of a label, a colon and counts; it \
                 must be a copy of the kernel's file"
            }
        };
        return Err(Problem { line: None, cause: cause.into() });
    };
    let Snapshot { cpus, rows, mut notes, .. } = snapshot;
    let has_header = cpus.is_some();
    let cpus = cpus.unwrap_or_else(|| {
        let cpus = columns_of(&rows);
        notes.push(format!("it has no header, so its {cpus} columns are taken for CPUs from 0 up"));
        (0..).take(cpus).collect()
    });
    notes.extend(damage::check_rows(&rows, cpus.len(), has_header, kind)?);
    Ok(Table { cpus, rows, notes })
}

/// The architectures' own rows have short labels. Other words in capitals are prose.
fn is_kernels(label: &str, kind: Kind) -> bool {
    kind == Kind::Softirqs
        || label.trim_start_matches("IPI").parse::<u32>().is_ok()
        || (3..=4).contains(&label.len())
}

/// Rows such as `ERR` have one count, and Arm's IPIs may have those of offline CPUs.
fn columns_of(rows: &[Row]) -> usize {
    let counts = |row: &Row| split_counts(&row.rest, usize::MAX).0.len();
    let numbered = rows.iter().filter(|row| row.is_numbered()).map(counts).max();
    numbered.or_else(|| rows.iter().map(counts).max()).unwrap_or(0).max(1)
}
