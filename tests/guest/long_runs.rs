//! Handlers, processes and cgroups come and go without end, and each keeps its own counts.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, process, thread};

use perf_irq_tests::{Context, Result, Rows, Signal, Test, ensure, load, perf_irq};
use serde_json::Value;

use crate::machine::{Guest, Setting, write};
use crate::measure::{Report, Row, noted, stat};
use crate::module::{Action, Lab, command};
use crate::parallel::{ADDRESS, scrape};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.x86 && !guest.forced && !guest.old && !guest.newest => [a_handler_under_2000_names_loses_no_call],
        guest.x86 && guest.old && !guest.forced => [
            the_exporter_has_the_live_name_after_many_others,
            the_exporter_follows_a_module_that_comes_and_goes,
            a_new_hotplug_callback_stops_no_counter,
        ],
        !guest.forced => [cgroups_that_are_gone_keep_their_rows],
    ]
}

/// Requests the action again under `count` names, 50 a second, and fires name N `1 + N % 3` times.
fn rename(action: &Action, count: u64) -> Result {
    for name in 0..count {
        action.remove()?;
        command(format!("add {} soft0 threaded=1 name=n{name}", action.id))?;
        action.fire(1 + name % 3)?;
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

fn calls_by<'a>(
    report: &'a Value,
    context: &str,
    key: impl Fn(&'a Value) -> &'a Value,
) -> Result<BTreeMap<String, u64>> {
    let mut calls = BTreeMap::new();
    for row in report.rows()?.iter().filter(|row| row["context"] == context) {
        *calls.entry(key(row).as_str().context("a row has no name")?.into()).or_default() +=
            row.calls()?;
    }
    Ok(calls)
}

fn a_handler_under_2000_names_loses_no_call() -> Result {
    const NAMES: u64 = 2001;
    let lab = Lab::load()?;
    let action = lab.add("soft0 threaded=1 name=n")?;
    let options = format!("stat --format json -n --irq={}", action.irq);
    let run =
        perf_irq(&options).timeout(Duration::from_secs(600)).around(|| rename(&action, NAMES))?;
    let report = noted(run).ok()?.json()?;
    let truth: BTreeMap<_, _> = (0..NAMES).map(|name| (format!("n{name}"), 1 + name % 3)).collect();
    let calls_of = |context| {
        let mut calls = calls_by(&report, context, |row| &row["name"])?;
        calls.remove("n");
        Result::<_>::Ok(calls)
    };
    ensure!(calls_of("hardirq")? == truth, "the rows differ; dropped: {}", report["dropped"]);
    // A thread that is still on its CPU serves the next interrupt without a new call.
    let threads = calls_of("thread")?;
    ensure!(threads.iter().all(|(name, calls)| Some(calls) <= truth.get(name)));
    ensure!(threads.len() as u64 > NAMES * 3 / 4, "only {} threads have a row", threads.len());
    ensure!(report.dropped()? == 0);
    Ok(())
}

fn the_exporter_has_the_live_name_after_many_others() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("soft0 threaded=1 name=n")?;
    let mut server = perf_irq("serve --listen").arg(ADDRESS).spawn()?;
    server.wait_for("listening on")?;
    crate::machine::on_cpu(1, || rename(&action, 200))?;
    let page = scrape()?;
    let value = |metric: &str, label: &str| {
        let line = page.lines().find(|line| line.starts_with(metric) && line.contains(label));
        line.and_then(|line| line.rsplit(' ').next())
    };
    ensure!(value("perf_irq_calls_total", "name=\"n199\"") == Some("2"), "{page}");
    ensure!(value("perf_irq_dropped_total", "table_full") == Some("0"), "{page}");
    server.signal(Signal::TERM)?;
    noted(server.wait()?).ok().map(drop)
}

/// The module is loaded after the exporter has given up its rights.
fn the_exporter_follows_a_module_that_comes_and_goes() -> Result {
    let words = "serve --irq=late* --softirq=TIMER --by callback --recent 1s --listen";
    let mut server = perf_irq(words).arg(ADDRESS).spawn()?;
    server.wait_for("listening on")?;
    ensure!(scrape()?.contains("perf_irq_selector_waiting{selector=\"late*\"} 1"));
    let lab = Lab::load()?;
    let action = lab.add("soft0 name=latecomer")?;
    action.fire(30)?;
    crate::module::run("lab_wheel_timer", 5)?;
    let page = scrape()?;
    let has = |metric: &str, end: &str| {
        page.lines().any(|it| it.starts_with(metric) && it.ends_with(end))
    };
    ensure!(has("perf_irq_calls_total", "name=\"latecomer\"} 30"), "{page}");
    ensure!(
        page.contains("function=\"lab_wheel_timer\"") && !page.contains("selector_waiting"),
        "{page}"
    );
    action.remove()?;
    perf_irq_tests::wait_until("its series to expire", || Ok(!scrape()?.contains("latecomer")))?;
    server.signal(Signal::TERM)?;
    noted(server.wait()?).ok().map(drop)
}

fn cgroups_that_are_gone_keep_their_rows() -> Result {
    let mut names = Vec::new();
    let report = stat("-n --softirq=NET_RX --by cgroup", || {
        for round in 0..20 {
            let dir = format!("/sys/fs/cgroup/brief{round}");
            fs::create_dir(&dir)?;
            let id = std::os::unix::fs::MetadataExt::ino(&fs::metadata(&dir)?);
            names.push([format!("/brief{round}"), format!("id:{id}")]);
            write(&format!("{dir}/cgroup.procs"), process::id())?;
            load::loopback(100)?;
            write("/sys/fs/cgroup/cgroup.procs", process::id())?;
            fs::remove_dir(&dir)?;
        }
        Ok(())
    })?;
    let calls = calls_by(&report, "softirq", |row| &row["victim"]["cgroup"])?;
    // A run that is put off to ksoftirqd hits that thread's cgroup.
    let put_off = report.number(&["total", "ksoftirqd_calls"])?;
    let mut missing = 0;
    for names in names {
        let rows: Vec<_> = names.iter().filter_map(|name| calls.get(name)).collect();
        ensure!(matches!(rows[..], [calls] if *calls <= 100), "{names:?} has {rows:?}");
        missing += 100 - rows[0];
    }
    ensure!(missing == put_off);
    Ok(())
}

/// Before 6.2, the boot CPU then looks as if it were going offline.
fn a_new_hotplug_callback_stops_no_counter() -> Result {
    let _quick = Setting::new("/sys/kernel/rcu_expedited", 1)?;
    let report = stat("-C 0 -e cs", || {
        (0..3).try_for_each(|_| {
            crate::machine::on_cpu(0, || Lab::load().and_then(|_| load::loopback(10)))
        })
    })?;
    ensure!(report.number(&["dropped", "failed_reads"])? == 0);
    ensure!(report.row("softirq", "NET_RX")?["events"]["cs"]["state"] == "counted");
    Ok(())
}
