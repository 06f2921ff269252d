use perf_irq_tests::{
    Cmd, Context, Result, Rows, Test, checkout, load, need, perf_irq, scratch_dir, tests,
};
use serde_json::Value;

use crate::hostile;

pub fn tests() -> Vec<Test> {
    tests![
        every_call_is_listed_with_its_cpu_and_victim,
        the_kernel_drops_calls_below_the_threshold,
        no_listed_call_is_below_the_threshold_as_printed,
        under_a_flood_no_more_calls_are_listed_than_counted,
        the_worst_call_is_the_one_that_the_budget_names,
        calls_that_do_not_fit_are_counted_as_lost,
        names_stay_text,
        perfetto_reads_the_timeline,
        bad_usage_overwrites_nothing,
    ]
}

/// The invocations and the summary.
fn traced(options: &str, load: impl FnOnce() -> Result) -> Result<(Vec<Value>, Value)> {
    let command = perf_irq("trace -n --softirq=NET_RX --format json").words(options);
    let mut lines = command.around(load)?.ok()?.json_lines()?;
    let summary = lines.pop().context("no summary")?;
    assert_eq!(summary.number(&["listed"])?, lines.len() as u64);
    Ok((lines, summary))
}

fn no_listed_call_is_below_the_threshold_as_printed() -> Result {
    need::bpf()?;
    // At the median, many calls are above the threshold only by the probe's own cost.
    let (all, _) = traced("", || load::loopback(2000))?;
    let mut times = all.iter().map(|call| call.number(&["time_ns"])).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    let median = times[times.len() / 2];
    let (slow, _) = traced(&format!("--slower-than {median}ns"), || load::loopback(10_000))?;
    assert!(!slow.is_empty());
    for call in slow {
        assert!(call.number(&["time_ns"])? >= median, "{call}");
    }
    Ok(())
}

fn under_a_flood_no_more_calls_are_listed_than_counted() -> Result {
    need::bpf()?;
    let running = perf_irq("trace -n --softirq=NET_RX --format json --duration 100ms").spawn()?;
    let tracing = std::thread::spawn(|| running.wait());
    for _ in 0..2000 {
        if !tracing.is_finished() {
            load::loopback(500)?;
        }
    }
    let run = tracing.join().expect("no panic")?.ok()?;
    let summary: Value = run.stdout.lines().last().context("no summary")?.parse()?;
    let (listed, lost) =
        (summary.number(&["listed"])?, summary.number(&["dropped", "lost_records"])?);
    assert!(listed > 0 && listed + lost <= summary.number(&["calls"])?, "{summary}");
    Ok(())
}

fn monotonic_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

fn every_call_is_listed_with_its_cpu_and_victim() -> Result {
    need::bpf()?;
    let (mut span, mut cpu) = (0..0, 0);
    let (calls, _) = traced("--latency", || {
        let allowed = rustix::thread::sched_getaffinity(None)?;
        let mut one = rustix::thread::CpuSet::new();
        cpu = rustix::thread::sched_getcpu();
        one.set(cpu);
        rustix::thread::sched_setaffinity(None, &one)?;
        span.start = monotonic_ns();
        hostile::send(300)?;
        span.end = monotonic_ns();
        Ok(rustix::thread::sched_setaffinity(None, &allowed)?)
    })?;
    let ours: Vec<_> =
        calls.iter().filter(|call| call["victim"]["comm"] == hostile::NAME).collect();
    // Now and then the kernel leaves a softirq to ksoftirqd.
    assert!(ours.len() >= 270, "only {} of 300 calls are ours", ours.len());
    for call in &ours {
        assert_eq!(call["victim"]["pid"], std::process::id());
        assert_eq!((&call["name"], &call["cpu"]), (&"NET_RX".into(), &cpu.into()));
        let (start, end) = (call.number(&["start_ns"])?, call.number(&["end_ns"])?);
        assert!(span.contains(&start) && call.number(&["time_ns"])? <= end - start, "{call}");
    }
    assert!(ours.iter().filter(|call| call["latency_ns"].is_u64()).count() >= 270);
    Ok(())
}

fn the_kernel_drops_calls_below_the_threshold() -> Result {
    need::bpf()?;
    let (calls, summary) = traced("--slower-than 30s", || load::loopback(1000))?;
    assert!(calls.is_empty() && summary.number(&["calls"])? >= 900, "{summary}");
    Ok(())
}

fn the_worst_call_is_the_one_that_the_budget_names() -> Result {
    need::bpf()?;
    let command = perf_irq("trace -n --raw --softirq=NET_RX --worst 5 --budget max=1ns");
    let steal_before = steal_ticks()?;
    let run = command.around(|| load::loopback(2000))?.exits(3)?;
    let was_stolen = steal_ticks()? > steal_before;
    let times: Vec<_> = run.stdout.lines().filter_map(|it| it.split_whitespace().nth(5)).collect();
    assert_eq!(run.stdout.matches("NET_RX").count(), 5, "{run}");
    let offence = format!("NET_RX: max {}, above 1ns", times[1]);
    // The worst may be a pause, which must not be named, but only if the hypervisor took time.
    let is_pause = run.stderr.contains("may be a pause of the virtual CPU");
    assert!(was_stolen || !is_pause, "/proc/stat shows no steal time: {run}");
    assert_eq!(run.stderr.contains(&offence), !is_pause, "{run}");
    Ok(())
}

/// Summed over the CPUs' own lines of /proc/stat, since the first line is rounded differently.
fn steal_ticks() -> Result<u64> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let cpus = stat.lines().skip(1).filter(|line| line.starts_with("cpu"));
    cpus.map(|line| Ok(line.split(' ').nth(8).context("no steal time")?.parse::<u64>()?)).sum()
}

fn calls_that_do_not_fit_are_counted_as_lost() -> Result {
    use perf_irq_tests::Signal;
    const SENT: u64 = 200_000;
    need::bpf()?;
    let command = perf_irq("trace -n --softirq=NET_RX --format json --worst 1");
    let mut running = command.args(["sh", "-c", "echo started >&2; read -r line; :"]).spawn()?;
    running.wait_for("started")?;
    running.signal(Signal::STOP)?;
    load::loopback(SENT)?;
    running.signal(Signal::CONT)?;
    let run = running.wait()?.ok()?.stderr_has("too fast to be listed")?;
    let summary = run.json_lines()?.pop().context("no summary")?;
    let lost = summary.number(&["dropped", "lost_records"])?;
    assert!(lost > 0 && lost < summary.number(&["calls"])?, "{summary}");
    Ok(())
}

fn names_stay_text() -> Result {
    need::bpf()?;
    let listed = |format| {
        let command = perf_irq("trace -n --softirq=NET_RX --format").arg(format);
        command.around(|| hostile::send(20))?.ok()
    };
    let text =
        listed("text")?.stdout_has(&format!("{} ({})", hostile::SHOWN, std::process::id()))?;
    let csv = listed("csv")?;
    assert!(!text.stdout.contains('\x1b') && !csv.stdout.contains('\x1b'));
    let rows: csv::Result<Vec<_>> =
        csv::Reader::from_reader(csv.stdout.as_bytes()).records().collect();
    assert!(rows?.iter().any(|row| row[11] == format!("'{}", hostile::SHOWN)), "{csv}");
    Ok(())
}

fn perfetto_reads_the_timeline() -> Result {
    need::bpf()?;
    need::python_module("perfetto.protos.perfetto.trace.perfetto_trace_pb2")?;
    let dir = scratch_dir()?;
    let path = dir.path().join("irq.pftrace");
    perf_irq("trace -e cs --format perfetto -o").arg(&path).around(|| hostile::send(2000))?.ok()?;
    let checker = checkout().join("tests/views/check_timeline.py");
    let found = Cmd::new("python3").arg(checker).arg(&path).run()?.ok()?.json()?;
    assert!(found.number(&["slices", "NET_RX"])? >= 1900, "{found}");
    let has = |list: &str, wanted: &dyn Fn(&str) -> bool| {
        found[list].as_array().into_iter().flatten().filter_map(Value::as_str).any(wanted)
    };
    assert!(has("tracks", &|it| it.starts_with("CPU ")), "{found}");
    assert!(has("victims", &|it| it == hostile::SHOWN), "{found}");
    Ok(())
}

fn bad_usage_overwrites_nothing() -> Result {
    let dir = scratch_dir()?;
    let path = dir.path().join("kept");
    std::fs::write(&path, "kept")?;
    for options in ["--slower-than 50", "--worst 0", "--unbound", "--softirq=NET_XX"] {
        perf_irq("trace -o").arg(&path).words(options).arg("true").run()?.exits(2)?;
        assert_eq!(std::fs::read_to_string(&path)?, "kept");
    }
    Ok(())
}
