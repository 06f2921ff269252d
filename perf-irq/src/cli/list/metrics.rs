//! `perf-irq list metrics`.

use std::io::Write;

use perf_core::EventParser;
use perf_core::formula::Formulas;
use serde::Serialize;

use super::pattern::Pattern;
use super::section;
use crate::output::{Format, escape};

#[derive(Default, Serialize)]
struct Entry<'a> {
    name: String,
    /// `formula`, for `-e`, or `vendor`, for `-M`.
    kind: &'static str,
    groups: &'a [String],
    expression: Option<&'a str>,
    scale_unit: Option<&'a str>,
    description: String,
}

pub fn write(
    out: &mut impl Write,
    format: Format,
    parser: &EventParser,
    pattern: &Pattern,
) -> anyhow::Result<()> {
    let formulas = Formulas::new();
    let sets = formulas.sets().map(|(name, printed)| Entry {
        name: format!("formula-{name}"),
        kind: "formula",
        description: printed.join(", "),
        ..Entry::default()
    });
    let vendors = parser.metrics()?.iter().map(|metric| Entry {
        name: metric.name().to_owned(),
        kind: "vendor",
        groups: metric.groups(),
        expression: Some(metric.expression()),
        scale_unit: metric.scale_unit(),
        description: metric.description().to_owned(),
    });
    let is_wanted = |entry: &Entry<'_>| {
        let mut names = [&entry.name].into_iter().chain(entry.groups);
        pattern.is(entry.kind) || names.any(|name| pattern.matches(name))
    };
    let metrics: Vec<Entry<'_>> = sets.chain(vendors).filter(is_wanted).collect();
    match format {
        Format::Text => write_text(out, &metrics),
        Format::Json => {
            #[derive(Serialize)]
            struct Listing<'a> {
                metrics: Vec<Entry<'a>>,
            }
            Ok(escape::json_line(out, &Listing { metrics })?)
        }
        Format::Csv => write_csv(out, &metrics),
    }
}

fn write_text(out: &mut impl Write, metrics: &[Entry<'_>]) -> anyhow::Result<()> {
    let row = |metric: &Entry<'_>| match metric.groups {
        [] => (metric.name.clone(), metric.description.clone()),
        groups => (metric.name.clone(), format!("[{}]  {}", groups.join(", "), metric.description)),
    };
    for metrics in metrics.chunk_by(|a, b| a.kind == b.kind) {
        let heading = match metrics[0].kind {
            "formula" => "formula sets, for -e",
            _ => "vendor metrics and their [groups], for -M",
        };
        section::write(out, heading, metrics.iter().map(row).collect())?;
    }
    Ok(())
}

fn write_csv(out: &mut impl Write, metrics: &[Entry<'_>]) -> anyhow::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(["name", "kind", "groups", "expression", "scale_unit", "description"])?;
    for metric in metrics {
        let cells = [
            &metric.name,
            metric.kind,
            &metric.groups.join(";"),
            metric.expression.unwrap_or_default(),
            metric.scale_unit.unwrap_or_default(),
            &metric.description,
        ];
        csv.write_record(cells.map(|cell| escape::csv(cell).into_owned()))?;
    }
    Ok(csv.flush()?)
}
