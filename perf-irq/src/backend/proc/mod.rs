//! Counts from /proc alone. It needs no rights, and nothing runs on the measured CPUs.

pub(crate) mod reading;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use perf_core::{CpuSet, EventList};
use reading::{Growth, Reading, Source};
use rustix::thread::CapabilitySet;

use super::{Engine, Request, Running, Scope, Span};
use crate::selection::Selection;
use crate::{
    Backend, Context, ContextId, Error, Row, Snapshot, Split, Warning, WarningKind, message,
};

/// /proc is read this often, so that no 32-bit counter can gain 2^31 between two readings.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(super) fn start(request: &Request) -> Result<Running, Error> {
    watch(Counter::start(request, Path::new("/"))?, request)
}

/// Counts in place of the probes, which can't be had for the reason `why`.
pub(super) fn stand_in(request: &Request, why: &Error) -> Result<Running, Error> {
    let mut request = request.clone();
    if request.has_default_events {
        request.events = EventList::default();
    }
    let mut counter = Counter::start(&request, Path::new("/"))?;
    let wants_threads = [Context::Thread, Context::Napi].map(|it| counter.selection.wants(it));
    let (subject, lacking) = if wants_threads.contains(&true) {
        ("threads", "times or threads")
    } else {
        ("times", "times")
    };
    let message = message!("counts only, from /proc, with no {lacking}: {why}");
    counter.stands_in = Some(Warning::new(WarningKind::CountsOnly, message).about(subject));
    watch(counter, &request)
}

fn watch(counter: Counter, request: &Request) -> Result<Running, Error> {
    Running::watched(counter, request.cpus.clone(), CapabilitySet::empty(), |counter| {
        if counter.last.at.elapsed() > LONGEST_PAUSE {
            // A failure that lasts is reported by the caller's next read.
            let _ = counter.advance();
        }
        LONGEST_PAUSE
    })
}

fn check(request: &Request) -> Result<(), Error> {
    let selectors = &request.selectors;
    let victims = request.pids.len() + request.tids.len() + request.cgroups.len();
    let unavailable = [
        (request.scope != Scope::Contexts, "count anything but interrupts"),
        (!request.events.is_empty() || request.event_histogram.is_some(), "count events"),
        (selectors.thread.iter().any(|list| !selectors.hardirq.contains(list)), "count threads"),
        (!selectors.napi.is_empty(), "count NAPI threads"),
        (!selectors.workqueue.is_empty(), "count work items"),
        (victims > 0, "tell who was interrupted"),
        (request.splits.iter().any(|split| split.makes_parts()), "see inside a context"),
        (request.splits.iter().any(|split| *split != Split::Cpu), "split rows but by CPU"),
        (request.latency, "measure latency"),
        (request.trace.is_some(), "see single calls"),
    ];
    match unavailable.iter().find(|(asked, _)| *asked) {
        Some((_, what)) => Err(Error::usage(format!(
            "the proc back end can't {what}; leave that out, or use the eBPF back end"
        ))),
        None => Ok(()),
    }
}

struct Counter {
    root: PathBuf,
    selection: Selection,
    cpus: Option<CpuSet>,
    by_cpu: bool,
    last: Reading,
    total: Counts,
    interval: Counts,
    /// Says that /proc was not what the caller asked for.
    stands_in: Option<Warning>,
}

/// The counts since the start of the run, or of an interval.
struct Counts {
    since: Instant,
    cpus: BTreeSet<u32>,
    calls: BTreeMap<(ContextId, Option<u32>), u64>,
    warnings: BTreeSet<Warning>,
}

impl Counts {
    fn new(start: &Reading, cpus: Option<&CpuSet>) -> Self {
        let cpus = start.online(cpus).iter().collect();
        Self { since: start.at, cpus, calls: BTreeMap::new(), warnings: BTreeSet::new() }
    }
}

impl Counter {
    fn start(request: &Request, root: &Path) -> Result<Self, Error> {
        check(request)?;
        let (last, cpus) = (Reading::take(root)?, request.cpus.clone());
        Ok(Self {
            root: root.into(),
            selection: request.selectors.resolve(&last.interrupts)?,
            by_cpu: request.splits_by(Split::Cpu),
            total: Counts::new(&last, cpus.as_ref()),
            interval: Counts::new(&last, cpus.as_ref()),
            cpus,
            last,
            stands_in: None,
        })
    }

    fn advance(&mut self) -> Result<(), Error> {
        let now = Reading::take(&self.root)?;
        let growths = now.since(&self.last, self.cpus.as_ref());
        let warnings = self.warnings(&now, &growths);
        let online = now.online(self.cpus.as_ref());
        let selected = growths.iter().filter(|it| !it.selected(&self.selection).is_empty());
        for counts in [&mut self.total, &mut self.interval] {
            for growth in selected.clone() {
                let context = context_of(growth);
                for (cpu, calls) in &growth.calls {
                    let key = (context.clone(), cpu.filter(|_| self.by_cpu));
                    *counts.calls.entry(key).or_default() += calls;
                }
                if self.selection.names(&context) {
                    for cpu in online.iter() {
                        let key = (context.clone(), self.by_cpu.then_some(cpu));
                        counts.calls.entry(key).or_default();
                    }
                }
            }
            counts.cpus.extend(online.iter());
            counts.warnings.extend(warnings.iter().cloned());
        }
        self.last = now;
        Ok(())
    }

    /// Warnings about what /proc can't tell between the last reading and `now`.
    fn warnings(&self, now: &Reading, growths: &[Growth]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let [before, after] = [&self.last, now].map(|it| it.online(self.cpus.as_ref()));
        for cpu in before.difference(&after).iter().chain(after.difference(&before).iter()) {
            let message = format!(
                "CPU {cpu} went offline or came online, and /proc lacks some of its interrupts"
            );
            warnings.push(Warning::new(WarningKind::CpuNotMeasured, message).about(cpu));
        }
        let selected_lines = |reading: &'_ Reading| -> BTreeMap<u32, Vec<String>> {
            let lines = reading.interrupts.rows.iter().filter_map(|row| Some((row.irq?, row)));
            lines
                .filter(|(irq, row)| !self.selection.actions_of(*irq, &row.actions).is_empty())
                .map(|(irq, row)| (irq, row.actions.clone()))
                .collect()
        };
        let [before, after] = [&self.last, now].map(selected_lines);
        for irq in before.keys().chain(after.keys()).filter(|irq| before.get(irq) != after.get(irq))
        {
            let message = format!(
                "the handlers of line {irq} changed, so its count may lack calls or hold another's"
            );
            warnings.push(Warning::new(WarningKind::HandlersChanged, message).about(irq));
        }
        for growth in growths {
            if let Source::Line(irq) = growth.source
                && (1..growth.actions.len()).contains(&growth.selected(&self.selection).len())
            {
                let message = format!("line {irq} is shared, and /proc has one count for it all");
                warnings.push(Warning::new(WarningKind::BackendLimit, message).about(irq));
            }
        }
        warnings
    }
}

impl Engine for Counter {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error> {
        self.advance()?;
        let counts = if span == Span::Total { &self.total } else { &self.interval };
        let rows = counts.calls.iter().map(|((context, cpu), calls)| Row {
            cpu: *cpu,
            calls: Some(*calls),
            ..context.clone().into()
        });
        let mut snapshot = Snapshot {
            backend: Backend::Proc,
            elapsed_ns: (self.last.at - counts.since).as_nanos() as u64,
            cpus: counts.cpus.iter().copied().collect(),
            rows: rows.collect(),
            // Whatever /proc counts has a row.
            untimed: Some(Vec::new()),
            ..Snapshot::default()
        };
        snapshot.rows.sort_by_key(|row| std::cmp::Reverse(row.calls));
        snapshot.warn_all(self.stands_in.iter().chain(&counts.warnings).cloned());
        if span == Span::Interval {
            self.interval = Counts::new(&self.last, self.cpus.as_ref());
        }
        Ok(snapshot)
    }

    fn reset(&mut self) -> Result<(), Error> {
        self.last = Reading::take(&self.root)?;
        self.total = Counts::new(&self.last, self.cpus.as_ref());
        self.interval = Counts::new(&self.last, self.cpus.as_ref());
        Ok(())
    }
}

/// A shared line is one row, with all its handlers' names and no action.
fn context_of(growth: &Growth) -> ContextId {
    let (context, name) = match &growth.source {
        Source::Line(_) => (Context::Hardirq, growth.actions.join(", ")),
        Source::Vector(label) => (Context::Vector, label.clone()),
        Source::Softirq(name) => (Context::Softirq, name.clone()),
    };
    let action = (growth.actions.len() == 1).then_some(0);
    ContextId { context, irq: growth.source.irq(), action, name }
}
