//! The worst calls as a page, each with a timeline.

use std::cmp::Reverse;
use std::io::Write;

use perf_irq::internal::Provenance;
use perf_irq::internal::format::calls::{CallColumns, counts};
use perf_irq::{Incident, Invocation, Snapshot};

use super::lanes::{timeline, victim};
use super::listing::{Listing, Totals};
use crate::output::html::{Bars, Grid, Page, Section, Timeline};
use crate::output::number::{self, or_missing};
use crate::output::{Align, Output, Table};

pub const MAX_TIMELINES: usize = 20;

pub struct Html {
    out: Output,
    columns: CallColumns,
    calls: Vec<Invocation>,
    views: Vec<Timeline>,
    /// Where the first incident was measured.
    origin: Option<Provenance>,
}

impl Html {
    pub fn new(out: Output, columns: CallColumns) -> Self {
        Self { out, columns, calls: Vec::new(), views: Vec::new(), origin: None }
    }

    fn add_calls(&mut self, page: &mut Page, heading: String) {
        let views = std::mem::take(&mut self.views);
        let mut note = "Own time leaves out what interrupted the call, and the cost of measuring it; elapsed time has both. The victim is the process that lost the CPU. Of slow calls that came close together, only the slowest is listed.".to_owned();
        if self.calls.iter().any(|call| call.steal_ns.is_some()) {
            note +=
                " A call with steal time may be a pause: the hypervisor took that much around it.";
        }
        if !views.is_empty() {
            note += &format!(
                " Click one of the {} slowest, or press Enter on it, for its timeline.",
                views.len()
            );
        }
        let grid = Grid::new(self.table()).timelines(views.len());
        page.add(heading, note, Section::Table(grid));
        let note =
            "Time counts from the start of the slow call, which is red. Its victim is yellow.";
        page.add("What ran around them", note, Section::Timelines { views });
    }

    fn table(&self) -> Table {
        let (CallColumns { events, latency, longest_part, .. }, left, right) =
            (&self.columns, Align::Left, Align::Right);
        let fixed = [
            ("at", left),
            ("cpu", right),
            ("context", left),
            ("own time", right),
            ("elapsed", right),
            ("victim", left),
        ];
        let any_pause = self.calls.iter().any(|call| call.steal_ns.is_some());
        let asked = [
            any_pause.then_some(("paused? steal", right)),
            latency.then_some(("waited", right)),
            longest_part.then_some(("longest part", left)),
        ];
        let events = events.iter().map(|event| (event.as_str(), right));
        let mut table =
            Table::new(fixed.into_iter().chain(asked.into_iter().flatten()).chain(events));
        for call in &self.calls {
            let (at, time) = (or_missing(call.at, number::wall_time), number::time(call.time_ns));
            let fixed = [
                at,
                call.cpu.to_string(),
                call.id().to_string(),
                time,
                number::time(call.end_ns.saturating_sub(call.start_ns)),
                victim(&call.victim),
            ];
            let part = || {
                or_missing(call.longest_part.as_ref(), |it| {
                    format!("{it}, {}", number::time(it.time_ns))
                })
            };
            let asked = [
                any_pause.then(|| or_missing(call.steal_ns, number::time)),
                latency.then(|| or_missing(call.latency_ns, number::time)),
                longest_part.then(part),
            ];
            let counts =
                counts(call, &self.columns).map(|(_, count)| or_missing(count, number::count));
            table.row(fixed.into_iter().chain(asked.into_iter().flatten()).chain(counts));
        }
        table
    }
}

fn finding(call: &Invocation) -> String {
    let pause = call.steal_ns.map_or("", |_| ", which may be a pause of that virtual CPU");
    let time = number::time(call.time_ns);
    format!("the slowest was {}, with {time} on CPU {}{pause}", call.id(), call.cpu)
}

impl Listing for Html {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        self.calls.extend(calls);
        Ok(())
    }

    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        self.calls.push(incident.call.clone());
        self.origin.get_or_insert_with(|| incident.origin.clone());
        if self.views.len() < MAX_TIMELINES {
            self.views.push(timeline(&incident));
        }
        Ok(())
    }

    fn finish_stored(&mut self) -> anyhow::Result<()> {
        let (mut page, slowest) = (Page::new("Stored incidents"), self.calls.first());
        page.findings(slowest.map(finding));
        page.origin(&self.origin.take().unwrap_or_default(), slowest.and_then(|it| it.at), &[]);
        self.add_calls(&mut page, "The slow calls".into());
        page.write(&mut self.out)?;
        Ok(self.out.flush()?)
    }

    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()> {
        let mut page = Page::new("The slowest calls");
        // One that was lost may have been slower.
        let slowest = self.calls.first().filter(|_| snapshot.dropped.lost_records == 0);
        page.findings(slowest.map(finding));
        page.caveats(&snapshot.caveats());
        page.origin(
            &Provenance::here(),
            snapshot.started_at,
            &[("Length", number::time(snapshot.elapsed_ns))],
        );
        let (listed, calls) = (number::count(totals.listed), number::count(totals.calls));
        self.add_calls(&mut page, format!("{listed} of {calls} calls"));
        let mut rows: Vec<_> = snapshot.rows.iter().filter(|row| !row.is_part()).collect();
        rows.sort_by_key(|row| Reverse(row.max_ns));
        let bars = rows.into_iter().filter_map(|row| {
            Bars::histogram(row.id().to_string(), row.time_histogram.as_ref()?, number::time)
        });
        page.add("All calls", "How many took each length of own time.", Section::bars(bars));
        page.write(&mut self.out)?;
        Ok(self.out.flush()?)
    }
}
