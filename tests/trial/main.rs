//! `perf-irq try`, on veths in a namespace of the tests' own. The guests have the other settings.
//! `cargo xtask soak trials` runs these at full size.

mod queues;
mod safety;
mod sandbox;
mod verdicts;

use std::process::ExitCode;

use perf_irq_tests::run_tests;

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(sandbox::SEND) {
        return sandbox::send();
    }
    if std::env::args().nth(1).as_deref() == Some(queues::TUNE) {
        return queues::tune();
    }
    run_tests([verdicts::tests(), safety::tests(), queues::tests()])
}
