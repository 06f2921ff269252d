//! The tests that take too long for CI.

mod exporter;
mod fuzz;
mod seeds;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::shell::{self, Checked, cargo};
use crate::{dist, lab};

#[derive(clap::Args)]
pub struct Args {
    /// Run only this part
    part: Option<Part>,
    /// How long the exporter and each fuzz target run
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    minutes: u32,
    /// Fuzz only this target; repeatable
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// How many targets to fuzz at once [default: one for each CPU]
    #[arg(long)]
    jobs: Option<std::num::NonZeroUsize>,
    /// Test this perf-irq, rather than build one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Part {
    /// tests/faults at full size: 200 kills, ten seconds stopped
    Faults,
    /// tests/trial at full size: 300 kills, twenty trials that change nothing
    Trials,
    /// Twenty runs of `diagnose` each, idle and under a healthy load, find no problem
    Diagnose,
    /// The exporter's memory stays flat and under 20 MB
    Exporter,
    /// Each parser under libFuzzer
    Fuzz,
    /// The guests that CI leaves out; they always get a perf-irq built for them
    Lab,
    /// The binaries and packages of a release, each tried in a guest
    Dist,
}

pub fn run(args: Args) -> Result<()> {
    let duration = Duration::from_secs(60) * args.minutes;
    let binary = || match &args.binary {
        Some(binary) => binary.canonicalize().context(format!("no {}", binary.display())),
        None => shell::build_perf_irq("release"),
    };
    let parts = args.part.as_ref().map_or(Part::value_variants(), std::slice::from_ref);
    let mut failures = Vec::new();
    for part in parts {
        let result = match part {
            Part::Faults => binary().and_then(|binary| at_full_size("faults", &binary)),
            Part::Trials => binary().and_then(|binary| at_full_size("trial", &binary)),
            Part::Diagnose => binary().and_then(|binary| at_full_size("diagnose", &binary)),
            Part::Exporter => binary().and_then(|binary| exporter::run(&binary, duration)),
            Part::Fuzz => binary().and_then(|it| fuzz::run(&it, &args.target, args.jobs, duration)),
            Part::Lab => lab::soak(),
            Part::Dist => dist::soak(),
        };
        failures.extend(result.err().map(|error| format!("{error:#}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn at_full_size(area: &str, binary: &Path) -> Result<()> {
    let programs = shell::build(cargo().args(["test", "--no-run", "--test", area]))?;
    let tests = programs.iter().find(|program| program.is_test).context("cargo built no test")?;
    // sudo clears the environment, so the variables go through env.
    let binary = OsString::from_iter(["PERF_IRQ_BIN=".as_ref(), binary.as_os_str()]);
    shell::as_root("env")?.arg("PERF_IRQ_SOAK=1").arg(binary).arg(&tests.path).run()
}
