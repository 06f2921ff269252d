//! The report of `noise` as text and as CSV. Its JSON is derived from its fields.

use std::cmp::Reverse;
use std::collections::BTreeSet;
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

/// The text has at least this many rows before it folds any.
const UNFOLDED: usize = 10;

/// A row for each source.
pub fn table(report: &NoiseReport) -> Table {
    table_of(
        report,
        Vec::from_iter(report.rows.iter().map(|row| (row.source.to_string(), row.clone()))),
    )
}

/// The rows, with the small ones of each CPU as one.
fn folded(report: &NoiseReport) -> Vec<(String, SourceRow)> {
    let mut rows = Vec::new();
    for cpu in BTreeSet::from_iter(report.rows.iter().map(|row| row.cpu)) {
        let here = || report.rows.iter().filter(|row| row.cpu == cpu);
        let mut small =
            shares::small(&Vec::from_iter(here().map(|row| row.lost_ns)), UNFOLDED).into_iter();
        let (rest, shown): (Vec<_>, Vec<_>) = here().partition(|_| small.next() == Some(true));
        rows.extend(shown.into_iter().map(|row| (false, row.source.to_string(), row.clone())));
        let sum = |figure: fn(&SourceRow) -> Option<u64>| {
            rest.iter().copied().filter_map(figure).reduce(|a, b| a + b)
        };
        let row = SourceRow {
            cpu,
            hits: rest.iter().map(|row| row.hits).sum(),
            own_ns: sum(|row| row.own_ns),
            lost_ns: rest.iter().map(|row| row.lost_ns).sum(),
            max_ns: rest.iter().filter_map(|row| row.max_ns).max(),
            probe_ns: sum(|row| row.probe_ns),
            ..SourceRow::default()
        };
        rows.extend(
            (!rest.is_empty()).then(|| (true, format!("{} smaller sources", rest.len()), row)),
        );
    }
    rows.sort_by_key(|(is_rest, _, row)| (*is_rest, Reverse(row.lost_ns)));
    rows.into_iter().map(|(_, label, row)| (label, row)).collect()
}

fn table_of(report: &NoiseReport, rows: Vec<(String, SourceRow)>) -> Table {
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
    rows.into_iter().for_each(|(label, row)| table.row(line(label, &row)));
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
    table_of(report, folded(report)).write(out, table_columns)?;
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
    fn the_text_folds_small_sources_and_keeps_their_sum() {
        let row =
            |lost_ns| SourceRow { hits: 1, lost_ns, max_ns: Some(lost_ns), ..SourceRow::default() };
        let rows = [100_000].into_iter().chain((1..=50).rev()).map(row).collect();
        let mut report = NoiseReport::default();
        report.rows = rows;
        let rows = folded(&report);
        let (label, rest) = &rows[UNFOLDED];
        assert_eq!((rows.len(), &**label), (UNFOLDED + 1, "41 smaller sources"));
        assert_eq!((rest.hits, rest.lost_ns, rest.max_ns), (41, 41 * 42 / 2, Some(41)));
    }

    #[test]
    fn the_columns_are_the_keys_of_a_row() {
        let (row, mut keys) = (serde_json::json!(SourceRow::default()), ROW_KEYS);
        keys.sort();
        assert_eq!(Vec::from_iter(row.as_object().unwrap().keys()), keys);
    }
}
