//! Late wake-ups as text.

use std::io::{self, Write};

use perf_irq::late::{Summary, Wakeup};

use crate::output::number::{self, or_missing};
use crate::output::{Output, bars, caveat, escape, shares};

pub fn heading(wakeup: &Wakeup, wall_clock: bool) -> String {
    format!(
        "{}  CPU {}  {} ran {} after {}",
        number::moment(wakeup.due_ns, wakeup.at, wall_clock),
        wakeup.cpu,
        wakeup.task,
        number::time(wakeup.late_ns),
        if wakeup.timer { "its timer was due" } else { "it was woken" }
    )
}

pub fn wakeup(out: &mut Output, wakeup: &Wakeup, wall_clock: bool) -> io::Result<()> {
    writeln!(out, " {}", escape::terminal(&heading(wakeup, wall_clock)))?;
    shares::write(out, &wakeup.parts)?;
    let columns = out.columns();
    caveat::write_wrapped(out, &wakeup.explanation, columns)?;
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

pub fn summary(out: &mut Output, summary: &Summary, hist: bool) -> io::Result<()> {
    if hist && summary.wakeups > 0 {
        writeln!(out, " How late a wake-up was")?;
        bars::draw(out, &summary.histogram, number::time)?;
        writeln!(out)?;
    }
    let (columns, warnings) = (out.columns(), summary.warnings.iter().map(caveat::line));
    warnings
        .chain([totals(summary)])
        .try_for_each(|line| caveat::write_wrapped(out, &line, columns))
}
