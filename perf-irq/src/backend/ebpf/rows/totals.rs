//! A kernel row's numbers in our own memory, before any correction.

use std::collections::BTreeMap;
use std::sync::atomic::{Ordering, fence};

use perf_ebpf::layout::{Distribution, MECHANISMS, Row};
use perf_ebpf::settings::Settings;
use perf_ebpf::{Word, histogram};

use crate::backend::ebpf::cost::charge::{Charge, Cost, Probes};
use crate::backend::ebpf::cost::cold::Cold;

/// In a flood, a row may change during every attempt to read it. The last attempt is then used.
const READ_ATTEMPTS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RawHistogram {
    pub sum: u64,
    pub max: u64,
    /// The buckets that are not empty.
    pub buckets: BTreeMap<u8, u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Totals {
    pub calls: u64,
    /// The time of the calls, plus the time that belongs to no call.
    pub time: u64,
    pub nested: u64,
    pub unhandled: u64,
    pub ksoftirqd_calls: u64,
    pub slices: u64,
    pub children: [u64; MECHANISMS],
    pub work: u64,
    pub exhausted: u64,
    /// As in [`Row`]. They are not added up, since the charges hold what follows from them.
    pub cold_calls: u64,
    pub cold: u64,
    pub perhaps_cold: u64,
    /// As [`Row::counts`], then perhaps how often each event was absent. Empty if nothing ran.
    pub counts: Vec<u64>,
    pub durations: RawHistogram,
    pub latency: RawHistogram,
    pub event: RawHistogram,
    /// What the probe added to the time, then to each event by slot.
    pub charges: Vec<Charge>,
}

/// A kernel row with its optional distributions.
#[derive(Clone, Copy)]
pub(crate) struct KernelRow<'a> {
    pub row: &'a Row,
    pub latency: Option<&'a Distribution>,
    pub event: Option<&'a Distribution>,
}

impl RawHistogram {
    /// Reads the distribution again, and resets its maximum.
    fn refresh(&mut self, distribution: Option<&Distribution>) {
        let Some(distribution) = distribution else { return };
        let counts =
            (0..=u8::MAX).zip(&distribution.buckets).map(|(bucket, count)| (bucket, count.get()));
        self.buckets = counts.filter(|(_, count)| *count != 0).collect();
        fence(Ordering::Acquire);
        (self.sum, self.max) = (distribution.sum.get(), self.max.max(distribution.max.take()));
    }

    pub fn count(&self) -> u64 {
        self.buckets.values().sum()
    }

    /// Returns what `now` has gained over `self`, and adds that to `self`.
    ///
    /// If the kernel was writing while `now` was read, its sum and maximum can include calls that
    /// its buckets lack. What the buckets can't account for is left for the next time.
    fn advance(&mut self, now: Self) -> Self {
        let grown = now.buckets.iter().map(|(bucket, count)| {
            (*bucket, count.saturating_sub(*self.buckets.get(bucket).unwrap_or(&0)))
        });
        let mut gain =
            Self { buckets: grown.filter(|(_, count)| *count != 0).collect(), ..Self::default() };
        let (mut least, mut most, mut top) = (0u64, 0u64, (0, 0));
        for (bucket, count) in &gain.buckets {
            top = histogram::range((*bucket).into());
            least = least.saturating_add(top.0.saturating_mul(*count));
            most = most.saturating_add(top.1.saturating_mul(*count));
        }
        let max = self.max.max(now.max);
        gain.sum = signed_change(now.sum, self.sum).clamp(least, most);
        gain.max =
            max.max(gain.sum.div_ceil(gain.count().max(1))).clamp(top.0, top.1).min(gain.sum);
        let sum = self.sum.wrapping_add(gain.sum);
        *self = Self { sum, max: if max > top.1 { max } else { 0 }, buckets: now.buckets };
        gain
    }

    fn add(&mut self, more: &Self) {
        self.sum = self.sum.saturating_add(more.sum);
        self.max = self.max.max(more.max);
        for (bucket, count) in &more.buckets {
            *self.buckets.entry(*bucket).or_default() += count;
        }
    }
}

/// The growth of a wrapping sum, or 0 if it has fallen.
fn signed_change(now: u64, before: u64) -> u64 {
    (now.wrapping_sub(before) as i64).max(0) as u64
}

impl Totals {
    /// Reads a row that the kernel may be writing. With the totals comes the version that they
    /// have, unless it changed during the read.
    pub fn read(source: KernelRow<'_>, settings: &Settings) -> (Self, Option<u64>) {
        let (row, mut totals) = (source.row, Self::default());
        for _ in 0..READ_ATTEMPTS {
            let version = row.version.get();
            fence(Ordering::Acquire);
            totals.durations.refresh(Some(&row.durations));
            totals.latency.refresh(source.latency);
            totals.event.refresh(source.event);
            let Self { durations, latency, event, .. } = totals;
            totals = Self {
                calls: durations.count(),
                time: durations.sum.wrapping_add(row.other_time.get()),
                durations,
                latency,
                event,
                ..Self::read_sums(row, settings)
            };
            fence(Ordering::Acquire);
            if version % 2 == 0 && row.version.get() == version {
                return (totals, Some(version));
            }
        }
        (totals, None)
    }

    /// Reads a row without its distributions. `calls` is then the number of updates.
    pub fn read_sums(row: &Row, settings: &Settings) -> Self {
        let counts = &row.counts[..(settings.slots + settings.events) as usize];
        Self {
            calls: row.version.get() / 2,
            time: row.durations.sum.get().wrapping_add(row.other_time.get()),
            nested: row.nested.get(),
            unhandled: row.unhandled.get(),
            ksoftirqd_calls: row.ksoftirqd_calls.get(),
            slices: row.slices.get(),
            children: row.children.each_ref().map(Word::get),
            work: row.work.get(),
            exhausted: row.exhausted.get(),
            cold_calls: row.cold_calls.get(),
            cold: row.cold.get(),
            perhaps_cold: row.perhaps_cold.get(),
            counts: counts.iter().map(Word::get).collect(),
            ..Self::default()
        }
    }

    /// Returns what `now` has gained over `self`, and adds that to `self`. The gain's calls, time and
    /// distributions agree with each other even if `now` was read while the kernel was writing.
    pub fn advance(&mut self, now: Self) -> Self {
        let counts = now.counts_since(self);
        let other_time = |totals: &Self| totals.time.wrapping_sub(totals.durations.sum);
        let (other_before, other_now) = (other_time(self), other_time(&now));
        let durations = self.durations.advance(now.durations);
        let calls = durations.count();
        // The other time falls when a thread's long call ends, since parts of it were added early.
        let time = signed_change(other_now.wrapping_add(durations.sum), other_before);
        let gain = Self {
            calls,
            time,
            nested: now.nested.wrapping_sub(self.nested),
            unhandled: now.unhandled.wrapping_sub(self.unhandled).min(calls),
            ksoftirqd_calls: now.ksoftirqd_calls.wrapping_sub(self.ksoftirqd_calls).min(calls),
            slices: now.slices.wrapping_sub(self.slices),
            children: std::array::from_fn(|at| now.children[at].wrapping_sub(self.children[at])),
            work: now.work.wrapping_sub(self.work),
            exhausted: now.exhausted.wrapping_sub(self.exhausted).min(calls),
            cold_calls: now.cold_calls.wrapping_sub(self.cold_calls),
            cold: signed_change(now.cold, self.cold),
            perhaps_cold: now.perhaps_cold.wrapping_sub(self.perhaps_cold),
            counts,
            durations,
            latency: self.latency.advance(now.latency),
            event: self.event.advance(now.event),
            charges: Vec::new(),
        };
        (self.nested, self.slices, self.counts) = (now.nested, now.slices, now.counts);
        (self.children, self.work) = (now.children, now.work);
        self.exhausted += gain.exhausted;
        self.cold = self.cold.wrapping_add(gain.cold);
        (self.cold_calls, self.perhaps_cold) = (now.cold_calls, now.perhaps_cold);
        self.time = self.time.wrapping_add(time);
        self.unhandled += gain.unhandled;
        self.ksoftirqd_calls += gain.ksoftirqd_calls;
        gain
    }

    /// The change of the sums that [`Self::read_sums`] gives.
    pub fn sums_since(&self, earlier: &Self) -> Self {
        Self {
            calls: self.calls.wrapping_sub(earlier.calls),
            time: self.time.wrapping_sub(earlier.time),
            counts: self.counts_since(earlier),
            ..Self::default()
        }
    }

    fn counts_since(&self, earlier: &Self) -> Vec<u64> {
        (0..).zip(&self.counts).map(|(slot, it)| it.wrapping_sub(earlier.count(slot))).collect()
    }

    pub fn add(&mut self, more: &Self) {
        self.calls += more.calls;
        self.time = self.time.saturating_add(more.time);
        self.nested = self.nested.saturating_add(more.nested);
        self.unhandled += more.unhandled;
        self.ksoftirqd_calls += more.ksoftirqd_calls;
        self.slices += more.slices;
        self.children.iter_mut().zip(more.children).for_each(|(sum, more)| *sum += more);
        self.work += more.work;
        self.exhausted += more.exhausted;
        self.counts.resize(self.counts.len().max(more.counts.len()), 0);
        for (count, more) in self.counts.iter_mut().zip(&more.counts) {
            *count = count.saturating_add(*more);
        }
        self.durations.add(&more.durations);
        self.latency.add(&more.latency);
        self.event.add(&more.event);
        self.charges.resize(self.charges.len().max(more.charges.len()), Charge::default());
        self.charges.iter_mut().zip(&more.charges).for_each(|(charge, more)| charge.add(more));
    }

    pub fn count(&self, slot: usize) -> u64 {
        self.counts.get(slot).copied().unwrap_or(0)
    }

    /// The enabled and running time of an event that is read with them.
    pub fn times(&self, settings: &Settings, slot: usize) -> Option<(u64, u64)> {
        let first = settings.events as usize + 2 * slot;
        (slot < settings.timed_events as usize).then(|| (self.count(first), self.count(first + 1)))
    }

    /// Notes that an event does not exist on the CPU that these totals come from.
    pub fn mark_absent(&mut self, settings: &Settings, slot: usize) {
        let (unread, events) = (settings.slots as usize + slot, settings.events as usize);
        self.counts.resize(settings.slots as usize + 2 * events, 0);
        self.counts.swap(unread, unread + events);
    }

    /// How many times the context ran on a CPU that has no such event.
    pub fn absent(&self, settings: &Settings, slot: usize) -> u64 {
        self.count((settings.slots + settings.events) as usize + slot)
    }

    /// How many times an event could not be read.
    pub fn unread(&self, settings: &Settings, slot: usize) -> u64 {
        self.count(settings.slots as usize + slot)
    }

    /// How many times the context's own probes ran.
    pub fn pairs(&self) -> u64 {
        // Only what runs in a thread has slices.
        if self.slices == 0 { self.calls } else { self.slices }
    }

    /// Computes the probe cost to subtract from what one CPU has just gained.
    pub fn charge(&mut self, probes: Probes, costs: &[Option<Cost>], cold: Option<&Cold>) {
        let charge = |cost: &Option<Cost>| {
            Charge::new(*cost, probes, self.pairs(), self.nested)
                .with_children(*cost, self.children)
        };
        let mut charges: Vec<_> = costs.iter().map(charge).collect();
        if let Some(cold) = cold {
            cold.add_to(&mut charges);
        }
        if let Some(time) = charges.first_mut() {
            time.max = self.durations.max.saturating_sub(time.inside_usually());
            // The time charged is capped at the gain, so the corrected time never falls.
            time.cold = time.cold.saturating_sub(time.inside.saturating_sub(self.time));
            time.inside = time.inside.min(self.time);
            time.nested = time.nested.min(self.time - time.inside);
        }
        self.charges = charges;
    }

    /// The charge for the time at index 0, and for an event at its slot plus one.
    pub fn charge_of(&self, place: usize) -> Charge {
        self.charges.get(place).copied().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What a reader sees if the sum and the maximum are ahead of the buckets.
    fn torn(values: &[u64], in_buckets: usize, max_since: usize) -> RawHistogram {
        let mut buckets = BTreeMap::new();
        for value in &values[..in_buckets] {
            *buckets.entry(histogram::bucket(*value) as u8).or_default() += 1;
        }
        let max = values[max_since..].iter().copied().max().unwrap_or(0);
        RawHistogram { sum: values.iter().sum(), max, buckets }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

        #[test]
        fn torn_reads_give_ordered_figures_and_lose_no_call(
            batches in prop::collection::vec((prop::collection::vec(1..100_000u64, 0..6), 0..3usize), 1..10),
        ) {
            let (mut values, mut last, mut total, mut in_buckets) = (Vec::new(), RawHistogram::default(), RawHistogram::default(), 0);
            for (batch, in_flight) in batches.into_iter().chain([(vec![1 << 35], 0)]) {
                let max_since = values.len();
                values.extend(batch);
                in_buckets = values.len().saturating_sub(in_flight).max(in_buckets);
                let gain = last.advance(torn(&values, in_buckets, max_since));
                prop_assert!(gain.sum <= gain.max * gain.count() && gain.max <= gain.sum, "{gain:?}");
                total.add(&gain);
            }
            prop_assert_eq!((total.count(), total.sum), (values.len() as u64, values.iter().sum()));
        }
    }
}
