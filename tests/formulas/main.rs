//! Formulas, through `stat`. The language itself is tested beside its parser.

use perf_core::formula::{Environment, Formulas, VendorMetric};
use perf_irq_tests::{Result, Rows, checkout, load, need, perf_irq, run_tests, scratch_dir, tests};
use serde_json::Value;

const SWITCHES: &str = "
/* Software events, which every machine has. */
switches {
    events {
        CS = context-switches
        PF = page-faults
    }
    faults-plus-calls = PF + calls
    ns-per-call = time_ns / calls
    by-zero = calls / (CS - CS)
    print faults-plus-calls, ns-per-call, by-zero
}
";

fn close(value: &Value, expected: f64) -> bool {
    value.as_f64().is_some_and(|value| (value - expected).abs() < 1e-7)
}

fn a_set_is_evaluated_for_a_context() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    std::fs::write(dir.path().join("f"), format!("\u{feff}{}", SWITCHES.replace('\n', "\r\n")))?;
    let command = perf_irq("stat --softirq=NET_RX -f f -e formula-switches --format json");
    let report = command.dir(dir.path()).around(|| load::loopback(100))?.ok()?.json()?;
    let row = report.row("softirq", "NET_RX")?;
    let (calls, time) = (row.number(&["calls"])? as f64, row.number(&["time_ns"])? as f64);
    let faults = row.number(&["events", "page-faults", "value"])? as f64;
    assert!(close(&row["metrics"]["faults-plus-calls"], faults + calls), "{row}");
    assert!(close(&row["metrics"]["ns-per-call"], time / calls), "{row}");
    assert_eq!(row["metrics"].get("by-zero"), Some(&Value::Null));
    Ok(())
}

fn an_inline_metric_opens_its_events_and_shows_eight_decimals() -> Result {
    need::root()?;
    let command = perf_irq("stat --unbound --metric third=page-faults/page-faults/3 true");
    command.run()?.ok()?.stderr_has("0.33333333").map(drop)
}

fn cpi_is_undefined_exactly_when_a_count_is_missing() -> Result {
    need::root()?;
    let report =
        perf_irq("stat --unbound -e formula-all --format json true").run()?.ok()?.json()?;
    let row = &report.rows()?[0];
    let count = |event: &str| row["events"][event]["value"].as_f64();
    match count("cycles").zip(count("instructions")) {
        Some((cycles, instructions)) => {
            assert!(close(&row["metrics"]["cpi"], cycles / instructions))
        }
        None => assert_eq!(row["metrics"].get("cpi"), Some(&Value::Null), "{row}"),
    }
    Ok(())
}

fn a_mistake_is_placed_before_anything_runs() -> Result {
    let dir = scratch_dir()?;
    for (from, to, message) in [
        ("PF + calls", "PF + cals", "f:8:30: unknown name `cals`; did you mean `calls`?"),
        ("time_ns / calls", "1 / ns-per-call", "f:9:23: `ns-per-call` is defined in a cycle"),
        ("page-faults", "page-fauts", "f:6:14: can't use the event `page-fauts`"),
    ] {
        std::fs::write(dir.path().join("f"), SWITCHES.replace(from, to))?;
        let command = perf_irq("stat -f f -e formula-all touch ran").dir(dir.path());
        command.run()?.exits(2)?.stderr_has(message)?;
        assert!(!dir.path().join("ran").exists());
    }
    perf_irq("stat -f /dev/zero true").run()?.exits(2)?.stderr_has("1 MiB").map(drop)
}

fn the_manuals_example_loads() -> Result {
    let manual = std::fs::read_to_string(checkout().join("docs/formulas.md"))?;
    let example = manual.split("```").find_map(|block| block.strip_prefix("formula\n"));
    let mut formulas = perf_core::formula::Formulas::new();
    Ok(formulas.add_sets("docs/formulas.md", example.unwrap_or_default())?)
}

/// A machine with these metrics, and with any event.
struct Metrics(Vec<(String, VendorMetric)>);

impl Environment for Metrics {
    fn check_event(&self, event: &str) -> std::result::Result<(), perf_core::Message> {
        self.vendor_metric(event).map_or(Ok(()), |_| Err("it is a metric".into()))
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, metric)| metric.clone())
    }
}

fn every_skylake_metric_compiles() -> Result {
    let path = need::shared("data/perfmon/SKX/metrics/perf/skylakex_metrics_perf.json")?;
    let metrics: Vec<Value> = serde_json::from_slice(&std::fs::read(path)?)?;
    let (mut formulas, mut table) = (Formulas::new(), Vec::new());
    for metric in &metrics {
        let field = |key: &str| metric[key].as_str().unwrap_or_default();
        formulas.add_vendor_metric(field("MetricName"));
        let definition = VendorMetric::new(field("MetricExpr"), Some(field("ScaleUnit")));
        table.push((field("MetricName").to_owned(), definition));
    }
    let plan = formulas.plan(&[] as &[&str], &Metrics(table))?;
    assert_eq!(plan.outputs().len(), 39);
    assert!(plan.events()[0].contains("cha/UNC_CHA_TOR_INSERTS.IA_MISS,config1=0x12d40433/"));
    Ok(())
}

fn main() -> std::process::ExitCode {
    run_tests([tests![
        a_set_is_evaluated_for_a_context,
        an_inline_metric_opens_its_events_and_shows_eight_decimals,
        cpi_is_undefined_exactly_when_a_count_is_missing,
        a_mistake_is_placed_before_anything_runs,
        the_manuals_example_loads,
        every_skylake_metric_compiles,
    ]])
}
