use proptest::prelude::*;

use crate::namespace::tests::root_of_bytes;
use crate::namespace::{Interrupts, Softirqs};

/// Chips of all architectures, each with handlers whose names could be taken for something else.
const LINES: [(&str, &[&str]); 18] = [
    ("IO-APIC   2-edge      ", &["timer"]),
    ("IR-IO-APIC   16-fasteoi   ", &["ehci_hcd:usb1", "PCIe PME"]),
    ("IR-PCI-MSIX-0000:3b:00.0    3-edge      ", &["mlx5_comp10@pci:0000:3b:00.0"]),
    ("PCI-MSI-edge      ", &["eth0 (queue 3)"]),
    ("PCI-MSI 344064-edge      ", &["1234"]),
    ("Hyper-V PCIe MSI 134217729-edge      ", &["mana_q0@pci:7870:00:00.0"]),
    ("xen-dyn    -event     ", &["eth0-q0-rx"]),
    ("GICv3  27 Level     ", &["arch_timer"]),
    ("ITS-MSI 81921 Edge      ", &["iwlwifi: queue 1"]),
    ("SiFive PLIC  31 Edge      ", &["lan0"]),
    ("RISC-V INTC   5 Edge      ", &["riscv-timer"]),
    ("SiFive PLIC  10  ", &["ttyS0"]),
    ("MIPS GIC Local   1  ", &["timer"]),
    ("AR71XX PCI      ", &["ath9k"]),
    ("XIVE-IRQ 4096 Edge      ", &["RAS_EPOW"]),
    ("ARMCTRL  ", &["BCM2708 Timer Tick"]),
    ("gpio-mxc  12 Edge      ", &["1-0048", "2190000.mmc cd"]),
    ("riscv,plic0,c000000   8  ", &["virtio0"]),
];

/// A file as the kernel prints it. Each count is `base` or more.
fn interrupts(cpus: u64, lines: &[usize], base: u64) -> String {
    let counts =
        |row: u64| (0..cpus).map(|cpu| format!(" {:10}", base + row * cpu)).collect::<String>();
    let mut text = header(cpus);
    for (irq, line) in (98..).zip(lines) {
        let (chip, names) = LINES[*line];
        text += &format!("{irq:3}:{}  {chip}{}\n", counts(irq), names.join(", "));
    }
    text + &format!("LOC:{}   Local timer interrupts\nERR:          7\n", counts(1))
}

fn softirqs(cpus: u64, base: u64) -> String {
    let counts: String = (0..cpus).map(|cpu| format!(" {:10}", base + cpu)).collect();
    header(cpus)
        + &["HI", "TIMER", "NET_RX", "RCU"].map(|it| format!("{it:>12}:{counts}\n")).concat()
}

fn header(cpus: u64) -> String {
    format!("           {}\n", (0..cpus).map(|cpu| format!("CPU{cpu:<8}")).collect::<String>())
}

fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    text.lines().zip(1..).map(|(line, number)| change(number, line) + "\n").collect()
}

fn squeeze(text: &str, space: &str) -> String {
    each_line(text, |_, line| line.split_whitespace().collect::<Vec<_>>().join(space))
}

type Change = fn(&str) -> String;

/// Changes that lose nothing, in the stages in which they happen to a paste.
const STAGES: [&[Change]; 5] = [
    &[
        |it| squeeze(it, " "),
        |it| squeeze(it, "\t"),
        |it| it.replace(' ', "\u{a0}"),
        |it| it.replace("  ", "&nbsp; "),
        |it| it.replace('1', "\x1b[01;31m\x1b[K1\x1b[m\x1b[K"),
    ],
    &[
        |it| format!("demo@box:~$ cat /proc/interrupts\n{it}demo@box:~$ \n"),
        |it| {
            format!(
                "[root@db1 ~]# grep . /proc/interrupts\n{it}[root@db1 ~]# uptime\n 12:00:01 up 3 days\n"
            )
        },
        |it| format!("Every 2.0s: cat interrupts     box: Thu Dec 31 12:10:20 2026\n\n{it}"),
        |it| {
            format!(
                "Hi,\nCores: 4\nPS: 2 things: it is all on CPU0\n```text\n{it}```\nEDIT: 3 days on\n"
            )
        },
        |it| format!("[code]{}[/code]\n", it.trim_end()),
        |it| it.replace('\n', "\n\n"),
    ],
    &[
        |it| each_line(it, |number, line| format!("{number:6}\t{line}")),
        |it| each_line(it, |number, line| format!("{number}:{line}")),
        |it| each_line(it, |_, line| format!("/proc/interrupts:{line}")),
        |it| each_line(it, |number, line| format!("db1/proc/interrupts-{number}-{line}")),
        |it| each_line(it, |_, line| format!("Dec 31 12:10:20 box check[71]: {line}")),
    ],
    &[
        |it| each_line(it, |_, line| format!("> {line}")),
        |it| each_line(it, |_, line| format!(">>{line}")),
    ],
    &[|it| it.replace('\n', "\r\n"), |it| it.replace('\n', "\r"), |it| it.trim_end().into()],
];

fn mangle(text: &str, choices: [usize; 6]) -> Vec<u8> {
    let changes = STAGES.iter().zip(choices).filter_map(|(stage, choice)| stage.get(choice));
    let text = changes.fold(text.to_owned(), |text, change| change(&text));
    match choices[5] {
        0 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        1 => format!("\u{feff}{text}").into(),
        _ => text.into(),
    }
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Interrupts, String> {
    let root = root_of_bytes(&[("proc/interrupts", bytes.as_ref())]);
    Interrupts::read(root.path()).map_err(|error| error.to_string())
}

fn read_softirqs(bytes: impl AsRef<[u8]>) -> Result<Softirqs, String> {
    let root = root_of_bytes(&[("proc/softirqs", bytes.as_ref())]);
    Softirqs::read(root.path()).map_err(|error| error.to_string())
}

/// Breaks lines as a terminal does, or between words as a mailer does.
fn wrap(text: &str, width: usize, between_words: bool) -> String {
    each_line(text, |_, mut line| {
        let mut parts = Vec::new();
        while line.trim_end().len() > width {
            let at = line[..=width].rfind(' ').filter(|_| between_words).unwrap_or(width);
            let (part, rest) = line.split_at(at);
            parts.push(if between_words { part.trim_end() } else { part });
            line = if between_words { rest.trim_start() } else { rest };
        }
        parts.push(line);
        parts.join("\n")
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_paste_reads_like_the_file(
        cpus in 1..6u64,
        lines in prop::collection::vec(0..LINES.len(), 1..5),
        base in prop::sample::select(vec![0, 17, 4_000_000_000]),
        (snapshots, headers) in (1..4usize, 0..3usize),
        choices in prop::array::uniform6(0..8usize),
    ) {
        let paste = |earlier: String, last: &str| {
            let all = (1..snapshots).map(|_| earlier.as_str()).chain([last]).enumerate();
            let has_header = |nth| headers == 2 || (headers, nth) == (1, 0);
            let all = all.map(|(nth, it)| if has_header(nth) { it } else { it.split_once('\n').unwrap().1 });
            mangle(&all.collect::<String>(), choices)
        };
        let clean = interrupts(cpus, &lines, base);
        let file = read(&clean).unwrap();
        for (row, line) in file.rows.iter().zip(&lines) {
            prop_assert_eq!(&row.actions, LINES[*line].1);
        }
        let copy = read(paste(interrupts(cpus, &lines, 5), &clean)).unwrap();
        prop_assert_eq!((&copy.cpus, &copy.rows), (&file.cpus, &file.rows));
        prop_assert_eq!(copy.notes.iter().any(|note| note.contains("snapshots")), snapshots > 1);

        let clean = softirqs(cpus, base);
        let copy = read_softirqs(paste(softirqs(cpus, 5), &clean)).unwrap();
        prop_assert_eq!(copy.rows, read_softirqs(clean).unwrap().rows);
    }

    #[test]
    fn a_wrapped_paste_reads_like_the_file_or_says_so(
        cpus in 1..12u64,
        lines in prop::collection::vec(0..LINES.len(), 1..5),
        width in 60..133usize,
        between_words: bool,
    ) {
        let clean = interrupts(cpus, &lines, 1234);
        let wrapped = wrap(&clean, width, between_words);
        match read(&wrapped) {
            Ok(copy) => prop_assert_eq!(copy.rows, read(&clean).unwrap().rows, "{}", wrapped),
            Err(error) => prop_assert!(error.contains("wrapped"), "{error}\n{wrapped}"),
        }
        let clean = softirqs(cpus, 1234);
        let wrapped = wrap(&clean, width, between_words);
        match read_softirqs(&wrapped) {
            Ok(copy) => prop_assert_eq!(copy.rows, read_softirqs(&clean).unwrap().rows, "{}", wrapped),
            Err(error) => prop_assert!(error.contains("wrapped"), "{error}\n{wrapped}"),
        }
    }

    #[test]
    fn a_paste_that_a_screen_cut_reads_like_the_file_or_says_so(
        cpus in 1..12u64,
        lines in prop::collection::vec(0..LINES.len(), 1..5),
        width in prop::sample::select(vec![80, 100, 120, 132]),
    ) {
        let clean = interrupts(cpus, &lines, 1234);
        let cut = each_line(&clean, |_, line| line.chars().take(width).collect());
        match read(&cut) {
            Ok(copy) if copy.notes.concat().contains("cut off") => {}
            Ok(copy) => prop_assert_eq!(copy.rows, read(&clean).unwrap().rows, "{}", cut),
            Err(error) => prop_assert!(error.contains("cut off"), "{error}\n{cut}"),
        }
    }
}

#[test]
fn what_a_copy_has_lost_is_named() {
    for (text, cause) in [
        ("CPU0 CPU1 24: 1 2 PCI-MSI 1-edge a LOC: 3 4 Local timer interrupts", "line breaks"),
        ("CPU0 CPU1\n24: 1 2 PCI-MSI 1-edge a 25: 3 4 PCI-MSI 2-edge b", "line breaks"),
        ("CPU0 CPU1 ... CPU63\n24: 1 2 ... 9 PCI-MSI 1-edge a", "columns are left out"),
        ("24: 1 2 ... 9 PCI-MSI 1-edge a", "columns are left out"),
        ("CPU0 CPU1\n24: 1,000 2 PCI-MSI 1-edge a", "separators"),
        ("CPU0 CPU1\n24: 1 2 3 4 PCI-MSI 1-edge a", "4 counts for 2 CPUs"),
        ("CPU0 CPU1\n24: 1 2 PCI-MSI 1-edge a\nLOC: 3", "1 counts for 2 CPUs"),
        ("CPU0 CPU1\n24: 1 2", "cut off"),
        ("24: 1 2 48000000 12 Edge a", "add the `CPU0"),
        ("CPU0=20\n24: 1 PCI-MSI 1-edge a", "quoted-printable"),
        (" \0C\0P\0U\x000\0\n\0", "UTF-16"),
        ("CPU0\nHI: 1\nTIMER: 2", "copy of /proc/softirqs"),
    ] {
        let error = read(text).expect_err(text);
        assert!(error.contains(cause), "{text}: {error}");
    }
    let cut = each_line(&softirqs(8, 123_456), |_, line| line.chars().take(76).collect());
    assert!(read_softirqs(cut).unwrap_err().contains("cut"));
}

#[test]
fn what_is_left_out_or_assumed_is_noted() {
    let rows = "CPU0\n24: 5 PCI-MSI 1-edge a\n25: 6 PCI-MSI 2-edge b\n";
    for (text, total, note) in [
        (format!("{rows}[...]\nLOC: 1 Local timer interrupts"), 12, "rows that the total lacks"),
        (format!("{rows}CPU0\n24: 9 PCI-MSI 1-edge a\n^C"), 11, "the last whole one"),
        (format!("{rows}\nwhy is line 24: 5 so high?"), 11, "other text before 24"),
        (format!("{rows}CPU0\nHI: 1\nRCU: 2\n"), 11, ""),
        (format!("{rows}CPU0\n26: 1 PCI-MSI 3-edge c   <--- this one"), 12, ""),
        ("| | CPU0 |\n|--|--|\n| 24: | 5 | PCI-MSI | 1-edge | a |".into(), 5, ""),
    ] {
        let copy = read(&text).unwrap();
        let notes = copy.notes.concat();
        assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{text}: {notes}");
        assert_eq!(copy.total(), total, "{text}");
        assert!(
            copy.rows.iter().flat_map(|row| &row.actions).all(|name| name.len() == 1),
            "{text}"
        );
    }
}

#[test]
fn a_kernel_may_print_no_chip() {
    let rows =
        read("  CPU0\n 3:  4   serial\n 4:  0   mmc0 cd\n 5:  1   usb1, usb2\n").unwrap().rows;
    let names: Vec<_> = rows.iter().map(|row| row.actions.join("+")).collect();
    assert_eq!(names, ["serial", "mmc0 cd", "usb1+usb2"]);
    let idle =
        read("  CPU0\n 7:  36   IO-APIC-edge\n 8:  1   cpuic\n 9:  1   cpuic  a\n").unwrap().rows;
    assert!(idle[0].actions.is_empty() && idle[1].actions.is_empty());
}

/// A file in which `TLB` and `MCP` are counted twice unless their rows are recognised.
const X86: &str = "           CPU0       CPU1       
 16:        300          0   IO-APIC   16-fasteoi   vmwgfx, snd_ens1371
 17:         20          1   IO-APIC   17-fasteoi   ata_piix
 18:          0       4000   IO-APIC   18-fasteoi   eth0 (queue 3)
LOC:        100        100   Local timer interrupts
CAL:         50         50   Function call interrupts
TLB:          7          7   TLB shootdowns
MCP:          2          2   Machine check polls
ERR:          0
";

fn with_second_row(change: fn(&str) -> String) -> String {
    each_line(X86, |number, line| if number == 3 { change(line) } else { line.into() })
}

#[test]
fn what_surrounds_a_table_or_its_lines_is_passed_over() {
    let file = read(X86).unwrap();
    assert_eq!(file.total(), 4621);
    let framed = [
        each_line(X86, |_, line| format!("        \"{line}\",")),
        each_line(X86, |_, line| format!("{line}^M")),
        each_line(X86, |_, line| format!("{line}^M$")),
        each_line(X86, |_, line| format!("{line}$")),
        each_line(X86, |_, line| format!("│{line:90}│")),
        each_line(X86, |_, line| format!("{line:90}│ top - load average 0.1")),
        each_line(X86, |_, line| format!("app-1  | {line}")),
    ];
    let headless = framed.iter().map(|text| text.split_once('\n').unwrap().1.to_owned());
    let others = [
        with_second_row(|row| format!("{row}   (this one)")),
        with_second_row(|row| format!("{row} !!!")),
        with_second_row(|row| format!("*{row}*")),
        with_second_row(|row| format!("{row}\n--More--(50%)")),
        X86.replace('-', "–"),
        X86.replace('-', "\\-").replace('_', "\\_"),
        format!("{X86}\nThanks,\nJoe\nTEL: 555 1234\n"),
        format!("{X86}\nMTU: 9000\n"),
        format!("{X86}\n[ 12.5] RAX: 0000000000000000 RBX: 0000000000000001\n"),
    ];
    for text in framed.iter().cloned().chain(headless).chain(others) {
        assert_eq!(read(&text).expect(&text).rows, file.rows, "{text}");
    }
}

#[test]
fn rows_of_two_tables_or_of_part_of_one_are_not_taken_for_a_whole() {
    for (text, cause) in [
        (each_line(X86, |_, line| format!("node01: {line}\nnode02: {line}")), "mixes the rows"),
        (with_second_row(|row| format!("-{row}\n+{row}")), "a diff"),
        (with_second_row(|row| format!("3c3\n< {row}\n---\n> {row}")), "a diff"),
        (X86.replace(" 16:", "6:"), "lost its first digits"),
    ] {
        let error = read(&text).expect_err(&text);
        assert!(error.contains(cause), "{text}: {error}");
    }
    let last_words = X86.replace("Local timer ", "").replace("Function call ", "");
    let last_words = last_words.replace("TLB shoot", "shoot").replace("Machine check ", "");
    assert_eq!(read(last_words).unwrap().total(), 4621);
    for gap in ["<snip lots of rows>", "\n(rows omitted)\n", ".\n.\n.", "\nand so on\n"] {
        let text = each_line(X86, |number, line| if number == 3 { gap } else { line }.into());
        assert!(read(&text).unwrap().notes.concat().contains("the total lacks"), "{text}");
    }
}
