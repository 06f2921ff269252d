//! Rows that are offered, and taken by other handlers.

use std::boxed::Box;
use std::collections::BTreeMap;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::script::{self, Disturbance, Handler};
use super::tests::{calls, lost, plain_handler, settings};
use super::world::{self, memory, world};
use crate::layout::{Loss, OFFERS, Supply};

/// What user space does: it takes each row's gain, and offers every row.
#[derive(Default)]
struct Reader {
    taken: BTreeMap<u64, u64>,
    calls: BTreeMap<u64, u64>,
}

impl Reader {
    fn collect_and_offer(&mut self) {
        let supply = &memory().cpu.hard_pool.whole;
        supply.offers.iter().for_each(|offer| offer.set(0));
        for (turn, place) in
            (supply.cursor.get() as usize..).zip(supply.first_row.get()..supply.next_row.get())
        {
            let row = &memory().rows[place as usize - 1];
            let before = self.taken.insert(place, calls(row)).unwrap_or(0);
            *self.calls.entry(row.read_key().unwrap().1.context.get()).or_default() +=
                calls(row) - before;
            supply.offers[turn % OFFERS].set(Supply::offer(place, row.version.get()));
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

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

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
