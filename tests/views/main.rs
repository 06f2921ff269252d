//! `trace`, `top` and `serve`, run for real.

mod hostile;
mod prometheus;
mod serve;
mod terminal;
mod top;
mod trace;

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([trace::tests(), top::tests(), serve::tests(), prometheus::tests()])
}
