//! The scripts that come with perf-irq.

use std::io::Write;

use crate::exit;
use crate::output::Output;

pub struct Shipped {
    pub name: &'static str,
    arguments: &'static str,
    summary: &'static str,
    /// The perf-irq command that records what the script reads.
    pub record: &'static [&'static str],
    pub source: &'static str,
}

const IRQ_TRACEPOINTS: &[&str] = &[
    "record",
    "--unbound",
    "-a",
    "-e",
    "irq:irq_handler_entry,irq:irq_handler_exit,irq:softirq_raise,irq:softirq_entry,irq:softirq_exit",
];

const SHIPPED: &[Shipped] = &[
    Shipped {
        name: "handler-cpi",
        arguments: "",
        summary: "cycles per instruction of each handler (needs a hardware PMU)",
        record: &["stat", "record", "-e", "{cycles,instructions}"],
        source: include_str!("shipped/handler-cpi.py"),
    },
    Shipped {
        name: "irq-timeline",
        arguments: "",
        summary: "each hardirq, and the softirqs that it raised",
        record: IRQ_TRACEPOINTS,
        source: include_str!("shipped/irq-timeline.py"),
    },
    Shipped {
        name: "slowest-handlers",
        arguments: "[COUNT]",
        summary: "the longest calls of handlers and softirqs",
        record: IRQ_TRACEPOINTS,
        source: include_str!("shipped/slowest-handlers.py"),
    },
];

pub fn find(name: &str) -> anyhow::Result<&'static Shipped> {
    SHIPPED.iter().find(|script| script.name == name).ok_or_else(|| {
        let names: Vec<_> = SHIPPED.iter().map(|script| script.name).collect();
        exit::usage(format!(
            "no shipped script is named {name}; there are {}. Run a script of your own with -s FILE",
            names.join(", ")
        ))
    })
}

pub fn list() -> std::io::Result<()> {
    let mut out = Output::stdout();
    writeln!(out, "List of available trace scripts:")?;
    for Shipped { name, arguments, summary, .. } in SHIPPED {
        writeln!(out, "  {:<28} {summary}", format!("{name} {arguments}"))?;
    }
    out.flush()
}
