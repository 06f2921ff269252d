//! How contexts, victims and causes are named. The results still need escaping.

use std::collections::HashSet;

use perf_core::data::EventContext;
use perf_irq::{Cause, Context, Count, CountState, Row, Victim};

use crate::output::number::MISSING;

/// The lines on which an action other than the first was seen.
pub struct SharedLines(HashSet<u32>);

impl SharedLines {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        Self(
            rows.into_iter().filter(|row| row.action > Some(0)).filter_map(|row| row.irq).collect(),
        )
    }

    /// `36`, `11:1`, `36 thread`, `vector` or `softirq`.
    pub fn label(&self, row: &Row) -> String {
        let line = match (row.irq, row.action) {
            (Some(irq), Some(action)) if self.0.contains(&irq) => format!("{irq}:{action}"),
            (Some(irq), _) => irq.to_string(),
            (None, _) => return row.context.to_string(),
        };
        if row.context == Context::Thread { line + " thread" } else { line }
    }
}

pub fn name(row: &Row) -> String {
    row.name.clone().unwrap_or_default()
}

/// It displays as `hardirq:8:rtc0`, as in a perf.data file.
pub fn context(row: &Row) -> EventContext {
    let (kind, name) = (row.context.to_string(), row.name.clone());
    EventContext { kind, irq: row.irq, action: row.action, name }
}

pub fn process(pid: Option<u32>, comm: Option<&str>) -> String {
    match (pid, comm) {
        (Some(0), _) => "idle".into(),
        (Some(pid), comm) => format!("{}/{pid}", comm.unwrap_or("?")),
        (None, comm) => comm.unwrap_or("?").into(),
    }
}

pub fn victim(row: &Row) -> String {
    let named = |victim: &Victim| process(victim.pid, victim.comm.as_deref());
    row.victim.as_ref().map_or(MISSING.into(), named)
}

pub fn cgroup(row: &Row) -> String {
    row.victim.as_ref().and_then(|victim| victim.cgroup.clone()).unwrap_or(MISSING.into())
}

/// The cgroup that a plain count is of, which perf puts after the event.
pub fn counted_cgroup(row: &Row) -> Option<&str> {
    row.victim.as_ref().filter(|_| row.context == Context::Unbound)?.cgroup.as_deref()
}

pub fn cause(row: &Row) -> String {
    match &row.cause {
        Some(Cause { irq: Some(irq), name, .. }) => {
            format!("{irq} {}", name.as_deref().unwrap_or("?"))
        }
        Some(Cause { name: Some(name), .. }) => name.clone(),
        Some(cause) => cause.context.to_string(),
        None => MISSING.into(),
    }
}

pub fn sender(row: &Row) -> String {
    let sender = row.cause.as_ref().and_then(|cause| cause.sender.as_ref());
    sender.map_or_else(String::new, |sender| {
        format!("{} CPU{}", process(sender.pid, sender.comm.as_deref()), sender.cpu)
    })
}

pub fn function(row: &Row) -> String {
    match (&row.function, &row.module) {
        (Some(function), Some(module)) => format!("{function} [{module}]"),
        (function, _) => function.clone().unwrap_or_default(),
    }
}

/// What stands in the place of a count that has no value.
pub fn missing(count: Option<&Count>) -> &'static str {
    match count.map(|count| count.state) {
        Some(CountState::NotSupported) => "<not supported>",
        _ => "<not counted>",
    }
}
