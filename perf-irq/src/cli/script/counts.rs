//! The counts of a stat file, interval by interval.

use std::collections::BTreeMap;

use perf_core::internal::data::Item;
use perf_core::internal::sampling::{Record, StatConfig};

/// `perf stat`'s default, in which CPUs and threads are added up.
const GLOBAL_AGGREGATION: u64 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
}

impl Reading {
    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            value: operation(self.value, other.value),
            enabled: operation(self.enabled, other.enabled),
            running: operation(self.running, other.running),
        }
    }

    pub fn add(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }

    fn scaled(self) -> Self {
        let whole = u128::from(self.value) * u128::from(self.enabled.max(self.running));
        let value = whole.checked_div(self.running.into()).unwrap_or(0);
        Self { value: value.try_into().unwrap_or(u64::MAX), ..self }
    }
}

/// Where a count was taken. A CPU or thread of -1 is any, or all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub event: usize,
    pub thread: i32,
    pub cpu: i32,
}

#[derive(Default)]
pub struct Counts {
    config: StatConfig,
    cpus: Vec<i32>,
    /// Before 5.17, perf wrote a CPU's position in the map instead of its number.
    cpus_by_position: bool,
    threads: Vec<i32>,
    totals: BTreeMap<Place, Reading>,
    at_last_round: BTreeMap<Place, Reading>,
}

impl Counts {
    /// Takes a record in. If it ends an interval, returns the time of that.
    pub fn update(&mut self, item: &Item<'_>) -> Option<u64> {
        match &item.record {
            Record::StatConfig(config) => self.config = *config,
            Record::CpuMap(cpus) => self.cpus.clone_from(cpus),
            Record::ThreadMap(threads) => self.threads = threads.iter().map(|t| t.0).collect(),
            Record::Stat(stat) => {
                let event = item.event?;
                let cpus = item.header.events[event].cpus.as_deref().unwrap_or(&self.cpus);
                let mut cpu = stat.cpu as i32;
                self.cpus_by_position |= !cpus.contains(&cpu);
                if self.cpus_by_position {
                    cpu = cpus.get(stat.cpu as usize).copied().unwrap_or(cpu);
                }
                let thread = self.threads.get(stat.thread as usize).copied().unwrap_or(-1);
                let place = Place { event, thread, cpu };
                let (value, enabled, running) = (stat.value, stat.enabled, stat.running);
                self.totals.insert(place, Reading { value, enabled, running });
            }
            Record::StatRound(round) => return Some(round.time),
            _ => {}
        }
        None
    }

    /// What `perf script` prints: totals since the start, unless CPUs or threads were kept apart.
    pub fn take_printed(&mut self) -> BTreeMap<Place, Reading> {
        match self.config.aggregation {
            GLOBAL_AGGREGATION => self.totals.clone(),
            _ => self.take_interval(),
        }
    }

    /// What scripts get: the change since the previous call, added up and scaled as the file says.
    pub fn take_interval(&mut self) -> BTreeMap<Place, Reading> {
        let mut interval = BTreeMap::<Place, Reading>::new();
        for (&place, &total) in &self.totals {
            let before = self.at_last_round.insert(place, total).unwrap_or_default();
            let place = match self.config.aggregation {
                GLOBAL_AGGREGATION => Place { thread: -1, cpu: -1, ..place },
                _ => place,
            };
            interval.entry(place).or_default().add(total.combine(before, u64::saturating_sub));
        }
        if self.config.scale {
            interval.values_mut().for_each(|reading| *reading = reading.scaled());
        }
        interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_scaled_by_its_own_times() {
        let config = StatConfig { aggregation: GLOBAL_AGGREGATION, interval_ms: 1, scale: true };
        let mut counts = Counts { config, ..Counts::default() };
        let mut interval = |totals: [[u64; 3]; 2]| {
            for (cpu, [value, enabled, running]) in (0..).zip(totals) {
                let place = Place { event: 0, thread: -1, cpu };
                counts.totals.insert(place, Reading { value, enabled, running });
            }
            let sum = counts.take_interval()[&Place { event: 0, thread: -1, cpu: -1 }];
            [sum.value, sum.enabled, sum.running]
        };
        assert_eq!(interval([[5, 100, 100], [7, 100, 100]]), [12, 200, 200]);
        assert_eq!(interval([[8, 200, 150], [8, 200, 150]]), [8, 200, 100]);
        assert_eq!(interval([[8, 300, 150], [8, 300, 150]]), [0, 200, 0]);
    }
}
