//! `report`, on perf's files, on damaged ones, on made-up ones and on address traces.

mod damage;
mod diff;
mod formats;
mod losses;
mod newest_perf;
mod perf_files;
mod program;
mod symbols;
mod traces;
mod views;

use std::path::PathBuf;

fn fixture(name: &str) -> PathBuf {
    perf_irq_tests::checkout().join("tests/report/fixtures").join(name)
}

fn main() -> std::process::ExitCode {
    perf_irq_tests::run_tests([
        perf_files::tests(),
        newest_perf::tests(),
        symbols::tests(),
        views::tests(),
        diff::tests(),
        formats::tests(),
        losses::tests(),
        traces::tests(),
        damage::tests(),
    ])
}
