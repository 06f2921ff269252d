//! `report`, on perf's files, on damaged ones, on made-up ones and on address traces.

mod damage;
mod formats;
mod losses;
mod perf_files;
mod traces;

use std::path::PathBuf;

fn fixture(name: &str) -> PathBuf {
    perf_irq_tests::checkout().join("tests/report/fixtures").join(name)
}

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([
        perf_files::tests(),
        formats::tests(),
        losses::tests(),
        traces::tests(),
        damage::tests(),
    ])
}
