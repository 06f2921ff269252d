//! One line for each invocation, as text, JSON or CSV.

use std::io::Write;

use perf_irq::internal::format::calls::{self, CallColumns, Totals};
use perf_irq::{Incident, Invocation, Snapshot};

use super::listing::Listing;
use crate::output::{Output, escape};

pub struct Text {
    out: Output,
    columns: CallColumns,
    wall_clock: bool,
}

impl Text {
    pub fn new(out: Output, columns: CallColumns, wall_clock: bool) -> anyhow::Result<Self> {
        let mut text = Self { out, columns, wall_clock };
        text.write(|text| text.headings())?;
        Ok(text)
    }

    fn write(
        &mut self,
        write: impl FnOnce(&mut calls::Text<'_, Output>) -> std::io::Result<()>,
    ) -> anyhow::Result<()> {
        write(&mut calls::Text::new(&mut self.out, &self.columns, self.wall_clock))?;
        Ok(self.out.flush()?)
    }
}

impl Listing for Text {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        self.write(|text| calls.iter().try_for_each(|call| text.call(call, "")))
    }

    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        self.write(|text| text.incident(&incident))
    }

    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()> {
        self.write(|text| text.summary(snapshot, totals))
    }
}

pub struct Json(pub Output);

impl Listing for Json {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        for call in &calls {
            escape::json_line(&mut self.0, call)?;
        }
        Ok(self.0.flush()?)
    }

    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        Ok(escape::json_line(&mut self.0, &incident)?)
    }

    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()> {
        calls::write_json_summary(&mut self.0, snapshot, totals)?;
        Ok(self.0.flush()?)
    }
}

pub struct Csv {
    out: Output,
    columns: CallColumns,
}

impl Csv {
    pub fn new(mut out: Output, columns: CallColumns) -> anyhow::Result<Self> {
        calls::records(&[], &columns).write_csv(&mut out)?;
        Ok(Self { out, columns })
    }
}

impl Listing for Csv {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        calls::records(&calls, &self.columns).write_csv_rows(&mut self.out)?;
        Ok(self.out.flush()?)
    }

    fn finish(&mut self, _: &Snapshot, _: Totals) -> anyhow::Result<()> {
        Ok(self.out.flush()?)
    }
}
