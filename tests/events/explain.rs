//! `perf-irq explain`.

use perf_irq_tests::{Cmd, Context, Result, Test, ensure, need, perf_irq, tests};
use serde_json::{Value, json};

use crate::fixture;

pub fn tests() -> Vec<Test> {
    tests![
        agrees_with_what_perf_opened,
        a_mistake_exits_2_under_a_caret,
        text_shows_units_cpus_and_mixed_groups,
        intels_skylake_events_all_encode,
    ]
}

fn explain(events: &str) -> Cmd {
    perf_irq("explain --root").arg(fixture("root")).arg("-e").arg(events)
}

fn agrees_with_what_perf_opened() -> Result {
    for line in std::fs::read_to_string(fixture("perf-6.1.jsonl"))?.lines() {
        let case: Value = serde_json::from_str(line)?;
        let run = explain(case["event"].as_str().context("event")?).words("--format json").run()?;
        let Some(expected) = case["attrs"].as_array() else {
            run.exits(2)?.stderr_has("^")?;
            continue;
        };
        let opened = run.ok()?.json()?;
        ensure!(opened.as_array().map(Vec::len) == Some(expected.len()), "{line}: {opened}");
        for (index, theirs) in expected.iter().enumerate() {
            for (field, _) in perf_core::Attr::default().fields() {
                let (ours, theirs) =
                    (&opened[index][field], theirs.get(field).unwrap_or(&json!(0)).clone());
                ensure!(*ours == theirs || field == "exclude_guest", "{line}: {field} is {ours}");
            }
        }
    }
    Ok(())
}

fn a_mistake_exits_2_under_a_caret() -> Result {
    let run = explain("cs,cpu/event=0x3c,umsk=1/").run()?.exits(2)?;
    let run = run.stderr_has("did you mean 'umask'?")?;
    run.stderr_has("\n  cs,cpu/event=0x3c,umsk=1/\n                    ^^^^\n")?;
    perf_irq("explain").run()?.exits(2)?.stderr_has("-e")?;
    perf_irq("explain -e cs --root /nonexistent").run()?.exits(2)?;
    Ok(())
}

fn text_shows_units_cpus_and_mixed_groups() -> Result {
    let run = explain("{cycles:k,imc/cas_count_read/}").run()?.ok()?;
    let run = run.stdout_has("exclude_user exclude_hv")?.stdout_has("uncore_imc_1")?;
    run.stdout_has("cpus=0")?.stdout_has("unit=MiB")?.stderr_has("mixes the PMUs")?;
    Ok(())
}

/// The expected configs follow the layout of Intel's event-select register, not our sysfs reader.
fn intels_skylake_events_all_encode() -> Result {
    let tree = need::shared("data/perfmon")?;
    let table = std::fs::read_to_string(tree.join("SKX/events/skylakex_core.json"))?;
    let table: Value = serde_json::from_str(&table)?;
    let events = table["Events"].as_array().context("Events")?;
    let names: Vec<&str> = events.iter().filter_map(|event| event["EventName"].as_str()).collect();
    let run = explain(&names.join(",")).words("--format json --cpuid GenuineIntel-6-55-4");
    let opened = run.arg("--event-dir").arg(tree).run()?.ok()?.json()?;

    for (index, event) in events.iter().enumerate() {
        let field = |name: &str| -> Result<u64> {
            let first = event[name].as_str().and_then(|text| text.split(',').next());
            let text = first.context("a field")?.trim();
            Ok(text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16))?)
        };
        let code = match names[index] {
            "INST_RETIRED.ANY" => 0xc0,
            "CPU_CLK_UNHALTED.THREAD" | "CPU_CLK_UNHALTED.THREAD_ANY" => 0x3c,
            _ => field("EventCode")? | field("UMask")? << 8,
        };
        let flags = field("EdgeDetect")? << 18 | field("AnyThread")? << 21 | field("Invert")? << 23;
        let expected = json!([4, code | flags | field("CounterMask")? << 24, field("MSRValue")?]);
        let ours = json!(["type", "config", "config1"].map(|name| &opened[index][name]));
        ensure!(ours == expected, "{}: {ours}, not {expected}", names[index]);
    }
    Ok(())
}
