//! Every CPU's load at a glance, for machines whose table lists only the busiest CPUs.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::runs::{Aggregation, Report};

use crate::format::{Align, Style, Table, number};

const PER_LINE: u32 = 16;

pub fn write(out: &mut impl Write, report: &Report, style: &Style) -> io::Result<()> {
    let cpus = &report.snapshot().cpus;
    let lines = report.interrupts();
    let timed = lines.iter().any(|line| line.row().time_ns.is_some());
    if report.setup().aggregation != Aggregation::Cpu || cpus.len() <= PER_LINE as usize || !timed {
        return Ok(());
    }
    let mut shares: BTreeMap<u32, f64> = cpus.iter().map(|&cpu| (cpu, 0.0)).collect();
    for (cpu, share) in lines.iter().filter_map(|line| line.row().cpu.zip(report.share(line))) {
        *shares.entry(cpu).or_default() += share;
    }
    let offsets = (0..PER_LINE).map(|offset| format!("+{offset}"));
    let mut table =
        Table::new(["cpu".into()].into_iter().chain(offsets).map(|h| (h, Align::Right)));
    let mut firsts: Vec<u32> = shares.keys().map(|cpu| cpu - cpu % PER_LINE).collect();
    firsts.dedup();
    for first in firsts {
        let cells =
            (0..PER_LINE).map(|offset| number::or_missing(shares.get(&(first + offset)), cell));
        table.row([first.to_string()].into_iter().chain(cells));
    }
    writeln!(out, "\n Percent of each CPU spent in these contexts (. is under 0.05):\n")?;
    table.write(out, style.columns)
}

/// At most three characters, so that sixteen fit on a line.
fn cell(share: &f64) -> String {
    match share * 100.0 {
        ..0.05 => ".".into(),
        percent @ ..9.95 => format!("{percent:.1}"),
        percent => format!("{percent:.0}"),
    }
}
