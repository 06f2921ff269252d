//! What a perf user types without thinking.

use perf_irq_tests::{Result, Test, need, perf_irq, scratch_dir, tests};

pub fn tests() -> Vec<Test> {
    tests![
        a_cgroup_named_for_each_event_is_counted_once,
        summary_lines_keep_the_columns_of_interval_lines,
        a_mistyped_workload_replaces_no_recording,
        a_tracepoint_at_a_contexts_edge_is_warned_of,
    ]
}

fn a_cgroup_named_for_each_event_is_counted_once() -> Result {
    need::root()?;
    let run =
        perf_irq("stat --unbound -a -e cpu-clock -G /,/ -G / --format json sleep 0.2").run()?;
    let report = run.ok()?.json()?;
    let busy = report["rows"][0]["events"]["cpu-clock"]["value"].as_f64().unwrap();
    let cpus = perf_core::CpuSet::online(&perf_core::Root::host())?.len() as f64;
    assert!(busy <= 1.1 * cpus * report["elapsed_ns"].as_f64().unwrap(), "{report}");
    Ok(())
}

fn summary_lines_keep_the_columns_of_interval_lines() -> Result {
    need::root()?;
    let run = perf_irq("stat --unbound -x, -e cs -I 100 --summary sleep 0.15").run()?.ok()?;
    let (first, last) = (run.stderr.lines().next().unwrap(), run.stderr.lines().last().unwrap());
    assert!(last.starts_with("         summary,"), "{last}");
    assert_eq!(first.split(',').count(), last.split(',').count());
    Ok(())
}

fn a_mistyped_workload_replaces_no_recording() -> Result {
    let dir = scratch_dir()?;
    std::fs::write(dir.path().join("perf.data"), "kept")?;
    for command in ["stat record no-such-program", "record no-such-program"] {
        perf_irq(command).dir(dir.path()).run()?.exits(127)?;
        assert_eq!(std::fs::read_to_string(dir.path().join("perf.data"))?, "kept");
    }
    Ok(())
}

fn a_tracepoint_at_a_contexts_edge_is_warned_of() -> Result {
    need::bpf()?;
    perf_irq("stat --softirq=TIMER -e irq:softirq_entry true")
        .run()?
        .ok()?
        .stderr_has("very edge")
        .map(drop)
}
