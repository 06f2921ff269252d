//! Breaks perf-irq on purpose. Each case must end in right numbers or a clear message, and leave
//! nothing in the kernel. `cargo xtask soak faults` runs the same cases at full size.

mod company;
mod containers;
mod descriptors;
mod endings;
mod files;
mod kernel;
mod made_up;
mod memory;
mod no_btf;
mod output;
mod processes;
mod scale;
mod signals;
mod trial;
mod workloads;

use std::process::ExitCode;
use std::time::Duration;

use perf_irq_tests::{Test, run_tests};

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(containers::SEND) {
        return containers::send();
    }
    let groups = [
        company::tests(),
        containers::tests(),
        descriptors::tests(),
        files::tests(),
        no_btf::tests(),
        memory::tests(),
        output::tests(),
        endings::tests(),
        scale::tests(),
        signals::tests(),
        workloads::tests(),
    ];
    let limit = Duration::from_secs(sized(600, 3600));
    let limited = |tests: Vec<Test>| tests.into_iter().map(|test| test.timeout(limit)).collect();
    run_tests(groups.map(limited))
}

/// Picks the size of a case.
fn sized<T>(in_ci: T, in_soak: T) -> T {
    if std::env::var_os("PERF_IRQ_SOAK").is_some() { in_soak } else { in_ci }
}
