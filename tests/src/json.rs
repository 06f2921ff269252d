//! Finds rows in a JSON report.

use serde_json::Value;

use crate::{Context, Result, bail};

/// Look-ups in the output of `--format json`. Their errors show the JSON.
pub trait Rows {
    /// The `rows` array.
    fn rows(&self) -> Result<&[Value]>;

    /// The only row with this `context` and `name`.
    fn row(&self, context: &str, name: &str) -> Result<&Value>;

    /// The whole number at a path of keys, such as `["events", "cs", "value"]`.
    fn number(&self, path: &[&str]) -> Result<u64>;
}

impl Rows for Value {
    fn rows(&self) -> Result<&[Value]> {
        Ok(self["rows"].as_array().with_context(|| format!("no rows in {self}"))?)
    }

    fn row(&self, context: &str, name: &str) -> Result<&Value> {
        let matches = |row: &&Value| row["context"] == context && row["name"] == name;
        match self.rows()?.iter().filter(matches).collect::<Vec<_>>()[..] {
            [row] => Ok(row),
            ref rows => bail!("expected one {context} row {name}, found {} in {self}", rows.len()),
        }
    }

    fn number(&self, path: &[&str]) -> Result<u64> {
        let value = path.iter().fold(self, |value, key| &value[key]);
        value.as_u64().with_context(|| format!("no whole number at {path:?} in {self}"))
    }
}
