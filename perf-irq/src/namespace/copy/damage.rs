//! Detects damage in a pasted copy of /proc/interrupts, so that no count or name is misread.

use std::collections::HashSet;

use super::line::{self, Line, pattern};
use super::wrapped::NARROWEST;
use super::{Kind, Problem, Row};
use crate::namespace::actions::{is_known_chip, is_trigger_or_flow};
use crate::namespace::classify::X86_DESCRIPTIONS;
use crate::namespace::columns::split_counts;

pub(super) const WRAPPED: &str =
    "the copy's lines are wrapped; join them, or copy the file itself and not the screen";
const CUT: &str = "the copy is cut off or was edited; copy the file itself and not the screen";
const JOINED: &str = "the copy has lost its line breaks; put each row on a line of its own";
const ELIDED: &str = "columns are left out with `...`; every CPU's count is needed";

const NO_ROW: &str = "it is no row. If the copy's lines are wrapped, join them, or copy the file \
                      itself and not the screen; otherwise remove it";
const DIFF: &str =
    "the copy is a diff of two snapshots, and has only some rows of each; give one snapshot whole";

pattern!(CLOCK = r"\d+:\d\d:\d\d\S*");

/// The widest gap between two words of a row, which a mailer drops where it breaks the line.
const GAP: usize = 11;

/// The rows that have one count for the machine, or none.
const NOT_PER_CPU: [&str; 5] = ["ERR", "Err", "MIS", "BAD", "FIQ"];

/// Damage that makes a copy unreadable, whichever line has it.
pub(super) fn check_line(raw: &str, text: &str, line: &Line) -> Result<(), &'static str> {
    if raw.contains("C\0P\0U\0") || raw.contains(":\0 \0") {
        return Err("the copy is UTF-16 without a byte order mark; save it as UTF-8");
    }
    if text.contains("=C2=A0") || text.trim_end().ends_with("=20") {
        return Err(
            "the copy is a mail's quoted-printable source; copy the text that the mailer shows",
        );
    }
    let is_row = matches!(line, Line::Row { .. });
    let mut columns = text.split_whitespace().skip_while(|word| line::cpu(word).is_none());
    let starts_as_header = columns.next().is_some()
        && text.find("CPU").is_some_and(|at| line::is_from_a_tool(&text[..at]));
    if starts_as_header && let Some(other) = columns.find(|word| line::cpu(word).is_none()) {
        if is_row {
            return Err(JOINED);
        } else if is_ellipsis(other) {
            return Err(ELIDED);
        } else if "CPU".starts_with(other) {
            return Err(
                "the header is cut off or wrapped; copy the file itself and not the screen",
            );
        }
    }
    match line {
        Line::Row { rest, .. } if line::holds_a_row(rest) => Err(JOINED),
        _ => Ok(()),
    }
}

/// Watches what stands before the rows, which tells a diff and the mixed output of several hosts.
#[derive(Default)]
pub(super) struct Sources {
    /// In the order of their first rows.
    names: Vec<String>,
    marks: HashSet<char>,
}

impl Sources {
    pub fn add(&mut self, prefix: &str) -> Result<(), String> {
        if !prefix.contains(char::is_alphabetic) {
            let mark = prefix.trim_end().chars().next_back();
            let is_again = mark.is_some_and(|mark| !self.marks.insert(mark));
            let has = |pair: &[char; 2]| pair.iter().all(|mark| self.marks.contains(mark));
            let is_diff =
                [['-', '+'], ['<', '>']].iter().any(has) || (is_again && mark == Some('!'));
            return if is_diff { Err(DIFF.into()) } else { Ok(()) };
        }
        let name = CLOCK.replace_all(prefix, "");
        let name = name.trim_matches(|c: char| !c.is_alphanumeric());
        match self.names.last() {
            Some(last) if last == name => {}
            Some(last) if self.names.iter().any(|it| it == name) => {
                return Err(format!(
                    "the copy mixes the rows of {name:?} and {last:?}; keep the lines of one of them"
                ));
            }
            _ => self.names.push(name.into()),
        }
        Ok(())
    }
}

/// Whether a line away from the table only looks like a named row, as `MTU: 9000` does.
pub(super) fn is_stray(label: &str, rest: &str, cpus: Option<usize>) -> bool {
    /// The labels that some kernels print with no description.
    const BARE: [&str; 7] = ["NMI", "LOC", "RES", "CAL", "TLB", "EXT", "I/O"];
    let is_known = label.trim_start_matches("IPI").parse::<u32>().is_ok()
        || BARE.contains(&label)
        || NOT_PER_CPU.contains(&label);
    let (counts, description) = split_counts(rest, usize::MAX);
    let is_described = description.contains(char::is_alphabetic) && !description.contains(':');
    !is_known && (!is_described || cpus.is_some_and(|cpus| cpus != counts.len()))
}

/// A selection that starts within a row leaves it with no indent, and with a shorter number.
fn starts_within_a_number(rows: &[Row]) -> bool {
    let [first, second, ..] = rows else { return false };
    first.is_numbered()
        && second.is_numbered()
        && first.label.len() < second.label.len()
        && first.indent == Some(0)
        && rows.iter().any(|row| row.indent > Some(0))
}

/// Fails on a row that is surely damaged, and gives notes on those that may be.
pub(super) fn check_rows(
    rows: &[Row],
    cpus: usize,
    has_header: bool,
    kind: Kind,
) -> Result<Vec<String>, Problem> {
    let widest = rows.iter().map(|row| row.width).max().unwrap_or(0);
    let edge = rows.iter().map(|row| row.padded_width).max().unwrap_or(0);
    let mut notes = Vec::new();
    if let Some(row) = rows.first().filter(|_| starts_within_a_number(rows)) {
        let cause = format!("the number of line {} may have lost its first digits", row.label);
        if has_header {
            return Err(Problem::at(row.number, format!("{cause}; {CUT}")));
        }
        notes.push(cause);
    }
    for (index, row) in rows.iter().enumerate() {
        let is_last = index + 1 == rows.len();
        if let Some(word) = &row.text_below {
            let did_not_fit = row.padded_width + word.chars().count() + GAP > widest;
            if did_not_fit && !is_last {
                return Err(Problem::at(row.number + 1, NO_ROW));
            }
            notes.push(format!(
                "line {} is no row, and is left out; if it is the wrapped end of the line above, join them",
                row.number + 1
            ));
        }
        check_row(row, cpus, has_header, kind).map_err(|cause| Problem::at(row.number, cause))?;
    }
    if kind == Kind::Interrupts {
        notes.extend(names_may_be_cut(rows, edge));
    } else if let Some(row) = rows.iter().find(|row| ends_within_a_column(row)) {
        return Err(Problem::at(row.number, format!("its last count is cut short; {CUT}")));
    }
    Ok(notes)
}

fn check_row(row: &Row, cpus: usize, has_header: bool, kind: Kind) -> Result<(), String> {
    let (counts, text) = split_counts(&row.rest, usize::MAX);
    let (label, text) = (&row.label, text.trim());
    let next = text.split_whitespace().next().unwrap_or_default();
    let name = if row.is_numbered() { format!("line {label}") } else { label.clone() };
    let damage = if row.text_below.is_some() { WRAPPED } else { CUT };
    let miscounted = || format!("{name} has {} counts for {cpus} CPUs; {damage}", counts.len());
    if is_ellipsis(next) {
        return Err(ELIDED.into());
    }
    if line::is_count(next) && (counts.len() < cpus || !has_header) {
        return Err(format!(
            "the count {next} of {name} is not plain digits; remove the separators"
        ));
    }
    if NOT_PER_CPU.contains(&label.as_str()) {
        return Ok(());
    }
    // A chip's name may be a number, and Arm's IPIs may have counts of offline CPUs.
    let may_have_more =
        if row.is_numbered() { !is_known_chip(next) } else { label.starts_with("IPI") };
    if counts.len() < cpus || (counts.len() > cpus && !may_have_more) {
        return Err(miscounted());
    }
    if kind == Kind::Softirqs {
        return Ok(());
    }
    if !has_header && row.is_numbered() && is_trigger_or_flow(next) {
        return Err(format!(
            "the counts of {name} can't be told from its chip; add the `CPU0 …` header"
        ));
    }
    let is_start_of = |(known, whole): &(&str, &str)| {
        known == label && !text.is_empty() && whole.starts_with(text) && *whole != text
    };
    let lacks_handler = row.is_numbered() && row.text(cpus).is_empty();
    if lacks_handler || (row.width >= NARROWEST && X86_DESCRIPTIONS.iter().any(is_start_of)) {
        return Err(format!("{name} ends early, at column {}; {damage}", row.width));
    }
    Ok(())
}

/// Nothing in a name shows that it is whole, but pagers mark a cut, and screens have usual widths.
fn names_may_be_cut(rows: &[Row], widest: usize) -> Option<String> {
    const SCREENS: [usize; 4] = [80, 100, 120, 132];
    let is_marked = |row: &&Row| ["…", "...", ">", "$"].iter().any(|it| row.rest.ends_with(it));
    if let Some(row) = rows.iter().find(is_marked) {
        return Some(format!(
            "line {} is marked as cut off, so its names are not whole",
            row.number
        ));
    }
    let is_at_edge = |row: &Row| row.is_numbered() && row.padded_width == widest;
    (SCREENS.contains(&widest) && rows.iter().any(is_at_edge)).then(|| {
        format!("its longest rows end at column {widest}; if a screen did, their names are cut off")
    })
}

/// Nothing follows a softirq's counts, so only their columns of 11 show a cut.
fn ends_within_a_column(row: &Row) -> bool {
    const COLUMN: usize = 11;
    let rest = row.rest.trim_end();
    let whole = rest.len() / COLUMN;
    let ends_a_count = |column: usize| {
        let (bytes, end) = (rest.as_bytes(), column * COLUMN);
        bytes[end - 1].is_ascii_digit() && bytes.get(end) == Some(&b' ')
    };
    rest.contains("  ")
        && whole > 0
        && !rest.len().is_multiple_of(COLUMN)
        && (1..=whole).all(ends_a_count)
}

fn is_ellipsis(word: &str) -> bool {
    word.contains("..") || word.contains('…')
}
