//! Address traces from embedded targets: periodic samples of the program counter, as CSV.

mod sheet;
mod table;

use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use sheet::{Row, Sheet};
use table::FunctionTable;

use super::stacks::{OriginIds, PackedStack};
use super::{Event, Key, Profile, Weight};
use crate::Setting::Delta;
use crate::{Error, Warning, WarningKind, message};

/// How to read an embedded target's samples of its program counter: a CSV file with a
/// "Program Address" column.
///
/// ```no_run
/// let profile = perf_irq::profile::AddressTrace::with_elf("app.out").read("pc.csv")?;
/// println!("{} samples", profile.samples());
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AddressTrace {
    functions: PathBuf,
    is_elf: bool,
    delta: Option<u64>,
}

impl AddressTrace {
    /// Takes the target's functions from a CSV file: name, file, start address, end address, size.
    pub fn with_table(path: impl Into<PathBuf>) -> Self {
        Self { functions: path.into(), is_elf: false, delta: None }
    }

    /// Takes the target's functions from its ELF file.
    pub fn with_elf(path: impl Into<PathBuf>) -> Self {
        Self { is_elf: true, ..Self::with_table(path) }
    }

    /// The sampling period in cycles. A delayed row counts for each period since the row before.
    pub fn delta(self, cycles: u64) -> Self {
        Self { delta: Some(cycles), ..self }
    }

    /// Reads a trace, or standard input for `-`.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Profile, Error> {
        let (path, functions) = (path.as_ref(), &self.functions);
        if self.delta == Some(0) {
            return Err(Error::usage(message!("{Delta} must be above 0")));
        }
        let unreadable = |path: &Path, error: io::Error| {
            Error::usage(message!("cannot read {}: {error}", path.display())).with_source(error)
        };
        let read_table =
            if self.is_elf { FunctionTable::from_elf } else { FunctionTable::from_csv };
        let table = read_table(functions).map_err(|error| unreadable(functions, error))?;
        let counts =
            Counts::read(path, &table, self.delta).map_err(|error| unreadable(path, error))?;

        // A trace has no tasks or CPUs, so a filter on them keeps nothing and is no error.
        let keys = vec![Key::Comm, Key::Pid, Key::Tid, Key::Cpu, Key::File];
        let mut profile = Profile { keys, warnings: counts.warnings(), ..Profile::default() };
        let mut hits: Vec<_> = counts.hits.into_iter().collect();
        hits.sort_by_key(|(index, _)| *index);
        profile.functions = table.describe(hits.iter().map(|(index, _)| *index));
        for (function, (_, weight)) in (0..).zip(hits) {
            let words = OriginIds::of_event(0).words().into_iter().chain([function]).collect();
            profile.samples = profile.samples.saturating_add(weight.samples);
            profile.stacks.push(PackedStack { words, weight });
        }
        let samples = profile.samples;
        profile.events.push(Event { name: "trace".into(), samples, ..Event::default() });
        Ok(profile)
    }
}

/// Rows with one kind of fault: how many, and the line of the first.
#[derive(Default)]
struct BadRows(u64, u64);

impl BadRows {
    fn add(&mut self, row: &Row) {
        *self = Self(self.0 + 1, if self.0 == 0 { row.line() } else { self.1 });
    }
}

#[derive(Default)]
struct Counts {
    /// By index in the function table; `None` is UNKNOWN.
    hits: FxHashMap<Option<usize>, Weight>,
    bad_addresses: BadRows,
    bad_cycles: BadRows,
}

fn address_column(row: &Row) -> Option<usize> {
    row.column(&["ProgramAddress"])
}

/// Cycles that a spreadsheet has rounded are accepted only if they still resolve a period.
fn cycles(row: &Row, column: usize, delta: u64) -> io::Result<Option<u64>> {
    let cell = row.cell(column);
    match sheet::rounded_number(cell) {
        Some((_, step)) if step > (delta / 10).max(1) => Err(io::Error::other(format!(
            "line {}: the cycles are rounded to {cell}, too coarse for a period of {delta}; \
             save that column as plain numbers",
            row.line()
        ))),
        Some((cycles, _)) => Ok(Some(cycles)),
        None => Ok(sheet::whole_number(cell)),
    }
}

impl Counts {
    fn read(path: &Path, table: &FunctionTable, delta: Option<u64>) -> io::Result<Self> {
        let mut sheet =
            Sheet::open(path, |row| address_column(row).map_or(0, |_| row.cells().count()))?;
        let (address_at, cycles_at) = loop {
            let row = sheet
                .next_row()?
                .ok_or_else(|| io::Error::other("it has no \"Program Address\" column"))?;
            if let Some(address_at) = address_column(row) {
                break (address_at, row.column(&["Cycles"]));
            }
        };
        if delta.is_some() && cycles_at.is_none() {
            return Err(io::Error::other(Error::usage(message!(
                "{Delta} needs a \"Cycles\" column"
            ))));
        }
        let (mut counts, mut previous) = (Self::default(), None);
        while let Some(row) = sheet.next_row()? {
            let cycles = match cycles_at.zip(delta) {
                Some((at, delta)) => cycles(row, at, delta)?,
                None => None,
            };
            let elapsed =
                cycles.zip(previous).map(|(now, before): (u64, u64)| now.checked_sub(before));
            previous = cycles;
            // Rows without an address carry a status, and the heading repeats in joined traces.
            if row.cell(address_at).is_empty()
                || row.cell(address_at).starts_with(['P', 'p']) && address_column(row).is_some()
            {
                continue;
            }
            let Some(address) = sheet::hexadecimal(row.cell(address_at)) else {
                counts.bad_addresses.add(row);
                continue;
            };
            let periods = match (delta, elapsed) {
                (Some(delta), Some(Some(elapsed))) => {
                    (elapsed.saturating_add(delta / 2) / delta).max(1)
                }
                (Some(_), elapsed) if elapsed.is_some() || cycles.is_none() => {
                    counts.bad_cycles.add(row);
                    1
                }
                _ => 1,
            };
            *counts.hits.entry(table.find(address)).or_default() += Weight::delayed(periods);
        }
        if counts.hits.is_empty() && counts.bad_addresses.0 > 0 {
            return Err(io::Error::other(format!(
                "line {}: the program address is not hexadecimal",
                counts.bad_addresses.1
            )));
        }
        Ok(counts)
    }

    fn warnings(&self) -> Vec<Warning> {
        let kinds = [
            (&self.bad_addresses, "were skipped, since their address is not hexadecimal"),
            (&self.bad_cycles, "count once, since their cycles are unreadable or run backwards"),
        ];
        let present = kinds.into_iter().filter(|(rows, _)| rows.0 > 0);
        let say = |(BadRows(count, line), what): (&BadRows, _)| {
            format!("{count} rows of the trace {what}; the first is line {line}")
        };
        present.map(say).map(|text| Warning::new(WarningKind::BadInput, text)).collect()
    }
}
