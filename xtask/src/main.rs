//! Development tasks: `cargo xtask --help`.

mod api;
mod arch;
mod bench;
mod build_ebpf;
mod cache;
mod check_install;
mod dist;
mod lab;
mod run;
mod rust_src;
mod shell;
mod soak;
#[cfg(test)]
mod structure;
mod tally;
mod test;
mod timing;

use std::process::ExitCode;

use clap::Parser;

/// Development tasks for perf-irq.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build perf-irq and run it as root
    Run(run::Args),
    /// Run all tests, the guests' included
    Test(test::Args),
    /// Test on real kernels under QEMU, or run a command there
    Lab(lab::Args),
    /// Regenerate the committed BPF object
    BuildEbpf(build_ebpf::Args),
    /// Measure what perf-irq costs
    Bench(bench::Args),
    /// Run the long tests: faults at full size, the exporter's memory, fuzzers and more guests
    Soak(soak::Args),
    /// Check that what the manual shows of the libraries is still there, and list other changes
    Api(api::Args),
    /// Make a static binary, a tarball and a .deb for each architecture
    Dist(dist::Args),
    /// Install from git and from packaged crates, outside the checkout, and run the results
    CheckInstall(check_install::Args),
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Run(args) => run::run(args),
        Task::Test(args) => test::run(args),
        Task::Lab(args) => lab::run(args),
        Task::BuildEbpf(args) => build_ebpf::run(args),
        Task::Bench(args) => bench::run(args),
        Task::Soak(args) => soak::run(args),
        Task::Api(args) => api::run(args),
        Task::Dist(args) => dist::run(args),
        Task::CheckInstall(args) => check_install::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
