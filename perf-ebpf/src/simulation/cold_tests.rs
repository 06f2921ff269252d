//! No machine that the tests run on counts cache misses, so the simulation does.

use std::vec::Vec;

use super::machine::Simulated;
use super::tests::settings;
use super::world::{self, MISS_NS, memory, world};
use crate::accounting::cold::PAUSE_NS;
use crate::accounting::{hard, soft};
use crate::layout::{Gauge, Way};
use crate::settings::Settings;

fn start() -> &'static Gauge {
    world::reset(Settings { gauges: 1, ..settings(false, false) }, Vec::new());
    world().work.set(0);
    &memory().cpu.gauges[Way::Handler as usize]
}

fn call(pause_ns: u64, cold_pages: u64) {
    world().clock.set(world().clock.get() + pause_ns);
    world().cold_pages.set(cold_pages);
    hard::enter_handler(Simulated, &memory().cpu, 1, 0x100, true);
    hard::exit(Simulated, &memory().cpu, Way::Handler, 0x100, || true);
}

fn in_rows() -> u64 {
    memory().rows.iter().map(|row| row.cold.get()).sum()
}

#[test]
fn the_gauge_has_the_time_and_the_events_of_the_misses_alone() {
    let gauge = start();
    for cold_pages in [3, 2, 0, 0] {
        call(PAUSE_NS, cold_pages);
    }
    assert_eq!((gauge.walks.get(), gauge.cold.get(), in_rows()), (4, 5 * MISS_NS, 5 * MISS_NS));
    let sums =
        [0, 1].map(|event| (gauge.events[event].count.get(), gauge.events[event].time.get()));
    assert_eq!(sums, [(3 * MISS_NS, 3 * MISS_NS), (2, 2 * MISS_NS)]);
}

#[test]
fn a_call_that_follows_closely_or_is_nested_is_not_gauged() {
    let gauge = start();
    call(PAUSE_NS, 0);
    call(PAUSE_NS / 2, 4);
    soft::enter(Simulated, &memory().cpu, 0);
    call(PAUSE_NS, 4);
    assert_eq!((gauge.walks.get(), in_rows()), (1, 0));
}
