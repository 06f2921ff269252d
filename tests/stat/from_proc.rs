//! `--backend proc`.

use perf_irq_tests::{
    Cmd, Interrupts, Result, Rows, Test, binary, load, need, perf_irq, scratch_dir, tests,
};

pub fn tests() -> Vec<Test> {
    tests![
        its_calls_are_those_of_proc_and_it_has_no_times,
        it_loads_no_bpf_and_opens_no_event,
        its_intervals_are_stored_and_judged,
        what_it_cannot_do_is_refused,
    ]
}

fn its_calls_are_those_of_proc_and_it_has_no_times() -> Result {
    let before = Interrupts::read_softirqs()?;
    let command = perf_irq("stat --backend proc --softirq=NET_RX --format json");
    let report = command.around(|| load::loopback(1000))?.ok()?.json()?;
    let most = Interrupts::read_softirqs()?.since(&before, "NET_RX")?;
    let row = report.row("softirq", "NET_RX")?;
    assert!((950..=most).contains(&row.number(&["calls"])?), "at most {most}: {report}");
    assert!(report["backend"] == "proc" && row["time_ns"].is_null() && row["max_ns"].is_null());
    perf_irq("stat --backend proc --softirq=HI true").run()?.ok()?.stderr_has("calls/s").map(drop)
}

fn it_loads_no_bpf_and_opens_no_event() -> Result {
    let serve = "serve --listen 127.0.0.1:0 --duration 50ms";
    for command in ["stat -A --duration 50ms", "top -n 1 -d 50ms", serve] {
        let strace =
            Cmd::new(need::tool("strace")?).words("-f -e trace=bpf,perf_event_open,openat");
        let run = strace.arg(binary()).words(command).words("--backend proc").run()?.ok()?;
        let run = run.stderr_has("/proc/softirqs")?;
        assert!(!run.stderr.contains("bpf(") && !run.stderr.contains("perf_event_open("), "{run}");
    }
    Ok(())
}

fn its_intervals_are_stored_and_judged() -> Result {
    let dir = scratch_dir()?;
    let record = perf_irq("stat record --backend proc --softirq=NET_RX -I 10 --format json");
    let intervals = record.dir(&dir).around(|| load::loopback(5000))?.ok()?.json_lines()?;
    let calls = intervals.iter().map(|it| it["rows"][0].number(&["calls"])).sum::<Result<u64>>()?;
    assert!(calls >= 4750, "{calls}");
    let judge = |budget: String| perf_irq("stat report --budget").arg(budget).dir(&dir).run();
    judge(format!("calls={calls}"))?.ok()?;
    judge(format!("calls={}", calls - 1))?.exits(3)?;
    judge("max=1s".into())?.exits(2)?.stderr_has("no times").map(drop)
}

fn what_it_cannot_do_is_refused() -> Result {
    for (words, reason) in [
        ("stat -e cs", "events"),
        ("stat --budget max=1s", "no times"),
        ("stat --hist", "no times"),
        ("stat --latency", "latency"),
        ("stat --by victim", "split"),
        ("stat -p 1", "who was interrupted"),
        ("stat --irq-thread=all", "threads"),
        ("stat --unbound", "anything but interrupts"),
        ("top -e cs", "events"),
        ("trace", "single calls"),
    ] {
        perf_irq(words).words("--backend proc true").run()?.exits(2)?.stderr_has(reason)?;
    }
    Ok(())
}
