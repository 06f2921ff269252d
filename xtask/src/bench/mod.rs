//! What perf-irq costs, as ratios to its peers in the same run. docs/performance.md has the method.

mod clock_pair;
mod cold;
mod empty_pair;
mod loads;
mod noise;
mod overhead;
mod readers;
mod report;
mod rounds;
mod scale;
mod script;
mod splits;
mod startup;
mod wakeups;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::shell::{self, Checked};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    /// Added time per softirq
    Overhead,
    /// Added time per callback, poll and work item, against bpftrace
    Splits,
    /// What a short interrupt reads on a warm, a cold and an idle CPU
    Cold,
    /// What `noise` says that a disk's interrupt takes, against a plain clock loop
    Noise,
    /// Added time per wake-up in `late`, against runqslower
    Wakeups,
    /// Time and memory of `stat -- true`
    Startup,
    /// Snapshots of made-up machines
    Snapshots,
    /// Listing and rendering on made-up machines
    Scale,
    /// A Python script against `perf script`
    Script,
    /// `report` against `perf report`
    Report,
    /// Peak memory of reading long files
    Readers,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// Measure this binary, and build none
    #[arg(long)]
    binary: Option<PathBuf>,
    /// In `overhead`, measure this perf-irq too, in the same rounds
    #[arg(long, value_name = "BINARY")]
    against: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(shell::is_root(), "the benchmark attaches BPF programs: run it as root");
    let binary = args.binary.map_or_else(|| shell::build_perf_irq("release"), Ok)?;
    let all = <Part as clap::ValueEnum>::value_variants();
    for part in if args.parts.is_empty() { all } else { &args.parts } {
        match part {
            Part::Overhead => overhead::run(&binary, args.against.as_deref())?,
            Part::Splits => splits::run(&binary)?,
            Part::Cold => cold::run(&binary)?,
            Part::Noise => noise::run(&binary)?,
            Part::Wakeups => wakeups::run(&binary)?,
            Part::Snapshots => {
                shell::cargo().args(["run", "--quiet", "--bin", "snapshot_scale"]).run()?
            }
            Part::Report => report::run(&binary)?,
            Part::Readers => readers::run(&binary)?,
            Part::Script => script::run(&binary)?,
            Part::Scale => scale::run(&binary)?,
            Part::Startup => startup::run(&binary)?,
        }
        println!();
    }
    Ok(())
}

/// How a figure stands to its target.
fn verdict(figure: f64, at_most: f64) -> &'static str {
    if figure <= at_most { "met" } else { "MISSED" }
}
