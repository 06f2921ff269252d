//! Writes one knob through the journal, and puts all of them back. A trial that ends, its guardian
//! and `undo` all restore with this code.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::command::Command;
use super::journal::{Entry, JOURNAL, Journal};
use super::knob::Knob;
use crate::Error;

/// On x86, many lines move only at their next interrupt.
const MOVE_WAIT: Duration = Duration::from_millis(500);
/// A driver that is resetting its link refuses changes for a moment.
const RETRIES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

/// What was put back. It prints as `perf-irq try --undo` does.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Restoration {
    /// Whether everything that still exists has its old value. It has not if somebody else changed it.
    pub restored: bool,
    /// A phrase for each value that was written back.
    pub put_back: Vec<String>,
    /// A sentence on each thing that is not as it was.
    pub notes: Vec<String>,
}

pub(super) enum Fault {
    Gone,
    /// Somebody else has set this value.
    Theirs(String),
    Failed(Error),
}

impl Fault {
    pub fn into_error(self, knob: &Knob) -> Error {
        match self {
            Self::Gone => Error::machine(format!("{knob} no longer exists")),
            Self::Theirs(value) => {
                let suspect = if matches!(knob, Knob::Line(_)) { "irqbalance" } else { "tuned" };
                Error::machine(format!(
                    "somebody else, such as {suspect}, set {knob} to {value} during the trial, and that value stays"
                ))
            }
            Self::Failed(error) => error,
        }
    }
}

fn read(knob: &Knob) -> Result<String, Fault> {
    let failed = |error| Fault::Failed(Error::machine(format!("cannot read {knob}: {error}")));
    knob.read().map_err(failed)?.ok_or(Fault::Gone)
}

/// A knob's value, if it is the one that we left.
pub(super) fn read_ours(entry: &Entry) -> Result<String, Fault> {
    match read(&entry.knob)? {
        now if entry.expected.as_ref().is_none_or(|expected| *expected == now) => Ok(now),
        now => Err(Fault::Theirs(now)),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Try,
    /// It goes on even if the journal can't be written.
    Restore,
}

/// Sets a knob unless somebody else has, and reads it back. Gives the value before.
pub(super) fn set(
    journal: &mut Journal,
    index: usize,
    value: &str,
    purpose: Purpose,
) -> Result<String, Fault> {
    let entry = journal.header.entries[index].clone();
    let (knob, before) = (&entry.knob, read_ours(&entry)?);
    if before == value {
        return Ok(before);
    }
    let mut note = |expected| match journal.note(index, expected) {
        Err(error) if purpose == Purpose::Try => Err(Fault::Failed(error)),
        _ => Ok(()),
    };
    note(None)?;
    let written = knob.write(value);
    // A write that fails may have changed something all the same.
    let now = read(knob)?;
    note(Some(now.clone()))?;
    let error = match written {
        Ok(()) if now == value => return Ok(before),
        Ok(()) => Error::machine(format!(
            "{knob} was set to {value}, and reads {now}; give a value that it keeps"
        )),
        Err(error) => {
            Error::machine(format!("cannot set {knob} to {value}: {error}")).with_source(error)
        }
    };
    Err(Fault::Failed(error))
}

/// Puts back all that can be, and removes the journal unless something failed.
/// `announce` is told of the process that reverts, before that runs.
pub(super) fn restore(journal: &mut Journal, announce: &dyn Fn(u32)) -> Result<Restoration, Error> {
    let mut done = Restoration { restored: true, ..Restoration::default() };
    let mut failures = Vec::new();
    if let Some(commands) = journal.header.commands.as_ref().filter(|_| journal.is_applied()) {
        let revert = Command::revert(commands).inspect(|it| announce(it.process.pid()));
        match revert.and_then(|revert| revert.run(&mut || true)) {
            Ok(()) => done.put_back.push(format!("ran `{}`", commands.revert)),
            Err(error) => failures.push(error.to_string()),
        }
    }
    let touched = journal.header.entries.iter().cloned().enumerate();
    // A later setting may depend on an earlier one, as a veth's NAPI thread does on GRO.
    let touched: Vec<_> = touched.filter(|(_, entry)| !entry.is_untouched()).rev().collect();
    send_lines_home(journal, &touched);
    for (index, entry @ Entry { knob, old, .. }) in &touched {
        let mut outcome = set(journal, *index, old, Purpose::Restore);
        for pause in RETRIES {
            if matches!(outcome, Err(Fault::Failed(_))) {
                sleep(pause);
                outcome = set(journal, *index, old, Purpose::Restore);
            }
        }
        match outcome {
            Ok(before) if before == *old => {}
            Ok(_) => {
                done.put_back.push(format!("{knob} to {old}"));
                done.notes.extend(away_from_home(entry));
            }
            Err(Fault::Theirs(value)) if value == *old => {}
            Err(Fault::Failed(error)) => failures.push(error.to_string()),
            Err(fault) => {
                done.restored &= matches!(fault, Fault::Gone);
                done.notes.push(fault.into_error(knob).to_string());
            }
        }
    }
    if !failures.is_empty() {
        return Err(Error::machine(format!(
            "the machine is NOT as it was: {}\nRun `perf-irq try --undo` to try again, or put it back yourself and remove {JOURNAL}",
            failures.join("\n")
        )));
    }
    journal.remove().map(|()| done)
}

fn send_lines_home(journal: &mut Journal, entries: &[(usize, Entry)]) {
    let mut sent = Vec::new();
    for (index, entry) in entries {
        // The write of its whole list meets the same fault, and reports it.
        if entry
            .home
            .as_ref()
            .is_some_and(|home| set(journal, *index, home, Purpose::Restore).is_ok())
        {
            sent.push(entry);
        }
    }
    let start = Instant::now();
    while sent.iter().any(|entry| away_from_home(entry).is_some()) && start.elapsed() < MOVE_WAIT {
        sleep(MOVE_WAIT / 50);
    }
}

fn away_from_home(entry: &Entry) -> Option<String> {
    let (home, now) = (entry.home.as_ref()?, entry.knob.effective_cpus()?.to_string());
    (now != *home).then(|| {
        format!(
            "{} has its old list, of which the kernel now uses CPU {now} in place of {home}",
            entry.knob
        )
    })
}
