//! The machine changes during a run, and counts stay with the right handler.

use std::collections::BTreeMap;
use std::time::Duration;

use perf_irq_tests::{Context, Interrupts, Result, Rows, Test, ensure, load, perf_irq, wait_until};
use serde_json::Value;

use crate::machine::{Guest, Setting, on_cpu};
use crate::measure::{Report, Row, noted, report, stat};
use crate::module::{Action, Lab, MARK};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [a_reused_line_starts_a_new_row, a_selected_name_is_followed_across_a_reload],
        guest.x86 => [
            a_cpu_that_is_offline_at_the_start_leaves_a_gap,
            counts_follow_a_change_of_affinity,
            events_resume_on_a_cpu_that_came_back,
        ],
        // The longest test by far, so on two guests that have little in common.
        (guest.rt && !guest.oldest && !guest.newest) || (guest.x86 && guest.old && !guest.forced) => [fifty_rounds_of_hotplug_and_reload],
    ]
}

/// The calls of the rows that `keep` picks, by name.
fn calls_by_name(report: &Value, keep: impl Fn(&Value) -> bool) -> Result<BTreeMap<String, u64>> {
    let mut calls = BTreeMap::new();
    for row in report.rows()?.iter().filter(|row| row["calls"] != 0 && keep(row)) {
        *calls.entry(row["name"].as_str().context("no name")?.into()).or_default() +=
            row.calls()?;
    }
    Ok(calls)
}

fn calls_by_cpu(report: &Value, action: &Action) -> Result<Vec<(u64, u64)>> {
    let rows = report.rows_of("hardirq", action)?.into_iter().filter(|row| row["calls"] != 0);
    let pairs = rows.map(|row| Ok((row.number(&["cpu"])?, row.calls()?)));
    Ok(pairs.collect::<Result<BTreeMap<_, _>>>()?.into_iter().collect())
}

/// The kernel is likely to put the new action, and the module its name, where the old ones were.
fn a_reused_line_starts_a_new_row() -> Result {
    let lab = Lab::load()?;
    let first = lab.add("pci0 threaded=1 name=first")?;
    let report = stat(format!("-n --irq={}", first.irq), || {
        first.fire(10)?;
        first.remove()?;
        crate::module::command(format!("add {} pci0 threaded=1 name=other", first.id))?;
        first.fire(25)
    })?;
    let expected = BTreeMap::from([("first".into(), 10), ("other".into(), 25)]);
    ensure!(calls_by_name(&report, |row| row["context"] == "hardirq")? == expected);
    if !Guest::this().forced {
        ensure!(calls_by_name(&report, |row| row["context"] == "thread")? == expected);
    }
    Ok(())
}

fn a_selected_name_is_followed_across_a_reload() -> Result {
    let lab = Lab::load()?;
    let wanted = lab.add("pci0 name=wanted")?;
    let mut expected = 0;
    let report = stat("-n --hardirq=wanted", || {
        wanted.fire(10)?;
        drop(lab);
        let lab = Lab::load()?;
        lab.add("pci0 name=stranger")?.fire(7)?;
        let back = lab.add("pci1 name=wanted")?;
        back.fire(20)?;
        expected = 10 + back.truth()?.calls;
        Ok(())
    })?;
    ensure!(calls_by_name(&report, |_| true)? == BTreeMap::from([("wanted".into(), expected)]));
    Ok(())
}

fn a_cpu_that_is_offline_at_the_start_leaves_a_gap() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 marks=2")?;
    action.send_to(2)?;
    let _offline = Setting::offline(1)?;
    let report = stat(format!("-A --hardirq=lab0 -e {MARK}"), || action.fire(40))?;
    ensure!(calls_by_cpu(&report, &action)? == [(2, 40)]);
    ensure!(report.rows()?.iter().map(|row| row.count(MARK)).sum::<Result<u64>>()? == 80);

    let listing = noted(perf_irq("list irqs --format json").run()?).ok()?.json()?;
    ensure!(listing["cpus"] == serde_json::json!([0, 2]));
    noted(perf_irq("stat -n -C 1 true").run()?).exits(2).map(drop)
}

fn counts_follow_a_change_of_affinity() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0")?;
    let before = Interrupts::read()?.line("lab0")?.counts.clone();
    let report = stat("-n -A --hardirq=lab0", || {
        action.fire(30)?;
        action.send_to(2)?;
        action.fire(50)
    })?;
    let after = Interrupts::read()?.line("lab0")?.counts.clone();
    let (old, new) = (after[1] - before[1], after[2] - before[2]);
    ensure!(old >= 30 && new >= 50);
    ensure!(calls_by_cpu(&report, &action)? == [(1, old), (2, new)]);
    Ok(())
}

fn events_resume_on_a_cpu_that_came_back() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("soft0 no_thread=1 marks=4")?;
    let offline = Setting::offline(1)?;
    let mut running = perf_irq("stat --format json -I 200 --hardirq=lab0 -e").arg(MARK).spawn()?;
    running.wait_for("elapsed_ns")?;
    drop(offline);

    // Once for a CPU that was offline at the start, and once for one that went during the run.
    for _ in 0..2 {
        let seen = running.stdout().lines().count();
        wait_until("events to be counted again", || {
            on_cpu(1, || action.fire(10))?;
            let output = running.stdout();
            let mut resumed = false;
            for line in output.split_inclusive('\n').skip(seen + 1).filter(|l| l.ends_with('\n')) {
                resumed |= has_true_count(line.parse::<Value>()?.of("hardirq", &action)?)?;
            }
            Ok(resumed)
        })
        .with_context(|| format!("{:?}, {}", running.stdout().lines().last(), running.stderr()))?;
        drop(Setting::offline(1)?);
    }
    Ok(())
}

/// Whether an interval has calls with their events counted. It fails on a count that is untrue.
fn has_true_count(row: &Value) -> Result<bool> {
    if row["events"][MARK]["state"] != "counted" {
        return Ok(false);
    }
    // One call at each end of the interval may be cut in two.
    ensure!(row.count(MARK)?.abs_diff(row.calls()? * 4) <= 8, "a false count: {row}");
    Ok(row.calls()? >= 10)
}

fn fifty_rounds_of_hotplug_and_reload() -> Result {
    let _faster_hotplug = Setting::new("/sys/kernel/rcu_expedited", 1)?;
    let mut truth = BTreeMap::new();
    let stat = perf_irq("stat --format json -e cs").timeout(Duration::from_secs(600));
    let report = report(stat, || {
        for round in 0..50 {
            let lab = Lab::load()?;
            // The two names swap lines, and so addresses, from round to round.
            let add = |line, name| lab.add(format!("pci{} no_thread=1 {name}{round}", line % 2));
            let fired = add(round, "threaded=1 tasklet=100 name=fired")?;
            let timed = add(round + 1, "name=timed")?;
            timed.every(Duration::from_millis(5))?;
            fired.fire(round + 1)?;
            let offline = Setting::offline(1 + round as u32 % 2)?;
            fired.fire(3)?;
            load::loopback(5)?;
            drop(offline);
            fired.fire(3)?;
            timed.every(Duration::ZERO)?;
            timed.fire(1)?;
            for action in [fired, timed] {
                truth.insert(action.name.clone(), action.truth()?.calls);
            }
        }
        Ok(())
    })?;
    let on_lab_lines =
        |row: &Value| row["context"] == "hardirq" && (row["irq"] == 10 || row["irq"] == 11);
    let seen = calls_by_name(&report, on_lab_lines)?;
    let names = truth.keys().chain(seen.keys());
    let wrong: Vec<_> =
        names.map(|n| (n, truth.get(n), seen.get(n))).filter(|(_, a, b)| a != b).collect();
    ensure!(wrong.is_empty(), "name, truth, seen: {wrong:?}; dropped: {}", report["dropped"]);
    Ok(())
}
