//! `--format csv`: a header, then one record for each row. What was not measured is empty.

use std::io::{self, Write};

use crate::runs::{Aggregation, Line, Measure, Report};
use crate::{Figure, Row, Split, Untimed};

use crate::format::{Records, escape, records};

/// The figures that come before the events. All others come last, so that no column ever moves.
const LEADING: [&str; 8] =
    ["calls", "handled", "unhandled", "time_ns", "raw_time_ns", "max_ns", "p50_ns", "p99_ns"];

/// The figures of the last columns. A file that is added to keeps those that its `header` has.
pub fn trailing(header: Option<&str>) -> Vec<Figure> {
    let is_there = |name| header.is_none_or(|header| header.split(',').any(|it| it == name));
    let figures = Figure::ALL.iter().copied();
    figures.filter(|figure| !LEADING.contains(&figure.name) && is_there(figure.name)).collect()
}

pub fn write(
    out: &mut impl Write,
    report: &Report,
    trailing: &[Figure],
    with_header: bool,
) -> io::Result<()> {
    if with_header {
        // The columns depend on the options alone, so any line gives their names.
        let columns = record(report, &Row::default().into(), trailing).into_iter();
        Records::new(columns.map(|(name, _)| name)).write_csv(out)?;
    }
    let lines = report.lines().iter().map(|line| record(report, line, trailing));
    records::write_cells(out, lines.map(|cells| cells.into_iter().map(|(_, cell)| cell)))?;
    let untimed = report.snapshot().untimed.iter().flatten();
    records::write_cells(out, untimed.map(|it| untimed_record(report, it, trailing)))
}

/// A record whose context is `untimed`, and whose only figure is its calls.
fn untimed_record(report: &Report, untimed: &Untimed, trailing: &[Figure]) -> Vec<String> {
    let mut row = Row::default();
    (row.irq, row.name, row.cpu) = (untimed.irq, Some(untimed.name.clone()), untimed.cpu);
    let mut cells = record(report, &row.into(), trailing);
    for (column, text) in [("context", "untimed".into()), ("calls", untimed.calls.to_string())] {
        if let Some((_, cell)) = cells.iter_mut().find(|(name, _)| name == column) {
            *cell = text;
        }
    }
    cells.into_iter().map(|(_, cell)| cell).collect()
}

#[derive(Default)]
struct Record(Vec<(String, String)>);

impl Record {
    fn number(&mut self, column: impl Into<String>, value: Option<impl ToString>) {
        self.0.push((column.into(), value.map(|value| value.to_string()).unwrap_or_default()));
    }

    fn text(&mut self, column: &str, text: Option<impl AsRef<str>>) {
        self.number(column, text.map(|text| escape::csv(text.as_ref()).into_owned()));
    }
}

fn record(report: &Report, line: &Line, trailing: &[Figure]) -> Vec<(String, String)> {
    let mut record = Record::default();
    if report.setup().interval_ns.is_some() {
        record.number("interval_end_ns", report.end_ns());
    }
    add_keys(&mut record, report, line);
    add_figures(&mut record, report, line);
    trailing.iter().for_each(|figure| record.number(figure.name, report.figure(figure, line)));
    record.0
}

fn add_keys(record: &mut Record, report: &Report, line: &Line) {
    let row = line.row();
    record.text("context", Some(row.context.as_str()));
    record.number("irq", row.irq);
    record.number("action", row.action);
    record.text("name", row.name.as_ref());
    record.number("cpu", row.cpu);
    let area = line.area();
    match report.setup().aggregation {
        Aggregation::Core => record.text("core", area),
        Aggregation::Socket => record.text("socket", area),
        _ => {}
    }
    Split::fields(&report.setup().by).for_each(|field| record.text(field.name, field.of(row)));
}

fn add_figures(record: &mut Record, report: &Report, line: &Line) {
    let row = line.row();
    let is_repeated = report.runs() > 1;
    record.number("elapsed_ns", Some(report.mean(report.snapshot().elapsed_ns)));
    for figure in LEADING.into_iter().filter_map(Figure::named) {
        record.number(figure.name, report.figure(&figure, line));
    }
    record.number("within_noise", row.time_ns.map(|_| row.within_noise));
    if is_repeated {
        record.number("calls_spread", line.standard_error(Measure::CALLS));
        record.number("time_spread", line.standard_error(Measure::TIME));
    }
    for figure in Figure::asked_for(&report.setup().by, report.setup().latency) {
        record.number(figure.name, report.figure(figure, line));
    }
    for (event, key) in report.event_keys().iter().enumerate() {
        let count = row.events.get(event);
        match report.snapshot().events[event].unit.as_deref() {
            Some(unit) => record.number(format!("{key} ({unit})"), report.quantity(line, event)),
            None if report.scale(event) != 1.0 => record.number(key, report.quantity(line, event)),
            None => {
                record.number(key, count.and_then(|count| count.value).map(|sum| report.mean(sum)))
            }
        }
        record.number(format!("{key} coverage"), count.and_then(|count| count.coverage));
        if report.snapshot().is_on_some_cpus(event) {
            let counted = count.and_then(|count| count.value).map(|_| row.where_counted(&[event]));
            let calls = counted.and_then(|it| it.calls);
            record.number(format!("{key} calls"), calls.map(|sum| report.mean(sum)));
        }
        if is_repeated {
            record.number(format!("{key} spread"), line.standard_error(Measure::Event(event)));
        }
    }
    for (metric, value) in report.metrics().iter().zip(report.evaluate(line)) {
        record.number(metric.name(), value.map(|value| format!("{value:.8}")));
    }
}
