//! Rows of values under named columns, and the one CSV writer.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::escape;

/// It has its columns even when it has no row.
#[derive(Serialize)]
pub struct Records {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

impl Records {
    pub fn new(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// Adds a row from a tuple or a list, with one value for each column. Nested ones are flattened.
    pub fn push(&mut self, row: impl Serialize) {
        let mut values = Vec::with_capacity(self.columns.len());
        flatten(serde_json::json!(row), &mut values);
        debug_assert_eq!(values.len(), self.columns.len(), "{:?}", self.columns);
        self.rows.push(values);
    }

    /// [`push`](Self::push) for each of `rows`.
    pub fn with(mut self, rows: impl IntoIterator<Item = impl Serialize>) -> Self {
        for row in rows {
            self.push(row);
        }
        self
    }

    /// Writes the header and the rows. Text is escaped here, and a null is an empty cell.
    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        write_cells(out, [self.columns.iter().map(|name| escape::csv(name).into_owned())])?;
        self.write_csv_rows(out)
    }

    pub fn write_csv_rows(&self, out: &mut impl Write) -> io::Result<()> {
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => escape::csv(text).into_owned(),
            other => other.to_string(),
        };
        write_cells(out, self.rows.iter().map(|row| row.iter().map(cell)))
    }
}

fn flatten(value: Value, values: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.into_iter().for_each(|item| flatten(item, values)),
        single => values.push(single),
    }
}

/// Quotes cells that have been escaped already.
pub(super) fn write_cells(
    out: &mut impl Write,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> io::Result<()> {
    // The csv crate would hide the kind of an error from `out`, such as a closed pipe.
    let mut csv = csv::Writer::from_writer(Vec::new());
    for row in rows {
        csv.write_record(row)?;
    }
    out.write_all(&csv.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
