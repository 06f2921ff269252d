//! `stat diff`.

mod print;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use perf_irq::runs::{Comparison, Run};

use super::files::{DEFAULT_PATH, is_same_file};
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
    #[arg(default_value = DEFAULT_PATH)]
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
    if args.output.iter().any(|output| inputs.iter().any(|input| is_same_file(output, input))) {
        return Err(exit::usage("-o would overwrite a stored run; name another file"));
    }
    let load =
        |path: &Path| Run::load(path).inspect(|run| run.warnings().iter().for_each(exit::warn));
    let comparison = Comparison::new(&load(&args.a)?, &load(&args.b)?)?;
    let mut out = Output::create(args.output.as_deref())?;
    print::Document::new(inputs, &comparison).write(&mut out, args.format)?;
    out.flush()?;
    comparison.warnings().iter().for_each(exit::warn);
    Ok(ExitCode::SUCCESS)
}
