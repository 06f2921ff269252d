//! The columns of single calls, in CSV and in Python.

use serde_json::{Value, json};

use super::{CallColumns, counts};
use crate::Invocation;
use crate::format::{Records, flat, number};

/// A column: its name in CSV, its name in Python, and its value.
type Column = (&'static str, &'static str, fn(&Invocation) -> Value);

/// The columns before the events.
const LEADING: &[Column] = &[
    ("start_ns", "start_ns", |call| json!(call.start_ns)),
    ("end_ns", "end_ns", |call| json!(call.end_ns)),
    ("cpu", "cpu", |call| json!(call.cpu)),
    ("context", "context", |call| json!(call.context)),
    ("irq", "irq", |call| json!(call.irq)),
    ("action", "action", |call| json!(call.action)),
    ("name", "name", |call| json!(call.name)),
    ("time_ns", "time_ns", |call| json!(call.time_ns)),
    ("raw_time_ns", "raw_time_ns", |call| json!(call.raw_time_ns)),
    ("latency_ns", "latency_ns", |call| json!(call.latency_ns)),
    ("victim_pid", "victim.pid", |call| json!(call.victim.pid)),
    ("victim_comm", "victim.comm", |call| json!(call.victim.comm)),
];

const LONGEST_PART: &[Column] = &[
    ("part_function", "longest_part.function", |call| of_part(call, "function")),
    ("part_module", "longest_part.module", |call| of_part(call, "module")),
    ("part_device", "longest_part.device.name", |call| of_part(call, "device.name")),
    ("part_queue", "longest_part.device.queue", |call| of_part(call, "device.queue")),
    ("part_netns", "longest_part.device.netns", |call| of_part(call, "device.netns")),
    ("part_time_ns", "longest_part.time_ns", |call| of_part(call, "time_ns")),
];

/// New columns go at the end of these, so that no column of a CSV file moves.
const TRAILING: &[Column] = &[
    ("at", "at", |call| json!(call.at.map(number::wall_time))),
    ("steal_ns", "steal_ns", |call| json!(call.steal_ns)),
];

fn of_part(call: &Invocation, path: &str) -> Value {
    flat::at_path(&json!(call.longest_part), path)
}

fn part_columns(columns: &CallColumns) -> &'static [Column] {
    if columns.longest_part { LONGEST_PART } else { &[] }
}

fn values(call: &Invocation, columns: &[Column]) -> Vec<Value> {
    columns.iter().map(|(.., value)| value(call)).collect()
}

fn event_values(call: &Invocation, columns: &CallColumns) -> Vec<Option<u64>> {
    counts(call, columns).map(|(_, count)| count).collect()
}

/// The records of `--format csv`.
pub fn records(calls: &[Invocation], columns: &CallColumns) -> Records {
    let last = [part_columns(columns), TRAILING].concat();
    let name = |column: &Column| column.0.to_owned();
    let names = LEADING.iter().map(name).chain(columns.events.clone()).chain(last.iter().map(name));
    let row = |call| (values(call, LEADING), event_values(call, columns), values(call, &last));
    Records::new(names).with(calls.iter().map(row))
}

/// The rows of the Python module. They start with the context, as a snapshot's do.
pub fn flat_rows(calls: &[Invocation], columns: &CallColumns) -> Records {
    let mut own = [LEADING, TRAILING, part_columns(columns)].concat();
    let place = |name| flat::CONTEXT_COLUMNS.iter().position(|it| *it == name);
    own.sort_by_key(|column| place(column.1).unwrap_or(usize::MAX));
    let names = Vec::from_iter(own.iter().map(|column| column.1));
    let events = flat::event_columns(columns.events.iter().map(String::as_str), &names);
    let row = |call| (values(call, &own), event_values(call, columns));
    Records::new(names.into_iter().map(String::from).chain(events)).with(calls.iter().map(row))
}
