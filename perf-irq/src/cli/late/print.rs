//! Late wake-ups as text, and as a page.

use std::io::{self, Write};

use perf_irq::late::{Summary, Wakeup};

use crate::output::html::{Bars, Page, Section};
use crate::output::number::{self, or_missing};
use crate::output::{Align, Output, Table, bars, caveat, escape, shares};

fn heading(wakeup: &Wakeup, wall_clock: bool) -> String {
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

fn totals(summary: &Summary) -> String {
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

/// `wakeups` are the worst, the worst first.
pub fn page(wakeups: &[Wakeup], summary: &Summary) -> Page {
    let mut page = Page::new("Late wake-ups");
    page.findings(wakeups.first().map(|it| {
        format!(
            "the worst was {}, late by {}. {}",
            it.task,
            number::time(it.late_ns),
            it.explanation
        )
    }));
    page.caveats(&summary.warnings);
    page.origin(&summary.origin, summary.started_at, &[]);
    let (left, right) = (Align::Left, Align::Right);
    let mut table = Table::new([
        ("due at", left),
        ("cpu", right),
        ("task", left),
        ("late by", right),
        ("why", left),
    ]);
    for it in wakeups {
        let (at, late) = (or_missing(it.at, number::wall_time), number::time(it.late_ns));
        table.row([
            at,
            it.cpu.to_string(),
            it.task.to_string(),
            late,
            it.explanation.replace('`', ""),
        ]);
    }
    page.add("The worst", "", Section::table(table));
    let all =
        Bars::histogram("Wake-ups that were this late".into(), &summary.histogram, number::time);
    page.add("All wake-ups", totals(summary), Section::bars(all));
    let parts =
        wakeups.iter().map(|it| Bars::shares(heading(it, true), &it.parts, Some(&it.explanation)));
    page.add(
        "What held them up",
        "The parts, in the order in which they came.",
        Section::bars(parts),
    );
    page
}
