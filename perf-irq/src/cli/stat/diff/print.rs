use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::super::report::Report;
use super::compare::{Kind, Measure, Position, Row};
use crate::output::number::{self, or_missing};
use crate::output::{Align, Format, Output, Table, escape};

#[derive(Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub a: Side,
    pub b: Side,
    pub rows: Vec<Row>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Side {
    file: String,
    runs: usize,
    elapsed_ns: u64,
}

impl Side {
    pub fn new(path: &Path, report: &Report) -> Self {
        let elapsed_ns = report.mean(report.snapshot.elapsed_ns);
        Self { file: path.display().to_string(), runs: report.runs(), elapsed_ns }
    }
}

impl Comparison {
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
            let mut keys = [line(row), row.name.clone().unwrap_or_default()];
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
        csv.write_record(header.split(','))?;
        let numbers = |at: Option<Position>| at.map_or((None, None), |at| (at.irq, at.action));
        for row in &self.rows {
            for it in &row.measures {
                let keys = (
                    row.context,
                    row.name.as_deref().map(escape::csv),
                    numbers(row.a),
                    numbers(row.b),
                );
                let figures = (it.a, it.b, it.a_spread, it.b_spread, it.change, it.significant);
                csv.serialize((keys, escape::csv(&it.name), figures))?;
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
        (numbers, perf_irq::Context::Thread) => numbers + " thread",
        (numbers, _) => numbers,
    }
}

fn cells(measure: &Measure) -> [String; 7] {
    let value = |value: f64| match measure.kind {
        Kind::Time => number::time(value.round() as u64),
        Kind::Metric => format!("{value:.8}"),
        Kind::Number => {
            number::decimal(value, if value.fract() == 0.0 || value >= 1000.0 { 0 } else { 2 })
        }
    };
    let spread =
        |spread: Option<f64>| spread.map(|it| format!("+-{:.1}%", it * 100.0)).unwrap_or_default();
    [
        if matches!(measure.kind, Kind::Time) {
            measure.name.replace("_ns", "")
        } else {
            measure.name.clone()
        },
        or_missing(measure.a, value),
        spread(measure.a_spread),
        or_missing(measure.b, value),
        spread(measure.b_spread),
        or_missing(measure.change, |change| format!("{:+.1}%", change * 100.0)),
        if measure.significant == Some(false) { "within spread" } else { "" }.into(),
    ]
}
