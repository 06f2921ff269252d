//! Carries what the kernel's rows have gained into running totals, one for each identity.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use perf_ebpf::layout::{Distribution, Loss};

use super::counters::Counters;
use super::identity::{Identity, Namer};
use super::probe::Probe;
use super::sys::Table;
use super::totals::{Spread, Totals};
use crate::backend::Span;
use crate::{CountState, Dropped, Error};

#[derive(Default)]
pub(super) struct Entry {
    pub totals: Totals,
    pub handler: u64,
}

/// Counts that only ever grow.
#[derive(Clone, Copy, Default)]
pub(super) struct Losses {
    pub dropped: Dropped,
    pub unsplit: u64,
}

/// All that happened since some moment.
pub(super) struct Account {
    pub entries: BTreeMap<Identity, Entry>,
    pub opened: Instant,
    losses_before: Losses,
}

pub(super) struct Ledger {
    by_cpu: bool,
    latencies: Option<Table<Distribution>>,
    event_counts: Option<Table<Distribution>>,
    /// Each kernel row as it was last read.
    last: HashMap<u64, Totals>,
    losses: Losses,
    pub collected: Instant,
    total: Account,
    interval: Account,
}

impl Ledger {
    pub fn new(probe: &Probe, by_cpu: bool) -> Result<Self, Error> {
        let table =
            |setting: u64, name| (setting != 0).then(|| probe.object.table(name)).transpose();
        let now = Instant::now();
        let account =
            || Account { entries: BTreeMap::new(), opened: now, losses_before: Losses::default() };
        Ok(Self {
            by_cpu,
            latencies: table(probe.plan.settings.latency, "LATENCIES")?,
            event_counts: table(probe.plan.settings.histogram_event, "EVENT_COUNTS")?,
            last: HashMap::new(),
            losses: Losses::default(),
            collected: now,
            total: account(),
            interval: account(),
        })
    }

    pub fn collect(&mut self, probe: &Probe, namer: &Namer, counters: &Counters) {
        let settings = &probe.plan.settings;
        let places: Vec<usize> = counters.read_events().map(|(place, _)| place).collect();
        self.collected = Instant::now();
        for (number, cpu) in probe.cpus() {
            for id in probe.claimed_rows(cpu) {
                let (Some(row), Some(known)) =
                    (probe.row(id), namer.get(id).filter(|known| known.selected))
                else {
                    continue;
                };
                if self
                    .last
                    .get(&id)
                    .map_or(!row.calls.is_set() && !row.time.is_set(), |last| last.is_current(row))
                {
                    continue;
                }
                let extra = |table: &Option<Table<_>>| {
                    table
                        .as_ref()
                        .and_then(|table| table.get(id - 1))
                        .map(Spread::read)
                        .unwrap_or_default()
                };
                let now = Totals {
                    latency: extra(&self.latencies),
                    event: extra(&self.event_counts),
                    ..Totals::read(row, settings)
                };
                let last = self.last.entry(id).or_default();
                let mut gain = now.since(last);
                *last = now;

                // An event that this CPU is known to lack is no failure to read it.
                let expected =
                    (0..).zip(&places).filter(|(_, place)| counters.gap(number, **place).is_none());
                self.losses.dropped.failed_reads +=
                    expected.map(|(slot, _)| gain.unread(settings, slot)).max().unwrap_or(0);
                for (slot, place) in places.iter().enumerate() {
                    if counters.gap(number, *place) == Some(CountState::NotSupported) {
                        gain.mark_absent(settings, slot);
                    }
                }
                let identity =
                    Identity { cpu: self.by_cpu.then_some(number), ..known.identity.clone() };
                for account in [&mut self.total, &mut self.interval] {
                    let entry = account.entries.entry(identity.clone()).or_default();
                    entry.totals.add(&gain);
                    entry.handler = known.handler;
                }
            }
        }
        self.losses.unsplit = probe.lost(Loss::Split);
        self.losses.dropped = Dropped {
            unpaired: probe.lost(Loss::Unpaired),
            skipped: probe.skipped().max(self.losses.dropped.skipped),
            table_full: probe.lost(Loss::TableFull),
            interrupted: probe.lost(Loss::Interrupted),
            lost_records: probe.lost(Loss::Record),
            ..self.losses.dropped
        };
    }

    pub fn account(&self, span: Span) -> &Account {
        if span == Span::Total { &self.total } else { &self.interval }
    }

    pub fn losses(&self, span: Span) -> Losses {
        let (now, before) = (self.losses, self.account(span).losses_before);
        let dropped = now.dropped.combine(before.dropped, u64::saturating_sub);
        Losses { dropped, unsplit: now.unsplit - before.unsplit }
    }

    /// Starts an account afresh, from the last collection.
    pub fn reopen(&mut self, span: Span) {
        let account = if span == Span::Total { &mut self.total } else { &mut self.interval };
        *account = Account {
            entries: BTreeMap::new(),
            opened: self.collected,
            losses_before: self.losses,
        };
    }
}
