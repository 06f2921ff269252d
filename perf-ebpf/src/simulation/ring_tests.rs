//! The trace rings, with a writer that is interrupted and a reader that is late.

use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::script::{self, Disturbance};
use super::tests::{activity, calls, disturbance, lost, plain_handler, settings};
use super::world::{self, RING, memory, world};
use crate::layout::{CallRecord, Layer, Loss, Way};
use crate::settings::Settings;

/// The work of each call that a ring holds, and how many were overwritten.
fn read(layer: Layer) -> (Vec<u64>, u64) {
    let (ring, mut work) = (&memory().cpu.rings[layer as usize], Vec::new());
    let table = |index| memory().records.get(index as usize);
    let overwritten = ring.drain(table, world().settings.get().slots, |call: &CallRecord| {
        work.push(call.own.slots[1].get())
    });
    (work, overwritten)
}

fn start(interrupts: u64) {
    world::reset(Settings { trace: 1, ..settings(false, false) }, Vec::new());
    (1..=interrupts)
        .for_each(|work| script::disturb(&Disturbance::Interrupt(plain_handler(1, work))));
}

#[test]
fn a_full_ring_keeps_the_oldest_calls() {
    start(7);
    assert_eq!((read(Layer::Hard), lost(Loss::Record)), (([2, 4, 6, 8].into(), 0), 3));
    assert_eq!(read(Layer::Hard), (Vec::new(), 0));
}

#[test]
fn a_record_that_has_not_arrived_whole_waits_for_the_next_read() {
    start(3);
    let late = &memory().records[1].victim.pid;
    let value = late.take();
    assert_eq!(read(Layer::Hard), ([2].into(), 0));
    late.set(value);
    assert_eq!(read(Layer::Hard), ([4, 6].into(), 0));
}

#[test]
fn a_record_of_the_lap_before_is_not_read_twice() {
    start(RING as u64);
    assert_eq!(read(Layer::Hard).0.len(), RING);
    memory().cpu.rings[Layer::Hard as usize].head.add(1);
    assert_eq!(read(Layer::Hard), (Vec::new(), 0));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_call_is_listed_or_counted_as_lost(
        preemptible: bool,
        rounds in prop::collection::vec(prop::collection::vec(activity(), 1..8), 1..4),
        disturbances in prop::collection::vec(disturbance(), 0..12),
    ) {
        world::reset(Settings { trace: 1, ..settings(preemptible, true) }, disturbances);
        let mut accounted = 0;
        for activities in &rounds {
            script::run(activities);
            for (listed, overwritten) in [Layer::Hard, Layer::Soft].map(read) {
                accounted += listed.len() as u64 + overwritten;
            }
        }
        prop_assert_eq!(accounted + lost(Loss::Record), memory().rows.iter().map(calls).sum::<u64>());
    }
}

#[test]
fn the_window_has_the_newest_calls_whatever_the_threshold() {
    use crate::accounting::hard;
    use crate::{Machine, layout::WindowRecord};

    let settings = Settings { handlers: 1, trace: 1, window: 1, ..Settings::default() };
    world::reset(settings, Vec::new());
    let (m, cpu) = (super::machine::Simulated, &memory().cpu);
    cpu.trace_threshold.set(u64::MAX);
    for length in 1..=10 {
        hard::enter_vector(m, cpu, 0xec, true);
        world::work(None, 1000 * length);
        hard::exit(m, cpu, Way::Vector, 0xec, || true);
    }
    let ring = &memory().window.rings[0];
    let length = |position| {
        let record: WindowRecord = ring.get(|index| m.window_record(index), 0, position)?;
        assert_eq!(record.end.get() - record.start.get(), record.details[0].get());
        Some(record.details[0].get() / 1000)
    };
    assert_eq!([5, 6, 9, 10].map(length), [None, Some(7), Some(10), None]);
    assert_eq!(cpu.rings[0].head.get(), 0);
}
