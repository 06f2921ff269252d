//! `stat diff`.

mod compare;
mod print;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::formulas::Plans;
use super::measurement::Aggregation;
use super::report::Report;
use super::stored::{self, StoredRun, WholeRuns};
use super::{Measurement, Setup};
use crate::exit;
use crate::output::{Format, Output};

/// Compare two stored runs, handler by handler and call by call
///
/// Example:
///   perf-irq stat diff before.data after.data
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The run to compare against
    #[arg(default_value = "perf.data.old")]
    a: PathBuf,

    /// The run to compare
    #[arg(default_value = stored::DEFAULT_PATH)]
    b: PathBuf,

    /// How to print the comparison
    #[arg(long, default_value = "text")]
    format: Format,

    /// Write to this file and not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let inputs = [args.a.as_path(), &args.b];
    if args
        .output
        .iter()
        .any(|output| inputs.iter().any(|input| stored::is_same_file(output, input)))
    {
        return Err(exit::usage("-o would overwrite a stored run; name another file"));
    }
    let (a, b) = (read(&args.a)?, read(&args.b)?);
    let (a, b) = (report(&a)?, report(&b)?);
    let mut warnings = Vec::new();
    for (path, report) in inputs.iter().zip([&a, &b]) {
        let own = report.snapshot.caveats().into_iter();
        warnings.extend(own.map(|warning| format!("{}: {warning}", path.display())));
    }
    let is_corrected =
        |report: &Report| report.snapshot.probe.as_ref().map(|probe| probe.corrected);
    if is_corrected(&a).zip(is_corrected(&b)).is_some_and(|(a, b)| a != b) {
        warnings.push("only one of the runs has the probe's cost taken off".into());
    }
    let comparison = print::Comparison {
        schema: super::render::json::SCHEMA,
        a: print::Side::new(&args.a, &a),
        b: print::Side::new(&args.b, &b),
        rows: compare::rows(&a, &b),
        warnings,
    };
    let mut out = Output::create(args.output.as_deref())?;
    comparison.write(&mut out, args.format)?;
    out.flush()?;
    comparison.warnings.iter().for_each(exit::warn);
    Ok(ExitCode::SUCCESS)
}

/// CPUs and victims differ from run to run, so each context is compared as a whole.
fn read(path: &Path) -> anyhow::Result<(Setup, Vec<Measurement>)> {
    let (mut run, mut whole_runs) = (StoredRun::open(path)?, WholeRuns::default());
    while let Some(measurement) = run.next_measurement()? {
        whole_runs.add(measurement);
    }
    let setup = Setup { aggregation: Aggregation::Global, by: Vec::new(), ..run.setup };
    Ok((setup, whole_runs.finish()))
}

fn report((setup, runs): &(Setup, Vec<Measurement>)) -> anyhow::Result<Report<'_>> {
    Report::new(setup, runs, &Plans(vec![setup.formulas.plan()?]))
}
