//! An address space.

use std::ops::Range;

use rpds::RedBlackTreeMapSync;

use super::DsoId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Map {
    pub start: u64,
    /// Exclusive.
    pub end: u64,
    /// The offset in the file at which it starts.
    pub pgoff: u64,
    pub dso: DsoId,
}

/// A map of address ranges. Cloning is cheap: the copies share all that neither changes.
#[derive(Clone, Debug)]
pub struct AddressSpace<T>(RedBlackTreeMapSync<u64, (u64, T)>);

pub(super) type Maps = AddressSpace<Map>;

impl<T> Default for AddressSpace<T> {
    fn default() -> Self {
        Self(RedBlackTreeMapSync::new_sync())
    }
}

impl<T: Clone> AddressSpace<T> {
    /// Puts `value` over whatever was there, as mmap(2) does.
    pub fn cover(&mut self, new: Range<u64>, value: T) {
        if new.is_empty() {
            return;
        }
        let below_end = self.0.range(..new.end).rev().map(|(&start, old)| (start, old.clone()));
        let covered: Vec<_> = below_end.take_while(|(_, (end, _))| *end > new.start).collect();
        for (start, (end, old)) in covered {
            self.0.remove_mut(&start);
            if start < new.start {
                self.0.insert_mut(start, (new.start, old.clone()));
            }
            if end > new.end {
                self.0.insert_mut(new.end, (end, old));
            }
        }
        self.0.insert_mut(new.start, (new.end, value));
    }

    pub fn remove(&mut self, start: u64) {
        self.0.remove_mut(&start);
    }

    /// What is at `address`, and how much of it is uncovered around there.
    pub fn at(&self, address: u64) -> Option<(Range<u64>, &T)> {
        let (&start, (end, value)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, value))
    }
}

impl Maps {
    pub(super) fn insert(&mut self, new: Map) {
        self.cover(new.start..new.end, new);
    }

    pub(super) fn find(&self, address: u64) -> Option<Map> {
        self.at(address).map(Map::part)
    }
}

impl Map {
    pub(super) fn part((Range { start, end }, whole): (Range<u64>, &Self)) -> Self {
        Self { start, end, pgoff: whole.pgoff.wrapping_add(start - whole.start), dso: whole.dso }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn the_latest_mapping_of_an_address_wins(ranges in prop::collection::vec((0..40u64, 0..40u64), 0..12)) {
            let made: Vec<_> = (0..).zip(ranges)
                .map(|(dso, (start, end))| Map { start, end, pgoff: 100, dso: DsoId(dso) })
                .collect();
            let mut maps = Maps::default();
            made.iter().for_each(|&map| maps.insert(map));
            for address in 0..40 {
                let place = |map: Map| (map.dso, address - map.start + map.pgoff);
                let latest = made.iter().rfind(|map| (map.start..map.end).contains(&address));
                prop_assert_eq!(maps.find(address).map(place), latest.copied().map(place));
            }
        }
    }
}
