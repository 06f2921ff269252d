//! What a cold probe costs beyond what calibration measured, from the programs' gauge.

use perf_ebpf::Word;
use perf_ebpf::accounting::cold::PAUSE_NS;
use perf_ebpf::layout::{Cpu, Gauge, SOFTIRQS, Way};
use perf_ebpf::settings::Settings;

use super::charge::{Charge, Probes};
use crate::Context;

/// Without a reading, the cold may add this many times the warm probe's error. It is the most that
/// `cargo xtask bench cold` has shown.
const UNGAUGED_ERRORS: u64 = 15;
/// The way between two readings has fewer lines of code and data than this, and fewer branches. The
/// gauge has too few to say how many of them miss.
const MOST_MISSES: u64 = 30;

/// The cold probe's cost in what one row has gained on one CPU.
pub(crate) struct Cold<'a> {
    /// `None` if the CPU has taken no reading.
    gauge: Option<&'a Gauge>,
    /// What is taken off, and what only goes into the error.
    sure_ns: f64,
    unsure_ns: f64,
    /// How many of the row's calls can have followed a pause.
    paused: u64,
}

impl<'a> Cold<'a> {
    pub fn new(cpu: &'a Cpu, probes: Probes, gain: Gain, settings: &Settings) -> Self {
        let way = match probes {
            Probes::Of(Context::Hardirq) => Some(Way::Handler),
            Probes::Of(Context::Vector) => Some(Way::Vector),
            Probes::Of(Context::Softirq) => Some(Way::Softirq),
            _ => None,
        };
        let has_read = |gauge: &&Gauge| gauge.walks.is_set();
        if let gauge @ Some(_) = way.map(|way| &cpu.gauges[way as usize]).filter(has_read) {
            let hides_others =
                way == Some(Way::Softirq) && settings.tracked_softirqs != (1 << SOFTIRQS) - 1;
            let sure_ns = if settings.trace != 0 {
                // Single calls keep the cold probe, so their rows do too.
                0
            } else if hides_others {
                // The other softirqs return before they can be counted, and may have warmed the probe.
                gain.cold_ns / 2
            } else {
                gain.cold_ns
            };
            let unsure_ns = gain.cold_ns - sure_ns + gain.perhaps_cold_ns;
            let paused = gain.cold_calls.min(gain.pairs);
            return Self { gauge, sure_ns: sure_ns as f64, unsure_ns: unsure_ns as f64, paused };
        }
        // Threads and parts have no gauge. They may be as cold as the coldest way of their CPU.
        let paused = gain.pairs.min(1 + gain.elapsed_ns / PAUSE_NS);
        let mean_ns = |gauge: &Gauge| positive(&gauge.cold) / gauge.walks.get() as f64;
        let gauge = cpu.gauges.iter().filter(has_read);
        let gauge = gauge.max_by(|a, b| mean_ns(a).total_cmp(&mean_ns(b)));
        Self { gauge, sure_ns: 0.0, unsure_ns: gauge.map_or(0.0, mean_ns) * paused as f64, paused }
    }

    /// Adds it to the charges for the time and then each event.
    pub fn add_to(&self, charges: &mut [Charge]) {
        // What has no cost, such as a count of occurrences, has no pairs.
        for (place, charge) in charges.iter_mut().enumerate().filter(|(_, it)| it.pairs != 0) {
            let per_ns = self.gauge.and_then(|gauge| match place.checked_sub(1) {
                None => Some(1.0),
                Some(slot) => events_per_ns(gauge, slot),
            });
            let [sure, unsure] =
                [self.sure_ns, self.unsure_ns].map(|ns| (ns * per_ns.unwrap_or(0.0)) as u64);
            // The way can be as warm as in calibration, or four times as cold as the gauge.
            let mut error = 3 * sure + 4 * unsure;
            if per_ns.is_none() {
                error = self.paused * UNGAUGED_ERRORS * charge.noise_each();
            }
            let is_rare_when_warm = place != 0 && charge.inside_each() < MOST_MISSES;
            if is_rare_when_warm && per_ns != Some(0.0) {
                error = error.max(self.paused * MOST_MISSES);
            }
            charge.inside = charge.inside.saturating_add(sure);
            (charge.cold, charge.cold_pairs) = (sure, self.paused);
            charge.noise = charge.noise.saturating_add(error);
        }
    }
}

/// What a row gained on one CPU, and in what time.
#[derive(Clone, Copy)]
pub(crate) struct Gain {
    pub pairs: u64,
    pub cold_calls: u64,
    pub cold_ns: u64,
    pub perhaps_cold_ns: u64,
    pub elapsed_ns: u64,
}

/// How much of an event comes with a nanosecond of cold. `None` until it has had its turn.
fn events_per_ns(gauge: &Gauge, slot: usize) -> Option<f64> {
    let event = gauge.events.get(slot).filter(|event| event.readings.is_set())?;
    let time = positive(&event.time);
    Some(if time > 0.0 { positive(&event.count) / time } else { 0.0 })
}

fn positive(sum: &Word) -> f64 {
    (sum.get() as i64).max(0) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The charges for the time, cycles, cache misses and instructions, where each cold nanosecond
    /// comes with 3 cycles and 0.01 misses.
    fn charges(sure_ns: f64, unsure_ns: f64) -> [(u64, u64); 4] {
        let gauge = Gauge::default();
        for (event, count) in gauge.events.iter().zip([3000, 10, 0]) {
            event.count.set(count);
            event.time.set(1000);
            event.readings.set(1);
        }
        let mut charges = [Charge { pairs: 1, ..Charge::default() }; 4];
        Cold { gauge: Some(&gauge), sure_ns, unsure_ns, paused: 1 }.add_to(&mut charges);
        charges.map(|charge| (charge.inside, charge.noise))
    }

    #[test]
    fn each_event_loses_what_the_cold_adds_to_it() {
        assert_eq!(charges(2000.0, 0.0), [(2000, 6000), (6000, 18_000), (20, 60), (0, 0)]);
    }

    #[test]
    fn what_is_not_taken_off_is_in_the_error() {
        assert_eq!(charges(0.0, 2000.0), [(0, 8000), (0, 24_000), (0, 80), (0, 0)]);
    }

    #[test]
    fn without_a_reading_the_error_is_a_bound_for_each_class_of_event() {
        let unread = Gauge::default();
        let errors = |gauge, costs: [(u64, u64); 3]| {
            let mut charges = costs.map(|(inside, noise)| Charge {
                pairs: 1,
                inside,
                noise,
                ..Charge::default()
            });
            Cold { gauge, sure_ns: 0.0, unsure_ns: 0.0, paused: 1 }.add_to(&mut charges);
            charges.map(|charge| charge.noise)
        };
        // The time, cache misses and instructions.
        let costs = [(100, 100), (0, 0), (600, 0)];
        assert_eq!(errors(None, costs), [1600, 30, 0]);
        // The gauge has run, but the events have not had their turns.
        assert_eq!(errors(Some(&unread), costs), [100, 30, 0]);
    }
}
