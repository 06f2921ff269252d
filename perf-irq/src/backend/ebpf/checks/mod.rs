//! Checks the rows against /proc for missed interrupts, and warns of other tracers and of threads
//! that are still running.

pub(super) mod cross_check;
pub(super) mod isolation;
pub(super) mod pauses;
pub(super) mod rotation;
pub(super) mod squeezes;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use perf_core::CpuSet;
use perf_ebpf::layout::softirq;

use self::cross_check::{Coverage, CrossCheck, Missed, Seen};
use self::squeezes::Squeezes;
use crate::backend::Span;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::untraced::NMI;
use crate::backend::ebpf::rows::deltas::Deltas;
use crate::backend::ebpf::rows::identity::Namer;
use crate::backend::proc::reading::Source;
use crate::{Context, ContextId, Error, Snapshot, Untimed, Warning, WarningKind};

/// Looking for other tracers takes a walk through all BPF links, so frequent reads don't each do it.
const TRACER_PERIOD: Duration = Duration::from_secs(5);
/// A /proc/interrupts with no more counters than this is read for every interval.
const FEW_COUNTERS: usize = 4096;
/// A larger /proc/interrupts, of up to 13 MB, is read only so often that reading it takes one part
/// in this many of the time.
const COST_SHARE: u32 = 10;
/// A thread that has been running for longer than this gets a warning.
const LONG_SLICE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Checks {
    cross_check: Option<CrossCheck>,
    pub squeezes: Option<Squeezes>,
    next_check: Option<Instant>,
    /// What had been missed by the last interval that was checked.
    missed_before: Missed,
    has_unchecked_intervals: bool,
    /// The names of other tools' programs, by their ids.
    other_tracers: BTreeMap<u32, String>,
    next_tracer_check: Option<Instant>,
}

impl Checks {
    /// Starts after the rows were reset. Without `checks_proc` they are not compared with /proc.
    pub fn new(probe: &Probe, checks_proc: bool) -> Result<Self, Error> {
        let cross_check =
            checks_proc.then(|| CrossCheck::start(Path::new("/"), coverage(probe))).transpose()?;
        let has_net_rx = checks_proc && probe.plan.settings.softirqs >> softirq::NET_RX & 1 != 0;
        let squeezes = has_net_rx.then(|| Squeezes::start(&probe.plan.cpus)).flatten();
        Ok(Self { cross_check, squeezes, other_tracers: probe.other_tracers(), ..Self::default() })
    }

    /// Reads /proc if a check is due. This must come before the rows are collected.
    pub fn begin_check(&mut self, probe: &Probe, span: Span) -> Result<Option<Seen>, Error> {
        let is_due = |next: Option<Instant>| span == Span::Total || next < Some(Instant::now());
        if is_due(self.next_tracer_check) {
            // An interval gets no warning about a tool that ended before it began.
            if span == Span::Interval {
                self.other_tracers.clear();
            }
            self.other_tracers.extend(probe.other_tracers());
            self.next_tracer_check = Some(Instant::now() + TRACER_PERIOD);
        }
        let Some(check) = self.cross_check.as_mut().filter(|_| is_due(self.next_check)) else {
            return Ok(None);
        };
        let started = Instant::now();
        check.read_proc()?;
        if span == Span::Interval && check.last.counters() > FEW_COUNTERS {
            self.next_check = Some(started + started.elapsed() * COST_SHARE);
        }
        let cpus_where = |is_in: fn(&perf_ebpf::layout::Cpu) -> bool| -> CpuSet {
            probe.cpus().filter(|(_, cpu)| is_in(cpu)).map(|(number, _)| number).collect()
        };
        Ok(Some(Seen {
            in_hardirq: cpus_where(|cpu| cpu.hard_depth.is_set()),
            in_softirq: cpus_where(|cpu| cpu.task.soft.open.is_set()),
            ..Seen::default()
        }))
    }

    /// Compares the rows with /proc, after they were collected.
    pub fn finish_check(&mut self, seen: Seen, deltas: &Deltas) -> Result<(), Error> {
        let Some(check) = &mut self.cross_check else { return Ok(()) };
        let mut calls = BTreeMap::<Source, u64>::new();
        let mut nmi_handlers = BTreeMap::<&str, u64>::new();
        let entries = deltas.period(Span::Total).entries.iter();
        for (identity, entry) in entries.filter(|(identity, _)| identity.part.is_none()) {
            let ContextId { context, irq, name, .. } = &identity.source;
            let context = if entry.is_nested { Context::Hardirq } else { *context };
            if let Some(source) = Source::of(context, *irq, name) {
                *calls.entry(source).or_default() += entry.totals.calls;
            } else if context == Context::Nmi {
                *nmi_handlers.entry(name).or_default() += entry.totals.calls;
            }
        }
        // Each NMI runs every handler of the main list.
        if let Some(nmis) = nmi_handlers.into_values().max() {
            calls.insert(Source::Vector(NMI.into()), nmis);
        }
        check.compare(&Seen { calls, dropped: deltas.losses(Span::Total).dropped, ..seen })
    }

    /// Puts what the probes missed into a snapshot, or says that it is not known.
    pub fn add_missed(
        &mut self,
        snapshot: &mut Snapshot,
        span: Span,
        was_checked: bool,
        by_cpu: bool,
    ) {
        let Some(check) = &self.cross_check else { return };
        if !was_checked {
            self.has_unchecked_intervals = true;
            let message = "this interval was not checked against /proc, which is too slow to read that often; a later one will have its untimed interrupts and unseen calls";
            return snapshot.warn(Warning::new(WarningKind::NotChecked, message).about("interval"));
        }
        let mut before = Missed::default();
        if span == Span::Interval {
            before = std::mem::replace(&mut self.missed_before, check.missed.clone());
            if std::mem::take(&mut self.has_unchecked_intervals) {
                let message = "this interval's untimed interrupts and unseen calls include those of the unchecked intervals before it";
                snapshot.warn(Warning::new(WarningKind::CheckedLate, message));
            }
        }
        let ran = check.missed.untimed_since(&before);
        if check.coverage.filters_victims {
            let counts = Untimed::totals(ran, false).into_iter();
            let counts: Vec<_> = counts.map(|it| format!("{} {}", it.calls, it.name)).collect();
            if !counts.is_empty() {
                let message = format!(
                    "no probe sees {}, and /proc can't tell whom they hit",
                    counts.join(", ")
                );
                snapshot.warn(Warning::new(WarningKind::NotChecked, message).about("victims"));
            }
            return;
        }
        snapshot.untimed = Some(Untimed::totals(ran.chain(check.named_untimed()), by_cpu));
        snapshot.dropped.unseen = check.missed.unseen - before.unseen;
        if snapshot.dropped.unseen != 0 {
            snapshot.shortfalls = check.missed.shortfalls_since(&before);
        }
    }

    pub fn hides(&self, source: &ContextId) -> bool {
        self.cross_check.as_ref().is_some_and(|check| check.hides(source))
    }

    pub fn warnings(&self, probe: &Probe, namer: &Namer) -> Vec<Warning> {
        let programs: Vec<_> =
            self.other_tracers.iter().map(|(id, name)| format!("{name} (id {id})")).collect();
        let other_tracers = self.other_tracers.first_key_value().map(|(id, name)| {
            let message = format!(
                "another BPF tool traces the same interrupts with {}, and some of its cost is in the times and \
                 hardware counts; `bpftool prog show id {id}` names its process",
                programs.join(", ")
            );
            Warning::new(WarningKind::OtherTracer, message).about(name)
        });
        let blind_spots = self.cross_check.iter().flat_map(CrossCheck::blind_spots);
        let (threads, modules) =
            (running_threads(probe, namer), probe.plan.inside.unloaded_modules());
        let nameless = namer.symbols.warning();
        blind_spots.chain(other_tracers).chain(threads).chain(modules).chain(nameless).collect()
    }
}

fn coverage(probe: &Probe) -> Coverage {
    let plan = &probe.plan;
    let vectors = probe.blind_vectors.iter().map(|label| Source::Vector((*label).into()));
    let nmis = plan.nmi_lines().into_iter().map(|irq| match plan.ipi_lines.get(&irq) {
        Some(label) => Source::Vector(label.clone()),
        None => Source::Line(irq),
    });
    Coverage {
        selection: plan.selection.clone(),
        cpus: plan.cpus.clone(),
        untraced: vectors.chain(nmis).collect(),
        timed: plan.untraced.labels().map(|label| Source::Vector(label.into())).collect(),
        preemptible_softirqs: plan.settings.preemptible_softirqs != 0,
        filters_victims: plan.settings.watch != 0,
    }
}

/// A thread's time can reach its row only when it leaves the CPU.
fn running_threads(probe: &Probe, namer: &Namer) -> Vec<Warning> {
    let running = probe.cpus().filter_map(|(number, cpu)| {
        let call = &cpu.task.call;
        let slice = || (call.action.get(), call.row.get(), call.start.time.get());
        let (action, row, start) = slice();
        let name = &namer.get(row).filter(|known| action != 0 && call.counted.is_set() && known.selected)?.identity.source.name;
        let others = cpu.hard_total.time.get().wrapping_add(cpu.soft_total.time.get());
        let now = crate::backend::clock::now_ns();
        let open = Duration::from_nanos(now.checked_sub(others)?.checked_sub(start)?);
        (start != 0 && open > LONG_SLICE && slice() == (action, row, start)).then(|| {
            let message = format!("the thread of {name:?} has been on CPU {number} for {} ms without a break, which its row does not hold yet", open.as_millis());
            Warning::new(WarningKind::ThreadStillRunning, message).about(name)
        })
    });
    running.collect()
}
