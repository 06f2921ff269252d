//! Folds measurements into what is printed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use perf_core::formula::Variables;
use perf_irq::{Context, Row, Snapshot, Split, Untimed};

use super::formulas::{Metric, Metrics, Plans};
use super::line::{self, Area, Figure, Line};
use super::measurement::{Aggregation, Measurement, Setup};
use crate::exit;

/// One interval, one run, or the mean of repeated runs.
pub struct Report<'a> {
    pub setup: &'a Setup,
    /// Without its rows. Time and drops are summed over the runs; untimed calls are their mean.
    pub snapshot: Snapshot,
    /// Costliest first.
    pub lines: Vec<Line>,
    pub end_ns: Option<u64>,
    /// Each run's length.
    pub elapsed_ns: Vec<f64>,
    pub workload_ns: Option<[u64; 2]>,
    pub findings: Vec<String>,
    /// The events' names, with `#2` after one that comes a second time.
    pub event_keys: Vec<String>,
    metrics: Metrics,
}

impl<'a> Report<'a> {
    pub fn new(setup: &'a Setup, runs: &[Measurement], plans: &Plans) -> anyhow::Result<Self> {
        let (Some(last), Some(whole)) = (runs.last(), Measurement::join(runs)) else {
            return Err(exit::usage("the run holds no results"));
        };
        let mut snapshot = whole.snapshot;
        snapshot.rows = Vec::new();
        if let Some(untimed) = &mut snapshot.untimed {
            *untimed = Untimed::totals(untimed.drain(..), setup.aggregation != Aggregation::Global);
            // Rounded up, so that what ran at all is not shown as 0.
            untimed.iter_mut().for_each(|it| it.calls = it.calls.div_ceil(runs.len() as u64));
        }
        let names: Vec<&str> = snapshot.events.iter().map(|event| event.name.as_str()).collect();
        Ok(Self {
            setup,
            lines: fold(setup, runs),
            end_ns: last.end_ns,
            elapsed_ns: runs.iter().map(|run| run.snapshot.elapsed_ns as f64).collect(),
            workload_ns: last.workload_ns.filter(|_| runs.len() == 1),
            findings: last.findings.clone(),
            event_keys: snapshot.event_keys(),
            metrics: plans.bind(&names)?,
            snapshot,
        })
    }

    pub fn runs(&self) -> usize {
        self.elapsed_ns.len()
    }

    /// One run's share of a sum over all runs.
    pub fn mean(&self, sum: u64) -> u64 {
        let runs = self.runs() as u64;
        sum / runs + u64::from(sum % runs * 2 >= runs)
    }

    /// A figure as it is shown: a sum becomes the mean of the runs.
    pub fn value(&self, figure: &perf_irq::Figure, line: &Line) -> Option<u64> {
        let value = figure.of(&line.row)?;
        Some(if figure.combine == perf_irq::Combine::Sum { self.mean(value) } else { value })
    }

    pub fn elapsed_spread(&self) -> Option<f64> {
        line::spread(&self.elapsed_ns)
    }

    pub fn interrupts(&self) -> Vec<&Line> {
        self.lines.iter().filter(|line| line.is_interrupt()).collect()
    }

    /// The share of one CPU.
    pub fn share(&self, line: &Line) -> Option<f64> {
        Some(line.row.time_ns? as f64 / self.snapshot.elapsed_ns.max(1) as f64)
    }

    /// An event's mean count, in its unit.
    pub fn quantity(&self, line: &Line, event: usize) -> Option<f64> {
        let count = line.figure(Figure::Event(event))? as f64 / self.runs() as f64;
        Some(count * self.scale(event))
    }

    pub fn scale(&self, event: usize) -> f64 {
        self.snapshot.events.get(event).and_then(|event| event.scale).unwrap_or(1.0)
    }

    pub fn metrics(&self) -> &[Metric] {
        self.metrics.outputs()
    }

    /// One value for each of [`Report::metrics`].
    pub fn evaluate(&self, line: &Line) -> Vec<Option<f64>> {
        let mean = |sum: Option<u64>| Some(sum? as f64 / self.runs() as f64);
        let variables = Variables::new()
            .means(mean(line.row.calls), mean(line.row.time_ns))
            .elapsed_ns(self.mean(self.snapshot.elapsed_ns));
        self.metrics.evaluate(|event| self.quantity(line, event), variables)
    }
}

fn fold(setup: &Setup, runs: &[Measurement]) -> Vec<Line> {
    let areas = areas(setup);
    let mut groups = BTreeMap::<_, Vec<(usize, &Row)>>::new();
    for (run, measurement) in runs.iter().enumerate() {
        for row in &measurement.snapshot.rows {
            let area = row.cpu.and_then(|cpu| match setup.aggregation {
                Aggregation::Global => None,
                _ => Some(areas.get(&cpu).cloned().unwrap_or_else(|| cpu_area(cpu))),
            });
            let key = (row.id(), area, Split::keys(&setup.by, row));
            groups.entry(key).or_default().push((run, row));
        }
    }
    let lines = groups.into_iter().filter_map(|((_, area, _), rows)| {
        let mut line = Line::of(&rows, runs.len(), area)?;
        line.row.cpu = line.row.cpu.filter(|_| setup.aggregation == Aggregation::Cpu);
        Some(line)
    });
    let mut lines: Vec<Line> = lines.collect();
    lines.sort_by_key(|line| match line.row.context {
        Context::Outside | Context::Unbound => (true, Reverse((None, None))),
        _ => (false, Reverse((line.row.time_ns, line.row.calls))),
    });
    lines
}

fn cpu_area(cpu: u32) -> Area {
    Area { order: [u32::MAX, 0, cpu], label: format!("CPU{cpu}"), cpus: 1 }
}

/// The core or socket of each CPU whose place is known.
fn areas(setup: &Setup) -> HashMap<u32, Area> {
    let mut members = BTreeMap::<_, Vec<u32>>::new();
    for place in &setup.places {
        let area = match (setup.aggregation, place.position) {
            (Aggregation::Core, Some(order @ [socket, die, core])) => {
                (order, format!("S{socket}-D{die}-C{core}"))
            }
            (Aggregation::Socket, Some([socket, ..])) => ([socket, 0, 0], format!("S{socket}")),
            _ => continue,
        };
        members.entry(area).or_default().push(place.cpu);
    }
    let of_each_cpu = members.into_iter().flat_map(|((order, label), cpus)| {
        let area = Area { order, label, cpus: cpus.len() };
        cpus.into_iter().map(move |cpu| (cpu, area.clone()))
    });
    of_each_cpu.collect()
}
