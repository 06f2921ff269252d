//! The text report: perf's heading, the table or perf's own lines, and what to know about them.

use std::io::{self, Write};

use crate::Warning;
use crate::runs::Report;

use super::{counters, cpu_grid, histogram, notes, table};
use crate::format::number::{self, seconds};
use crate::format::{Style, caveat, escape};

pub fn write(out: &mut impl Write, report: &Report, style: &Style) -> io::Result<()> {
    let has_table = report.lines().is_empty() || !report.interrupts().is_empty();
    let since =
        format!(", from {}", number::or_missing(report.snapshot().started_at, number::wall_time));
    let since = if style.wall_clock { &since } else { "" };
    match report.end_ns() {
        None => {
            let title = escape::terminal(&report.setup().title);
            let runs = Some(report.runs()).filter(|&runs| runs > 1).map(|n| format!(" ({n} runs)"));
            writeln!(
                out,
                "\n Performance counter stats for {title}{}{since}:\n",
                runs.unwrap_or_default()
            )?;
        }
        Some(end_ns) if has_table => writeln!(out, "\n# time {}{since}", seconds(end_ns))?,
        Some(_) if style.is_first => counters::write_interval_heading(out, report)?,
        Some(_) => {}
    }
    if has_table {
        table::write(out, report, style)?;
        cpu_grid::write(out, report, style)?;
    }
    counters::write(out, report, style)?;
    histogram::write(out, report)?;
    let notes = notes::all(report, style.is_first);
    if !notes.is_empty() && (has_table || report.end_ns().is_none()) {
        writeln!(out)?;
    }
    notes.iter().try_for_each(|note| caveat::write_wrapped(out, note, style.columns))?;
    if report.end_ns().is_none() {
        write_times(out, report)?;
    }
    Ok(())
}

pub fn write_warnings(out: &mut impl Write, warnings: &[Warning]) -> io::Result<()> {
    warnings
        .iter()
        .try_for_each(|warning| writeln!(out, " {}", escape::lines(&caveat::line(warning))))
}

fn write_times(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let elapsed_ns = report.mean(report.snapshot().elapsed_ns);
    match report.elapsed_standard_error() {
        None => writeln!(out, "\n{:>18} seconds time elapsed", seconds(elapsed_ns))?,
        Some(standard_error) => {
            let mean = elapsed_ns as f64 / 1e9;
            let (error, share) = (mean * standard_error, number::percent(standard_error));
            writeln!(out, "\n{mean:18.6} +- {error:.6} seconds time elapsed  ( +- {share:>6} )")?;
        }
    }
    if let Some([user, system]) = report.workload_ns() {
        writeln!(out, "\n{:>18} seconds user\n{:>18} seconds sys", seconds(user), seconds(system))?;
    }
    writeln!(out)
}
