//! An address space.

use std::collections::BTreeMap;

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

#[derive(Clone, Debug, Default)]
pub(super) struct Maps(BTreeMap<u64, Map>);

impl Maps {
    /// Adds a mapping over whatever was there, as mmap(2) does.
    pub fn insert(&mut self, new: Map) {
        if new.end <= new.start {
            return;
        }
        let below_end = self.0.range(..new.end).rev().map(|(_, map)| *map);
        for old in below_end.take_while(|map| map.end > new.start).collect::<Vec<_>>() {
            self.0.remove(&old.start);
            if old.start < new.start {
                self.0.insert(old.start, Map { end: new.start, ..old });
            }
            if old.end > new.end {
                let pgoff = old.pgoff.wrapping_add(new.end - old.start);
                self.0.insert(new.end, Map { start: new.end, pgoff, ..old });
            }
        }
        self.0.insert(new.start, new);
    }

    pub fn remove(&mut self, start: u64) {
        self.0.remove(&start);
    }

    pub fn find(&self, address: u64) -> Option<Map> {
        self.0.range(..=address).next_back().map(|(_, map)| *map).filter(|map| address < map.end)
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
