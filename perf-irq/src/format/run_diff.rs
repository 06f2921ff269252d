//! The comparison of two runs, as `diff` prints it.

use std::fmt;
use std::io::{self, Write};
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::number::{self, or_missing};
use super::{Align, Records, Style, Table, display, escape};
use crate::model::SCHEMA;
use crate::runs::{Change, ComparedContext, Comparison};
use crate::{Context, Figure, Part, Provenance, Unit, Warning, WarningKind};

pub const TESTED: &str = "A test takes repeats (-r) of runs that cover the same, and 10 calls. p99, max and formulas have none.";

/// What `perf-irq diff` prints. The command puts the [warnings](Comparison::warnings) on stderr.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| Document::new(self, Warning::to_string).write_text(out, &Style::default()))
    }
}

/// The object that `perf-irq diff --format json` prints.
impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Document::new(self, Warning::to_string).serialize(serializer)
    }
}

#[derive(Serialize)]
pub struct Document<'a> {
    schema: u32,
    a: Side,
    b: Side,
    pub rows: Vec<Row<'a>>,
    pub total: Vec<Measure<'a>>,
    pub warnings: Vec<String>,
    /// What the runs do not have in common.
    differences: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct Side {
    /// Null for a run that was not loaded from a file.
    pub file: Option<String>,
    runs: usize,
    elapsed_ns: u64,
    #[serde(with = "humantime_serde")]
    pub started_at: Option<SystemTime>,
    pub origin: Provenance,
}

impl Side {
    pub fn describe(&self) -> String {
        let plural = if self.runs == 1 { "" } else { "s" };
        let file = self.file.as_ref().map(|file| format!("{file}, ")).unwrap_or_default();
        format!("{file}{} run{plural} of {}", self.runs, number::time(self.elapsed_ns))
    }
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub context: Context,
    pub name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<&'a Part>,
    pub a: Option<Position>,
    pub b: Option<Position>,
    pub measures: Vec<Measure<'a>>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Position {
    pub irq: Option<u32>,
    pub action: Option<u32>,
}

#[derive(Serialize)]
pub struct Measure<'a> {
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
    /// `sentence` words a warning for the caller's users.
    pub fn new(comparison: &'a Comparison, sentence: fn(&Warning) -> String) -> Self {
        let [a, b] = [0, 1].map(|side| Side {
            file: comparison.files[side].clone(),
            runs: comparison.runs()[side],
            elapsed_ns: comparison.elapsed_ns()[side],
            started_at: comparison.started_at()[side],
            origin: comparison.origins[side].clone(),
        });
        let mut warnings = comparison.damage.clone();
        warnings.extend(comparison.warnings().iter().map(sentence));
        let with_parts = |context| std::iter::once(context).chain(ComparedContext::parts(context));
        let rows = comparison.contexts().iter().flat_map(with_parts).map(row).collect();
        let total = comparison.total().iter().map(measure).collect();
        let differences =
            comparison.warnings().iter().filter(|it| it.kind == WarningKind::CoverageDiffers);
        let differences = differences.filter_map(|it| it.subject.as_deref()).collect();
        Self { schema: SCHEMA, a, b, rows, total, warnings, differences }
    }

    pub fn sides(&self) -> [(&'static str, &Side); 2] {
        [("A", &self.a), ("B", &self.b)]
    }

    pub fn write_text(&self, out: &mut impl Write, style: &Style) -> io::Result<()> {
        for (letter, side) in self.sides() {
            writeln!(out, " {letter}: {}", escape::terminal(&side.describe()))?;
        }
        if !self.differences.is_empty() {
            writeln!(out, " They differ in: {}", self.differences.join(", "))?;
        }
        use Align::{Elastic, Left, Right};
        let headings = ["line", "name", "", "A", "", "B", "", "change", ""];
        let aligns = [Left, Elastic, Elastic, Right, Left, Right, Left, Right, Left];
        let mut table = Table::new(headings.into_iter().zip(aligns));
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
        table.write(out, style.table_columns)?;
        writeln!(out, "\n {TESTED}")
    }

    /// A record for each measure of each context. `--format csv` has the total's after them.
    pub fn records(&self, with_total: bool) -> Records {
        const CONTEXT: [&str; 6] = ["context", "name", "a_irq", "a_action", "b_irq", "b_action"];
        let has_parts = self.rows.iter().any(|row| row.part.is_some());
        let names = CONTEXT.into_iter().chain(MEASURE).chain(has_parts.then_some("part"));
        let mut records = Records::new(names.chain(["verdict"]));
        let numbers = |at: Option<Position>| at.map_or((None, None), |at| (at.irq, at.action));
        let part = |part: Option<&Part>| {
            if has_parts { vec![part.map(ToString::to_string)] } else { Vec::new() }
        };
        for row in &self.rows {
            let context = (row.context, row.name, numbers(row.a), numbers(row.b));
            for it in &row.measures {
                records.push((context, it.values(), part(row.part), it.verdict));
            }
        }
        if with_total {
            for it in &self.total {
                records.push(("total", [(); 5], it.values(), part(None), it.verdict));
            }
        }
        records
    }

    /// A record for each measure of all contexts together.
    pub fn total_records(&self) -> Records {
        let rows = self.total.iter().map(|it| (it.values(), it.verdict));
        Records::new(MEASURE.into_iter().chain(["verdict"])).with(rows)
    }
}

/// The columns of [`Measure::values`].
const MEASURE: [&str; 7] = ["measure", "a", "b", "a_spread", "b_spread", "change", "significant"];

impl Measure<'_> {
    fn values(&self) -> impl Serialize {
        (self.name, self.a, self.b, self.a_spread, self.b_spread, self.change, self.significant)
    }
}

/// `36`, `36 -> 40 thread` or `softirq`.
pub fn line(row: &Row) -> String {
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

pub fn cells(measure: &Measure) -> [String; 7] {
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
        } else {
            Figure::named(measure.name).and_then(|it| it.heading).unwrap_or(measure.name).into()
        },
        or_missing(measure.a, value),
        spread(measure.a_spread),
        or_missing(measure.b, value),
        spread(measure.b_spread),
        or_missing(measure.change, number::change),
        if measure.a.or(measure.b).is_some() { measure.verdict } else { "" }.into(),
    ]
}
