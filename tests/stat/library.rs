//! The library's `Display` and `Serialize` give what the command prints.

use std::path::Path;
use std::time::Duration;

use perf_irq::analysis::{Budget, Limit};
use perf_irq::runs::{Comparison, Report, Run};
use perf_irq::{Session, Snapshot, profile};
use perf_irq_tests::{Context, Result, Test, need, perf_irq, scratch_dir, tests};
use serde_json::{Value, json};

pub fn tests() -> Vec<Test> {
    tests![
        a_snapshot_and_its_report_print_as_stat_does,
        a_comparison_of_runs_prints_as_diff_does,
        a_comparison_of_profiles_prints_as_diff_does,
        a_verdict_prints_as_a_budget_does,
        a_single_call_has_the_keys_that_trace_gives_it,
    ]
}

fn snapshot(calls: u64) -> Result<Snapshot> {
    let row = json!({"context": "softirq", "name": "NET_RX", "calls": calls, "time_ns": calls * 900,
        "raw_time_ns": calls * 1000, "max_ns": 5000, "raw_max_ns": 5100,
        "victim": {"pid": 7, "comm": "redis"}, "events": [{"state": "counted", "value": 3}]});
    let snapshot = json!({"elapsed_ns": 1_000_000_000, "cpus": [0], "events": [{"name": "cs"}],
        "rows": [row], "untimed": [{"name": "NMI", "calls": 2}], "dropped": {"unpaired": 1}});
    Ok(serde_json::from_value(snapshot)?)
}

/// The command's text and its JSON.
fn printed(command: &str, files: &[&Path]) -> Result<(String, Value)> {
    let json = perf_irq(command).args(files).words("--format json").run()?.ok()?.json()?;
    Ok((perf_irq(command).args(files).run()?.ok()?.stdout, json))
}

fn a_snapshot_and_its_report_print_as_stat_does() -> Result {
    let (dir, snapshot) = (scratch_dir()?, snapshot(100)?);
    let path = dir.path().join("run.data");
    Run::new([snapshot.clone()]).store(&path)?;
    let (text, json) = printed("stat report -o - -i", &[&path])?;
    assert_eq!(json["rows"][0]["victim"]["comm"], "redis");
    assert_eq!((format!("{snapshot}\n"), json!(snapshot)), (text.clone(), json.clone()));

    let run = Run::load(&path)?;
    let report = Report::new(run.setup(), &run.repeats(), &[])?;
    assert_eq!((format!("{report}\n"), json!(report)), (text, json));
    Ok(())
}

fn a_comparison_of_runs_prints_as_diff_does() -> Result {
    let dir = scratch_dir()?;
    let [a, b] = ["a", "b"].map(|name| dir.path().join(name));
    Run::new([snapshot(100)?]).store(&a)?;
    Run::new([snapshot(150)?]).store(&b)?;
    let comparison = Comparison::new(&Run::load(&a)?, &Run::load(&b)?)?;
    assert_eq!(json!(comparison)["rows"][0]["measures"][0]["change"], 0.5);
    assert_eq!((format!("{comparison}\n"), json!(comparison)), printed("diff", &[&a, &b])?);
    Ok(())
}

fn a_comparison_of_profiles_prints_as_diff_does() -> Result {
    need::root()?;
    let dir = scratch_dir()?;
    let path = dir.path().join("perf.data");
    let record = perf_irq("record --unbound -e page-faults -c 1 -o").arg(&path);
    record.words("-- true").run()?.ok()?;
    let keys = [profile::Key::Dso, profile::Key::Symbol];
    let profile = profile::Profile::read(&path, &Default::default())?;
    let comparison = profile::Comparison::new(&profile, &profile, &keys)?;
    let (text, json) = printed("diff", &[&path, &path])?;
    // Floats are compared as text, since parsing may round them.
    assert_eq!(serde_json::from_str::<Value>(&serde_json::to_string(&comparison)?)?, json);
    assert_eq!(format!("{comparison}\n"), text);
    Ok(())
}

fn a_verdict_prints_as_a_budget_does() -> Result {
    let (dir, snapshot) = (scratch_dir()?, snapshot(100)?);
    let path = dir.path().join("run.data");
    Run::new([snapshot.clone()]).store(&path)?;
    for (calls, start) in [(10, "over budget: softirq NET_RX"), (200, "the budget is not proven")] {
        let verdict = Budget::new().limit(Limit::Calls(calls)).judge(&snapshot)?;
        let run = perf_irq(&format!("stat report --budget calls={calls} -i")).arg(&path).run()?;
        assert!(verdict.to_string().starts_with(start), "{verdict}");
        assert!(run.stderr.ends_with(&format!(": {verdict}\n")), "{verdict}: {run}");
        assert_eq!(json!(verdict)["passed"], false);
    }
    Ok(())
}

fn a_single_call_has_the_keys_that_trace_gives_it() -> Result {
    need::bpf()?;
    let mut session = Session::builder().events("cs").trace(Duration::ZERO).start()?;
    let run = perf_irq("trace -e cs --format json --duration 100ms").run()?.ok()?;
    let printed: Value = serde_json::from_str(run.stdout.lines().next().context("no line")?)?;
    let call = json!(session.invocations()?.first().context("no call")?);
    let keys = |value: &Value| Some(Vec::from_iter(value.as_object()?.keys().cloned()));
    assert_eq!([&call["type"], &printed["type"]], ["invocation"; 2]);
    assert_eq!(keys(&call), keys(&printed));
    assert_eq!(keys(&call["events"]), Some(vec!["cs".into()]));
    Ok(())
}
