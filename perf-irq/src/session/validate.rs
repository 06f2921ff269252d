//! Checks a request once, for all back ends.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use perf_core::internal::did_you_mean;
use perf_core::{CpuSet, EventList, Root};

use super::absent::Absent;
use super::builder::{Builder, Events};
use crate::backend::{Request, Scope};
use crate::{Backend, Error, Message, Setting, Split, message};

/// The events that a session counts in interrupt contexts, unless it is given others.
pub const CONTEXT_EVENTS: &str = "cycles,instructions";
/// The default events of [`Builder::unbound`] and [`Builder::outside_irq`], as in `perf stat`.
pub const PLAIN_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";

impl Builder {
    pub(super) fn scope(&self) -> Result<Scope, Error> {
        Ok(match (self.outside, self.unbound) {
            (true, true) => {
                return Err(Error::usage(message!(
                    "{} and {} exclude each other: give one",
                    Setting::OutsideIrq,
                    Setting::Unbound
                )));
            }
            (true, false) => Scope::Outside,
            (false, true) => Scope::Unbound,
            (false, false) => Scope::Contexts,
        })
    }

    pub(super) fn into_request(self, absent: &mut Absent) -> Result<Request, Error> {
        if let Some(error) = self.bad_cpus {
            return Err(error);
        }
        let mut request = Request { scope: self.scope()?, ..self.request };
        check_scope(&request)?;
        check_parts(&request)?;
        check_around(&request)?;
        // perf names a cgroup once for each event, as in `-G web,web`.
        let mut named = HashSet::new();
        request.cgroups.retain(|name| named.insert(name.trim_matches('/').to_owned()));
        request.has_default_events = self.events.is_none();
        request.events = match self.events {
            Some(lists) => join(lists)?,
            None if request.backend == Some(Backend::Proc) => EventList::default(),
            None if request.scope != Scope::Contexts => PLAIN_EVENTS.parse()?,
            None => absent.default_events()?,
        };
        absent.prepare(&request.events);
        if let Some(cpus) = &request.cpus {
            check_cpus(cpus)?;
        }
        check_histogram(&request)?;
        let mut tasks = request.pids.iter().chain(&request.tids);
        if let Some(id) = tasks.find(|id| !Path::new("/proc").join(id.to_string()).exists()) {
            return Err(Error::usage(format!("there is no process or thread {id}")));
        }
        Ok(request)
    }
}

pub(super) fn join(lists: Vec<Events>) -> Result<EventList, Error> {
    let mut all = EventList::default();
    for list in lists {
        all.append(match list {
            Events::Text(text) => text.parse()?,
            Events::Parsed(list) => list,
        });
    }
    Ok(all)
}

fn check_scope(request: &Request) -> Result<(), Error> {
    let option = match request.scope {
        Scope::Contexts if request.backend == Some(Backend::Perf) => {
            return Err(Error::usage(message!(
                "plain perf events can't be bound to a context: use {}",
                Setting::Unbound
            )));
        }
        Scope::Contexts => return Ok(()),
        Scope::Outside => Setting::OutsideIrq,
        Scope::Unbound => Setting::Unbound,
    };
    let needs_contexts = [
        ("a selection of interrupts", !request.selectors.is_empty()),
        ("measuring functions inside contexts", !request.inside.is_empty()),
        (
            "splitting by victim, cause, function, callback, device or owner",
            request.splits.iter().any(|split| !matches!(split, Split::Cpu | Split::Cgroup)),
        ),
        ("latency", request.latency),
        ("a histogram", request.event_histogram.is_some()),
        ("tracing single calls", request.trace.is_some()),
    ];
    match needs_contexts.iter().find(|(_, asked)| *asked) {
        Some((what, _)) => {
            Err(Error::usage(message!("{option} does not go with {what}: leave one of them out")))
        }
        None => Ok(()),
    }
}

fn check_parts(request: &Request) -> Result<(), Error> {
    if request.inside.is_empty() && request.splits_by(Split::Inside) {
        let inside = Setting::Inside;
        return Err(Error::usage(message!(
            "no functions were chosen to split by: name them with {inside}"
        )));
    }
    let (inside, callback) =
        ((Split::Inside, Setting::Inside), (Split::Callback, Setting::SplitByCallback));
    let (device, owner) =
        ((Split::Device, Setting::SplitByDevice), (Split::Owner, Setting::SplitByOwner));
    let rivals = [[inside, callback], [inside, device], [inside, owner], [device, owner]];
    match rivals.iter().find(|pair| pair.iter().all(|(split, _)| request.splits_by(*split))) {
        Some([(_, one), (_, other)]) => Err(Error::usage(message!(
            "{one} and {other} each divide a call their own way: give one"
        ))),
        None => Ok(()),
    }
}

fn check_around(request: &Request) -> Result<(), Error> {
    let (around, trace) = (Setting::Around, Setting::Trace);
    match (request.around, request.trace) {
        (Some(_), None | Some(Duration::ZERO)) => Err(Error::usage(message!(
            "{around} keeps what ran around slow calls: say with {trace} which those are"
        ))),
        (Some(time), _) if time > Duration::from_secs(1) => {
            Err(Error::usage(message!("{around} can be a second at most")))
        }
        _ => Ok(()),
    }
}

fn check_cpus(cpus: &CpuSet) -> Result<(), Error> {
    let root = Root::host();
    let (present, online) = (CpuSet::present(&root)?, CpuSet::online(&root)?);
    let unknown = cpus.difference(&present);
    if !unknown.is_empty() {
        return Err(Error::usage(format!("there is no CPU {unknown}; this machine has {present}")));
    }
    if cpus.intersection(&online).is_empty() {
        return Err(Error::usage(format!("no CPU of '{cpus}' is online; {online} are")));
    }
    Ok(())
}

fn check_histogram(request: &Request) -> Result<(), Error> {
    let names = || request.events.events().map(|event| event.name());
    match &request.event_histogram {
        Some(name) if !names().any(|known| known == name) => {
            let hint = did_you_mean(name, names())
                .map_or_else(|| message!("add it with {}", Setting::Events), Message::from);
            Err(Error::usage(message!(
                "the histogram's event '{name}' is not being counted; {hint}"
            )))
        }
        _ => Ok(()),
    }
}
