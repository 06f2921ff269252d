//! Waits as a page.

use perf_irq::internal::format::late::{heading, ranking, start, totals};
use perf_irq::late::{Summary, Wakeup};

use crate::output::html::{Bars, Page, Section};
use crate::output::number::{self, or_missing};
use crate::output::{Align, Table};

/// `wakeups` are the worst, the worst first.
pub fn page(wakeups: &[Wakeup], summary: &Summary) -> Page {
    let mut page = Page::new("Why tasks ran late");
    page.findings(summary.culprits.first().map(|it| {
        let share = number::percent(it.ns as f64 / summary.histogram.sum.max(1) as f64);
        format!("the most waiting, {} or {share}, was for {}", number::time(it.ns), it.source)
    }));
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
    let note =
        "What each source added to all the waits of the run, and the most that it added to one.";
    page.add("The culprits", note, Section::table(ranking(summary, false)));
    let (left, right) = (Align::Left, Align::Right);
    let mut table = Table::new([
        ("due at", left),
        ("cpu", right),
        ("task", left),
        ("late by", right),
        ("after", left),
        ("why", left),
    ]);
    for it in wakeups {
        let (at, late) = (or_missing(it.at, number::wall_time), number::time(it.late_ns));
        table.row([
            at,
            it.cpu.to_string(),
            it.task.to_string(),
            if it.unfinished { format!("{late}, unfinished") } else { late },
            start(it),
            it.explanation.replace('`', ""),
        ]);
    }
    page.add("The worst", "", Section::table(table));
    let all = Bars::histogram("Waits of each length".into(), &summary.histogram, number::time);
    page.add("All waits", totals(summary), Section::bars(all));
    let parts =
        wakeups.iter().map(|it| Bars::shares(heading(it, true), &it.parts, Some(&it.explanation)));
    page.add(
        "What held them up",
        "The parts, in the order in which they came.",
        Section::bars(parts),
    );
    page
}
