//! A context that interrupts another is taken out of it. The module's marks make that exact.

use std::time::Duration;

use perf_irq_tests::{Result, Rows, Test, ensure, load};

use crate::machine::{Guest, on_cpu, together};
use crate::measure::{Report, Row, stat};
use crate::module::{Lab, MARK, command};
use crate::raw;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [
            a_nested_handler_is_taken_out_of_its_parent,
            a_hardirq_is_taken_out_of_a_tasklet,
            a_tasklet_is_taken_out_of_the_thread_that_runs_it,
            a_flood_of_hardirqs_in_softirqs_adds_up,
        ],
        guest.rt => [a_preempted_softirq_is_not_charged_for_the_other_task],
    ]
}

fn a_nested_handler_is_taken_out_of_its_parent() -> Result {
    let lab = Lab::load()?;
    let child = lab.add("soft0 no_thread=1 marks=7 name=child")?;
    let parent = lab.add(format!("pci0 no_thread=1 marks=2 nest={} name=parent", child.id))?;

    let both = stat(format!("--hardirq=parent,child -e {MARK}"), || parent.fire(100))?;
    ensure!(both.of("hardirq", &parent)?.count(MARK)? == 200);
    ensure!(both.of("hardirq", &child)?.count(MARK)? == 700);
    ensure!(both.of("hardirq", &child)?.calls()? == 100);

    let alone = stat(format!("--hardirq=parent -e {MARK}"), || parent.fire(100))?;
    ensure!(alone.rows()?.len() == 1);
    ensure!(alone.of("hardirq", &parent)?.count(MARK)? == 200);
    Ok(())
}

fn a_hardirq_is_taken_out_of_a_tasklet() -> Result {
    let lab = Lab::load()?;
    let inner = lab.add("pci1 no_thread=1 marks=7")?;
    let outer = lab.add(format!("pci0 no_thread=1 marks=2 tasklet=20000 inner={}", inner.id))?;
    let report = stat(format!("--softirq=TASKLET -e {MARK}"), || outer.fire(100))?;
    ensure!(report.row("softirq", "TASKLET")?.count(MARK)? == 200);
    ensure!(report.row("softirq", "TASKLET")?.calls()? == 100);
    Ok(())
}

/// Where handlers are forced into threads, the tasklet runs at the end of that thread.
fn a_tasklet_is_taken_out_of_the_thread_that_runs_it() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 marks=3 tasklet=1000")?;
    let report = stat(format!("--irq=lab0 -e {MARK}"), || action.fire(100))?;
    let context = if Guest::this().forced { "thread" } else { "hardirq" };
    ensure!(report.of(context, &action)?.count(MARK)? == 300);
    ensure!(report.of(context, &action)?.calls()? == 100);
    Ok(())
}

fn a_flood_of_hardirqs_in_softirqs_adds_up() -> Result {
    let guest = Guest::this();
    let lab = Lab::load()?;
    let flood = lab.add("pci1 no_thread=1 marks=5")?;
    let action = lab.add("pci0 no_thread=1 marks=1 tasklet=20000")?;
    let (flood_before, before) = (flood.truth()?, action.truth()?);
    let cpu = guest.target_cpu();
    let report = stat(format!("-C {cpu} -e {MARK}"), || {
        // On arm64, a prime period walks the interrupt through every part of the probe.
        on_cpu(0, || flood.every(Duration::from_micros(if guest.x86 { 400 } else { 23 })))?;
        on_cpu(cpu, || {
            load::loopback(500)?;
            action.fire(500)
        })?;
        flood.every(Duration::ZERO)?;
        flood.fire(1)
    })?;

    let floods = flood.truth()?.calls - flood_before.calls;
    let tasklets = action.truth()?.tasklet_runs - before.tasklet_runs;
    ensure!(report.of("hardirq", &flood)?.calls()? == floods);
    ensure!(report.of("hardirq", &flood)?.count(MARK)? == floods * 5);
    ensure!(report.row("softirq", "NET_RX")?.count(MARK)? == 0);
    // A run that had to be given up must be owned up to.
    let (tasklet, dropped) = (report.row("softirq", "TASKLET")?, report.dropped()?);
    ensure!((tasklets.saturating_sub(dropped)..=tasklets).contains(&tasklet.count(MARK)?));
    // Where programs can be preempted, the kernel skips some, and each skip leaves its pair unpaired.
    let skipped = report.number(&["dropped", "skipped"])?;
    ensure!(dropped <= 5 + if guest.preempts_programs() { 2 * skipped } else { 0 });

    // A negative difference would wrap, and a doubled one would not fit in the time that passed.
    let times = report.rows()?.iter().map(|row| row.number(&["raw_time_ns"]).map(u128::from));
    ensure!(times.sum::<Result<u128>>()? <= report.number(&["elapsed_ns"])?.into());
    let marks = report.rows()?.iter().map(|row| row.count(MARK)).sum::<Result<u64>>()?;
    let handlers = action.truth()?.calls - before.calls;
    ensure!(marks == floods * 5 + handlers + tasklet.count(MARK)?);
    Ok(())
}

fn a_preempted_softirq_is_not_charged_for_the_other_task() -> Result {
    const CALLS: u64 = 20;
    const RIVAL: Duration = Duration::from_millis(10);
    let lab = Lab::load()?;
    let action = lab.add("pci0 marks=2 tasklet=20000")?;
    action.set("wake=1")?;
    let (ready, is_ready) = std::sync::mpsc::channel();
    let id = action.id;
    let rival = move || {
        raw::outrank_interrupt_threads()?;
        // From here on the tasklet can't run on this CPU until the rival waits for it.
        ready.send(())?;
        for _ in 0..CALLS {
            command(format!("await {id} 100"))?;
            let start = std::time::Instant::now();
            while start.elapsed() < RIVAL {}
        }
        Ok(())
    };
    let report = stat(format!("--softirq=TASKLET --irq=lab0 -e {MARK}"), || {
        let action = &action;
        let fire = move || is_ready.recv().map(|()| action.fire(CALLS))?;
        together(|| on_cpu(1, rival), || on_cpu(0, fire))
    })?;

    let preempted = action.truth()?.preempted;
    ensure!(preempted == CALLS);
    let tasklet = report.row("softirq", "TASKLET")?;
    ensure!((tasklet.calls()?, tasklet.count(MARK)?) == (CALLS, CALLS * 2));
    ensure!(report.of("thread", &action)?.count(MARK)? == CALLS * 2);
    ensure!(u128::from(tasklet.number(&["p50_ns"])?) < RIVAL.as_nanos());
    Ok(())
}
