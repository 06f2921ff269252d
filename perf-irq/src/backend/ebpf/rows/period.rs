//! The totals of a span of time, in a bounded number of rows.
//!
//! Processes, cgroups, devices and handlers come and go. Past a limit, the rows of those that have
//! been idle longest are added to rows that don't name them, so every sum stays whole.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use perf_core::internal::within_memory;

use super::identity::{Identity, Known};
use super::names::OTHER;
use super::totals::Totals;
use crate::backend::ebpf::checks::pauses::PausedCalls;
use crate::backend::ebpf::cost::charge::Charge;
use crate::{Context, ContextId, Dropped, Victim};

const MAX_PASSING_ROWS: usize = 100_000;
/// About what one takes, with its copies in a snapshot and a report.
const ROW_BYTES: u64 = 4096;

/// Counts that only ever grow.
#[derive(Clone, Copy, Default)]
pub(crate) struct Losses {
    pub dropped: Dropped,
    pub unsplit: u64,
}

#[derive(Default)]
pub(crate) struct Entry {
    pub totals: Totals,
    pub handler: u64,
    /// Whether this is a nested threaded handler, which /proc counts for its own line.
    pub is_nested: bool,
    pub paused_calls: PausedCalls,
    /// The events that its first CPU lacks, with a bit for each place in the request.
    pub lacks: u64,
    /// `totals` split by the events that the CPUs lack. It is filled only when CPUs differ in that.
    pub cores: BTreeMap<u64, Totals>,
    last_gain: Option<Instant>,
}

impl Entry {
    fn lacking(lacks: u64) -> Self {
        Self { lacks, ..Self::default() }
    }

    fn add(&mut self, gain: &Totals, lacks: u64) {
        if self.cores.is_empty() && lacks != self.lacks {
            self.cores.insert(self.lacks, self.totals.clone());
        }
        if !self.cores.is_empty() {
            self.cores.entry(lacks).or_default().add(gain);
        }
        self.totals.add(gain);
    }
}

/// The totals since the start of the run, or of an interval.
pub(crate) struct Period {
    pub entries: BTreeMap<Identity, Entry>,
    pub opened: Instant,
    pub losses_before: Losses,
    /// Calls whose rows were folded, though the caller had set no limit.
    pub unsplit: u64,
    asked_limit: Option<usize>,
    /// How many entries there were after the last scan for rows to fold.
    settled: usize,
}

impl Period {
    pub fn new(opened: Instant, losses_before: Losses, asked_limit: Option<usize>) -> Self {
        Self {
            entries: BTreeMap::new(),
            opened,
            losses_before,
            unsplit: 0,
            asked_limit,
            settled: 0,
        }
    }

    pub fn add(
        &mut self,
        identity: &Identity,
        known: &Known,
        gain: &Totals,
        lacks: u64,
        now: Instant,
    ) {
        let entry = self.entries.entry(identity.clone()).or_insert_with(|| Entry::lacking(lacks));
        entry.add(gain, lacks);
        (entry.handler, entry.is_nested) = (known.handler, known.is_nested);
        entry.last_gain = Some(now);
    }

    /// Charges a context's row with the probe cost of one of its parts' new calls.
    pub fn charge_context(&mut self, part: &Identity, gain: &Totals, lacks: u64) {
        let Charge { inside, nested, .. } = gain.charge_of(0);
        let charges = vec![Charge { parts: inside.saturating_add(nested), ..Charge::default() }];
        let context = self.entries.entry(Identity { part: None, ..part.clone() });
        let entry = context.or_insert_with(|| Entry::lacking(lacks));
        entry.add(&Totals { charges, ..Totals::default() }, lacks);
    }

    /// Folds the rows that are beyond the limit. The `named` contexts keep their names.
    pub fn make_room(&mut self, named: &[ContextId]) {
        let limit = self.asked_limit.unwrap_or_else(|| within_memory(MAX_PASSING_ROWS, ROW_BYTES));
        // A scan visits all rows, so it waits until enough are new.
        if self.entries.len() <= limit.max(self.settled + self.settled / 8) {
            return;
        }
        let mut passing = self.passing(named);
        passing.sort_by_key(|(last_gain, ..)| *last_gain);
        passing.truncate(passing.len().saturating_sub(limit));
        for (_, identity, folded) in passing {
            let Some(old) = self.entries.remove(&identity) else { continue };
            if self.asked_limit.is_none() {
                self.unsplit += old.totals.calls;
            }
            let entry = self.entries.entry(folded).or_insert_with(|| Entry::lacking(old.lacks));
            if old.cores.is_empty() {
                entry.add(&old.totals, old.lacks);
            }
            old.cores.iter().for_each(|(lacks, totals)| entry.add(totals, *lacks));
            for (bucket, calls) in old.paused_calls {
                *entry.paused_calls.entry(bucket).or_default() += calls;
            }
            (entry.handler, entry.is_nested) = (old.handler, old.is_nested);
        }
        self.settled = self.entries.len();
    }

    /// Each row of a short-lived thing: when it last grew, its identity, and the row to fold it into.
    fn passing(&self, named: &[ContextId]) -> Vec<(Option<Instant>, Identity, Identity)> {
        let place = |id: &ContextId| (id.context, id.irq, id.action);
        let mut latest = HashMap::new();
        for (Identity { source, .. }, entry) in &self.entries {
            let known = latest.entry(place(source)).or_insert((entry.last_gain, &source.name));
            *known = (*known).max((entry.last_gain, &source.name));
        }
        let mut passing = Vec::new();
        for (identity, entry) in &self.entries {
            let source = &identity.source;
            let mut folded = without_details(identity);
            // A handler has gone once another has its place on the line.
            let is_replaced = source.irq.is_some() && *latest[&place(source)].1 != source.name;
            if (is_replaced || source.context == Context::Napi) && !named.contains(source) {
                folded.source.name = OTHER.into();
                folded.cause = None;
            }
            // irqbalance moves each line over all CPUs in the end.
            if self.asked_limit.is_some() && source.irq.is_some() && !named.contains(source) {
                folded.cpu = None;
            }
            if folded != *identity {
                passing.push((entry.last_gain, identity.clone(), folded));
            }
        }
        passing
    }
}

fn without_details(identity: &Identity) -> Identity {
    let mut plain = identity.clone();
    plain.victim = plain.victim.map(|_| Victim::default());
    if let Some(cause) = &mut plain.cause {
        cause.sender = None;
        if cause.context == Context::Napi {
            cause.name = Some(OTHER.into());
        }
    }
    if let Some(part) = &mut plain.part {
        part.forget_names();
    }
    plain
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::backend::ebpf::cost::charge::Probes;

    #[test]
    fn what_has_gone_is_folded_and_no_call_is_lost() {
        let start = Instant::now();
        let mut period = Period::new(start, Losses::default(), Some(10));
        let rcu = Identity::whole(ContextId::new(Context::Softirq, "RCU"));
        let victim = |pid| Identity {
            victim: Some(Victim { pid: Some(pid), ..Victim::default() }),
            ..rcu.clone()
        };
        for round in 1..=1000 {
            let handler = ContextId::new(Context::Hardirq, format!("vf{round}"));
            let handler = Identity::whole(ContextId { irq: Some(9), action: Some(0), ..handler });
            let thread = Identity::whole(ContextId::new(Context::Napi, format!("veth{round}")));
            for identity in [victim(0), victim(round), handler, thread] {
                let probes = Probes::Of(Context::Softirq);
                let known =
                    Known { identity, selected: true, handler: 0, probes, is_nested: false };
                let now = start + Duration::from_secs(round.into());
                period.add(
                    &known.identity,
                    &known,
                    &Totals { calls: 1, ..Totals::default() },
                    0,
                    now,
                );
            }
            period.make_room(&[]);
            assert!(period.entries.len() <= 20, "{}", period.entries.len());
        }
        assert_eq!(period.entries.values().map(|it| it.totals.calls).sum::<u64>(), 4000);
        assert_eq!(period.entries[&victim(0)].totals.calls, 1000);
        assert_eq!(period.entries[&victim(1000)].totals.calls, 1);
    }
}
