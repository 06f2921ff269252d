//! A comparison as text, JSON and CSV.

use std::io::{self, Write};
use std::path::Path;

use perf_irq::runs::{Change, ComparedContext, Comparison};
use perf_irq::{Context, Part, Unit};
use serde::Serialize;

use crate::output::number::{self, or_missing};
use crate::output::{Align, Format, Output, Table, escape};

#[derive(Serialize)]
pub struct Document<'a> {
    schema: u32,
    a: Side,
    b: Side,
    rows: Vec<Row<'a>>,
    warnings: Vec<&'a str>,
}

#[derive(Serialize)]
struct Side {
    file: String,
    runs: usize,
    elapsed_ns: u64,
}

#[derive(Serialize)]
struct Row<'a> {
    context: Context,
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<&'a Part>,
    a: Option<Position>,
    b: Option<Position>,
    measures: Vec<Measure<'a>>,
}

#[derive(Clone, Copy, Serialize)]
struct Position {
    irq: Option<u32>,
    action: Option<u32>,
}

#[derive(Serialize)]
struct Measure<'a> {
    name: &'a str,
    a: Option<f64>,
    b: Option<f64>,
    a_spread: Option<f64>,
    b_spread: Option<f64>,
    change: Option<f64>,
    significant: Option<bool>,
    #[serde(skip)]
    unit: Option<Unit>,
}

fn row(context: &ComparedContext) -> Row<'_> {
    let [a, b] = context.ids().map(|id| id.map(|id| Position { irq: id.irq, action: id.action }));
    let measures = context.changes().iter().map(measure).collect();
    let (id, part) = (context.id(), context.part());
    Row { context: id.context, name: id.name(), part, a, b, measures }
}

fn measure(it: &Change) -> Measure<'_> {
    let ([a, b], [a_spread, b_spread]) = (it.means(), it.standard_errors());
    let (change, significant) = (it.relative(), it.is_significant());
    Measure { name: it.name(), a, b, a_spread, b_spread, change, significant, unit: it.unit() }
}

impl<'a> Document<'a> {
    pub fn new(files: [&Path; 2], comparison: &'a Comparison) -> Self {
        let [a, b] = [0, 1].map(|side| Side {
            file: files[side].display().to_string(),
            runs: comparison.runs()[side],
            elapsed_ns: comparison.elapsed_ns()[side],
        });
        let with_parts = |context| std::iter::once(context).chain(ComparedContext::parts(context));
        let rows = comparison.contexts().iter().flat_map(with_parts).map(row).collect();
        let warnings = comparison.warnings().iter().map(|it| it.message.as_str()).collect();
        Self { schema: crate::stat::render::json::SCHEMA, a, b, rows, warnings }
    }

    pub fn write(&self, out: &mut Output, format: Format) -> anyhow::Result<()> {
        match format {
            Format::Text => self.write_text(out)?,
            Format::Json => escape::json_line(out, self)?,
            Format::Csv => self.write_csv(out)?,
        }
        Ok(())
    }

    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        for (letter, side) in [('A', &self.a), ('B', &self.b)] {
            let (file, time) = (escape::terminal(&side.file), number::time(side.elapsed_ns));
            let plural = if side.runs == 1 { "" } else { "s" };
            writeln!(out, " {letter}: {file}, {} run{plural} of {time}", side.runs)?;
        }
        let mut table = Table::new([
            ("line", Align::Left),
            ("name", Align::Elastic),
            ("", Align::Elastic),
            ("A", Align::Right),
            ("", Align::Left),
            ("B", Align::Right),
            ("", Align::Left),
            ("change", Align::Right),
            ("", Align::Left),
        ]);
        for row in &self.rows {
            let mut keys = match row.part {
                Some(part) => [String::new(), format!("  {part}")],
                None => [line(row), row.name.unwrap_or_default().to_owned()],
            };
            for measure in &row.measures {
                table.row(std::mem::take(&mut keys).into_iter().chain(cells(measure)));
            }
        }
        writeln!(out)?;
        let columns = out.columns();
        table.write(out, columns)
    }

    fn write_csv(&self, out: &mut Output) -> csv::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let header = "context,name,a_irq,a_action,b_irq,b_action,measure,a,b,a_spread,b_spread,change,significant";
        let has_parts = self.rows.iter().any(|row| row.part.is_some());
        csv.write_record(header.split(',').chain(has_parts.then_some("part")))?;
        let numbers = |at: Option<Position>| at.map_or((None, None), |at| (at.irq, at.action));
        for row in &self.rows {
            let part = row.part.map(ToString::to_string).unwrap_or_default();
            let part = Vec::from_iter(has_parts.then(|| escape::csv(&part)));
            for it in &row.measures {
                let keys = (row.context, row.name.map(escape::csv), numbers(row.a), numbers(row.b));
                let figures = (it.a, it.b, it.a_spread, it.b_spread, it.change, it.significant);
                csv.serialize((keys, escape::csv(it.name), figures, &part))?;
            }
        }
        Ok(csv.flush()?)
    }
}

/// `36`, `36 -> 40 thread` or `softirq`.
fn line(row: &Row) -> String {
    let number = |at: Option<Position>| match at? {
        Position { irq, action: Some(action @ 1..) } => Some(format!("{}:{action}", irq?)),
        Position { irq, .. } => Some(irq?.to_string()),
    };
    let mut numbers: Vec<_> = [row.a, row.b].into_iter().filter_map(number).collect();
    numbers.dedup();
    match (numbers.join(" -> "), row.context) {
        (numbers, context) if numbers.is_empty() => context.to_string(),
        (numbers, Context::Thread) => numbers + " thread",
        (numbers, _) => numbers,
    }
}

fn cells(measure: &Measure) -> [String; 7] {
    let value = |value: f64| match measure.unit {
        Some(Unit::Nanoseconds) => number::time(value.round() as u64),
        None => format!("{value:.8}"),
        Some(_) => {
            number::decimal(value, if value.fract() == 0.0 || value >= 1000.0 { 0 } else { 2 })
        }
    };
    let spread =
        |spread: Option<f64>| spread.map(|it| format!("+-{:.1}%", it * 100.0)).unwrap_or_default();
    [
        if measure.unit == Some(Unit::Nanoseconds) {
            measure.name.replace("_ns", "")
        } else {
            measure.name.into()
        },
        or_missing(measure.a, value),
        spread(measure.a_spread),
        or_missing(measure.b, value),
        spread(measure.b_spread),
        or_missing(measure.change, |change| format!("{:+.1}%", change * 100.0)),
        if measure.significant == Some(false) { "within spread" } else { "" }.into(),
    ]
}
