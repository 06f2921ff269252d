use std::fs::{self, File};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::backend::proc::tests::{Machine, hardirq};
use crate::namespace::Interrupts;
use crate::selection::Selector;

fn line(counts: [u64; 2], actions: &str) -> String {
    format!("9: {} {}  IO-APIC 9-edge  {actions}", counts[0] % (1 << 32), counts[1] % (1 << 32))
}

fn start(machine: &Machine, selectors: Selector) -> CrossCheck {
    let selection = selectors.resolve(&Interrupts::read(machine.root()).unwrap()).unwrap();
    let coverage = Coverage { selection, cpus: "0-1".parse().unwrap(), ..Coverage::default() };
    CrossCheck::start(machine.root(), coverage).unwrap()
}

fn on_line(calls: u64) -> Seen {
    Seen { calls: [(Source::Line(9), calls)].into(), ..Seen::default() }
}

/// The unseen calls and the untimed interrupts so far.
fn check(check: &mut CrossCheck, seen: &Seen) -> (u64, String) {
    check.read_proc().unwrap();
    check.compare(seen).unwrap();
    let start = Missed::default();
    let untimed = check.missed.untimed_since(&start);
    let untimed = untimed.map(|it| format!("{}@{}={}", it.name, it.cpu.unwrap(), it.calls));
    (check.missed.unseen, untimed.collect::<Vec<_>>().join(" "))
}

#[test]
fn untraced_interrupts_are_untimed_whenever_they_are_selected() {
    let table = |n: u64| format!("NMI: {n} 0 x\nPIW: 0 {n} y\nPMI: {n} 0 z\nPMN: {n} 0 posted");
    for (selectors, expected) in [
        (Selector::default(), "NMI@0=100 PIW@1=100"),
        (hardirq("all"), "NMI@0=100 PIW@1=100"),
        (hardirq("PI*"), "PIW@1=100"),
        (hardirq("NMI"), "NMI@0=100"),
        (hardirq("LOC"), ""),
    ] {
        let machine = Machine::new(&table(5));
        let mut cross = start(&machine, selectors);
        machine.set(&table(105));
        assert_eq!(check(&mut cross, &Seen::default()), (0, expected.into()));
    }
}

#[test]
fn lines_that_pass_no_tracepoint_are_untimed_and_each_warned_of() {
    let table = |n| format!("{}\n24: {n} 0  pmic 1-edge  lid", line([n, 0], "button"));
    let machine = Machine::new(&table(5));
    let mut cross = start(&machine, hardirq("9,24"));
    machine.set(&table(6));
    let running = Seen { in_hardirq: "0".parse().unwrap(), ..Seen::default() };
    assert_eq!(check(&mut cross, &running), (0, String::new()));
    assert_eq!(check(&mut cross, &Seen::default()), (0, "button@0=1 lid@0=1".into()));
    let subjects: Vec<_> = cross.blind_spots().filter_map(|warning| warning.subject).collect();
    assert_eq!(subjects, ["9", "24"]);
    assert!(cross.coverage.selection.named.iter().all(|named| cross.hides(named)));

    let blames_nmis = |cross: &CrossCheck| cross.blind_spots().all(|it| it.message.contains("NMI"));
    assert!(
        cross.blind_spots().all(|it| it.message.contains("counted only 1;"))
            && !blames_nmis(&cross)
    );
    machine.set(&table(50));
    check(&mut cross, &Seen::default());
    assert!(blames_nmis(&cross));
}

#[test]
fn a_shortfall_is_unseen_unless_another_counter_announces_it() {
    let machine = Machine::new(&line([0, 0], "a, b"));
    let mut cross = start(&machine, Selector::default());
    machine.set(&line([100, 0], "a, b"));
    machine.set_net_rx(50);
    let mut seen = on_line(180);
    seen.calls.insert(Source::Softirq("NET_RX".into()), 45);
    seen.dropped.table_full = 4;
    assert_eq!(check(&mut cross, &seen), (20 + 5 - 4, String::new()));
    let short = |cross: &CrossCheck, before: &Missed| -> Vec<_> {
        let all = cross.missed.shortfalls_since(before).into_iter();
        all.map(|it| format!("{}: {} of {}", it.name, it.missing, it.of.unwrap())).collect()
    };
    assert_eq!(short(&cross, &Missed::default()), ["NET_RX: 5 of 50", "a, b: 20 of 200"]);

    let before = cross.missed.clone();
    machine.set(&line([139, 0], "a, b"));
    seen.calls.insert(Source::Line(9), 180 + 63);
    check(&mut cross, &seen);
    assert_eq!(short(&cross, &before), ["a, b: 15 of 78"]);
}

#[test]
fn a_line_that_changes_hands_is_compared_afresh() {
    let machine = Machine::new(&line([0, 0], "a"));
    let mut cross = start(&machine, Selector::default());
    machine.set(&line([100, 0], "a, b"));
    assert_eq!(check(&mut cross, &on_line(130)).0, 0);
    machine.set(&line([200, 0], "a, b"));
    assert_eq!(check(&mut cross, &on_line(130 + 190)).0, 10);
    machine.set("");
    assert_eq!(check(&mut cross, &on_line(320)).0, 10);
}

#[test]
fn a_handler_that_was_away_between_two_readings_is_no_loss() {
    let machine = Machine::new(&line([0, 0], "a, b"));
    let directory = machine.root().join("proc/irq/9/b");
    fs::create_dir_all(&directory).unwrap();
    File::open(&directory).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let mut cross = start(&machine, hardirq("b"));
    fs::remove_dir(&directory).and_then(|()| fs::create_dir(&directory)).unwrap();
    machine.set(&line([100, 0], "a, b"));
    assert_eq!(check(&mut cross, &on_line(40)), (0, String::new()));
}

#[test]
fn hotplug_is_no_loss() {
    let machine = Machine::new(&line([0, 0], "a"));
    let mut cross = start(&machine, Selector::default());
    machine.set_on("CPU0", "9: 10  IO-APIC 9-edge  a");
    assert_eq!(check(&mut cross, &on_line(50)), (0, String::new()));
    machine.set(&line([20, 70], "a"));
    assert_eq!(check(&mut cross, &on_line(90)), (0, String::new()));
    machine.set(&line([30, 80], "a"));
    assert_eq!(check(&mut cross, &on_line(105)).0, 5);
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    /// Each step has interrupts on two CPUs, some skipped calls, and perhaps one still running.
    #[test]
    fn unseen_is_what_was_skipped_and_never_more(
        start_at in prop_oneof![Just(0), Just((1u64 << 32) - 500)],
        steps in prop::collection::vec((10..400u64, 10..400u64, prop_oneof![Just(0), 3..9u64], any::<bool>()), 1..8),
    ) {
        let (mut counts, mut skipped) = ([start_at; 2], 0);
        let machine = Machine::new(&line(counts, "a"));
        let mut cross = start(&machine, Selector::default());
        for (first, second, skips, is_running) in steps {
            (counts, skipped) = ([counts[0] + first, counts[1] + second], skipped + skips);
            machine.set(&line(counts, "a"));
            let mut seen = on_line(counts[0] + counts[1] - 2 * start_at - skipped - u64::from(is_running));
            seen.in_hardirq = is_running.then_some(1).into_iter().collect();
            prop_assert_eq!(check(&mut cross, &seen), (skipped, String::new()));
        }
    }
}
