//! Every event that has a name on a machine.

use std::collections::HashSet;

use serde::Serialize;

use super::{EventParser, names, tracepoint};
use crate::system::tracefs;
use crate::{Error, OpenErrorKind, OpenOptions};

/// An event that a machine has a name for.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CatalogueEntry {
    /// What to pass to [`EventParser::parse`].
    pub name: String,
    /// Its other spellings.
    pub aliases: Vec<String>,
    /// `hardware`, `cache`, `software`, `tool`, `pmu`, `vendor` or `tracepoint`.
    pub kind: &'static str,
    /// The PMU of a `pmu` or `vendor` event.
    pub pmu: Option<String>,
    /// The terms that it stands for.
    pub terms: Option<String>,
    /// The unit of its scaled count.
    pub unit: Option<String>,
    /// What the vendor says it counts.
    pub description: Option<String>,
    /// Whether the vendor advises against it.
    pub deprecated: bool,
    /// Whether the machine has it; `None` if that can't be told.
    pub supported: Option<bool>,
}

impl CatalogueEntry {
    fn new(name: impl Into<String>, kind: &'static str) -> Self {
        Self { name: name.into(), kind, supported: Some(true), ..Self::default() }
    }
}

/// All named events but the tracepoints.
pub fn named_events(parser: &EventParser) -> Result<Vec<CatalogueEntry>, Error> {
    let spelled = |kind| {
        move |spellings: &[&str]| CatalogueEntry {
            aliases: spellings[1..].iter().map(|alias| (*alias).to_owned()).collect(),
            ..CatalogueEntry::new(spellings[0], kind)
        }
    };
    let mut entries = Vec::from(names::HARDWARE.map(spelled("hardware")));
    entries.extend(names::cache_names().map(|name| CatalogueEntry::new(name, "cache")));
    entries.extend(names::SOFTWARE.map(spelled("software")));
    for entry in &mut entries {
        entry.supported = opens(parser, &entry.name);
    }
    let tools = names::TOOLS.map(|(name, _)| name).into_iter().chain(names::constants());
    entries.extend(tools.map(|name| CatalogueEntry::new(name, "tool")));

    let mut seen = HashSet::new();
    for pmu in parser.pmus() {
        let owner = if pmu.is_core { &pmu.name } else { pmu.family() };
        for name in pmu.alias_names().iter().filter(|name| seen.insert((owner, *name))) {
            let Some(alias) = pmu.alias(name) else { continue };
            let open_terms = alias.terms.split(',').filter(|term| term.ends_with("=?"));
            let parameters: String = open_terms.flat_map(|term| [",", term]).collect();
            entries.push(CatalogueEntry {
                pmu: Some(owner.to_owned()),
                terms: Some(alias.terms),
                unit: alias.unit,
                ..CatalogueEntry::new(format!("{owner}/{name}{parameters}/"), "pmu")
            });
        }
    }

    let mut has_pmu = std::collections::HashMap::new();
    entries.extend(parser.table()?.events.iter().map(|event| {
        let present = || parser.pmus().iter().any(|pmu| event.is_on(pmu));
        CatalogueEntry {
            pmu: Some(event.unit.as_deref().unwrap_or("cpu").to_owned()),
            terms: Some(event.alias.terms.clone()),
            unit: event.alias.unit.clone(),
            description: Some(event.description.clone()).filter(|text| !text.is_empty()),
            deprecated: event.deprecated,
            supported: Some(*has_pmu.entry(&event.unit).or_insert_with(present)),
            ..CatalogueEntry::new(&event.name, "vendor")
        }
    }));
    Ok(entries)
}

/// Every tracepoint. This can fail by itself, since tracefs is for root alone.
pub fn tracepoints(parser: &EventParser) -> Result<Vec<CatalogueEntry>, Error> {
    let events = tracefs(parser.root())?.join("events");
    let mut entries = Vec::new();
    for system in tracepoint::directories(&events) {
        let dir = events.join(&system);
        let mut names = tracepoint::directories(&dir);
        names.retain(|name| system != "ftrace" || dir.join(name).join("id").exists());
        let entry = |name| CatalogueEntry::new(format!("{system}:{name}"), "tracepoint");
        entries.extend(names.iter().map(entry));
    }
    Ok(entries)
}

/// Only the kernel knows which of the generic events it can map to this CPU.
fn opens(parser: &EventParser, name: &str) -> Option<bool> {
    let list = parser.root().is_host().then(|| parser.parse(&format!("{name}:u")).ok())??;
    let event = list.events().next()?;
    let mut answer = Some(false);
    for instance in event.instances() {
        match OpenOptions::this_thread().open_instance(event, instance) {
            Ok(_) => return Some(true),
            Err(error) if error.kind() == OpenErrorKind::NotSupported => {}
            Err(_) => answer = None,
        }
    }
    answer
}
