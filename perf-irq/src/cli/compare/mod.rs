//! `perf-irq diff`, which is also `stat diff`.

mod format;
mod profiles;
mod runs;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use perf_core::internal::data::Reader;

use self::format::Format;
use crate::exit;
use crate::options::sort::SortArgs;
use crate::options::{DEFAULT_PATH, FilterArgs, is_same_file};
use crate::output::OutputArgs;

/// Compare two stored runs handler by handler, or two recordings function by function
///
/// Examples:
///   perf-irq diff before.data after.data
///   perf-irq diff --format html -o change.html    perf.data.old and perf.data, as a page
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The file to compare against
    #[arg(default_value = "perf.data.old")]
    a: PathBuf,

    /// The file to compare
    #[arg(default_value = DEFAULT_PATH)]
    b: PathBuf,

    #[command(flatten)]
    out: OutputArgs<Format>,

    #[command(flatten)]
    sort: SortArgs,

    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let files = [args.a.as_path(), &args.b];
    if args.out.file().is_some_and(|output| files.iter().any(|file| is_same_file(output, file))) {
        return Err(exit::usage("-o would overwrite one of the two files; name another"));
    }
    match files.map(holds_samples) {
        [true, true] => profiles::compare(files, &args.sort, &args.filter, &args.out)?,
        _ if !args.sort.is_empty() || args.filter != FilterArgs::default() => {
            return Err(exit::usage(
                "--sort and the filters choose samples, so they need two recordings",
            ));
        }
        _ => runs::compare(files, &args.out)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Only peeks at the header, and leaves errors to the real read. A pipe is not opened, since it can
/// be read only once.
fn holds_samples(path: &Path) -> bool {
    (path.is_file() || path.is_dir())
        && Reader::open(path).is_ok_and(|reader| !reader.header().is_stat)
}
