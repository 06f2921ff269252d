//! `-x SEP` and `-j`: perf's fields, with the context in front unless the run is unbound.

use std::io::{self, Write};

use crate::runs::{Aggregation, Line, Report};
use crate::{Context, Split};

use super::labels;
use super::readings::{self, Reading, Value};
use crate::format::escape;
use crate::format::number::seconds;

enum Field {
    Text(String),
    /// A number as `-x` writes it, and as `-j` does.
    Number(String, String),
    /// A number that `-j` writes as a string.
    Count(String, String),
    /// Left empty by `-x`, and written thus by `-j`, or left out.
    Blank(Option<&'static str>),
}

fn number(text: impl ToString) -> Field {
    Field::Number(text.to_string(), text.to_string())
}

pub fn write_separated(out: &mut impl Write, report: &Report, separator: &str) -> io::Result<()> {
    for fields in records(report) {
        let cells = fields.into_iter().map(|(key, field)| match field {
            // As in perf, an event's terms keep their commas: choose another separator for them.
            Field::Text(text) if key == "event" || key == "metric-unit" => {
                escape::csv(&text).into_owned()
            }
            Field::Text(text) => escape::field(&text, separator),
            Field::Number(text, _) | Field::Count(text, _) => text,
            Field::Blank(_) => String::new(),
        });
        if report.setup().interval_ns.is_some() && report.end_ns().is_none() {
            write!(out, "{:>16}{separator}", "summary")?;
        }
        writeln!(out, "{}", cells.collect::<Vec<_>>().join(separator))?;
    }
    Ok(())
}

pub fn write_json(out: &mut impl Write, report: &Report) -> io::Result<()> {
    for fields in records(report) {
        let mut members = Vec::new();
        for (key, field) in fields {
            let value = match field {
                Field::Text(text) | Field::Count(_, text) => {
                    let mut json = Vec::new();
                    escape::json_line(&mut json, &text)?;
                    String::from_utf8_lossy(json.trim_ascii_end()).into_owned()
                }
                Field::Number(_, json) => json,
                Field::Blank(Some(json)) => json.into(),
                Field::Blank(None) => continue,
            };
            members.push(format!("\"{key}\" : {value}"));
        }
        writeln!(out, "{{{}}}", members.join(", "))?;
    }
    Ok(())
}

fn records<'a>(report: &'a Report) -> impl Iterator<Item = Vec<(&'static str, Field)>> + 'a {
    let lines: Vec<&Line> = report.lines().iter().collect();
    readings::of(report, &lines).into_iter().map(|(line, reading)| {
        let mut fields = place(report, line);
        fields.extend(figures(report, line, reading));
        fields
    })
}

fn place(report: &Report, line: &Line) -> Vec<(&'static str, Field)> {
    let row = line.row();
    let mut fields = Vec::new();
    if let Some(time) = report.end_ns().map(seconds) {
        fields.push(("interval", Field::Number(format!("{time:>16}"), time)));
    }
    if row.context != Context::Unbound {
        fields.push(("context", Field::Text(row.id().to_string())));
    }
    for by in report.setup().by.iter().filter(|_| line.is_interrupt()) {
        // perf has a `cgroup` of its own.
        let key = if *by == Split::Cgroup { "victim-cgroup" } else { by.as_str() };
        fields.push((key, Field::Text(labels::split(*by, row))));
    }
    let (label, cpus) = line.area.as_ref().map_or(("", 0), |area| (&area.label, area.cpus));
    match report.setup().aggregation {
        Aggregation::Global => {}
        Aggregation::Cpu => {
            fields
                .push(("cpu", Field::Count(label.into(), label.trim_start_matches("CPU").into())));
        }
        wider => fields.extend([
            (if wider == Aggregation::Core { "core" } else { "socket" }, Field::Text(label.into())),
            ("aggregate-number", number(cpus)),
        ]),
    }
    fields
}

fn figures(report: &Report, line: &Line, reading: Reading) -> Vec<(&'static str, Field)> {
    let cgroup = labels::counted_cgroup(line.row());
    let is_repeated = report.runs() > 1;
    let count = match reading {
        Reading::Count(count) => count,
        Reading::Metric { name, value } => {
            let blanks = 5 + usize::from(cgroup.is_some()) + usize::from(is_repeated);
            let value =
                value.map_or(Field::Blank(Some("null")), |value| number(format!("{value:.8}")));
            let metric = [("metric-value", value), ("metric-unit", Field::Text(name))];
            return (0..blanks).map(|_| ("", Field::Blank(None))).chain(metric).collect();
        }
    };
    let value = match count.value {
        Value::Whole(count) => Field::Count(count.to_string(), format!("{count}.000000")),
        Value::InUnit(quantity) => Field::Count(format!("{quantity:.2}"), format!("{quantity:.6}")),
        Value::Missing(why) => Field::Count(why.into(), why.into()),
    };
    let mut fields = vec![
        ("counter-value", value),
        ("unit", Field::Text(count.unit.into())),
        ("event", Field::Text(count.name.into())),
    ];
    if let Some(cgroup) = cgroup {
        fields.push(("cgroup", Field::Text(cgroup.into())));
    }
    if is_repeated {
        let percent = format!("{:.2}", count.standard_error.unwrap_or(0.0) * 100.0);
        fields.push(("variance", Field::Number(format!("{percent}%"), percent)));
    }
    let (metric, unit) = count.derived.map_or((Field::Blank(Some("0.000000")), ""), |derived| {
        let (short, long) =
            (format!("{:.*}", derived.decimals, derived.value), format!("{:.6}", derived.value));
        (Field::Number(short, long), derived.unit)
    });
    fields.extend([
        ("event-runtime", number(count.running_ns)),
        ("pcnt-running", number(format!("{:.2}", count.coverage * 100.0))),
        ("metric-value", metric),
        ("metric-unit", Field::Text(unit.into())),
    ]);
    fields
}
