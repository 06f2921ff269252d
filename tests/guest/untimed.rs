//! Interrupts that pass no tracepoint are counted, named and judged.

use std::thread::sleep;
use std::time::Duration;

use perf_irq_tests::{Cmd, Interrupts, Result, Rows, Run, Signal, Test, bail, ensure, perf_irq};
use serde_json::{Value, json};

use crate::machine::{ISOLATED_CPU, Variant, on_cpu};
use crate::measure::{Report, Row, noted, stat};
use crate::module::{Lab, command};
use crate::parallel::{ADDRESS, scrape};

pub fn tests() -> Vec<Test> {
    on![
        Variant::Nohz => [
            a_hundred_break_a_budget_of_sixty,
            they_leave_a_time_budget_unproven,
            the_proc_back_end_causes_no_interrupt,
            each_interval_has_its_own,
            every_output_names_them,
            the_exporter_counts_them_and_logs_a_blind_line_once,
            a_nested_line_counts_against_a_budget,
            a_handler_that_leaves_a_shared_line_and_returns_loses_nothing,
        ],
    ]
}

/// Runs a command on the isolated CPU's interrupts while that gets a hundred of PIW.
fn with_a_hundred(lab: &Lab, words: &str) -> Result<Run> {
    let command = perf_irq(words).arg("-C").arg(ISOLATED_CPU.to_string());
    command.around(|| lab.send_untraced(ISOLATED_CPU, 100)).map(noted)
}

fn a_hundred_break_a_budget_of_sixty() -> Result {
    let lab = Lab::load()?;
    for options in ["--hardirq=all", "", "--hardirq=PIW", "--hardirq=PI*", "--backend proc"] {
        let run = with_a_hundred(&lab, &format!("stat --budget calls=60 {options}"))?;
        run.exits(3)?.stderr_has("over budget: vector PIW: calls 100, above 60")?;
    }
    with_a_hundred(&lab, "stat --budget calls=100 --hardirq=PIW")?.ok()?;
    let unselected = with_a_hundred(&lab, "stat --budget calls=0 --hardirq=NMI")?.ok()?;
    ensure!(!unselected.stderr.contains("PIW"));
    Ok(())
}

fn they_leave_a_time_budget_unproven() -> Result {
    let run = with_a_hundred(&Lab::load()?, "stat --budget max=1h")?;
    run.exits(1)?.stderr_has("not proven: 100 PIW").map(drop)
}

fn the_proc_back_end_causes_no_interrupt() -> Result {
    let lab = Lab::load()?;
    let spin = || Cmd::new("sh").args(["-c", "while :; do :; done"]).spawn();
    let _busy = on_cpu(ISOLATED_CPU, spin)?;
    let taken = || -> Result<u64> {
        let lines = Interrupts::read()?.lines;
        Ok(lines.iter().filter_map(|line| line.counts.get(ISOLATED_CPU as usize)).sum())
    };
    // The kernel has work of its own for that CPU, above all after loading a module. Ours would
    // be in every attempt.
    let mut others = Vec::new();
    for _ in 0..10 {
        sleep(Duration::from_secs(1));
        let before = taken()?;
        with_a_hundred(&lab, "stat --backend proc --budget calls=60")?.exits(3)?;
        match taken()? - before - 100 {
            0 => return Ok(()),
            more => others.push(more),
        }
    }
    bail!("beside the hundred, the CPU took {others:?} interrupts")
}

fn each_interval_has_its_own() -> Result {
    let _lab = Lab::load()?;
    // PIW would be timed, as it is named. PIN has no function to probe.
    let stat = perf_irq("stat -n -A -I 100 --summary --format json --hardirq=PIN");
    let bursts = || {
        command(format!("pin {ISOLATED_CPU} 30"))?;
        sleep(Duration::from_secs(1));
        command("pin 1 12")
    };
    let reports = noted(stat.around(|| on_cpu(0, bursts))?).ok()?.json_lines()?;
    let on_each_cpu =
        |report: &Value| [0, 1, 2].map(|cpu| report["untimed"][cpu]["calls"].as_u64());
    let counts: Vec<_> = reports.iter().map(on_each_cpu).collect();
    let Some((summary, intervals)) = counts.split_last() else { bail!("no report") };
    let sums = [0, 1, 2].map(|cpu| intervals.iter().map(|counts| counts[cpu]).sum::<Option<u64>>());
    ensure!(sums == [0, 12, 30].map(Some) && *summary == sums, "{counts:?}");
    ensure!(intervals.iter().all(|counts| counts[1] == Some(0) || counts[2] == Some(0)));
    Ok(())
}

fn every_output_names_them() -> Result {
    const SENTENCE: &str = "untimed: 100 PIW";
    let lab = Lab::load()?;
    let run = |words| with_a_hundred(&lab, words)?.ok();
    let entry = json!([{"name": "PIW", "cpu": null, "calls": 100}]);
    run("stat record -n -I 100 -o /tmp/untimed.data")?;
    let diff = perf_irq("stat diff /tmp/untimed.data /tmp/untimed.data");
    noted(diff.run()?).ok()?.stderr_has(SENTENCE)?;
    run("stat record -n -o /tmp/untimed.data")?.stderr_has(SENTENCE)?;
    let replay = |words| perf_irq("stat report -i /tmp/untimed.data").words(words).run().map(noted);
    ensure!(replay("--format json")?.ok()?.json()?["untimed"] == entry);
    replay("--format csv")?.ok()?.stdout_has("\nuntimed,,,PIW,")?.stderr_has(SENTENCE)?;
    replay("-x,")?.ok()?.stderr_has(SENTENCE)?;
    replay("-j")?.ok()?.stderr_has(SENTENCE)?;
    replay("--budget calls=60")?.exits(3)?.stderr_has("vector PIW")?;

    run("trace -n")?.stdout_has(SENTENCE)?;
    run("trace -n --format csv")?.stderr_has(SENTENCE)?;
    let lines = run("trace -n --format json")?.json_lines()?;
    ensure!(lines.last().is_some_and(|summary| summary["untimed"] == entry));
    run("top -d 100")?.stdout_has("untimed: 100 PIW (100 on CPU 2)").map(drop)
}

fn the_exporter_counts_them_and_logs_a_blind_line_once() -> Result {
    let lab = Lab::load()?;
    let line = lab.add("untraced threaded=2 name=behind_a_bus")?;
    let mut server = perf_irq("serve --listen").arg(ADDRESS).spawn()?;
    server.wait_for("listening on")?;
    for total in [40, 80] {
        lab.send_untraced(ISOLATED_CPU, 40)?;
        line.fire(40)?;
        let page = scrape()?;
        let nested = format!(r#"irq="{}",name="behind_a_bus""#, line.irq);
        for labels in [r#"irq="",name="PIW""#, &nested] {
            ensure!(
                page.contains(&format!("perf_irq_untimed_total{{{labels}}} {total}\n")),
                "{page}"
            );
        }
    }
    server.signal(Signal::TERM)?;
    let log = noted(server.wait()?).ok()?.stderr;
    ensure!(log.matches(&format!("line {} fired", line.irq)).count() == 1);
    ensure!(log.matches(" PIW").count() == 1);
    Ok(())
}

fn a_nested_line_counts_against_a_budget() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("untraced threaded=2 name=behind_a_bus")?;
    for untimed_or_timed in ["", "--irq=behind_a_bus"] {
        let command = perf_irq("stat -n --budget calls=60").words(untimed_or_timed);
        let run = noted(command.around(|| action.fire(100))?).exits(3)?;
        run.stderr_has("behind_a_bus: calls 100, above 60")?;
    }
    Ok(())
}

fn a_handler_that_leaves_a_shared_line_and_returns_loses_nothing() -> Result {
    let lab = Lab::load()?;
    let (stays, leaves) = (lab.add("pci0 name=stays")?, lab.add("pci0 name=leaves")?);
    let report = stat("-n --hardirq=leaves", || {
        stays.fire(20)?;
        leaves.remove()?;
        stays.fire(50)?;
        lab.add("pci0 name=leaves")?;
        stays.fire(20)
    })?;
    ensure!(report.rows()?.iter().map(Row::calls).sum::<Result<u64>>()? == 40);
    ensure!(report.dropped()? == 0);
    Ok(())
}
