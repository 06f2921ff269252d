//! The worst calls as a page, each with a timeline.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use perf_irq::{Context, Incident, Invocation, Provenance, Snapshot};

use super::lines::{Columns, counts, heading};
use super::listing::{Listing, Totals, task_turns};
use crate::output::html::{Bars, Lane, Page, Section, Timeline};
use crate::output::number::{self, or_missing};
use crate::output::{Align, Output, Table, names};

pub const MAX_TIMELINES: usize = 20;
/// In each timeline. Those farthest from the slow call go first.
const MAX_SLICES: usize = 2500;
const MAX_HISTOGRAMS: usize = 12;

pub struct Html {
    out: Output,
    columns: Columns,
    calls: Vec<Invocation>,
    views: Vec<Timeline>,
}

impl Html {
    pub fn new(out: Output, columns: Columns) -> Self {
        Self { out, columns, calls: Vec::new(), views: Vec::new() }
    }

    fn table(&self) -> Table {
        let (Columns { events, latency, longest_part, .. }, left, right) =
            (&self.columns, Align::Left, Align::Right);
        let fixed =
            [("at", left), ("cpu", right), ("context", left), ("time", right), ("victim", left)];
        let asked =
            [latency.then_some(("waited", right)), longest_part.then_some(("longest part", left))];
        let events = events.iter().map(|event| (event.name.as_str(), right));
        let mut table =
            Table::new(fixed.into_iter().chain(asked.into_iter().flatten()).chain(events));
        for call in &self.calls {
            let (at, time) = (or_missing(call.at, number::wall_time), number::time(call.time_ns));
            let fixed = [
                at,
                call.cpu.to_string(),
                call.id().to_string(),
                time,
                names::victim(&call.victim),
            ];
            let part = || {
                or_missing(call.longest_part.as_ref(), |it| {
                    format!("{it}, {}", number::time(it.time_ns))
                })
            };
            let asked = [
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

impl Listing for Html {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        self.calls.extend(calls);
        Ok(())
    }

    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        self.calls.push(incident.call.clone());
        self.views.extend((self.views.len() < MAX_TIMELINES).then(|| timeline(incident)));
        Ok(())
    }

    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()> {
        let mut page = Page::new("The slowest calls");
        // One that was lost may have been slower.
        let slowest = self.calls.first().filter(|_| snapshot.dropped.lost_records == 0);
        page.findings(slowest.map(|call| {
            format!(
                "the slowest was {}, with {} on CPU {}",
                call.id(),
                number::time(call.time_ns),
                call.cpu
            )
        }));
        page.caveats(&snapshot.caveats());
        page.origin(
            &Provenance::here(),
            snapshot.started_at,
            &[("Length", number::time(snapshot.elapsed_ns))],
        );
        let (listed, calls) = (number::count(totals.listed), number::count(totals.calls));
        let note = "Of slow calls that came close together, only the slowest is listed.";
        page.add(format!("{listed} of {calls} calls"), note, Section::table(self.table()));
        let rows = snapshot.rows.iter().filter(|row| !row.is_part());
        let bars = rows.filter_map(|row| {
            Bars::histogram(row.id().to_string(), row.time_histogram.as_ref()?, number::time)
        });
        page.add(
            "All calls",
            "How many took each length of time.",
            Section::bars(bars.take(MAX_HISTOGRAMS)),
        );
        let views = std::mem::take(&mut self.views);
        let note =
            "Time counts from the start of the slow call, which is red. Click a call to zoom in.";
        page.add("What ran around them", note, Section::Timelines { views });
        page.write(&mut self.out)?;
        Ok(self.out.flush()?)
    }
}

fn timeline(mut incident: Incident) -> Timeline {
    let (slow, mut calls) = (incident.call.clone(), task_turns(&incident));
    calls.append(&mut incident.calls);
    let distance = |it: &Invocation| {
        it.start_ns.saturating_sub(slow.end_ns).max(slow.start_ns.saturating_sub(it.end_ns))
    };
    calls.sort_by_key(|it| (it.cpu != slow.cpu, distance(it)));
    incident.incomplete |= calls.len() > MAX_SLICES;
    calls.truncate(MAX_SLICES);
    calls.sort_by_key(|it| (it.start_ns, Reverse(it.end_ns)));

    let since = |ns: u64| ns.wrapping_sub(slow.start_ns) as i64;
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for call in calls {
        let kind = if call == slow { "slow" } else { call.context.as_str() };
        let label = call.name.clone().unwrap_or_else(|| call.context.to_string());
        let slice = (since(call.start_ns), call.end_ns.saturating_sub(call.start_ns), kind, label);
        lanes
            .entry((call.cpu != slow.cpu, call.cpu, call.context == Context::Task))
            .or_default()
            .push(slice);
    }
    let lanes = lanes.into_iter().map(|((_, cpu, is_tasks), slices)| Lane {
        name: format!("CPU {cpu}{}", if is_tasks { " tasks" } else { "" }),
        slices,
    });
    let span = [incident.start_ns, incident.end_ns].map(since);
    Timeline { title: heading(&incident), span, lanes: lanes.collect() }
}
