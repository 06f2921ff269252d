//! The report of `noise` as a page.

use perf_irq::internal::format::noise::{heading, notes, table, title};
use perf_irq::noise::NoiseReport;

use crate::output::html::{Bars, Grid, Page, Section, Sum};
use crate::output::number;

pub fn page(report: &NoiseReport) -> Page {
    let mut page = Page::new(title(report));
    page.findings(report.rows.first().map(|row| {
        let share = number::percent(report.lost_ns as f64 / report.measured_ns.max(1) as f64);
        format!(
            "the loop lost {share} of its time; the most, {}, went to {}",
            number::time(row.lost_ns),
            row.source
        )
    }));
    page.caveats(&report.warnings);
    page.origin(&report.origin, report.started_at, &[]);
    let lost = || report.rows.iter().map(|row| row.lost_ns as f64);
    let grid = Grid::new(table(report))
        .sum("own time", Sum::Time, report.rows.iter().map(|row| Some(row.own_ns? as f64)))
        .sum("lost", Sum::Time, lost().map(Some))
        .sum("%time", Sum::Share, lost().map(|ns| Some(ns / report.measured_ns.max(1) as f64)));
    let probes =
        "\"Our probes\" is how much of the lost time was perf-irq's own cost of measuring.";
    let note = format!("{} {probes}", notes(report).join(" "));
    page.add("What took the time", note, Section::Table(grid));
    let lengths = Bars::histogram("Gaps of each length".into(), &report.histogram, number::time);
    page.add("Single gaps", "", Section::bars(lengths));
    let worst = report.worst.iter().map(|gap| Bars::shares(heading(gap, true), &gap.parts, None));
    page.add(
        "The longest gaps",
        "Their parts, in the order in which they came.",
        Section::bars(worst),
    );
    page
}
