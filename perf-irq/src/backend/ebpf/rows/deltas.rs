//! Reads how much each kernel row has grown, and adds that to the run's totals and the interval's.

use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use perf_ebpf::layout::{Distribution, Loss};
use rustc_hash::FxHashMap;

use super::identity::{Identity, Known, Namer};
use super::period::{Losses, Period};
use super::totals::{KernelRow, Totals};
use crate::backend::Span;
use crate::backend::ebpf::checks::pauses::Pauses;
use crate::backend::ebpf::cost::calibration::Calibration;
use crate::backend::ebpf::cost::cold::{Cold, Gain};
use crate::backend::ebpf::load::counters::Counters;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::table::Table;
use crate::{CountState, Dropped, Error};

/// What has been taken from a kernel row so far.
#[derive(Default)]
struct Taken {
    totals: Totals,
    /// The row's version at the last read, unless the kernel was writing it.
    seen: Option<u64>,
    /// The version up to which the row has been read in full.
    version: Option<u64>,
}

impl Taken {
    /// Takes what a row has gained. The programs have no write barrier, so on a weakly ordered
    /// machine a version can arrive before its totals. It is trusted only when the next collection
    /// finds it again, long after the interrupt that wrote it has returned.
    fn advance(&mut self, now: Totals, version: Option<u64>) -> Totals {
        self.version = version.filter(|_| self.seen == version);
        self.seen = version;
        self.totals.advance(now)
    }
}

pub(crate) struct Deltas {
    by_cpu: bool,
    /// The caller's own limit on the rows of the totals.
    max_passing_rows: Option<usize>,
    latencies: Option<Table<Distribution>>,
    event_counts: Option<Table<Distribution>>,
    /// By the row's place in the table.
    taken: FxHashMap<u64, Taken>,
    losses: Losses,
    pub collected: Instant,
    pub pauses: Option<Pauses>,
    total: Period,
    interval: Period,
}

impl Deltas {
    pub fn new(
        probe: &Probe,
        by_cpu: bool,
        max_passing_rows: Option<usize>,
    ) -> Result<Self, Error> {
        let table =
            |setting: u64, name| (setting != 0).then(|| probe.object.table(name)).transpose();
        let now = Instant::now();
        Ok(Self {
            by_cpu,
            max_passing_rows,
            latencies: table(probe.plan.settings.latency, "LATENCIES")?,
            event_counts: table(probe.plan.settings.histogram_event, "EVENT_COUNTS")?,
            taken: FxHashMap::default(),
            losses: Losses::default(),
            collected: now,
            pauses: None,
            total: Period::new(now, Losses::default(), max_passing_rows),
            interval: Period::new(now, Losses::default(), None),
        })
    }

    pub fn collect(
        &mut self,
        probe: &Probe,
        namer: &Namer,
        counters: &Counters,
        calibration: &Calibration,
    ) {
        let settings = &probe.plan.settings;
        let places: Vec<usize> = counters.read_events().map(|(place, _)| place).collect();
        if let Some(pauses) = &mut self.pauses {
            pauses.begin_collection();
        }
        // Read the losses first, so that the rows include every call whose record is counted as
        // lost.
        self.read_losses(probe);
        let elapsed_ns = self.collected.elapsed().as_nanos() as u64;
        self.collected = Instant::now();
        for (number, cpu) in probe.cpus() {
            let is_lacking =
                |place: &&usize| counters.gap(number, **place) == Some(CountState::NotSupported);
            let lacks = places.iter().filter(is_lacking).fold(0, |bits, place| bits | 1 << place);
            for place in probe.claimed_rows(cpu) {
                let Some((known, mut gain)) = self.take_gain(probe, namer, place) else { continue };

                // An event that this CPU is known to lack is no failure to read it.
                let expected =
                    (0..).zip(&places).filter(|(_, place)| counters.gap(number, **place).is_none());
                self.losses.dropped.failed_reads +=
                    expected.map(|(slot, _)| gain.unread(settings, slot)).max().unwrap_or(0);
                let gauged = Gain {
                    pairs: gain.pairs(),
                    cold_calls: gain.cold_calls,
                    cold_ns: gain.cold,
                    perhaps_cold_ns: gain.perhaps_cold,
                    elapsed_ns,
                };
                let cold = Cold::new(cpu, known.probes, gauged, settings);
                gain.charge(known.probes, calibration.costs(number), Some(&cold));
                for (slot, place) in places.iter().enumerate() {
                    if is_lacking(&place) {
                        gain.mark_absent(settings, slot);
                        gain.charges.get_mut(1 + slot).map(std::mem::take);
                    }
                }
                let identity =
                    Identity { cpu: self.by_cpu.then_some(number), ..known.identity.clone() };
                if let Some(pauses) = &mut self.pauses {
                    pauses.add(&identity, number, &gain.durations);
                }
                for period in [&mut self.total, &mut self.interval] {
                    period.add(&identity, known, &gain, lacks, self.collected);
                    if settings.whole_calls != 0 && identity.part.is_some() {
                        period.charge_context(&identity, &gain, lacks);
                    }
                }
            }
        }
        for period in [&mut self.total, &mut self.interval] {
            period.make_room(&probe.plan.selection.named);
        }
    }

    /// Records which calls may be pauses. `all` is needed before a period is read or reopened.
    pub fn settle_pauses(&mut self, all: bool) {
        for (identity, paused_calls) in self.pauses.iter_mut().flat_map(|pauses| pauses.settle(all))
        {
            for period in [&mut self.total, &mut self.interval] {
                let Some(entry) = period.entries.get_mut(&identity) else { continue };
                for (bucket, calls) in &paused_calls {
                    *entry.paused_calls.entry(*bucket).or_default() += calls;
                }
            }
        }
    }

    /// What a selected row has gained since it was last read, if anything.
    fn take_gain<'a>(
        &mut self,
        probe: &Probe,
        namer: &'a Namer,
        place: u64,
    ) -> Option<(&'a Known, Totals)> {
        let row = probe.row(place)?;
        let taken = self.taken.entry(place).or_default();
        // Read the version before the id. A row that has changed can't be reused until we offer it
        // again, so its id is then stable.
        if taken.version == Some(row.version.get()) {
            return None;
        }
        fence(Ordering::Acquire);
        let id = row.id.get();
        let known = namer.get(id)?;
        let [latency, event] =
            [&self.latencies, &self.event_counts].map(|table| table.as_ref()?.get(place - 1));
        let (now, version) = Totals::read(KernelRow { row, latency, event }, &probe.plan.settings);
        if row.id.get() != id {
            return None;
        }
        let gain = taken.advance(now, version);
        (known.selected
            && (gain.calls | gain.time | gain.work != 0
                || gain.counts.iter().any(|count| *count != 0)))
        .then_some((known, gain))
    }

    /// Whether everything that a row held at `version` has been taken.
    pub fn has_taken(&self, place: u64, version: u64) -> bool {
        self.taken.get(&place).is_some_and(|taken| taken.version == Some(version))
    }

    /// Skips the losses since the last collection. Call it before reopening a period.
    pub fn read_losses(&mut self, probe: &Probe) {
        self.losses.unsplit = probe.lost(Loss::Split);
        let (skipped, before) = (probe.skipped(), self.losses.dropped);
        self.losses.dropped = Dropped {
            missed_parts: (probe.lost(Loss::Part) + skipped.parts).max(before.missed_parts),
            unpaired: probe.lost(Loss::Unpaired),
            skipped: skipped.calls.max(before.skipped),
            table_full: probe.lost(Loss::TableFull),
            interrupted: probe.lost(Loss::Interrupted),
            lost_records: probe.lost(Loss::Record),
            ..before
        };
    }

    pub fn period(&self, span: Span) -> &Period {
        if span == Span::Total { &self.total } else { &self.interval }
    }

    pub fn losses(&self, span: Span) -> Losses {
        let (now, before) = (self.losses, self.period(span).losses_before);
        let dropped = now.dropped.combine(before.dropped, u64::saturating_sub);
        Losses { dropped, unsplit: now.unsplit - before.unsplit + self.period(span).unsplit }
    }

    /// Starts a period afresh, from the last collection.
    pub fn reopen(&mut self, span: Span) {
        match span {
            Span::Total => {
                self.total = Period::new(self.collected, self.losses, self.max_passing_rows);
            }
            Span::Interval => self.interval = Period::new(self.collected, self.losses, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_that_arrive_after_their_version_are_still_taken() {
        let (mut taken, with) = (Taken::default(), |work| Totals { work, ..Totals::default() });
        assert_eq!(taken.advance(with(0), Some(2)).work, 0);
        assert_eq!(taken.version, None, "the row would not be read again");
        assert_eq!(taken.advance(with(5), Some(2)).work, 5);
        assert_eq!(taken.version, Some(2));
        taken.advance(with(6), None);
        assert_eq!(taken.version, None);
    }
}
