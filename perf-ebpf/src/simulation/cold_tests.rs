//! No machine that the tests run on counts cache misses, so the simulation does.

use std::vec::Vec;

use super::machine::Simulated;
use super::tests::settings;
use super::world::{self, MISS_NS, memory, world};
use crate::accounting::cold::{PAUSE_NS, PERIOD_NS};
use crate::accounting::{hard, soft};
use crate::layout::{Gauge, Way};
use crate::settings::Settings;

fn start() -> &'static Gauge {
    world::reset(Settings { gauges: 1, ..settings(false, false) }, Vec::new());
    world().work.set(0);
    world().clock.set(0);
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
        call(PERIOD_NS, cold_pages);
    }
    assert_eq!((gauge.walks.get(), gauge.cold.get(), in_rows()), (4, 5 * MISS_NS, 5 * MISS_NS));
    let sums =
        [0, 1].map(|event| (gauge.events[event].count.get(), gauge.events[event].time.get()));
    assert_eq!(sums, [(3 * MISS_NS, 3 * MISS_NS), (2, 2 * MISS_NS)]);
}

#[test]
fn a_call_that_follows_closely_is_warm() {
    let gauge = start();
    call(PERIOD_NS, 2);
    call(PAUSE_NS / 2, 4);
    assert_eq!((gauge.walks.get(), in_rows()), (1, 2 * MISS_NS));
}

#[test]
fn a_nested_call_gets_the_latest_reading() {
    let gauge = start();
    call(PERIOD_NS, 2);
    soft::enter(Simulated, &memory().cpu, 0);
    call(PERIOD_NS, 4);
    assert_eq!((gauge.walks.get(), in_rows()), (1, 4 * MISS_NS));
}

#[test]
fn among_frequent_calls_one_warms_the_gauge_and_the_next_reads_it() {
    let gauge = start();
    call(PERIOD_NS, 1);
    let mut walks = 0;
    for _ in 0..100 {
        // The longer the gauge has lain unused, the more of it misses.
        let cold_pages = if gauge.unused_ns.is_set() { 4 } else { 1 };
        call(PERIOD_NS / 10, cold_pages);
        walks += u64::from(world().cold_pages.get() == 0);
    }
    assert_eq!((walks, in_rows()), (19, 101 * MISS_NS));
}

#[test]
fn calls_that_are_not_counted_may_have_warmed_the_probe() {
    start();
    for _ in 0..3 {
        hard::enter_handler(Simulated, &memory().cpu, 2, 0x200, false);
        hard::exit(Simulated, &memory().cpu, Way::Handler, 0x200, || true);
    }
    call(PERIOD_NS, 4);
    let perhaps: u64 = memory().rows.iter().map(|row| row.perhaps_cold.get()).sum();
    assert_eq!((in_rows(), perhaps), (MISS_NS, 3 * MISS_NS));
}
