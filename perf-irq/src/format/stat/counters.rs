//! Counts that belong to no interrupt, laid out as `perf stat` lays them out.

use std::io::{self, Write};

use crate::Context;
use crate::runs::{Aggregation, Line, Report};

use super::columns::metric_value;
use super::labels;
use super::readings::{self, Count, Reading, Value};
use crate::format::number::seconds;
use crate::format::{Style, escape, number};

pub fn write_interval_heading(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let area = match report.setup().aggregation {
        Aggregation::Cpu => "CPU     ",
        Aggregation::Core => "core        cpus ",
        Aggregation::Socket => "socket      cpus ",
        _ => "",
    };
    writeln!(out, "#{:>15} {area}{:>18} unit events", "time", "counts")
}

pub fn write(out: &mut impl Write, report: &Report, style: &Style) -> io::Result<()> {
    let lines: Vec<&Line> = report.lines().iter().filter(|line| !line.is_interrupt()).collect();
    let is_outside = lines.iter().any(|line| line.row().context == Context::Outside);
    if is_outside && report.end_ns().is_none() {
        writeln!(out, " Outside interrupts:\n")?;
    }
    let units = report.snapshot().events.iter().filter_map(|event| event.unit.as_ref());
    let unit_width = units.map(|unit| unit.len()).fold(4, usize::max);
    for (line, reading) in readings::of(report, &lines) {
        let time = report.end_ns().map(|end_ns| format!("{:>16} ", seconds(end_ns)));
        let area = line.area.as_ref().map(|area| match report.setup().aggregation {
            Aggregation::Cpu => format!("{:<8}", area.label),
            _ => format!("{:<12}{:>4} ", area.label, area.cpus),
        });
        let figures = match reading {
            Reading::Count(count) => count_text(line, &count, unit_width, style),
            Reading::Metric { name, value } => {
                format!("{:>18} {:unit_width$} {name}", metric_value(value), "")
            }
        };
        let text = [time.unwrap_or_default(), area.unwrap_or_default(), figures].concat();
        writeln!(out, "{}", escape::terminal(text.trim_end()))?;
    }
    Ok(())
}

fn count_text(line: &Line, count: &Count, unit_width: usize, style: &Style) -> String {
    let mut value = match count.value {
        Value::Whole(count) => number::count(count),
        Value::InUnit(quantity) => number::decimal(quantity, 2),
        Value::Missing(why) => why.into(),
    };
    value.retain(|c| style.big_numbers || c != ',');
    let cgroup = labels::counted_cgroup(line.row()).map(|cgroup| format!("{cgroup} "));
    let derived = count.derived.as_ref().map(|derived| {
        let figure = format!("{:.*}", derived.decimals, derived.value);
        let sign = if derived.is_percent { "%" } else { "" };
        // The decimal points line up.
        let missing_digits = 3 - derived.decimals;
        let digits = 8 - missing_digits;
        format!("# {figure:>digits$}{sign:missing_digits$} {}", derived.unit)
    });
    let standard_error =
        count.standard_error.map(|share| format!("  ( +- {:>6} )", number::percent(share)));
    let coverage =
        (count.coverage < 1.0).then(|| format!("  ({})", number::percent(count.coverage)));
    format!(
        "{value:>18} {:unit_width$} {:32} {}{:34}{}{}",
        count.unit,
        count.name,
        cgroup.unwrap_or_default(),
        derived.unwrap_or_default(),
        standard_error.unwrap_or_default(),
        coverage.unwrap_or_default()
    )
}
