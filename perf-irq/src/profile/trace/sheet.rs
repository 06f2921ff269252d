//! CSV as people and spreadsheets save it: with any separator and line end.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use perf_core::internal::decode_text;

/// How many bytes at the start of the file decide the separator.
const PREVIEW: u64 = 64 << 10;
const LONGEST_ROW: usize = 1 << 20;

pub struct Sheet {
    reader: csv::Reader<Box<dyn Read>>,
    row: Row,
}

#[derive(Default)]
pub struct Row(csv::StringRecord);

impl Row {
    pub fn line(&self) -> u64 {
        self.0.position().map_or(0, csv::Position::line)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.0.len()).map(|index| self.cell(index))
    }

    /// The column with one of these headings, whatever its case, spacing or unit.
    pub fn column(&self, names: &[&str]) -> Option<usize> {
        self.cells().position(|cell| {
            let bare = cell.split(['(', '[']).next().unwrap_or_default();
            let bare: String = bare.chars().filter(|c| c.is_alphanumeric()).collect();
            names.iter().any(|name| bare.eq_ignore_ascii_case(name))
        })
    }

    /// Without blanks or quotes around it; empty past the end of the row.
    pub fn cell(&self, index: usize) -> &str {
        let cell = self.0.get(index).unwrap_or_default().trim();
        // `="0040"` is how a spreadsheet is kept from taking text for a number.
        let cell = cell.strip_prefix('=').filter(|rest| rest.starts_with('"')).unwrap_or(cell);
        // The CSV reader leaves the quotes of a cell that starts with a blank.
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).trim()
    }
}

impl Sheet {
    /// Opens a file, or standard input for `-`, with the separator whose rows `score` highest.
    pub fn open(path: &Path, score: impl Fn(&Row) -> usize) -> io::Result<Self> {
        let input: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut text = Lines { text: decode_text(input), after_return: false, length: 0 };
        let mut preview = Vec::new();
        text.by_ref().take(PREVIEW).read_to_end(&mut preview)?;
        if preview.starts_with(b"PK\x03\x04") {
            return Err(io::Error::other("it is a workbook; save it as CSV"));
        }
        let total = |&separator: &u8| {
            let mut sheet = Self::new(Box::new(io::Cursor::new(preview.clone())), separator);
            std::iter::from_fn(|| sheet.next_row().ok()?.map(&score)).sum::<usize>()
        };
        // Of separators with equal scores, the last wins.
        let separator = b"|\t;,".iter().copied().max_by_key(total).unwrap_or(b',');
        Ok(Self::new(Box::new(io::Cursor::new(preview).chain(text)), separator))
    }

    fn new(input: Box<dyn Read>, separator: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        Self { reader: builder.from_reader(input), row: Row::default() }
    }

    /// The next row that is not blank.
    pub fn next_row(&mut self) -> io::Result<Option<&Row>> {
        while self.reader.read_record(&mut self.row.0)? {
            // A title may run over a few lines; a quote that swallows rows would lose samples.
            let lines = self.row.0.as_slice().matches('\n').count();
            if lines >= 4 {
                return Err(io::Error::other(format!(
                    "line {}: a quote is not closed",
                    self.row.line()
                )));
            }
            if self.row.cells().any(|cell| !cell.is_empty()) {
                return Ok(Some(&self.row));
            }
        }
        Ok(None)
    }
}

/// Ends every line with `\n`, by which the CSV reader counts them, and refuses endless ones.
struct Lines<R> {
    text: R,
    after_return: bool,
    length: usize,
}

impl<R: Read> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, mut kept) = (self.text.read(buffer)?, 0);
        for at in 0..read {
            let byte = buffer[at];
            if std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n' {
                continue;
            }
            buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
            self.length = if buffer[kept] == b'\n' { 0 } else { self.length + 1 };
            kept += 1;
        }
        if self.length > LONGEST_ROW {
            return Err(io::Error::other("a line is longer than 1 MiB; is it a CSV file?"));
        }
        // Only the end of the input may read as 0 bytes.
        if kept == 0 && read > 0 { self.read(buffer) } else { Ok(kept) }
    }
}

/// With or without `0x`. A spreadsheet takes an address without letters for a number, and may write
/// `1004` as `1,004` or `1004.0`. What it has turned into `4.00E+20` is lost.
pub fn hexadecimal(cell: &str) -> Option<u64> {
    let cell = cell.strip_prefix('\'').unwrap_or(cell);
    let digits = cell.strip_prefix("0x").or(cell.strip_prefix("0X")).unwrap_or(cell);
    let plain = |digits: &str| u64::from_str_radix(digits, 16).ok();
    plain(digits).or_else(|| plain(&whole_number(cell)?.to_string()))
}

/// `1234`, `1,234`, `1.234`, `1 234` or `1234.0`. What is counted has no fractions, so a
/// separator before three digits can only be one of thousands.
pub fn whole_number(cell: &str) -> Option<u64> {
    if let Ok(plain) = cell.parse() {
        return Some(plain);
    }
    let mut groups: Vec<_> = cell.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    if groups.len() > 1 && matches!(groups.last(), Some(&("0" | "00"))) {
        groups.pop();
    }
    let grouped = groups[1..].iter().all(|group| group.len() == 3 && groups[0].len() <= 3);
    grouped.then(|| groups.concat().parse().ok())?
}

/// `4.00E+03`, as a spreadsheet shows a large number: its value, and that of its last digit.
pub fn rounded_number(cell: &str) -> Option<(u64, u64)> {
    let (mantissa, exponent) = cell.split_once(['E', 'e'])?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let scale = 10u128.checked_pow(exponent.parse().ok()?)?;
    let places = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let value = digits.checked_mul(scale)? / places;
    Some((value.try_into().ok()?, (scale / places).try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::{hexadecimal, whole_number};

    #[test]
    fn addresses_survive_a_spreadsheet_or_are_refused() {
        for text in ["0x1004", "00001004", "'1004", "1,004", "1004.0", "1.004,00"] {
            assert_eq!(hexadecimal(text), Some(0x1004), "{text}");
        }
        assert_eq!(["4.00E+20", "4E+20", "10.5"].map(hexadecimal), [None; 3]);
    }

    #[test]
    fn counts_are_read_in_any_locale_and_never_rounded() {
        for text in ["1234000", "1,234,000", "1.234.000,00", "1\u{a0}234\u{a0}000", "1234000.0"] {
            assert_eq!(whole_number(text), Some(1_234_000), "{text}");
        }
        for text in ["", "1.5", "1.23E+06", "1234.000", "-1"] {
            assert_eq!(whole_number(text), None, "{text}");
        }
    }
}
