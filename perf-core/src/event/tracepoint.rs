//! Tracepoints, as tracefs lists them.

use std::path::{Path, PathBuf};

use globset::Glob;

use super::mistake::{Mistake, quoted};
use super::{EventClass, Instance};
use crate::system::{file_names, read_trimmed, tracefs};
use crate::{Attr, Error, Event, Root};

pub(super) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// A test for names that match `pattern`.
pub(super) fn matcher(pattern: &str) -> Result<impl Fn(&str) -> bool, Mistake<'_>> {
    const LONGEST: usize = 256;
    if pattern.len() > LONGEST {
        return Err(Mistake::at(
            pattern,
            format_args!("a pattern has at most {LONGEST} characters"),
        ));
    }
    let glob = Glob::new(pattern).map_err(|error| Mistake::at(pattern, error.kind()))?;
    let glob = glob.compile_matcher();
    Ok(move |name: &str| glob.is_match(name))
}

/// The tracepoints that `system:name` means; either part may be a glob.
pub(super) fn matching<'a>(
    root: &Root,
    system: &'a str,
    name: &'a str,
) -> Result<Vec<Event>, Mistake<'a>> {
    let events = tracefs(root).map_err(|error| Mistake::caused_by(system, &error))?.join("events");
    let systems = entries(&events, system)?;
    if systems.is_empty() {
        let message = format!("no event or tracepoint system is called {}", quoted(system));
        let known = directories(&events).into_iter().chain(super::names::all());
        return Err(Mistake::at(system, message).suggesting(known, SEE_THE_LIST));
    }
    let mut found = Vec::new();
    for system_name in &systems {
        for event_name in entries(&events.join(system_name), name)? {
            let dir = events.join(system_name).join(&event_name);
            let event = read(format!("{system_name}:{event_name}"), dir);
            found.extend(event.map_err(|error| Mistake::caused_by(name, &error))?);
        }
    }
    if found.is_empty() {
        let known = systems.iter().flat_map(|system| directories(&events.join(system)));
        let message = format!("no tracepoint of {} is called {}", quoted(system), quoted(name));
        return Err(Mistake::at(name, message).suggesting(known, SEE_THE_LIST));
    }
    Ok(found)
}

pub(super) const SEE_THE_LIST: &str = "`perf-irq list events` shows what there is";

/// `None` for ftrace's own records, which have no id.
fn read(name: String, dir: PathBuf) -> Result<Option<Event>, Error> {
    let path = dir.join("id");
    let id = match read_trimmed(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        result => result.map_err(|error| Error::reading(&path, error))?,
    };
    let id = id.parse().map_err(|_| Error::machine(format!("{} is no number", path.display())))?;
    let attr = Attr::new(Attr::TYPE_TRACEPOINT, id);
    let instance = Instance { pmu: "tracepoint".into(), attr, cpus: None };
    let tracepoint = Some((name, dir));
    Ok(Some(Event { tracepoint, ..Event::new(EventClass::Occurrence, vec![instance]) }))
}

fn entries<'a>(dir: &Path, pattern: &'a str) -> Result<Vec<String>, Mistake<'a>> {
    if !is_glob(pattern) {
        let exists = !pattern.starts_with('.') && dir.join(pattern).is_dir();
        return Ok(exists.then(|| pattern.to_owned()).into_iter().collect());
    }
    let matches = matcher(pattern)?;
    Ok(directories(dir).into_iter().filter(|name| matches(name)).collect())
}

pub(super) fn directories(dir: &Path) -> Vec<String> {
    let mut names = file_names(dir);
    // These are the only files among the systems and their events; a stat of each entry is slow.
    let files = ["enable", "filter", "header_event", "header_page"];
    names.retain(|name| !files.contains(&name.as_str()));
    names
}

/// The fields that a filter can test.
pub(super) fn fields(dir: &Path) -> Vec<String> {
    let format = read_trimmed(&dir.join("format")).unwrap_or_default();
    let names = format.lines().filter_map(|line| {
        let declaration = line.trim().strip_prefix("field:")?.split(';').next()?;
        declaration.rsplit(' ').next()?.split('[').next()
    });
    let is_own = |name: &&str| *name == "common_pid" || !name.starts_with("common_");
    names.filter(is_own).map(str::to_owned).collect()
}
