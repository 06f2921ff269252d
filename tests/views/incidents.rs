//! What ran around a slow call, the recent maximum, and times of day.

use std::fs;
use std::time::SystemTime;

use perf_irq_tests::{
    Context, Result, Rows, Signal, Test, load, need, perf_irq, tests, wait_until,
};
use serde_json::Value;

use crate::serve::{Exporter, sum};

pub fn tests() -> Vec<Test> {
    tests![
        a_slow_call_comes_with_its_neighbours,
        a_storm_keeps_within_the_bounds_and_survives_kill_9,
        two_scrapers_see_the_same_recent_maximum,
        reports_and_calls_have_the_time_of_day,
    ]
}

fn a_slow_call_comes_with_its_neighbours() -> Result {
    need::bpf()?;
    let trace = |format| {
        let command = perf_irq("trace -n --softirq=NET_RX --worst 1 --around 50ms --format");
        command.arg(format).around(|| load::loopback(200))?.ok()
    };
    let (json, file) = (trace("json")?, tempfile::NamedTempFile::new()?);
    let incident = &json.json_lines()?[0];
    fs::write(&file, &json.stdout)?;
    let stored =
        |format| perf_irq("trace --format").arg(format).arg("-i").arg(file.path()).run()?.ok();
    assert_eq!(&stored("json")?.json()?, incident);
    stored("text")?.stdout_has("softirq:NET_RX took")?.stdout_has(">")?;
    stored("html")?.stdout_has("What ran around them")?;
    let calls = incident["calls"].as_array().context("no calls")?;
    assert!(calls.len() > 1 && calls.contains(&incident["call"]), "{incident}");
    let span = incident.number(&["start_ns"])?..=incident.number(&["end_ns"])?;
    for call in calls {
        assert!(
            span.contains(&call.number(&["start_ns"])?)
                || span.contains(&call.number(&["end_ns"])?)
        );
    }
    assert!(trace("text")?.stdout.matches("NET_RX").count() > 1);
    perf_irq("trace --around 5ms true").run()?.exits(2)?.stderr_has("--slower-than").map(drop)
}

fn a_storm_keeps_within_the_bounds_and_survives_kill_9() -> Result {
    let scratch = tempfile::tempdir()?;
    let dir = scratch.path().join("incidents");
    let bounds =
        "--slower-than 1ns --incident-spacing 100ms --max-incidents 3 --max-incident-mib 1";
    let start = SystemTime::now();
    let options =
        format!("--softirq=NET_RX {bounds} --on-breach env --incidents {}", dir.display());
    let mut exporter = Exporter::start(&options)?;
    let written = || {
        Ok::<_, anyhow::Error>(sum(
            &exporter.metrics()?,
            r#"perf_irq_incidents_total{outcome="written""#,
        ))
    };
    wait_until("six incidents", || load::loopback(2000).and_then(|()| Ok(written()? >= 6.0)))?;
    assert!(written()? <= 1.0 + start.elapsed()?.as_secs_f64() * 10.0);
    exporter.running.wait_for(&format!("PERF_IRQ_INCIDENT={}/incident-", dir.display()))?;
    exporter.running.signal(Signal::KILL)?;
    exporter.running.wait()?;

    let mut sizes = Vec::new();
    for file in
        fs::read_dir(&dir)?.flatten().filter(|it| it.path().extension() == Some("json".as_ref()))
    {
        let text = fs::read_to_string(file.path())?;
        assert_eq!(text.parse::<Value>()?["call"]["name"], "NET_RX");
        sizes.push(text.len());
    }
    assert!((1..=3).contains(&sizes.len()) && sizes.iter().sum::<usize>() <= 1 << 20, "{sizes:?}");
    let shown = perf_irq("trace --format json -i").arg(&dir).run()?.ok()?.json_lines()?;
    assert_eq!(shown.len(), sizes.len());
    Ok(())
}

fn two_scrapers_see_the_same_recent_maximum() -> Result {
    let exporter = Exporter::start("--softirq=NET_RX")?;
    load::loopback(5000)?;
    let max = || Ok::<_, anyhow::Error>(sum(&exporter.metrics()?, "perf_irq_recent_max_seconds{"));
    // A scrape raises NET_RX itself, so the maximum may grow. Reading it must not reset it.
    let maxima = (0..5).map(|_| max()).collect::<Result<Vec<_>>>()?;
    assert!(maxima[0] > 0.0 && maxima.is_sorted(), "{maxima:?}");
    Ok(())
}

fn reports_and_calls_have_the_time_of_day() -> Result {
    need::bpf()?;
    for command in ["stat -n", "trace -n --softirq=NET_RX", "noise -C 0 --worst 1", "late"] {
        let before = SystemTime::now();
        let run = perf_irq(command).words("--format json").around(|| load::loopback(20))?.ok()?;
        let span = before..SystemTime::now();
        for line in run.json_lines()? {
            let time = line["started_at"].as_str().or(line["at"].as_str());
            assert!(span.contains(&humantime::parse_rfc3339(time.context("no time")?)?), "{line}");
        }
    }
    Ok(())
}
