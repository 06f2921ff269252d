//! The worst cases, who was hit, what caused it and how long it waited.

use std::{fs, process};

use perf_irq_tests::{Context, Result, Rows, Test, ensure, perf_irq, wait_until};

use crate::machine::{Ftrace, Guest, on_cpu};
use crate::measure::{Report, Row, close, noted, stat};
use crate::module::{Action, Lab, command};

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [
            one_slow_call_in_a_thousand_is_found,
            one_slow_call_trips_the_budget,
            a_tasklet_is_charged_to_the_handler_that_raised_it,
        ],
        !guest.oldest => [handlers_and_tasklets_are_named_by_function],
        guest.arm64 => [latency_is_the_wait_behind_a_long_handler],
        guest.x86 && !guest.old => [an_ipi_names_its_sender_and_function, watched_cpus_get_no_ipis_from_us],
    ]
}

/// Far above any other call. An x86 guest's clock runs on while a busy host holds it up.
fn slow_us() -> u64 {
    if Guest::this().x86 { 1_000_000 } else { 1000 }
}

fn make_one_call_slow(action: &Action) -> Result {
    action.set(format!("slow_at={} slow_us={}", action.truth()?.calls + 500, slow_us()))
}

fn one_slow_call_in_a_thousand_is_found() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 work=1000")?;
    make_one_call_slow(&action)?;
    let trace =
        format!("trace -n --format json --hardirq=lab0 --slower-than {}us", slow_us() * 9 / 10);
    let lines = noted(perf_irq(&trace).around(|| action.fire_at_self(1000))?).ok()?.json_lines()?;

    let calls: Vec<_> = lines.iter().filter(|line| line["type"] == "invocation").collect();
    ensure!(calls.len() == 1);
    let call = calls[0];
    ensure!(call["name"] == "lab0" && call["irq"] == action.irq);
    ensure!(call["cpu"] == Guest::this().target_cpu());
    ensure!(call["victim"]["pid"] == process::id() && call["victim"]["comm"] == "guest-tests");
    ensure!(call.number(&["raw_time_ns"])? >= slow_us() * 1000);
    ensure!(call.number(&["end_ns"])? - call.number(&["start_ns"])? >= slow_us() * 1000);
    Ok(())
}

fn one_slow_call_trips_the_budget() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 work=1000")?;
    let stat =
        format!("stat -n --format json --hardirq=lab0 --budget max={}us", slow_us() * 9 / 10);
    noted(perf_irq(&stat).around(|| action.fire_at_self(1000))?).ok()?;
    make_one_call_slow(&action)?;
    noted(perf_irq(&stat).around(|| action.fire_at_self(1000))?).exits(3)?.stderr_has("lab0")?;
    Ok(())
}

fn a_tasklet_is_charged_to_the_handler_that_raised_it() -> Result {
    let lab = Lab::load()?;
    let actions = [lab.add("pci0 tasklet=100")?, lab.add("pci0 tasklet=100")?];
    let report = stat("-n --softirq=TASKLET --by cause", || {
        actions[0].fire(30)?;
        actions[1].fire(70)
    })?;
    for (action, calls) in actions.iter().zip([30, 70]) {
        let caused = |row: &&serde_json::Value| {
            row["cause"]["irq"] == action.irq && row["cause"]["name"] == *action.name
        };
        ensure!(
            report.rows()?.iter().filter(caused).map(Row::calls).sum::<Result<u64>>()? == calls
        );
    }
    Ok(())
}

fn handlers_and_tasklets_are_named_by_function() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 threaded=1 tasklet=100")?;
    let report = stat("-n --irq=lab0 --softirq=TASKLET --by function", || action.fire(25))?;
    for function in ["lab_handler", "lab_thread", "lab_tasklet"] {
        let row = report.rows()?.iter().find(|row| row["function"] == function);
        let row = row.with_context(|| format!("no row for {function}"))?;
        ensure!(row["module"] == "irq_lab");
        ensure!(row.calls()? == 25);
    }
    Ok(())
}

fn latency_is_the_wait_behind_a_long_handler() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 threaded=1 tasklet=300000")?;
    lab.add("pci0 bare=1 work=500000")?;
    let report = stat("-n --latency --irq=lab0 --softirq=TASKLET", || action.fire(40))?;
    // The tasklet waits for the second handler, and the thread for both.
    let waits =
        [(report.row("softirq", "TASKLET")?, 500e3), (report.of("thread", &action)?, 800e3)];
    for (row, wait_ns) in waits {
        close("the median latency", row.number(&["latency", "p50_ns"])? as f64, wait_ns, 0.1)?;
        close("the worst latency", row.number(&["latency", "max_ns"])? as f64, wait_ns, 0.1)?;
    }
    Ok(())
}

fn an_ipi_names_its_sender_and_function() -> Result {
    let _lab = Lab::load()?;
    let report = stat("-n -C 1 --hardirq=CAL --by cause", || on_cpu(2, || command("ipi 1 200")))?;
    let ours = |row: &&serde_json::Value| {
        let sender = &row["cause"]["sender"];
        row["function"] == "lab_ipi_function"
            && sender["cpu"] == 2
            && sender["pid"] == process::id()
    };
    let calls = report.rows()?.iter().filter(ours).map(Row::calls).sum::<Result<u64>>()?;
    // A call that finds another IPI on its way rides along with it.
    ensure!((180..=200).contains(&calls), "{calls} of 200 IPIs were traced to us");
    Ok(())
}

fn watched_cpus_get_no_ipis_from_us() -> Result {
    let _lab = Lab::load()?;
    let mut running = perf_irq("stat --format json -C 2 -I 100 -e cs").spawn()?;
    running.wait_for("elapsed_ns")?;
    let mut threads = Vec::new();
    for task in fs::read_dir(format!("/proc/{}/task", running.pid()))? {
        let tid: i32 = task?.file_name().to_string_lossy().parse()?;
        let allowed = rustix::thread::sched_getaffinity(rustix::process::Pid::from_raw(tid))?;
        ensure!(!allowed.is_set(2), "thread {tid} may run on the watched CPU");
        threads.push(tid.to_string());
    }

    let ftrace = Ftrace::new()?;
    let control = on_cpu(0, || {
        let control = rustix::thread::gettid().as_raw_nonzero();
        ftrace.set("set_event_pid", format!("{control} {}", threads.join(" ")))?;
        ftrace.set("events/csd/csd_queue_cpu/filter", "cpu == 2")?;
        ftrace.set("events/csd/csd_queue_cpu/enable", 1)?;
        command("ipi 2 1")?;
        Ok(format!("-{control} "))
    })?;
    let reports = running.stdout().lines().count();
    wait_until("ten more reports", || Ok(running.stdout().lines().count() >= reports + 10))?;

    let (by_control, mut by_us): (Vec<_>, Vec<_>) =
        ftrace.finish()?.into_iter().partition(|line| line.contains(&control));
    ensure!(by_control.iter().any(|line| line.contains("lab_ipi_function")), "ftrace is blind");
    // Waking whoever else is on that CPU, from an interrupt that hit us, is the scheduler's doing.
    by_us.retain(|line| !line.contains("sched_ttwu_pending") && !line.contains("nohz_csd_func"));
    ensure!(by_us.is_empty(), "perf-irq called on the watched CPU:\n{}", by_us.join("\n"));
    Ok(())
}
