//! The comparison of two profiles, as `diff` prints it.

use std::fmt;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::flat::at_path;
use super::sort_keys::{heading, name};
use super::{Align, Records, Style, Table, display, escape, number};
use crate::model::SCHEMA;
use crate::profile::{Comparison, Difference, Event, Key, Layer};
use crate::{Significance, Warning};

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
    /// The same profiles by layer, to be shown first.
    pub layers: Option<&'a Comparison>,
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
        Self { comparison, layers: None, warnings }
    }

    pub fn describe(&self, side: usize) -> String {
        let Comparison { sides, total, event, .. } = self.comparison;
        let file = sides[side].file.as_ref().map(|file| format!("{file}, ")).unwrap_or_default();
        let packets = sides[side].packets.map(|it| format!(", {} packets", number::count(it)));
        let samples = number::count(total.weights[side].samples);
        format!("{file}{samples} samples of {}{}", event.name, packets.unwrap_or_default())
    }

    /// For each layer that changed beyond spread, a line such as `netfilter +2.10us a packet`.
    pub fn findings(&self) -> Vec<String> {
        let own = Some(self.comparison).filter(|it| it.keys == [Key::Layer]);
        let Some(Comparison { event, rows, .. }) = self.layers.or(own) else { return Vec::new() };
        let finding = |row: &Difference| {
            let each = row.per_packet.filter(|it| it.significance == Significance::BeyondSpread)?;
            let unit = if event.is_clock { String::new() } else { format!(" {}", event.name) };
            let change = signed(each.change, for_each(event));
            let layer = row.origin.layer.filter(|layer| *layer != Layer::Other)?;
            Some(format!("{layer} {change}{unit} a packet"))
        };
        rows.iter().filter_map(finding).collect()
    }

    pub fn table(&self) -> Table {
        Self::table_of(self.comparison)
    }

    pub fn layer_table(&self) -> Option<Table> {
        self.layers.map(Self::table_of)
    }

    /// Its figures are for each packet, if both profiles counted those.
    fn table_of(comparison: &Comparison) -> Table {
        let Comparison { event, total, rows, keys: sort_keys, .. } = comparison;
        let (headings, amount): (_, fn(f64) -> String) = match total.per_packet {
            Some(_) => (["Change/packet", "A/packet", "B/packet"], for_each(event)),
            None if event.is_clock => (["Change", "A", "B"], |ns| number::time(ns.round() as u64)),
            None => (["Change", "A", "B"], |events| number::count(events.round() as u64)),
        };
        let figures = |row: &Difference| {
            let ([a, b], change, margin, significance) = match row.per_packet {
                Some(each) => (each.periods, each.change, each.margin, each.significance),
                None => {
                    let periods = row.weights.map(|it| it.period as f64);
                    (periods, row.change() as f64, row.margin(), row.significance())
                }
            };
            [
                signed(change, amount),
                format!("+-{}", amount(margin)),
                if a > 0.0 { number::change(change / a) } else { "new".into() },
                significance.to_string(),
                amount(a),
                amount(b),
            ]
        };
        let headings = [headings[0], "+-", "Relative", "Verdict", headings[1], headings[2]]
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
        let findings = self.findings();
        if !findings.is_empty() {
            writeln!(out, " {}\n", escape::terminal(&findings.join(", ")))?;
        }
        if let Some(layers) = self.layer_table() {
            layers.write(out, style.table_columns)?;
            writeln!(out)?;
        }
        self.table().write(out, style.table_columns)?;
        writeln!(out, "\n {NOTE}")
    }

    pub fn json(&self) -> Value {
        let figures = |row: &Difference| {
            let [a, b] = row.weights.map(|it| json!({"samples": it.samples, "period": it.period}));
            let change = i64::try_from(row.change()).ok();
            json!({"a": a, "b": b, "change": change, "margin": row.margin(), "significant": row.is_significant(), "verdict": row.significance().as_str(), "per_packet": per_packet(row)})
        };
        let rows = self.comparison.rows.iter().map(|row| {
            let mut object = figures(row);
            self.comparison.keys.iter().for_each(|&key| object[name(key)] = row.text(key).into());
            object
        });
        let [a, b] = [0, 1].map(|side| {
            let profile = &self.comparison.sides[side];
            let started_at = profile.started_at.map(number::wall_time);
            json!({"file": profile.file, "started_at": started_at, "origin": profile.origin, "packets": profile.packets})
        });
        json!({
            "schema": SCHEMA, "a": a, "b": b, "event": self.comparison.event.name,
            "rows": Vec::from_iter(rows), "total": figures(&self.comparison.total), "warnings": self.warnings,
        })
    }

    pub fn records(&self) -> Records {
        const FIGURES: &str =
            "a_samples,b_samples,a_period,b_period,change,margin,significant,verdict";
        let Comparison { keys, rows, total, .. } = self.comparison;
        let for_packets = PACKET_COLUMNS.into_iter().filter(|_| total.per_packet.is_some());
        let columns = keys.iter().map(|&key| name(key)).chain(FIGURES.split(','));
        let mut records = Records::new(columns.chain(for_packets));
        for row in rows {
            records.push((
                Vec::from_iter(keys.iter().map(|&key| row.text(key))),
                row.weights.map(|it| it.samples),
                row.weights.map(|it| it.period),
                (i64::try_from(row.change()).ok(), row.margin().round(), row.is_significant()),
                row.significance().as_str(),
                Vec::from_iter(packet_columns(row).map(|(_, value)| value)),
            ));
        }
        records
    }
}

/// Each is a path in JSON.
const PACKET_COLUMNS: [&str; 5] = [
    "per_packet.a",
    "per_packet.b",
    "per_packet.change",
    "per_packet.margin",
    "per_packet.verdict",
];

fn per_packet(row: &Difference) -> Option<Value> {
    let each = row.per_packet?;
    let ([a, b], verdict) = (each.periods, each.significance.as_str());
    Some(json!({"a": a, "b": b, "change": each.change, "margin": each.margin, "verdict": verdict}))
}

/// A row's figures for each packet as columns, or none if packets were not counted.
pub fn packet_columns(row: &Difference) -> impl Iterator<Item = (&'static str, Value)> + use<> {
    let object = per_packet(row).map(|each| json!({"per_packet": each}));
    PACKET_COLUMNS.into_iter().filter_map(move |path| Some((path, at_path(object.as_ref()?, path))))
}

/// How a period for one packet is written.
fn for_each(event: &Event) -> fn(f64) -> String {
    if !event.is_clock {
        return number::compact;
    }
    |ns| match ns {
        _ if ns > 0.0 && ns < 9.95 => format!("{ns:.1}ns"),
        _ => number::time(ns.round() as u64),
    }
}

fn signed(change: f64, amount: fn(f64) -> String) -> String {
    format!("{}{}", if change < 0.0 { '-' } else { '+' }, amount(change.abs()))
}
