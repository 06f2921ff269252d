use std::collections::HashMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Row, Shortfall, Untimed, Warning, WarningKind};

/// How the counting was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// BPF programs on raw tracepoints.
    #[default]
    Ebpf,
    /// The `PERF_EVENT_IOC_SET_HARDIRQ` ABI.
    Native,
    /// Plain perf events, bound to no context.
    Perf,
    /// /proc/interrupts and /proc/softirqs: calls alone, with no rights and no probe.
    Proc,
}

/// An event that a session counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EventInfo {
    /// The event as typed, or its `name=`.
    pub name: String,
    /// What a count is multiplied by to give `unit`.
    pub scale: Option<f64>,
    /// The unit of a scaled count, such as `Joules`.
    pub unit: Option<String>,
    /// The filter of a tracepoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
}

/// One counter for each way of losing an invocation, or a part of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Dropped {
    /// Entries that had no exit, and exits that had no entry.
    pub unpaired: u64,
    /// Times that the kernel skipped one of our programs because it was already running.
    pub skipped: u64,
    /// Calls for which a counter could not be read.
    pub failed_reads: u64,
    /// Calls for which a table had no room.
    pub table_full: u64,
    /// Softirq runs that hardirqs interrupted at every attempt to read the counters.
    pub interrupted: u64,
    /// Single invocations that did not fit the trace buffer.
    pub lost_records: u64,
    /// Calls that /proc counted and no probe did, beyond those in the other counters.
    pub unseen: u64,
    /// Callbacks, devices' work and chosen functions whose probes were missed or had no room.
    /// Their time is in the row of what called them.
    pub missed_parts: u64,
}

impl Dropped {
    /// Each counter with its JSON name.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [
            ("unpaired", self.unpaired),
            ("skipped", self.skipped),
            ("failed_reads", self.failed_reads),
            ("table_full", self.table_full),
            ("interrupted", self.interrupted),
            ("lost_records", self.lost_records),
            ("unseen", self.unseen),
            ("missed_parts", self.missed_parts),
        ]
        .into_iter()
    }

    pub(crate) fn combine(self, other: Self, both: fn(u64, u64) -> u64) -> Self {
        Self {
            unpaired: both(self.unpaired, other.unpaired),
            skipped: both(self.skipped, other.skipped),
            failed_reads: both(self.failed_reads, other.failed_reads),
            table_full: both(self.table_full, other.table_full),
            interrupted: both(self.interrupted, other.interrupted),
            lost_records: both(self.lost_records, other.lost_records),
            unseen: both(self.unseen, other.unseen),
            missed_parts: both(self.missed_parts, other.missed_parts),
        }
    }

    /// The calls that are in no row. The other counters are of calls that lack only a detail.
    pub(crate) fn calls(&self) -> u64 {
        [self.unpaired, self.skipped, self.table_full, self.interrupted, self.unseen]
            .into_iter()
            .fold(0, u64::saturating_add)
    }

    /// The sum of all counters.
    pub fn total(&self) -> u64 {
        self.iter().fold(0, |total, (_, count)| total.saturating_add(count))
    }
}

/// What the probe adds to an average call. It is measured at start-up, and again each minute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ProbeCost {
    /// Whether the cost was taken off the rows.
    pub corrected: bool,
    /// The time that lands inside each measured call.
    pub time_ns: u64,
    /// How far that time, and so the time of an average call, can be from the truth.
    pub noise_ns: u64,
    /// The time of a whole entry and exit pair, inside the call and around it.
    pub pair_ns: u64,
    /// The time of all the pairs that the rows hold.
    pub total_ns: Option<u64>,
    /// The same as `time_ns` for each event; `None` for one that is not corrected.
    pub events: Vec<Option<u64>>,
    /// The same as `noise_ns` for each event. It is empty in a stored run that lacks it.
    pub event_noise: Vec<Option<u64>>,
}

/// The results of a session, or of one interval of it.
///
/// `Display` and `Serialize` give what `perf-irq stat` prints, which can't be read back. To store a
/// snapshot, use a [`Run`](crate::runs::Run), or serialize a
/// [`Measurement`](crate::runs::Measurement): `Deserialize` reads that stored form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
// `remote` makes the derives write and read the stored form, for `#[serde(with = "Snapshot")]`.
#[serde(default, remote = "Self")]
#[non_exhaustive]
pub struct Snapshot {
    /// How the counting was done.
    pub backend: Backend,
    /// The wall-clock time at which the rows begin. `None` in a file that lacks it.
    #[serde(with = "humantime_serde")]
    pub started_at: Option<SystemTime>,
    /// The wall time that the rows cover.
    pub elapsed_ns: u64,
    /// The CPUs that were measured.
    pub cpus: Vec<u32>,
    /// The events, in the order of [`Row::events`].
    pub events: Vec<EventInfo>,
    /// The contexts, costliest first.
    pub rows: Vec<Row>,
    /// The selected interrupts that /proc counted and no probe can see. It is `None` where that
    /// was not checked, and then [`Dropped::unseen`] says nothing either.
    pub untimed: Option<Vec<Untimed>>,
    /// How often NET_RX stopped with work left over, by /proc/net/softnet_stat. `None` unless it is
    /// selected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_squeeze: Option<u64>,
    /// The time that a hypervisor took from the measured CPUs, in steps of 10 ms for each. `None`
    /// if the kernel has never been told of any.
    pub steal_ns: Option<u64>,
    /// With [`Builder::around`](crate::Builder::around): the slow calls since the start, whether
    /// they are in an incident or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slow_calls: Option<u64>,
    /// What was lost.
    pub dropped: Dropped,
    /// The contexts that [`Dropped::unseen`] calls are missing from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) shortfalls: Vec<Shortfall>,
    /// The probe's own cost: `time_ns`, `noise_ns`, `pair_ns`, `total_ns`, `events`, `corrected`.
    pub probe: Option<ProbeCost>,
    /// What a reader must know before trusting the rows. [`caveats`](Self::caveats) adds the losses.
    #[serde(flatten, with = "super::warnings_json")]
    pub warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) coverage: Option<super::Coverage>,
    /// The same in all snapshots that count from one moment of one session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) start_id: Option<u64>,
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // This is the derived function, and not the trait's.
        Snapshot::deserialize(deserializer)
    }
}

impl Snapshot {
    /// Whether the clock moves only at each tick, so that it can time no call.
    pub(crate) fn lacks_a_clock(&self) -> bool {
        self.warnings.iter().any(|warning| {
            warning.kind == crate::WarningKind::PoorClock
                && warning.subject.as_deref().is_some_and(|clock| clock.ends_with("jiffies"))
        })
    }

    /// Adds a warning, unless it is there already.
    pub fn warn(&mut self, warning: Warning) {
        if self.warnings.iter().all(|known| known.message != warning.message) {
            self.warnings.push(warning);
        }
    }

    /// Adds a later interval or run, with all its losses. Its rows go after these, and are not
    /// added to them: [`Row::total`] does that. A warning that both have is kept once.
    ///
    /// Of two totals of one session, the later holds the earlier, and so takes its place.
    pub fn append(&mut self, later: &Self) {
        if self.overlaps(later) || *self == Self::default() {
            if later.elapsed_ns >= self.elapsed_ns {
                self.clone_from(later);
            }
            return;
        }
        self.shortfalls = match self.elapsed_ns {
            0 => later.shortfalls.clone(),
            _ => Shortfall::join(&self.shortfalls, &later.shortfalls),
        };
        self.elapsed_ns = self.elapsed_ns.saturating_add(later.elapsed_ns);
        self.append_rows(later);
        self.dropped = self.dropped.combine(later.dropped, u64::saturating_add);
        let squeezes = self.time_squeeze.into_iter().chain(later.time_squeeze);
        self.time_squeeze = squeezes.reduce(u64::saturating_add);
        self.steal_ns = self.steal_ns.zip(later.steal_ns).map(|(a, b)| a.saturating_add(b));
        if let Some(more) = &later.untimed {
            let all = self.untimed.take().into_iter().flatten().chain(more.iter().cloned());
            self.untimed = Some(Untimed::totals(all, true));
        }
        // A check covers the intervals that went without one.
        let is_checked = later.untimed.is_some();
        self.warnings.retain(|warning| !(is_checked && warning.kind == WarningKind::NotChecked));
        for warning in later.warnings.iter().filter(|it| it.kind != WarningKind::CheckedLate) {
            if self.warnings.iter().all(|known| known.key() != warning.key()) {
                self.warnings.push(warning.clone());
            }
        }
    }

    /// The events' names, with `#2` after one that comes a second time, as under another filter.
    pub fn event_keys(&self) -> Vec<String> {
        let mut seen = HashMap::<&str, usize>::new();
        let mut keys = Vec::new();
        for EventInfo { name, .. } in &self.events {
            keys.push(match *seen.entry(name).and_modify(|times| *times += 1).or_insert(1) {
                1 => name.clone(),
                nth => format!("{name}#{nth}"),
            });
        }
        keys
    }

    /// Where the event with this name, or [key](Self::event_keys), is in [`Row::events`] and in
    /// [`Invocation::events`](super::Invocation::events).
    pub fn event_index(&self, name: &str) -> Option<usize> {
        let by_name = self.events.iter().position(|event| event.name == name);
        by_name.or_else(|| self.event_keys().iter().position(|key| key == name))
    }

    /// Whether only some of the measured CPUs have this event; see [`Row::where_counted`].
    pub fn is_on_some_cpus(&self, event: usize) -> bool {
        let name = self.events.get(event).map(|event| &event.name);
        let mut warnings = self.warnings.iter();
        warnings.any(|it| it.kind == WarningKind::EventMissing && it.subject.as_ref() == name)
    }

    /// A row's count of the event with this name, if it was counted.
    ///
    /// ```no_run
    /// let snapshot = perf_irq::Session::builder().events("cycles").start()?.snapshot()?;
    /// for row in &snapshot.rows {
    ///     println!("{}: {:?} cycles", row.id(), snapshot.count(row, "cycles"));
    /// }
    /// # Ok::<(), perf_irq::Error>(())
    /// ```
    pub fn count(&self, row: &Row, event: &str) -> Option<u64> {
        row.events.get(self.event_index(event)?)?.value
    }

    /// The same for a single call of the session that this snapshot is of.
    pub fn count_in_call(&self, call: &super::Invocation, event: &str) -> Option<u64> {
        *call.events.get(self.event_index(event)?)?
    }

    pub(crate) fn warn_all(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        warnings.into_iter().for_each(|warning| self.warn(warning));
    }
}
