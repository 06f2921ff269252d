//! The functions of an embedded target.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use perf_core::internal::symbols::{Elf, SourceFiles, demangle};

use super::sheet::{Row, Sheet, hexadecimal, whole_number};
use crate::profile::{Function, SourceFile};

struct Entry {
    range: Range<u64>,
    name: String,
    file: String,
}

pub struct FunctionTable {
    entries: Vec<Entry>,
    /// Each address at which the innermost function changes, rising, with that function.
    changes: Vec<(u64, Option<usize>)>,
    /// Where file names are to be found, if the entries have none.
    elf: Option<PathBuf>,
}

/// Where each value is in a row.
#[derive(Clone, Copy)]
struct Columns {
    name: usize,
    file: Option<usize>,
    start: usize,
    end: Option<usize>,
    size: Option<usize>,
}

impl Columns {
    fn of_heading(row: &Row) -> Option<Self> {
        let columns = Self {
            name: row.column(&["Name", "Function", "FunctionName", "Func", "Symbol"])?,
            file: row.column(&["File", "FileName", "Source", "SourceFile"]),
            start: row.column(&["Start", "StartAddress", "StartAddr", "Address", "LowPC"])?,
            end: row.column(&["End", "EndAddress", "EndAddr", "HighPC"]),
            size: row.column(&["Size", "Length"]),
        };
        columns.end.or(columns.size).map(|_| columns)
    }

    /// The order of a table without a heading. Spreadsheets add an empty or an index column in front.
    fn usual(row: &Row) -> Self {
        let is_prefixed =
            |at: &usize| row.cell(*at).get(..2).is_some_and(|p| p.eq_ignore_ascii_case("0x"));
        let start = (2..4).find(is_prefixed).unwrap_or(2);
        Self {
            name: start - 2,
            file: Some(start - 1),
            start,
            end: Some(start + 1),
            size: Some(start + 2),
        }
    }

    fn size(self, row: &Row) -> Option<u64> {
        let cell = row.cell(self.size?);
        whole_number(cell).or_else(|| hexadecimal(cell.strip_prefix("0x")?))
    }

    fn addresses(self, row: &Row) -> Option<Range<u64>> {
        let start = hexadecimal(row.cell(self.start))?;
        Some(
            start..match self.end {
                Some(end) => hexadecimal(row.cell(end))?,
                None => start.checked_add(self.size(row)?)?,
            },
        )
    }
}

impl FunctionTable {
    pub fn from_csv(path: &Path) -> io::Result<Self> {
        let is_read = |row: &Row| {
            Columns::of_heading(row).is_some() || Columns::usual(row).addresses(row).is_some()
        };
        let (mut sheet, mut heading) = (Sheet::open(path, |row| is_read(row).into())?, None);
        let mut entries = Vec::new();
        while let Some(row) = sheet.next_row()? {
            let line = row.line();
            if let Some(columns) = Columns::of_heading(row) {
                heading = Some(columns);
                continue;
            }
            let columns = heading.unwrap_or_else(|| Columns::usual(row));
            let cell = |at: Option<usize>| at.map_or("", |at| row.cell(at));
            let Some(range) = columns.addresses(row) else {
                // Titles, headings and footers hold nothing like an address.
                let holds_address = row.cells().any(|cell| cell.starts_with("0x"))
                    || (!entries.is_empty()
                        && row.cells().filter(|cell| !cell.is_empty()).count() >= 4);
                if holds_address {
                    return Err(io::Error::other(format!(
                        "line {line}: expected a name, a file, and a start and an end address in hexadecimal"
                    )));
                }
                continue;
            };
            if range.start > range.end {
                return Err(io::Error::other(format!(
                    "line {line}: the function ends before it starts"
                )));
            }
            let decimal =
                whole_number(cell(columns.end)).zip(whole_number(row.cell(columns.start)));
            let size = columns.size(row);
            if size.is_some_and(|size| size != range.end - range.start)
                && decimal.is_some_and(|(end, start)| end.checked_sub(start) == size)
                && !row.cell(columns.start).starts_with('0')
            {
                return Err(io::Error::other(format!(
                    "line {line}: by its size the addresses are decimal; write them like 0x4ee0"
                )));
            }
            let (name, file) = (row.cell(columns.name).to_owned(), cell(columns.file).to_owned());
            entries.push(Entry { range, name, file });
        }
        if entries.is_empty() {
            return Err(io::Error::other(r#"it has no row like "main","main.c",0x4ee0,0x4f00,32"#));
        }
        Ok(Self::new(entries, None))
    }

    pub fn from_elf(path: &Path) -> io::Result<Self> {
        let elf = Elf::open(path)?;
        if elf.symbols.is_empty() {
            return Err(io::Error::other("it has no symbols; use the file from before `strip`"));
        }
        let entries = elf.symbols.iter().map(|symbol| Entry {
            range: symbol.start..symbol.end,
            name: symbol.name.into(),
            file: String::new(),
        });
        Ok(Self::new(entries.collect(), Some(path.into())))
    }

    fn new(mut entries: Vec<Entry>, elf: Option<PathBuf>) -> Self {
        entries.sort_by_key(|entry| (entry.range.start, std::cmp::Reverse(entry.range.end)));
        let (mut changes, mut open) = (Vec::new(), Vec::<usize>::new());
        let starts = entries.iter().map(|entry| entry.range.start).chain([u64::MAX]);
        for (next, start) in starts.enumerate() {
            let mut closed = 0;
            while let Some(ended) = open.pop_if(|&mut at| entries[at].range.end <= start) {
                // Where functions overlap, an outer one can end before an inner one.
                closed = entries[ended].range.end.max(closed);
                changes.push((closed, open.last().copied()));
            }
            if next < entries.len() {
                open.push(next);
                changes.push((start, Some(next)));
            }
        }
        Self { entries, changes, elf }
    }

    /// The innermost function at `address`.
    pub fn find(&self, address: u64) -> Option<usize> {
        self.changes[..self.changes.partition_point(|&(from, _)| from <= address)].last()?.1
    }

    pub fn describe(&self, found: impl Iterator<Item = Option<usize>>) -> Vec<Function> {
        let mut files = SourceFiles::default();
        let mut describe = |entry: &Entry| {
            let file = match &self.elf {
                Some(elf) => files.of(elf, entry.range.start).as_deref().map(SourceFile::at),
                None if entry.file.is_empty() => None,
                None => Some(SourceFile { name: entry.file.clone(), path: entry.file.clone() }),
            };
            Function {
                name: (!entry.name.is_empty()).then(|| demangle(&entry.name)),
                dso: None,
                file,
            }
        };
        found.map(|index| index.map(|at| describe(&self.entries[at])).unwrap_or_default()).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn table(ranges: impl Iterator<Item = Range<u64>>) -> FunctionTable {
        let entry = |range| Entry { range, name: String::new(), file: String::new() };
        FunctionTable::new(ranges.map(entry).collect(), None)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), ..Default::default() })]

        #[test]
        fn the_function_that_starts_last_wins(spans in prop::collection::vec((0..30u64, 0..20u64), 0..12)) {
            let table = table(spans.into_iter().map(|(start, len)| start..start + len));
            prop_assert!(table.changes.is_sorted_by_key(|&(from, _)| from));
            for address in 0..50 {
                let scanned = table.entries.iter().rposition(|entry| entry.range.contains(&address));
                prop_assert_eq!(table.find(address), scanned);
            }
        }
    }

    #[test]
    fn the_gaps_between_many_functions_belong_to_the_one_around_them() {
        const FUNCTIONS: u64 = 200_000;
        let inner = (0..FUNCTIONS).map(|n| 16 * n..16 * n + 8);
        let table = table(inner.chain(std::iter::once(0..16 * FUNCTIONS)));
        assert!((0..FUNCTIONS).all(|n| table.find(16 * n + 8) == Some(0)));
    }
}
