use std::collections::BTreeMap;

use perf_irq::Invocation;

/// The slowest invocations so far.
pub struct Worst {
    /// By time, and then by order of arrival.
    kept: BTreeMap<(u64, u64), Invocation>,
    limit: usize,
    seen: u64,
}

impl Worst {
    pub fn new(limit: usize) -> Self {
        Self { kept: BTreeMap::new(), limit, seen: 0 }
    }

    pub fn offer(&mut self, call: Invocation) {
        self.seen += 1;
        self.kept.insert((call.time_ns, self.seen), call);
        if self.kept.len() > self.limit {
            self.kept.pop_first();
        }
    }

    /// The time below which a call can no longer get in, once the list is full.
    pub fn bar_ns(&self) -> Option<u64> {
        let (&(time_ns, _), _) = self.kept.first_key_value()?;
        (self.kept.len() == self.limit).then_some(time_ns)
    }

    pub fn slowest_first(self) -> Vec<Invocation> {
        self.kept.into_values().rev().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_bar_keeps_out_none_of_the_worst(mut times in prop::collection::vec(0..50u64, 0..40), limit in 1..8usize) {
            let mut worst = Worst::new(limit);
            for &time_ns in &times {
                if worst.bar_ns().is_none_or(|bar| time_ns > bar) {
                    let mut call = Invocation::default();
                    call.time_ns = time_ns;
                    worst.offer(call);
                }
            }
            times.sort_by(|a, b| b.cmp(a));
            times.truncate(limit);
            prop_assert_eq!(worst.slowest_first().iter().map(|it| it.time_ns).collect::<Vec<_>>(), times);
        }
    }
}
