//! The table's columns of figures. Those in one group stay side by side.

use crate::runs::{Line, Measure, Report};
use crate::{Backend, Combine, CountState, Figure, Unit, WorkUnit};

use super::{derived, labels};
use crate::format::number::{self, or_missing};
use crate::format::{Align, escape, width};

pub struct Column {
    pub heading: String,
    pub align: Align,
    pub cells: Vec<String>,
}

impl Column {
    pub fn new(heading: &str, align: Align, cells: impl Iterator<Item = String>) -> Self {
        Self { heading: heading.into(), align, cells: cells.collect() }
    }

    /// With the gap that follows it.
    pub fn width(&self) -> usize {
        let cells = self.cells.iter().chain([&self.heading]);
        cells.map(|cell| width(&escape::terminal(cell))).max().unwrap_or(0) + 2
    }
}

pub fn groups(report: &Report, lines: &[&Line]) -> Vec<Vec<Column>> {
    let columns = Columns { report, lines };
    let mut groups = vec![columns.calls_and_times(), columns.latency()];
    groups.extend((0..report.snapshot().events.len()).map(|event| columns.event(event)));
    groups.extend(columns.metrics());
    groups.retain(|group| !group.is_empty());
    groups
}

/// The packets or requests, and what each of them cost.
pub fn work(report: &Report, lines: &[&Line], unit: WorkUnit) -> Vec<Vec<Column>> {
    let columns = Columns { report, lines };
    let events = (0..report.snapshot().events.len()).map(|event| columns.per_work(event, unit));
    [columns.work(unit)].into_iter().chain(events.flatten().map(|it| vec![it])).collect()
}

struct Columns<'a> {
    report: &'a Report<'a>,
    lines: &'a [&'a Line],
}

impl Columns<'_> {
    fn always(&self, heading: &str, cell: impl Fn(&Line) -> String) -> Option<Column> {
        Some(Column::new(heading, Align::Right, self.lines.iter().map(|line| cell(line))))
    }

    /// A column that is left out if no line has anything in it.
    fn if_any(&self, heading: &str, cell: impl Fn(&Line) -> Option<String>) -> Option<Column> {
        self.lines.iter().find_map(|line| cell(line))?;
        self.always(heading, |line| or_missing(cell(line), |text| text))
    }

    fn standard_error(&self, figure: Measure) -> Option<Column> {
        self.if_any("+-", |line| {
            line.standard_error(figure).map(|share| format!("{:.1}%", share * 100.0))
        })
    }

    /// Small means keep their decimals, so that a mean below one is not shown as 0.
    fn mean_count(&self, sum: u64) -> String {
        match self.report.runs() as u64 {
            runs if !sum.is_multiple_of(runs) && sum < 10 * runs => {
                number::decimal(sum as f64 / runs as f64, 2)
            }
            _ => number::count(self.report.mean(sum)),
        }
    }

    fn calls_and_times(&self) -> Vec<Column> {
        if self.lines.iter().all(|line| line.row().calls.is_none() && line.row().time_ns.is_none())
        {
            return Vec::new();
        }
        let report = self.report;
        let time = |line: &Line, time: Option<u64>| {
            or_missing(time, |time| mark_noise(line.row().within_noise, number::time(time)))
        };
        let calls = self
            .always("calls", |line| or_missing(line.row().calls, |calls| self.mean_count(calls)));
        if report.snapshot().backend == Backend::Proc {
            let seconds = report.snapshot().elapsed_ns.max(1) as f64 / 1e9;
            let rate = |calls| number::decimal(calls as f64 / seconds, 1);
            let rate = self.always("calls/s", |line| or_missing(line.row().calls, rate));
            let columns = [calls, self.standard_error(Measure::CALLS), rate];
            return columns.into_iter().flatten().collect();
        }
        let mut columns = vec![calls, self.standard_error(Measure::CALLS)];
        let (mut sums, mut per_call): (Vec<&Figure>, Vec<_>) =
            Figure::ALL.iter().partition(|figure| figure.combine == Combine::Sum);
        sums.retain(|it| ![Figure::CALLS, Figure::TIME].contains(*it));
        columns.extend(sums.into_iter().map(|figure| self.unless_zero(figure)));
        columns.extend([
            self.always("time", |line| time(line, report.figure(&Figure::TIME, line))),
            self.standard_error(Measure::TIME),
            self.always("%cpu", |line| or_missing(report.share(line), number::percent)),
            self.always("mean", |line| {
                time(line, line.row().mean_ns().map(|ns| ns.round() as u64))
            }),
        ]);
        per_call.sort_by_key(|figure| figure.combine);
        columns.extend(per_call.into_iter().map(|figure| {
            self.always(figure.heading?, |line| {
                or_missing(self.text(figure, line).filter(|_| line.row().calls != Some(0)), |it| it)
            })
        }));
        columns.into_iter().flatten().collect()
    }

    fn unless_zero(&self, figure: &Figure) -> Option<Column> {
        self.lines.iter().find(|line| figure.of(line.row()) > Some(0))?;
        self.if_any(figure.heading?, |line| self.text(figure, line))
    }

    fn text(&self, figure: &Figure, line: &Line) -> Option<String> {
        match (figure.unit, figure.combine) {
            (Unit::Nanoseconds, _) => self.report.figure(figure, line).map(number::time),
            (_, Combine::Sum) => figure.of(line.row()).map(|sum| self.mean_count(sum)),
            _ => figure.of(line.row()).map(number::count),
        }
    }

    fn latency(&self) -> Vec<Column> {
        let figures = Figure::LATENCY.iter();
        figures.filter_map(|it| self.if_any(it.heading?, |line| self.text(it, line))).collect()
    }

    fn work(&self, unit: WorkUnit) -> Vec<Column> {
        let counts = Figure::WORK.iter().flat_map(|figure| {
            let count =
                figure.heading.and_then(|it| self.if_any(it, |line| self.text(figure, line)));
            [count, self.standard_error(Measure::Figure(figure))]
        });
        let time = self.always(&format!("time/{}", unit.singular()), |line| {
            let row = line.row();
            let each = row.work.zip(row.time_ns).and_then(|(work, time)| work.per_unit(time));
            or_missing(each, |ns| mark_noise(row.within_noise, number::time(ns.round() as u64)))
        });
        counts.chain([time]).flatten().collect()
    }

    fn per_work(&self, event: usize, unit: WorkUnit) -> Option<Column> {
        let heading = format!("{}/{}", self.report.event_keys()[event], unit.singular());
        self.if_any(&heading, |line| {
            let work = line.row().where_counted(&[event]).work?;
            let count = work.per_unit(line.total(Measure::Event(event))?)?;
            Some(self.share_of_event(line, event, count))
        })
    }

    /// An event's count for one call, packet or request.
    fn share_of_event(&self, line: &Line, event: usize, count: f64) -> String {
        let is_clock = self.report.snapshot().events[event].unit.as_deref() == Some("msec");
        let text = match count * self.report.scale(event) {
            _ if is_clock => number::time(count.round() as u64),
            small @ ..100.0 => number::compact(small),
            large => number::decimal(large, 0),
        };
        mark_noise(line.row().events.get(event).is_some_and(|count| count.within_noise), text)
    }

    fn event(&self, event: usize) -> Vec<Column> {
        let (report, figure) = (self.report, Measure::Event(event));
        let info = &report.snapshot().events[event];
        let is_clock = info.unit.as_deref() == Some("msec");
        let scale = report.scale(event);
        let noisy =
            |line: &Line| line.row().events.get(event).is_some_and(|count| count.within_noise);
        let value = |line: &Line| {
            let Some(sum) = line.total(figure) else {
                return labels::missing(line.row().events.get(event)).into();
            };
            let text = if is_clock {
                number::time(report.mean(sum))
            } else if scale == 1.0 {
                self.mean_count(sum)
            } else {
                number::decimal(report.mean(sum) as f64 * scale, 2)
            };
            mark_noise(noisy(line), text)
        };
        let per_call = |line: &Line| Some(self.share_of_event(line, event, line.per_call(figure)?));
        let is_scaled = |line: &&Line| {
            line.row().events.get(event).is_some_and(|count| count.state == CountState::Scaled)
        };
        let any_scaled = self.lines.iter().any(is_scaled);
        let coverage = |line: &Line| {
            let share = line.row().events.get(event)?.coverage.filter(|_| any_scaled)?;
            Some(format!("{}%", (share * 100.0).floor()))
        };
        let ratio = derived::divisor(report, event).and_then(|(_, unit)| {
            let heading = match unit {
                "insn per cycle" => "IPC",
                _ if unit.ends_with("idle") => "idle",
                _ => "missed",
            };
            self.if_any(heading, |line| {
                let ratio = derived::ratio(report, line, event)?;
                Some(format!("{:.2}{}", ratio.value, if ratio.is_percent { "%" } else { "" }))
            })
        });
        let columns = [
            self.always(
                &with_unit(&report.event_keys()[event], info.unit.as_deref().filter(|_| !is_clock)),
                value,
            ),
            self.standard_error(figure),
            self.if_any("/call", per_call),
            self.if_any("ran", coverage),
            ratio,
        ];
        columns.into_iter().flatten().collect()
    }

    fn metrics(&self) -> Vec<Vec<Column>> {
        let values: Vec<_> = self.lines.iter().map(|line| self.report.evaluate(line)).collect();
        let columns = self.report.metrics().iter().enumerate().map(|(index, metric)| {
            let cells =
                values.iter().map(|line| line[index].map_or(UNDEFINED.into(), number::significant));
            vec![Column::new(&with_unit(metric.name(), metric.unit()), Align::Right, cells)]
        });
        columns.collect()
    }
}

const UNDEFINED: &str = "<undefined>";

/// Under plain counts a metric has the eight decimals that scripts expect.
pub fn metric_value(value: Option<f64>) -> String {
    value.map_or_else(|| UNDEFINED.into(), |value| format!("{value:.8}"))
}

fn with_unit(name: &str, unit: Option<&str>) -> String {
    unit.map_or_else(|| name.into(), |unit| format!("{name} ({unit})"))
}

/// Puts `~` before a value that is too small to tell from the variation of the probe's cost.
fn mark_noise(within_noise: bool, text: String) -> String {
    if within_noise { format!("~{text}") } else { text }
}
