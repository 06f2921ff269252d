//! Scores, verdicts and outputs.

use std::env::current_exe;

use perf_irq_tests::{Context, Result, Test, ensure, need, perf_irq, tests};
use serde_json::{Value, json};

use crate::sandbox::{JOURNAL, QUICK, SEND, Sandbox, TIMEOUT, is_soak};

pub fn tests() -> Vec<Test> {
    let mut all = tests![
        values_are_ranked_by_the_workloads_own_score,
        steering_moves_packets_and_both_sides_are_stored,
        live_traffic_is_judged_by_our_figures,
        a_workload_that_fails_or_gives_no_score_stops_the_trial,
        mistakes_are_refused_before_anything_is_written,
    ];
    if is_soak() {
        all.extend(tests![a_settings_current_value_is_seldom_better_or_worse]);
    }
    all
}

fn values_are_ranked_by_the_workloads_own_score() -> Result {
    let sandbox = Sandbox::new()?;
    let script = format!(
        "read v <{TIMEOUT}; echo $v >>seen; echo p99: 7; echo p99: $((1000 + (v - 10) * (v - 10))) >&2"
    );
    let trial = |options: &str| {
        let words = format!(
            "net/rx/gro_flush_timeout=30/10/20 --rounds 4 {QUICK} --score p99:.(.+) {options}"
        );
        sandbox.trial_of(&words, &script).run()?.ok()
    };
    let report = trial("--format json")?.json()?;
    let candidates = report["candidates"].as_array().context("no candidates")?;
    let ranks: Value =
        candidates.iter().map(|it| json!([it["score"]["b"], it["verdict"]])).collect();
    assert_eq!(ranks, json!([[1000.0, "better"], [1100.0, "same"], [1400.0, "worse"]]));
    let head = ["schema", "verdict", "rounds", "restored"].map(|key| &report[key]);
    assert_eq!(json!([head, report["score"]["a"]]), json!([[1, "better", 4, true], 1100.0]));

    let seen = sandbox.shell("cat seen")?;
    let seen: Vec<_> = seen.lines().collect();
    assert_eq!((seen.len(), seen[0]), (20, "0"), "a round warms up, and A comes first");
    for value in ["0", "10", "20", "30"] {
        let places =
            seen[4..].chunks(4).filter_map(|round| round.iter().position(|it| *it == value));
        assert_eq!(places.sum::<usize>(), 6, "{value} in {seen:?}");
    }

    let text = trial("--higher-is-better")?.stderr_has("s left")?;
    ensure!(
        text.stdout.starts_with(
            "better: score +27.3% (+27.3% to +27.3%) with net/rx/gro_flush_timeout=30\n"
        ),
        "{text}"
    );
    ensure!(sandbox.read(TIMEOUT)? == "0" && !sandbox.path(JOURNAL).exists());
    sandbox.shell(text.stdout.lines().last().context("no command")?)?;
    ensure!(sandbox.read(TIMEOUT)? == "30", "{text}");
    Ok(())
}

fn steering_moves_packets_and_both_sides_are_stored() -> Result {
    need::bpf()?;
    need::cpus(2)?;
    let sandbox = Sandbox::new()?;
    let words = "net/rx/rps=1 --softirq=NET_RX --rounds 4 --pause 20ms --store sides --format json";
    let trial = sandbox.trial(words).words("-- taskset -c 0").arg(current_exe()?);
    let report = trial.args([SEND, "500", "1"]).run()?.ok()?.json()?;
    ensure!(
        report["figure"] == "wall time" && report["score"]["a"].as_f64() > Some(5e5),
        "{report}"
    );

    let sides = sandbox.directory.path().join("sides");
    for (file, cpu) in [("a.data", 0), ("b.data", 1)] {
        for repeat in perf_irq::runs::Run::load(sides.join(file))?.repeats().iter() {
            let is_rx = |it: &&perf_irq::Row| it.device.as_ref().is_some_and(|it| it.name == "rx");
            let rows = repeat.snapshot.rows.iter().filter(is_rx).filter(|it| it.cpu == Some(cpu));
            let packets: u64 = rows.filter_map(|row| Some(row.work?.count)).sum();
            // The other CPU may take a few after the sender has gone, and IPv6 sends its own.
            ensure!((250..=520).contains(&packets), "{packets} packets on CPU {cpu} in {file}");
        }
    }
    let diff = perf_irq("diff a.data b.data --format json").dir(sides).run()?.ok()?.json()?;
    assert_eq!(diff["total"], report["interrupts"]["total"]);
    Ok(())
}

fn live_traffic_is_judged_by_our_figures() -> Result {
    need::bpf()?;
    let sandbox = Sandbox::new()?;
    let sender = sandbox.enter("-n").arg(current_exe()?).args([SEND, "100000", "500"]).spawn()?;
    let trial = |options: &str| {
        let words = "net/rx/napi_defer_hard_irqs=1 --duration 150ms --rounds 2 --warmup 0 --pause 0 --format json";
        sandbox.trial(words).words(options).run()
    };
    let report = trial("--softirq=NET_RX --store .")?.ok()?.json()?;
    ensure!(report["figure"] == "time/packet", "{report}");
    let stored = perf_irq::runs::Run::load(sandbox.directory.path().join("a.data"))?;
    let rows = &stored.repeats()[0].snapshot.rows.clone();
    let is_rx = |it: &&perf_irq::Row| it.device.as_ref().is_some_and(|it| it.name == "rx");
    let packets: u64 = rows.iter().filter(is_rx).filter_map(|row| Some(row.work?.count)).sum();
    let time: u64 = rows.iter().filter_map(|row| row.time_ns).sum();
    let score = report["a_scores"][0].as_f64().context("no score")?;
    ensure!((score - time as f64 / packets as f64).abs() < 1.0, "{score} for {packets} in {time}");

    let report = trial(&format!("--softirq=NET_RX -p {}", sender.pid()))?.ok()?.json()?;
    ensure!(
        report["figure"] == "late-p99" && report["score"]["b"].as_f64() > Some(1000.0),
        "{report}"
    );
    Ok(())
}

fn a_workload_that_fails_or_gives_no_score_stops_the_trial() -> Result {
    let sandbox = Sandbox::new()?;
    let words = format!("net/rx/gro_flush_timeout=5 {QUICK} --score =(.+)");
    for (on_b, status, reason) in [
        ("echo no route; exit 7", 7, "status 7; its output ends:\n    no route"),
        ("kill -9 $$", 137, "signal 9"),
        ("echo done", 1, "no score"),
        ("echo =1,5", 1, "no plain number"),
    ] {
        let script = format!("if grep -q 5 {TIMEOUT}; then {on_b}; else echo =1; fi");
        let run = sandbox.trial_of(&words, &script).run()?.exits(status)?.stderr_has(reason)?;
        ensure!(run.stdout.is_empty() && sandbox.read(TIMEOUT)? == "0", "{run}");
    }
    // One that we end has not failed.
    let endless = "trap 'echo =3; exit 9' TERM; while :; do sleep 0.02; done";
    let timed =
        sandbox.trial_of(&format!("{words} --rounds 2 --warmup 0 --duration 300ms"), endless);
    timed.run()?.ok()?.stdout_has("every run scored 3")?;
    sandbox.trial(&words).words("-- ./missing").run()?.exits(127).map(drop)
}

fn mistakes_are_refused_before_anything_is_written() -> Result {
    let sandbox = Sandbox::new()?;
    for (words, status, fix) in [
        ("net/rx/rps=9999 -- true", 2, "not online"),
        ("net/xr/gro=on -- true", 2, "'rx'"),
        ("net/rx/rx-usecs=8 -- true", 1, "has no rx-usecs"),
        ("net/rx/rps=0 net/rx/rx-1/rps=0 -- true", 2, "twice"),
        ("--apply true --revert true -- true", 2, "of settings or of commands"),
        ("--score p99 -- true", 2, "no group"),
        ("--rounds 1 -- true", 2, "from 2"),
        ("--margin 2 -- true", 2, "2%"),
        ("--duration 1s --score (.)", 2, "give a workload"),
        ("--figure late-p99 --duration 1s", 2, "-p or -t"),
        ("--", 2, "give a workload"),
        ("--backend proc --store /dev/null/x -- true", 2, "cannot write"),
    ] {
        let trial = sandbox.trial("net/rx/gro_flush_timeout=5").words(words);
        trial.run()?.exits(status)?.stderr_has(fix)?;
        ensure!(sandbox.read(TIMEOUT)? == "0" && !sandbox.path(JOURNAL).exists(), "{words}");
    }
    let dry = sandbox.trial("--dry-run net/rx/rps=0 net/rx/gro=on").run()?.ok()?;
    let dry =
        dry.stdout_has("echo 1 > /sys/class/net/rx/queues/rx-1/rps_cpus  # from none to 0")?;
    dry.stdout_has("ethtool -K rx gro on")?.stderr_has("reset the link")?;
    ensure!(
        sandbox.read("/sys/class/net/rx/queues/rx-1/rps_cpus")?.trim_matches(['0', ',']).is_empty()
    );
    Ok(())
}

/// With no margin, so that nothing hides a false alarm.
fn a_settings_current_value_is_seldom_better_or_worse() -> Result {
    need::bpf()?;
    let (sandbox, mut verdicts) = (Sandbox::new()?, Vec::new());
    for _ in 0..20 {
        let trial =
            sandbox.trial("net/rx/rps=none --margin 0 --format json --").arg(current_exe()?);
        let report = trial.args([SEND, "5000", "0"]).run()?.ok()?.json()?;
        verdicts.push(report["verdict"].as_str().context("no verdict")?.to_owned());
    }
    let alarms = verdicts.iter().filter(|it| ["better", "worse"].contains(&it.as_str())).count();
    print!("({alarms} of 20) ");
    ensure!(alarms <= 3, "{verdicts:?}");
    Ok(())
}
