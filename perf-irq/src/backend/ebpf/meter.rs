//! A probe that counts, and how its deltas become a snapshot.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use aya_log::EbpfLogger;
use perf_core::{CpuSet, Root};

use super::calls::decoder::Decoder;
use super::calls::trace::Trace;
use super::calls::wakeups::{self, Wakeups};
use super::checks::Checks;
use super::checks::isolation;
use super::checks::pauses::{self, Pauses};
use super::checks::rotation;
use super::cost::calibration::Calibration;
use super::cost::correction::{Correction, Treatment};
use super::load::counters::{self, Counters};
use super::load::function_probe::Attacher;
use super::load::hooks;
use super::load::plan::Plan;
use super::load::probe::Probe;
use super::load::sys;
use super::load::untraced;
use super::rows::deltas::Deltas;
use super::rows::identity::{Identity, Namer};
use super::rows::period::Entry;
use super::rows::reuse::Reuse;
use crate::backend::{Engine, Request, Span};
use crate::model::activity::Activity;
use crate::{
    Backend, Context, ContextId, Count, CountState, Error, EventInfo, Incident, Invocation, Row,
    Snapshot, Split, Warning, WarningKind, message,
};

/// How many losses `-vv` logs for each layer of each CPU.
const LOGGED_LOSSES: u64 = 16;
/// How often the moving window is read, so that its records are not yet overwritten.
pub(crate) const WINDOW_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Report,
    /// The rows are to be taken off a plain count, so they should hold all of the probe's cost.
    Subtraction,
}

pub(crate) struct Meter {
    pub(super) probe: Probe,
    counters: Counters,
    namer: Namer,
    deltas: Deltas,
    reuse: Reuse,
    calibration: Calibration,
    correction: Correction,
    trace: Option<Trace>,
    /// The watched threads that have no entry yet, in a run that times waits.
    unlisted: Vec<u32>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    events: Vec<EventInfo>,
    by_cpu: bool,
    /// The CPUs that were asked for, or all.
    wanted_cpus: Option<CpuSet>,
    /// The measured CPUs that have been online.
    seen_cpus: BTreeSet<u32>,
    checks_proc: bool,
    checks: Checks,
    warnings: BTreeSet<Warning>,
}

impl Meter {
    /// Whether a run that times waits can read the scheduler's limits, which takes BTF.
    pub fn sees_throttling(&self) -> bool {
        self.probe.plan.settings.task_replenished_at != 0
    }

    pub fn start(request: &Request, purpose: Purpose) -> Result<Self, Error> {
        counters::check(&request.events)?;
        let mut plan = Plan::for_counting(request)?;
        let mut counters = Counters::open(&request.events, &plan.cpus, plan.running_times)?;
        counters.configure(&mut plan.settings, request.event_histogram.as_deref());
        // A subtraction and the moving window account for all of the probe's time, and know of no gauge.
        plan.settings.gauges =
            (matches!(purpose, Purpose::Report) && plan.settings.window == 0).into();
        let mut probe = Probe::new(plan, request)?;
        if probe.plan.settings.events != 0 {
            probe.hook("cpu_hotplug", "cpuhp_enter")?;
        }
        counters.publish_all(&probe)?;
        probe.cpus().for_each(|(_, cpu)| cpu.trace_threshold.set(u64::MAX));
        let trace = request.trace.map(|it| Trace::new(&probe, request, it)).transpose()?;
        let unlisted =
            if request.lateness { wakeups::list_threads(&probe, request)? } else { Vec::new() };
        hooks::attach(&mut probe)?;
        let mut attacher = Attacher::default();
        let calibration = Calibration::start(&mut probe, &mut counters, &mut attacher)?;
        let used = hooks::attach_functions(&mut probe, &mut attacher, &calibration)?;
        probe.warnings.extend(calibration.notes(&used));
        drop(attacher);
        sys::release_free_memory();

        let mut meter = Self::new(probe, counters, calibration, request, purpose)?;
        meter
            .warnings
            .extend(isolation::note(&meter.probe.plan.isolated, &meter.probe.plan.interrupts));
        (meter.trace, meter.unlisted) = (trace, unlisted);
        if matches!(purpose, Purpose::Report) {
            meter.deltas.pauses = Pauses::start();
        }
        meter.with_trace(Trace::advance);
        meter.with_trace(|trace, decoder| trace.publish_threshold(decoder));
        meter.reset()?;
        Ok(meter)
    }

    pub(super) fn new(
        mut probe: Probe,
        counters: Counters,
        calibration: Calibration,
        request: &Request,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let mut warnings: BTreeSet<_> =
            probe.warnings.iter().chain(&counters.warnings).cloned().collect();
        warnings.extend(calibration.clock.warning());
        if calibration.least_costs().is_empty() {
            warnings.insert(Warning::new(
                WarningKind::ProbeCostUnknown,
                "the probe's own cost could not be measured, so it is still in every figure",
            ));
        }
        let treatment = match purpose {
            _ if request.raw => Treatment::Leave,
            Purpose::Report => Treatment::TakeOff,
            Purpose::Subtraction => Treatment::AddAround,
        };
        let events = request.event_infos();
        let slots = (0..events.len()).map(|place| counters.slot(place)).collect();
        let by_cpu = request.splits_by(Split::Cpu);
        Ok(Self {
            namer: Namer::new(&probe),
            deltas: Deltas::new(&probe, by_cpu, request.max_passing_rows)?,
            reuse: Reuse::default(),
            correction: Correction { settings: probe.plan.settings, treatment, slots },
            calibration,
            trace: None,
            unlisted: Vec::new(),
            logger: start_logger(&mut probe),
            wanted_cpus: request.cpus.clone(),
            seen_cpus: BTreeSet::new(),
            // Reading /proc is slow, and a subtraction needs its reads close together.
            checks_proc: matches!(purpose, Purpose::Report),
            checks: Checks::default(),
            probe,
            counters,
            events,
            by_cpu,
            warnings,
        })
    }

    /// Does the periodic work between reads, and returns how soon to call it again.
    pub fn maintain(&mut self) -> Duration {
        if let Err(error) = self.counters.revive(&self.probe) {
            let message = message!("events are not counted on a CPU that came online: {error}");
            self.warnings.insert(Warning::new(WarningKind::EventNotCounted, message));
        }
        self.namer.update(&self.probe);
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        if Reuse::is_due(&self.probe) {
            self.deltas.collect(&self.probe, &self.namer, &self.counters, &self.calibration);
            self.offer_rows();
        }
        if self.deltas.pauses.as_ref().is_some_and(Pauses::is_due) {
            self.deltas.collect(&self.probe, &self.namer, &self.counters, &self.calibration);
            self.deltas.settle_pauses(false);
        }
        if self.calibration.is_due() {
            // Collect first, so that the calls so far are corrected by the old costs.
            self.deltas.collect(&self.probe, &self.namer, &self.counters, &self.calibration);
            if let Err(error) = self.calibration.renew(&mut self.probe, &mut self.counters) {
                log::info!("the probe's cost was not measured again: {error}");
            }
            self.with_trace(|trace, decoder| trace.publish_threshold(decoder));
        }
        self.with_trace(Trace::advance);
        let period = self.reuse.period(&self.probe);
        if self.probe.plan.settings.window == 0 { period } else { period.min(WINDOW_PERIOD) }
    }

    /// Call it after the rows were collected.
    fn offer_rows(&mut self) {
        self.reuse
            .offer(&self.probe, &self.namer, |row, version| self.deltas.has_taken(row, version));
        self.namer.forget_retired(
            self.trace.as_ref().map_or(self.deltas.collected, |trace| trace.read_until),
        );
    }

    fn collect(&mut self) {
        self.namer.update(&self.probe);
        self.deltas.collect(&self.probe, &self.namer, &self.counters, &self.calibration);
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        let online = CpuSet::online(&Root::host()).unwrap_or_default();
        self.seen_cpus.extend(online.intersection(&self.probe.plan.cpus).iter());
        let unplanned = online.difference(&self.probe.plan.cpus);
        if self.wanted_cpus.is_none() && !unplanned.is_empty() {
            let message =
                format!("CPU {unplanned} was plugged in during the run and is not measured");
            self.warnings
                .insert(Warning::new(WarningKind::CpuNotMeasured, message).about(unplanned));
        }
    }

    fn rows(&self, span: Span, warnings: &mut Vec<Warning>) -> Vec<Row> {
        let entries = &self.deltas.period(span).entries;
        let mut rows: Vec<_> =
            entries.iter().map(|(identity, entry)| self.row(identity, entry)).collect();
        let ran: BTreeSet<_> =
            entries.keys().map(|identity| (&identity.source, identity.cpu)).collect();
        let cpus: Vec<_> = if self.by_cpu {
            self.seen_cpus.iter().copied().map(Some).collect()
        } else {
            vec![None]
        };
        let lost_calls = self.deltas.losses(span).dropped.table_full != 0;
        for source in &self.probe.plan.selection.named {
            let is_untraced = source.context == Context::Vector
                && self.probe.blind_vectors.contains(&&*source.name);
            if is_untraced {
                let message = format!(
                    "{} is not measured: this kernel has no tracepoints for it",
                    source.name
                );
                warnings.push(Warning::new(WarningKind::NoTracepoint, message).about(&source.name));
            }
            // NMIs have a row for each handler.
            let mut kinds = entries.keys().map(|identity| identity.source.context);
            if source.name == untraced::NMI
                && source.irq.is_none()
                && kinds.any(|it| it == Context::Nmi)
            {
                continue;
            }
            let is_known = !(is_untraced || lost_calls || self.checks.hides(source));
            let idle_cpus = cpus.iter().filter(|cpu| !ran.contains(&(source, **cpu)));
            rows.extend(idle_cpus.map(|cpu| self.idle_row(source, *cpu, is_known)));
        }
        super::rows::served::mark_handlers(&mut rows);
        rows.sort_by_key(|row| std::cmp::Reverse((row.time_ns, row.calls)));
        rows
    }

    /// The row of a context that was named and was not seen to run.
    fn idle_row(&self, source: &ContextId, cpu: Option<u32>, is_known: bool) -> Row {
        let identity = Identity { cpu, ..Identity::whole(source.clone()) };
        if is_known {
            return self.row(&identity, &Entry::default());
        }
        let events = vec![Count::missing(CountState::NotCounted); self.events.len()];
        Row { events, ..identity.to_row() }
    }

    fn row(&self, identity: &Identity, entry: &Entry) -> Row {
        let filled = |totals, lacks: u64| {
            let mut row = identity.to_row();
            self.correction.fill(&mut row, totals);
            for (_, count) in (0..).zip(&mut row.events).filter(|(at, _)| lacks >> at & 1 != 0) {
                *count = Count::missing(CountState::NotSupported);
            }
            row
        };
        let mut row = filled(&entry.totals, if entry.cores.is_empty() { entry.lacks } else { 0 });
        let cores = entry.cores.iter().map(|(lacks, totals)| filled(totals, *lacks).into_share());
        row.cores = cores.collect();
        row.paused = pauses::longest(&entry.totals.durations, &entry.paused_calls);
        let is_real_handler =
            row.context == Context::Hardirq && self.namer.stub != Some(entry.handler);
        if (is_real_handler || row.context == Context::Nmi) && !row.is_part() {
            let (calls, unhandled) = (entry.totals.calls, entry.totals.unhandled);
            (row.handled, row.unhandled) = (Some(calls - unhandled), Some(unhandled));
        }
        for (place, count) in row.events.iter_mut().enumerate() {
            if let Some(gap) = identity.cpu.and_then(|cpu| self.counters.gap(cpu, place)) {
                *count = Count::missing(gap);
            }
        }
        row
    }

    /// Runs `read` on the trace, if the run has one.
    fn with_trace<T>(&mut self, read: impl FnOnce(&mut Trace, &mut Decoder) -> T) -> Option<T> {
        let Self { probe, namer, correction, calibration, deltas, trace, .. } = self;
        let pauses = deltas.pauses.as_mut();
        Some(read(trace.as_mut()?, &mut Decoder { probe, namer, correction, calibration, pauses }))
    }

    /// What the moving window has of a time that ended before the last [`maintain`](Self::maintain).
    pub fn activity(&mut self, cpu: u32, span: &Range<u64>) -> Activity {
        self.with_trace(|trace, decoder| trace.activity(decoder, cpu, span))
            .flatten()
            .unwrap_or_default()
    }

    /// A reader of the wake-ups, for a run that times them.
    pub fn wakeups(&self) -> Result<Wakeups, Error> {
        Wakeups::new(&self.probe, self.unlisted.clone())
    }

    /// The context of a row that was there at the last [`maintain`](Self::maintain).
    pub fn context_of(&self, row: u64) -> Option<&ContextId> {
        Some(&self.namer.get(row)?.identity.source)
    }

    /// The measured CPUs, online or not.
    pub fn cpus(&self) -> Vec<u32> {
        self.probe.plan.cpus.iter().collect()
    }
}

impl Engine for Meter {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error> {
        let check = self.checks.begin_check(&self.probe, span)?;
        let is_checked = check.is_some();
        self.collect();
        if let Some(seen) = check {
            self.checks.finish_check(seen, &self.deltas)?;
        }
        self.offer_rows();
        // An interval must not be held up.
        if span == Span::Total
            && let Some(pauses) = &mut self.deltas.pauses
        {
            pauses.catch_up();
        }
        self.deltas.settle_pauses(true);
        let losses = self.deltas.losses(span);
        let mut warnings = Vec::from_iter(self.warnings.iter().cloned());
        warnings.extend(self.checks.warnings(&self.probe, &self.namer));
        if losses.unsplit != 0 {
            let message = format!(
                "{} calls are in rows with no victim, cause or owner, or with the device (other), as the table for those was full; select fewer contexts",
                losses.unsplit
            );
            warnings.push(Warning::new(WarningKind::SplitTableFull, message));
        }
        let mut snapshot = Snapshot {
            backend: Backend::Ebpf,
            elapsed_ns: (self.deltas.collected - self.deltas.period(span).opened).as_nanos() as u64,
            cpus: self.seen_cpus.iter().copied().collect(),
            events: self.events.clone(),
            rows: self.rows(span, &mut warnings),
            dropped: losses.dropped,
            probe: self.correction.probe_cost(
                self.deltas.period(span).entries.values().map(|entry| &entry.totals),
                self.calibration.least_costs(),
            ),
            ..Snapshot::default()
        };
        warnings.extend(pauses::warnings(&snapshot.rows));
        let (plan, period) = (&self.probe.plan, self.deltas.period(span));
        warnings.extend(rotation::warnings(
            plan,
            &self.counters,
            &self.calibration,
            period,
            &snapshot.rows,
        ));
        snapshot.warn_all(warnings);
        if let Some(incidents) = self.trace.as_ref().and_then(|it| it.incidents.as_ref()) {
            snapshot.slow_calls = Some(incidents.slow_calls);
            snapshot.dropped.lost_records += if span == Span::Total { incidents.lost } else { 0 };
        }
        snapshot.time_squeeze = self.checks.squeezes.as_mut().and_then(|it| it.read(span));
        self.checks.add_missed(&mut snapshot, span, is_checked, self.by_cpu);
        if span == Span::Interval {
            self.deltas.reopen(span);
        }
        Ok(snapshot)
    }

    fn reset(&mut self) -> Result<(), Error> {
        self.seen_cpus.clear();
        self.collect();
        self.with_trace(|trace, decoder| trace.discard(decoder.probe));
        self.deltas.settle_pauses(true);
        self.deltas.read_losses(&self.probe);
        self.deltas.reopen(Span::Total);
        self.deltas.reopen(Span::Interval);
        self.checks = Checks::new(&self.probe, self.checks_proc)?;
        Ok(())
    }

    /// The single calls since the last time. There are none if they go into incidents.
    fn invocations(&mut self) -> Vec<Invocation> {
        let calls = self
            .with_trace(|trace, decoder| trace.incidents.is_none().then(|| trace.drain(decoder)));
        calls.flatten().unwrap_or_default()
    }

    fn incidents(&mut self) -> Vec<Incident> {
        self.with_trace(Trace::advance);
        let incidents = self.trace.as_mut().and_then(|trace| trace.incidents.as_mut());
        incidents.map(|it| it.take()).unwrap_or_default()
    }

    fn lost_calls(&self) -> u64 {
        self.probe.lost(perf_ebpf::layout::Loss::Record)
    }

    fn set_slower_than(&mut self, threshold: Duration) {
        self.with_trace(|trace, decoder| {
            trace.threshold = threshold;
            trace.publish_threshold(decoder);
        });
    }

    fn drop_privileges(&mut self) -> Result<(), Error> {
        self.namer.symbols.keep_readable();
        Ok(())
    }
}

fn start_logger(probe: &mut Probe) -> Option<EbpfLogger<&'static dyn log::Log>> {
    if probe.plan.settings.diagnostics == 0 {
        return None;
    }
    probe.cpus().flat_map(|(_, cpu)| &cpu.log_budget).for_each(|budget| budget.set(LOGGED_LOSSES));
    log::debug!("losses: 0 unpaired, 1 table full, 2 interrupted, 3 trace record, 4 not split");
    log::debug!("contexts: 1:line of a handler, 2:vector, 3:softirq, 4:line of a thread");
    let logger = EbpfLogger::init(&mut probe.object.ebpf);
    logger.inspect_err(|error| log::debug!("the programs' log can't be read: {error}")).ok()
}
