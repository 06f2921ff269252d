//! Runs perf-irq around a load, and picks its report apart.

use std::sync::Mutex;

use perf_irq_tests::{Cmd, Context, Result, Rows, Run, bail, ensure, perf_irq};
use serde_json::Value;

use crate::machine::Guest;
use crate::module::Action;

pub const INSTRUCTIONS: &str = "instructions:k";

static LAST_RUN: Mutex<String> = Mutex::new(String::new());

/// The last run that went through [`noted`], for a failure's message.
pub fn last_run() -> String {
    std::mem::take(&mut LAST_RUN.lock().expect("nothing panics while holding this"))
}

pub fn noted(run: Run) -> Run {
    let shown: String = run.to_string().chars().take(4000).collect();
    *LAST_RUN.lock().expect("nothing panics while holding this") = format!("last run: {shown}");
    run
}

/// `perf-irq stat OPTIONS` around `load`.
pub fn stat(options: impl AsRef<str>, load: impl FnOnce() -> Result) -> Result<Value> {
    report(perf_irq("stat --format json").words(options.as_ref()), load)
}

pub fn report(command: Cmd, load: impl FnOnce() -> Result) -> Result<Value> {
    noted(command.around(load)?.ok()?).json()
}

/// Prints a measured figure beside the test's name.
pub fn figure(text: String) {
    print!("({text}) ");
}

/// Fails unless `value` is within `share` of `truth`.
pub fn close(what: &str, value: f64, truth: f64, share: f64) -> Result {
    let percent = share * 100.0;
    ensure!((value - truth).abs() <= truth * share, "{what} is {value}, not {truth} ± {percent}%");
    Ok(())
}

/// Fails unless `value` is within `slack` of `truth`.
pub fn near(what: &str, value: f64, truth: f64, slack: f64) -> Result {
    ensure!((value - truth).abs() <= slack, "{what} is {value}, not {truth} ± {slack}");
    Ok(())
}

pub trait Report {
    /// The rows of one context of one action. There are several if they are split.
    fn rows_of(&self, context: &str, action: &Action) -> Result<Vec<&Value>>;

    /// The only such row.
    fn of(&self, context: &str, action: &Action) -> Result<&Value> {
        match self.rows_of(context, action)?[..] {
            [row] => Ok(row),
            ref rows => bail!("{} {context} rows for {}", rows.len(), action.name),
        }
    }

    /// The only row whose `key` is `value`, such as the one whose `function` is `lab_poll`.
    fn row_with(&self, key: &str, value: &str) -> Result<&Value>;

    /// The sum of a figure, such as `/work/count`, over the rows that are `wanted`.
    fn sum(&self, figure: &str, wanted: impl Fn(&Value) -> bool) -> Result<u64>;

    /// The sum of the `dropped` counters.
    fn dropped(&self) -> Result<u64>;

    /// How many parts a count may lack: those that the run says it missed, on a kernel that
    /// preempts our programs. On any other, none.
    fn excused_misses(&self) -> Result<u64>;
}

impl Report for Value {
    fn rows_of(&self, context: &str, action: &Action) -> Result<Vec<&Value>> {
        let matches = |row: &&Value| {
            row["context"] == context
                && row["irq"] == action.irq
                && row["action"] == action.index
                && row["name"] == *action.name
        };
        Ok(self.rows()?.iter().filter(matches).collect())
    }

    fn row_with(&self, key: &str, value: &str) -> Result<&Value> {
        match self.rows()?.iter().filter(|row| row[key] == value).collect::<Vec<_>>()[..] {
            [row] => Ok(row),
            ref rows => bail!("{} rows have the {key} {value}: {rows:?}", rows.len()),
        }
    }

    fn sum(&self, figure: &str, wanted: impl Fn(&Value) -> bool) -> Result<u64> {
        let number = |row: &Value| {
            row.pointer(figure)
                .and_then(Value::as_u64)
                .with_context(|| format!("no {figure} in {row}"))
        };
        self.rows()?.iter().filter(|row| wanted(row)).map(number).sum()
    }

    fn dropped(&self) -> Result<u64> {
        let Some(counters) = self["dropped"].as_object() else { bail!("no drop counters") };
        counters.keys().map(|name| self.number(&["dropped", name])).sum()
    }

    fn excused_misses(&self) -> Result<u64> {
        let missed = self.number(&["dropped", "missed_parts"])?;
        Ok(if Guest::this().preempts_programs() { missed } else { 0 })
    }
}

pub trait Row {
    fn calls(&self) -> Result<u64>;

    /// An event's value.
    fn count(&self, event: &str) -> Result<u64>;

    fn per_call(&self, event: &str) -> Result<f64> {
        Ok(self.count(event)? as f64 / self.calls()? as f64)
    }
}

impl Row for Value {
    fn calls(&self) -> Result<u64> {
        self.number(&["calls"])
    }

    fn count(&self, event: &str) -> Result<u64> {
        self.number(&["events", event, "value"])
    }
}
