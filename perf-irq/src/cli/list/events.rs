//! `perf-irq list events`.

use std::collections::BTreeMap;
use std::io::Write;

use perf_core::EventParser;
use perf_core::internal::{CatalogueEntry, named_events, tracepoints};

use super::pattern::Pattern;
use super::section::write_section;
use crate::exit;
use crate::output::{Format, Records, escape};

pub fn write(
    out: &mut impl Write,
    format: Format,
    parser: &EventParser,
    pattern: &Pattern,
) -> anyhow::Result<()> {
    let mut events = named_events(parser)?;
    match tracepoints(parser) {
        Ok(tracepoints) => events.extend(tracepoints),
        Err(error) if parser.root().is_host() => exit::say("note", error),
        // A captured tree seldom has them.
        Err(_) => {}
    }
    events.retain(|event| {
        let mut names = [&event.name].into_iter().chain(&event.aliases).chain(&event.pmu);
        pattern.is(event.kind) || names.any(|name| pattern.matches(name))
    });
    match format {
        Format::Text => write_text(out, &events),
        Format::Json => Ok(escape::json_line(out, &BTreeMap::from([("events", events)]))?),
        Format::Csv => Ok(records(&events).write_csv(out)?),
    }
}

fn write_text(out: &mut impl Write, events: &[CatalogueEntry]) -> anyhow::Result<()> {
    for events in events.chunk_by(|a, b| a.kind == b.kind) {
        let heading = format!("{} events", events[0].kind.replace("pmu", "PMU"));
        let rows = events.iter().map(|event| (event.name.clone(), remark(event)));
        write_section(out, &heading, rows.collect())?;
    }
    Ok(())
}

fn remark(event: &CatalogueEntry) -> String {
    let parts = [
        (event.supported == Some(false)).then(|| "<not supported>".to_owned()),
        event.deprecated.then(|| "<deprecated>".to_owned()),
        (!event.aliases.is_empty()).then(|| format!("or {}", event.aliases.join(", "))),
        event.description.clone().or_else(|| event.terms.clone()),
        event.unit.as_ref().map(|unit| format!("in {unit}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
}

fn records(events: &[CatalogueEntry]) -> Records {
    const COLUMNS: &str = "name,aliases,kind,pmu,terms,unit,description,deprecated,supported";
    let rows = events.iter().map(|it| {
        let names = (&it.name, it.aliases.join(" "), it.kind, &it.pmu);
        (names, &it.terms, &it.unit, &it.description, it.deprecated, it.supported)
    });
    Records::new(COLUMNS.split(',')).with(rows)
}
