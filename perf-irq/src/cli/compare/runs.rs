//! Two stored runs.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use perf_irq::runs::{Change, ComparedContext, Comparison, Run};
use perf_irq::{Context, Part, Provenance, Unit, WarningKind};
use serde::Serialize;

use super::format::{Format, SCHEMA, Writer};
use crate::exit;
use crate::output::html::{Grid, Page, Section};
use crate::output::number::{self, or_missing};
use crate::output::{Align, Output, Table, escape};

const TESTED: &str = "A test takes repeats (-r) of runs that cover the same, and 10 calls. p99, max and formulas have none.";

pub fn compare(files: [&Path; 2], format: Format) -> anyhow::Result<Writer> {
    let runs = [Run::load(files[0])?, Run::load(files[1])?];
    let comparison = Comparison::new(&runs[0], &runs[1])?;
    if !matches!(format, Format::Text | Format::Json | Format::Csv | Format::Html) {
        return Err(exit::usage("stored runs have no stacks; use --format html"));
    }
    let sides = [0, 1].map(|side| Side {
        file: files[side].display().to_string(),
        runs: comparison.runs()[side],
        elapsed_ns: comparison.elapsed_ns()[side],
        started_at: comparison.started_at()[side],
        origin: runs[side].setup().origin.clone(),
    });
    let damage = runs.iter().flat_map(Run::warnings).map(ToString::to_string);
    let warnings: Vec<_> =
        damage.chain(comparison.warnings().iter().map(crate::flags::in_message)).collect();
    Ok(Box::new(move |out| {
        Document::new(sides, &comparison, &warnings).write(out, format)?;
        out.flush()?;
        warnings.iter().for_each(exit::warn);
        Ok(())
    }))
}

const SPREAD: &str = "+- is the standard error of repeated runs. \"Within spread\" means that repeats differ by as much, so the change may be chance; \"beyond spread\" that they don't.";

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    a: Side,
    b: Side,
    rows: Vec<Row<'a>>,
    total: Vec<Measure<'a>>,
    warnings: &'a [String],
    /// What the runs do not have in common.
    differences: Vec<&'a str>,
}

#[derive(Serialize)]
struct Side {
    file: String,
    runs: usize,
    elapsed_ns: u64,
    #[serde(with = "humantime_serde")]
    started_at: Option<SystemTime>,
    origin: Provenance,
}

impl Side {
    fn describe(&self) -> String {
        let plural = if self.runs == 1 { "" } else { "s" };
        format!("{}, {} run{plural} of {}", self.file, self.runs, number::time(self.elapsed_ns))
    }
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
    verdict: &'static str,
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
    let (name, unit, verdict) = (it.name(), it.unit(), it.significance().as_str());
    Measure { name, a, b, a_spread, b_spread, change, significant, verdict, unit }
}

impl<'a> Document<'a> {
    fn new([a, b]: [Side; 2], comparison: &'a Comparison, warnings: &'a [String]) -> Self {
        let with_parts = |context| std::iter::once(context).chain(ComparedContext::parts(context));
        let rows = comparison.contexts().iter().flat_map(with_parts).map(row).collect();
        let total = comparison.total().iter().map(measure).collect();
        let differences =
            comparison.warnings().iter().filter(|it| it.kind == WarningKind::CoverageDiffers);
        let differences = differences.filter_map(|it| it.subject.as_deref()).collect();
        Self { schema: SCHEMA, a, b, rows, total, warnings, differences }
    }

    fn write(&self, out: &mut Output, format: Format) -> anyhow::Result<()> {
        match format {
            Format::Json => escape::json_line(out, self)?,
            Format::Csv => self.write_csv(out)?,
            Format::Html => self.page().write(out)?,
            _ => self.write_text(out)?,
        }
        Ok(())
    }

    fn sides(&self) -> [(&'static str, &Side); 2] {
        [("A", &self.a), ("B", &self.b)]
    }

    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        for (letter, side) in self.sides() {
            writeln!(out, " {letter}: {}", escape::terminal(&side.describe()))?;
        }
        if !self.differences.is_empty() {
            writeln!(out, " They differ in: {}", self.differences.join(", "))?;
        }
        let mut table = table(&["line", "name"]);
        for row in &self.rows {
            let mut keys = match row.part {
                Some(part) => [String::new(), format!("  {part}")],
                None => [line(row), row.name.unwrap_or_default().to_owned()],
            };
            for measure in &row.measures {
                table.row(std::mem::take(&mut keys).into_iter().chain(cells(measure)));
            }
        }
        let mut keys = ["total".into(), String::new()];
        for (place, measure) in self.total.iter().enumerate() {
            if place == 0 {
                table.rule();
            }
            table.row(std::mem::take(&mut keys).into_iter().chain(cells(measure)));
        }
        writeln!(out)?;
        let columns = out.table_columns();
        table.write(out, columns)?;
        writeln!(out, "\n {TESTED}")
    }

    fn page(&self) -> Page {
        let mut page = Page::new(format!("From run A, {}, to run B, {}", self.a.file, self.b.file));
        page.warnings(self.warnings);
        for (letter, side) in self.sides() {
            page.side(letter, side.describe(), &side.origin, side.started_at);
        }
        let headed = |keys: &[&'static str]| {
            let figures = ["A", "A +-", "B", "B +-", "change"].map(|it| (it, Align::Right));
            let names = keys.iter().chain(&["measure"]).map(|&it| (it, Align::Left));
            Table::new(names.chain(figures).chain([("verdict", Align::Left)]))
        };
        let (mut total, mut each) = (headed(&[]), headed(&["line", "name"]));
        self.total.iter().for_each(|measure| total.row(cells(measure)));
        for row in &self.rows {
            let part = row.part.map(|part| format!(": {part}")).unwrap_or_default();
            let keys = [line(row), format!("{}{part}", row.name.unwrap_or_default())];
            row.measures.iter().for_each(|it| each.row(keys.clone().into_iter().chain(cells(it))));
        }
        let note = "Time per request or packet is that of all contexts, over those of all devices.";
        page.add(
            "All interrupt contexts together",
            format!("{SPREAD} {TESTED} {note}"),
            Section::table(total),
        );
        let ids = self.rows.iter().flat_map(|row| {
            let at = row.b.or(row.a).map_or((None, None), |at| (at.irq, at.action));
            let id = perf_irq::ContextId::new(row.context, row.name.unwrap_or_default());
            std::iter::repeat_n(id.on_line(at.0, at.1), row.measures.len())
        });
        page.add("Each context", "", Section::Table(Grid::new(each).contexts(ids)));
        page
    }

    fn write_csv(&self, out: &mut Output) -> csv::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let header = "context,name,a_irq,a_action,b_irq,b_action,measure,a,b,a_spread,b_spread,change,significant";
        let has_parts = self.rows.iter().any(|row| row.part.is_some());
        csv.write_record(header.split(',').chain(has_parts.then_some("part")).chain(["verdict"]))?;
        let numbers = |at: Option<Position>| at.map_or((None, None), |at| (at.irq, at.action));
        for row in &self.rows {
            let part = row.part.map(ToString::to_string).unwrap_or_default();
            let part = Vec::from_iter(has_parts.then(|| escape::csv(&part)));
            for it in &row.measures {
                let keys = (row.context, row.name.map(escape::csv), numbers(row.a), numbers(row.b));
                let figures = (it.a, it.b, it.a_spread, it.b_spread, it.change, it.significant);
                csv.serialize((keys, escape::csv(it.name), figures, &part, it.verdict))?;
            }
        }
        for it in &self.total {
            let figures = (it.a, it.b, it.a_spread, it.b_spread, it.change, it.significant);
            let part = Vec::from_iter(has_parts.then_some(""));
            csv.serialize(("total", [""; 5], escape::csv(it.name), figures, part, it.verdict))?;
        }
        Ok(csv.flush()?)
    }
}

fn table(keys: &[&'static str]) -> Table {
    use Align::{Elastic, Left, Right};
    let figures = [
        ("", Elastic),
        ("A", Right),
        ("", Left),
        ("B", Right),
        ("", Left),
        ("change", Right),
        ("", Left),
    ];
    Table::new(keys.iter().copied().zip([Left, Elastic]).chain(figures))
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
        None => number::significant(value),
        Some(_) => {
            number::decimal(value, if value.fract() == 0.0 || value >= 1000.0 { 0 } else { 2 })
        }
    };
    let spread =
        |spread: Option<f64>| spread.map(|it| format!("+-{:.1}%", it * 100.0)).unwrap_or_default();
    [
        if measure.unit == Some(Unit::Nanoseconds) {
            measure.name.replace("_ns", "")
        } else if measure.name == "budget_exhausted" {
            "polls out of budget".into()
        } else {
            measure.name.into()
        },
        or_missing(measure.a, value),
        spread(measure.a_spread),
        or_missing(measure.b, value),
        spread(measure.b_spread),
        or_missing(measure.change, number::change),
        if measure.a.or(measure.b).is_some() { measure.verdict } else { "" }.into(),
    ]
}
