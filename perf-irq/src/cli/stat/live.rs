//! `stat` and `stat record`: runs the sessions and hands each result on.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use perf_core::EventList;
use perf_core::formula::Plan;
use perf_irq::diagnosis::Monitor;
use perf_irq::runs::{Measurement, Recorder, Report, Setup};
use perf_irq::{Session, Snapshot, Warning, WarningKind};

use super::args::CountArgs;
use super::plan;
use super::printer::Printer;
use crate::exit;
use crate::options::{DEFAULT_PATH, Run, RunArgs, Wake};

pub fn record(args: CountArgs) -> anyhow::Result<ExitCode> {
    let path = args.view.output.as_deref().unwrap_or(Path::new(DEFAULT_PATH));
    if args.view.append || path == Path::new("-") {
        return Err(exit::usage(
            "a stored run needs a file of its own: drop --append, or name one",
        ));
    }
    count(&args, Some(path))
}

pub fn count(args: &CountArgs, record_to: Option<&Path>) -> anyhow::Result<ExitCode> {
    let (setup, events, plan) = plan::prepare(args, record_to.is_some())?;
    Counting { args, record_to, setup, events, plan }.run()
}

struct Counting<'a> {
    args: &'a CountArgs,
    record_to: Option<&'a Path>,
    setup: Setup,
    events: Option<EventList>,
    plan: Plan,
}

/// Where results go.
struct Sinks<'a> {
    /// `None` once its reader has gone, or it has failed.
    printer: Option<Printer<'a>>,
    /// Why printing failed. It is reported once the stored run is whole.
    unprinted: Option<anyhow::Error>,
    recorder: Option<Recorder>,
}

/// A run whose workload is held, and whose counters are counting.
struct Started {
    run: Run,
    session: Session,
}

impl<'a> Counting<'a> {
    fn run(&self) -> anyhow::Result<ExitCode> {
        let wanted = self.args.schedule.repeat.unwrap_or(1) as usize;
        let mut started = self.start()?;
        let mut sinks = self.open_sinks(&mut started.session)?;
        let (mut runs, mut status) = (Vec::new(), 0);
        let mut run = loop {
            runs.push(self.measure(&mut started, &mut sinks)?);
            let Started { mut run, session } = started;
            drop(session);
            if runs.len() == wanted || run.interrupted() {
                break run;
            }
            status = keep_failure(status, run.finish()?);
            started = self.start()?;
        };
        // Every call counts against the budget, even those of a run that was cut short.
        let everything = if self.args.budget.is_set() { runs.clone() } else { Vec::new() };
        if run.interrupted() && runs.len() > 1 {
            runs.pop();
            let message = "a signal ended the repeats early, so they are fewer than were asked";
            for whole in &mut runs {
                whole.snapshot.warn(Warning::new(WarningKind::CutShort, message));
            }
            exit::warn(format_args!("interrupted; the mean is of {} whole runs", runs.len()));
        }
        if self.args.has_summary() {
            self.emit(&runs, &mut sinks)?;
        }
        if let Some(recorder) = sinks.recorder {
            recorder.finish()?;
        }
        let plans = std::slice::from_ref(&self.plan);
        if let Some(printer) = sinks.printer {
            exit::unless_closed_pipe(printer.finish(&self.setup, plans, &[]))?;
        }
        status = keep_failure(status, run.finish()?);
        if let Some(error) = sinks.unprinted {
            return Err(error);
        }
        Ok(if self.args.budget.judge_each(&everything)? { exit::OVER_BUDGET } else { status }
            .into())
    }

    fn start(&self) -> anyhow::Result<Started> {
        let (args, schedule) = (self.args, &self.args.schedule);
        let duration = args.run.duration.or(schedule.timeout);
        let duration = duration.map(|duration| duration + schedule.delay.unwrap_or_default());
        let mut run = Run::hold(&RunArgs { duration, workload: args.run.workload.clone() })?;
        let session = plan::builder(args, &self.setup, self.events.clone(), run.pid()).start()?;
        if schedule.timeout.is_some() {
            run.allow_early_exit();
        }
        run.follow(&args.measure.targets.tasks());
        Ok(Started { run, session })
    }

    /// Only now is the usage known to be good, so only now may files be replaced.
    fn open_sinks(&self, session: &mut Session) -> anyhow::Result<Sinks<'a>> {
        if !self.plan.outputs().is_empty() {
            let events = session.snapshot()?.events;
            self.plan.bind(&events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>())?;
        }
        let view = &self.args.view;
        let print_to = view.output.as_deref().filter(|_| self.record_to.is_none());
        let recorder = self.record_to.map(|path| Recorder::create(path, &self.setup));
        Ok(Sinks {
            recorder: recorder.transpose()?,
            printer: Some(Printer::open(view, print_to)?),
            unprinted: None,
        })
    }

    /// Reports the intervals as they pass, and returns the whole run.
    fn measure(&self, started: &mut Started, sinks: &mut Sinks) -> anyhow::Result<Measurement> {
        let Started { run, session } = started;
        let schedule = &self.args.schedule;
        let mut monitor = self.monitor();
        let mut too_short = false;
        // What setting up caused is not part of the run.
        session.reset()?;
        run.start(schedule.delay.filter(|delay| !delay.is_zero()))?;
        if schedule.delay > Some(Duration::ZERO) {
            too_short = run.wait()? == Wake::Done;
            monitor = self.monitor();
            session.reset()?;
        }
        run.set_tick(schedule.interval_print);

        let (mut end_ns, mut intervals) = (0, 0);
        let (mut whole, mut last_interval, mut cut_short) = (None, None, None);
        while whole.is_none() {
            let is_done = run.wait()? == Wake::Done;
            cut_short = run.cut_short(schedule.interval_count.is_some());
            if schedule.interval_print.is_some() {
                let mut snapshot = blank_if(too_short, session.interval()?);
                cut_short.iter().for_each(|warning| snapshot.warn(warning.clone()));
                (end_ns, intervals) = (end_ns + snapshot.elapsed_ns, intervals + 1);
                let interval = last_interval.insert(Measurement::from(snapshot));
                interval.end_ns = Some(end_ns);
            }
            let is_needed = sinks.recorder.is_some() || self.args.budget.is_set();
            let is_unread = sinks.printer.is_none() && !is_needed && run.pid().is_none();
            if is_done || is_unread || Some(intervals) == schedule.interval_count {
                whole = Some(session.snapshot()?);
            }
            self.emit(last_interval.take().as_slice(), sinks)?;
        }
        let mut snapshot = blank_if(too_short, whole.unwrap_or_default());
        if let Some(warning) = cut_short {
            snapshot.warn(warning);
        }
        let times =
            |exit: perf_core::Exit| [exit.user, exit.system].map(|time| time.as_nanos() as u64);
        let mut whole = Measurement::from(snapshot);
        whole.findings = monitor.map(|it| findings(it, &whole.snapshot)).unwrap_or_default();
        whole.workload_ns = run.exit().filter(|_| plan::counts_the_workload(self.args)).map(times);
        Ok(whole)
    }

    fn monitor(&self) -> Option<Monitor> {
        (self.args.has_summary() && self.args.measure.in_interrupts())
            .then(|| Monitor::start().ok())?
    }

    fn emit(&self, runs: &[Measurement], sinks: &mut Sinks) -> anyhow::Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let report = Report::new(&self.setup, runs, std::slice::from_ref(&self.plan))?;
        // Either may fail, and the other still gets the results.
        let stored = sinks.recorder.as_mut().map(|recorder| recorder.add(runs));
        match sinks.printer.as_mut().map(|printer| printer.print(&report, runs)) {
            Some(Err(error)) if exit::is_closed_pipe(&error) => sinks.printer = None,
            Some(Err(error)) if stored.is_some() => {
                (sinks.printer, sinks.unprinted) = (None, Some(error));
            }
            printed => printed.unwrap_or(Ok(()))?,
        }
        Ok(stored.unwrap_or(Ok(()))?)
    }
}

/// The table has its own lines on steal time and the clock, so only interrupts are told.
fn findings(mut monitor: Monitor, snapshot: &Snapshot) -> Vec<String> {
    const MOST: usize = 4;
    monitor.add(snapshot);
    let found = monitor.judge().map(|diagnosis| diagnosis.findings).unwrap_or_default();
    let told = found.iter().filter(|finding| finding.kind.is_about_interrupts()).take(MOST);
    told.map(ToString::to_string).collect()
}

/// A run that ended during its delay has only the moment in which it was read.
fn blank_if(too_short: bool, mut snapshot: Snapshot) -> Snapshot {
    if too_short {
        snapshot.rows.retain(|row| !row.is_part());
        (snapshot.time_squeeze, snapshot.steal_ns) = (None, None);
        for row in &mut snapshot.rows {
            let measured = std::mem::take(row);
            (row.context, row.irq, row.action) = (measured.context, measured.irq, measured.action);
            (row.name, row.cpu) = (measured.name, measured.cpu);
            row.events = vec![perf_irq::Count::default(); measured.events.len()];
        }
        let message = "the run ended during --delay, so nothing was measured";
        snapshot.warn(Warning::new(WarningKind::NothingMeasured, message));
    }
    snapshot
}

/// One failure among repeated runs is not hidden by a later success.
fn keep_failure(earlier: u8, later: u8) -> u8 {
    if later == 0 { earlier } else { later }
}
