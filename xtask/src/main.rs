//! Development tasks: `cargo xtask --help`.

mod bench;
mod build_ebpf;
// Until every task that uses them has landed.
#[allow(dead_code)]
mod cache;
mod run;
#[allow(dead_code)]
mod rust_src;
#[allow(dead_code)]
mod shell;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for perf-irq.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build perf-irq and run it as root
    Run(run::Args),
    /// Regenerate the committed BPF object
    BuildEbpf(build_ebpf::Args),
    /// Measure what perf-irq costs
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Run(args) => run::run(args),
        Task::BuildEbpf(args) => build_ebpf::run(args),
        Task::Bench(args) => bench::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
