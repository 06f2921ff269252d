//! Finds a line's victims, causes, parts and functions, with probes that live only while those are shown.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use perf_irq::internal::format::calls;
use perf_irq::{Callback, Cause, Context, ContextId, Row, Session, Snapshot, Split};

use super::profile::{Functions, Profile};
use super::stats::{Load, Ranking, function, rank};
use crate::options::{ContextArgs, MeasureArgs};
use crate::output::number;

/// The first breakdown comes sooner than a refresh would bring it.
const FIRST_LOOK: Duration = Duration::from_millis(300);
/// A view that is left open keeps this many victims and devices, and folds the longest idle.
const MOST_ROWS: usize = 10_000;

/// The sampler's rings must be emptied before they fill.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Breakdown {
    Pending,
    Failed(String),
    Found { victims: Ranking, causes: Ranking, parts: Ranking, functions: Functions },
}

impl Breakdown {
    /// `members` are picked out by key, since a selector can't always name them exactly.
    pub fn of(snapshot: &Snapshot, members: &[ContextId], functions: Functions) -> Self {
        let rows = || snapshot.rows.iter().filter(|row| members.contains(&row.id()));
        let victim = |row: &Row| number::or_missing(row.victim.as_ref(), calls::victim);
        let handlers = rows().filter(|row| row.irq.is_some() && row.callback.is_none());
        let handlers: BTreeMap<_, _> = handlers.map(|row| (row.id(), row)).collect();
        // Timers and NAPI polls are listed as parts. Here they are charged to the context that ran them.
        let doer = |row| match row {
            &Row { callback: None | Some(Callback::Tasklet | Callback::RemoteCall), .. } => {
                Some(row)
            }
            _ => handlers.get(&row.id()).copied(),
        };
        Self::Found {
            victims: rank(rows().map(|row| (victim(row), Load::of(row)))),
            causes: rank(rows().map(|row| (cause(row, doer(row)), Load::of(row)))),
            parts: parts(rows()),
            functions,
        }
    }
}

/// The callbacks and devices, and what they leave. It is empty if there are none.
fn parts<'a>(rows: impl Iterator<Item = &'a Row>) -> Ranking {
    let mut parts = BTreeMap::<_, Vec<&Row>>::new();
    rows.for_each(|row| parts.entry(row.part()).or_default().push(row));
    if parts.keys().all(Option::is_none) {
        return Ranking::new();
    }
    rank(parts.into_iter().filter_map(|(part, rows)| {
        let total = Row::total(rows)?;
        let each = total.work.and_then(|work| {
            let time = number::time(work.per_unit(total.time_ns?)?.round() as u64);
            Some(format!(": {} {}, {time} each", number::count(work.count), work.unit))
        });
        Some((part.unwrap_or_default().to_string() + &each.unwrap_or_default(), Load::of(&total)))
    }))
}

/// What set the work off, and the function of `doer`, which did the work, where that is known.
fn cause(row: &Row, doer: Option<&Row>) -> String {
    let function = doer.and_then(|it| Some(function(it.function.as_ref()?, it.module.as_deref())));
    // A handler is its own cause, which leaves only its function worth saying.
    let is_own = |cause: &&Cause| {
        cause.context == row.context && cause.sender.is_none() && function.is_some()
    };
    let origin = row.cause.as_ref().filter(|cause| !is_own(cause)).map(|cause| match cause {
        Cause { sender: Some(sender), .. } => {
            format!("{} on CPU {}", sender.comm.as_deref().unwrap_or("?"), sender.cpu)
        }
        Cause { context: Context::Task, .. } => "task context".to_owned(),
        Cause { irq: Some(irq), name: Some(name), .. } => format!("{irq} {name}"),
        Cause { name, context, .. } => name.clone().unwrap_or_else(|| context.to_string()),
    });
    let parts: Vec<String> = origin.into_iter().chain(function).collect();
    if parts.is_empty() { "unknown".into() } else { parts.join(": ") }
}

/// Measures on a thread of its own, so that the keys stay live. Dropping it ends that.
pub struct Inspector {
    _stop: mpsc::Sender<()>,
}

impl Inspector {
    /// Without `members`, it finds only the functions, of all that `args` selects.
    pub fn start(
        args: &MeasureArgs,
        members: Vec<ContextId>,
        period: Duration,
        report: impl Fn(Breakdown) + Send + 'static,
    ) -> std::io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let mut args = args.clone();
        if !members.is_empty() {
            args.contexts = selectors(&members);
        }
        std::thread::Builder::new().name("detail".into()).spawn(move || {
            let measure = || -> Result<(), perf_irq::Error> {
                let builder =
                    args.builder_without_events(None).no_events().max_passing_rows(MOST_ROWS);
                let mut splits = vec![Split::Victim, Split::Cause, Split::Callback];
                splits.extend(perf_irq::internal::has_btf().then_some(Split::Device));
                let builder = splits.into_iter().fold(builder, perf_irq::Builder::split);
                let mut session = (!members.is_empty()).then(|| builder.start()).transpose()?;
                let mut profile = Profile::start(&args, &members);
                let mut wait = FIRST_LOOK.min(period);
                while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    let snapshot =
                        session.as_mut().map(Session::snapshot).transpose()?.unwrap_or_default();
                    report(Breakdown::of(&snapshot, &members, profile.update(&members)));
                    wait = period.min(LONGEST_WAIT);
                }
                Ok(())
            };
            measure()
                .unwrap_or_else(|error| report(Breakdown::Failed(crate::flags::in_message(error))));
        })?;
        Ok(Self { _stop: stop })
    }
}

fn selectors(members: &[ContextId]) -> ContextArgs {
    let mut contexts = ContextArgs::default();
    for key in members {
        let line = key.irq.map_or_else(|| "all".to_owned(), |irq| irq.to_string());
        match key.context {
            Context::Hardirq => contexts.hardirq.push(line),
            Context::Thread => contexts.irq_thread.push(line),
            Context::Vector => contexts.hardirq.push(key.name.clone()),
            Context::Softirq => contexts.softirq.push(key.name.clone()),
            Context::Nmi => contexts.hardirq.push("NMI".into()),
            // A thread can outlive its device's name, and a function can be `[unknown]`.
            Context::Napi => contexts.napi.push("all".into()),
            Context::Work => contexts.workqueue.push("all".into()),
            // Everything is measured then, and the members' rows are picked out afterwards.
            _ => return ContextArgs::default(),
        }
    }
    contexts
}
