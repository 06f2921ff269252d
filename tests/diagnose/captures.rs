//! Machines as files: real ones whose trouble is known, and made-up ones with what no guest can have.

use std::fs;
use std::path::Path;

use perf_irq_tests::{Context, Result, Run, Test, ensure, need, perf_irq, scratch_dir, tests};
use serde_json::Value;

use crate::first_problem;

pub fn tests() -> Vec<Test> {
    tests![
        real_machines_give_their_known_causes,
        queues_on_one_cpu_are_spread_and_irqbalance_is_minded,
        one_busy_queue_is_steered,
        a_device_on_another_node_is_brought_home,
        a_full_cpu_and_a_full_backlog_are_found_without_probes,
        steal_and_a_poor_clock_are_no_interrupts,
        a_nic_that_misses_packets_needs_a_larger_ring,
        a_device_on_the_cpu_of_a_chosen_task_is_moved,
        a_managed_line_on_an_isolated_cpu_gets_no_trial,
        counts_become_rates_only_with_a_known_time,
        a_busy_controller_is_no_storm,
        what_a_copy_cannot_show_is_not_found_well,
        many_findings_fit_one_screen_and_names_stay_text,
        bad_input_is_refused_with_its_cause,
    ]
}

type File<'a> = (&'a str, &'a str);

fn write(root: &Path, files: &[File]) -> Result {
    for (name, text) in files {
        fs::create_dir_all(root.join(name).parent().context("no directory")?)?;
        fs::write(root.join(name), text)?;
    }
    Ok(())
}

/// Judges ten seconds of a machine with four CPUs. In `files`, a number after `+` is 0 in the earlier copy.
fn ten_seconds(options: &str, files: &[File]) -> Result<Run> {
    let directory = scratch_dir()?;
    for (copy, uptime) in [("before", "100.00 0"), ("after", "110.00 0")] {
        let then = |text: &str| {
            let mut pieces = text.split('+');
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(first, |all, piece| match copy {
                "before" => all + "0" + piece.trim_start_matches(|c: char| c.is_ascii_digit()),
                _ => all + piece,
            })
        };
        let root = directory.path().join(copy);
        write(&root, &[("proc/uptime", uptime), ("proc/interrupts", &table(""))])?;
        files.iter().try_for_each(|(name, text)| write(&root, &[(name, &then(text))]))?;
    }
    perf_irq("diagnose --before before --root after").words(options).dir(directory.path()).run()
}

const JSON: &str = "--format json";

fn table(lines: &str) -> String {
    format!("  CPU0  CPU1  CPU2  CPU3\n{lines}LOC:  9  9  9  9  Local timer interrupts\n")
}

/// eth0's two queues, with these counts.
fn nic(first: &str, second: &str) -> String {
    table(&format!(
        " 40:  {first}  PCI-MSI 1-edge  eth0-TxRx-0\n 41:  {second}  PCI-MSI 2-edge  eth0-TxRx-1\n"
    ))
}

/// CPU 0 spends 60% of its time in softirqs.
const BUSY: File = ("proc/stat", "cpu0 0 0 0 +400 0 0 +600 0\ncpu1 0 0 0 +1000 0 0 0 0\n");
const TRAFFIC: File = ("proc/net/dev", "eth0: 0 +900000 0 0 0 0 0 0 0 0\n");

fn has(finding: &Value, key: &str, text: &str) -> Result {
    ensure!(finding[key].to_string().contains(text), "expected {text:?} in the {key} of {finding}");
    Ok(())
}

fn real_machines_give_their_known_causes() -> Result {
    let machines = need::shared("data/machines")?;
    let run = |name| perf_irq("diagnose --format json --root").arg(machines.join(name)).run();
    for (name, code, key, text) in [
        ("ixgbe-on-one-cpu", "one_cpu_for_all_queues", "subject", "eth0"),
        ("acpi-storm", "storm", "fix", "acpi_mask_gpe=0x6F"),
        ("disabled-lines", "line_disabled", "summary", "line 16"),
        ("crowded-line", "crowded_line", "fix", "MSI"),
    ] {
        let finding = first_problem(run(name)?, code)?;
        has(&finding, key, text)?;
        ensure!(!finding["summary"].to_string().contains("a second"), "{finding}");
    }
    run("disabled-lines")?.stdout_has("tpm_tis.interrupts=0")?;
    run("hyperv-blameless")?.ok()?.stdout_has("CPU credits")?;
    ["healthy-82599", "healthy-i350"].into_iter().try_for_each(|name| run(name)?.ok().map(drop))
}

fn queues_on_one_cpu_are_spread_and_irqbalance_is_minded() -> Result {
    let lines = ("proc/interrupts", &*nic("+90000  0  0  0", "+80000  0  0  0"));
    let run = ten_seconds(JSON, &[lines, BUSY, TRAFFIC, ("proc/700/comm", "irqbalance")])?;
    let finding = first_problem(run, "one_cpu_for_all_queues")?;
    ensure!(finding["try"] == "perf-irq try irq/41/cpus=1 --", "{finding}");
    has(&finding, "fix", "irqbalance is running")?;
    has(&finding, "evidence", "17,000 times a second")?;
    // Where it is known to cost little, it is no problem.
    let idle = ("proc/stat", "cpu0 0 0 0 +980 0 0 +20 0\n");
    ten_seconds("", &[lines, idle, TRAFFIC])?.ok()?.stdout_has("1 notice").map(drop)
}

fn one_busy_queue_is_steered() -> Result {
    let lines = ("proc/interrupts", &*nic("+90000  0  0  0", "0  +50  0  0"));
    let finding = first_problem(ten_seconds(JSON, &[lines, BUSY, TRAFFIC])?, "one_busy_queue")?;
    has(&finding, "try", "net/eth0/rps=1-3")
}

fn a_device_on_another_node_is_brought_home() -> Result {
    let run = ten_seconds(
        JSON,
        &[
            ("proc/interrupts", &nic("+90000  0  0  0", "0  +80000  0  0")),
            ("proc/stat", "cpu0 0 0 0 +600 0 0 +400 0\n"),
            ("proc/irq/40/node", "1"),
            ("proc/irq/41/node", "1"),
            ("sys/devices/system/node/node0/cpulist", "0-1"),
            ("sys/devices/system/node/node1/cpulist", "2-3"),
            TRAFFIC,
        ],
    )?;
    has(&first_problem(run, "remote_node")?, "try", "irq/40/cpus=2 irq/41/cpus=3")
}

fn a_full_cpu_and_a_full_backlog_are_found_without_probes() -> Result {
    let full = ("proc/stat", "cpu0 0 0 0 +100 0 0 +900 0\n");
    has(&first_problem(ten_seconds(JSON, &[full])?, "cpu_saturated")?, "summary", "90% of CPU 0")?;
    let backlog = ("proc/net/softnet_stat", "+100000 +1000 0\n");
    let finding = first_problem(ten_seconds(JSON, &[full, backlog])?, "backlog_drops")?;
    has(&finding, "summary", "4,096 packets")?;
    has(&finding, "try", "sysctl/net.core.netdev_max_backlog=4000")
}

fn steal_and_a_poor_clock_are_no_interrupts() -> Result {
    let clock = ("sys/devices/system/clocksource/clocksource0/current_clocksource", "jiffies\n");
    for (file, code) in
        [(("proc/stat", "cpu0 +700 0 0 0 0 0 0 +300\n"), "steal"), (clock, "poor_clock")]
    {
        first_problem(
            ten_seconds(JSON, &[file])?.stdout_has("The trouble is not an interrupt")?,
            code,
        )?;
    }
    Ok(())
}

fn a_nic_that_misses_packets_needs_a_larger_ring() -> Result {
    let device = ("proc/net/dev", "eth0: 0 +900000 0 +50000 0 0 0 0 0 0\n");
    let missed = ("sys/class/net/eth0/statistics/rx_missed_errors", "+50000");
    has(
        &first_problem(ten_seconds(JSON, &[device, missed])?, "receive_drops")?,
        "fix",
        "ethtool -G eth0",
    )?;
    // Packets of unknown protocols are dropped too, and are no loss.
    ten_seconds("", &[device])?.ok().map(drop)
}

/// The `stat` of a thread under SCHED_FIFO on CPU 2.
fn realtime_task() -> String {
    format!("80 (audio) S {}+50 0 {}2 80 1", "0 ".repeat(10), "0 ".repeat(23))
}

fn a_device_on_the_cpu_of_a_chosen_task_is_moved() -> Result {
    let lines = table(" 30:  0  0  +30000  0  PCI-MSI 1-edge  wifi\n");
    let files = [
        ("proc/interrupts", &*lines),
        ("proc/80/stat", &realtime_task()),
        ("proc/80/comm", "audio"),
    ];
    let finding = first_problem(ten_seconds("--format json -p 80", &files)?, "cpu_saturated")?;
    ensure!(finding["try"] == "perf-irq try irq/30/cpus=0 -p 80 --duration 1s --", "{finding}");
    has(&finding, "summary", "wifi (line 30) interrupts CPU 2, where audio/80 runs")?;
    ten_seconds("", &files)?.ok().map(drop)
}

fn a_managed_line_on_an_isolated_cpu_gets_no_trial() -> Result {
    let run = ten_seconds(
        JSON,
        &[
            ("proc/interrupts", &table(" 30:  0  0  0  +5000  PCI-MSI 1-edge  nvme0q2\n")),
            ("proc/cmdline", "quiet isolcpus=domain,2-3"),
            ("sys/devices/virtual/workqueue/cpumask", "f"),
        ],
    )?;
    let gaps = run.json()?["findings"][1].clone();
    let finding = first_problem(run, "isolated_cpu_disturbed")?;
    ensure!(finding["try"].is_null() && finding["subject"]["irq"] == 30, "{finding}");
    has(&finding, "fix", "isolcpus=managed_irq")?;
    has(&gaps, "fix", "nohz_full=2-3")?;
    has(&gaps, "try", "workqueue/cpus=0-1")
}

fn a_busy_controller_is_no_storm() -> Result {
    for name in ["megaraid", "unheard_of"] {
        let lines = table(&format!(" 30:  +1000000  0  0  0  PCI-MSI 1-edge  {name}\n"));
        ten_seconds("", &[("proc/interrupts", &lines)])?.ok()?;
    }
    Ok(())
}

fn what_a_copy_cannot_show_is_not_found_well() -> Result {
    let directory = scratch_dir()?;
    let timer = "      CPU0  CPU1\nLOC:  9  90000000  Local timer interrupts\n";
    write(directory.path(), &[("proc/interrupts", timer)])?;
    let report =
        perf_irq("diagnose -C 1 --format json --root").arg(directory.path()).run()?.ok()?.json()?;
    ensure!(report["checked"] == serde_json::json!([]), "{report}");
    Ok(())
}

fn counts_become_rates_only_with_a_known_time() -> Result {
    let directory = scratch_dir()?;
    for (copy, count) in [("a", 1000), ("b", 501_000)] {
        let lines = table(&format!(" 9:  {count}  0  0  0  IO-APIC 9-fasteoi  INT3515\n"));
        write(&directory.path().join(copy), &[("proc/interrupts", &lines)])?;
    }
    let run = |options| perf_irq("diagnose").words(options).dir(directory.path()).run();
    run("--root b")?.ok()?.stdout_has("not rates")?;
    run("--root b --before a")?
        .ok()?
        .stdout_has("between the two copies")?
        .stdout_has("--duration")?;
    run("--root b --before a --duration 10s")?.exits(3)?.stdout_has("50,000 times a second")?;
    run("--root a --before b")?.exits(2)?.stderr_has("is not earlier").map(drop)
}

fn many_findings_fit_one_screen_and_names_stay_text() -> Result {
    let line = |irq| format!(" {irq}:  100000  0  0  0  IO-APIC {irq}-fasteoi  a\u{202e}b{irq}\n");
    let lines = table(&String::from_iter((10..40).map(line)));
    let text = ten_seconds("", &[("proc/interrupts", &lines)])?.exits(3)?.stdout;
    ensure!(text.starts_with("30 problems") && text.lines().count() <= 40, "{text}");
    ensure!(!text.contains('\u{202e}') && text.lines().all(|line| line.len() <= 100), "{text}");
    let all = ten_seconds("--all", &[("proc/interrupts", &lines)])?.stdout;
    ensure!(all.matches("  Change").count() == 30, "{all}");
    Ok(())
}

fn bad_input_is_refused_with_its_cause() -> Result {
    let directory = scratch_dir()?;
    write(
        directory.path(),
        &[
            ("good/proc/interrupts", &table("")),
            ("cut/evidence.json", "{\"schema\":1,"),
            ("old", "kept"),
        ],
    )?;
    for (options, cause) in [
        ("--root none", "proc/interrupts"),
        ("--root cut", "damaged"),
        ("--root good -C 9", "no CPU 9"),
        ("--root good -p 7", "no process 7"),
        ("--root good -G web", "no cgroup 'web'"),
        ("--root good --duration 1s", "--before"),
        ("--root good --save good", "not empty"),
        ("--before good", "--root"),
        ("-p 4194305", "no process"),
    ] {
        perf_irq("diagnose -o old")
            .words(options)
            .dir(directory.path())
            .run()?
            .exits(2)?
            .stderr_has(cause)?;
    }
    ensure!(fs::read_to_string(directory.path().join("old"))? == "kept");
    Ok(())
}
