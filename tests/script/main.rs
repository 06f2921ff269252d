//! End-to-end tests of `perf-irq script`, most of them against `perf script` on the same file.

mod aliases;
mod counts;
mod failures;
mod gaps;
mod handlers;
mod printing;
mod shipped;
mod stock;
mod support;

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([
        printing::tests(),
        stock::tests(),
        handlers::tests(),
        aliases::tests(),
        counts::tests(),
        shipped::tests(),
        gaps::tests(),
        failures::tests(),
    ])
}
