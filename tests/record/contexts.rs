//! Sampling inside interrupt contexts.

use perf_irq_tests::{Interrupts, Result, Test, load, need, skip, tests};

use crate::support::{Bench, rows, sum};

pub fn tests() -> Vec<Test> {
    tests![
        net_rx_samples_have_net_rx_stacks_and_perf_agrees,
        softirqs_on_an_idle_cpu_keep_their_context,
        tracepoints_get_their_context_beside_another_perf_user,
        an_exit_tracepoint_belongs_to_the_context_that_it_ends,
        group_members_leave_out_what_ran_between_kept_samples,
        a_timer_is_refused_for_hardirqs_and_warned_about_for_more,
        a_period_in_step_with_the_tick_is_warned_about,
        an_empty_profile_is_not_silent,
    ]
}

fn bench() -> Result<Bench> {
    need::bpf()?;
    Bench::new()
}

fn net_rx_samples_have_net_rx_stacks_and_perf_agrees() -> Result {
    let bench = bench()?;
    let record = bench.perf_irq("record --softirq=NET_RX -e cpu-clock -g");
    record.around(|| load::loopback(150_000))?.ok()?;
    let report = bench.report("")?;
    let samples = sum(&report, "samples", &[("context", "softirq"), ("name", "NET_RX")]);
    assert!(samples > 100 && report["samples"] == samples, "{report}");

    let folded = bench.perf_irq("report --format folded").run()?.ok()?.stdout;
    let mut inside = 0;
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        assert!(stack.starts_with("softirq:NET_RX;"), "{stack}");
        inside += if stack.contains(";net_rx_action") { count.parse()? } else { 0 };
    }
    assert!(inside * 10 >= samples * 9, "{inside} of {samples}");

    let perfs = bench.perf_counts()?;
    assert_eq!(perfs.values().sum::<u64>(), samples);
    assert!(perfs.keys().all(|(event, _)| event == "cpu-clock@softirq:NET_RX"), "{perfs:?}");
    let in_action = perfs[&("cpu-clock@softirq:NET_RX".into(), "net_rx_action".into())];
    assert_eq!(sum(&report, "samples", &[("symbol", "net_rx_action")]), in_action);
    Ok(())
}

/// For each online CPU: its BLOCK softirqs, its idle ticks and all its ticks.
struct BlockAndIdle(Vec<[u64; 3]>);

impl BlockAndIdle {
    fn read() -> Result<Self> {
        let block = Interrupts::read_softirqs()?.line("BLOCK")?.counts.clone();
        let stat = std::fs::read_to_string("/proc/stat")?;
        let cpus = stat.lines().filter_map(|line| {
            let (cpu, ticks) = line.strip_prefix("cpu")?.split_once(' ')?;
            let ticks: Vec<u64> = ticks.split(' ').map_while(|ticks| ticks.parse().ok()).collect();
            let block = *block.get(cpu.parse::<usize>().ok()?)?;
            Some([block, ticks[3] + ticks[4], ticks[..8].iter().sum()])
        });
        Ok(Self(cpus.collect()))
    }

    fn expected_on_idle_cpus(&self, before: &Self) -> f64 {
        let of_cpu = |(now, before): (&[u64; 3], &[u64; 3])| {
            let [block, idle, all] = [0, 1, 2].map(|at| now[at].saturating_sub(before[at]) as f64);
            block * idle / all.max(1.0)
        };
        self.0.iter().zip(&before.0).map(of_cpu).sum()
    }
}

/// The reader sleeps while it waits for the disk, so the completions find its CPU idle.
fn softirqs_on_an_idle_cpu_keep_their_context() -> Result {
    let (bench, disk) = (bench()?, load::Disk::find()?);
    let record = bench.perf_irq("record --softirq=all -e cpu-clock,irq:softirq_entry -F 19997");
    let mut on_idle_cpus = 0.0;
    let read = || {
        let before = BlockAndIdle::read()?;
        disk.read(4000)?;
        on_idle_cpus = BlockAndIdle::read()?.expected_on_idle_cpus(&before);
        Ok(())
    };
    record.around(read)?.ok()?;
    if on_idle_cpus < 1500.0 {
        return skip("by /proc, too few BLOCK softirqs can have found a CPU idle");
    }
    let report = bench.report("--sort context,tid")?;
    let idle = |event: &str| -> u64 {
        let rows = rows(&report).filter(|row| row["tid"] == 0 && row["event"] == event);
        rows.filter(|row| row["name"] == "BLOCK").filter_map(|row| row["samples"].as_u64()).sum()
    };
    assert!(idle("irq:softirq_entry") >= 500 && idle("cpu-clock") > 0, "{report}");
    Ok(())
}

/// Every entry names its own vector, so the field tells what the context must be.
fn tracepoints_get_their_context_beside_another_perf_user() -> Result {
    let bench = bench()?;
    let words = "stat -a -x, -I 20 -e irq:softirq_entry";
    let mut earlier = bench.tool("perf", words)?.spawn()?;
    earlier.wait_for("irq:softirq_entry")?;
    let record = bench.perf_irq("record --softirq=NET_RX,TIMER,SCHED -e irq:softirq_entry");
    record.around(|| load::loopback(5000))?.ok()?;
    assert!(fields_match_contexts(&bench)? >= 5000);
    Ok(())
}

fn an_exit_tracepoint_belongs_to_the_context_that_it_ends() -> Result {
    let bench = bench()?;
    let record = bench.perf_irq("record -e irq:softirq_exit --filter").arg("vec != 9");
    record.around(|| load::loopback(1000))?.ok()?;
    assert!(fields_match_contexts(&bench)? >= 1000);
    Ok(())
}

/// Returns how many samples `perf script` shows in NET_RX.
fn fields_match_contexts(bench: &Bench) -> Result<usize> {
    let script = bench.tool("perf", "script -i perf.data -F event,trace")?.run()?.ok()?.stdout;
    for line in script.lines() {
        let context = line.split("@softirq:").nth(1).and_then(|rest| rest.split(':').next());
        assert!(context.is_some_and(|name| line.contains(&format!("[action={name}]"))), "{line}");
    }
    Ok(script.matches("[action=NET_RX]").count())
}

/// A second clock moves by one period for each sample, and by all of the run if nothing is cut.
fn group_members_leave_out_what_ran_between_kept_samples() -> Result {
    let bench = bench()?;
    let record = bench.perf_irq("record --softirq=NET_RX -e {cpu-clock,cpu-clock/name=wall/}:S");
    record
        .around(|| {
            load::loopback(100_000)
                .inspect(|()| std::thread::sleep(std::time::Duration::from_secs(1)))
        })?
        .ok()?;
    let report = bench.report("--sort context")?;
    let periods: Vec<_> = rows(&report).filter_map(|row| row["period"].as_f64()).collect();
    let [leader, member] = periods[..] else { panic!("{report}") };
    assert!((0.8..2.0).contains(&(member / leader)), "{report}");

    let script = bench.tool("perf", "script -i perf.data -F event,period")?.run()?.ok()?.stdout;
    let of_member = script.lines().filter(|line| line.contains("wall"));
    let perfs: f64 =
        of_member.filter_map(|line| line.split_whitespace().next()?.parse::<f64>().ok()).sum();
    assert_eq!(perfs, member);
    bench.perf_irq("report --group").run()?.ok()?.stdout_has("  wall").map(drop)
}

fn a_timer_is_refused_for_hardirqs_and_warned_about_for_more() -> Result {
    let bench = bench()?;
    let refused = bench.perf_irq("record --hardirq=all -e cpu-clock touch ran").run()?.exits(2)?;
    refused.stderr_has("interrupts off")?.stderr_has("-e cycles")?;
    assert!(!bench.path("perf.data").exists() && !bench.path("ran").exists());
    bench.perf_irq("record -e cpu-clock true").run()?.ok()?.stderr_has("blind")?;
    bench.perf_irq("report").run()?.ok()?.stderr_has("blind").map(drop)
}

fn a_period_in_step_with_the_tick_is_warned_about() -> Result {
    let bench = Bench::new()?;
    for (options, warns) in
        [("-F 3000", true), ("-c 20000000", true), ("-F 3000 --jitter", false), ("", false)]
    {
        let run = bench
            .perf_irq("record --unbound -e cpu-clock")
            .words(options)
            .arg("true")
            .run()?
            .ok()?;
        assert_eq!(run.stderr.contains("tick"), warns, "{options}: {}", run.stderr);
    }
    Ok(())
}

fn an_empty_profile_is_not_silent() -> Result {
    let bench = bench()?;
    let run = bench.perf_irq("record --softirq=IRQ_POLL -e cpu-clock true").run()?.ok()?;
    run.stderr_has("no sample landed")?;
    assert_eq!(bench.report("")?["samples"], 0);
    Ok(())
}
