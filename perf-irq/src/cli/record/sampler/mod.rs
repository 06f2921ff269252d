//! Opens sampling events, and hands out their samples, each with the context that it hit.

mod attrs;
mod blind;
mod drain;
mod hotplug;
mod open;
mod pairing;
mod rate;
mod target;

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

pub use attrs::tracker;
use hotplug::Hotplug;
use pairing::Pairing;
use perf_core::data::EventContext;
use perf_core::sampling::{Layout, RawRecord, Ring};
use perf_core::{Attr, Counter, Event, EventList};
use perf_irq::sampling::Gate;
pub use rate::Rate;
use rustc_hash::FxHashMap;
pub use target::Target;

use crate::options::{ContextArgs, TargetArgs};
use crate::output::number::count;

pub struct Request<'a> {
    pub contexts: &'a ContextArgs,
    pub targets: &'a TargetArgs,
    /// Forked, and held back from running.
    pub workload: Option<u32>,
    /// By default cycles, or the CPU clock where there are none.
    pub events: Option<EventList>,
    pub rate: Option<Rate>,
    pub jitter: bool,
    pub stacks: bool,
    pub addresses: bool,
    pub pages: Option<usize>,
    /// How many bytes of records the caller keeps in memory.
    pub window: Option<u64>,
    /// Whether to ask for the records that name threads and code.
    pub track_tasks: bool,
}

/// An event, as it was opened.
pub struct Sampled {
    pub event: Event,
    pub attr: Attr,
    pub layout: Layout,
    /// The indices of the events of its group, the leader first.
    pub group: std::ops::Range<usize>,
    /// It fires from an interrupt that can't enter hardirq handlers.
    pub from_timer: bool,
}

/// One event on one CPU, for one task or all.
struct Source {
    counter: Counter,
    event: usize,
    cpu: u32,
    /// Counts the pairs of CPU and task.
    place: usize,
    /// It replaces a counter that hotplug stopped, and no sample of it has been kept yet.
    restarted: bool,
    retired: bool,
}

/// A tracker or a side channel.
struct Helper {
    counter: Counter,
    cpu: u32,
    /// It is closed once its last records have been read.
    retired: bool,
}

struct CpuRing {
    cpu: u32,
    ring: Ring,
    pairing: Pairing,
}

pub struct Sampler {
    pub events: Vec<Sampled>,
    pub target: Target,
    /// How many pairs of CPU and task each event is opened for.
    pub places: usize,
    /// Whether only interrupt contexts are sampled, so that user space is of no interest.
    pub kernel_only: bool,
    /// What the user must know before the run.
    pub warnings: Vec<String>,
    /// Numbered as they were opened, so a group's members follow their leader.
    sources: BTreeMap<usize, Source>,
    opened_sources: usize,
    /// They own the rings and write the records of tasks and code.
    trackers: Vec<Helper>,
    tracking: Attr,
    hung_up: Vec<bool>,
    side_channels: Vec<Helper>,
    /// The number of the source with each id. Side channels have none.
    by_id: FxHashMap<u64, Option<usize>>,
    pages: usize,
    hotplug: Hotplug,
    rings: Vec<CpuRing>,
    gate: Option<Gate>,
    /// The events of each tracepoint that the gate marks.
    marked: Vec<Vec<usize>>,
    contexts: Contexts,
    jitter: Option<rate::Jitter>,
    stopped: bool,
    lost: u64,
    /// What the counters that have been closed had lost.
    lost_by_closed: u64,
    throttled: u64,
    unread_members: u64,
}

pub enum Taken<'a> {
    Sample(Kept<'a>),
    /// Any other record of the kernel's.
    Other(RawRecord<'a>),
    /// Losses that no record told of.
    Lost(u64),
}

pub struct Kept<'a> {
    pub raw: RawRecord<'a>,
    pub event: &'a Sampled,
    /// The event's index.
    pub index: usize,
    pub place: usize,
    /// With its number; none if the sampler is unbound.
    pub context: Option<(usize, &'a EventContext)>,
    /// How far each member of a sampled group has moved since the overflow before.
    pub members: &'a [Option<u64>],
    /// The group's counters have started again from 0 since the place's last sample.
    pub restarted: bool,
}

/// Numbers the contexts in the order in which they are met.
#[derive(Default)]
struct Contexts {
    known: Vec<EventContext>,
    numbers: FxHashMap<perf_irq::ContextId, usize>,
}

impl Contexts {
    fn number(&mut self, mark: &perf_irq::sampling::Mark) -> usize {
        let key = mark.id.clone();
        *self.numbers.entry(key).or_insert_with_key(|id| {
            self.known.push(EventContext {
                kind: id.context.to_string(),
                irq: id.irq,
                action: id.action,
                name: id.name().map(Into::into),
            });
            self.known.len() - 1
        })
    }
}

impl Sampler {
    pub fn is_bound(&self) -> bool {
        self.gate.is_some()
    }

    pub fn context(&self, number: usize) -> &EventContext {
        &self.contexts.known[number]
    }

    /// The side channels first, so that no sample lacks its mark.
    fn counters(&self) -> impl DoubleEndedIterator<Item = &Counter> {
        let helpers = self.side_channels.iter().chain(&self.trackers);
        helpers.map(|helper| &helper.counter).chain(self.sources.values().map(|s| &s.counter))
    }

    /// Starts sampling, unless the workload's exec is to do that.
    pub fn enable(&self) -> anyhow::Result<()> {
        Ok(self.counters().try_for_each(start)?)
    }

    /// The next [`drain`](Self::drain) is then the last.
    pub fn disable(&mut self) {
        // A counter of a CPU that went offline has stopped by itself.
        self.counters().rev().for_each(|counter| _ = counter.disable());
        self.stopped = true;
        self.follow_cpus();
    }

    /// Readable when a ring is half full, and when a CPU may have come online.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let live = self.trackers.iter().zip(&self.hung_up).filter(|(_, hung_up)| !**hung_up);
        live.map(|(tracker, _)| tracker.counter.as_fd()).chain(self.hotplug.descriptor()).collect()
    }

    pub fn vary_periods(&mut self) {
        if let Some(jitter) = &mut self.jitter {
            jitter.vary(self.sources.values().map(|source| &source.counter));
        }
    }

    /// Losses that the records themselves don't show.
    pub fn hidden_losses(&self) -> Vec<String> {
        let dropped = self.gate.as_ref().map(Gate::dropped).unwrap_or_default();
        let missed = dropped.iter().map(|(_, count)| count).sum();
        let unplaced = self.rings.iter().map(|ring| ring.pairing.unpaired).sum();
        let mut losses = said([
            (unplaced, "samples were dropped, since their context was not known"),
            (
                missed,
                "entries or exits of contexts were missed; samples near them may be misplaced",
            ),
            (
                self.unread_members,
                "samples lack the value of a group member, which could not be read",
            ),
        ]);
        losses.extend(self.hotplug.gaps());
        losses
    }

    pub fn losses(&self) -> Vec<String> {
        let mut losses = said([
            (self.lost, "records were lost to full buffers; raise -m or lower -F"),
            (self.throttled, "times the kernel paused sampling, as it came too fast; lower -F"),
        ]);
        losses.extend(self.hidden_losses());
        losses
    }

    pub fn why_empty(&self) -> &'static str {
        match self.kernel_only {
            true => {
                "no sample landed in the chosen contexts; `perf-irq stat` with the same options \
                 shows how much they ran. Record for longer, under load, or with a higher -F"
            }
            false => "no sample was taken; record for longer, or with a higher -F or a lower -c",
        }
    }
}

/// Group members follow their leader, and a workload's counters wait for its exec.
fn start(counter: &Counter) -> Result<(), perf_core::Error> {
    let attr = counter.attr();
    if attr.disabled && !attr.enable_on_exec { counter.enable() } else { Ok(()) }
}

fn said<const N: usize>(counts: [(u64, &str); N]) -> Vec<String> {
    let happened = counts.into_iter().filter(|(times, _)| *times > 0);
    happened.map(|(times, what)| format!("{} {what}", count(times))).collect()
}
