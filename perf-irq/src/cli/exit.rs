//! Exit statuses, and what is said on stderr.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::flags;
use crate::output::escape;
use crate::output::stream::{self, Stream};

/// The machine can't do it.
const MACHINE: u8 = 1;
/// Bad usage or bad input; nothing was started or overwritten.
const USAGE: u8 = 2;
/// A `--budget` was exceeded, or `diagnose` found a problem.
pub const OVER_BUDGET: u8 = 3;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    status: u8,
    message: String,
}

/// An error that makes the command exit with status 2.
pub fn usage(message: impl Display) -> anyhow::Error {
    with_status(USAGE, message)
}

pub fn with_status(status: u8, message: impl Display) -> anyhow::Error {
    Failure { status, message: flags::in_message(format_args!("{message:#}")) }.into()
}

pub fn warn(message: impl Display) {
    say("warning", message);
}

/// One of a snapshot's caveats.
pub fn caveat(caveat: &perf_irq::Warning) {
    say(if caveat.kind.is_note() { "note" } else { "warning" }, caveat);
}

/// Writes `perf-irq: KIND: MESSAGE` to stderr. Unlike `eprintln!`, it survives a closed pipe.
pub fn say(kind: &str, message: impl Display) {
    let line =
        format!("perf-irq: {kind}: {}\n", escape::lines(&with_fix(flags::in_message(message))));
    let _ = Stream::stderr().write_all(line.as_bytes());
}

/// `None` if the reader has gone.
pub fn unless_closed_pipe<T>(written: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match written {
        Err(error) if is_closed_pipe(&error) => Ok(None),
        written => written.map(Some),
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let json = || cause.downcast_ref::<serde_json::Error>()?.io_error_kind();
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        kind.or_else(json) == Some(io::ErrorKind::BrokenPipe)
    })
}

/// The error and its causes. The library's errors have their causes in their own message.
pub fn describe(error: &anyhow::Error) -> String {
    let last = error.chain().position(|cause| cause.is::<perf_irq::Error>());
    let causes = error.chain().take(last.map_or(usize::MAX, |last| last + 1));
    causes.map(flags::in_message).collect::<Vec<_>>().join(": ")
}

/// Prints the error and picks its status. A closed pipe, as after `| head`, is no failure.
pub fn report(error: &anyhow::Error) -> ExitCode {
    if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    say("error", describe(error));
    ExitCode::from(error.chain().find_map(status_of).unwrap_or(MACHINE))
}

/// Waits until the output is written. If that fails, a successful status becomes a failure.
pub fn after_output(status: ExitCode) -> ExitCode {
    let Err(error) = stream::finish() else { return status };
    let failure = report(&error.into());
    // Write the error message out too.
    let _ = stream::finish();
    if status == ExitCode::SUCCESS { failure } else { status }
}

/// Adds the fix for running out of descriptors or of disk, which can happen in any step. It looks
/// at the text, because warnings carry no errno.
fn with_fix(message: String) -> String {
    let has = |code: &i32| message.contains(&io::Error::from_raw_os_error(*code).to_string());
    if has(&libc::EMFILE) && !message.contains("ulimit -n") {
        message + "; raise `ulimit -n`"
    } else if [libc::ENOSPC, libc::EDQUOT].iter().any(has) && message.contains("cannot write") {
        message + "; make room, or write elsewhere"
    } else {
        message
    }
}

fn status_of(cause: &(dyn std::error::Error + 'static)) -> Option<u8> {
    if let Some(error) = cause.downcast_ref::<perf_irq::Error>() {
        return (error.kind() == perf_irq::ErrorKind::Usage).then_some(USAGE);
    }
    if cause.is::<perf_core::formula::Error>() {
        return Some(USAGE);
    }
    cause.downcast_ref::<Failure>().map(|failure| failure.status)
}
