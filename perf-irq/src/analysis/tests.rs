use std::time::Duration;

use super::*;
use crate::Victim;
use crate::namespace::Interrupts;
use crate::namespace::devices::device_name;

fn handler(irq: u32, action: u32, calls: u64, handled: u64) -> Row {
    Row {
        irq: Some(irq),
        action: Some(action),
        calls: Some(calls),
        handled: Some(handled),
        time_ns: Some(calls * 900),
        raw_time_ns: Some(calls * 1000),
        max_ns: Some(900),
        raw_max_ns: Some(1000),
        ..Row::default()
    }
}

fn second(rows: Vec<Row>) -> Snapshot {
    Snapshot { elapsed_ns: 1_000_000_000, rows, ..Snapshot::default() }
}

fn found(rows: Vec<Row>, lines: &str) -> String {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("proc")).unwrap();
    std::fs::write(root.path().join("proc/interrupts"), format!(" CPU0 CPU1\n{lines}")).unwrap();
    let findings = findings(&second(rows), &Interrupts::read(root.path()).unwrap());
    findings.iter().map(|finding| finding.summary.clone()).collect()
}

#[test]
fn budgets_judge_raw_time() {
    let snapshot = second(vec![handler(8, 0, 30_000, 0), handler(9, 0, 0, 0)]);
    let judge = |limit| Budget::new().limit(limit).judge(&snapshot).unwrap();
    assert!(judge(Limit::Max(Duration::from_nanos(1000))).passed());
    assert_eq!(judge(Limit::Max(Duration::from_nanos(950))).breaches[0].measured, 1000.0);
    assert_eq!(judge(Limit::CpuShare(0.028)).breaches[0].row.irq, Some(8));
    assert_eq!(judge(Limit::Calls(0)).breaches.len(), 1);
}

#[test]
fn a_thread_that_never_finishes_its_call_breaks_the_budget() {
    let thread = Row { calls: Some(0), raw_time_ns: Some(900_000_000), ..Row::default() };
    let snapshot = second(vec![Row { context: crate::Context::Thread, ..thread }]);
    for limit in [Limit::Max(Duration::from_millis(1)), Limit::CpuShare(0.5), Limit::Calls(0)] {
        assert_eq!(Budget::new().limit(limit).judge(&snapshot).unwrap().breaches.len(), 1);
    }
}

#[test]
fn a_split_by_victim_does_not_hide_a_breach() {
    let part =
        |pid| Row { victim: Some(Victim { pid, ..Victim::default() }), ..handler(8, 0, 6, 6) };
    let snapshot = second(vec![part(Some(1)), part(Some(2))]);
    let verdict = Budget::new().limit(Limit::Calls(10)).judge(&snapshot).unwrap();
    assert_eq!(verdict.breaches[0].measured, 12.0);
}

#[test]
fn what_was_not_measured_does_not_pass() {
    let budget = Budget::new().max(Duration::from_secs(1));
    let mut snapshot = second(vec![handler(8, 0, 1, 1)]);
    snapshot.dropped.skipped = 2;
    assert!(!budget.judge(&snapshot).unwrap().passed());
    assert!(budget.judge(&second(vec![Row::default()])).is_err());
}

#[test]
fn untimed_interrupts_break_a_limit_on_calls_and_leave_one_on_time_unproven() {
    let unmeasured = Row { irq: Some(9), action: Some(0), ..Row::default() };
    let mut snapshot = second(vec![handler(8, 0, 1, 1), unmeasured]);
    let entry =
        |name: &str, irq, calls| crate::Untimed { name: name.into(), irq, cpu: None, calls };
    snapshot.untimed = Some(vec![entry("PIW", None, 100), entry("button", Some(9), 0)]);
    let judge = |snapshot: &Snapshot, limit| Budget::new().limit(limit).judge(snapshot).unwrap();
    let [breach] = &judge(&snapshot, Limit::Calls(60)).breaches[..] else { panic!() };
    assert_eq!((breach.row.name.as_deref(), breach.measured), (Some("PIW"), 100.0));
    assert!(judge(&snapshot, Limit::Calls(100)).passed());
    let timed = judge(&snapshot, Limit::CpuShare(1.0));
    assert!(!timed.passed() && timed.breaches.is_empty() && timed.untimed[0].name == "PIW");
    snapshot.untimed.as_mut().unwrap().remove(0);
    assert!(judge(&snapshot, Limit::CpuShare(1.0)).passed());
}

#[test]
fn unseen_calls_leave_a_budget_unproven_unless_they_fit() {
    let mut snapshot = second(vec![handler(8, 0, 10, 10)]);
    snapshot.dropped.unseen = 5;
    let limits = [Limit::Calls(15), Limit::Calls(14), Limit::CpuShare(1.0)];
    let passed = limits.map(|limit| Budget::new().limit(limit).judge(&snapshot).unwrap().passed());
    assert_eq!(passed, [true, false, false]);
}

#[test]
fn intervals_are_proven_only_up_to_the_last_check() {
    let passed = |run: &Snapshot| Budget::new().limit(Limit::Calls(9)).judge(run).unwrap().passed();
    let checked = Snapshot { untimed: Some(Vec::new()), ..second(Vec::new()) };
    let mut unchecked = Snapshot::default();
    unchecked.warn(crate::Warning::new(crate::WarningKind::NotChecked, "not checked"));
    let mut run = checked.clone();
    run.append(&unchecked);
    assert!(!passed(&run));
    run.append(&checked);
    assert!(passed(&run));
}

#[test]
fn a_storm_needs_every_handler_of_the_line_to_decline() {
    let line = " 11:  5000  0  IO-APIC  11-fasteoi  a, b\n";
    let storm = found(vec![handler(11, 0, 5000, 100), handler(11, 1, 5000, 0)], line);
    assert!(storm.starts_with("No handler claimed 4,900 interrupts on line 11 (a, b), 98%"));
    assert_eq!(found(vec![handler(11, 0, 5000, 5000), handler(11, 1, 5000, 0)], line), "");
    assert_eq!(found(vec![handler(11, 1, 5000, 0)], line), "");
}

#[test]
fn queues_on_one_cpu_are_named() {
    let two = |a, b, second| format!(" 1:  0  900  PCI-MSI  {a}\n 2:  {second}  PCI-MSI  {b}\n");
    let found = |lines: String| found(vec![handler(1, 0, 900, 900)], &lines);
    assert_eq!(
        found(two("nvme0q1", "nvme0q2", "0  900")),
        "CPU 1 took 100% of the interrupts of nvme0q*, which has 2 queues."
    );
    assert_eq!(found(two("nvme0q1", "nvme0q2", "900  0")), "");
    assert_eq!(found(two("eth0", "eth1", "0  900")), "");
    assert_eq!(device_name("mlx5_comp12@pci:3b:00.1").unwrap(), "mlx5_comp*@pci:3b:00.1");
}

#[test]
fn ksoftirqd_is_named_when_it_does_real_work() {
    let net_rx = |calls, spilled| Row {
        context: Context::Softirq,
        name: Some("NET_RX".into()),
        ksoftirqd_calls: Some(spilled),
        ..handler(0, 0, calls, 0)
    };
    assert!(found(vec![net_rx(100_000, 40_000)], "").starts_with("40% of NET_RX runs"));
    assert_eq!(found(vec![net_rx(100_000, 4000)], "") + &found(vec![net_rx(500, 500)], ""), "");
}

#[test]
fn a_threads_call_that_has_not_ended_passes_no_time_budget() {
    let thread = |time_ns: u64| {
        let mut row = Row {
            context: crate::Context::Thread,
            calls: Some(2),
            raw_max_ns: Some(1000),
            time_ns: Some(time_ns),
            ..Row::default()
        };
        row.time_histogram = Some(crate::Histogram { sum: 2000, ..Default::default() });
        Snapshot { untimed: Some(Vec::new()), ..second(vec![row]) }
    };
    let judge =
        |snapshot: &Snapshot| Budget::new().max(Duration::from_millis(1)).judge(snapshot).unwrap();
    assert!(judge(&thread(2000)).passed());
    assert_eq!(judge(&thread(300_002_000)).breaches[0].measured, 300e6);
    let mut on_its_cpu = thread(2000);
    on_its_cpu.warn(crate::Warning::new(crate::WarningKind::ThreadStillRunning, "for 50 ms"));
    assert!(!judge(&on_its_cpu).passed());
}

#[test]
fn a_limit_on_the_total_adds_up_the_contexts_of_each_cpu() {
    let breaches = |cpus: [Option<u32>; 2], limit| {
        let row = |name: &str, cpu| Row {
            context: Context::Softirq,
            name: Some(name.into()),
            cpu,
            calls: Some(3),
            raw_time_ns: Some(25),
            ..Row::default()
        };
        let rows = vec![row("NET_RX", cpus[0]), row("BLOCK", cpus[1])];
        let snapshot = Snapshot { elapsed_ns: 100, rows, ..Snapshot::default() };
        let verdict = Budget::new().limit(limit).judge(&snapshot).unwrap();
        assert_eq!(verdict.passed(), verdict.breaches.is_empty());
        Vec::from_iter(verdict.breaches.iter().map(|it| (it.row.cpu, it.measured)))
    };
    assert_eq!(breaches([None; 2], Limit::CpuShare(0.3)), []);
    assert_eq!(breaches([None; 2], Limit::TotalCpuShare(0.3)), [(None, 0.5)]);
    assert_eq!(breaches([None; 2], Limit::TotalCalls(6)), []);
    assert_eq!(breaches([Some(1); 2], Limit::TotalCalls(5)), [(Some(1), 6.0)]);
    assert_eq!(breaches([Some(0), Some(1)], Limit::TotalCalls(5)), []);
}
