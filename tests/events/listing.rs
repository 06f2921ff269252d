//! `perf-irq list events` and `list metrics`.

use perf_irq_tests::{Cmd, Context, Result, Test, ensure, need, perf_irq, tests};
use serde_json::Value;

use crate::fixture;

pub fn tests() -> Vec<Test> {
    tests![
        every_listed_event_parses,
        tracepoints_are_those_of_perf_list,
        patterns_find_names_kinds_and_groups,
    ]
}

fn names(command: Cmd, kind: &str) -> Result<Vec<String>> {
    let listing = command.words("--format json").run()?.ok()?.json()?;
    let name = |entry: &Value| entry["name"].as_str().map(str::to_owned).context("a name");
    listing[kind].as_array().context("a list")?.iter().map(name).collect()
}

fn every_listed_event_parses() -> Result {
    let listed = names(perf_irq("list events --root").arg(fixture("root")), "events")?;
    for name in ["LLC-load-misses", "uncore_imc/cas_count_read/", "power/energy-pkg/"] {
        ensure!(listed.iter().filter(|event| *event == name).count() == 1, "{name} in {listed:?}");
    }
    let all = listed.join(",").replace("=?", "=1");
    perf_irq("explain --root").arg(fixture("root")).arg("-e").arg(all).run()?.ok()?;
    Ok(())
}

fn tracepoints_are_those_of_perf_list() -> Result {
    need::root()?;
    need::tool("perf")?;
    let ours = names(perf_irq("list events tracepoint"), "events")?;
    let perfs = Cmd::new("perf").words("list --raw-dump tracepoint").run()?.ok()?.stdout;
    let in_irq = |name: &&str| name.starts_with("irq:") || name.starts_with("ftrace:");
    let mut perfs: Vec<&str> = perfs.split_whitespace().filter(in_irq).collect();
    perfs.sort_unstable();
    let ours: Vec<&str> = ours.iter().map(String::as_str).filter(in_irq).collect();
    ensure!(!ours.is_empty() && ours == perfs, "ours: {ours:?}\nperf's: {perfs:?}");
    Ok(())
}

fn patterns_find_names_kinds_and_groups() -> Result {
    let tree = need::shared("data/perfmon")?;
    let list = |words| {
        let skylake = perf_irq(words).words("--cpuid GenuineIntel-6-55-4 --event-dir").arg(&tree);
        skylake.arg("--root").arg(fixture("root"))
    };
    ensure!(names(list("list events vendor"), "events")?.len() == 470);
    ensure!(names(list("list events l1d.repl*"), "events")? == ["L1D.REPLACEMENT"]);
    ensure!(names(list("list metrics cpi"), "metrics")? == ["formula-cpi", "cpi"]);
    list("list metrics").run()?.ok()?.stdout_has("CPU operating frequency")?;
    perf_irq("list events --cpuid Other-1-1-1 --event-dir").arg(&tree).run()?.exits(2)?;
    Ok(())
}
