//! Causes that only a guest can have. `diagnose` must find each first.

use std::net::UdpSocket;
use std::thread::sleep;
use std::time::Duration;

use perf_irq_tests::{Cmd, Interrupts, Result, Test, ensure, load, perf_irq, wait_until};
use serde_json::Value;

use crate::machine::{Guest, ISOLATED_CPU, Setting, Variant};
use crate::measure::{figure, noted};
use crate::module::{Action, Lab, run, tune};
use crate::raw;

/// Without probes it starts at once.
const FROM_PROC: &str = "--backend proc";

pub fn tests(guest: Guest) -> Vec<Test> {
    // The soak, or a run that names the guest, leaves no test to another.
    let in_full = std::env::var("PERF_IRQ_COVERED_BY").unwrap_or_default().is_empty();
    // Its probes take too long to load for CI: `cargo xtask lab x86-6.12-nohz -- diagnosis`.
    let is_asked_for = std::env::args().any(|word| word.contains("diagnosis"));
    let exact = guest.arm64 && guest.debian && !guest.old;
    on![
        exact => [
            lines_that_are_crowded_or_unclaimed_are_named,
            a_short_backlog_and_a_small_budget_are_named,
        ],
        exact && in_full => [
            a_slow_handler_is_named,
            a_disabled_line_is_named,
            a_storm_whose_cost_is_in_a_worker_is_named,
            a_worker_with_interrupts_off_is_named,
            a_poll_that_fills_the_cpu_is_named,
            softirqs_that_are_left_to_ksoftirqd_are_named,
        ],
        Variant::Nohz => [an_isolated_cpu_is_audited_without_an_ipi],
        (Variant::Nohz, is_asked_for) => [the_reason_for_the_tick_is_named],
    ]
}

fn findings(options: &str, load: impl FnOnce() -> Result) -> Result<Vec<Value>> {
    let run = noted(perf_irq("diagnose --format json").words(options).around(load)?).exits(3)?;
    Ok(run.json()?["findings"].as_array().cloned().unwrap_or_default())
}

/// The first finding, which must have this code.
fn first(code: &str, options: &str, load: impl FnOnce() -> Result) -> Result<Value> {
    let finding = findings(options, load)?.swap_remove(0);
    ensure!(finding["code"] == code, "expected {code}");
    figure(finding["summary"].to_string());
    Ok(finding)
}

/// Raises an action's line for this long, every so many microseconds.
fn pulse(action: &Action, micros: u64, millis: u64) -> Result {
    action.every(Duration::from_micros(micros))?;
    sleep(Duration::from_millis(millis));
    action.every(Duration::ZERO)
}

fn a_slow_handler_is_named() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 slow_at=7 slow_us=5000 name=wifi")?;
    let finding = first("slow_handler", "", || action.fire(200))?;
    ensure!(finding["subject"]["irq"] == action.irq && finding["subject"]["name"] == "wifi");
    Ok(())
}

fn lines_that_are_crowded_or_unclaimed_are_named() -> Result {
    let lab = Lab::load()?;
    let crowd: Vec<_> = (0..10).map(|_| lab.add("soft0")).collect::<Result<_>>()?;
    let finding = first("crowded_line", FROM_PROC, || pulse(&crowd[0], 100, 150))?;
    ensure!(finding["subject"]["irq"] == crowd[0].irq);
    let deaf = lab.add("soft1 deny=1")?;
    ensure!(
        first("unclaimed", FROM_PROC, || pulse(&deaf, 100, 150))?["subject"]["irq"] == deaf.irq
    );
    Ok(())
}

fn a_short_backlog_and_a_small_budget_are_named() -> Result {
    let budget = Setting::new("/proc/sys/net/core/netdev_budget", 1)?;
    let finding = first("time_squeeze", FROM_PROC, || load::loopback(500))?;
    ensure!(finding["try"].to_string().contains("sysctl/net.core.netdev_budget=300"));
    drop(budget);
    let _backlog = Setting::new("/proc/sys/net/core/netdev_max_backlog", 1)?;
    // The segments of one send all reach the backlog before any is taken off.
    let offload =
        |state| Cmd::new("ethtool").words("-K lo tx-udp-segmentation").arg(state).run()?.ok();
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.connect(socket.local_addr()?)?;
    raw::segment_datagrams(&socket, 100)?;
    offload("off")?;
    let bursts = || (0..20).try_for_each(|_| Ok(socket.send(&[0; 5000]).map(drop)?));
    let found = first("backlog_drops", FROM_PROC, bursts);
    offload("on").and(found).map(drop)
}

fn a_disabled_line_is_named() -> Result {
    let lab = Lab::load()?;
    let _silent_console = Setting::new("/proc/sys/kernel/printk", 1)?;
    let deaf = lab.add("soft2 deny=1")?;
    deaf.every(Duration::from_micros(10))?;
    wait_until("the kernel to give up", || Ok(deaf.truth()?.calls >= 100_000))?;
    deaf.every(Duration::ZERO)?;
    let finding = first("line_disabled", FROM_PROC, || Ok(()))?;
    ensure!(
        finding["subject"]["irq"] == deaf.irq && finding["evidence"].to_string().contains("log")
    );
    Ok(())
}

fn a_storm_whose_cost_is_in_a_worker_is_named() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 queue=1 name=button")?;
    tune("lab_work_a", "work=1000000")?;
    let finding = first("storm", "", || pulse(&action, 3000, 400))?;
    ensure!(
        finding["subject"]["irq"] == action.irq
            && finding["evidence"].to_string().contains("lab_work_a")
    );
    Ok(())
}

fn a_worker_with_interrupts_off_is_named() -> Result {
    let _lab = Lab::load()?;
    tune("lab_work_b", "irqs_off_us=8000")?;
    let finding = first("irqs_off", "", || run("lab_work_b", 1))?;
    ensure!(finding["subject"]["name"].to_string().contains("lab_work_b"));
    Ok(())
}

fn a_poll_that_fills_the_cpu_is_named() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 poll=1 name=labnet")?;
    tune("lab_poll", "work=820000 packets=2")?;
    ensure!(
        first("cpu_saturated", "", || pulse(&action, 1000, 280))?["evidence"]
            .to_string()
            .contains("labnet")
    );
    Ok(())
}

fn softirqs_that_are_left_to_ksoftirqd_are_named() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 poll=1 name=labnet")?;
    // Each interrupt brings 40 polls, and a softirq gives way to ksoftirqd after ten rounds.
    tune("lab_poll", "work=100000 sent=2560")?;
    let _one_poll_a_run = Setting::new("/proc/sys/net/core/netdev_budget", 1)?;
    first("ksoftirqd_spill", "", || pulse(&action, 10_000, 280)).map(drop)
}

fn a_second() -> Result {
    sleep(Duration::from_secs(1));
    Ok(())
}

fn two_tasks() -> Result<[perf_irq_tests::Running; 2]> {
    let spin = || {
        Cmd::new("taskset")
            .args(["-c", &ISOLATED_CPU.to_string(), "sh", "-c", "while :; do :; done"])
            .spawn()
    };
    Ok([spin()?, spin()?])
}

fn an_isolated_cpu_is_audited_without_an_ipi() -> Result {
    let ipis = || anyhow::Ok(Interrupts::read()?.line("CAL")?.counts[ISOLATED_CPU as usize]);
    let _tasks = two_tasks()?;
    sleep(Duration::from_millis(200));
    let before = ipis()?;
    let found = findings("", a_second)?;
    // Attaching sends over a hundred.
    let sent = ipis()? - before;
    figure(format!("{sent} IPIs"));
    ensure!(sent < 10 && found[0]["code"] == "isolated_cpu_disturbed");
    ensure!(found.iter().any(|it| it["summary"].to_string().contains("Tasks share")));
    Ok(())
}

fn the_reason_for_the_tick_is_named() -> Result {
    let mut tasks = None;
    let found = findings(&format!("-C {ISOLATED_CPU}"), || {
        tasks = Some(two_tasks()?);
        a_second()
    })?;
    let tick = found.iter().find(|it| it["subject"]["name"] == "tick");
    ensure!(tick.is_some_and(|it| it["evidence"].to_string().contains("the reason")));
    figure(tick.map(|it| it["evidence"].to_string()).unwrap_or_default());
    Ok(())
}
