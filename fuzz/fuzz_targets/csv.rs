//! A function table and an address trace, as `report --func-input` and `--trace` read them.
#![no_main]

// The readers are part of the binary. These modules stand where they expect their neighbours.
#[allow(dead_code)]
#[path = "../../perf-irq/src/cli/report"]
mod report {
    pub mod profile;
    pub mod trace;

    mod args {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Key {
            Context,
            Comm,
            Pid,
            Tid,
            Cpu,
            Symbol,
            Dso,
            File,
        }
    }
}

mod exit {
    pub fn usage(message: impl std::fmt::Display) -> anyhow::Error {
        anyhow::anyhow!("{message}")
    }
}

use std::sync::LazyLock;

use clap::Parser;
use perf_irq_fuzz::{file, halves, root};

#[derive(Parser)]
struct Args {
    input: Option<String>,
    #[command(flatten)]
    trace: report::trace::TraceArgs,
}

static ARGS: LazyLock<[Args; 2]> = LazyLock::new(|| {
    let table = format!("--func-input={}", root().join("table").display());
    [Args::parse_from(["", &table]), Args::parse_from(["", &table, "--delta=100"])]
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (table, trace) = halves(data);
    file("table", table);
    let args = &ARGS[data.len() % 2].trace;
    if let Ok(profile) = report::trace::read(&file("trace", trace), args) {
        let samples = profile.stacks.iter().map(|stack| stack.weight.samples);
        assert_eq!(samples.fold(0, u64::saturating_add), profile.samples);
        assert_eq!(profile.stacks.len(), profile.functions.len());
    }
});
