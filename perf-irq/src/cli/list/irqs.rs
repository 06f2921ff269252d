//! `perf-irq list irqs`.

use std::collections::HashMap;
use std::io::Write;

use perf_irq::internal::{Affinity, IrqDevice, IrqThread, SoftirqRow, Softirqs};
use perf_irq::namespace::{InterruptRow, Interrupts};
use serde::Serialize;

use super::pattern::Pattern;
use crate::exit;
use crate::options::ListingArgs;
use crate::output::{Align, Format, Output, Records, Table, escape, number};

#[derive(Serialize)]
struct Listing<'a> {
    cpus: &'a [u32],
    irqs: Vec<Entry<'a>>,
    /// The interrupts of the listed rows, each counted once.
    total: u64,
    softirq_cpus: &'a [u32],
    softirqs: Vec<Softirq<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    label: &'a str,
    irq: Option<u32>,
    actions: &'a [String],
    counts: &'a [u64],
    measurable: bool,
    reason: Option<&'a str>,
    total: Option<u64>,
    overlaps: Option<&'a str>,
    description: &'a str,
    affinity: Option<String>,
    effective_affinity: Option<String>,
    threads: Option<Vec<Thread<'a>>>,
    /// One for each action.
    devices: Vec<Device<'a>>,
}

#[derive(Serialize)]
struct Device<'a> {
    names: &'a [String],
    aliases: &'a [String],
    address: Option<&'a str>,
}

/// The device of each handler, by line and action.
type Devices<'a> = HashMap<(Option<u32>, Option<u32>), &'a IrqDevice>;

#[derive(Serialize)]
struct Thread<'a> {
    pid: u32,
    comm: &'a str,
    actions: &'a [u32],
}

#[derive(Serialize)]
struct Softirq<'a> {
    vector: Option<usize>,
    name: &'a str,
    counts: &'a [u64],
    total: u64,
}

pub fn write(out: &mut impl Write, args: &ListingArgs, pattern: &Pattern) -> anyhow::Result<()> {
    let root = args.root_dir();
    let has_softirqs = root.join("proc/softirqs").exists();
    let (interrupts, softirqs) = if has_softirqs && !root.join("proc/interrupts").exists() {
        (Interrupts::default(), Softirqs::read(root)?)
    } else {
        let interrupts = Interrupts::read(root)?;
        let softirqs = has_softirqs.then(|| Softirqs::read(root).map_err(exit::warn).ok());
        (interrupts, softirqs.flatten().unwrap_or_default())
    };
    interrupts.notes.iter().chain(&softirqs.notes).for_each(|note| exit::say("note", note));
    let (threads, devices) = (interrupts.threads(), interrupts.devices());
    let mut by_handler = Devices::new();
    for device in &devices {
        by_handler.extend(device.handlers.iter().map(|it| ((it.irq, it.action), device)));
    }

    let rows = interrupts.rows.iter().filter(|row| is_wanted(row, pattern, &by_handler));
    let irqs: Vec<_> =
        rows.map(|row| Entry::new(row, &interrupts, threads.as_deref(), &by_handler)).collect();
    let counted_once = irqs.iter().filter(|entry| entry.overlaps.is_none());
    let vectors = softirqs.rows.iter().filter(|row| pattern.matches(&row.name));
    let listing = Listing {
        cpus: &interrupts.cpus,
        total: counted_once.filter_map(|entry| entry.total).fold(0, u64::saturating_add),
        irqs,
        softirq_cpus: &softirqs.cpus,
        softirqs: vectors.map(Softirq::new).collect(),
    };
    match args.out.format {
        Format::Text if args.out.file().is_some() => listing.write_text(out, usize::MAX)?,
        Format::Text => listing.write_text(out, Output::stdout().table_columns())?,
        Format::Json => escape::json_line(out, &listing)?,
        Format::Csv => listing.records().write_csv(out)?,
    }
    Ok(())
}

/// A number asks for that line, and not for every name that holds the digits.
fn is_wanted(row: &InterruptRow, pattern: &Pattern, devices: &Devices) -> bool {
    match pattern.text.parse::<u32>() {
        Ok(irq) => row.irq == Some(irq),
        Err(_) => {
            let mut names = row.actions.iter().chain([&row.label, &row.description]);
            names.any(|name| pattern.matches(name))
                || devices_of(row, devices).any(|device| {
                    device
                        .all_names()
                        .chain(device.address.as_deref())
                        .any(|it| pattern.matches(it))
                })
        }
    }
}

fn devices_of<'a>(
    row: &InterruptRow,
    devices: &Devices<'a>,
) -> impl Iterator<Item = &'a IrqDevice> {
    (0..).zip(&row.actions).filter_map(|(action, _)| devices.get(&(row.irq, Some(action))).copied())
}

impl<'a> Entry<'a> {
    fn new(
        row: &'a InterruptRow,
        all: &Interrupts,
        threads: Option<&'a [IrqThread]>,
        devices: &Devices<'a>,
    ) -> Self {
        let affinity = row.irq.map_or_else(Affinity::default, |irq| all.affinity(irq));
        let own_threads = |threads: &'a [IrqThread]| {
            let own = threads.iter().filter(|thread| Some(thread.irq) == row.irq);
            own.map(|t| Thread { pid: t.pid, comm: &t.comm, actions: &t.actions }).collect()
        };
        Self {
            label: &row.label,
            irq: row.irq,
            actions: &row.actions,
            counts: &row.counts,
            measurable: row.measurable(),
            reason: row.unmeasurable.as_deref(),
            total: (!row.counts.is_empty()).then(|| row.total()),
            overlaps: row.overlaps.as_deref(),
            description: &row.description,
            affinity: affinity.allowed,
            effective_affinity: affinity.effective,
            threads: threads.map(own_threads),
            devices: devices_of(row, devices)
                .map(|it| Device {
                    names: &it.names,
                    aliases: &it.aliases,
                    address: it.address.as_deref(),
                })
                .collect(),
        }
    }

    /// Each action with its index, or one item for a row that has none.
    fn lines(&self) -> Vec<(Option<u32>, &str)> {
        match self.actions {
            [] => vec![(None, if self.irq.is_some() { "" } else { self.description })],
            actions => (0..).map(Some).zip(actions.iter().map(String::as_str)).collect(),
        }
    }

    /// A question mark follows a thread that could be another action's.
    fn thread_pids(&self, action: Option<u32>) -> String {
        let threads = self.threads.iter().flatten();
        let own = threads.filter(|thread| action.is_some_and(|a| thread.actions.contains(&a)));
        let pids = own.map(|t| format!("{}{}", t.pid, if t.actions.len() > 1 { "?" } else { "" }));
        pids.collect::<Vec<_>>().join(" ")
    }

    /// Its interfaces and disks, or else its address.
    fn device(&self, action: Option<u32>) -> String {
        match action.and_then(|action| self.devices.get(action as usize)) {
            Some(Device { names: [], address, .. }) => address.unwrap_or_default().into(),
            Some(device) => device.names.join(" "),
            None => String::new(),
        }
    }
}

impl<'a> Softirq<'a> {
    fn new(row: &'a SoftirqRow) -> Self {
        Self { vector: row.vector(), name: &row.name, counts: &row.counts, total: row.total() }
    }
}

impl Listing<'_> {
    fn write_text(&self, out: &mut impl Write, columns: usize) -> std::io::Result<()> {
        if !self.irqs.is_empty() {
            self.irq_table().write(out, columns)?;
        }
        if !self.softirqs.is_empty() {
            let mut table = Table::new([
                ("softirq", Align::Left),
                ("name", Align::Left),
                ("count", Align::Right),
            ]);
            for row in &self.softirqs {
                let vector = number::or_missing(row.vector, |vector| vector.to_string());
                table.row([&vector, row.name, &number::count(row.total)]);
            }
            out.write_all(if self.irqs.is_empty() { b"" } else { b"\n" })?;
            table.write(out, columns)?;
        }
        Ok(())
    }

    fn irq_table(&self) -> Table {
        let mut table = Table::new([
            ("irq", Align::Left),
            ("name", Align::Elastic),
            ("device", Align::Elastic),
            ("count", Align::Right),
            ("on cpu", Align::Elastic),
            ("affinity", Align::Elastic),
            ("thread", Align::Left),
            ("measurable", Align::Left),
        ]);
        for entry in &self.irqs {
            for (action, name) in entry.lines() {
                // The count and the affinity belong to the line.
                let of_line = |text| if action.unwrap_or(0) == 0 { text } else { String::new() };
                table.row([
                    action.map_or(entry.label.into(), |index| format!("{}:{index}", entry.label)),
                    name.into(),
                    entry.device(action),
                    of_line(number::or_missing(entry.total, number::count)),
                    of_line(entry.effective_affinity.clone().unwrap_or_default()),
                    of_line(entry.affinity.clone().unwrap_or_default()),
                    entry.thread_pids(action),
                    entry.reason.map_or("yes".into(), |reason| format!("no: {reason}")),
                ]);
            }
        }
        table.rule();
        table.row(["total", "", "", &number::count(self.total)]);
        table
    }

    /// A record for each action. The line's count is on the first.
    fn records(&self) -> Records {
        const COLUMNS: &str = "label,irq,action,name,count,affinity,effective_affinity,threads,measurable,reason,device";
        let mut records = Records::new(COLUMNS.split(','));
        for entry in &self.irqs {
            for (action, name) in entry.lines() {
                records.push((
                    (entry.label, entry.irq, action, name),
                    entry.total.filter(|_| action.unwrap_or(0) == 0),
                    (&entry.affinity, &entry.effective_affinity, entry.thread_pids(action)),
                    (entry.measurable, entry.reason, entry.device(action)),
                ));
            }
        }
        records
    }
}
