use std::fs;

use super::*;
use crate::namespace::Interrupts;
use crate::{Error, ErrorKind};

const LONG: &str = "a_handler_whose_name_goes_on_for_longer_than_the_kernel_side_keeps_it";

fn resolve(hardirq: &[&str], thread: &[&str], softirq: &[&str]) -> Result<Selection, Error> {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("proc/40")).unwrap();
    let interrupts = format!(
        "  CPU0\n  3:  0  c\n  8:  0  IO-APIC  rtc0\n 11:  0  c  dup, lab_b, dup\n 24:  0  c  nvme0q0\n\
         25:  0  c  nvme0q1\n 30:  0  c  ehci_hcd:usb1, ahci[0000:00:1f.2], a,b\n\
         31:  0  c  0000:00:05.0, 1-0048, {LONG}\nLOC:  0  Local timer interrupts\n\
         CAL:  0  Function call\nTLB:  0  TLB shootdowns\n"
    );
    fs::write(root.path().join("proc/interrupts"), interrupts).unwrap();
    fs::write(root.path().join("proc/40/stat"), "40 (irq/11-lab_b) S 2 0 0 0 -1 2097216").unwrap();
    let owned = |list: &[&str]| list.iter().map(|&item| item.to_owned()).collect();
    Selector {
        hardirq: owned(hardirq),
        thread: owned(thread),
        softirq: owned(softirq),
        ..Selector::new()
    }
    .resolve(&Interrupts::read(root.path()).unwrap())
}

fn named(selection: &Selection) -> String {
    let text = |named: &ContextId| match named.irq.zip(named.action) {
        Some((irq, action)) if named.context == Context::Thread => format!("{irq}:{action}t"),
        Some((irq, action)) => format!("{irq}:{action}"),
        None => named.name.clone(),
    };
    selection.named.iter().map(text).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_form_names_its_contexts() {
    for (selector, expected) in [
        ("8", "8:0"),
        ("rtc0, 8", "8:0"),
        ("9-25", "11:0 11:1 11:2 24:0 25:0"),
        ("11:2", "11:2"),
        ("11:lab_b", "11:1"),
        ("dup", "11:0 11:2"),
        ("ehci_hcd:usb1", "30:0"),
        ("30:ehci_hcd:usb1", "30:0"),
        ("ahci[0000:00:1f.2]", "30:1"),
        (r"a\,b,LOC", "30:2 LOC"),
        ("0000:00:05.0,1-0048", "31:0 31:1"),
        ("SPU", "SPU"),
        ("nvme*,ahci[0000*,all", ""),
    ] {
        assert_eq!(named(&resolve(&[selector], &[], &[]).unwrap()), expected, "{selector}");
    }
    assert_eq!(named(&resolve(&[], &[], &["net_rx,4,*TIMER"]).unwrap()), "BLOCK NET_RX");
}

#[test]
fn handlers_that_register_later_match_by_rule() {
    let selection = resolve(&["nvme*,8"], &[], &[]).unwrap();
    assert!(selection.matches(Context::Hardirq, Some(99), Some(0), "nvme7q3"));
    assert!(selection.matches(Context::Hardirq, Some(8), Some(1), "other"));
    assert!(!selection.matches(Context::Hardirq, Some(9), Some(0), "other"));
    assert!(!selection.matches(Context::Thread, Some(8), Some(0), "rtc0"));
    assert!(selection.may_match_line(99) && !selection.wants(Context::Vector));

    let selection = resolve(&["8,LOC"], &[], &[]).unwrap();
    assert!(selection.may_match_line(8) && !selection.may_match_line(9));
    assert!(selection.matches(Context::Vector, None, None, "LOC"));
    assert!(!selection.matches(Context::Vector, None, None, "CAL"));
}

#[test]
fn a_cut_name_still_matches() {
    for selector in [LONG, "*keeps_it"] {
        let selection = resolve(&[selector], &[], &[]).unwrap();
        assert!(selection.matches(Context::Hardirq, Some(31), Some(2), &LONG[..63]));
        assert!(!selection.matches(Context::Hardirq, Some(31), Some(2), &LONG[..40]));
    }
}

fn is_everything(selection: &Selection) -> bool {
    let all = |rules: &[Rule]| rules.iter().any(Rule::is_all);
    all(&selection.hardirq)
        && all(&selection.thread)
        && selection.softirqs.len() == crate::namespace::SOFTIRQ_NAMES.len()
}

#[test]
fn no_selector_is_everything() {
    assert!(is_everything(&resolve(&[], &[], &[]).unwrap()));
    assert!(is_everything(&resolve(&["all"], &["all"], &["all"]).unwrap()));
    assert!(!is_everything(&resolve(&["all"], &["all"], &[]).unwrap()));
}

fn with_flags(message: &impl std::fmt::Display) -> String {
    crate::Message::new(message)
        .spelled(|setting, value| format!("--{}={}", setting.name(), value.unwrap_or_default()))
}

#[test]
fn threads_are_named_only_where_they_exist() {
    let both = resolve(&["11,8"], &["11,8"], &[]).unwrap();
    assert_eq!((named(&both).as_str(), both.warnings.len()), ("8:0 11:0 11:1 11:2 11:1t", 0));
    assert!(
        with_flags(&resolve(&["11"], &[], &[]).unwrap().warnings[0])
            .contains("--irq=11 includes it")
    );
    assert!(resolve(&[], &["8"], &[]).unwrap_err().to_string().contains("no threaded handler"));
}

#[test]
fn a_miss_says_what_is_near() {
    for (selector, expected) in [
        ("rtc", "did you mean \"rtc0\""),
        ("loc", "\"LOC\""),
        ("nvm3*", "\"nvme0q0\", \"nvme0q1\""),
        ("9", "did you mean 8 \"rtc0\""),
        ("11:3", "11:1 \"lab_b\""),
        ("3", "it has no handler"),
        ("TLB", "part of CAL"),
        ("NET_RX", "--softirq=NET_RX"),
        ("25-24", "backwards"),
        ("8,", "empty"),
        ("[", "no interrupt matches"),
    ] {
        let error = resolve(&[selector], &[], &[]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert!(with_flags(&error).contains(expected), "{selector}: {error}");
    }
    assert!(resolve(&[], &[], &["netrx"]).unwrap_err().to_string().contains("mean \"NET_RX\""));
    assert!(resolve(&[], &[], &["10"]).is_err());
}
