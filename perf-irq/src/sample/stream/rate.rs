//! How often to sample. A period in step with the tick sees the same moment of it every time.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::Setting::{self, Frequency, Period};
use perf_core::internal::sampling::set_period;
use perf_core::{Attr, Counter, Event, EventClass};
use rustix::time::{ClockId, clock_getres};

use super::limit_warning;
use crate::sample::options::{Options, Rate};
use crate::{Error, Warning, message};

const SECOND: u64 = 1_000_000_000;
/// A prime near perf's 4000, so that it shares no factor with any tick.
const DEFAULT_FREQUENCY: u64 = 3989;
/// The kernel's timer goes no faster, but would still weigh samples by the period asked for.
const SHORTEST_TIMER_PERIOD: u64 = 10_000;

pub(super) fn is_timer(attr: &Attr) -> bool {
    attr.type_ == Attr::TYPE_SOFTWARE && attr.config <= 1
}

/// The time between samples, unless it depends on how often the event occurs.
fn period_ns(attr: &Attr) -> Option<u64> {
    if attr.freq {
        Some(SECOND / attr.sample_period)
    } else {
        is_timer(attr).then_some(attr.sample_period)
    }
}

pub(super) struct Limits {
    highest_frequency: u64,
    tick_ns: u64,
}

impl Limits {
    pub fn of_this_kernel() -> Self {
        let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate");
        let highest = setting.ok().and_then(|text| text.trim().parse().ok());
        // The coarse clocks advance once a tick.
        let tick_ns = clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64;
        Self { highest_frequency: highest.unwrap_or(100_000).max(1), tick_ns: tick_ns.max(1) }
    }

    /// The highest prime up to `wanted` that the kernel allows and that drifts past the tick.
    fn prime_frequency(&self, wanted: u64) -> u64 {
        let is_prime = |n: &u64| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
        let mut primes = (1..=wanted.min(self.highest_frequency)).rev().filter(is_prime);
        primes.find(|hertz| !self.keeps_step_with_tick(SECOND / hertz)).unwrap_or(1)
    }

    /// To a thousandth, since a tick of 300 Hz is no whole number of nanoseconds.
    fn keeps_step_with_tick(&self, period_ns: u64) -> bool {
        let ratio = period_ns.max(self.tick_ns) as f64 / period_ns.min(self.tick_ns).max(1) as f64;
        (ratio - ratio.round()).abs() < 1e-3
    }

    /// Sets the attr's period or frequency: the event's own, else the one given, else a default.
    pub fn apply(
        &self,
        attr: &mut Attr,
        event: &Event,
        options: &Options,
        warnings: &mut Vec<Warning>,
    ) -> Result<(), Error> {
        let own = if attr.freq { Rate::Frequency } else { Rate::Period };
        let own = (attr.sample_period > 0).then(|| own(attr.sample_period));
        let occurs = event.class() == EventClass::Occurrence;
        let highest = self.highest_frequency;
        (attr.freq, attr.sample_period) = match own.or(options.rate) {
            None if occurs => (false, 1),
            None => (true, self.prime_frequency(DEFAULT_FREQUENCY)),
            Some(Rate::Highest) => {
                (true, self.prime_frequency(highest.min(SECOND / SHORTEST_TIMER_PERIOD)))
            }
            Some(Rate::Frequency(hertz)) if hertz > highest => {
                let lower = self.prime_frequency(highest);
                warnings.push(limit_warning(format!(
                    "sampling {lower} times a second, since kernel.perf_event_max_sample_rate is {highest}"
                )));
                (true, lower)
            }
            Some(Rate::Frequency(hertz)) => (true, hertz),
            Some(Rate::Period(period)) => (false, period),
        };
        let Some(period_ns) = period_ns(attr) else { return Ok(()) };
        if is_timer(attr) && period_ns < SHORTEST_TIMER_PERIOD {
            return Err(Error::usage(message!(
                "{} can't fire more often than every {SHORTEST_TIMER_PERIOD} ns; raise {Period} or lower {Frequency}",
                event.name()
            )));
        }
        if !occurs && !options.jitter && self.keeps_step_with_tick(period_ns) {
            let jitter = Setting::Jitter;
            warnings.push(limit_warning(message!(
                "sampling every {period_ns} ns keeps step with the {} Hz tick, so work that the tick \
                 starts is seen always or never; use {} or {jitter}",
                (SECOND + self.tick_ns / 2) / self.tick_ns,
                Frequency.with(&self.prime_frequency((SECOND / period_ns).max(7)).to_string())
            )));
        }
        Ok(())
    }
}

pub(super) struct Jitter {
    random: RandomState,
    changes: u64,
    last: Instant,
    pause: Duration,
}

impl Jitter {
    /// Changing the period restarts it, so changes are kept at least 100 periods apart.
    pub fn new<'a>(attrs: impl Iterator<Item = &'a Attr>) -> Self {
        let periods = attrs.filter_map(period_ns);
        let pause = Duration::from_nanos(periods.max().unwrap_or(0).saturating_mul(100));
        let pause = pause.max(Duration::from_millis(50));
        Self { random: RandomState::new(), changes: 0, last: Instant::now(), pause }
    }

    pub fn vary<'a>(&mut self, counters: impl Iterator<Item = &'a Counter>) {
        if self.last.elapsed() < self.pause {
            return;
        }
        self.last = Instant::now();
        for counter in counters {
            self.changes += 1;
            // Vary the rate and not the period, so that the mean rate stays the one asked for.
            let speed = 0.75 + 0.5 * (self.random.hash_one(self.changes) as f64 / u64::MAX as f64);
            let (attr, given) = (counter.attr(), counter.attr().sample_period as f64);
            let value = match (is_timer(attr), attr.freq) {
                // The kernel has turned a timer's frequency into a period.
                (true, true) => SECOND as f64 / (given * speed),
                (false, true) => given * speed,
                _ if attr.sample_period > 100 => given / speed,
                _ => continue,
            };
            // A rate above the kernel's limit is refused, and the last one stays.
            let _ = set_period(counter, (value as u64).max(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_miss_every_tick_and_round_numbers_hit_it() {
        for hertz in [100, 250, 300, 1000] {
            for highest_frequency in [100_000, 3000, 1000, 250] {
                let limits = Limits { highest_frequency, tick_ns: SECOND / hertz };
                let default = limits.prime_frequency(DEFAULT_FREQUENCY);
                assert!(!limits.keeps_step_with_tick(SECOND / default), "{default} at {hertz}");
                assert!(limits.keeps_step_with_tick(SECOND / 3000));
                assert!(limits.keeps_step_with_tick(SECOND / 50));
            }
        }
    }
}
