//! Threaded handlers are joined to their action, without the time that they were switched out.

use std::fs;
use std::time::Instant;

use perf_irq_tests::{Context, Result, Rows, Test, ensure, perf_irq};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_setaffinity};

use crate::machine::{Guest, beside, on_cpu};
use crate::measure::{Report, Row, noted, stat};
use crate::module::{Action, Lab, MARK, command};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [
            a_handler_and_its_thread_have_their_own_rows,
            a_thread_that_sleeps_makes_one_call_and_is_not_charged_meanwhile,
            a_call_in_several_slices_has_one_victim,
            selecting_the_handler_alone_points_to_the_thread,
        ],
        // Linux 7.3 refuses to set the affinity of a handler's thread.
        guest.x86 && !guest.newest => [a_thread_on_another_cpu_keeps_its_line],
    ]
}

fn a_handler_and_its_thread_have_their_own_rows() -> Result {
    let lab = Lab::load()?;
    let both = lab.add("pci0 threaded=1 marks=2 name=same")?;
    let thread_only = lab.add("pci1 threaded=2 marks=5 name=same")?;
    let report = stat(format!("--irq=same -e {MARK}"), || {
        both.fire(40)?;
        thread_only.fire(30)
    })?;

    let (handler, thread) = (report.of("hardirq", &both)?, report.of("thread", &both)?);
    ensure!(handler.calls()? == 40);
    if Guest::this().forced {
        // The handler has a thread too, and the two threads share a row.
        ensure!((handler.count(MARK)?, thread.count(MARK)?) == (0, 160));
    } else {
        ensure!((handler.count(MARK)?, thread.count(MARK)?) == (80, 80));
        ensure!(handler["handled"] == 40);
    }
    ensure!(thread.calls()? == 40);
    let (stub, thread) = (report.of("hardirq", &thread_only)?, report.of("thread", &thread_only)?);
    ensure!((stub.calls()?, stub.count(MARK)?) == (30, 0));
    ensure!((thread.calls()?, thread.count(MARK)?) == (30, 150));
    ensure!(report.dropped()? == 0);
    Ok(())
}

fn a_thread_that_sleeps_makes_one_call_and_is_not_charged_meanwhile() -> Result {
    const CALLS: u64 = 10;
    const ASLEEP_NS: u64 = CALLS * 4_000_000;
    let lab = Lab::load()?;
    let action = lab.add("pci0 threaded=2 marks=3 nap_us=2000 block_us=2000")?;
    let mut wall_ns = 0;
    let report = stat(format!("--irq-thread=lab0 -e {MARK}"), || {
        let start = Instant::now();
        beside(Guest::this().target_cpu(), || command("mark 10"), || action.fire(CALLS))?;
        wall_ns = start.elapsed().as_nanos() as u64;
        Ok(())
    })?;
    let row = report.of("thread", &action)?;
    ensure!(row.calls()? == CALLS);
    ensure!(row.count(MARK)? == CALLS * 3);
    ensure!(row.number(&["time_ns"])? <= wall_ns - ASLEEP_NS);
    Ok(())
}

/// Each of the thread's naps ends while another task may have the CPU.
fn a_call_in_several_slices_has_one_victim() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 threaded=2 marks=3 thread=200000 nap_us=2000 block_us=2000")?;
    let report =
        stat(format!("--irq-thread=lab0 --by victim -e {MARK}"), || action.fire_at_self(10))?;
    let rows = report.rows_of("thread", &action)?;
    for row in &rows {
        let (calls, time, max) =
            (row.calls()?, row.number(&["time_ns"])?, row.number(&["max_ns"])?);
        ensure!(row.count(MARK)? == 3 * calls && time / calls <= max && max <= time);
    }
    ensure!(rows.into_iter().map(Row::calls).sum::<Result<u64>>()? == 10);
    Ok(())
}

fn selecting_the_handler_alone_points_to_the_thread() -> Result {
    let lab = Lab::load()?;
    let action = lab.add(if Guest::this().forced { "pci0" } else { "pci0 threaded=1" })?;
    let run = noted(perf_irq("stat -n --hardirq=lab0").around(|| action.fire(5))?).ok()?;
    let mentions = run.stderr.split(|c: char| !c.is_alphanumeric() && c != '-');
    ensure!(mentions.into_iter().any(|word| word == "--irq"));
    Ok(())
}

fn a_thread_on_another_cpu_keeps_its_line() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 threaded=2 marks=1")?;
    // The thread follows the line's affinity when it next wakes, so let that happen first.
    action.fire(2)?;
    let mut elsewhere = CpuSet::new();
    elsewhere.set(2);
    sched_setaffinity(Some(thread_of(&action)?), &elsewhere)?;

    let report = stat(format!("-A --irq=lab0 -e {MARK}"), || on_cpu(0, || action.fire(50)))?;
    for (context, cpu, marks) in [("hardirq", 1, 0), ("thread", 2, 50)] {
        let mut rows = report.rows_of(context, &action)?;
        rows.retain(|row| row["calls"] != 0);
        ensure!(rows.len() == 1);
        ensure!(rows[0]["cpu"] == cpu);
        ensure!((rows[0].calls()?, rows[0].count(MARK)?) == (50, marks));
    }
    Ok(())
}

fn thread_of(action: &Action) -> Result<Pid> {
    let comm = format!("irq/{}-{}\n", action.irq, action.name);
    let is_ours =
        |pid: &i32| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|c| c == comm);
    let mut pids =
        fs::read_dir("/proc")?.filter_map(|e| e.ok()?.file_name().to_str()?.parse().ok());
    pids.find(is_ours).and_then(Pid::from_raw).context("the action has no thread")
}
