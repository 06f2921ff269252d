//! A kernel row's numbers in our own memory, before any correction.

use std::collections::BTreeMap;
use std::sync::atomic::{Ordering, fence};

use perf_ebpf::layout::{Distribution, Row};
use perf_ebpf::settings::Settings;
use perf_ebpf::{Word, histogram};

/// A row under constant fire may never be seen at rest; it is then off by one call until the next read.
const READ_ATTEMPTS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Spread {
    pub sum: u64,
    pub max: u64,
    /// The buckets that are not empty.
    pub buckets: BTreeMap<u8, u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Totals {
    pub calls: u64,
    pub time: u64,
    pub nested: u64,
    pub tally: u64,
    /// As [`Row::counts`], then perhaps how often each event was absent. Empty if nothing ran.
    pub counts: Vec<u64>,
    pub durations: Spread,
    pub latency: Spread,
    pub event: Spread,
}

impl Spread {
    pub fn read(distribution: &Distribution) -> Self {
        let counts =
            (0..=u8::MAX).zip(&distribution.buckets).map(|(bucket, count)| (bucket, count.get()));
        let buckets = counts.filter(|(_, count)| *count != 0).collect();
        fence(Ordering::Acquire);
        Self { sum: distribution.sum.get(), max: distribution.max.take(), buckets }
    }

    pub fn count(&self) -> u64 {
        self.buckets.values().sum()
    }

    fn since(&self, earlier: &Self) -> Self {
        let grown = self.buckets.iter().map(|(bucket, count)| {
            (*bucket, count.saturating_sub(*earlier.buckets.get(bucket).unwrap_or(&0)))
        });
        let buckets: BTreeMap<_, _> = grown.filter(|(_, count)| *count != 0).collect();
        // Resetting the maximum races with the kernel, so the buckets have the last word.
        let (low, high) =
            buckets.keys().last().map_or((0, 0), |top| histogram::range((*top).into()));
        Self { sum: self.sum.wrapping_sub(earlier.sum), max: self.max.clamp(low, high), buckets }
    }

    fn add(&mut self, more: &Self) {
        self.sum = self.sum.saturating_add(more.sum);
        self.max = self.max.max(more.max);
        for (bucket, count) in &more.buckets {
            *self.buckets.entry(*bucket).or_default() += count;
        }
    }
}

impl Totals {
    /// Reads a row that the kernel may be writing, and resets its maximum.
    pub fn read(row: &Row, settings: &Settings) -> Self {
        let mut totals = Self::default();
        for _ in 0..READ_ATTEMPTS {
            let mut durations = Spread::read(&row.durations);
            durations.max = durations.max.max(totals.durations.max);
            totals = Self { durations, ..Self::read_sums(row, settings) };
            if totals.calls == totals.durations.count() {
                break;
            }
        }
        totals
    }

    /// Reads a row without its distributions.
    pub fn read_sums(row: &Row, settings: &Settings) -> Self {
        let (time, nested, tally) = (row.time.get(), row.nested.get(), row.tally.get());
        let counts = row.counts[..(settings.slots + settings.events) as usize]
            .iter()
            .map(Word::get)
            .collect();
        fence(Ordering::Acquire);
        Self { calls: row.calls.get(), time, nested, tally, counts, ..Self::default() }
    }

    /// Whether `row` is still as it was when `self` was read from it.
    pub fn is_current(&self, row: &Row) -> bool {
        (row.calls.get(), row.time.get(), row.calls.get())
            == (self.calls, self.time, self.durations.count())
    }

    pub fn since(&self, earlier: &Self) -> Self {
        let counts = self
            .counts
            .iter()
            .enumerate()
            .map(|(slot, count)| count.wrapping_sub(earlier.count(slot)));
        Self {
            calls: self.calls.wrapping_sub(earlier.calls),
            time: self.time.wrapping_sub(earlier.time),
            nested: self.nested.wrapping_sub(earlier.nested),
            tally: self.tally.wrapping_sub(earlier.tally),
            counts: counts.collect(),
            durations: self.durations.since(&earlier.durations),
            latency: self.latency.since(&earlier.latency),
            event: self.event.since(&earlier.event),
        }
    }

    pub fn add(&mut self, more: &Self) {
        self.calls += more.calls;
        self.time = self.time.saturating_add(more.time);
        self.nested = self.nested.saturating_add(more.nested);
        self.tally += more.tally;
        self.counts.resize(self.counts.len().max(more.counts.len()), 0);
        for (count, more) in self.counts.iter_mut().zip(&more.counts) {
            *count = count.saturating_add(*more);
        }
        self.durations.add(&more.durations);
        self.latency.add(&more.latency);
        self.event.add(&more.event);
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
}
