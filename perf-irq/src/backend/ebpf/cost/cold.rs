//! What a cold probe costs beyond what calibration measured, from the programs' gauge.

use perf_ebpf::Word;
use perf_ebpf::layout::{Cpu, Gauge, Way};

use super::charge::{Charge, Probes};
use crate::Context;

/// What the cold adds to the way between two readings, for each nanosecond that it adds to the
/// gauge's walk. `cargo xtask bench cold` checks it.
const WAY_PER_WALK: f64 = 1.0;
/// The error of that estimate, as a share of it. No machine with a PMU has checked the events'.
const TIME_ERROR: f64 = 0.5;
const EVENT_ERROR: f64 = 1.0;

/// The cold probe's cost in what one row has gained on one CPU.
pub(crate) struct Cold<'a> {
    gauge: &'a Gauge,
    time_ns: f64,
    /// Whether it is known well enough to be taken off. If not, all of it is error.
    is_taken_off: bool,
}

impl<'a> Cold<'a> {
    /// `walked_ns` is the gain of the row's own gauge. A trace's single calls keep the cold probe, so
    /// its rows do too.
    pub fn new(cpu: &'a Cpu, probes: Probes, pairs: u64, walked_ns: u64, traces: bool) -> Self {
        let way = match probes {
            Probes::Of(Context::Hardirq) => Way::Handler,
            Probes::Of(Context::Vector) => Way::Vector,
            Probes::Of(Context::Softirq) => Way::Softirq,
            _ => return Self::ungauged(cpu, pairs),
        };
        let time_ns = WAY_PER_WALK * walked_ns as f64;
        Self { gauge: &cpu.gauges[way as usize], time_ns, is_taken_off: !traces }
    }

    /// Threads and parts have no gauge. They may be as cold as the coldest way of their CPU.
    fn ungauged(cpu: &'a Cpu, pairs: u64) -> Self {
        let walked_ns = |gauge: &Gauge| {
            let walks = gauge.walks.get();
            positive(&gauge.cold) * pairs.min(walks) as f64 / walks.max(1) as f64
        };
        let coldest = cpu.gauges.iter().max_by(|a, b| walked_ns(a).total_cmp(&walked_ns(b)));
        let gauge = coldest.unwrap_or(&cpu.gauges[0]);
        Self { gauge, time_ns: WAY_PER_WALK * walked_ns(gauge), is_taken_off: false }
    }

    /// Adds it to the charge for the time at `place` 0, or for the event of slot `place - 1`.
    pub fn add_to(&self, charge: &mut Charge, place: usize) {
        let (cost, error) = match place.checked_sub(1) {
            None => (self.time_ns, TIME_ERROR),
            Some(slot) => (self.time_ns * self.events_per_ns(slot), EVENT_ERROR),
        };
        let taken_off = if self.is_taken_off { cost } else { 0.0 };
        charge.inside = charge.inside.saturating_add(taken_off as u64);
        charge.noise = charge.noise.saturating_add((cost - taken_off + cost * error) as u64);
    }

    /// How much of an event comes with a nanosecond of cold.
    fn events_per_ns(&self, slot: usize) -> f64 {
        let event = self.gauge.events.get(slot).filter(|event| positive(&event.time) > 0.0);
        event.map_or(0.0, |event| positive(&event.count) / positive(&event.time))
    }
}

fn positive(sum: &Word) -> f64 {
    (sum.get() as i64).max(0) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The charges for the time, cycles, cache misses and instructions, where each cold nanosecond
    /// comes with 3 cycles and 0.01 misses.
    fn charges(is_taken_off: bool) -> [(u64, u64); 4] {
        let gauge = Gauge::default();
        for (event, count) in gauge.events.iter().zip([3000, 10, 0]) {
            event.count.set(count);
            event.time.set(1000);
        }
        let cold = Cold { gauge: &gauge, time_ns: 2000.0, is_taken_off };
        std::array::from_fn(|place| {
            let mut charge = Charge::default();
            cold.add_to(&mut charge, place);
            (charge.inside, charge.noise)
        })
    }

    #[test]
    fn each_event_loses_what_the_cold_adds_to_it() {
        assert_eq!(charges(true), [(2000, 1000), (6000, 6000), (20, 20), (0, 0)]);
    }

    #[test]
    fn what_is_not_taken_off_is_in_the_error() {
        assert_eq!(charges(false), [(0, 3000), (0, 12_000), (0, 40), (0, 0)]);
    }
}
