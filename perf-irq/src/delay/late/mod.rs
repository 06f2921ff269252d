//! Why a task woke late.
//!
//! Each wake-up of the chosen tasks is timed in the kernel, from when its timer was due until the
//! task has a CPU. A late one is then divided among what held it up.
//!
//! ```no_run
//! use std::time::Duration;
//! use perf_irq::late::Late;
//!
//! let late = Late::start(Late::builder().pid(4711).slower_than(Duration::from_micros(200)))?;
//! std::thread::sleep(Duration::from_secs(60));
//! let (wakeups, summary) = late.finish()?;
//! for wakeup in wakeups {
//!     println!("{} ns late. {}", wakeup.late_ns, wakeup.explanation);
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```

mod builder;
mod explain;
mod report;
mod stack;
mod ticker;

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use builder::LateBuilder;
use explain::Evidence;
pub use report::{Summary, Wakeup};
use stack::Functions;

use super::runner::{Collector, Runner};
use super::threads::{self, Threads};
use super::timeline::Timeline;
use crate::analysis::worst::Worst;
use crate::backend::clock::{self, Steps};
use crate::backend::ebpf::{Meter, Wakeups, kernel_functions};
use crate::backend::lock;
use crate::model::activity::Wait;
use crate::model::grouped;
use crate::namespace::Steal;
use crate::{CpuSet, Error, Setting, Source, Spelling, Split, Warning, WarningKind, message};

/// A wake-up is explained only after this long, by when a tick has accounted for any steal time.
const HOLD_NS: u64 = 10_000_000;
/// Readings of the steal time are kept for wake-ups that are up to some 20 s late.
const STEAL_READINGS: usize = 1024;
/// The most that wait to be fetched.
const MAX_WAITING: usize = 100_000;

/// The measurement, while it runs. Dropping it takes everything out of the kernel.
pub struct Late {
    runner: Runner<State>,
    /// The CPUs that a thread of ours was moved off.
    strayed: Arc<Mutex<BTreeSet<u32>>>,
    spelling: Option<Spelling>,
}

struct State {
    wakeups: Wakeups,
    functions: Functions,
    steal: VecDeque<(u64, Steal)>,
    threshold_ns: u64,
    /// Late wake-ups that ended less than [`HOLD_NS`] ago.
    held: Vec<Wait>,
    done: Vec<Wakeup>,
    worst: Option<Worst<Wakeup>>,
    /// Late wake-ups that were dropped because `done` was full.
    unfetched: u64,
}

impl Late {
    /// Starts describing a measurement, for [`start`](Self::start).
    pub fn builder() -> LateBuilder {
        LateBuilder::default()
    }

    /// Times the wake-ups of the builder's [`pid`](LateBuilder::pid), [`tid`](LateBuilder::tid) or
    /// [`workload`](LateBuilder::workload), and of what they start. Without any, it starts a periodic
    /// thread of its own: one on each of [`cpus`](LateBuilder::cpus), if those are given.
    pub fn start(builder: LateBuilder) -> Result<Self, Error> {
        let (options, builder) = (&builder, builder.session.clone());
        let spelling = builder.spelling;
        let (mut request, kept_off) = super::prepare(builder)?;
        if request.pids.is_empty() && request.tids.is_empty() {
            request.pids.extend(request.workload);
        }
        let has_tasks = !request.pids.is_empty() || !request.tids.is_empty();
        let (period, mut threads) = (check(options, has_tasks)?, Threads::new());
        let cpus = request.cpus.clone();
        let places = cpus.as_ref().map_or(vec![None], |cpus| cpus.iter().map(Some).collect());
        let strayed = Arc::<Mutex<BTreeSet<u32>>>::default();
        for cpu in places.into_iter().filter(|_| !has_tasks) {
            let strayed = Arc::clone(&strayed);
            threads.add("perf-irq-late", cpu, options.priority, move |stop| {
                ticker::tick(period, cpu, &strayed, stop)
            })?;
        }
        request.tids.extend(&threads.tids);
        (request.lateness, request.splits) = (true, vec![Split::Callback]);
        let functions = Functions(kernel_functions());
        let runner = Runner::start(request, kept_off, threads, |meter| {
            let state = State {
                functions,
                wakeups: meter.wakeups()?,
                steal: Steal::read().map(|steal| (clock::now_ns(), steal)).into_iter().collect(),
                threshold_ns: options.slower_than.as_nanos().try_into().unwrap_or(u64::MAX),
                held: Vec::new(),
                done: Vec::new(),
                worst: options.worst.map(Worst::new),
                unfetched: 0,
            };
            state.wakeups.set_threshold(state.threshold_ns);
            Ok(state)
        })?;
        runner.threads.go();
        Ok(Self { runner, strayed, spelling })
    }

    /// The late wake-ups since this was last called, in order. There are none with
    /// [`LateBuilder::worst`]. Beyond 100,000, further ones are counted as lost.
    pub fn wakeups(&self) -> Vec<Wakeup> {
        std::mem::take(&mut self.runner.lock().1.done)
    }

    /// The figures of all wake-ups so far.
    pub fn summary(&self) -> Result<Summary, Error> {
        let (meter, state) = &mut *self.runner.lock();
        let snapshot = self.runner.snapshot(meter)?;
        let (histogram, lost) = state.wakeups.lateness();
        let (wakeups, lost) = (histogram.count(), lost + state.unfetched);
        let mut own = Vec::new();
        if lost > 0 {
            let message = message!(
                "{} wake-ups came too fast to be listed; raise {}",
                grouped(lost),
                Setting::LateBy
            );
            own.push(Warning::new(WarningKind::Incomplete, message));
        }
        let strayed: CpuSet = lock(&self.strayed).iter().copied().collect();
        if !strayed.is_empty() {
            let message = format!(
                "CPU {strayed} went offline or left our cpuset, and had no thread of ours for that time"
            );
            own.push(Warning::new(WarningKind::CpuNotMeasured, message).about(&strayed));
        }
        Ok(Summary {
            schema: crate::model::SCHEMA,
            started_at: snapshot.started_at,
            origin: crate::Provenance::here(),
            elapsed_ns: snapshot.elapsed_ns,
            mean_ns: histogram.sum.checked_div(wakeups),
            p99_ns: histogram.quantile(0.99),
            max_ns: histogram.quantile(1.0),
            steal_ns: snapshot.steal_ns,
            warnings: super::warnings(&snapshot, own, self.spelling),
            wakeups,
            lost,
            histogram,
        })
    }

    /// Ends the measurement. It gives the wake-ups that have not been fetched, or the worst.
    pub fn finish(mut self) -> Result<(Vec<Wakeup>, Summary), Error> {
        self.runner.threads.stop();
        let summary = self.summary()?;
        let (meter, state) = &mut *self.runner.lock();
        state.threshold_ns = u64::MAX;
        state.wakeups.set_threshold(u64::MAX);
        std::thread::sleep(Duration::from_nanos(HOLD_NS));
        state.collect(meter);
        let done = std::mem::take(&mut state.done);
        Ok((state.worst.take().map_or(done, Worst::slowest_first), summary))
    }
}

impl std::fmt::Debug for Late {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Late").finish_non_exhaustive()
    }
}

impl Collector for State {
    fn collect(&mut self, meter: &mut Meter) {
        let now_ns = clock::now_ns();
        self.held.extend(self.wakeups.drain());
        meter.maintain();
        if !self.steal.is_empty() {
            self.steal.extend(Steal::read().map(|steal| (clock::now_ns(), steal)));
            self.steal.drain(..self.steal.len().saturating_sub(STEAL_READINGS));
        }
        let late_ns = |wait: &Wait| wait.ran_ns.saturating_sub(wait.due_ns());
        let mut waits: Vec<_> =
            self.held.extract_if(.., |it| it.ran_ns + HOLD_NS <= now_ns).collect();
        waits.retain(|it| self.worst.as_ref().is_none_or(|worst| worst.has_room_for(late_ns(it))));
        waits.sort_by_key(Wait::due_ns);
        let Some((first, last_ns)) = waits.first().zip(waits.iter().map(|it| it.ran_ns).max())
        else {
            return;
        };
        // Other CPUs' timer interrupts and the call that woke the task can end a little later.
        let span = first.due_ns()..last_ns + HOLD_NS / 2;
        let mut cpus = BTreeSet::from_iter(meter.cpus());
        if waits.iter().all(|wait| late_ns(wait) < explain::LONG_NS) {
            let segments =
                waits.iter().flat_map(|it| it.segments.iter().filter_map(|(cpu, _)| *cpu));
            cpus = &cpus & &segments.chain(waits.iter().map(|wait| wait.waker_cpu)).collect();
        }
        let timelines =
            cpus.into_iter().map(|cpu| (cpu, Timeline::new(meter.activity(cpu, &span))));
        let evidence = Evidence {
            timelines: &timelines.collect(),
            functions: &self.functions,
            steal: &self.steal,
        };
        let (steps, incomplete) = (Steps::update(), Source::unexplained(Source::INCOMPLETE));
        for wait in waits {
            let parts = evidence.explain(&wait);
            let wakeup = Wakeup {
                schema: crate::model::SCHEMA,
                at: steps.wall_time(wait.due_ns()),
                due_ns: wait.due_ns(),
                timer: wait.timer.is_some(),
                cpu: wait.cpu,
                late_ns: late_ns(&wait),
                incomplete: parts.iter().any(|part| part.source == incomplete),
                explanation: explain::sentence(&wait, &parts),
                task: wait.task,
                parts,
            };
            match &mut self.worst {
                Some(worst) => worst.offer(wakeup.late_ns, wakeup),
                None if self.done.len() < MAX_WAITING => self.done.push(wakeup),
                None => self.unfetched += 1,
            }
        }
        if let Some(bar_ns) = self.worst.as_ref().and_then(Worst::bar_ns) {
            self.wakeups.set_threshold(self.threshold_ns.max(bar_ns));
        }
    }
}

/// The period of our own threads.
fn check(options: &LateBuilder, has_tasks: bool) -> Result<Duration, Error> {
    super::check_worst(options.worst.unwrap_or(0))?;
    threads::check_priority(options.priority)?;
    if has_tasks && (options.period.is_some() || options.priority.is_some()) {
        return Err(Error::usage(
            "a period and a priority are those of late's own threads, which it starts only if no task is given",
        ));
    }
    let period = options.period.unwrap_or(Duration::from_millis(1));
    if !(Duration::from_micros(50)..=Duration::from_secs(1)).contains(&period) {
        return Err(Error::usage("the period must be from 50us to 1s"));
    }
    Ok(period)
}
