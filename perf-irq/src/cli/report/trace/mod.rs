//! Address traces from embedded targets: periodic samples of the program counter, as CSV.

mod sheet;
mod table;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rustc_hash::FxHashMap;
use sheet::{Row, Sheet};
use table::FunctionTable;

use super::profile::{Event, Origin, Profile, Stack, Weight};
use crate::exit;

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Address traces")]
pub struct TraceArgs {
    /// A CSV with a "Program Address" column, or - for standard input
    #[arg(long, value_name = "FILE", requires = "functions")]
    #[arg(default_value_if("func_input", clap::builder::ArgPredicate::IsPresent, "-"))]
    #[arg(default_value_if("elf", clap::builder::ArgPredicate::IsPresent, "-"))]
    pub trace: Option<PathBuf>,

    /// The target's functions, as CSV: name, file, start address, end address, size
    #[arg(long, value_name = "TABLE", alias = "func_input", group = "functions")]
    #[arg(conflicts_with = "input")]
    func_input: Option<PathBuf>,

    /// Take the functions from the target's ELF file instead
    #[arg(long, value_name = "FILE", group = "functions", conflicts_with = "input")]
    elf: Option<PathBuf>,

    /// The sampling period in cycles: a delayed row counts for each period since the row before
    #[arg(long, value_name = "CYCLES", requires = "functions")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    delta: Option<u64>,
}

impl TraceArgs {
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.trace, &self.func_input, &self.elf].into_iter().flatten()
    }
}

pub fn read(path: &Path, args: &TraceArgs) -> anyhow::Result<Profile> {
    let unreadable = |path: &Path, error: anyhow::Error| {
        exit::usage(format!("cannot read {}: {error:#}", path.display()))
    };
    let table = match (&args.func_input, &args.elf) {
        (Some(path), _) => {
            FunctionTable::from_csv(path).map_err(|error| unreadable(path, error))?
        }
        (_, Some(path)) => {
            FunctionTable::from_elf(path).map_err(|error| unreadable(path, error))?
        }
        _ => return Err(exit::usage("--trace needs --func-input or --elf")),
    };
    let tally = Tally::read(path, &table, args.delta).map_err(|error| unreadable(path, error))?;

    let mut profile = Profile { warnings: tally.warnings(), ..Profile::default() };
    let mut hits: Vec<_> = tally.hits.into_iter().collect();
    hits.sort_by_key(|(index, _)| *index);
    profile.functions = table.describe(hits.iter().map(|(index, _)| *index));
    for (function, (_, weight)) in (0..).zip(hits) {
        let words = Origin::of_event(0).words().into_iter().chain([function]).collect();
        profile.samples = profile.samples.saturating_add(weight.samples);
        profile.stacks.push(Stack { words, weight });
    }
    profile.events.push(Event {
        name: "trace".into(),
        samples: profile.samples,
        ..Event::default()
    });
    Ok(profile)
}

/// Rows of one odd kind: how many, and the line of the first.
#[derive(Default)]
struct Oddity(u64, u64);

impl Oddity {
    fn add(&mut self, row: &Row) {
        *self = Self(self.0 + 1, if self.0 == 0 { row.line() } else { self.1 });
    }
}

#[derive(Default)]
struct Tally {
    /// By index in the function table; `None` is UNKNOWN.
    hits: FxHashMap<Option<usize>, Weight>,
    bad_addresses: Oddity,
    bad_cycles: Oddity,
}

/// A column's heading, whatever its case, spacing or unit.
fn column(row: &Row, name: &str) -> Option<usize> {
    row.cells().position(|cell| {
        let bare = cell.split(['(', '[']).next().unwrap_or_default();
        bare.chars().filter(|c| c.is_alphanumeric()).collect::<String>().eq_ignore_ascii_case(name)
    })
}

fn address_column(row: &Row) -> Option<usize> {
    column(row, "ProgramAddress")
}

impl Tally {
    fn read(path: &Path, table: &FunctionTable, delta: Option<u64>) -> anyhow::Result<Self> {
        let mut sheet =
            Sheet::open(path, |row| address_column(row).map_or(0, |_| row.cells().count()))?;
        let (address_at, cycles_at) = loop {
            let row = sheet.next_row()?.context("it has no \"Program Address\" column")?;
            if let Some(address_at) = address_column(row) {
                break (address_at, column(row, "Cycles"));
            }
        };
        if delta.is_some() && cycles_at.is_none() {
            bail!("--delta needs a \"Cycles\" column");
        }
        let (mut tally, mut previous) = (Self::default(), None);
        while let Some(row) = sheet.next_row()? {
            let cycles = cycles_at.and_then(|at| sheet::whole_number(row.cell(at)));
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
                tally.bad_addresses.add(row);
                continue;
            };
            let periods = match (delta, elapsed) {
                (Some(delta), Some(Some(elapsed))) => {
                    (elapsed.saturating_add(delta / 2) / delta).max(1)
                }
                (Some(_), elapsed) if elapsed.is_some() || cycles.is_none() => {
                    tally.bad_cycles.add(row);
                    1
                }
                _ => 1,
            };
            *tally.hits.entry(table.find(address)).or_default() += Weight::delayed(periods);
        }
        if tally.hits.is_empty() && tally.bad_addresses.0 > 0 {
            bail!("line {}: the program address is not hexadecimal", tally.bad_addresses.1);
        }
        Ok(tally)
    }

    fn warnings(&self) -> Vec<String> {
        let kinds = [
            (&self.bad_addresses, "were skipped, since their address is not hexadecimal"),
            (&self.bad_cycles, "count once, since their cycles are unreadable or run backwards"),
        ];
        let present = kinds.into_iter().filter(|(oddity, _)| oddity.0 > 0);
        let say = |(Oddity(count, line), what): (&Oddity, _)| {
            format!("{count} rows of the trace {what}; the first is line {line}")
        };
        present.map(say).collect()
    }
}
