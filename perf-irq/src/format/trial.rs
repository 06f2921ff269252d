//! A trial's result, its plan, and what `--undo` did.

use std::fmt;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::Align::{Elastic, Left, Right};
use super::number::{self, or_missing};
use super::{Records, Style, Table, caveat, display, escape, run_diff};
use crate::model::SCHEMA;
use crate::trial::{Plan, Restoration, Score, TrialReport, Verdict};

const MOST_MOVED: usize = 8;
const FEWEST_UNITS: f64 = 100.0;

pub const KEEP: &str = "To keep it, run this as root. Only what it writes under /etc outlasts a reboot: have a boot script run the rest, and mind that lines can get other numbers.";

impl fmt::Display for TrialReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| write_text(out, self, &Style::default()))
    }
}

/// A score in its unit.
pub fn value(report: &TrialReport, score: f64) -> String {
    match report.unit {
        Some("ns") => number::time(score.round() as u64),
        unit => number::significant(score) + unit.unwrap_or_default(),
    }
}

fn interval(score: &Score) -> Option<String> {
    Some(format!("{} to {}", number::change(score.low?), number::change(score.high?)))
}

/// The first line. It still needs escaping.
pub fn headline(report: &TrialReport) -> String {
    let TrialReport { verdict, score, figure, .. } = report;
    let change = match (score.change, interval(score)) {
        (Some(change), Some(interval)) => format!("{} ({interval})", number::change(change)),
        _ => format!("from {} to {}", value(report, score.a), value(report, score.b)),
    };
    let end = match (verdict, report.rounds_needed) {
        (Verdict::Same, _) => {
            format!(", within the margin of {}%", (report.margin * 1e6).round() / 1e4)
        }
        (Verdict::Inconclusive, Some(rounds @ ..=1000)) => {
            format!("; about {rounds} rounds would settle it")
        }
        (Verdict::Inconclusive, _) => {
            "; no trial of 1000 rounds would settle it: widen the margin, or steady the workload"
                .into()
        }
        _ => String::new(),
    };
    format!("{verdict}: {figure} {change} with {}{end}", report.candidates[0].name)
}

/// How to read the table of scores.
pub fn method(report: &TrialReport) -> String {
    let direction = if report.higher_is_better { "Higher" } else { "Lower" };
    let widened = match report.candidates.len() {
        1 => String::new(),
        count => format!(" The intervals are widened for {count} candidates."),
    };
    format!("Means of {} paired rounds. {direction} is better.{widened}", report.rounds)
}

pub fn scores(report: &TrialReport) -> Table {
    let heading = format!("{:.0}% interval", report.confidence * 100.0);
    let columns = [
        ("side", Left),
        ("tried", Elastic),
        (&*report.figure, Right),
        ("change", Right),
        (&*heading, Right),
        ("verdict", Left),
    ];
    let mut table = Table::new(columns);
    table.row(["A".into(), "as it was".into(), value(report, report.score.a)]);
    for (rank, it) in report.candidates.iter().enumerate() {
        table.row([
            letter(rank),
            it.name.clone(),
            value(report, it.score.b),
            or_missing(it.score.change, number::change),
            or_missing(interval(&it.score), |text| text),
            it.verdict.to_string(),
        ]);
    }
    table
}

/// `B` for the first candidate, and then `B2`.
pub fn letter(rank: usize) -> String {
    if rank == 0 { "B".into() } else { format!("B{}", rank + 1) }
}

/// The contexts that differ, at most `limit` of them.
pub fn moved(report: &TrialReport, limit: usize) -> Table {
    let figures = ["calls A", "calls B", "time A", "time B"].map(|it| (it, Right));
    let mut table =
        Table::new([("what moved", Elastic)].into_iter().chain(figures).chain([("why", Left)]));
    for it in report.moved.iter().take(limit) {
        let calls = it.calls.map(|calls| or_missing(calls, |it| number::decimal(it, 0)));
        let times = it.time_ns.map(|ns| or_missing(ns, |ns| number::time(ns.round() as u64)));
        table.row(
            [it.context.to_string()]
                .into_iter()
                .chain(calls)
                .chain(times)
                .chain([it.why.join(", ")]),
        );
    }
    table
}

/// The main figures of all contexts together.
pub fn totals(report: &TrialReport) -> Table {
    let mut table = Table::new([
        ("all interrupts", Left),
        ("A", Right),
        ("B", Right),
        ("change", Right),
        ("test", Left),
    ]);
    let document = run_diff::Document::new(&report.comparison, ToString::to_string);
    let total = report.comparison.total();
    // A few stray packets or requests say nothing about their cost.
    let is_scarce = |unit: &str| {
        let counts = total.iter().filter(|it| it.name().strip_suffix('s') == Some(unit));
        counts.flat_map(|it| it.means()).flatten().all(|count| count < FEWEST_UNITS)
    };
    let mut hidden = vec!["p99_ns", "max_ns"];
    hidden.extend(["packet", "request"].into_iter().filter(|unit| is_scarce(unit)));
    for (change, measure) in total.iter().zip(&document.total) {
        if !hidden.iter().any(|it| change.name().contains(it))
            && change.means().iter().flatten().any(|it| *it > 0.0)
        {
            let [name, a, _, b, _, change, verdict] = run_diff::cells(measure);
            table.row([name, a, b, change, verdict]);
        }
    }
    table
}

pub fn state(report: &TrialReport) -> &'static str {
    if report.restored { "The machine is as it was." } else { "The machine is NOT as it was." }
}

pub fn write_text(out: &mut impl Write, report: &TrialReport, style: &Style) -> io::Result<()> {
    writeln!(out, "{}\n", escape::terminal(&headline(report)))?;
    scores(report).write(out, style.table_columns)?;
    caveat::write_wrapped(out, &format!("{} {}", method(report), state(report)), style.columns)?;
    writeln!(out)?;
    totals(report).write(out, style.table_columns)?;
    writeln!(out)?;
    match report.moved.len() {
        0 => writeln!(out, " No context changed beyond the spread of its runs.")?,
        _ => moved(report, MOST_MOVED).write(out, style.table_columns)?,
    }
    if report.moved.len() > MOST_MOVED {
        writeln!(out, " and {} more", report.moved.len() - MOST_MOVED)?;
    }
    let notes = report.notes.iter().map(|note| format!("Note: {note}"));
    for (index, line) in notes.chain(report.warnings.iter().map(caveat::line)).enumerate() {
        if index == 0 {
            writeln!(out)?;
        }
        caveat::write_wrapped(out, &line, style.columns)?;
    }
    if !report.keep.is_empty() {
        writeln!(out)?;
        caveat::write_wrapped(out, KEEP, style.columns)?;
    }
    report.keep.iter().try_for_each(|command| writeln!(out, "   {}", escape::terminal(command)))
}

/// A record for each candidate.
pub fn records(report: &TrialReport) -> Records {
    let columns = ["name", "verdict", "rounds", "a", "b", "change", "low", "high", "rounds_needed"];
    Records::new(columns).with(report.candidates.iter().map(|it| {
        let Score { a, b, change, low, high } = it.score;
        (&it.name, it.verdict, report.rounds, a, b, change, low, high, it.rounds_needed)
    }))
}

/// Each write as a line for a shell, with a comment on what it changes.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for candidate in &self.candidates {
            if let Some(revert) = self.revert_command() {
                lines.extend([
                    "# to apply".into(),
                    candidate.name.clone(),
                    "# to revert".into(),
                    revert.into(),
                ]);
                continue;
            }
            lines.push(format!("# {}", candidate.name));
            for write in &candidate.writes {
                let [from, to] =
                    [&write.from, &write.to].map(|it| it.as_deref().unwrap_or_default());
                lines.push(format!("{}  # from {from} to {to}", write.command));
            }
        }
        f.write_str(&Vec::from_iter(lines.iter().map(|line| escape::terminal(line))).join("\n"))
    }
}

/// The object that `perf-irq try --dry-run --format json` prints.
impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (revert, cautions) = (self.revert_command(), self.cautions());
        serde_json::json!({"schema": SCHEMA, "candidates": self.candidates, "revert": revert, "cautions": cautions})
            .serialize(serializer)
    }
}

impl fmt::Display for Restoration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let put_back = self.put_back.iter().map(|it| format!("put back: {it}"));
        let lines = put_back.chain(self.notes.iter().map(|it| format!("note: {it}")));
        match Vec::from_iter(lines.map(|line| escape::terminal(&line).into_owned())) {
            lines if lines.is_empty() => f.write_str("there is nothing to put back"),
            lines => f.write_str(&lines.join("\n")),
        }
    }
}
