//! The rules on made-up evidence: what must not alarm, and what nothing may break.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const SECOND: u64 = 1_000_000_000;
const MS: u64 = 1_000_000;

/// Ten seconds on two CPUs, with these rows and these other fields.
fn evidence(rows: Value, mut fields: Value) -> Evidence {
    fields["span"] = json!({"ns": 10 * SECOND});
    fields["cpus"] = json!([0, 1]);
    fields["probed"]["elapsed_ns"] = json!(10 * SECOND);
    fields["probed"]["rows"] = rows;
    serde_json::from_value(fields).unwrap()
}

fn problems(evidence: &Evidence) -> Vec<&'static str> {
    let findings = evidence.judge().findings;
    findings.iter().filter(|it| it.severity == Severity::Problem).map(|it| it.kind.code()).collect()
}

/// `short` calls of 2 us on CPU 1, and `long` ones of `long_ns`.
fn calls(context: &str, name: &str, irq: Option<u32>, [short, long, long_ns]: [u64; 3]) -> Value {
    let bucket = |ns, count| json!({"low": ns, "high": ns, "count": count});
    let (sum, max) = (short * 2000 + long * long_ns, if long > 0 { long_ns } else { 2000 });
    json!({
        "context": context, "name": name, "irq": irq, "action": irq.map(|_| 0), "cpu": 1,
        "calls": short + long, "handled": short + long, "time_ns": sum, "max_ns": max,
        "time_histogram": {"buckets": [bucket(2000, short), bucket(long_ns, long)], "sum": sum, "max": max},
    })
}

fn line(name: &str, count: u64) -> Value {
    json!({
        "lines": [{"irq": 30, "handlers": [name], "counts": {"1": count}}],
        "devices": [{"label": name, "names": [name], "lines": [30], "queues": [30], "queue_count": 1}],
    })
}

#[test]
fn a_long_call_is_a_problem_unless_it_may_be_a_pause() {
    let wifi = |long, ns| calls("hardirq", "wifi", Some(30), [2000, long, ns]);
    let others = |ns| {
        [calls("vector", "LOC", None, [9000, 2, ns]), calls("softirq", "RCU", None, [900, 1, ns])]
    };
    let found = |own: Value, noise_ns, has_steal: bool| {
        let mut fields = line("wifi", 2000);
        fields["probed"] = json!({"has_steal": has_steal});
        problems(&evidence(json!([&[own][..], &others(noise_ns)].concat()), fields))
    };
    assert_eq!(found(wifi(1, 5 * MS), 9000, false), ["slow_handler"]);
    assert_eq!(found(wifi(100, 5 * MS), 9000, true), ["slow_handler"]);
    assert_eq!(found(wifi(900, 5 * MS), 4 * MS, true)[0], "slow_handler");
    assert!(found(wifi(1, 5 * MS), 9000, true).is_empty());
    assert!(found(wifi(1, 5 * MS), 4 * MS, false).is_empty());
    let mut stolen = wifi(1, 40 * MS);
    stolen["paused"] = json!({"calls": 1, "time_ns": 40 * MS, "own_max_ns": 2000});
    assert!(found(stolen, 9000, true).is_empty());
}

#[test]
fn a_slow_handler_is_moved_off_its_cpu() {
    let rows = json!([calls("hardirq", "wifi", Some(30), [0, 50, 3 * MS])]);
    let diagnosis = evidence(rows, line("wifi", 50)).judge();
    assert_eq!(diagnosis.findings[0].trial.as_deref(), Some("perf-irq try irq/30/cpus=0 --"));
}

#[test]
fn a_costly_line_is_a_storm_only_without_io() {
    let found = |packets: u64| {
        let mut fields = line("lan0", 300_000);
        fields["counters"] = json!({"packets": {"lan0": packets}});
        problems(&evidence(json!([calls("hardirq", "lan0", Some(30), [0, 300_000, 9000])]), fields))
    };
    assert_eq!((found(0), found(900_000)), (vec!["storm"], vec![]));
}

#[test]
fn ipis_that_wake_tasks_are_no_flood() {
    let found = |switches: u64| {
        let fields =
            json!({"vectors": {"ipis": {"1": 900_000}}, "counters": {"switches": switches}});
        problems(&evidence(json!([]), fields))
    };
    assert_eq!((found(1000), found(1_000_000)), (vec!["ipi_flood"], vec![]));
}

#[test]
fn one_task_may_sleep_on_its_isolated_cpu_and_a_second_may_not() {
    let found = |tasks: usize| {
        let task =
            |tid| json!({"tid": tid, "comm": "loop", "cpu": 1, "ticks": 9, "sleeps": 10_000});
        let fields = json!({
            "settings": {"isolation": {"domain": "1", "nohz_full": "1"}},
            "vectors": {"timer": {"1": 10_000}, "ipis": {"1": 40}},
            "residents": Vec::from_iter((0..tasks).map(task)),
        });
        problems(&evidence(json!([]), fields))
    };
    assert_eq!((found(1), found(2)), (vec![], vec!["isolated_cpu_disturbed"]));
}

#[test]
fn a_name_in_a_command_stays_one_word() {
    let mut row = calls("softirq", "NET_RX", None, [4_000_000, 0, 0]);
    row["device"] = json!({"name": "a';id;$x"});
    let trial = evidence(json!([row]), json!({})).judge().findings.remove(0).trial;
    assert_eq!(trial.unwrap(), r"perf-irq try 'net/a'\'';id;$x/rps=0' --");
}

#[test]
fn the_manual_has_a_section_for_each_rule() {
    let manual = include_str!("../../../docs/diagnose.md");
    for kind in FindingKind::ALL {
        assert!(manual.contains(&format!("\n### {kind}\n")), "{kind}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(25), failure_persistence: None, ..Default::default() })]

    /// A saved file may hold any numbers.
    #[test]
    fn every_rule_has_one_answer_whatever_the_figures(
        numbers in prop::collection::vec(prop::sample::select(&[0, 1, 3, 2000, 100_000, 50 * MS, 10 * SECOND, u64::MAX]), 80),
        since_boot: bool,
    ) {
        let numbers = std::cell::RefCell::new(numbers.into_iter().cycle());
        let n = || numbers.borrow_mut().next().unwrap();
        let cpus = || json!({"0": n(), "1": n()});
        let row = |context, name, irq: Option<u32>| json!({
            "context": context, "name": name, "irq": irq, "cpu": 1, "calls": n(), "handled": n(), "ksoftirqd_calls": n(),
            "time_ns": n(), "max_ns": n(), "time_histogram": {"buckets": [{"low": n(), "high": n(), "count": n()}], "sum": n(), "max": n()},
        });
        let line = |irq, name| json!({"irq": irq, "handlers": [name], "counts": cpus(), "since_boot": n(), "node": 0, "spurious": {"count": n(), "unhandled": n()}});
        let thread = || json!({"cpu": 1, "ticks": n(), "sleeps": n(), "preemptions": n()});
        let delay = |kind| json!({"kind": kind, "irq": 1, "ns": n()});
        let counters = json!({
            "times": {"1": {"total": n(), "interrupts": n(), "steal": n()}}, "switches": n(), "gpes": {"3": n()},
            "softnet": {"1": {"processed": n(), "dropped": n(), "squeezed": n()}}, "udp": {"": {"taken": n(), "dropped": n()}},
            "quotas": {"/a": {"periods": n(), "throttled": n()}},
        });
        let evidence: Evidence = serde_json::from_value(json!({
            "span": {"since_boot": since_boot, "ns": n()}, "cpus": [0, 1, 2], "lines": [line(1, "a-rx-0"), line(2, "a-rx-1"), line(3, "acpi")],
            "devices": [{"lines": [1, 2], "queues": [1, 2, 9], "queue_count": 2}], "counters": counters,
            "vectors": {"timer": cpus(), "ipis": cpus(), "tlb": cpus()}, "residents": [thread(), thread()], "target": {"threads": [thread()]},
            "settings": {"isolation": {"nohz_full": "1"}, "nodes": {"0": 1, "1": 1, "2": 0}},
            "probed": {"elapsed_ns": n(), "rows": [row("hardirq", "a-rx-0", Some(1)), row("softirq", "NET_RX", None), row("vector", "LOC", None)]},
            "waits": {"delays": [delay("irqs_off"), delay("pause"), delay("interrupt")]},
        })).unwrap();
        let diagnosis = evidence.judge();
        let mut kinds: Vec<_> = diagnosis.findings.iter().map(Finding::kind).collect();
        kinds.sort_unstable();
        kinds.dedup();
        kinds.extend(diagnosis.checked.iter().copied().chain(diagnosis.not_checked.iter().map(|it| it.kind)));
        kinds.sort_unstable();
        prop_assert_eq!(kinds, FindingKind::ALL);
        let saved: Evidence = serde_json::from_str(&json!(evidence).to_string()).unwrap();
        prop_assert_eq!(saved.judge().to_string(), diagnosis.to_string());
    }
}
