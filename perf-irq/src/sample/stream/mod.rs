//! Opens sampling events, and hands out their samples, each with the context that it hit.
//!
//! The gate is the BPF side. It drops the samples outside the selected contexts, and for each other
//! sample writes a mark into the same ring: a small record that names the context.

mod attachment;
mod attrs;
mod blind_spots;
mod drain;
mod hotplug;
mod losses;
mod open;
mod pairing;
mod rate;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use crate::Setting::{BufferPages, Frequency, Period};
use crate::backend::ebpf::Gate;
pub use attachment::Attachment;
pub use attrs::tracker;
use hotplug::Hotplug;
use pairing::Pairing;
use perf_core::internal::sampling::{RawRecord, Ring};
use perf_core::{Attr, Counter, Event};
use rustc_hash::FxHashMap;

use crate::model::{Coverage, grouped};
use crate::{ContextId, Error, Message, Warning, WarningKind, message};

/// An event, as it was opened.
pub struct SampledEvent {
    pub event: Event,
    pub attr: Attr,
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
    /// The number of its pair of CPU and task.
    place: usize,
    /// It replaces a counter that hotplug stopped, and no sample of it has been kept yet.
    restarted: bool,
    retired: bool,
}

/// An event that takes no samples: a tracker, which reports tasks and code, or a side channel,
/// through which BPF writes marks.
struct Auxiliary {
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

pub struct Stream {
    pub events: Vec<SampledEvent>,
    pub attachment: Attachment,
    pub(super) coverage: Coverage,
    /// How many pairs of CPU and task each event is opened for.
    pub places: usize,
    /// Whether only interrupt contexts are sampled, so that user space is of no interest.
    pub kernel_only: bool,
    /// What the user must know before the run.
    pub warnings: Vec<Warning>,
    /// Numbered as they were opened, so a group's members follow their leader.
    sources: BTreeMap<usize, Source>,
    opened_sources: usize,
    /// They own the rings and write the records of tasks and code.
    trackers: Vec<Auxiliary>,
    tracking: Attr,
    hung_up: Vec<bool>,
    side_channels: Vec<Auxiliary>,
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
    /// By CPU.
    losses: BTreeMap<u32, losses::RingLosses>,
    throttled: u64,
    unread_members: u64,
}

pub enum Drained<'a> {
    Sample(ContextSample<'a>),
    /// Any other record of the kernel's.
    Other(RawRecord<'a>),
    /// Records were lost. It is 0 for a gap whose records have been counted.
    Lost(u64),
}

pub struct ContextSample<'a> {
    pub raw: RawRecord<'a>,
    pub event: &'a SampledEvent,
    /// The event's index.
    pub index: usize,
    pub place: usize,
    /// With its number; none if the sampler is unbound.
    pub context: Option<(usize, &'a ContextId)>,
    /// How far each member of a sampled group has moved since the overflow before.
    pub members: &'a [Option<u64>],
    /// The group's counters have started again from 0 since the place's last sample.
    pub restarted: bool,
}

/// Numbers the contexts in the order in which they are met.
#[derive(Default)]
struct Contexts {
    known: Vec<ContextId>,
    numbers: FxHashMap<ContextId, usize>,
}

impl Contexts {
    fn number(&mut self, context: ContextId) -> usize {
        *self.numbers.entry(context).or_insert_with_key(|context| {
            self.known.push(context.clone());
            self.known.len() - 1
        })
    }
}

impl Stream {
    pub fn is_bound(&self) -> bool {
        self.gate.is_some()
    }

    /// The side channels first, so that no sample lacks its mark.
    fn counters(&self) -> impl DoubleEndedIterator<Item = &Counter> {
        let helpers = self.side_channels.iter().chain(&self.trackers);
        helpers.map(|helper| &helper.counter).chain(self.sources.values().map(|s| &s.counter))
    }

    /// Starts sampling, unless the workload's exec is to do that.
    pub fn enable(&self) -> Result<(), Error> {
        self.counters().try_for_each(start)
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

    /// It grows whenever there are new [`descriptors`](Self::descriptors).
    pub fn times_opened(&self) -> usize {
        self.opened_sources
    }

    pub fn tracks_tasks(&self) -> bool {
        self.tracking.comm
    }

    pub fn vary_periods(&mut self) {
        if let Some(jitter) = &mut self.jitter {
            jitter.vary(self.sources.values().map(|source| &source.counter));
        }
    }

    /// Losses that the records themselves don't show.
    pub fn hidden_losses(&self) -> Vec<Warning> {
        let dropped = self.gate.as_ref().map(Gate::dropped).unwrap_or_default();
        let missed = dropped.iter().map(|(_, count)| count).sum();
        let unplaced = self.rings.iter().map(|ring| ring.pairing.unpaired).sum();
        let mut losses = loss_warnings([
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
        if self.losses.values().any(|ring| ring.is_uncertain) {
            let message = message!(
                "a buffer was full, and this kernel has not said how many samples that \
                           cost; raise {BufferPages}"
            );
            losses.push(Warning::new(WarningKind::SamplesLost, message));
        }
        losses.extend(self.hotplug.gaps());
        losses
    }

    pub fn losses(&self) -> Vec<Warning> {
        let mut losses = loss_warnings([
            (
                self.lost,
                message!(
                    "records were lost to full buffers; raise {BufferPages} or lower {Frequency}"
                ),
            ),
            (
                self.throttled,
                message!(
                    "times the kernel paused sampling, as it came too fast; lower {Frequency}"
                ),
            ),
        ]);
        losses.extend(self.hidden_losses());
        losses
    }

    pub fn why_empty(&self) -> Message {
        if self.kernel_only {
            message!(
                "no sample landed in the chosen contexts; `perf-irq stat` with the same options \
             shows how much they ran. Record for longer, under load, or with a higher {Frequency}"
            )
        } else {
            message!(
                "no sample was taken; record for longer, or with a higher {Frequency} or a lower {Period}"
            )
        }
    }
}

/// Group members follow their leader, and a workload's counters wait for its exec.
fn start(counter: &Counter) -> Result<(), Error> {
    let attr = counter.attr();
    if attr.disabled && !attr.enable_on_exec { counter.enable() } else { Ok(()) }
}

fn loss_warnings<const N: usize>(counts: [(u64, impl std::fmt::Display); N]) -> Vec<Warning> {
    let happened = counts.into_iter().filter(|(times, _)| *times > 0);
    let messages = happened.map(|(times, what)| message!("{} {what}", grouped(times)));
    messages.map(|message| Warning::new(WarningKind::SamplesLost, message)).collect()
}

fn limit_warning(message: impl std::fmt::Display) -> Warning {
    Warning::new(WarningKind::SamplingLimit, message)
}

pub fn failed(error: io::Error) -> Error {
    Error::machine(&error).with_source(error)
}
