use serde::{Deserialize, Serialize};

use super::{
    Callback, Cause, Context, Count, CountState, Device, Figure, Histogram, Owner, Part, Paused,
    Victim, Work, WorkUnit, cores,
};

/// What one context cost. Whatever does not apply, or was not measured, is `None`.
///
/// Time and events are exclusive: a context that interrupts another is charged to itself alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Row {
    /// The kind of context.
    pub context: Context,
    /// The line of a handler or thread.
    pub irq: Option<u32>,
    /// The action's index on its line, from 0.
    pub action: Option<u32>,
    /// The action, the vector's label or the softirq. It comes from outside: escape it for display.
    pub name: Option<String>,
    /// The CPU, when rows are split by CPU.
    pub cpu: Option<u32>,
    /// Who was interrupted, when rows are split by victim or cgroup.
    pub victim: Option<Victim>,
    /// What set the work off, when rows are split by cause.
    pub cause: Option<Cause>,
    /// The handler, tasklet or IPI function, when rows are split by function or cause. The
    /// callback, when they are split by callback.
    pub function: Option<String>,
    /// The module that holds `function`, or `inside`.
    pub module: Option<String>,
    /// What kind of callback `function` is, when rows are split by callback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback: Option<Callback>,
    /// The network device or disk, when rows are split by device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Device>,
    /// The packets or requests of `device`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// For a handler or its thread, when rows are split by device: it belongs to a device that has
    /// such work, so it is part of what a packet or a request costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serves: Option<WorkUnit>,
    /// The function, of those that [`Builder::inside`](crate::Builder::inside) chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inside: Option<String>,
    /// For whom the work was done, when rows are split by owner. Such a row's `calls` are
    /// callbacks, work items, packets or requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Completed invocations.
    pub calls: Option<u64>,
    /// Calls that returned `IRQ_HANDLED` or `IRQ_WAKE_THREAD`; `None` where only a stub runs.
    pub handled: Option<u64>,
    /// Calls that returned `IRQ_NONE`.
    pub unhandled: Option<u64>,
    /// Softirq calls that ran in ksoftirqd.
    pub ksoftirqd_calls: Option<u64>,
    /// Total time, without the probe's cost.
    pub time_ns: Option<u64>,
    /// Total time as measured.
    pub raw_time_ns: Option<u64>,
    /// The longest call.
    pub max_ns: Option<u64>,
    /// The median call.
    pub p50_ns: Option<u64>,
    /// The 99th percentile of calls.
    pub p99_ns: Option<u64>,
    /// The longest call as measured.
    pub raw_max_ns: Option<u64>,
    /// The 99th percentile as measured.
    pub raw_p99_ns: Option<u64>,
    /// The longest calls, if they may be pauses of a virtual CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) paused: Option<Paused>,
    /// The time is too small to tell from the error of the probe's cost.
    pub within_noise: bool,
    /// How far the probe can have put the total time off, and then each event. Empty if unknown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) noise: Vec<u64>,
    /// Time per call, in nanoseconds.
    pub time_histogram: Option<Histogram>,
    /// Nanoseconds from raise or wake-up to run, when asked for.
    pub latency: Option<Histogram>,
    /// One event per call, when asked for.
    pub event_histogram: Option<Histogram>,
    /// One count for each of [`Snapshot::events`](crate::Snapshot::events), in that order.
    pub events: Vec<Count>,
    /// The row's share on each kind of core, where those differ in the events that they have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) cores: Vec<Row>,
    /// It is such a share of a plain count, and has only the events that cores count.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_core_share: bool,
}

impl Row {
    /// Whether the row is a callback, a device, an owner or a chosen function, and so a part of its
    /// context's calls. Its `calls` are its own. The context keeps a row for what is left, which has the
    /// context's calls. Time and events add up over both kinds of row.
    pub fn is_part(&self) -> bool {
        self.callback.is_some()
            || self.device.is_some()
            || self.inside.is_some()
            || self.owner.is_some()
    }

    /// Which [part](Self::is_part) it is, if it is one.
    /// It has `function`, `module`, `callback`, `device`, `inside` and `owner`, and prints as its name.
    pub fn part(&self) -> Option<Part> {
        let has_function = self.callback.is_some() || self.inside.is_some();
        self.is_part().then(|| Part {
            function: self.function.clone().filter(|_| self.callback.is_some()),
            module: self.module.clone().filter(|_| has_function),
            callback: self.callback,
            device: self.device.clone(),
            inside: self.inside.clone(),
            owner: self.owner.clone(),
        })
    }

    /// The mean time of a call. It leaves out time that belongs to none, such as what is left of a
    /// softirq around its tasklets, or a thread's call that has not ended.
    pub fn mean_ns(&self) -> Option<f64> {
        let (time, calls) = (self.time_ns?, self.calls.filter(|calls| *calls != 0)?);
        let of_calls = self.time_histogram.as_ref().filter(|histogram| histogram.count() == calls);
        Some(of_calls.map_or(time, |histogram| histogram.sum.min(time)) as f64 / calls as f64)
    }

    /// Adds up rows, such as a device's queues. Of the fields that say what was measured, the sum
    /// keeps those that all rows share; `context` is the first row's.
    ///
    /// A sum of contexts and their [parts](Self::is_part) has the contexts' calls. It has no
    /// figures for single calls, since no row holds a whole one. It has the devices' work if it
    /// is of one context, and no packet or request can have been counted by two of them.
    pub fn total<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<Row> {
        let rows: Vec<_> = rows.into_iter().collect();
        let shares = rows.iter().flat_map(|row| row.shares());
        let mut kinds = cores::by_kind(shares.clone(), |row| row);
        // A plain count on one kind of core does not show its kind by itself.
        if kinds.is_empty() && shares.clone().all(|share| share.is_core_share) {
            kinds.push(shares.collect());
        }
        let cores = kinds.iter().filter_map(|shares| Some(Self::total_of(shares)?.into_share()));
        Some(Self { cores: cores.collect(), ..Self::total_of(&rows)? })
    }

    /// Only the sums, which is all that the share of one kind of core needs.
    pub(crate) fn into_share(self) -> Self {
        Self { latency: None, cores: Vec::new(), ..self.without_single_calls() }
    }

    fn total_of(rows: &[&Row]) -> Option<Row> {
        let (parts, rests): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.is_part());
        let all = Self::sum_of(rows)?;
        let Some(rests) = Self::sum_of(&rests).filter(|_| !parts.is_empty()) else {
            return Some(all);
        };
        let Self { calls, handled, unhandled, ksoftirqd_calls, latency, .. } = rests;
        let is_one_context = all.name.is_some() && rows.iter().all(|it| it.context == all.context);
        let mut works = parts.iter().filter_map(|row| row.work).filter(|_| is_one_context);
        Some(Self {
            work: works.next().and_then(|first| works.try_fold(first, Work::plus)),
            calls,
            handled,
            unhandled,
            ksoftirqd_calls,
            latency,
            ..all.without_single_calls()
        })
    }

    /// Drops all that the clock measured.
    pub(crate) fn forget_times(&mut self) {
        (self.time_ns, self.raw_time_ns, self.max_ns, self.raw_max_ns) = (None, None, None, None);
        (self.p50_ns, self.p99_ns, self.raw_p99_ns, self.paused) = (None, None, None, None);
        (self.time_histogram, self.latency, self.within_noise) = (None, None, false);
        self.cores.iter_mut().for_each(Self::forget_times);
    }

    fn without_single_calls(self) -> Self {
        Self {
            max_ns: None,
            p50_ns: None,
            p99_ns: None,
            raw_max_ns: None,
            raw_p99_ns: None,
            time_histogram: None,
            event_histogram: None,
            ..self
        }
    }

    fn sum_of(rows: &[&Row]) -> Option<Row> {
        // Such a row is itself a sum of parts, and may have held the longest call.
        let hides_calls = rows.iter().any(|it| {
            let is_timed = it.calls > Some(0) && it.time_ns.is_some();
            is_timed && it.max_ns.is_none() && it.time_histogram.is_none()
        });
        let (first, rest) = rows.split_first()?;
        let mut total = (*first).clone();
        // The probe's cost is a constant per call, so it is the gap between the two maxima.
        let mut probe_ns = total.probe_ns();
        for row in rest {
            probe_ns = probe_ns.max(row.probe_ns());
            total.add(row);
        }
        total.take_quantiles(probe_ns);
        // An NMI's time is also in whatever it interrupted, which may be one of the other rows.
        let is_nmi = |row: &Row| row.context == Context::Nmi;
        let ran = || rows.iter().filter(|row| row.calls != Some(0));
        if ran().any(|row| is_nmi(row)) && ran().any(|row| !is_nmi(row)) {
            (total.time_ns, total.raw_time_ns) = (None, None);
        }
        for (event, count) in total.events.iter_mut().enumerate() {
            if count.state == CountState::NotCounted {
                *count = Count::estimate(rows, event).unwrap_or_else(|| count.clone());
            }
        }
        Some(if hides_calls { total.without_single_calls() } else { total })
    }

    /// Sets the per-call figures from the histogram, which has `probe_ns` taken off each call.
    pub(crate) fn take_quantiles(&mut self, probe_ns: u64) {
        let quantile = |q| self.time_histogram.as_ref()?.quantile(q);
        (self.p50_ns, self.p99_ns) = (quantile(0.5), quantile(0.99));
        self.raw_p99_ns = self
            .p99_ns
            .zip(self.raw_max_ns)
            .map(|(p99, max)| p99.saturating_add(probe_ns).min(max));
    }

    pub(super) fn probe_ns(&self) -> u64 {
        self.raw_max_ns.zip(self.max_ns).map_or(0, |(raw, max)| raw.saturating_sub(max))
    }

    fn add(&mut self, other: &Row) {
        keep_if_shared(&mut self.irq, &other.irq);
        keep_if_shared(&mut self.action, &other.action);
        keep_if_shared(&mut self.name, &other.name);
        keep_if_shared(&mut self.cpu, &other.cpu);
        keep_if_shared(&mut self.victim, &other.victim);
        keep_if_shared(&mut self.cause, &other.cause);
        keep_if_shared(&mut self.function, &other.function);
        keep_if_shared(&mut self.module, &other.module);
        keep_if_shared(&mut self.callback, &other.callback);
        keep_if_shared(&mut self.device, &other.device);
        keep_if_shared(&mut self.serves, &other.serves);
        keep_if_shared(&mut self.inside, &other.inside);
        keep_if_shared(&mut self.owner, &other.owner);
        self.work = self.work.zip(other.work).and_then(|(work, mut more)| {
            // A device that was made again under its name is still one device.
            if self.device.is_some() {
                more.source = work.source;
            }
            work.plus(more)
        });
        self.within_noise =
            all_noise([&*self, other].map(|row| (row.within_noise, row.calls == Some(0))));
        self.noise.resize(self.noise.len().max(other.noise.len()), 0);
        for (noise, more) in self.noise.iter_mut().zip(&other.noise) {
            *noise = noise.saturating_add(*more);
        }
        self.paused = Paused::of_both([self, other]);
        Figure::ALL.iter().for_each(|figure| figure.add(self, other));
        add_histogram(&mut self.time_histogram, &other.time_histogram);
        add_histogram(&mut self.latency, &other.latency);
        add_histogram(&mut self.event_histogram, &other.event_histogram);
        for (count, more) in self.events.iter_mut().zip(&other.events) {
            *count = count.plus(more);
        }
    }
}

pub(super) fn sum(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    Some(left?.saturating_add(right?))
}

/// Whether a sum is within noise, from whether each part is, and whether it is empty.
pub(super) fn all_noise(parts: [(bool, bool); 2]) -> bool {
    parts.iter().any(|(noise, _)| *noise) && parts.iter().all(|(noise, empty)| *noise || *empty)
}

fn keep_if_shared<T: PartialEq>(field: &mut Option<T>, other: &Option<T>) {
    if field != other {
        *field = None;
    }
}

fn add_histogram(total: &mut Option<Histogram>, more: &Option<Histogram>) {
    if let Some(more) = more {
        *total = Some(total.take().unwrap_or_default().plus(more));
    }
}
