//! The library's example, run as a user would.

use perf_irq_tests::example::check_before_and_after;
use perf_irq_tests::{Cmd, Result, Test, need, tests};

pub fn tests() -> Vec<Test> {
    tests![a_short_program_samples_stores_and_compares]
}

fn a_short_program_samples_stores_and_compares() -> Result {
    need::bpf()?;
    let (program, directory) =
        (need::file(env!("CARGO_BIN_EXE_before-and-after"))?, tempfile::tempdir()?);
    let run = Cmd::new(program).dir(directory.path()).run()?.ok()?;
    check_before_and_after("perf-irq/examples/before_and_after.rs", &run.stdout, directory.path())
}
