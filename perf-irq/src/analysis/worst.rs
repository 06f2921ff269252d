#![allow(missing_docs)]

use std::collections::BTreeMap;

/// The longest of what has been offered.
#[derive(Clone)]
pub struct Worst<T> {
    /// By time, and then by order of arrival.
    kept: BTreeMap<(u64, u64), T>,
    limit: usize,
    seen: u64,
}

impl<T> Worst<T> {
    pub fn new(limit: usize) -> Self {
        Self { kept: BTreeMap::new(), limit, seen: 0 }
    }

    pub fn offer(&mut self, time_ns: u64, item: T) {
        self.seen += 1;
        self.kept.insert((time_ns, self.seen), item);
        if self.kept.len() > self.limit {
            self.kept.pop_first();
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The time below which an item can no longer get in, once the list is full.
    pub fn bar_ns(&self) -> Option<u64> {
        let (&(time_ns, _), _) = self.kept.first_key_value()?;
        (self.kept.len() == self.limit).then_some(time_ns)
    }

    pub fn has_room_for(&self, time_ns: u64) -> bool {
        self.limit > 0 && self.bar_ns().is_none_or(|bar_ns| time_ns > bar_ns)
    }

    pub fn slowest_first(self) -> Vec<T> {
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
                    worst.offer(time_ns, time_ns);
                }
            }
            times.sort_by(|a, b| b.cmp(a));
            times.truncate(limit);
            prop_assert_eq!(worst.slowest_first(), times);
        }
    }
}
