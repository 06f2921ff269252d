//! The report of `noise` as a table, as a page or as CSV.

use std::io::{self, Write};

use perf_irq::SourceKind;
use perf_irq::noise::{Gap, Report, Row};

use crate::output::html::{Bars, Grid, Page, Section, Sum};
use crate::output::number::{self, or_missing};
use crate::output::{Align, Output, Table, bars, caveat, escape, shares};

fn table(report: &Report) -> Table {
    let time = |ns| or_missing(ns, number::time);
    let figures = |row: &Row| {
        [
            number::count(row.hits),
            time(row.own_ns),
            number::time(row.lost_ns),
            number::percent(row.lost_ns as f64 / report.measured_ns_of(row).max(1) as f64),
            time(row.lost_ns.checked_div(row.hits)),
            time(row.max_ns),
            time(row.probe_ns),
        ]
    };
    let by_cpu = report.rows.iter().any(|row| row.cpu.is_some());
    let line = |name: String, row: &Row| {
        let cpu = by_cpu.then(|| row.cpu.map(|cpu| cpu.to_string()).unwrap_or_default());
        [name].into_iter().chain(cpu).chain(figures(row))
    };
    let mut total = Row::default();
    (total.hits, total.lost_ns, total.max_ns) = (report.gaps, report.lost_ns, report.max_ns);
    total.own_ns = report.rows.iter().filter_map(|row| row.own_ns).reduce(|a, b| a + b);
    total.probe_ns = Some(report.probe_ns);
    let headings =
        ["source", "cpu", "hits", "own time", "lost", "%time", "mean", "max", "our probes"];
    let headings = headings.into_iter().filter(|heading| by_cpu || *heading != "cpu");
    let mut table = Table::new(
        headings.map(|it| (it, if it == "source" { Align::Elastic } else { Align::Right })),
    );
    report.rows.iter().for_each(|row| table.row(line(row.source.to_string(), row)));
    table.rule();
    table.row(line("all gaps".into(), &total));
    table
}

fn title(report: &Report) -> String {
    format!(
        "Gaps of {} or more in a busy loop on CPU {}, for {}",
        number::time(report.threshold_ns),
        number::cpu_list(&report.cpus),
        number::time(report.elapsed_ns)
    )
}

fn heading(gap: &Gap, wall_clock: bool) -> String {
    let at = number::moment(gap.start_ns, gap.at, wall_clock);
    format!("{at}  CPU {}  lost {}", gap.cpu, number::time(gap.lost_ns))
}

pub fn page(report: &Report) -> Page {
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

fn notes(report: &Report) -> [String; 2] {
    let unexplained = report.rows.iter().filter(|row| row.source.kind == SourceKind::Unexplained);
    [
        format!(
            "Unexplained: {}. Beside that, steal time: {}; NMIs: {}.",
            number::time(unexplained.map(|row| row.lost_ns).sum()),
            report.steal_ns.map_or("not reported".into(), number::steal),
            report.nmis.map_or("not counted".into(), number::count)
        ),
        "Lost is all that the loop missed, with the way in and out of the interrupt that opened each gap. Own time is what `stat` shows.".into(),
    ]
}

pub fn text(out: &mut Output, report: &Report, hist: bool, wall_clock: bool) -> io::Result<()> {
    let since = report
        .started_at
        .filter(|_| wall_clock)
        .map(|at| format!(" from {}", number::wall_time(at)));
    writeln!(out, "\n {}{}:\n", title(report), since.unwrap_or_default())?;
    let columns = out.columns();
    let table_columns = out.table_columns();
    table(report).write(out, table_columns)?;
    writeln!(out)?;
    let warnings = report.warnings.iter().map(caveat::line);
    notes(report)
        .into_iter()
        .chain(warnings)
        .try_for_each(|it| caveat::write_wrapped(out, &it, columns))?;
    if hist && report.gaps > 0 {
        writeln!(out, "\n The length of a gap")?;
        bars::draw(out, &report.histogram, number::time)?;
    }
    for gap in &report.worst {
        writeln!(out, "\n {}", heading(gap, wall_clock))?;
        shares::write(out, &gap.parts)?;
    }
    writeln!(out)
}

pub fn csv(out: &mut Output, report: &Report) -> csv::Result<()> {
    const HEADER: &str =
        "source,context,irq,action,name,pid,cpu,hits,own_ns,lost_ns,max_ns,probe_ns,measured_ns";
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(HEADER.split(','))?;
    for row in &report.rows {
        let Row { source: it, cpu, hits, own_ns, lost_ns, max_ns, probe_ns, .. } = row;
        let keys = (
            it.kind,
            it.context,
            it.irq,
            it.action,
            it.name.as_deref().map(escape::csv),
            it.pid,
            cpu,
        );
        csv.serialize((keys, hits, own_ns, lost_ns, max_ns, probe_ns, report.measured_ns_of(row)))?;
    }
    Ok(csv.flush()?)
}
