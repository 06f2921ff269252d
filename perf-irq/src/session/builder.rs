use std::time::Duration;

use perf_core::{CpuSet, EventList};

use super::absent::Absent;
use super::{Origin, Session};
use crate::backend::{self, Request};
use crate::thread::affinity::{self, KeptOff};
use crate::{Backend, Error, Spelling, Split};

#[derive(Clone, Debug)]
pub(super) enum Events {
    Text(String),
    Parsed(EventList),
}

/// Describes a [`Session`]. Each method that takes a list can be called again, and adds to it.
/// All mistakes are reported by [`start`](Self::start).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) request: Request,
    /// `None` is the default events.
    pub(super) events: Option<Vec<Events>>,
    pub(super) outside: bool,
    pub(super) unbound: bool,
    pub(crate) keep_off_cpus: bool,
    /// A list of CPUs that could not be parsed, for `start` to report.
    pub(super) bad_cpus: Option<Error>,
    pub(crate) spelling: Option<Spelling>,
}

impl Builder {
    /// Selects handlers and system vectors: `8`, `24-31`, `11:1`, `rtc0`, `nvme*`, `LOC`, `all`,
    /// or a comma list of those.
    pub fn hardirq(mut self, selectors: impl Into<String>) -> Self {
        self.request.selectors.hardirq.push(selectors.into());
        self
    }

    /// Selects threaded handlers, as for [`hardirq`](Self::hardirq).
    pub fn irq_thread(mut self, selectors: impl Into<String>) -> Self {
        self.request.selectors.thread.push(selectors.into());
        self
    }

    /// Selects handlers together with their threads.
    pub fn irq(self, selectors: impl Into<String>) -> Self {
        let selectors = selectors.into();
        self.hardirq(selectors.clone()).irq_thread(selectors)
    }

    /// Selects softirqs: `NET_RX`, `3`, `all`, or a comma list of those.
    pub fn softirq(mut self, softirqs: impl Into<String>) -> Self {
        self.request.selectors.softirq.push(softirqs.into());
        self
    }

    /// Selects the threads of threaded NAPI by device, in any network namespace: `eth0`, `eth*`,
    /// `backlog`, `all`, or a comma list of those.
    pub fn napi(mut self, devices: impl Into<String>) -> Self {
        self.request.selectors.napi.push(devices.into());
        self
    }

    /// Selects work items by function: `vmstat_update`, `nvme_*`, `all`, or a comma list of those.
    /// They are measured only when selected.
    pub fn workqueue(mut self, functions: impl Into<String>) -> Self {
        self.request.selectors.workqueue.push(functions.into());
        self
    }

    /// Counts what is left when every interrupt context is taken away.
    pub fn outside_irq(mut self) -> Self {
        self.outside = true;
        self
    }

    /// Counts everything, as `perf stat` does. It loads no BPF.
    pub fn unbound(mut self) -> Self {
        self.unbound = true;
        self
    }

    /// Adds events, written as for `perf stat -e`.
    pub fn events(mut self, events: impl Into<String>) -> Self {
        self.events.get_or_insert_default().push(Events::Text(events.into()));
        self
    }

    /// Adds events that are already parsed.
    pub fn event_list(mut self, events: EventList) -> Self {
        self.events.get_or_insert_default().push(Events::Parsed(events));
        self
    }

    /// Leaves the default events out. Calls and times need none.
    pub fn no_events(mut self) -> Self {
        self.events.get_or_insert_default();
        self
    }

    /// Measures only these CPUs: a list such as `"0-3,8"`, one number, or a [`CpuSet`].
    pub fn cpus(mut self, cpus: impl ToString) -> Self {
        match cpus.to_string().parse::<CpuSet>() {
            Ok(more) => {
                let earlier = self.request.cpus.iter().flat_map(CpuSet::iter);
                self.request.cpus = Some(earlier.chain(more.iter()).collect());
            }
            Err(error) => self.bad_cpus = Some(error),
        }
        self
    }

    /// Counts whole CPUs even though there is a [`workload`](Self::workload). Interrupt contexts
    /// always are.
    pub fn all_cpus(mut self) -> Self {
        self.request.all_cpus = true;
        self
    }

    /// Moves the calling thread off the [`cpus`](Self::cpus) until the session is dropped, if it
    /// has anywhere else to run. Threads and children that it starts meanwhile inherit that.
    pub fn keep_off_cpus(mut self) -> Self {
        self.keep_off_cpus = true;
        self
    }

    /// Keeps only what hits this process, and the children that it starts from now on.
    pub fn pid(mut self, pid: u32) -> Self {
        self.request.pids.push(pid);
        self
    }

    /// Keeps only what hits this thread, and those that it starts from now on.
    pub fn tid(mut self, tid: u32) -> Self {
        self.request.tids.push(tid);
        self
    }

    /// Keeps only what hits this cgroup, or one below it.
    pub fn cgroup(mut self, cgroup: impl Into<String>) -> Self {
        self.request.cgroups.push(cgroup.into());
        self
    }

    /// Names a child that is about to exec, such as a held [`perf_core::Workload`].
    /// [`unbound`](Self::unbound) and [`outside_irq`](Self::outside_irq) then count it and its
    /// children. Interrupt contexts are counted whoever they hit.
    pub fn workload(mut self, pid: u32) -> Self {
        self.request.workload = Some(pid);
        self
    }

    /// Divides rows further.
    pub fn split(mut self, split: Split) -> Self {
        self.request.splits.push(split);
        self
    }

    /// Gives each of these kernel functions a row within each context: a comma list of names,
    /// globs and `[module]`s. It takes a kernel with kprobes or fentry, and at most 8192 functions.
    pub fn inside(mut self, functions: impl Into<String>) -> Self {
        self.request.inside.push(functions.into());
        self.split(Split::Inside)
    }

    /// Leaves the probe's own cost in the results.
    pub fn raw(mut self) -> Self {
        self.request.raw = true;
        self
    }

    /// Fills [`Row::latency`](crate::Row::latency).
    pub fn latency(mut self) -> Self {
        self.request.latency = true;
        self
    }

    /// Where calls are divided into [parts](crate::Row::is_part), gives the context's own row the
    /// histogram, quantiles and maximum of its whole calls. Its total time stays without the parts.
    pub fn whole_calls(mut self) -> Self {
        self.request.whole_calls = true;
        self
    }

    /// Has [`Session::snapshot`] keep about this many rows, in place of 100,000 or what a small
    /// machine has room for, for what comes and goes: victims, senders, devices, NAPI threads,
    /// replaced handlers and a line's CPUs. Those idle longest are added to rows that name no
    /// victim or CPU, or have the name `(other)`.
    /// A program that takes its rows from [`Session::interval`] can ask for 0.
    pub fn max_passing_rows(mut self, rows: usize) -> Self {
        self.request.max_passing_rows = Some(rows);
        self
    }

    /// Accepts a selector of handlers, NAPI threads or work items that matches nothing yet, and
    /// measures them once they come. Until then it is among [`Session::awaited`], with a warning.
    pub fn wait_for_matches(mut self) -> Self {
        self.request.selectors.waits = true;
        self
    }

    /// Fills [`Row::event_histogram`](crate::Row::event_histogram) for the event with this name.
    pub fn event_histogram(mut self, event: impl Into<String>) -> Self {
        self.request.event_histogram = Some(event.into());
        self
    }

    /// Keeps each call whose `time_ns` is at least this, for [`Session::invocations`].
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// let mut session = perf_irq::Session::builder().trace(Duration::from_micros(50)).start()?;
    /// std::thread::sleep(Duration::from_secs(1));
    /// for call in session.invocations()? {
    ///     println!("{:?} took {} ns from {:?}", call.name, call.time_ns, call.victim.comm);
    /// }
    /// # Ok::<(), perf_irq::Error>(())
    /// ```
    pub fn trace(mut self, slower_than: Duration) -> Self {
        self.request.trace = Some(slower_than);
        self
    }

    /// Keeps a moving window of all calls and task switches in the kernel, and turns each call that
    /// [`trace`](Self::trace) finds into one of [`Session::incidents`], with this much time, at most
    /// a second, on each side. There are no [`invocations`](Session::invocations) then.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// let builder = perf_irq::Session::builder().trace(Duration::from_millis(1));
    /// let mut session = builder.around(Duration::from_millis(5)).start()?;
    /// std::thread::sleep(Duration::from_secs(60));
    /// for incident in session.incidents()? {
    ///     println!("{} beside {} calls", incident.call.id(), incident.calls.len());
    /// }
    /// # Ok::<(), perf_irq::Error>(())
    /// ```
    pub fn around(mut self, each_side: Duration) -> Self {
        self.request.around = Some(each_side);
        self
    }

    /// For this long after an incident, only a slower call makes another, which
    /// [replaces](crate::Incident::replaces) it. The others are only [counted](crate::Snapshot::slow_calls).
    pub fn incident_spacing(mut self, spacing: Duration) -> Self {
        self.request.incident_spacing = spacing;
        self
    }

    /// Insists on one back end. Otherwise the native ABI is used where it exists and is enough.
    /// [`Backend::Proc`] gives calls alone, needs no rights, and leaves the measured CPUs untouched.
    /// It also stands in on a kernel without BPF, if it can do all that was asked, with the warning
    /// [`CountsOnly`](crate::WarningKind::CountsOnly).
    pub fn backend(mut self, backend: Backend) -> Self {
        self.request.backend = Some(backend);
        self
    }

    /// Fails on a kernel without BPF, where the session would otherwise have only /proc's counts.
    pub fn no_fallback(mut self) -> Self {
        self.request.needs_times = true;
        self
    }

    /// Has the snapshots' warnings name each [`Setting`](crate::Setting) as the caller's own
    /// program does.
    pub fn spelling(mut self, spelling: Spelling) -> Self {
        self.spelling = Some(spelling);
        self
    }

    /// Starts the session. Counting has begun when this returns.
    pub fn start(self) -> Result<Session, Error> {
        let (mut absent, spelling) = (Absent::default(), self.spelling);
        let (request, kept_off) = self.prepare_noting(&mut absent)?;
        let (engine, origin) = (backend::start(&request)?, Origin::now());
        Ok(Session {
            engine,
            origins: [origin.clone(), origin],
            absent,
            coverage: request.coverage(),
            awaited: super::awaited::Awaited::new(&request.selectors),
            call_columns: request.call_columns().into(),
            spelling,
            request,
            known_lost: 0,
            held_calls: Vec::new(),
            _kept_off: kept_off,
        })
    }

    /// Starts the session, runs `work`, and returns its result with what was measured meanwhile.
    /// That is every selected interrupt, whoever it hit, unless [`pid`](Self::pid) narrows it.
    pub fn measure<T>(self, work: impl FnOnce() -> T) -> Result<(T, crate::Snapshot), Error> {
        let mut session = self.start()?;
        let result = work();
        Ok((result, session.snapshot()?))
    }

    pub(crate) fn is_outside_contexts(&self) -> bool {
        self.outside || self.unbound
    }

    /// The same contexts, on every CPU and for every task.
    pub(crate) fn without_targets(self) -> Self {
        let request = Request { selectors: self.request.selectors, ..Request::default() };
        Self { request, ..self }
    }

    pub(crate) fn prepare(self) -> Result<(Request, Option<KeptOff>), Error> {
        self.prepare_noting(&mut Absent::default())
    }

    fn prepare_noting(self, absent: &mut Absent) -> Result<(Request, Option<KeptOff>), Error> {
        let keep_off_cpus = self.keep_off_cpus;
        let request = self.into_request(absent)?;
        let kept_off = request.cpus.as_ref().filter(|_| keep_off_cpus).and_then(affinity::keep_off);
        Ok((request, kept_off))
    }
}
