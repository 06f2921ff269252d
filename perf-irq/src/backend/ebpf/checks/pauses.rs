//! Finds the long calls that may be a pause of the virtual CPU rather than real work.
//!
//! The programs do nothing for this. The steal time of each CPU is read a few times a second, and a
//! call is suspect if its CPU lost about as much around it. /proc gives that time in steps of 10 ms
//! and does not say when it was lost, so a pause can be suspected but never proven.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use perf_ebpf::histogram;

use crate::backend::clock::now_ns;
use crate::backend::ebpf::rows::identity::Identity;
use crate::backend::ebpf::rows::totals::RawHistogram;
use crate::namespace::Steal;
use crate::{Invocation, Paused, Row, Warning, WarningKind};

/// Shorter calls are never attributed to the hypervisor.
const LONG_NS: u64 = 1_000_000;
/// The step of /proc's steal time. A tick has also accounted for a pause by this long after it.
const STEP_NS: u64 = 10_000_000;
/// How often the rows are collected, so that a long call's time is known to within this.
const PERIOD_NS: u64 = 200_000_000;
/// About a minute of readings, for calls that are fetched late.
const READINGS: usize = 256;

/// How many calls of each of the programs' buckets may be pauses.
pub(crate) type PausedCalls = BTreeMap<u8, u64>;

/// The calls that one row gained between two collections, of which some are long.
struct Suspect {
    identity: Identity,
    cpu: u32,
    span: Range<u64>,
    durations: RawHistogram,
}

#[derive(Default)]
pub(crate) struct Pauses {
    /// The readings of the steal time, oldest first.
    readings: VecDeque<(u64, Steal)>,
    /// From the collection before the last one until the last.
    collected: Range<u64>,
    suspects: Vec<Suspect>,
}

impl Pauses {
    /// `None` where no hypervisor reports steal time.
    pub fn start() -> Option<Self> {
        let (steal, now) = (Steal::read()?, now_ns());
        Some(Self { readings: [(now, steal)].into(), collected: now..now, suspects: Vec::new() })
    }

    pub fn is_due(&self) -> bool {
        now_ns() >= self.collected.end + PERIOD_NS
    }

    /// Reads the steal time. This must come before the rows are collected.
    pub fn begin_collection(&mut self) {
        self.read();
        self.collected = self.collected.end..now_ns();
    }

    /// Takes what a row has gained in this collection.
    pub fn add(&mut self, identity: &Identity, cpu: u32, durations: &RawHistogram) {
        if durations.max >= LONG_NS {
            let (identity, durations) = (identity.clone(), durations.clone());
            self.suspects.push(Suspect { identity, cpu, span: self.collected.clone(), durations });
        }
    }

    /// Waits until the steal time holds any pause of the calls that were last collected.
    pub fn catch_up(&mut self) {
        if let Some(end_ns) = self.suspects.last().map(|suspect| suspect.span.end) {
            self.read_after(end_ns);
        }
    }

    /// Judges the suspects that a later reading of the steal time covers, or `all` of them.
    pub fn settle(&mut self, all: bool) -> Vec<(Identity, PausedCalls)> {
        let read_ns = self.readings.back().map_or(0, |(at_ns, _)| *at_ns);
        let ready: Vec<_> =
            self.suspects.extract_if(.., |it| all || it.span.end + STEP_NS <= read_ns).collect();
        let settle = |it: Suspect| {
            (it.identity, attribute_to_steal(&it.durations, self.stolen_ns(it.cpu, &it.span)))
        };
        ready.into_iter().map(settle).collect()
    }

    /// Gives the calls that may be pauses their `steal_ns`.
    pub fn mark(&mut self, calls: &mut [Invocation]) {
        let is_long = |call: &Invocation| call.raw_time_ns >= LONG_NS;
        let Some(end_ns) = calls.iter().filter(|it| is_long(it)).map(|it| it.end_ns).max() else {
            return;
        };
        self.read_after(end_ns);
        for call in calls.iter_mut().filter(|it| is_long(it)) {
            let stolen_ns = self.stolen_ns(call.cpu, &(call.start_ns..call.end_ns));
            call.steal_ns = (allowance(stolen_ns) >= call.raw_time_ns).then_some(stolen_ns);
        }
    }

    fn read_after(&mut self, end_ns: u64) {
        if self.readings.back().is_none_or(|(at_ns, _)| *at_ns < end_ns + STEP_NS) {
            std::thread::sleep(Duration::from_nanos(
                (end_ns + STEP_NS).saturating_sub(now_ns()).min(STEP_NS),
            ));
            self.read();
        }
    }

    fn read(&mut self) {
        self.readings.extend(Steal::read().map(|steal| (now_ns(), steal)));
        self.readings.drain(..self.readings.len().saturating_sub(READINGS));
    }

    /// The steal time between the readings on each side of `span`.
    fn stolen_ns(&self, cpu: u32, span: &Range<u64>) -> u64 {
        let before = self.readings.iter().rfind(|(at_ns, _)| *at_ns <= span.start);
        let after = self.readings.iter().find(|(at_ns, _)| *at_ns >= span.end + STEP_NS);
        let readings = before.zip(after.or(self.readings.back()));
        readings.and_then(|((_, before), (_, after))| after.since(before, &[cpu])).unwrap_or(0)
    }
}

/// The most that pauses can have taken. Steal time that did not move is no evidence of any.
fn allowance(stolen_ns: u64) -> u64 {
    if stolen_ns == 0 { 0 } else { stolen_ns + STEP_NS }
}

/// Picks the longest calls, until their sum exceeds what the steal time can account for.
fn attribute_to_steal(durations: &RawHistogram, stolen_ns: u64) -> PausedCalls {
    let (mut left_ns, mut paused_calls) = (allowance(stolen_ns), PausedCalls::new());
    for (&bucket, &count) in durations.buckets.iter().rev() {
        let (low, high) = histogram::range(bucket.into());
        let calls = if high < LONG_NS { 0 } else { count.min(left_ns / low) };
        if calls > 0 {
            paused_calls.insert(bucket, calls);
        }
        if calls < count {
            break;
        }
        left_ns -= calls * low;
    }
    paused_calls
}

/// The calls that are longer than all those that can't be pauses, if there are any.
pub(crate) fn longest(durations: &RawHistogram, paused_calls: &PausedCalls) -> Option<Paused> {
    let mut paused = Paused::default();
    for (&bucket, &count) in durations.buckets.iter().rev() {
        let (low, high) = histogram::range(bucket.into());
        if paused_calls.get(&bucket) < Some(&count) {
            paused.own_max_ns = low;
            break;
        }
        paused.calls += count;
        paused.time_ns += count * high.min(durations.max);
    }
    (paused.calls > 0).then_some(paused)
}

/// A warning for each context whose longest calls may be pauses.
pub(crate) fn warnings(rows: &[Row]) -> Vec<Warning> {
    let mut longest = BTreeMap::new();
    for row in rows.iter().filter(|row| row.paused.is_some()) {
        let max_ns: &mut u64 = longest.entry(row.id()).or_default();
        *max_ns = row.raw_max_ns.unwrap_or(0).max(*max_ns);
    }
    let warning = |(context, max_ns): (crate::ContextId, u64)| {
        let message = format!(
            "a call of {} that took {:.1} ms may be a pause of the virtual CPU and not its own work: the hypervisor took about as much around it",
            context.to_string().escape_debug(),
            max_ns as f64 / 1e6
        );
        Warning::new(WarningKind::Paused, message).about(context)
    };
    longest.into_iter().map(warning).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{Budget, Limit};
    use crate::{Context, ContextId, Snapshot};

    const MS: u64 = 1_000_000;

    /// CPU 1 loses `stolen_ms` in the second of three quarters of a second.
    fn machine(stolen_ms: u64) -> Pauses {
        let reading = |(at_ms, stolen_ms): (u64, u64)| {
            let text = format!("cpu0 0 0 0 0 0 0 0 7\ncpu1 0 0 0 0 0 0 0 {stolen_ms}");
            (at_ms * MS, Steal::parse(&text, MS).unwrap())
        };
        let readings = [(0, 0), (250, 0), (500, stolen_ms), (750, stolen_ms), (1000, stolen_ms)];
        Pauses { readings: readings.map(reading).into(), ..Pauses::default() }
    }

    /// A second in which LOC had these calls in that quarter, beside a short one.
    fn second(stolen_ms: u64, calls_ms: &[u64]) -> Snapshot {
        let mut durations = RawHistogram::default();
        for ns in calls_ms.iter().map(|ms| ms * MS).chain([8192]) {
            *durations.buckets.entry(histogram::bucket(ns) as u8).or_default() += 1;
            (durations.sum, durations.max) = (durations.sum + ns, durations.max.max(ns));
        }
        let identity = Identity::whole(ContextId::new(Context::Vector, "LOC"));
        let mut pauses = Pauses { collected: 250 * MS..500 * MS, ..machine(stolen_ms) };
        pauses.add(&identity, 1, &durations);
        let rows = vec![Row {
            calls: Some(durations.count()),
            raw_time_ns: Some(durations.sum),
            raw_max_ns: Some(durations.max),
            paused: longest(&durations, &pauses.settle(false)[0].1),
            ..identity.to_row()
        }];
        let mut snapshot = Snapshot { elapsed_ns: 1000 * MS, rows, ..Snapshot::default() };
        snapshot.warn_all(warnings(&snapshot.rows));
        snapshot
    }

    /// Whether it passed, and how many breaches there were.
    fn judge(snapshot: &Snapshot, limit: Limit) -> (bool, usize) {
        let verdict = Budget::new().limit(limit).judge(snapshot).unwrap();
        (verdict.passed(), verdict.breaches.len())
    }

    fn max(micros: u64) -> Limit {
        Limit::Max(Duration::from_micros(micros))
    }

    #[test]
    fn a_pause_neither_blames_its_handler_nor_passes() {
        let paused = second(30, &[31]);
        assert_eq!(paused.warnings[0].key(), (WarningKind::Paused, Some("vector:LOC".into())));
        assert_eq!(judge(&paused, max(100)), (false, 0));
        assert_eq!(judge(&paused, Limit::CpuShare(0.01)), (false, 0));
        assert_eq!(judge(&paused, max(50_000)), (true, 0));
        assert_eq!(judge(&paused, max(5)), (false, 1));
    }

    #[test]
    fn calls_that_steal_cannot_account_for_are_the_handlers() {
        for snapshot in [second(0, &[4]), second(10, &[31]), second(30, &[31, 31])] {
            assert_eq!((judge(&snapshot, max(100)), snapshot.warnings.len()), ((false, 1), 0));
        }
    }

    #[test]
    fn a_sum_of_rows_keeps_the_longest_call_that_is_no_pause() {
        let mut both = second(30, &[31]);
        both.append(&second(0, &[4]));
        assert_eq!([max(3000), max(5000)].map(|it| judge(&both, it)), [(false, 1), (false, 0)]);
    }

    #[test]
    fn only_a_long_call_at_the_time_and_on_the_cpu_of_the_steal_is_marked() {
        let call = |(cpu, start_ms, ns): (u32, u64, u64)| {
            let start_ns = start_ms * MS;
            Invocation {
                cpu,
                start_ns,
                end_ns: start_ns + ns,
                raw_time_ns: ns,
                ..Invocation::default()
            }
        };
        let mut calls = [
            (1, 300, 31 * MS),
            (0, 300, 31 * MS),
            (1, 600, 31 * MS),
            (1, 300, 90 * MS),
            (1, 400, 900),
        ]
        .map(call);
        machine(30).mark(&mut calls);
        assert_eq!(calls.map(|call| call.steal_ns), [Some(30 * MS), None, None, None, None]);
    }
}
