//! A snapshot as flat rows, for a data frame. A column's name is its path in JSON: `victim.pid`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Records;
use crate::model::Figure;
use crate::{Row, Snapshot, Split};

/// The columns that say which context a row or a call is.
pub(super) const CONTEXT_COLUMNS: [&str; 5] = ["context", "irq", "action", "name", "cpu"];

/// What follows an event's name in each of its columns.
const EVENT_SUFFIXES: [&str; 3] = ["", ".state", ".coverage"];

/// The rows of a snapshot, and the name of each event's column.
pub fn rows(snapshot: &Snapshot, by: &[Split], latency: bool) -> (Records, Vec<String>) {
    let mut paths = Vec::from(CONTEXT_COLUMNS);
    paths.extend(Figure::ALL.iter().map(|figure| figure.name));
    paths.push("within_noise");
    paths.extend(Figure::asked_for(&[], latency).map(|figure| figure.name));
    paths.extend(Split::paths(by));
    paths.extend(Figure::asked_for(by, false).map(|figure| figure.name));

    let events = event_columns(snapshot.events.iter().map(|event| event.name.as_str()), &paths);
    let mut columns: Vec<String> = paths.iter().map(ToString::to_string).collect();
    for (event, name) in events.iter().enumerate() {
        columns.extend(EVENT_SUFFIXES.map(|suffix| format!("{name}{suffix}")));
        if snapshot.is_on_some_cpus(event) {
            columns.push(format!("{name}.calls"));
        }
    }
    let rows = snapshot.rows.iter().map(|row| (values(row, &paths), counts(snapshot, row)));
    (Records::new(columns).with(rows), events)
}

fn values(row: &Row, paths: &[&str]) -> Vec<Value> {
    let mut fields = json!(row);
    fields["is_part"] = row.is_part().into();
    let value = |path: &&str| match Figure::named(path) {
        Some(figure) => figure.of(row).into(),
        None => at_path(&fields, path),
    };
    paths.iter().map(value).collect()
}

fn counts(snapshot: &Snapshot, row: &Row) -> Vec<Value> {
    let mut values = Vec::new();
    for event in 0..snapshot.events.len() {
        let count = row.events.get(event).cloned().unwrap_or_default();
        values.push(json!([count.value, count.state, count.coverage]));
        if snapshot.is_on_some_cpus(event) {
            values.push(count.value.and(row.where_counted(&[event]).calls).into());
        }
    }
    values
}

/// The value at a path such as `victim.pid`, or null.
pub(super) fn at_path(object: &Value, path: &str) -> Value {
    path.split('.').fold(object, |value, key| &value[key]).clone()
}

/// A column for each event. One that comes twice, or has `name=calls`, gets `#2` so that it does
/// not overwrite another column.
pub(super) fn event_columns<'a>(
    names: impl IntoIterator<Item = &'a str>,
    others: &[&str],
) -> Vec<String> {
    let mut taken: HashSet<String> = others.iter().map(ToString::to_string).collect();
    let with_suffixes = |column: &str| EVENT_SUFFIXES.map(|suffix| format!("{column}{suffix}"));
    let mut columns = Vec::new();
    for name in names {
        let (mut column, mut copies) = (name.to_owned(), 1);
        while with_suffixes(&column).iter().any(|it| taken.contains(it)) {
            copies += 1;
            column = format!("{name}#{copies}");
        }
        taken.extend(with_suffixes(&column));
        columns.push(column);
    }
    columns
}
