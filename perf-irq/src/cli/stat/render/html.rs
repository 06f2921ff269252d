//! A whole run as a page.

use std::collections::{BTreeMap, HashMap};

use perf_core::formula::Plan;
use perf_irq::internal::HistogramOf;
use perf_irq::runs::{Aggregation, Measurement, Report, Run, Setup};
use perf_irq::{ContextId, Histogram, Warning};

use super::intervals::Intervals;
use super::labels::Divided;
use super::{histogram, html_owners, html_tables};
use crate::output::html::{Bars, Page, Section};
use crate::output::number;

const MAX_HEAT_ROWS: usize = 48;

/// The results so far.
#[derive(Default)]
pub struct Results {
    whole: Run,
    intervals: Intervals,
    has_summary: bool,
}

impl Results {
    pub fn add(&mut self, runs: &[Measurement]) {
        for run in runs {
            match run.end_ns {
                Some(end_ns) => self.intervals.add(end_ns, &run.snapshot),
                None => self.has_summary = true,
            }
            self.whole.add(run.clone());
        }
    }

    pub fn page(&self, setup: &Setup, plans: &[Plan], damage: &[Warning]) -> anyhow::Result<Page> {
        let (runs, mut shown) = (self.whole.repeats(), setup.clone());
        // A sum of intervals has no victims or causes.
        shown.by.retain(|split| self.has_summary || split.makes_parts());
        let heat = heat(setup, &runs);
        if heat.is_some() && shown.aggregation == Aggregation::Cpu {
            shown.aggregation = Aggregation::Global;
        }
        let report = Report::new(&shown, &runs, plans)?;
        let snapshot = report.snapshot();

        let mut page = Page::new(format!("Interrupts and counts for {}", setup.title));
        page.findings(report.findings());
        page.warnings(damage);
        page.caveats(&snapshot.caveats());
        let repeats = Some(report.runs())
            .filter(|runs| *runs > 1)
            .map(|runs| format!(", the mean of {runs} runs"));
        let length = number::time(report.mean(snapshot.elapsed_ns)) + &repeats.unwrap_or_default();
        let steal =
            snapshot.steal_ns.map_or("not reported".into(), |sum| number::steal(report.mean(sum)));
        page.origin(
            &setup.origin,
            snapshot.started_at,
            &[("Length", length), ("Steal time", steal)],
        );
        html_owners::add(&mut page, &report);
        html_tables::add(&mut page, &report);
        if let Some(heat) = heat {
            page.add("Where they ran", "Each context on each CPU. A blank cell had no call.", heat);
        }
        page.add(
            "Single calls",
            "How many calls fell in each range, the costliest rows first.",
            histograms(&report),
        );
        self.intervals.charts().into_iter().for_each(|chart| page.add("Over time", "", chart));
        Ok(page)
    }
}

/// Time by context and CPU, or calls where there is no time.
fn heat(setup: &Setup, runs: &[Measurement]) -> Option<Section> {
    let cpus = runs.first().filter(|_| !setup.places.is_empty())?.snapshot.cpus.clone();
    let columns: HashMap<u32, usize> = cpus.iter().copied().zip(0..).collect();
    let rows = || runs.iter().flat_map(|run| &run.snapshot.rows);
    let is_timed = rows().any(|row| row.time_ns.is_some());
    let mut sums = BTreeMap::<ContextId, Vec<u64>>::new();
    for row in rows() {
        let value = if is_timed { row.time_ns } else { row.calls };
        if let Some((value, column)) = value.zip(row.cpu.and_then(|cpu| columns.get(&cpu))) {
            let sum = &mut sums.entry(row.id()).or_insert_with(|| vec![0; cpus.len()])[*column];
            *sum = sum.saturating_add(value.div_ceil(runs.len() as u64));
        }
    }
    let mut rows: Vec<_> = sums.into_iter().map(|(id, sums)| (id.to_string(), sums)).collect();
    let total = |values: &mut dyn Iterator<Item = u64>| values.fold(0, u64::saturating_add);
    rows.sort_by_cached_key(|(_, sums)| std::cmp::Reverse(total(&mut sums.iter().copied())));
    if rows.len() > MAX_HEAT_ROWS {
        let rest = rows.split_off(MAX_HEAT_ROWS - 1);
        let sums =
            (0..cpus.len()).map(|column| total(&mut rest.iter().map(|(_, sums)| sums[column])));
        rows.push((format!("{} more", rest.len()), sums.collect()));
    }
    (!rows.is_empty()).then_some(Section::Heat {
        cpus,
        rows,
        unit: if is_timed { "ns" } else { "calls" },
    })
}

fn histograms(report: &Report) -> Section {
    let lines = report.interrupts();
    let divided = Divided::of(lines.iter().map(|line| line.row()));
    let of_each = lines.iter().flat_map(|line| {
        let (row, title) = (line.row(), histogram::title(report, line, &divided));
        let bars = |what: &str, histogram: &Option<Histogram>, format: fn(u64) -> String| {
            Bars::histogram(format!("{title}: {what}"), histogram.as_ref()?, format)
        };
        let of_event = match &report.setup().histogram {
            Some(HistogramOf::Event(event)) => bars(event, &row.event_histogram, number::count),
            _ => None,
        };
        [
            bars("time", &row.time_histogram, number::time),
            of_event,
            bars("wait", &row.latency, number::time),
        ]
    });
    Section::bars(of_each.flatten())
}
