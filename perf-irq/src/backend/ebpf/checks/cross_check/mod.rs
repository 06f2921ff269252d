//! Compares our calls with the kernel's own counts, so that what no probe saw is still reported.
//!
//! The first reading of /proc follows the reset of the rows, and each later one comes before the
//! rows are collected. So every interrupt that /proc counted is in the rows, unless its call is
//! still running or was missed. The rows cover a slightly longer span than /proc does, so the
//! number of missed calls can be slightly low.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use perf_core::CpuSet;

use crate::backend::proc::reading::{Growth, Reading, Source};
use crate::selection::Selection;
use crate::{
    Context, ContextId, Dropped, Error, Setting, Shortfall, Untimed, Warning, WarningKind, message,
};

/// On PREEMPT_RT, several tasks can be preempted inside one softirq on one CPU.
const PREEMPTED_SOFTIRQS: u64 = 8;

/// The kernel sometimes skips a probe, so this many unprobed calls do not prove a blind spot.
const CHANCE_MISSES: u64 = 3;

/// What the probes were asked to measure.
#[derive(Default)]
pub(crate) struct Coverage {
    pub selection: Selection,
    pub cpus: CpuSet,
    /// Sources that have tracepoints on other kernels, but not on this one.
    pub untraced: BTreeSet<Source>,
    /// Sources that have no tracepoints, and are timed in another way.
    pub timed: BTreeSet<Source>,
    pub preemptible_softirqs: bool,
    /// Only the calls that hit some tasks are measured, so the rows are meant to be below /proc.
    pub filters_victims: bool,
}

/// What the probes have recorded since the start.
#[derive(Default)]
pub(crate) struct Seen {
    pub calls: BTreeMap<Source, u64>,
    pub dropped: Dropped,
    /// The CPUs that were in a handler or vector after /proc was read, and before the rows were.
    pub in_hardirq: CpuSet,
    /// The CPUs that were in a softirq during that same time.
    pub in_softirq: CpuSet,
}

/// What /proc counted and the probes did not. The counts only grow.
#[derive(Clone, Default)]
pub(crate) struct Missed {
    /// By line, name and CPU.
    untimed: BTreeMap<(Option<u32>, String, Option<u32>), u64>,
    pub unseen: u64,
    /// By line and name.
    compared: BTreeMap<(Option<u32>, String), Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    missing: u64,
    /// The calls that /proc counted.
    expected: u64,
}

impl Missed {
    pub fn shortfalls_since(&self, earlier: &Self) -> Vec<Shortfall> {
        let gains = self.compared.iter().filter_map(|(key @ (irq, name), now)| {
            let before = earlier.compared.get(key).copied().unwrap_or_default();
            let missing = now.missing.checked_sub(before.missing).filter(|missing| *missing > 0)?;
            // A shortfall that was tolerated in one interval can be reported in the next.
            let of = Some(now.expected.saturating_sub(before.expected).max(missing));
            Some(Shortfall { name: name.clone(), irq: *irq, missing, of })
        });
        gains.collect()
    }

    pub fn untimed_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = Untimed> + 'a {
        let gains = self.untimed.iter().map(|(key @ (irq, name, cpu), calls)| {
            let calls = calls - earlier.untimed.get(key).unwrap_or(&0);
            Untimed { name: name.clone(), irq: *irq, cpu: *cpu, calls }
        });
        gains.filter(|gain| gain.calls > 0)
    }

    fn add_untimed(&mut self, source: &Source, name: &str, cpu: Option<u32>, calls: u64) {
        *self.untimed.entry((source.irq(), name.into(), cpu)).or_default() += calls;
    }
}

/// One row of /proc against our rows, for as long as it has the same handlers.
#[derive(Default)]
struct Comparison {
    name: String,
    /// How many selected contexts run at each interrupt.
    contexts: u64,
    /// When each of the selected handlers was requested.
    requested: Vec<Option<SystemTime>>,
    /// What /proc has counted on each CPU, less what was reported as untimed.
    fired: BTreeMap<u32, u64>,
    /// Our calls when the comparison began; `None` if it has to begin again.
    calls_before: Option<u64>,
    /// A CPU went offline or online. /proc lists only online CPUs, so our calls on that one could
    /// hide a shortfall.
    lacks_a_cpu: bool,
    /// The source has fired, and the probes have never seen a call of it.
    is_blind: bool,
    /// How often the source has fired without the probes seeing a call.
    blind_calls: u64,
    shortfall: u64,
    /// The part of this comparison's shortfall that is already in [`Missed`].
    tallied: Tally,
}

pub(crate) struct CrossCheck {
    root: PathBuf,
    pub coverage: Coverage,
    pub last: Reading,
    comparisons: BTreeMap<Source, Comparison>,
    /// The shortfall of the comparisons that have ended.
    past_shortfall: u64,
    pub missed: Missed,
}

impl CrossCheck {
    /// Takes the first reading of /proc. The rows must have been reset before.
    pub fn start(root: &Path, coverage: Coverage) -> Result<Self, Error> {
        let last = Reading::take(root)?;
        let growths = last.since(&last, Some(&coverage.cpus));
        let (comparisons, missed) = Default::default();
        let mut check =
            Self { root: root.into(), coverage, last, comparisons, past_shortfall: 0, missed };
        check.add(growths, false);
        check.begin_comparisons(&Seen::default());
        Ok(check)
    }

    /// Reads /proc for a check. This must come before the rows are collected.
    pub fn read_proc(&mut self) -> Result<(), Error> {
        let (now, cpus) = (Reading::take(&self.root)?, Some(&self.coverage.cpus));
        let had_hotplug = now.online(cpus) != self.last.online(cpus);
        self.add(now.since(&self.last, cpus), had_hotplug);
        self.last = now;
        Ok(())
    }

    /// Compares the collected rows with that reading of /proc.
    pub fn compare(&mut self, seen: &Seen) -> Result<(), Error> {
        let mut shortfall = self.past_shortfall;
        for (source, comparison) in &mut self.comparisons {
            comparison.update(source, seen, &self.coverage, &mut self.missed);
            comparison.tally(source, &mut self.missed);
            shortfall += comparison.shortfall;
            if std::mem::take(&mut comparison.lacks_a_cpu) {
                comparison.calls_before = None;
            }
        }
        // Lines come and go, so only those that lack calls are remembered.
        let is_live = |(irq, name): &(Option<u32>, String)| {
            irq.is_none_or(|irq| {
                self.comparisons.get(&Source::Line(irq)).is_some_and(|it| it.name == *name)
            })
        };
        self.missed.compared.retain(|key, tally| tally.missing > 0 || is_live(key));
        let unannounced = shortfall.saturating_sub(seen.dropped.calls());
        self.missed.unseen = self.missed.unseen.max(unannounced);
        if self.comparisons.values().any(|comparison| comparison.calls_before.is_none()) {
            // As at the start, /proc must be read after the rows.
            self.read_proc()?;
            self.begin_comparisons(seen);
        }
        Ok(())
    }

    fn add(&mut self, growths: Vec<Growth>, had_hotplug: bool) {
        let mut earlier = std::mem::take(&mut self.comparisons);
        for growth in growths {
            let mut names = growth.selected(&self.coverage.selection);
            if names.is_empty() {
                continue;
            }
            let (source, name) = (&growth.source, names.join(", "));
            let is_timed = growth.measurable || self.coverage.timed.contains(source);
            if !is_timed || self.coverage.untraced.contains(source) {
                for (cpu, calls) in &growth.calls {
                    self.missed.add_untimed(source, &name, *cpu, *calls);
                }
                continue;
            }
            // ERR also counts the 8259's spurious interrupts, which pass no tracepoint.
            if self.coverage.filters_victims || *source == Source::Vector("ERR".into()) {
                continue;
            }
            // Handlers with one name may be those of different CPUs.
            names.sort_unstable();
            names.dedup();
            let requested = self.request_times(source, &names);
            let mut comparison = earlier.remove(source).unwrap_or_default();
            // A vector's row may appear only once it has fired, and then it counts from zero.
            let is_new_vector = comparison.contexts == 0 && source.irq().is_none();
            // Tracepoints don't fire on a CPU that is not marked online, but softirqs may run there.
            let is_unsure = had_hotplug && matches!(source, Source::Softirq(_));
            comparison.lacks_a_cpu |= had_hotplug;
            if is_unsure
                || growth.handlers_changed
                || growth.may_be_freed
                || comparison.requested != requested
            {
                comparison.calls_before = None;
            } else if is_new_vector {
                comparison.calls_before = Some(0);
            }
            for (cpu, calls) in growth.calls.iter().filter_map(|(cpu, n)| Some(((*cpu)?, n))) {
                *comparison.fired.entry(cpu).or_default() += calls;
            }
            comparison.is_blind &= !growth.handlers_changed;
            let contexts = names.len() as u64;
            self.comparisons
                .insert(source.clone(), Comparison { name, contexts, requested, ..comparison });
        }
        self.past_shortfall += earlier.values().map(|ended| ended.shortfall).sum::<u64>();
    }

    /// `register_handler_proc` makes a new directory at each request. So this shows a handler that
    /// was freed and requested again between two readings, while its line went on firing.
    /// <https://elixir.bootlin.com/linux/v6.12/A/ident/register_handler_proc>
    fn request_times(&self, source: &Source, names: &[&str]) -> Vec<Option<SystemTime>> {
        let Source::Line(irq) = source else { return Vec::new() };
        if names.len() == 1 && self.coverage.selection.takes_whole_line(*irq) {
            return Vec::new();
        }
        let directory = |name| self.root.join(format!("proc/irq/{irq}/{name}"));
        names.iter().map(|name| directory(name).metadata().ok()?.modified().ok()).collect()
    }

    fn begin_comparisons(&mut self, seen: &Seen) {
        for (source, comparison) in &mut self.comparisons {
            if comparison.calls_before.is_none() {
                comparison.calls_before = Some(seen.calls.get(source).copied().unwrap_or(0));
                comparison.fired.clear();
                comparison.tallied = Tally::default();
                self.past_shortfall += std::mem::take(&mut comparison.shortfall);
            }
        }
    }

    /// Whether a count of 0 for this context would be wrong, or unknown.
    pub fn hides(&self, named: &ContextId) -> bool {
        let context = if named.irq.is_some() { Context::Hardirq } else { named.context };
        Source::of(context, named.irq, &named.name).is_some_and(|source| {
            self.coverage.untraced.contains(&source)
                || self.comparisons.get(&source).is_some_and(|it| it.is_blind)
        })
    }

    /// Entries of 0 calls for what was named outright and can't be timed.
    pub fn named_untimed(&self) -> Vec<Untimed> {
        let selection = &self.coverage.selection;
        let hidden = selection.named.iter().filter(|named| {
            matches!(named.context, Context::Hardirq | Context::Vector) && self.hides(named)
        });
        let name = |named: &ContextId| {
            let line = named.irq.and_then(|irq| self.comparisons.get(&Source::Line(irq)));
            line.map_or(&named.name, |line| &line.name).clone()
        };
        let online = self.last.online(Some(&self.coverage.cpus));
        let on_each_cpu = |named: &ContextId| {
            let entry = Untimed { name: name(named), irq: named.irq, cpu: None, calls: 0 };
            online.iter().map(move |cpu| Untimed { cpu: Some(cpu), ..entry.clone() })
        };
        hidden.chain(&selection.named_untimed).flat_map(on_each_cpu).collect()
    }

    pub fn blind_spots(&self) -> impl Iterator<Item = Warning> {
        self.comparisons.iter().filter(|(_, it)| it.is_blind).map(|(source, comparison)| {
            let (subject, what, why) = match source {
                Source::Line(irq) if comparison.blind_calls <= CHANCE_MISSES => (
                    irq.to_string(),
                    format!("line {irq}"),
                    message!("the kernel now and then runs no probe, and /proc counted only {}; measure for longer", comparison.blind_calls),
                ),
                Source::Line(irq) => (
                    irq.to_string(),
                    format!("line {irq}"),
                    message!("its handler may run as an NMI, or in another line's thread, which {} times", Setting::Irq.with(&irq.to_string())),
                ),
                _ => (comparison.name.clone(), comparison.name.clone(), "no probe ran for it".into()),
            };
            let message = message!(
                "{what} fired by /proc, but no call was seen and so it is not measured: {why}"
            );
            Warning::new(WarningKind::BlindSpot, message).about(subject)
        })
    }
}

impl Comparison {
    fn tally(&mut self, source: &Source, missed: &mut Missed) {
        let expected = self.fired.values().sum::<u64>() * self.contexts;
        let now = Tally { missing: self.shortfall, expected };
        let before = std::mem::replace(&mut self.tallied, now);
        let sum = missed.compared.entry((source.irq(), self.name.clone())).or_default();
        sum.missing += now.missing.saturating_sub(before.missing);
        sum.expected += now.expected.saturating_sub(before.expected);
    }

    fn update(&mut self, source: &Source, seen: &Seen, coverage: &Coverage, missed: &mut Missed) {
        let Some(before) = self.calls_before else { return };
        let calls = seen.calls.get(source).map_or(0, |calls| calls.saturating_sub(before));
        let is_softirq = matches!(source, Source::Softirq(_));
        let busy = if is_softirq { &seen.in_softirq } else { &seen.in_hardirq };
        self.is_blind &= calls == 0;
        // With a full table, a handler can have been probed and still have no row.
        if calls == 0 && !is_softirq && (self.is_blind || seen.dropped.table_full == 0) {
            for (cpu, fired) in &mut self.fired {
                let running = u64::from(busy.contains(*cpu) && !self.is_blind);
                if *fired > running {
                    self.blind_calls += *fired;
                    missed.add_untimed(source, &self.name, Some(*cpu), std::mem::take(fired));
                    self.is_blind = true;
                }
            }
            return;
        }
        // The kernel counts an interrupt (`kstat_incr_irqs_this_cpu`) before the tracepoints fire,
        // so a shortfall of one call on each CPU proves nothing. Beyond that, all of it is
        // reported, except for the calls that are known to be running.
        // https://elixir.bootlin.com/linux/v6.12/A/ident/kstat_incr_irqs_this_cpu
        let depth =
            if is_softirq && coverage.preemptible_softirqs { PREEMPTED_SOFTIRQS } else { 1 };
        let shortfall = (self.fired.values().sum::<u64>() * self.contexts).saturating_sub(calls);
        if shortfall > self.fired.len() as u64 * self.contexts * depth {
            let running = self.fired.keys().filter(|cpu| busy.contains(**cpu)).count() as u64;
            self.shortfall = self.shortfall.max(shortfall - running * self.contexts);
            self.is_blind |= calls == 0 && is_softirq;
        }
    }
}
