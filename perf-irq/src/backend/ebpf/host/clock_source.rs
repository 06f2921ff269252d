//! How finely the kernel's clock ticks, and whether reading it is slow.

use std::fs;
use std::hint::black_box;
use std::time::Instant;

use crate::{Warning, WarningKind};

const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
/// A 25 MHz timer is coarse, and a 50 MHz one is not.
const COARSE_NS: u64 = 30;

#[derive(Clone, Debug, Default)]
pub(crate) struct Clock {
    source: String,
    /// The clock moves by this many nanoseconds at a time.
    pub step_ns: u64,
}

impl Clock {
    pub fn probe() -> Self {
        let differences = (0..256).map(|round| {
            let start = Instant::now();
            vary_phase(round);
            start.elapsed().as_nanos() as u64
        });
        let step_ns = step(differences.collect());
        Self { source: fs::read_to_string(SOURCE).unwrap_or_default().trim().into(), step_ns }
    }

    pub fn warning(&self) -> Option<Warning> {
        let Self { source, step_ns } = self;
        let effect = match &**source {
            "hpet" | "acpi_pm" => "takes a microsecond or more to read, and each call reads it twice: the probe is that much dearer, and short calls are lost in its variation".into(),
            "jiffies" | "refined-jiffies" => "moves only at each tick, so it can't time a call; calls and events are right".into(),
            _ if *step_ns >= COARSE_NS => format!("moves in steps of {step_ns} ns: totals and means are right, but a single call, a percentile or a maximum can be off by a step"),
            _ => return None,
        };
        Some(
            Warning::new(WarningKind::PoorClock, format!("the clock source {source} {effect}"))
                .about(source),
        )
    }
}

/// Spins for a moment whose length depends on `round`, so that a loop does not keep step with the clock.
pub(crate) fn vary_phase(round: u64) {
    // Two loops of different lengths reach more phases than one.
    for turn in 0..round % 13 {
        black_box(turn);
    }
    for turn in 0..round % 11 {
        black_box(black_box(turn) ^ round);
    }
}

/// The differences between a coarse clock's readings lie in narrow clusters, a step apart.
fn step(mut differences: Vec<u64>) -> u64 {
    differences.push(0);
    differences.sort_unstable();
    differences.dedup();
    // A step that is no whole number of nanoseconds is rounded either way.
    let clusters: Vec<_> = differences.chunk_by(|low, high| high - low == 1).collect();
    if clusters.iter().any(|cluster| cluster.len() > 2) {
        return 1;
    }
    clusters.windows(2).map(|pair| pair[1][0] - pair[0][0]).min().unwrap_or(1)
}

/// The usual value among `samples`, some of which were disturbed. `step` is that of their source.
///
/// A low percentile alone would round down to a step. A coarse clock gives one of two neighbouring
/// steps, the more often the nearer it is, so the mean of those two is right.
pub(crate) fn undisturbed(samples: &mut [u64], step: u64) -> Option<u64> {
    samples.sort_unstable();
    let low = *samples.get(samples.len() / 10)?;
    let reach = if step > 1 { step + 1 } else { 0 };
    let usual: Vec<_> = samples.iter().filter(|sample| sample.abs_diff(low) <= reach).collect();
    Some((usual.iter().copied().sum::<u64>() as f64 / usual.len() as f64).round() as u64)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What a clock with this step reads for a span that starts at `start`.
    fn measured(step: f64, start: f64, length: f64) -> u64 {
        let read = |time: f64| ((time / step).floor() * step) as u64;
        read(start + length) - read(start)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Default::default() })]

        /// Clocks of 1 GHz, and of 25, 24 and 19.2 MHz.
        #[test]
        fn a_coarse_clock_is_noticed_and_does_not_round_the_estimate_down(
            true_step in prop::sample::select(&[1.0, 40.0, 41.667, 52.083]),
            cost in 20..400u64,
            period in 500.0..900.0f64,
        ) {
            let start = |round: u64| round as f64 * period + (round * round * 7 % 64) as f64 * 0.9;
            let found = step((0..256).map(|round| measured(true_step, start(round), 25.0 + (round * 7 % 64) as f64 * 0.9)).collect());
            prop_assert!((found as f64 - true_step).abs() <= 1.1, "a step of {found}");

            let disturbance = |round: u64| if round % 9 == 4 { 3000 } else { 0 };
            let mut samples: Vec<_> = (0..128).map(|round| measured(true_step, start(round), (cost + disturbance(round)) as f64)).collect();
            let estimate = undisturbed(&mut samples, found).unwrap();
            prop_assert!(estimate.abs_diff(cost) as f64 <= true_step / 5.0, "{estimate} for {cost}");
        }
    }

    #[test]
    fn slow_and_coarse_clocks_are_named() {
        let warning = |source: &str, step_ns| Clock { source: source.into(), step_ns }.warning();
        assert!(warning("tsc", 10).is_none());
        assert!(warning("hpet", 70).unwrap().message.contains("hpet takes a microsecond"));
        assert!(warning("arch_sys_counter", 40).unwrap().message.contains("steps of 40 ns"));
    }
}
