//! The comparison of two profiles, as `diff` prints it.

use std::fmt;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::sort_keys::{heading, name};
use super::{Align, Records, Style, Table, display, escape, number};
use crate::Warning;
use crate::model::SCHEMA;
use crate::profile::{Comparison, Difference};

pub const NOTE: &str = "+- is how far sampling alone moves a change, 19 times in 20. A test takes 10 samples, of recordings that cover the same.";

/// What `perf-irq diff` prints. The command puts the warnings on stderr.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display(f, |out| Document::new(self, Warning::to_string).write_text(out, &Style::default()))
    }
}

/// The object that `perf-irq diff --format json` prints.
impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Document::new(self, Warning::to_string).json().serialize(serializer)
    }
}

pub struct Document<'a> {
    comparison: &'a Comparison,
    /// How the profiles differ, and then the warnings of each.
    pub warnings: Vec<String>,
}

impl<'a> Document<'a> {
    /// `sentence` words a warning for the caller's users.
    pub fn new(comparison: &'a Comparison, sentence: fn(&Warning) -> String) -> Self {
        let mut warnings = Vec::from_iter(comparison.warnings.iter().map(sentence));
        for (side, letter) in comparison.sides.iter().zip(["A", "B"]) {
            let file = side.file.as_deref().unwrap_or(letter);
            warnings.extend(side.warnings.iter().map(|it| format!("{file}: {}", sentence(it))));
        }
        Self { comparison, warnings }
    }

    pub fn describe(&self, side: usize) -> String {
        let Comparison { sides, total, event, .. } = self.comparison;
        let file = sides[side].file.as_ref().map(|file| format!("{file}, ")).unwrap_or_default();
        format!("{file}{} samples of {}", number::count(total.weights[side].samples), event.name)
    }

    pub fn table(&self) -> Table {
        let Comparison { event, total, rows, keys: sort_keys, .. } = self.comparison;
        let amount = if event.is_clock { number::time } else { number::count };
        let figures = |row: &Difference| {
            let (change, [a, b]) = (row.change(), row.weights);
            let relative = (a.period > 0).then(|| number::change(change as f64 / a.period as f64));
            [
                format!(
                    "{}{}",
                    if change < 0 { '-' } else { '+' },
                    amount(change.unsigned_abs() as u64)
                ),
                format!("+-{}", amount(row.margin().round() as u64)),
                relative.unwrap_or_else(|| "new".into()),
                row.significance().to_string(),
                amount(a.period),
                amount(b.period),
            ]
        };
        let headings = ["Change", "+-", "Relative", "Verdict", "A", "B"]
            .map(|heading| (heading, Align::Right));
        let keys = sort_keys.iter().map(|&key| (heading(key), Align::Elastic));
        let mut table = Table::new(headings.into_iter().chain(keys));
        for row in rows {
            let keys = sort_keys.iter().map(|&key| number::or_missing(row.text(key), |text| text));
            table.row(figures(row).into_iter().chain(keys));
        }
        table.rule();
        table.row(figures(total).into_iter().chain(["total".into()]));
        table
    }

    pub fn write_text(&self, out: &mut impl Write, style: &Style) -> io::Result<()> {
        let [a, b] = [0, 1].map(|side| escape::terminal(&self.describe(side)).into_owned());
        writeln!(out, " A: {a}\n B: {b}\n")?;
        self.table().write(out, style.table_columns)?;
        writeln!(out, "\n {NOTE}")
    }

    pub fn json(&self) -> Value {
        let figures = |row: &Difference| {
            let [a, b] = row.weights.map(|it| json!({"samples": it.samples, "period": it.period}));
            let change = i64::try_from(row.change()).ok();
            json!({"a": a, "b": b, "change": change, "margin": row.margin(), "significant": row.is_significant(), "verdict": row.significance().as_str()})
        };
        let rows = self.comparison.rows.iter().map(|row| {
            let mut object = figures(row);
            self.comparison.keys.iter().for_each(|&key| object[name(key)] = row.text(key).into());
            object
        });
        let [a, b] = [0, 1].map(|side| {
            let profile = &self.comparison.sides[side];
            let started_at = profile.started_at.map(number::wall_time);
            json!({"file": profile.file, "started_at": started_at, "origin": profile.origin})
        });
        json!({
            "schema": SCHEMA, "a": a, "b": b, "event": self.comparison.event.name,
            "rows": Vec::from_iter(rows), "total": figures(&self.comparison.total), "warnings": self.warnings,
        })
    }

    pub fn records(&self) -> Records {
        const FIGURES: &str =
            "a_samples,b_samples,a_period,b_period,change,margin,significant,verdict";
        let Comparison { keys, rows, .. } = self.comparison;
        let mut records = Records::new(keys.iter().map(|&key| name(key)).chain(FIGURES.split(',')));
        for row in rows {
            records.push((
                Vec::from_iter(keys.iter().map(|&key| row.text(key))),
                row.weights.map(|it| it.samples),
                row.weights.map(|it| it.period),
                (i64::try_from(row.change()).ok(), row.margin().round(), row.is_significant()),
                row.significance().as_str(),
            ));
        }
        records
    }
}
