//! `record` follows CPUs that come and go, and refuses buffers that memory can't hold.

use std::fs;

use perf_irq_tests::{Cmd, Result, Rows, Running, Test, binary, ensure, load, perf_irq};
use serde_json::Value;

use crate::machine::{Guest, Setting, on_cpu, write};
use crate::measure::noted;

const RECORD: &str = "record -o /tmp/hotplug.data";
const PACKETS: &str = "-e net:netif_receive_skb";
const RESUMED: &str = "CPU 1 came online, and is being sampled";

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.x86 && !guest.forced => [
            samples_resume_on_a_cpu_that_came_back,
            a_cpu_that_was_offline_at_the_start_is_sampled,
            a_workload_is_sampled_on_a_cpu_that_was_offline,
            a_sampled_group_counts_on_after_hotplug,
            buffers_larger_than_memory_are_refused,
        ],
    ]
}

fn start(options: &str, then: &str) -> Result<Running> {
    let record = perf_irq(RECORD).words(options).words("sh -c");
    let mut record = record.arg(format!("echo ready; read go; {then}")).spawn()?;
    record.wait_for("ready")?;
    Ok(record)
}

fn finish(mut record: Running) -> Result<Value> {
    record.write("\n")?;
    noted(record.wait()?).ok()?;
    noted(perf_irq("report -i /tmp/hotplug.data --format json --sort cpu").run()?).ok()?.json()
}

fn on_cpu_1(report: &Value, event: &str, column: &str) -> Result<u64> {
    let rows = report.rows()?.iter().filter(|row| row["cpu"] == 1 && row["event"] == event);
    rows.map(|row| row.number(&[column])).sum()
}

fn expect_packets(report: &Value, packets: u64) -> Result {
    ensure!(on_cpu_1(report, "net:netif_receive_skb", "samples")? == packets);
    ensure!(report["warnings"].to_string().contains("CPU 1 came online and was not sampled"));
    Ok(())
}

fn record_across_hotplug(options: &str) -> Result<Value> {
    let mut record = start(options, "true")?;
    on_cpu(1, || load::loopback(500))?;
    drop(Setting::offline(1)?);
    record.wait_for(RESUMED)?;
    on_cpu(1, || load::loopback(700))?;
    finish(record)
}

fn samples_resume_on_a_cpu_that_came_back() -> Result {
    // With -C 1, the CPU's events are the tracepoint's only ones.
    for scope in ["", "--softirq=NET_RX -C 1", "--unbound -a"] {
        expect_packets(&record_across_hotplug(&format!("{PACKETS} {scope}"))?, 1200)?;
    }
    Ok(())
}

fn a_cpu_that_was_offline_at_the_start_is_sampled() -> Result {
    for scope in ["--softirq=NET_RX", "--unbound -a"] {
        let offline = Setting::offline(1)?;
        let mut record = start(&format!("{PACKETS} {scope}"), "true")?;
        drop(offline);
        record.wait_for(RESUMED)?;
        on_cpu(1, || load::loopback(700))?;
        expect_packets(&finish(record)?, 700)?;
    }
    Ok(())
}

fn a_workload_is_sampled_on_a_cpu_that_was_offline() -> Result {
    const WRITES: &str = "syscalls:sys_enter_write";
    let offline = Setting::offline(1)?;
    let dd = "taskset 2 dd if=/dev/zero of=/dev/null count=300 status=none";
    let record = start(&format!("--unbound -e {WRITES}"), dd)?;
    drop(offline);
    ensure!(on_cpu_1(&finish(record)?, WRITES, "samples")? == 300);
    Ok(())
}

/// The new counters start from 0, and readers subtract each value from the one before.
fn a_sampled_group_counts_on_after_hotplug() -> Result {
    let report = record_across_hotplug("--unbound -a -e {net:netif_receive_skb,net:netif_rx}:S")?;
    ensure!(on_cpu_1(&report, "net:netif_rx", "period")? == 1200);
    Ok(())
}

fn buffers_larger_than_memory_are_refused() -> Result {
    const CGROUPS: &str = "/tmp/memory-cgroups";
    let record = format!("{RECORD} --unbound -a -e cpu-clock");
    let run = noted(perf_irq(&record).words("-m 2G true").run()?);
    run.exits(2)?.stderr_has("this machine can spare")?.stderr_has("lower -m")?;

    fs::create_dir_all(CGROUPS)?;
    Cmd::new("mount").words("-t cgroup2 none").arg(CGROUPS).run()?.ok()?;
    write(&format!("{CGROUPS}/cgroup.subtree_control"), "+memory")?;
    fs::create_dir(format!("{CGROUPS}/small"))?;
    write(&format!("{CGROUPS}/small/memory.max"), "64M")?;
    let inside = format!("echo $$ >{CGROUPS}/small/cgroup.procs; exec \"$0\" {record} -m 32M true");
    let run = noted(Cmd::new("sh").args(["-c", &inside]).arg(binary()).run()?);
    fs::remove_dir(format!("{CGROUPS}/small"))?;
    Cmd::new("umount").arg(CGROUPS).run()?.ok()?;
    run.exits(2)?.stderr_has("/small can spare").map(drop)
}
