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

/// A row's addresses and where they start: spreadsheets add an empty or an index column in front.
fn addresses(row: &Row) -> Option<(usize, Range<u64>)> {
    let at =
        |first| Some((first, hexadecimal(row.cell(first))?..hexadecimal(row.cell(first + 1))?));
    let prefixed = (2..4)
        .find(|&first| row.cell(first).get(..2).is_some_and(|p| p.eq_ignore_ascii_case("0x")));
    at(prefixed.unwrap_or(2))
}

impl FunctionTable {
    pub fn from_csv(path: &Path) -> io::Result<Self> {
        let mut sheet = Sheet::open(path, |row| addresses(row).is_some().into())?;
        let mut entries = Vec::new();
        while let Some(row) = sheet.next_row()? {
            let line = row.line();
            let Some((first, range)) = addresses(row) else {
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
            let decimal = whole_number(row.cell(first + 1)).zip(whole_number(row.cell(first)));
            let size = whole_number(row.cell(first + 2));
            if size.is_some_and(|size| size != range.end - range.start)
                && decimal.is_some_and(|(end, start)| end.checked_sub(start) == size)
                && !row.cell(first).starts_with('0')
            {
                return Err(io::Error::other(format!(
                    "line {line}: by its size the addresses are decimal; write them like 0x4ee0"
                )));
            }
            let (name, file) = (row.cell(first - 2).to_owned(), row.cell(first - 1).to_owned());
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
