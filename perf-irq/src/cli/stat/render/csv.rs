//! `--format csv`: a header, then one record for each row. What was not measured is empty.

use std::io::Write;

use perf_irq::{Row, Untimed};

use super::super::line::{Figure, Line};
use super::super::measurement::{Aggregation, By};
use super::super::report::Report;
use crate::output::escape;

pub fn write(out: &mut impl Write, report: &Report, with_header: bool) -> csv::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    if with_header {
        // The columns depend on the options alone, so any line gives their names.
        let blank = Line::of(&[(0, &Row::default())], 1, None);
        let columns = blank.iter().flat_map(|line| record(report, line));
        csv.write_record(columns.map(|(name, _)| escape::csv(&name).into_owned()))?;
    }
    for line in &report.lines {
        csv.write_record(record(report, line).into_iter().map(|(_, cell)| cell))?;
    }
    for untimed in report.snapshot.untimed.iter().flatten() {
        csv.write_record(untimed_record(report, untimed))?;
    }
    Ok(csv.flush()?)
}

/// A record whose context is `untimed`, and whose only figure is its calls.
fn untimed_record(report: &Report, untimed: &Untimed) -> Vec<String> {
    let mut row = Row::default();
    (row.irq, row.name, row.cpu) = (untimed.irq, Some(untimed.name.clone()), untimed.cpu);
    let line = Line::of(&[(0, &row)], 1, None);
    let mut cells: Vec<_> = line.iter().flat_map(|line| record(report, line)).collect();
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

fn record(report: &Report, line: &Line) -> Vec<(String, String)> {
    let mut record = Record::default();
    if report.setup.interval_ns.is_some() {
        record.number("interval_end_ns", report.end_ns);
    }
    add_keys(&mut record, report, line);
    add_figures(&mut record, report, line);
    record.0
}

fn add_keys(record: &mut Record, report: &Report, line: &Line) {
    let row = &line.row;
    let splits = |by| report.setup.by.contains(&by);
    record.text("context", Some(row.context.as_str()));
    record.number("irq", row.irq);
    record.number("action", row.action);
    record.text("name", row.name.as_ref());
    record.number("cpu", row.cpu);
    let area = line.area.as_ref().map(|area| &area.label);
    match report.setup.aggregation {
        Aggregation::Core => record.text("core", area),
        Aggregation::Socket => record.text("socket", area),
        Aggregation::Global | Aggregation::Cpu => {}
    }
    let (victim, cause) = (row.victim.as_ref(), row.cause.as_ref());
    if splits(By::Victim) {
        record.number("victim_pid", victim.and_then(|victim| victim.pid));
        record.text("victim_comm", victim.and_then(|victim| victim.comm.as_ref()));
    }
    if splits(By::Cgroup) {
        record.text("victim_cgroup", victim.and_then(|victim| victim.cgroup.as_ref()));
    }
    if splits(By::Cause) {
        let sender = cause.and_then(|cause| cause.sender.as_ref());
        record.text("cause_context", cause.map(|cause| cause.context.as_str()));
        record.number("cause_irq", cause.and_then(|cause| cause.irq));
        record.number("cause_action", cause.and_then(|cause| cause.action));
        record.text("cause_name", cause.and_then(|cause| cause.name.as_ref()));
        record.number("sender_cpu", sender.map(|sender| sender.cpu));
        record.number("sender_pid", sender.and_then(|sender| sender.pid));
        record.text("sender_comm", sender.and_then(|sender| sender.comm.as_ref()));
    }
    if splits(By::Cause) || splits(By::Function) {
        record.text("function", row.function.as_ref());
        record.text("module", row.module.as_ref());
    }
}

fn add_figures(record: &mut Record, report: &Report, line: &Line) {
    let row = &line.row;
    let is_repeated = report.runs() > 1;
    for (column, sum) in [
        ("elapsed_ns", Some(report.snapshot.elapsed_ns)),
        ("calls", row.calls),
        ("handled", row.handled),
        ("unhandled", row.unhandled),
        ("time_ns", row.time_ns),
        ("raw_time_ns", row.raw_time_ns),
    ] {
        record.number(column, sum.map(|sum| report.mean(sum)));
    }
    record.number("max_ns", row.max_ns);
    record.number("p50_ns", row.p50_ns);
    record.number("p99_ns", row.p99_ns);
    record.number("within_noise", row.time_ns.map(|_| row.within_noise));
    if is_repeated {
        record.number("calls_spread", line.spread(Figure::Calls));
        record.number("time_spread", line.spread(Figure::Time));
    }
    if report.setup.latency {
        for (column, q) in
            [("latency_p50_ns", 0.5), ("latency_p99_ns", 0.99), ("latency_max_ns", 1.0)]
        {
            record.number(column, row.latency.as_ref().and_then(|waits| waits.quantile(q)));
        }
    }
    for (event, key) in report.event_keys.iter().enumerate() {
        let count = row.events.get(event);
        match report.snapshot.events[event].unit.as_deref() {
            Some(unit) => record.number(format!("{key} ({unit})"), report.quantity(line, event)),
            None if report.scale(event) != 1.0 => record.number(key, report.quantity(line, event)),
            None => {
                record.number(key, count.and_then(|count| count.value).map(|sum| report.mean(sum)))
            }
        }
        record.number(format!("{key} coverage"), count.and_then(|count| count.coverage));
        if is_repeated {
            record.number(format!("{key} spread"), line.spread(Figure::Event(event)));
        }
    }
    for (metric, value) in report.metrics().iter().zip(report.evaluate(line)) {
        record.number(&metric.name, value.map(|value| format!("{value:.8}")));
    }
}
