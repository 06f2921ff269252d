//! Pastes of /proc/interrupts, and the devices that lines belong to.

use std::fs;
use std::path::PathBuf;

use perf_irq_tests::{
    Cmd, Context, Result, Rows, Run, Test, binary, checkout, ensure, load, need, perf_irq,
    scratch_dir, skip, tests,
};
use serde_json::{Value, json};

pub fn tests() -> Vec<Test> {
    tests![
        pastes_read_like_the_file,
        a_pipe_gets_whole_names,
        queues_on_one_cpu_are_found_whatever_their_names,
        a_disk_is_selected_and_listed_by_its_name,
    ]
}

fn case(name: &str) -> PathBuf {
    checkout().join("tests/stat/fixtures").join(name)
}

fn list(name: &str, options: &str) -> Result<Run> {
    perf_irq("list irqs --root").arg(case(name)).words(options).run()?.ok()
}

fn pastes_read_like_the_file() -> Result {
    for (name, total, actions, note) in [
        ("two-snapshots", 13_020, json!([["lan0"], []]), "2 snapshots"),
        ("no-header", 100_000, json!([["sensor0"]]), "no header"),
        ("prompt-below", 12_020, json!([["lan0"], []]), ""),
        ("squeezed-chip", 273, json!([["lan0"]]), ""),
        ("no-chip", 125_195, json!([["serial"], ["wlan0"]]), ""),
        ("tlb-above-cal", 10_020, json!([[], [], []]), ""),
    ] {
        let run = list(name, "--format json")?.stderr_has(note)?;
        let listing = run.json()?;
        let rows = listing["irqs"].as_array().context("no rows")?;
        let found: Value = rows.iter().map(|row| row["actions"].clone()).collect();
        ensure!(listing["total"] == total && found == actions, "{run}");
        ensure!(run.stderr.is_empty() == note.is_empty(), "{run}");
    }
    Ok(())
}

fn a_pipe_gets_whole_names() -> Result {
    let run = list("queue-number-cut", "")?;
    ensure!(!run.stdout.contains('…') && !run.stdout.contains("21 of"), "{run}");
    (10..13)
        .try_fold(run, |run, n| run.stdout_has(&format!("mlx5_comp{n}@pci:0000:3b:00.0")))
        .map(drop)
}

/// In a mount namespace of its own, `stat` sees a file that its workload rewrites.
fn queues_on_one_cpu_are_found_whatever_their_names() -> Result {
    need::root()?;
    const SCRIPT: &str = r#"cp "$1/before/proc/interrupts" now && mount --bind now /proc/interrupts &&
        mount -t tmpfs none /sys/kernel && mount -t tmpfs none /sys/bus &&
        exec "$0" stat --backend proc -- cp "$1/after/proc/interrupts" now"#;
    for (name, device) in [("queue-names-xen", "lan0-q*-rx"), ("queue-names-same-name", "enp7s0")] {
        let directory = scratch_dir()?;
        let unshare = Cmd::new(need::tool("unshare")?).words("--mount sh -c").arg(SCRIPT);
        let run = unshare.arg(binary()).arg(case(name)).dir(directory.path()).run()?.ok()?;
        run.stderr_has(&format!("CPU 0 took 100% of the interrupts of {device}"))?;
    }
    Ok(())
}

fn a_disk_is_selected_and_listed_by_its_name() -> Result {
    need::bpf()?;
    let disk = load::Disk::find()?;
    let source =
        Cmd::new(need::tool("findmnt")?).words("-nvo SOURCE -T").arg(binary()).run()?.ok()?;
    let Ok(node) = fs::canonicalize(source.stdout.trim()) else {
        return skip("needs a file system on a block device");
    };
    let name = node.file_name().context("no name")?.to_string_lossy();
    for backend in ["ebpf", "proc"] {
        let stat = perf_irq(&format!("stat --backend {backend} --format json --hardirq={name}"));
        let report = stat.around(|| disk.read(200))?.ok()?.json()?;
        ensure!(report.row("hardirq", disk.handler())?["calls"].as_u64() > Some(0), "{report}");
    }
    perf_irq("list irqs").arg(&*name).run()?.ok()?.stdout_has(disk.handler()).map(drop)
}
