//! `list irqs`, on this machine, on made-up ones, and on captures of real ones.

use std::fmt::Write;
use std::fs;

use perf_irq_tests::{Context, Interrupts, Result, Test, need, perf_irq, scratch_dir, tests};
use serde_json::{Value, json};

pub fn tests() -> Vec<Test> {
    tests![
        lists_what_proc_has,
        every_capture_reads,
        a_counter_glued_to_its_label,
        ragged_rows,
        summary_rows_count_once,
        totals_pass_32_bits,
        action_lists_are_exact,
        sparse_and_possible_cpus,
        thousands_of_lines_and_cpus,
        a_bad_root_is_a_usage_error,
    ]
}

fn list(files: &[(&str, Vec<u8>)]) -> Result<Value> {
    let root = scratch_dir()?;
    fs::create_dir(root.path().join("proc"))?;
    for (name, bytes) in files {
        fs::write(root.path().join("proc").join(name), bytes)?;
    }
    perf_irq("list irqs --format json --root").arg(root.path()).run()?.ok()?.json()
}

fn shared(name: &str) -> Result<Vec<u8>> {
    Ok(fs::read(need::shared("data/interrupts")?.join(name))?)
}

fn capture(name: &str) -> Result<Value> {
    list(&[("interrupts", shared(&format!("{name}.interrupts"))?)])
}

fn entries(listing: &Value) -> &[Value] {
    listing["irqs"].as_array().map_or(&[], Vec::as_slice)
}

fn entry<'a>(listing: &'a Value, label: &str) -> Result<&'a Value> {
    entries(listing)
        .iter()
        .find(|entry| entry["label"] == label)
        .with_context(|| format!("no {label}"))
}

fn lists_what_proc_has() -> Result {
    let before = Interrupts::read()?;
    let listing = perf_irq("list irqs --format json").run()?.ok()?.json()?;
    let after = Interrupts::read()?;
    for line in &before.lines {
        let total = entry(&listing, &line.label)?["total"].as_u64().unwrap_or(0);
        assert!(
            (line.total()..=after.line(&line.label)?.total()).contains(&total),
            "{}",
            line.label
        );
    }
    Ok(())
}

fn every_capture_reads() -> Result {
    let mut read = 0;
    for file in fs::read_dir(need::shared("data/interrupts")?)? {
        let path = file?.path();
        if path.extension().is_some_and(|extension| extension == "interrupts") {
            let text = fs::read_to_string(&path)?;
            let labels = text.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
            let listing = list(&[("interrupts", text.clone().into())])?;
            assert!(labels.eq(entries(&listing).iter().map(|entry| &entry["label"])), "{path:?}");
            read += 1;
        }
    }
    assert!(read > 0);
    Ok(())
}

fn a_counter_glued_to_its_label() -> Result {
    let listing = capture("arm64-gicv3-glued-counter")?;
    let ipi = entry(&listing, "IPI0")?;
    assert_eq!((&ipi["counts"][0], &ipi["measurable"]), (&json!(2_768_808_080u64), &json!(true)));
    assert_eq!(ipi["counts"].as_array().map(Vec::len), Some(8));
    Ok(())
}

fn ragged_rows() -> Result {
    for name in ["arm32-rpi1-fiq", "arm32-mt6589-ragged"] {
        let listing = capture(name)?;
        let fiq = entry(&listing, "FIQ")?;
        assert_eq!(
            [&fiq["counts"], &fiq["total"], &fiq["measurable"]],
            [&json!([]), &json!(null), &json!(false)]
        );
    }
    assert_eq!(entry(&capture("arm32-mt6589-ragged")?, "IPI3")?["counts"], json!([16, 15, 1, 6]));
    Ok(())
}

fn summary_rows_count_once() -> Result {
    let s390 =
        " CPU0 CPU1\nEXT:  7  3\nI/O:  4  0\nCLK:  7  3  [EXT] Clock\nDAS:  4  0  [I/O] DASD\n";
    assert_eq!(list(&[("interrupts", s390.into())])?["total"], 14);
    let xen = " CPU0\n 48:  9  xen-percpu  -virq  timer0\nLOC:  0  Local timer interrupts\nHYP:  9  Callback\n";
    assert_eq!(list(&[("interrupts", xen.into())])?["total"], 9);
    Ok(())
}

fn totals_pass_32_bits() -> Result {
    let text = " CPU0 CPU1\n 1:  4294967295  4294967295  chip  a\n";
    assert_eq!(list(&[("interrupts", text.into())])?["total"], 8_589_934_590u64);
    Ok(())
}

fn action_lists_are_exact() -> Result {
    for (name, label, actions) in [
        ("arm32-rpi1-fiq", "32", json!(["dwc_otg", "dwc_otg_pcd", "dwc_otg_hcd:usb1"])),
        ("arm32-rpi1-fiq", "77", json!(["bcm2708_sdhci (dma)"])),
        ("arm32-rpi1-fiq", "75", json!([])),
        ("arm32-mt6589-ragged", "220", json!(["SGX ISR"])),
        ("arm64-gicv3-glued-counter", "50", json!(["ACPI:Event"])),
        ("mips-ar71xx-no-hwirq", "41", json!(["ath9k"])),
        ("mips-mt7620-shared", "5", json!(["10100000.ethernet"])),
        ("ppc64-pseries-xive", "16", json!(["IPI-0"])),
        ("riscv64-old-comma-chip", "8", json!(["virtio0"])),
        ("x86-old-8cpu-dup-actions", "17", json!(["ata_piix", "ata_piix"])),
        ("x86-vmware-2cpu", "24", json!(["PCIe PME", "pciehp"])),
    ] {
        assert_eq!(entry(&capture(name)?, label)?["actions"], actions, "{name} {label}");
    }
    Ok(())
}

fn sparse_and_possible_cpus() -> Result {
    assert_eq!(capture("x86-cpu6-offline")?["cpus"], json!([0, 1, 2, 3, 4, 5, 7]));
    let listing = list(&[
        ("interrupts", shared("x86-vmware-2cpu.interrupts")?),
        ("softirqs", shared("x86-vmware-128possible.softirqs")?),
    ])?;
    assert_eq!(listing["cpus"], json!([0, 1]));
    assert_eq!(listing["softirqs"][3]["counts"].as_array().map(Vec::len), Some(128));
    Ok(())
}

fn thousands_of_lines_and_cpus() -> Result {
    for (cpus, lines) in [(8192, 4), (4, 20_000)] {
        let mut text: String = (0..cpus).map(|cpu| format!(" CPU{cpu}")).collect();
        for line in 0..lines {
            write!(text, "\n{line}: {}  PCI-MSI  q{line}", "  1".repeat(cpus))?;
        }
        let listing = list(&[("interrupts", text.into())])?;
        assert_eq!((entries(&listing).len(), &listing["total"]), (lines, &json!(cpus * lines)));
    }
    Ok(())
}

fn a_bad_root_is_a_usage_error() -> Result {
    let root = scratch_dir()?;
    let list = || perf_irq("list irqs --root").arg(root.path()).run()?.exits(2);
    list()?.stderr_has("proc/interrupts")?;
    fs::create_dir(root.path().join("proc"))?;
    fs::write(root.path().join("proc/interrupts"), b"\x7fELF\xff\n")?;
    list()?.stderr_has("no header")?;
    Ok(())
}
