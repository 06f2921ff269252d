//! End-to-end tests of `diagnose`. The causes that only a guest can have are planted in tests/guest.

mod captures;
mod healthy;
mod planted;

use perf_irq_tests::{Result, Run, ensure};
use serde_json::Value;

/// The first finding, which must be a problem with this code.
fn first_problem(run: Run, code: &str) -> Result<Value> {
    let run = run.exits(3)?;
    let first = run.json()?["findings"][0].clone();
    ensure!(first["code"] == code && first["severity"] == "problem", "expected {code} from {run}");
    Ok(first)
}

fn is_soak() -> bool {
    std::env::var_os("PERF_IRQ_SOAK").is_some()
}

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([captures::tests(), planted::tests(), healthy::tests()])
}
