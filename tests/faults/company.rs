//! Other tools on the same tracepoints and counters.

use perf_irq_tests::{
    Cmd, Context, Result, Signal, Test, load, need, perf_irq, scratch_dir, tests, wait_until,
};

use crate::kernel::Objects;
use crate::sized;
use crate::trial::{DATAGRAMS, STAT, Trial};

pub fn tests() -> Vec<Test> {
    tests![eight_instances_at_once, beside_another_bpf_tool, beside_perf]
}

fn eight_instances_at_once() -> Result {
    need::bpf()?;
    let splits = ["", "", "--by cpu", "--by victim", "--by cause", "--latency", "--hist", "-I 100"];
    let starting = splits.map(|split| {
        let command = perf_irq(STAT).words(split);
        std::thread::spawn(|| Trial::start(command))
    });
    let trials = starting.into_iter().map(|thread| thread.join().expect("no panic"));
    let trials = trials.collect::<Result<Vec<_>>>()?;
    // Each that leaves must not disturb those that stay.
    for trial in trials {
        load::loopback(sized(DATAGRAMS, 50_000))?;
        trial.end()?.counted_right()?;
    }
    Ok(())
}

fn beside_another_bpf_tool() -> Result {
    need::bpf()?;
    let softirqs = need::tool("softirqs")?;
    let start_theirs = || {
        let theirs = Cmd::new(&softirqs).arg("-N").spawn()?;
        wait_until("softirqs", || Ok(Objects::of_group(theirs.pid()).links() >= 2))?;
        Result::<_>::Ok(theirs)
    };
    // One is attached before us and leaves first; the other comes after us and stays.
    let earlier = start_theirs()?;
    let ours = Trial::start(perf_irq(STAT))?;
    let later = start_theirs()?;
    load::loopback(DATAGRAMS)?;
    drop(earlier);
    load::loopback(DATAGRAMS)?;
    ours.end()?.counted_right()?;
    perf_irq("stat -n --softirq=all true")
        .run()?
        .ok()?
        .stderr_has("softirq_exit")?
        .stderr_has("bpftool prog show id")?;
    later.signal(Signal::INT)?;
    later.wait()?.stdout_has("net_rx").map(drop)
}

fn beside_perf() -> Result {
    need::bpf()?;
    let (perf, dir) = (need::tool("perf")?, scratch_dir()?);
    let counting = "-a -e cs -e irq:softirq_entry --filter vec==3";
    let ours = Trial::start(perf_irq(STAT))?;
    let mut counted = None;
    let recorder = Cmd::new(&perf).words("record --synth=no -B -N --no-bpf-event").words(counting);
    let recorded = recorder.dir(&dir).around(|| {
        let counter = Cmd::new(&perf).words("stat -x,").words(counting);
        counted = Some(counter.around(|| load::loopback(DATAGRAMS))?);
        Ok(())
    });
    recorded?.ok()?;
    let calls = ours.end()?.counted_right()?;

    let counted = counted.context("perf record ran no workload")?.ok()?;
    let line = counted.stderr.lines().find(|line| line.contains("irq:softirq_entry"));
    let perfs: Option<u64> = line.and_then(|line| line.split(',').next()?.parse().ok());
    assert!(perfs.is_some_and(|n| (DATAGRAMS..=calls).contains(&n)), "{calls} against {counted}");
    Ok(())
}
