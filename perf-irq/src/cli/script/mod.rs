//! `perf-irq script`.

mod contexts;
mod counts;
mod describe;
mod feed;
mod gaps;
mod generate;
mod interpreter;
mod language;
mod print;
mod sample_info;
mod shipped;
mod source;

use std::ffi::OsString;
use std::process::ExitCode;

use language::{Language, Script};
use source::{Source, SourceArgs};

use crate::exit;

/// Print a perf.data file, or run a Python or Perl script on it
///
/// Examples:
///   perf-irq script -F +context                      every sample, with its interrupt context
///   perf-irq script -s count.py                      run a script written for perf script
///   perf-irq script -g python                        write a starter for this file's events
///   perf-irq script record slowest-handlers sleep 5  record for a shipped script...
///   perf-irq script report slowest-handlers          ...and run it
#[derive(clap::Args)]
#[command(verbatim_doc_comment, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    shipped: Option<Shipped>,

    /// Run FILE.py, FILE.pl, python:FILE, perl:FILE or a shipped script
    #[arg(short, long, value_name = "FILE")]
    script: Option<OsString>,

    /// Write perf-script.py or perf-script.pl, with a handler for each event in the file
    #[arg(short, long, value_name = "LANGUAGE", ignore_case = true, conflicts_with = "script")]
    gen_script: Option<Language>,

    /// List the shipped scripts
    #[arg(short, long, conflicts_with_all = ["script", "gen_script"])]
    list: bool,

    /// The script's own arguments; put -- before them if the first is an option
    #[arg(trailing_var_arg = true, value_name = "ARGS")]
    arguments: Vec<OsString>,

    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    print: print::PrintArgs,
}

#[derive(clap::Subcommand)]
enum Shipped {
    /// Record what a shipped script needs
    ///
    /// Example:
    ///   perf-irq script record irq-timeline -o irq.data sleep 5
    #[command(verbatim_doc_comment)]
    Record {
        /// The script; `script -l` lists them
        name: String,

        /// Options of `record` (`stat record` for handler-cpi), then a workload
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "ARGS")]
        arguments: Vec<OsString>,
    },
    /// Run a shipped script
    ///
    /// Example:
    ///   perf-irq script report slowest-handlers -i irq.data 20
    #[command(verbatim_doc_comment)]
    Report {
        /// The script; `script -l` lists them
        name: String,

        /// The script's own arguments
        #[arg(value_name = "ARGS")]
        arguments: Vec<OsString>,

        #[command(flatten)]
        source: Box<SourceArgs>,
    },
}

/// `perf_irq` runs another perf-irq command, given its words.
pub fn run(
    args: Args,
    perf_irq: fn(Vec<OsString>) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    let (script, source) = match (args.shipped, &args.script) {
        (Some(_), Some(_)) => {
            return Err(exit::usage("put -- before a script's argument `record` or `report`"));
        }
        (Some(Shipped::Record { name, arguments }), None) => {
            let command = ["perf-irq"].iter().chain(shipped::find(&name)?.record);
            return perf_irq(command.map(OsString::from).chain(arguments).collect());
        }
        (Some(Shipped::Report { name, arguments, source }), None) => {
            (Some(Script::shipped(shipped::find(&name)?, arguments)), source.or(args.source))
        }
        (None, Some(spec)) => (Some(Script::find(spec, args.arguments)?), args.source),
        (None, None) if !args.arguments.is_empty() => {
            return Err(exit::usage(format!(
                "unexpected argument {0}; read a file with -i {0}, or run a script with -s {0}",
                args.arguments[0].display()
            )));
        }
        (None, None) => (None, args.source),
    };
    if args.list {
        shipped::list()?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut source = Source::open(source)?;
    match (script, args.gen_script) {
        (Some(script), _) => return feed::run(&script, &mut source),
        (None, Some(language)) => generate::write(source.header(), language)?,
        (None, None) => print::run(&args.print, &mut source)?,
    }
    Ok(ExitCode::SUCCESS)
}
