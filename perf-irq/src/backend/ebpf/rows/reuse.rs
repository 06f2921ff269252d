//! Offers idle rows back to the programs, so that a run of months never runs out of them.
//!
//! Handlers, processes and cgroups come and go, and nothing tells us when one has gone. So the rows
//! that have been idle longest are offered. One that is needed again later just claims a new row.

use std::time::Duration;

use perf_ebpf::layout::{OFFERS, RowRange};
use rustc_hash::FxHashMap;

use super::identity::Namer;
use crate::backend::ebpf::load::probe::Probe;

/// How often idle rows are offered: while the programs are claiming rows, and otherwise.
pub(crate) const BUSY_PERIOD: Duration = Duration::from_millis(25);
const QUIET_PERIOD: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Reuse {
    /// By a row's place: its version, and the round in which that was first seen.
    idle_since: FxHashMap<u64, (u64, u64)>,
    round: u64,
    claims: u64,
}

/// Idle rows are offered once half of the free ones have been claimed.
fn is_low(range: &RowRange) -> bool {
    let (first, limit) = (range.first_row.get(), range.limit.get());
    range.next_row.get() > first.midpoint(limit)
}

impl Reuse {
    pub fn is_due(probe: &Probe) -> bool {
        probe.row_ranges().any(is_low)
    }

    /// How soon to look again, judging by the claims since the last call.
    pub fn period(&mut self, probe: &Probe) -> Duration {
        let claims =
            probe.row_ranges().map(|range| range.next_row.get() + range.cursor.get()).sum();
        if std::mem::replace(&mut self.claims, claims) == claims {
            QUIET_PERIOD
        } else {
            BUSY_PERIOD
        }
    }

    /// `is_read` says whether the row at an index has been read in full, up to a version.
    pub fn offer(&mut self, probe: &Probe, namer: &Namer, is_read: impl Fn(u64, u64) -> bool) {
        self.round += 1;
        for range in probe.row_ranges().filter(|range| is_low(range)) {
            let mut idle = Vec::new();
            for place in range.first_row.get()..range.next_row.get() {
                let Some(row) = probe.row(place) else { continue };
                let version = row.version.get();
                let since = self.idle_since.entry(place).or_insert((version, self.round));
                if since.0 != version {
                    *since = (version, self.round);
                }
                if since.1 < self.round
                    && is_read(place, version)
                    && namer.get(row.id.get()).is_some()
                {
                    idle.push((since.1, RowRange::offer(place, version)));
                }
            }
            idle.sort_unstable();
            let offers = idle.into_iter().map(|(_, offer)| offer).chain(std::iter::repeat(0));
            for (turn, offer) in (range.cursor.get() as usize..).zip(offers).take(OFFERS) {
                range.offers[turn % OFFERS].set(offer);
            }
        }
    }
}
