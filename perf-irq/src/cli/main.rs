//! The `perf-irq` command.

mod compare;
mod diagnose;
mod doctor;
mod exit;
mod explain;
mod flags;
mod late;
mod list;
mod logger;
mod manual;
mod noise;
mod options;
mod output;
mod perf_habits;
mod record;
mod report;
mod script;
mod serve;
mod stat;
mod top;
mod trace;
mod trial;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Count and sample Linux perf events inside interrupt contexts
///
/// Examples:
///   perf-irq diagnose                               what is wrong, and what to change
///   perf-irq stat sleep 5                           what every interrupt cost
///   perf-irq stat --irq='nvme*' -e cycles sleep 5   one device's cycles
///   perf-irq top                                    watch them live
#[derive(Parser)]
#[command(name = "perf-irq", version, verbatim_doc_comment)]
#[command(max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Say what is being done; twice adds the BPF programs' own diagnostics
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 900)]
    verbose: u8,

    /// The kernel's BTF, raw or in a vmlinux, for a kernel that was built without
    #[arg(long, global = true, value_name = "FILE", display_order = 901)]
    btf: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    Diagnose(Box<diagnose::Args>),
    Stat(Box<stat::Args>),
    List(Box<list::Args>),
    Explain(Box<explain::Args>),
    Doctor(Box<doctor::Args>),
    Top(Box<top::Args>),
    Trace(Box<trace::Args>),
    Noise(Box<noise::Args>),
    Late(Box<late::Args>),
    Try(Box<trial::Args>),
    Serve(Box<serve::Args>),
    Record(Box<record::Args>),
    Report(Box<report::Args>),
    Script(Box<script::Args>),
    Diff(Box<compare::Args>),
    Completions(manual::CompletionsArgs),
    #[command(hide = true)]
    Man(manual::ManArgs),
}

fn main() -> ExitCode {
    let cli = parse(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    logger::install(cli.verbose);
    exit::after_output(run(cli).unwrap_or_else(|error| exit::report(&error)))
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    cli.btf.map(perf_irq::use_btf).transpose()?;
    match cli.command {
        Command::Diagnose(args) => diagnose::run(*args),
        Command::Stat(args) => stat::run(*args),
        Command::List(args) => list::run(*args),
        Command::Explain(args) => explain::run(*args),
        Command::Doctor(args) => doctor::run(*args),
        Command::Top(args) => top::run(*args),
        Command::Trace(args) => trace::run(*args),
        Command::Noise(args) => noise::run(*args),
        Command::Late(args) => late::run(*args),
        Command::Try(args) => trial::run(*args),
        Command::Serve(args) => serve::run(*args),
        Command::Record(args) => record::run(*args),
        Command::Report(args) => report::run(*args),
        Command::Diff(args) => compare::run(*args),
        Command::Script(args) => {
            script::run(*args, |words| run(parse(words).unwrap_or_else(|error| error.exit())))
        }
        Command::Completions(args) => manual::completions(args, Cli::command()),
        Command::Man(args) => manual::man_pages(args, Cli::command()),
    }
}

/// perf takes `stat -e cycles record CMD` for `stat record -e cycles CMD`, so a workload that
/// starts with one of the command's own subcommands, with no `--` before it, is read that way.
/// `top irq` and `stat irq` are `top` and `stat`.
fn parse(mut words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let mut cli = perf_habits::accept(Cli::command());
    let try_parse = |cli: &mut clap::Command, words: &[OsString]| {
        cli.try_get_matches_from_mut(words).map_err(|error| perf_habits::advise(error, words))
    };
    let matches = try_parse(&mut cli, &words)?;
    if let Some((name, options)) = matches.subcommand()
        && let Ok(Some(workload)) = options.try_get_raw("workload")
        && let start = words.len() - workload.len()
        && words[start - 1] != "--"
    {
        if ["stat", "top"].contains(&name) && words[start] == "irq" {
            words.remove(start);
        } else if cli
            .find_subcommand(name)
            .is_some_and(|c| c.find_subcommand(&words[start]).is_some())
            && let Some(command) = words.iter().skip(1).position(|word| word == name)
        {
            words[command + 2..=start].rotate_right(1);
        }
        return Cli::from_arg_matches(&try_parse(&mut cli, &words)?);
    }
    Cli::from_arg_matches(&matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_options_clash() {
        perf_habits::accept(Cli::command()).debug_assert();
    }
}
