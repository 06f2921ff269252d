//! Turns a file's records into calls of a script's handlers.

mod calls;
mod perl;
mod pickle;
mod python;
mod sample_dict;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::process::ExitCode;

use perf_core::internal::data::{Header, Item};
use perf_core::internal::sampling::Record;
use perf_core::internal::symbols::Machine;

use super::contexts::why_unpairable;
use super::counts::{Counts, Place, Reading};
use super::interpreter::{Handler, Handlers, Interpreter, interrupted};
use super::language::{Language, Script, stat_handler};
use super::sample_info::SampleInfo;
use super::source::{Sink, Source};
use crate::exit;
use calls::{Argument, Calls, NANOS, number};

/// Large enough to make a write cheap.
const BATCH_BYTES: usize = 32 << 10;
/// The handler that marks a script which pairs entries with exits; see `python/perf_irq_calls.py`.
const GAP_HANDLER: &str = "perf_irq__gap";

pub fn run(script: &Script, source: &mut Source) -> anyhow::Result<ExitCode> {
    let live = source.is_stdin();
    let mut interpreter = Interpreter::start(script, live)?;
    let fed = interpreter.load(script).map_err(anyhow::Error::from).and_then(|handlers| {
        let calls: Box<dyn Calls> = match script.language {
            Language::Python => Box::new(python::PythonCalls::default()),
            Language::Perl => Box::new(perl::PerlCalls::default()),
        };
        let batch_bytes = if live { 1 } else { BATCH_BYTES };
        let interpreter = &mut interpreter;
        Feed { interpreter, handlers, calls, batch_bytes, handled: None, checked: false }
            .all_of(source)
    });
    let status = interpreter.finish()?;
    match fed {
        // After a hang-up the script has ended by itself, and has said why.
        Err(error) if !is_hang_up(&error) => Err(error),
        _ if status == 0 && interrupted() && !live => {
            exit::warn("interrupted: the script saw only the first part of the file");
            Ok(ExitCode::from(130))
        }
        _ => Ok(status.into()),
    }
}

fn is_hang_up(error: &anyhow::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
    matches!(kind, Some(BrokenPipe | ConnectionReset | UnexpectedEof))
}

struct Feed<'a> {
    interpreter: &'a mut Interpreter,
    handlers: Handlers,
    calls: Box<dyn Calls>,
    batch_bytes: usize,
    /// Whether a handler has taken anything; `None` until there is something to take.
    handled: Option<bool>,
    /// Whether the events were found fit for the script. A pipe describes them by its first sample.
    checked: bool,
}

impl Feed<'_> {
    fn all_of(mut self, source: &mut Source) -> anyhow::Result<()> {
        let read = source.read_into(&mut self);
        if self.handled == Some(false) {
            let events = source.event_names().join(", ");
            exit::warn(format_args!("the script has no handler for the file's events: {events}"));
        }
        self.calls.end(read.is_ok());
        let sent = self.interpreter.send(&self.calls.take_batch());
        read.and(sent.map_err(Into::into))
    }

    fn note(&mut self, handled: bool) -> anyhow::Result<()> {
        self.handled = self.handled.max(Some(handled));
        self.send_if_due()
    }

    fn send_if_due(&mut self) -> anyhow::Result<()> {
        if self.calls.pending() >= self.batch_bytes {
            self.interpreter.send(&self.calls.take_batch())?;
        }
        Ok(())
    }

    fn call_if_defined(&mut self, name: &str, arguments: &[Argument<'_>]) -> anyhow::Result<()> {
        if self.handlers.get(name).is_none() {
            return Ok(());
        }
        self.calls.call(name, arguments);
        self.note(true)
    }
}

impl Sink for Feed<'_> {
    fn sample(&mut self, info: &SampleInfo<'_>, machine: &mut Machine) -> anyhow::Result<()> {
        if !std::mem::replace(&mut self.checked, true)
            && self.handlers.get(GAP_HANDLER).is_some()
            && let Some(reason) = why_unpairable(info.header)
        {
            return Err(exit::usage(format!(
                "cannot pair entries with exits: {reason}; record with \
                 `perf-irq script record irq-timeline`, without -F or -c"
            )));
        }
        let handled = self.calls.sample(info, &self.handlers, machine);
        self.note(handled)
    }

    fn record(&mut self, item: &Item<'_>, _: &Machine) -> anyhow::Result<()> {
        let id = |value: Option<u32>| number(value.map_or(-1, |value| value as i32));
        let [cpu, pid, tid] = [item.id.cpu, item.id.pid, item.id.tid].map(id);
        match item.record {
            Record::Throttle(at) | Record::Unthrottle(at) => {
                let begins = matches!(item.record, Record::Throttle(_));
                let [time, id, stream] = [at.time, at.id, at.stream_id].map(number);
                let name = if begins { "throttle" } else { "unthrottle" };
                self.call_if_defined(name, &[time, id, stream, cpu, pid, tid])
            }
            Record::Switch { out, preempted, other } => {
                let time = number(item.id.time.unwrap_or(u64::MAX));
                let (other_pid, other_tid) = other.unzip();
                let [out, preempted] = [out, preempted].map(Argument::Boolean);
                // The last two, and the one before `out`, are for guests, which are not decoded.
                let whose = [time, cpu, pid, tid, id(other_pid), id(other_tid)];
                let what = [number(-1), out, preempted, number(0), number(-1)];
                self.call_if_defined("context_switch", &[&whose[..], &what].concat())
            }
            _ => Ok(()),
        }
    }

    fn gap(&mut self, cpu: Option<u32>) -> anyhow::Result<()> {
        if self.handlers.get(GAP_HANDLER).is_none() {
            return Ok(());
        }
        self.calls.call(GAP_HANDLER, &[number(cpu.map_or(-1, i64::from))]);
        self.send_if_due()
    }

    fn interval(&mut self, header: &Header, time: u64, counts: &mut Counts) -> anyhow::Result<()> {
        let mut first_of_its_name = BTreeMap::new();
        let mut calls = BTreeMap::<Place, (&Handler, Reading)>::new();
        for (mut place, reading) in counts.take_interval() {
            let event = &header.events[place.event];
            let own = self.handlers.get(&stat_handler(&event.name));
            let shared = || self.handlers.get(&stat_handler(event.base_name()));
            let Some(handler) = own.or_else(shared) else { continue };
            // A handler without a context parameter is called once, with the sum of all contexts.
            if own.is_none() && !takes_context(handler) {
                place.event = *first_of_its_name.entry(event.base_name()).or_insert(place.event);
            }
            calls.entry(place).or_insert((handler, Reading::default())).1.add(reading);
        }
        self.calls.begin_interval();
        let split_time = [time / NANOS, time % NANOS].map(number);
        for (place, (handler, reading)) in &calls {
            let mut arguments = vec![number(place.cpu)];
            let prototype = handler.parameters.get(1).is_some_and(|name| is_seconds(name));
            arguments.extend(if prototype {
                split_time
            } else {
                [number(place.thread), number(time)]
            });
            arguments.extend([reading.value, reading.enabled, reading.running].map(number));
            let context = header.events[place.event].label();
            if takes_context(handler) {
                arguments.push(Argument::Context(context.as_ref()));
            }
            self.calls.call(&handler.name, &arguments);
        }
        let handled = !calls.is_empty();
        match self.handlers.get("stat__interval").map(|handler| handler.required) {
            Some(2) => self.calls.call("stat__interval", &split_time),
            Some(_) => self.calls.call("stat__interval", &[number(time)]),
            None => {}
        }
        self.note(handled)
    }
}

/// Whether a seventh parameter asks for the context. One with a default does not: perf passes
/// six arguments, and the script expects to keep that default.
fn takes_context(handler: &Handler) -> bool {
    handler.required == 7
}

/// An early form, `(cpu, sec, nsec, val, ena, run)`, has as many parameters as perf's
/// `(cpu, thread, time, val, ena, run)`, so only the names tell them apart.
fn is_seconds(parameter: &str) -> bool {
    parameter == "s" || parameter.to_ascii_lowercase().contains("sec")
}
