//! Finds a line's victims and causes with a second session, which lives only while they are shown.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use perf_irq::{Cause, Context, Row, Snapshot, Split};

use super::board::{Key, Load};
use crate::options::{ContextArgs, MeasureArgs};
use crate::output::number;

/// The first findings come sooner than a refresh would bring them.
const FIRST_LOOK: Duration = Duration::from_millis(300);

/// Labels and their loads, the heaviest first.
pub type Ranking = Vec<(String, Load)>;

#[derive(Clone)]
pub enum Findings {
    Pending,
    Failed(String),
    Found { victims: Ranking, causes: Ranking },
}

impl Findings {
    /// `members` are picked out by key, since a selector can't always name them exactly.
    pub fn of(snapshot: &Snapshot, members: &[Key]) -> Self {
        let rows = || snapshot.rows.iter().filter(|row| members.contains(&Key::of(row)));
        let victim = |row: &Row| number::or_missing(row.victim.as_ref(), crate::trace::victim);
        Self::Found {
            victims: rank(rows().map(|row| (victim(row), Load::of(row)))),
            causes: rank(rows().map(|row| (cause(row), Load::of(row)))),
        }
    }
}

pub fn rank(loads: impl Iterator<Item = (String, Load)>) -> Ranking {
    let mut sums = BTreeMap::<String, Load>::new();
    for (label, load) in loads.filter(|(_, load)| load.calls > 0) {
        *sums.entry(label).or_default() += load;
    }
    let mut ranking: Ranking = sums.into_iter().collect();
    ranking.sort_by_key(|(_, load)| std::cmp::Reverse((load.time_ns, load.calls)));
    ranking
}

/// What set the work off, and the function that did the work where that is known.
fn cause(row: &Row) -> String {
    let function = row.function.as_ref().map(|function| match &row.module {
        Some(module) => format!("{function} [{module}]"),
        None => function.clone(),
    });
    let origin = row.cause.as_ref().map(|cause| match cause {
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
    pub fn start(
        args: &MeasureArgs,
        members: Vec<Key>,
        period: Duration,
        report: impl Fn(Findings) + Send + 'static,
    ) -> std::io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let mut args = args.clone();
        args.contexts = selectors(&members);
        std::thread::Builder::new().name("detail".into()).spawn(move || {
            let measure = || -> Result<(), perf_irq::Error> {
                let builder = args.builder_without_events(None).no_events();
                let mut session = builder.split(Split::Victim).split(Split::Cause).start()?;
                let mut wait = FIRST_LOOK.min(period);
                while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                    report(Findings::of(&session.snapshot()?, &members));
                    wait = period;
                }
                Ok(())
            };
            measure().unwrap_or_else(|error| report(Findings::Failed(error.to_string())));
        })?;
        Ok(Self { _stop: stop })
    }
}

fn selectors(members: &[Key]) -> ContextArgs {
    let mut contexts = ContextArgs::default();
    for key in members {
        let line = key.irq.map_or_else(|| "all".to_owned(), |irq| irq.to_string());
        match key.context {
            Context::Hardirq => contexts.hardirq.push(line),
            Context::Thread => contexts.irq_thread.push(line),
            Context::Vector => contexts.hardirq.push(key.name.clone()),
            Context::Softirq => contexts.softirq.push(key.name.clone()),
            _ => contexts.outside_irq = true,
        }
    }
    contexts
}
