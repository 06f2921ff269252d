//! `record`, checked against programs of known shape and against perf.

mod contexts;
mod files;
mod layers;
mod library;
mod long_runs;
mod programs;
mod support;

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([
        programs::tests(),
        contexts::tests(),
        files::tests(),
        layers::tests(),
        library::tests(),
        long_runs::tests(),
    ])
}
