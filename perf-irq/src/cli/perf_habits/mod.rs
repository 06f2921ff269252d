//! Answers to those of perf's options and commands that we lack.

mod advice;

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, Command};

/// By command, the switches that ask for what we do anyway. One with two names has them joined by `/`.
const DONE_ANYWAY: [(&str, &str); 5] = [
    ("stat", "scale hybrid-merge"),
    (
        "record",
        "T/timestamp P/period R/raw-samples N/no-buildid-cache sample-cpu sample-identifier no-bpf-event buildid-mmap",
    ),
    ("report", "f/force n/show-nr-samples demangle skip-empty no-inline"),
    ("script", "demangle merge-callchains no-inline"),
    ("top", "tui force no-bpf-event"),
];

pub fn accept(cli: Command) -> Command {
    let switch = |names: &'static str| {
        let (short, long) = names.split_once('/').unwrap_or(("", names));
        Arg::new(long).short(short.chars().next()).long(long).action(ArgAction::SetTrue).hide(true)
    };
    DONE_ANYWAY.into_iter().fold(cli, |cli, (name, switches)| {
        cli.mut_subcommand(name, |command| command.args(switches.split(' ').map(switch)))
    })
}

/// If the error is about something of perf's, says in one line what to use instead.
pub fn advise(error: clap::Error, words: &[OsString]) -> clap::Error {
    let command =
        words.iter().skip(1).filter_map(|word| word.to_str()).find(|word| !word.starts_with('-'));
    let (table, unknown) = match error.kind() {
        ErrorKind::UnknownArgument => {
            (command.map_or(&[][..], advice::for_options_of), ContextKind::InvalidArg)
        }
        ErrorKind::InvalidSubcommand => (advice::COMMANDS, ContextKind::InvalidSubcommand),
        _ => return error,
    };
    let Some(ContextValue::String(typed)) = error.get(unknown) else { return error };
    // perf has a `--no-` form of each switch.
    let bare = |name: &str| name.replacen("--no-", "--", 1);
    let is_about_it = |names: &str| names.split_whitespace().any(|name| bare(name) == bare(typed));
    match table.iter().copied().flatten().find(|(names, _)| is_about_it(names)) {
        Some((_, advice)) => {
            clap::Error::raw(error.kind(), format!("perf's {typed} is not offered; {advice}\n"))
        }
        None => error,
    }
}
