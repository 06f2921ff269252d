//! `perf-irq list metrics`.

use std::collections::BTreeMap;
use std::io::Write;

use perf_core::EventParser;
use perf_core::formula::Formulas;
use serde::Serialize;

use super::pattern::Pattern;
use super::section::write_section;
use crate::output::{Format, Records, escape};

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
        Format::Json => Ok(escape::json_line(out, &BTreeMap::from([("metrics", metrics)]))?),
        Format::Csv => Ok(records(&metrics).write_csv(out)?),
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
        write_section(out, heading, metrics.iter().map(row).collect())?;
    }
    Ok(())
}

fn records(metrics: &[Entry<'_>]) -> Records {
    const COLUMNS: &str = "name,kind,groups,expression,scale_unit,description";
    let rows = metrics.iter().map(|it| {
        (&it.name, it.kind, it.groups.join(";"), it.expression, it.scale_unit, &it.description)
    });
    Records::new(COLUMNS.split(',')).with(rows)
}
