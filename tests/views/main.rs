//! `trace`, `top`, `serve`, `noise` and `late`, run for real.

mod browser;
mod budgets;
mod delays;
mod hostile;
mod incidents;
mod pages;
mod prometheus;
mod serve;
mod terminal;
mod top;
mod trace;
mod waits;

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([
        trace::tests(),
        top::tests(),
        serve::tests(),
        prometheus::tests(),
        incidents::tests(),
        delays::tests(),
        waits::tests(),
        budgets::tests(),
        pages::tests(),
    ])
}
