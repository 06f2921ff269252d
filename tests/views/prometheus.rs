//! The exporter and contrib/, judged by Prometheus's and systemd's own programs.

use std::net::TcpListener;

use perf_irq_tests::{
    Cmd, Result, Test, binary, checkout, load, need, scratch_dir, tests, wait_until,
};
use serde_json::Value;

use crate::serve::{Exporter, get};

pub fn tests() -> Vec<Test> {
    tests![
        promtool_finds_nothing_wrong,
        a_query_returns_the_disks_calls,
        the_example_alerts_fire_when_they_should,
        systemd_accepts_the_unit,
    ]
}

fn promtool_finds_nothing_wrong() -> Result {
    let promtool = need::tool("promtool")?;
    let exporter = Exporter::start("--per-cpu --latency -e cs,cycles,cpu-clock")?;
    load::loopback(100)?;
    let mut check = Cmd::new(promtool).words("check metrics").spawn()?;
    check.write(exporter.metrics()?)?;
    let run = check.wait()?.ok()?;
    assert_eq!(run.stdout + &run.stderr, "");
    Ok(())
}

fn a_query_returns_the_disks_calls() -> Result {
    let (prometheus, disk) = (need::tool("prometheus")?, load::Disk::find()?);
    let (exporter, dir) = (Exporter::start("")?, scratch_dir()?);
    disk.read(500)?;
    let job = format!("{{job_name: irq, static_configs: [{{targets: ['{}']}}]}}", exporter.address);
    let config = format!("global: {{scrape_interval: 1s}}\nscrape_configs: [{job}]\n");
    std::fs::write(dir.path().join("prometheus.yml"), config)?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let server =
        Cmd::new(prometheus).dir(dir.path()).arg(format!("--web.listen-address={address}"));
    let mut server =
        server.words("--config.file=prometheus.yml --storage.tsdb.path=data").spawn()?;
    server.wait_for("Server is ready")?;

    let query = format!("/api/v1/query?query=perf_irq_calls_total%7Birq=%22{}%22%7D", disk.irq());
    let mut found = Value::Null;
    wait_until("a sample of the disk's line", || {
        found =
            serde_json::from_str::<Value>(&get(&address, &query)?)?["data"]["result"][0].clone();
        Ok(!found.is_null())
    })?;
    assert_eq!(found["metric"]["name"], disk.handler());
    // Under other load, one interrupt may complete several reads.
    assert!(found["value"][1].as_str().unwrap_or_default().parse::<u64>()? >= 400, "{found}");
    Ok(())
}

fn the_example_alerts_fire_when_they_should() -> Result {
    let promtool = Cmd::new(need::tool("promtool")?).words("test rules");
    promtool.arg(checkout().join("tests/views/alerts.yml")).run()?.ok().map(drop)
}

fn systemd_accepts_the_unit() -> Result {
    let (analyze, dir) = (need::tool("systemd-analyze")?, scratch_dir()?);
    let unit = std::fs::read_to_string(checkout().join("contrib/perf-irq.service"))?;
    let path = dir.path().join("perf-irq.service");
    let start = format!("ExecStart={}", binary().display());
    std::fs::write(&path, unit.replace("ExecStart=perf-irq", &start))?;
    let run = Cmd::new(analyze).arg("verify").arg(path).run()?.ok()?;
    assert!(!run.stderr.contains("perf-irq.service"), "{run}");
    Ok(())
}
