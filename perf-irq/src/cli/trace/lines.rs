//! One line for each invocation, as text, JSON or CSV.

use std::io::Write;

use perf_irq::internal::format::calls::{self, CallColumns, Text, Totals};
use perf_irq::{Incident, Invocation, Snapshot};

use super::listing::{Format, Listing};
use crate::output::{Output, escape};

pub(super) struct Lines {
    pub out: Output,
    pub format: Format,
    pub columns: CallColumns,
    pub wall_clock: bool,
}

impl Lines {
    pub fn with_headings(mut self) -> anyhow::Result<Self> {
        match self.format {
            Format::Json => {}
            Format::Csv => calls::records(&[], &self.columns).write_csv(&mut self.out)?,
            _ => {
                self.text().headings()?;
                self.out.flush()?;
            }
        }
        Ok(self)
    }

    fn text(&mut self) -> Text<'_, Output> {
        Text::new(&mut self.out, &self.columns, self.wall_clock)
    }
}

impl Listing for Lines {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        match self.format {
            Format::Json => calls.iter().try_for_each(|it| escape::json_line(&mut self.out, it))?,
            Format::Csv => calls::records(&calls, &self.columns).write_csv_rows(&mut self.out)?,
            _ => calls.iter().try_for_each(|call| self.text().call(call, ""))?,
        }
        Ok(self.out.flush()?)
    }

    /// CSV has no incidents: `--around` is refused with it.
    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        match self.format {
            Format::Json => escape::json_line(&mut self.out, &incident)?,
            _ => self.text().incident(&incident)?,
        }
        Ok(self.out.flush()?)
    }

    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()> {
        match self.format {
            Format::Json => calls::write_json_summary(&mut self.out, snapshot, totals)?,
            Format::Csv => {}
            _ => self.text().summary(snapshot, totals)?,
        }
        Ok(self.out.flush()?)
    }
}
