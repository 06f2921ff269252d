//! Late wake-ups as text. Their JSON is derived from their fields.

use std::fmt;
use std::io::{self, Write};

use super::number::{self, or_missing};
use super::{Style, bars, caveat, display, escape, shares};
use crate::late::{Summary, Wakeup};

/// What `perf-irq late` prints for it.
impl fmt::Display for Wakeup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| write_wakeup(out, self, &Style::default()))
    }
}

/// What `perf-irq late` prints last.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| write_summary(out, self, false, &Style::default()))
    }
}

pub fn heading(wakeup: &Wakeup, wall_clock: bool) -> String {
    format!(
        "{}  CPU {}  {} ran {} after {}",
        number::timestamp(wakeup.due_ns, wakeup.at, wall_clock),
        wakeup.cpu,
        wakeup.task,
        number::time(wakeup.late_ns),
        if wakeup.timer { "its timer was due" } else { "it was woken" }
    )
}

pub fn write_wakeup(out: &mut impl Write, wakeup: &Wakeup, style: &Style) -> io::Result<()> {
    writeln!(out, " {}", escape::terminal(&heading(wakeup, style.wall_clock)))?;
    shares::write(out, &wakeup.parts)?;
    caveat::write_wrapped(out, &wakeup.explanation, style.columns)?;
    writeln!(out)
}

pub fn totals(summary: &Summary) -> String {
    let [mean, p99, max] =
        [summary.mean_ns, summary.p99_ns, summary.max_ns].map(|it| or_missing(it, number::time));
    format!(
        "{} wake-ups in {}, late by: mean {mean}, p99 {p99}, max {max}. Steal time: {}.",
        number::count(summary.wakeups),
        number::time(summary.elapsed_ns),
        summary.steal_ns.map_or("not reported".into(), number::steal)
    )
}

pub fn write_summary(
    out: &mut impl Write,
    summary: &Summary,
    hist: bool,
    style: &Style,
) -> io::Result<()> {
    if hist && summary.wakeups > 0 {
        writeln!(out, " How late a wake-up was")?;
        bars::draw(out, &summary.histogram, number::time)?;
        writeln!(out)?;
    }
    let warnings = summary.warnings.iter().map(caveat::line);
    warnings
        .chain([totals(summary)])
        .try_for_each(|line| caveat::write_wrapped(out, &line, style.columns))
}
