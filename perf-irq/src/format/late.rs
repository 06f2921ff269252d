//! Waits as text. Their JSON is derived from their fields.

use std::fmt;
use std::io::{self, Write};

use super::number::{self, or_missing};
use super::{Align, Style, Table, bars, caveat, display, escape, shares};
use crate::late::{Start, Summary, Wakeup};

/// The ranking has at least this many lines before it folds any.
const UNFOLDED: usize = 5;

/// What `perf-irq late` prints for it.
impl fmt::Display for Wakeup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| write_wakeup(out, self, &Style::default()))
    }
}

/// What `perf-irq late` prints besides the single waits.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| {
            write_ranking(out, self, &Style::default())?;
            write_summary(out, self, false, &Style::default())
        })
    }
}

/// What the wait is timed from, as it follows "after".
pub fn start(wakeup: &Wakeup) -> String {
    match (wakeup.from, &wakeup.interrupt) {
        (Start::Timer, _) => "its timer was due".into(),
        (Start::Interrupt, Some(first)) => first.to_string(),
        (Start::Interrupt, None) => "an interrupt".into(),
        (Start::Wakeup, _) => "it was woken".into(),
        (Start::Preemption, _) => "it lost the CPU".into(),
    }
}

pub fn heading(wakeup: &Wakeup, wall_clock: bool) -> String {
    format!(
        "{}  CPU {}  {} {} {} after {}",
        number::timestamp(wakeup.due_ns, wakeup.at, wall_clock),
        wakeup.cpu,
        wakeup.task,
        if wakeup.unfinished { "was still waiting at the end," } else { "ran" },
        number::time(wakeup.late_ns),
        start(wakeup)
    )
}

/// The culprits. `folds`: the small ones share a row.
pub fn ranking(summary: &Summary, folds: bool) -> Table {
    let (culprits, right) = (&summary.culprits, Align::Right);
    let mut table = Table::new([
        ("held up by", Align::Elastic),
        ("in all", right),
        ("share", right),
        ("waits", right),
        ("at most", right),
    ]);
    let mut row = |label: String, ns: u64, waits: Option<u64>, max_ns: Option<u64>| {
        let share = number::percent(ns as f64 / summary.histogram.sum.max(1) as f64);
        let (waits, max) = (or_missing(waits, number::count), or_missing(max_ns, number::time));
        table.row([label, number::time(ns), share, waits, max]);
    };
    let mut small =
        shares::small(&Vec::from_iter(culprits.iter().map(|it| it.ns)), UNFOLDED).into_iter();
    let (rest, shown): (Vec<_>, Vec<_>) =
        culprits.iter().partition(|_| folds && small.next() == Some(true));
    shown.iter().for_each(|it| row(it.source.to_string(), it.ns, Some(it.waits), Some(it.max_ns)));
    if !rest.is_empty() {
        let (ns, max_ns) =
            (rest.iter().map(|it| it.ns).sum(), rest.iter().map(|it| it.max_ns).max());
        row(format!("{} smaller sources", rest.len()), ns, None, max_ns);
    }
    if summary.unranked_ns > 0 {
        row("shorter waits, only counted".into(), summary.unranked_ns, None, None);
    }
    table
}

pub fn write_ranking(out: &mut impl Write, summary: &Summary, style: &Style) -> io::Result<()> {
    if summary.culprits.is_empty() {
        return Ok(());
    }
    ranking(summary, true).write(out, style.table_columns)?;
    writeln!(out)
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
    let unfinished = match summary.unfinished {
        0 => String::new(),
        count => format!(" Still waiting: {}.", number::count(count)),
    };
    format!(
        "{} wake-ups and {} preemptions in {}, late by: mean {mean}, p99 {p99}, max {max}.{unfinished} Steal time: {}.",
        number::count(summary.wakeups),
        number::count(summary.preemptions),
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
    if hist && summary.max_ns.is_some() {
        writeln!(out, " How long a wait was")?;
        bars::draw(out, &summary.histogram, number::time)?;
        writeln!(out)?;
    }
    let warnings = summary.warnings.iter().map(caveat::line);
    warnings
        .chain([totals(summary)])
        .try_for_each(|line| caveat::write_wrapped(out, &line, style.columns))
}
