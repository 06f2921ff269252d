//! Rows that are offered, and taken by other handlers.

use std::boxed::Box;
use std::collections::BTreeMap;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::script::{self, Disturbance, Handler};
use super::tests::{calls, lost, plain_handler, settings};
use super::world::{self, memory, world};
use crate::layout::{Loss, OFFERS, Row, RowRange};

/// What user space does: it takes each row's gain, and offers every row.
#[derive(Default)]
struct Reader {
    taken: BTreeMap<u64, u64>,
    calls: BTreeMap<u64, u64>,
}

impl Reader {
    fn collect_and_offer(&mut self) {
        let range = &memory().cpu.hard_pool.whole;
        range.offers.iter().for_each(|offer| offer.set(0));
        for (turn, place) in
            (range.cursor.get() as usize..).zip(range.first_row.get()..range.next_row.get())
        {
            let row = &memory().rows[place as usize - 1];
            let before = self.taken.insert(place, calls(row)).unwrap_or(0);
            *self.calls.entry(row.read_key().unwrap().1.context.get()).or_default() +=
                calls(row) - before;
            range.offers[turn % OFFERS].set(RowRange::offer(place, row.version.get()));
        }
    }
}

fn interrupt(line: u32, inner: Option<u32>) {
    let nested = inner.map(|line| Box::new(plain_handler(line, 1)));
    script::disturb(&Disturbance::Interrupt(Handler { nested, ..plain_handler(line, 1) }));
}

#[test]
fn without_offers_a_full_pool_loses_calls_and_with_them_none() {
    for (offers, losses) in [(false, 489), (true, 0)] {
        world::reset(settings(false, false), Vec::new());
        let mut reader = Reader::default();
        for line in 10..510 {
            interrupt(line, None);
            if offers {
                reader.collect_and_offer();
            }
        }
        assert_eq!(lost(Loss::TableFull), losses);
    }
}

#[test]
fn a_handler_that_replaces_a_left_out_one_in_a_flood_has_its_missed_calls_announced() {
    for (flood, pause) in (1..70).flat_map(|flood| [(flood, 0), (flood, 4_000_000)]) {
        world::reset(settings(false, false), Vec::new());
        interrupt(1, None);
        let [old, new] = [21, 22].map(|place| &memory().rows[place]);
        memory().cpu.ignore(old);
        (0..flood).for_each(|_| interrupt(1, None));
        world().names.borrow_mut().insert(0x100, "new".into());
        world().clock.set(world().clock.get() + pause);
        (0..40).for_each(|_| interrupt(1, None));
        let (seen, announced) = (calls(new), lost(Loss::Unpaired));
        assert!(
            calls(old) == 1 && seen + announced >= 40 && announced < 16,
            "{flood}: {seen}, {announced}"
        );
        assert!(
            pause == 0 && flood >= 16 || (seen, announced) == (40, 0),
            "{flood}: {seen}, {announced}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

    /// The names differ in their last letter, or in length alone. Every other one is left out.
    #[test]
    fn a_handler_that_is_renamed_in_place_gets_the_row_of_its_name(
        prefix in 0..40usize,
        names in prop::collection::vec((0..3usize, 0..2u8), 1..30),
    ) {
        world::reset(settings(false, false), Vec::new());
        let (mut truth, mut rows) = (BTreeMap::<_, u64>::new(), BTreeMap::new());
        for (more, last) in names {
            let name = std::format!("{}{last}", "n".repeat(prefix + more));
            world().names.borrow_mut().insert(0x100, name.clone());
            world().clock.set(world().clock.get() + 4_000_000);
            (0..3).for_each(|_| interrupt(1, None));
            let newest = &memory().rows[memory().cpu.hard_pool.whole.next_row.get() as usize - 2];
            let row: &&Row = rows.entry(name.clone()).or_insert(newest);
            if last == 1 {
                memory().cpu.ignore(row);
            }
            *truth.entry(name).or_default() += u64::from(last == 0) * 3;
        }
        for (name, expected) in truth {
            // A row is ignored only after its first calls.
            prop_assert_eq!(calls(rows[&name]), expected.max(3), "{}", name);
        }
    }

    #[test]
    fn no_call_goes_to_another_handlers_row(
        rounds in prop::collection::vec(prop::collection::vec((10..30u32, prop::option::of(30..40u32)), 0..8), 1..12),
    ) {
        world::reset(settings(false, false), Vec::new());
        let mut reader = Reader::default();
        for round in rounds {
            round.into_iter().for_each(|(line, inner)| interrupt(line, inner));
            reader.collect_and_offer();
        }
        let truth = world().truth.borrow();
        for (context, calls) in &reader.calls {
            prop_assert!(*calls <= truth[context].calls);
        }
        let all: u64 = truth.values().map(|truth| truth.calls).sum();
        prop_assert_eq!(reader.calls.values().sum::<u64>() + lost(Loss::TableFull), all);
    }
}
