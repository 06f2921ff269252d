//! The exporter and contrib/, judged by Prometheus's and systemd's own programs.

use std::net::TcpListener;

use perf_irq_tests::{
    Cmd, Result, Running, Test, binary, checkout, load, need, scratch_dir, tests, wait_until,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::serve::{Exporter, get};

pub fn tests() -> Vec<Test> {
    tests![
        promtool_finds_nothing_wrong,
        a_query_returns_the_disks_calls,
        each_query_of_the_dashboard_has_an_answer,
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

/// A server on loopback that scrapes one exporter.
struct Prometheus {
    _running: Running,
    _dir: TempDir,
    address: String,
}

impl Prometheus {
    fn start(exporter: &Exporter) -> Result<Self> {
        let (prometheus, dir) = (need::tool("prometheus")?, scratch_dir()?);
        let job =
            format!("{{job_name: irq, static_configs: [{{targets: ['{}']}}]}}", exporter.address);
        let config = format!("global: {{scrape_interval: 1s}}\nscrape_configs: [{job}]\n");
        std::fs::write(dir.path().join("prometheus.yml"), config)?;
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let server =
            Cmd::new(prometheus).dir(dir.path()).arg(format!("--web.listen-address={address}"));
        let mut running =
            server.words("--config.file=prometheus.yml --storage.tsdb.path=data").spawn()?;
        running.wait_for("Server is ready")?;
        Ok(Self { _running: running, _dir: dir, address })
    }

    /// The first series of the answer, once there is one.
    fn query(&self, query: &str) -> Result<Value> {
        let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let mut found = Value::Null;
        wait_until(query, || {
            let answer: Value =
                get(&self.address, &format!("/api/v1/query?query={escaped}"))?.parse()?;
            assert_eq!(answer["status"], "success", "{answer}");
            found = answer["data"]["result"][0].clone();
            Ok(!found.is_null())
        })?;
        Ok(found)
    }
}

fn each_query_of_the_dashboard_has_an_answer() -> Result {
    let dashboard: Value = include_str!("../../contrib/perf-irq.grafana.json").parse()?;
    let exporter = Exporter::start("--by device")?;
    let prometheus = Prometheus::start(&exporter)?;
    let panels = dashboard["panels"].as_array().into_iter().flatten();
    let targets = panels.flat_map(|panel| panel["targets"].as_array()).flatten();
    let queries: Vec<_> = targets.filter_map(|target| target["expr"].as_str()).collect();
    assert!(queries.len() >= 10);
    for query in queries {
        let found = prometheus
            .query(&query.replace("$instance", ".*").replace("$__rate_interval", "1m"))?;
        assert!(
            found["value"][1].as_str().unwrap_or_default().parse::<f64>()? >= 0.0,
            "{query}: {found}"
        );
    }
    Ok(())
}

fn a_query_returns_the_disks_calls() -> Result {
    let (disk, exporter) = (load::Disk::find()?, Exporter::start("")?);
    disk.read(500)?;
    let found = Prometheus::start(&exporter)?
        .query(&format!(r#"perf_irq_calls_total{{irq="{}"}}"#, disk.irq()))?;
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
    let settings: Vec<_> = unit.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(settings.iter().filter(|line| line.ends_with(" CAP_SYSLOG")).count(), 2);
    // The first would drop that capability, and the second hide /proc/kallsyms.
    for setting in ["ProtectKernelLogs", "ProtectKernelTunables", "RestartPreventExitStatus"] {
        assert!(!settings.iter().any(|line| line.starts_with(setting)), "{setting}");
    }
    let run = Cmd::new(analyze).arg("verify").arg(path).run()?.ok()?;
    assert!(!run.stderr.contains("perf-irq.service"), "{run}");
    Ok(())
}
