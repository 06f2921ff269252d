//! The tables of a run's page.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use perf_irq::runs::{Line, Measure, Report};
use perf_irq::{Row, Split};

use super::{columns, labels, notes, table};
use crate::output::html::{Grid, Page, Section, Sum};
use crate::output::{Align, Table, number};

pub fn add(page: &mut Page, report: &Report) {
    let sums = [
        (Split::Cause, "cause", "All that each one cost: itself, and the work that it set off."),
        (Split::Victim, "victim", "All that interrupts took from each process."),
        (Split::Cgroup, "cgroup", "All that interrupts took from each cgroup."),
        (Split::Owner, "owner", "All that interrupts did for each process."),
    ];
    for (split, name, note) in sums {
        if report.setup().by.contains(&split) {
            page.add(format!("For each {name}"), note, Section::Table(each(report, split, name)));
        }
    }
    let mut method = notes::method(report).join(" ");
    for (heading, table, lines) in table::whole(report) {
        let grid = summed(table, report, &lines).contexts(lines.iter().map(|it| it.row().id()));
        page.add(heading, std::mem::take(&mut method), Section::Table(grid));
    }
}

/// One sum for each cause, victim, cgroup or owner, the costliest first.
fn each(report: &Report, split: Split, heading: &str) -> Grid {
    let label = |row: &Row| {
        if split == Split::Owner {
            return row.owner.as_ref().map_or_else(|| "(rest)".into(), ToString::to_string);
        }
        if split != Split::Cause {
            return labels::split(split, row);
        }
        number::or_missing(row.cause.clone(), |mut cause| {
            cause.function = None;
            cause.to_string()
        })
    };
    let (all, mut groups) = (report.interrupts(), BTreeMap::<_, Vec<_>>::new());
    for &line in &all {
        groups.entry(label(line.row())).or_default().push(line);
    }
    let sums = groups.into_iter().filter_map(|(name, lines)| Some((name, Line::sum(&lines)?)));
    let mut sums: Vec<_> = sums.collect();
    sums.sort_by_key(|(_, line)| Reverse(line.total(Measure::TIME)));
    let count = sums.len();
    sums.extend(Line::sum(&all).map(|total| ("total".into(), total)));

    let lines: Vec<_> = sums.iter().map(|(_, line)| line).collect();
    let mut figures: Vec<_> = columns::groups(report, &lines).into_iter().flatten().collect();
    figures.retain(|column| column.cells.iter().any(|cell| cell != number::MISSING));
    let headings = figures.iter().map(|column| (column.heading.as_str(), column.align));
    let mut table = Table::new([(heading, Align::Elastic)].into_iter().chain(headings));
    for (at, (name, _)) in sums.iter().enumerate() {
        if at == count {
            table.rule();
        }
        table.row([name].into_iter().chain(figures.iter().map(|column| &column.cells[at])));
    }
    summed(table, report, &lines[..count])
}

/// Packets and requests get no sum, since one of them can pass through several devices.
fn summed(table: Table, report: &Report, lines: &[&Line]) -> Grid {
    let values = |value: &dyn Fn(&Line) -> Option<f64>| {
        Vec::from_iter(lines.iter().map(|line| value(line).filter(|_| line.is_interrupt())))
    };
    let mean = |line: &Line, measure| Some(line.total(measure)? as f64 / report.runs() as f64);
    // A part's calls are made within its context's, so the two don't add up.
    let calls = |line: &Line| mean(line, Measure::CALLS).filter(|_| !line.row().is_part());
    let mut grid = Grid::new(table)
        .sum("calls", Sum::Count, values(&calls))
        .sum("time", Sum::Time, values(&|line| mean(line, Measure::TIME)))
        .sum("%cpu", Sum::Share, values(&|line| report.share(line)));
    for (event, key) in report.event_keys().iter().enumerate() {
        let is_clock = report.snapshot().events[event].unit.as_deref() == Some("msec");
        let (sum, scale) =
            if is_clock { (Sum::Time, 1.0) } else { (Sum::Count, report.scale(event)) };
        grid = grid.sum(key, sum, values(&|line| Some(mean(line, Measure::Event(event))? * scale)));
    }
    grid
}
