//! Why a task ran late.
//!
//! Each wait of the chosen tasks is timed in the kernel: from a timer, an interrupt, a wake-up or a
//! preemption, until the task has a CPU. A long one is then divided among what held it up.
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

mod aside;
mod budget;
mod builder;
mod collect;
mod explain;
mod ranking;
mod report;
mod stack;
mod throttle;
mod ticker;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aside::Aside;
pub use builder::LateBuilder;
use collect::State;
pub use report::{Culprit, FirstLink, Start, Summary, Wakeup};
use stack::Functions;

use super::runner::Runner;
use super::threads::{self, Threads};
use crate::backend::ebpf::{Lateness, check_memory, kernel_functions};
use crate::backend::{Request, lock};
use crate::model::activity::Wait;
use crate::model::grouped;
use crate::{
    CpuSet, Error, Histogram, Message, Setting, Snapshot, Spelling, Split, Warning, WarningKind,
    message,
};

/// The measurement, while it runs. Dropping it takes everything out of the kernel.
pub struct Late {
    runner: Runner<State>,
    aside: Arc<Mutex<Aside>>,
    /// The CPUs that a thread of ours was moved off.
    strayed: Arc<Mutex<BTreeSet<u32>>>,
    /// What to say if nothing waits.
    why_none: Option<Message>,
    spelling: Option<Spelling>,
}

impl Late {
    /// Starts describing a measurement, for [`start`](Self::start).
    pub fn builder() -> LateBuilder {
        LateBuilder::default()
    }

    /// Times the waits of the builder's [`pid`](LateBuilder::pid), [`tid`](LateBuilder::tid),
    /// [`cgroup`](LateBuilder::cgroup) or [`workload`](LateBuilder::workload), and of what they start.
    /// Without any, it starts a periodic thread of its own: one on each of
    /// [`cpus`](LateBuilder::cpus), if those are given.
    pub fn start(builder: LateBuilder) -> Result<Self, Error> {
        let (options, builder) = (&builder, builder.session.clone());
        let spelling = builder.spelling;
        let (mut request, kept_off) = super::prepare(builder)?;
        let names_none =
            request.pids.is_empty() && request.tids.is_empty() && request.cgroups.is_empty();
        let has_tasks = !names_none || request.workload.is_some();
        let why_none = has_tasks.then(|| why_none(&request));
        request.pids.extend(request.workload.filter(|_| names_none));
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
        check_memory(&request)?;
        let (functions, aside) = (Functions::from_iter(kernel_functions()), Arc::default());
        let runner = Runner::start(request, kept_off, threads, |meter| {
            Ok(State::new(meter.wakeups()?, functions, Arc::clone(&aside), options))
        })?;
        runner.lock().1.wakeups.start();
        runner.threads.go();
        Ok(Self { runner, aside, strayed, why_none, spelling })
    }

    /// The long waits since this was last called, in order. There are none with
    /// [`LateBuilder::worst`]. Beyond 100,000, further ones are counted as lost.
    pub fn wakeups(&self) -> Vec<Wakeup> {
        std::mem::take(&mut self.runner.lock().1.done)
    }

    /// The longest wait since this was last called, if it reached [`LateBuilder::alert_at`].
    pub fn alert(&self) -> Option<Wakeup> {
        self.runner.lock().1.alert.take()
    }

    /// The figures of all waits so far. Those that are not over are in them, but not yet in the ranking.
    pub fn summary(&self) -> Result<Summary, Error> {
        let (meter, state) = &mut *self.runner.lock();
        let snapshot = self.runner.snapshot(meter)?;
        let lateness = state.wakeups.lateness();
        Ok(self.sum_up(state, &snapshot, lateness, &state.wakeups.open()))
    }

    /// Ends the measurement. It gives the waits that have not been fetched, or the worst, with those
    /// that were still open.
    pub fn finish(mut self) -> Result<(Vec<Wakeup>, Summary), Error> {
        lock(&self.aside).release();
        let result = {
            let (meter, state) = &mut *self.runner.lock();
            state.wakeups.stop();
            let open = state.wakeups.open();
            let snapshot = self.runner.snapshot(meter)?;
            let (wakeups, open) = state.finish(meter, open);
            (wakeups, self.sum_up(state, &snapshot, state.wakeups.lateness(), &open))
        };
        self.runner.threads.stop();
        Ok(result)
    }

    fn sum_up(
        &self,
        state: &State,
        snapshot: &Snapshot,
        ended: Lateness,
        open: &[Wait],
    ) -> Summary {
        let with = |all: Histogram, wait: &Wait| all.plus(&Histogram::of(wait.late_ns()));
        let histogram = open.iter().fold(ended.histogram, with);
        let preemptions =
            ended.preemptions + open.iter().filter(|it| it.was_preempted).count() as u64;
        let (waits, unlisted) = (histogram.count(), state.wakeups.overwritten + state.unfetched);
        let mut own = Vec::new();
        if unlisted > 0 {
            let (count, threshold) = (grouped(unlisted), Setting::LateBy);
            let message = message!("{count} waits came too fast to be listed; raise {threshold}");
            own.push(Warning::new(WarningKind::Incomplete, message));
        }
        if ended.untimed > 0 {
            let message = format!(
                "{} waits are in no figure: no probe saw them begin or end, too many tasks waited at once, or without BTF a deadline task may have yielded",
                grouped(ended.untimed)
            );
            own.push(Warning::new(WarningKind::Dropped, message).about("waits"));
        }
        let strayed: CpuSet = lock(&self.strayed).iter().copied().collect();
        if !strayed.is_empty() {
            let message = format!(
                "CPU {strayed} went offline or left our cpuset, and had no thread of ours for that time"
            );
            own.push(Warning::new(WarningKind::CpuNotMeasured, message).about(&strayed));
        }
        let why_none = self.why_none.clone().filter(|_| waits + ended.untimed == 0);
        own.extend(why_none.map(|message| Warning::new(WarningKind::Hint, message).about("waits")));
        // A wait is timed by the scheduler's tracepoints. It needs only the clock, and its CPU.
        let mut of_parts = super::warnings(snapshot, Vec::new(), self.spelling);
        of_parts
            .retain(|it| !matches!(it.kind, WarningKind::PoorClock | WarningKind::CpuNotMeasured));
        let culprits = state.ranking.culprits();
        Summary {
            schema: crate::model::SCHEMA,
            started_at: snapshot.started_at,
            origin: crate::Provenance::here(),
            elapsed_ns: snapshot.elapsed_ns,
            wakeups: waits.saturating_sub(preemptions),
            unfinished: open.len() as u64,
            mean_ns: histogram.sum.checked_div(waits),
            p99_ns: histogram.quantile(0.99),
            max_ns: histogram.quantile(1.0),
            lost: unlisted + ended.untimed,
            unranked_ns: histogram.sum.saturating_sub(culprits.iter().map(|it| it.ns).sum()),
            steal_ns: snapshot.steal_ns,
            warnings: super::warnings(snapshot, own, self.spelling),
            last_alert: state.alert.clone(),
            preemptions,
            culprits,
            histogram,
            of_parts,
        }
    }
}

impl std::fmt::Debug for Late {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Late").finish_non_exhaustive()
    }
}

impl Drop for Late {
    fn drop(&mut self) {
        // In a forked child, a thread that does not exist there may have the lock.
        if self.runner.threads.are_here() {
            lock(&self.aside).release();
        }
    }
}

fn why_none(request: &Request) -> Message {
    let elsewhere = if request.cpus.is_some() { ", or only on other CPUs" } else { "" };
    let why = format!(
        "no watched task waited for a CPU: they slept throughout, or ran undisturbed{elsewhere}"
    );
    let (pid, cgroup) = (Setting::Pid, Setting::Cgroup);
    if !request.pids.is_empty() {
        message!(
            "{why}. Workers that are other processes, and were started before this run, are not watched: name them with {pid}, or their cgroup with {cgroup}"
        )
    } else if !request.tids.is_empty() {
        message!("{why}. The other threads of their process are not watched: name it with {pid}")
    } else if !request.cgroups.is_empty() {
        message!("{why}, or the cgroup has none")
    } else {
        message!("{why}")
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
