//! A report as perf sees it: one value to a line. Text, `-x` and `-j` all print this.

use crate::runs::{Aggregation, Line, Measure, Report};
use crate::{CountState, Figure};

use super::derived::{self, Derived};
use super::labels;

pub enum Reading<'a> {
    Count(Count<'a>),
    Metric { name: String, value: Option<f64> },
}

pub struct Count<'a> {
    pub name: &'a str,
    pub unit: &'a str,
    pub value: Value,
    pub running_ns: u64,
    pub coverage: f64,
    pub standard_error: Option<f64>,
    pub derived: Option<Derived>,
}

#[derive(Clone, Copy)]
pub enum Value {
    Whole(u64),
    InUnit(f64),
    Missing(&'static str),
}

/// In perf's order: event by event for CPUs, and otherwise line by line.
pub fn of<'a>(report: &'a Report, lines: &[&'a Line]) -> Vec<(&'a Line, Reading<'a>)> {
    let events = 0..report.snapshot().events.len();
    let is_supported = |line: &Line, event: usize| {
        line.row().events.get(event).is_some_and(|count| count.state != CountState::NotSupported)
    };
    let anywhere: Vec<bool> =
        events.clone().map(|event| lines.iter().any(|line| is_supported(line, event))).collect();
    let mut readings = Vec::new();
    for &line in lines {
        // A socket's event is shown on the one CPU that reads it.
        let shown =
            |&event: &usize| line.is_interrupt() || is_supported(line, event) || !anywhere[event];
        let counts = events.clone().filter(shown).map(|event| (event, count(report, line, event)));
        let own = [(Measure::CALLS, "calls", ""), (Measure::TIME, "time", "ns")].into_iter();
        let work = Figure::WORK.iter().map(|figure| (Measure::Figure(figure), figure.name, ""));
        let own = own.filter(|_| !anywhere.contains(&true)).chain(work);
        let own = own
            .filter_map(|(figure, name, unit)| figure_as_count(report, line, figure, name, unit));
        let counts =
            counts.chain((events.end..).zip(own)).map(|(at, count)| (at, Reading::Count(count)));
        let metrics = report.metrics().iter().zip(report.evaluate(line)).map(|(metric, value)| {
            let unit = metric.unit().into_iter().map(|unit| format!("{unit} "));
            Reading::Metric { name: unit.chain([metric.name().to_owned()]).collect(), value }
        });
        readings
            .extend(counts.chain((events.end + 2..).zip(metrics)).map(|(at, it)| (at, line, it)));
    }
    if report.setup().aggregation == Aggregation::Cpu
        && !lines.iter().any(|line| line.is_interrupt())
    {
        readings.sort_by_key(|(position, ..)| *position);
    }
    readings.into_iter().map(|(_, line, reading)| (line, reading)).collect()
}

fn count<'a>(report: &'a Report, line: &Line, event: usize) -> Count<'a> {
    let (info, count) = (&report.snapshot().events[event], line.row().events.get(event));
    let value = match (line.total(Measure::Event(event)), report.quantity(line, event)) {
        (Some(sum), _) if report.scale(event) == 1.0 => Value::Whole(report.mean(sum)),
        (_, Some(quantity)) => Value::InUnit(quantity),
        _ => Value::Missing(labels::missing(count)),
    };
    let counted = count.filter(|count| count.value.is_some());
    let running_ns = counted.and_then(|count| count.running_ns.or(line.row().raw_time_ns));
    Count {
        name: &info.name,
        unit: info.unit.as_deref().unwrap_or_default(),
        value,
        running_ns: report.mean(running_ns.unwrap_or(0)),
        coverage: count.and_then(|count| count.coverage).unwrap_or(1.0),
        standard_error: line.standard_error(Measure::Event(event)),
        derived: derived::ratio_or_rate(report, line, event),
    }
}

/// Calls and time stand in for events when there are none, as on a machine with no PMU.
fn figure_as_count(
    report: &Report,
    line: &Line,
    figure: Measure,
    name: &'static str,
    unit: &'static str,
) -> Option<Count<'static>> {
    Some(Count {
        name,
        unit,
        value: Value::Whole(report.value(figure, line)?),
        running_ns: report.mean(line.row().raw_time_ns.unwrap_or(report.snapshot().elapsed_ns)),
        coverage: 1.0,
        standard_error: line.standard_error(figure),
        derived: None,
    })
}
