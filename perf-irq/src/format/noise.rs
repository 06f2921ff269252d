//! The report of `noise` as text and as CSV. Its JSON is derived from its fields.

use std::fmt;
use std::io::{self, Write};

use super::number::{self, or_missing};
use super::{Align, Records, Style, Table, bars, caveat, display, flat, shares};
use crate::SourceKind;
use crate::noise::{Gap, NoiseReport, SourceRow};

/// The keys of a [`SourceRow`] in JSON, which are its columns in Python.
pub const ROW_KEYS: [&str; 14] = [
    "source", "context", "irq", "action", "name", "function", "pid", "priority", "cpu", "hits",
    "own_ns", "lost_ns", "max_ns", "probe_ns",
];

/// What `perf-irq noise` prints.
impl fmt::Display for NoiseReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| write_text(out, self, false, &Style::default()))
    }
}

pub fn table(report: &NoiseReport) -> Table {
    let time = |ns| or_missing(ns, number::time);
    let figures = |row: &SourceRow| {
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
    let line = |name: String, row: &SourceRow| {
        let cpu = by_cpu.then(|| row.cpu.map(|cpu| cpu.to_string()).unwrap_or_default());
        [name].into_iter().chain(cpu).chain(figures(row))
    };
    let total = SourceRow {
        hits: report.gaps,
        own_ns: report.rows.iter().filter_map(|row| row.own_ns).reduce(|a, b| a + b),
        lost_ns: report.lost_ns,
        max_ns: report.max_ns,
        probe_ns: Some(report.probe_ns),
        ..SourceRow::default()
    };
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

pub fn title(report: &NoiseReport) -> String {
    format!(
        "Gaps of {} or more in a busy loop on CPU {}, for {}",
        number::time(report.threshold_ns),
        number::cpu_list(&report.cpus),
        number::time(report.elapsed_ns)
    )
}

pub fn heading(gap: &Gap, wall_clock: bool) -> String {
    let at = number::timestamp(gap.start_ns, gap.at, wall_clock);
    format!("{at}  CPU {}  lost {}", gap.cpu, number::time(gap.lost_ns))
}

pub fn notes(report: &NoiseReport) -> [String; 2] {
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

pub fn write_text(
    out: &mut impl Write,
    report: &NoiseReport,
    hist: bool,
    style: &Style,
) -> io::Result<()> {
    let Style { columns, table_columns, wall_clock, .. } = *style;
    let since = report
        .started_at
        .filter(|_| wall_clock)
        .map(|at| format!(" from {}", number::wall_time(at)));
    writeln!(out, "\n {}{}:\n", title(report), since.unwrap_or_default())?;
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

/// The records of `--format csv`: most of each row's keys, and the time that it is a share of.
pub fn records(report: &NoiseReport) -> Records {
    let keys = || ROW_KEYS.into_iter().filter(|key| !["function", "priority"].contains(key));
    let rows = report.rows.iter().map(|row| {
        let fields = serde_json::json!(row);
        (Vec::from_iter(keys().map(|key| flat::at_path(&fields, key))), report.measured_ns_of(row))
    });
    Records::new(keys().chain(["measured_ns"])).with(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_columns_are_the_keys_of_a_row() {
        let (row, mut keys) = (serde_json::json!(SourceRow::default()), ROW_KEYS);
        keys.sort();
        assert_eq!(Vec::from_iter(row.as_object().unwrap().keys()), keys);
    }
}
