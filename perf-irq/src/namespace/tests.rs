use std::fs;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

pub(super) fn root(files: &[(&str, &str)]) -> TempDir {
    root_of_bytes(&files.iter().map(|(path, text)| (*path, text.as_bytes())).collect::<Vec<_>>())
}

pub(super) fn root_of_bytes(files: &[(&str, &[u8])]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn parse(text: &str) -> Interrupts {
    Interrupts::read(root(&[("proc/interrupts", text)]).path()).unwrap()
}

#[test]
fn a_counter_may_touch_its_label() {
    let row = &parse("  CPU0 CPU1\nIPI0:4000000000 3000000000  Rescheduling interrupts\n").rows[0];
    assert_eq!((row.label.as_str(), row.total()), ("IPI0", 7_000_000_000));
    assert!(row.measurable());
}

#[test]
fn ragged_rows_keep_the_counts_they_have() {
    let rows = parse("  CPU0 CPU1\nFIQ:   usb_fiq\nIPI1:  1  2  3  4  Wake\nErr:  7\n   \n").rows;
    let counts: Vec<_> = rows.iter().map(|row| row.counts.clone()).collect();
    assert_eq!(counts, [vec![], vec![1, 2, 3, 4], vec![7]]);
    assert!(rows.iter().all(|row| !row.measurable()));
}

#[test]
fn actions_are_found_after_every_kind_of_controller() {
    let cases: [(&str, &[&str]); 13] = [
        ("IO-APIC   16-fasteoi   ehci_hcd:usb1, snd", &["ehci_hcd:usb1", "snd"]),
        ("PCI-MSI 344064-edge      PCIe PME, pciehp", &["PCIe PME", "pciehp"]),
        ("PCI-MSI 344064-edge      1234", &["1234"]),
        ("IR-IO-APIC-fasteoi   ata, ata", &["ata", "ata"]),
        ("GICv3  27 Level     arch_timer", &["arch_timer"]),
        ("GICv3  27 Level   ", &[]),
        ("IO-APIC   3-edge    ", &[]),
        ("xen-percpu    -virq      timer0", &["timer0"]),
        ("xen-dyn-lateeoi     -event     eth0-q0-tx", &["eth0-q0-tx"]),
        ("48000000  12 Edge      Edge button", &["Edge button"]),
        ("gpio      1-0048", &["1-0048"]),
        ("SOME PCI      ath9k", &["ath9k"]),
        ("riscv,plic0   8  virtio0", &["virtio0"]),
    ];
    for (text, actions) in cases {
        let row = &parse(&format!("   CPU0\n  5:     9   {text}\n")).rows[0];
        assert_eq!(row.actions, actions, "{text}");
        assert_eq!((&row.counts[..], row.measurable()), (&[9][..], !actions.is_empty()), "{text}");
    }
}

#[test]
fn totals_count_each_interrupt_once() {
    let s390 = "  CPU0\nEXT:  10\nI/O:  5\nAIO:  3\n  3:  3  PCI-MSI  mlx\nCLK:  10  [EXT] Clock\n\
                DAS:  5  [I/O] DASD\nMSI:  3  [AIO] MSI\nNMI:  1  [NMI] Machine Check\n";
    assert_eq!(parse(s390).total(), 19);
    let x86 = "LOC:  1  Local timer interrupts\nRES:  4  Rescheduling\nHYP:  11  Callback\n\
               CAL:  2  Function call\nTLB:  2  TLB shootdowns\n";
    let xen = " 48:  7  xen-percpu  -virq  timer0\n 49:  4  xen-percpu  -ipi  resched0\n";
    assert_eq!(parse(&format!("  CPU0\n{xen}{x86}")).total(), 7 + 4 + 1 + 2);
    assert_eq!(parse(&format!("  CPU0\n{x86}")).total(), 1 + 4 + 11 + 2);
}

#[test]
fn differences_survive_wraps_resets_and_hotplug() {
    let before = parse(" CPU0 CPU1 CPU2\n 1:  4294967290  5  900  c  a\nERR:  1\n");
    let after = parse(" CPU0 CPU2 CPU3\n 1:  4  2  77  c  a\n 2:  1  2  3  c  b\nERR:  3\n");
    let counts: Vec<_> = after.since(&before).rows.into_iter().map(|row| row.counts).collect();
    assert_eq!(counts, [vec![10, 2, 0], vec![1, 2, 3], vec![2]]);
}

#[test]
fn rows_with_one_label_stay_apart() {
    let reading =
        |a, b| parse(&format!(" CPU0\nLOC:  {a}  for the timer\nLOC:  {b}  for others\n"));
    let rows = reading(15, 3).since(&reading(10, 2)).rows;
    assert_eq!((rows[0].total(), rows[1].total(), rows[0].measurable()), (5, 1, false));
}

#[test]
fn softirqs_are_read_and_subtracted() {
    let read = |text| Softirqs::read(root(&[("proc/softirqs", text)]).path()).unwrap();
    let moved = read(" CPU0 CPU1\n HI: 3 1\n").since(&read(" CPU0 CPU1\n HI: 1 4294967295\n"));
    assert_eq!((moved.rows[0].name.as_str(), &moved.rows[0].counts[..]), ("HI", &[2, 2][..]));
}

#[test]
fn a_cut_off_copy_is_refused_with_its_line() {
    let root = root(&[("proc/interrupts", " CPU0 CPU1\n 1:  2  3  c  a\n 2:  4")]);
    let error = Interrupts::read(root.path()).unwrap_err().to_string();
    assert!(error.contains("interrupts:3: line 2 has 1 counts for 2 CPUs"), "{error}");
}

#[test]
fn threads_join_their_actions() {
    let stat = |comm, flags| format!("1 ({comm}) S 2 0 0 0 -1 {flags} 0");
    let root = root(&[
        ("proc/interrupts", " CPU0\n 11:  0  c  dup, dup, a_very_long_name, s-x, y, y\n"),
        ("proc/20/stat", &stat("irq/11-dup", 0x20_0040)),
        ("proc/21/stat", &stat("irq/11-dup", 0x20_0040)),
        ("proc/22/stat", &stat("irq/11-s-a_very", 0x20_0040)),
        ("proc/23/stat", &stat("irq/11-s-x", 0x20_0040)),
        ("proc/24/stat", &stat("irq/11-y", 0x20_0040)),
        ("proc/25/stat", &stat("irq/11-y", 0x40_0000)),
    ]);
    let threads = Interrupts::read(root.path()).unwrap().threads().unwrap();
    let found: Vec<_> = threads.iter().map(|thread| (thread.pid, &thread.actions[..])).collect();
    assert_eq!(found, [(20, &[0][..]), (21, &[1]), (22, &[2]), (23, &[3]), (24, &[4, 5])]);
    assert_eq!(parse(" CPU0\n").threads(), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_names_come_back_with_sysfs(names in prop::collection::vec("[a1, :%\"\n-]{1,8}", 1..5)) {
        let text = format!(" CPU0\n 7:  1  IO-APIC  7-edge  {}\nERR:  0\n", names.join(", "));
        let sysfs = names.join(",") + "\n";
        let root = root(&[("proc/interrupts", &text), ("sys/kernel/irq/7/actions", &sysfs)]);
        let rows = Interrupts::read(root.path()).unwrap().rows;
        prop_assert_eq!((&rows[0].actions, rows.len()), (&names, 2));
    }

    #[test]
    fn no_text_panics(text in "([0-9A-Zé]{0,3}:?[ \t]{0,3}[0-9,a é-]{0,24}\n){0,6}") {
        let root = root(&[("proc/interrupts", &format!(" CPU0 CPU1\n{text}"))]);
        if let Ok(reading) = Interrupts::read(root.path()) {
            prop_assert_eq!(reading.since(&reading).rows.len(), reading.rows.len());
        }
    }
}

#[test]
fn a_renamed_device_has_its_threads_under_its_new_name() {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("sys/class/net/lan0/threaded", "1"),
        ("proc/40/stat", "40 (napi/eth0-8193) S 2 0 0 0 -1 2097216"),
        ("proc/41/stat", "41 (napi/inner-8194) S 2 0 0 0 -1 2097216"),
        ("proc/99/net/dev", "Inter-| Receive\n inner: 0 0\n"),
    ] {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let devices = super::NapiDevice::all(root.path());
    let found: Vec<_> = devices.iter().map(|it| (&*it.name, it.threads.as_deref())).collect();
    assert_eq!(found, [("inner", Some(&[41][..])), ("lan0", Some(&[40][..]))]);
}
