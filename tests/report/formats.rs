//! Sorting, filters and formats, on a made-up recording whose answers are known.

use std::fs::File;

use perf_core::Attr;
use perf_core::internal::data::{Event, Writer};
use perf_core::internal::sampling::Comm;
use perf_core::internal::sampling::abi::{field, kind, misc};
use perf_core::internal::sampling::encode::{self, Put};
use perf_core::internal::symbols::{KERNEL_SYMBOLS_NOTE, Symbol};
use perf_irq::{Context, ContextId};
use perf_irq_tests::{Cmd, Result, Run, Test, need, perf_irq, scratch_dir, tests};

use crate::fixture;

const HOSTILE: &str = "=a\x1b[2J;<b>&\"";
const FUNCTIONS: [(&str, &str); 6] = [
    ("read", ""),
    ("handle_softirqs", ""),
    ("net_rx_action", ""),
    ("poll", "nic"),
    ("irq", "nic"),
    (HOSTILE, ""),
];

/// The event's id, the CPU, how many samples, and the stack from its leaf as indices of `FUNCTIONS`.
const STACKS: [(u64, u32, u32, &[u64]); 6] = [
    (1, 0, 50, &[3, 3, 2, 1, 0]),
    (1, 1, 20, &[2, 1]),
    (2, 1, 15, &[4]),
    (2, 1, 10, &[5, 4]),
    (2, 1, 5, &[99]),
    (3, 0, 7, &[2, 1]),
];

pub fn tests() -> Vec<Test> {
    tests![
        a_file_of_format_version_1_reads_as_it_always_did,
        csv_adds_contexts_up_and_counts_the_unknown,
        children_count_recursion_once,
        filters_keep_what_they_name,
        stacks_are_rooted_at_the_context,
        outside_text_stays_text,
        the_flame_graph_is_well_formed,
        pprof_is_a_gzipped_profile,
        the_input_is_never_overwritten,
    ]
}

fn write_recording(file: File) -> Result {
    let mut writer = Writer::new(file);
    let mut attr = Attr::new(Attr::TYPE_HARDWARE, 0);
    attr.sample_type = field::IDENTIFIER | field::IP | field::TID | field::CPU | field::CALLCHAIN;
    attr.sample_period = 1000;
    let net_rx = ContextId::new(Context::Softirq, "NET_RX");
    let handler = ContextId::new(Context::Hardirq, "eth0").on_line(Some(11), Some(1));
    for (id, name, context) in
        [(1, "cycles", &net_rx), (2, "cycles", &handler), (3, "misses", &net_rx)]
    {
        writer.add_event(Event::new(name, &attr.to_bytes(128), vec![id]).with_label(context));
    }
    let address = |function: u64| 0xc000_0000 + 0x100 * function;
    for (index, (name, module)) in (0..).zip(FUNCTIONS) {
        let symbol = Symbol {
            start: address(index),
            end: address(index + 1),
            name,
            module,
            ..<_>::default()
        };
        writer.note(KERNEL_SYMBOLS_NOTE, symbol.note_line().as_bytes())?;
    }
    writer.write(&encode::comm(&Comm { pid: 7, tid: 7, name: b"victim", exec: false }, &[]));
    for (id, cpu, count, stack) in STACKS {
        let tid = if cpu == 0 { 7 } else { 0 };
        let sample = encode::record(kind::SAMPLE, misc::KERNEL, |out| {
            out.u64(id)
                .u64(address(stack[0]))
                .u32(tid)
                .u32(tid)
                .u32(cpu)
                .u32(0)
                .u64(stack.len() as u64);
            stack.iter().fold(out, |out, &function| out.u64(address(function)))
        });
        (0..count).for_each(|_| writer.write(&sample));
    }
    writer.finish()?;
    Ok(())
}

fn in_directory<T>(body: impl FnOnce(&std::path::Path) -> Result<T>) -> Result<T> {
    let directory = scratch_dir()?;
    write_recording(File::create(directory.path().join("perf.data"))?)?;
    body(directory.path())
}

fn report(words: &str) -> Result<Run> {
    in_directory(|directory| perf_irq("report").words(words).dir(directory).run())
}

fn a_file_of_format_version_1_reads_as_it_always_did() -> Result {
    let run = perf_irq("report --format folded -i").arg(fixture("version-1.data")).run()?.ok()?;
    assert_eq!(run.stdout, std::fs::read_to_string(fixture("version-1.folded"))?);
    Ok(())
}

fn csv_adds_contexts_up_and_counts_the_unknown() -> Result {
    let run = report("--format csv")?.ok()?.stderr_has("one event, here cycles")?;
    let expected = r#"Function name,File name,Times Encountered,Percentage
"poll","[nic]",50,50.00%
"net_rx_action","[kernel.kallsyms]",20,20.00%
"irq","[nic]",15,15.00%
"'=a\x1b[2J;<b>&""","[kernel.kallsyms]",10,10.00%
"UNKNOWN","UNKNOWN",5,5.00%
"#;
    assert_eq!(run.stdout, expected);
    Ok(())
}

fn children_count_recursion_once() -> Result {
    let json = report("--format json --children -e cycles --softirq=all -s sym")?.ok()?.json()?;
    let rows = json["rows"].as_array().into_iter().flatten();
    let rows: Vec<_> = rows
        .map(|r| format!("{} {} {}", r["symbol"], r["samples"], r["children"]["samples"]))
        .collect();
    assert_eq!(rows, [r#""net_rx_action" 20 70"#, r#""handle_softirqs" 0 70"#, r#""poll" 50 50"#]);
    assert_eq!(json["samples"], 107);
    Ok(())
}

fn filters_keep_what_they_name() -> Result {
    for (filter, kept) in [
        ("--softirq=net_rx", 70),
        ("--softirq=3 --cpu 1", 20),
        ("--hardirq=11:1", 30),
        ("--irq=eth*", 30),
        ("--hardirq=eth[01]", 30),
        ("--softirq=net_*", 70),
        ("--context net_rx,11:eth0", 100),
        ("--hardirq=8-12 --softirq=all", 100),
        ("--context hardirq", 30),
        ("--comm victim", 50),
        ("--tid 0", 50),
        ("--module nic", 65),
        ("--dso [kernel.kallsyms]", 30),
        ("--symbol net_*,UNKNOWN", 25),
    ] {
        let json = report(&format!("--format json -e cycles {filter}"))?.ok()?.json()?;
        let rows = json["rows"].as_array().into_iter().flatten();
        assert_eq!(rows.filter_map(|row| row["samples"].as_u64()).sum::<u64>(), kept, "{filter}");
    }
    report("--hardirq=11:0")?.exits(2)?.stderr_has("hardirq:11.1:eth0")?;
    // The name of an I2C device, and no range of lines.
    report("--hardirq=1-0048")?.exits(2)?.stderr_has("'1-0048'")?;
    report("--file none.c")?.ok()?.stderr_has("none of the 107 samples").map(drop)
}

fn stacks_are_rooted_at_the_context() -> Result {
    let folded = |options| {
        Ok::<_, anyhow::Error>(
            report(&format!("--format folded -e cycles -C 0 {options}"))?.ok()?.stdout,
        )
    };
    assert_eq!(folded("")?, "softirq:NET_RX;handle_softirqs;net_rx_action;poll;poll 50\n");
    assert!(
        folded("--full-stacks -s comm")?.starts_with("softirq:NET_RX;victim;read;handle_softirqs;")
    );
    Ok(())
}

fn outside_text_stays_text() -> Result {
    for format in ["text", "json", "csv", "folded", "svg"] {
        let text = report(&format!("--format {format}"))?.ok()?.stdout;
        assert!(text.contains("=a") && !text.contains('\x1b'), "{text}");
    }
    report("--format folded")?.stdout_has("irq;=a\\x1b[2J:<b>&\" 10\n").map(drop)
}

fn the_flame_graph_is_well_formed() -> Result {
    let python = need::tool("python3")?;
    let list_titles = "import xml.etree.ElementTree as tree\n\
        for title in tree.parse('flame.svg').findall('.//{*}title'): print(title.text)";
    let titles = in_directory(|directory| {
        perf_irq("report --format svg -e cycles -o flame.svg").dir(directory).run()?.ok()?;
        Cmd::new(python).arg("-c").arg(list_titles).dir(directory).run()?.ok()
    })?;
    titles.stdout_has("softirq:NET_RX (70 samples")?.stdout_has("<b>&\" (10 samples").map(drop)
}

fn pprof_is_a_gzipped_profile() -> Result {
    let (protoc, shell) = (need::tool("protoc")?, Cmd::new("sh").arg("-c"));
    let fields = in_directory(|directory| {
        perf_irq("report --format pprof -e misses -o profile").dir(directory).run()?.ok()?;
        shell.arg("gzip -d <profile | \"$0\" --decode_raw").arg(protoc).dir(directory).run()?.ok()
    })?;
    // The one sample's values are the varints 7 and 7000, and the first string is empty.
    let fields = fields.stdout_has(r#"2: "\007\3306""#)?.stdout_has("6: \"\"\n6: \"samples\"")?;
    fields.stdout_has("6: \"softirq:NET_RX\"").map(drop)
}

fn the_input_is_never_overwritten() -> Result {
    report("-o ./perf.data")?.exits(2)?.stderr_has("input").map(drop)
}
