//! A clock that is limited to CPU 0 stands in for an event that one kind of core lacks.

use perf_irq_tests::{
    Context, Result, Rows, Test, ensure, load, need, perf_irq, scratch_dir, skip, tests,
};
use rustix::thread::{CpuSet, sched_setaffinity};

pub fn tests() -> Vec<Test> {
    tests![an_event_of_some_cpus_is_divided_by_what_ran_on_those]
}

fn datagrams_on(cpu: usize, count: u64) -> Result {
    let send = move || {
        let mut only = CpuSet::new();
        only.set(cpu);
        if sched_setaffinity(None, &only).is_err() {
            return skip(format!("can't run on CPU {cpu}"));
        }
        load::loopback(count)
    };
    std::thread::spawn(send).join().expect("the sender does not panic")
}

fn an_event_of_some_cpus_is_divided_by_what_ran_on_those() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let record = perf_irq("stat record -o run --softirq=NET_RX --metric each=big/calls")
        .words("-e cpu-clock/cpu=0,name=big/,cpu-clock/name=both/ --metric same=big/both");
    record
        .dir(&dir)
        .around(|| datagrams_on(0, 500).and_then(|()| datagrams_on(1, 10_000)))?
        .ok()?;
    let run = |words| perf_irq(words).dir(&dir).run()?.ok();

    let report = run("stat report -i run --format json")?.json()?;
    let row = report.row("softirq", "NET_RX")?;
    // On one CPU, the two clocks differ by little. On both, one is twenty times the other.
    let same = row["metrics"]["same"].as_f64().context("same")?;
    let calls = row.number(&["events", "big", "calls"])?;
    ensure!((0.5..2.0).contains(&same), "{row}");
    ensure!(calls >= 490 && row.number(&["calls"])? - calls >= 9900, "{row}");
    ensure!(row["events"]["both"]["calls"].is_null(), "{row}");

    let per_call = row.number(&["events", "big", "value"])? as f64 / calls as f64;
    let is_near = |value: Option<f64>| value.is_some_and(|it| (it / per_call - 1.0).abs() < 0.001);
    ensure!(is_near(row["metrics"]["each"].as_f64().map(|msec| msec * 1e6)), "{row}");
    let diff = run("stat diff run run --format json")?.json()?;
    let measures = diff.row("softirq", "NET_RX")?["measures"].as_array().context("measures")?;
    let measure = measures.iter().find(|it| it["name"] == "big/call").context("big/call")?;
    ensure!(is_near(measure["a"].as_f64()), "{measure}");
    run("stat report -i run --format csv")?.stdout_has(",big calls,").map(drop)
}
