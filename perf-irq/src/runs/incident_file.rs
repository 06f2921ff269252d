//! Reads stored incidents back.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;

use super::incident_dir::is_incident;
use crate::model::{CallColumns, SCHEMA};
use crate::{Error, Incident, Invocation, Provenance, Switch};

/// An incident takes at most some 20 MB, and a directory of them 64 MiB by default.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Stored {
    #[serde(default, with = "humantime_serde")]
    at: Option<SystemTime>,
    #[serde(default)]
    origin: Provenance,
    call: Invocation,
    start_ns: u64,
    end_ns: u64,
    incomplete: bool,
    events: Vec<String>,
    calls: Vec<Invocation>,
    switches: Vec<Switch>,
}

impl Incident {
    /// Reads a file of an [`IncidentDir`](crate::IncidentDir), all the files of one in order, or the
    /// output of `perf-irq trace --around TIME --format json`. It fails if there is no incident.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let (path, mut incidents) = (path.as_ref(), Vec::new());
        let failed = |path: &Path, why: &dyn std::fmt::Display| {
            Error::usage(format!("cannot read incidents from {}: {why}", path.display()))
        };
        for file in files(path).map_err(|error| failed(path, &error))? {
            let bytes = read(&file).map_err(|error| failed(&file, &error).with_source(error))?;
            incidents.extend(parse(&bytes).map_err(|why| failed(&file, &why))?);
        }
        if incidents.is_empty() {
            let why = "it has none; they come from `perf-irq serve --incidents`, and from `perf-irq trace --around TIME --format json`";
            return Err(failed(path, &why));
        }
        Ok(incidents)
    }
}

fn files(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = std::fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
    let ours = entries.iter().filter(|entry| is_incident(&entry.file_name().to_string_lossy()));
    let mut files: Vec<_> = ours.map(|entry| entry.path()).collect();
    files.sort();
    Ok(files)
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(file)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == MAX_BYTES {
        return Err(std::io::Error::other("it has 1 GiB or more; split it by lines"));
    }
    Ok(bytes)
}

fn parse(bytes: &[u8]) -> Result<Vec<Incident>, String> {
    match bytes {
        [0x1f, 0x8b, ..] => return Err("it is compressed; run gunzip on it".into()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err("it is UTF-16; save it as UTF-8".into()),
        _ => {}
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let mut incidents = Vec::new();
    for value in serde_json::Deserializer::from_slice(bytes).into_iter::<Value>() {
        let value = value.map_err(|error| match error.is_eof() {
            true => format!("it is cut short at line {}", error.line()),
            false => format!("it is not JSON: {error}"),
        })?;
        // `jq -s` makes a list of the lines.
        let objects = if let Value::Array(all) = value { all } else { vec![value] };
        for object in objects.into_iter().filter(|object| object["type"] == "incident") {
            if object["schema"].as_u64() > Some(SCHEMA.into()) {
                return Err("a later perf-irq wrote it; update this one".into());
            }
            let stored = Stored::deserialize(object);
            incidents
                .push(stored.map_err(|error| format!("an incident is damaged: {error}"))?.into());
        }
    }
    Ok(incidents)
}

impl From<Stored> for Incident {
    fn from(stored: Stored) -> Self {
        let Stored {
            at,
            origin,
            mut call,
            start_ns,
            end_ns,
            incomplete,
            events,
            mut calls,
            switches,
        } = stored;
        let (latency, longest_part) = (call.latency_ns.is_some(), call.longest_part.is_some());
        let columns = Arc::new(CallColumns { events: events.clone(), latency, longest_part });
        calls.iter_mut().chain([&mut call]).for_each(|call| call.columns = Some(columns.clone()));
        Self {
            at,
            origin,
            call,
            start_ns,
            end_ns,
            incomplete,
            events,
            calls,
            switches,
            replaces: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::Task;

    fn json() -> String {
        let call = Invocation { time_ns: 7, events: vec![Some(3)], ..Invocation::default() };
        let next = Task { pid: Some(5), comm: "a\"b".into(), ..Task::default() };
        let switches = vec![Switch { next, ..Switch::default() }];
        let (events, calls) = (vec!["cycles".into()], vec![call.clone()]);
        serde_json::to_string(&Incident { call, calls, events, switches, ..Incident::default() })
            .unwrap()
    }

    #[test]
    fn an_incident_reads_back_however_it_was_saved() {
        let json = json();
        let pretty = format!("{:#}", json.parse::<Value>().unwrap()).replace('\n', "\r\n");
        let with_summary = format!("{json}\n{{\"type\":\"summary\"}}\n");
        for text in [&json, &pretty, &with_summary, &format!("\u{feff}[{json}]")] {
            let [incident] = &parse(text.as_bytes()).unwrap()[..] else { panic!("{text}") };
            assert_eq!(serde_json::to_string(incident).unwrap(), json);
        }
        let why = |text: &str| parse(text.as_bytes()).unwrap_err();
        assert!(why(&json[..50]).contains("cut short") && why("At 12:00").contains("not JSON"));
        assert!(why(&json.replace("\"calls\"", "\"c\"")).contains("`calls`"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

        #[test]
        fn damage_gives_incidents_that_print_or_a_reason(edits in prop::collection::vec((any::<prop::sample::Index>(), b'0'..=b'9'), 1..4)) {
            let mut bytes = json().into_bytes();
            for (at, digit) in edits {
                *at.get_mut(&mut bytes) = digit;
            }
            match parse(&bytes) {
                Ok(incidents) => prop_assert!(incidents.iter().all(|it| it.to_string().contains("took"))),
                Err(why) => prop_assert!(!why.is_empty()),
            }
        }
    }
}
