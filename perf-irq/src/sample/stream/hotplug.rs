//! Follows CPUs that come online. The kernel stops a CPU's events for good when it goes offline.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use crate::backend::ebpf::listen_to_uevents;
use perf_core::{CpuSet, Root};
use rustix::net::{RecvFlags, recv};

use super::losses::Writer;
use super::open::Fallback;
use super::{Attachment, Auxiliary, Stream, start};
use crate::model::grouped;
use crate::{Error, Message, Warning, WarningKind, message};

/// A container gets no uevents, and a resume from suspend sends none.
const LOOK_EVERY: Duration = Duration::from_millis(90);

pub(super) struct Hotplug {
    /// Those that are to be sampled whenever they are online.
    pub cpus: CpuSet,
    pub online_at_start: CpuSet,
    /// The [`sysfs_inode`] of each CPU for which its events were opened.
    sampled: BTreeMap<u32, Option<u64>>,
    gaps: BTreeMap<u32, Gap>,
    /// The CPUs on which the events of tasks could not be opened, and why.
    pub given_up: BTreeMap<u32, Message>,
    looked: Instant,
    uevents: Option<OwnedFd>,
}

#[derive(Default)]
struct Gap {
    returns: u64,
    /// At most this long, over all returns.
    unsampled: Duration,
    /// Why the latest attempt to open its events failed.
    failure: Option<Message>,
}

/// Changes each time that a CPU comes online, since the kernel then makes this directory anew.
/// Asking a counter whether it still runs would interrupt its CPU.
fn sysfs_inode(cpu: u32) -> Option<u64> {
    let topology = std::fs::metadata(format!("/sys/devices/system/cpu/cpu{cpu}/topology"));
    topology.ok().map(|directory| directory.ino())
}

impl Hotplug {
    /// Call it before any event is opened. Without `chosen`, every CPU is followed.
    pub fn watch(chosen: Option<CpuSet>) -> Result<Self, Error> {
        let cpus = chosen.map_or_else(|| CpuSet::possible(&Root::host()), Ok)?;
        let (uevents, looked) = (listen_to_uevents().ok(), Instant::now());
        let online_at_start = CpuSet::online(&Root::host())?.intersection(&cpus);
        let sampled = online_at_start.iter().map(|cpu| (cpu, sysfs_inode(cpu))).collect();
        let (gaps, given_up) = Default::default();
        Ok(Self { cpus, online_at_start, sampled, gaps, given_up, looked, uevents })
    }

    pub fn place(&self, cpu: u32) -> usize {
        self.cpus.iter().take_while(|&other| other < cpu).count()
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.uevents.as_ref().map(AsFd::as_fd)
    }

    pub fn gaps(&self) -> impl Iterator<Item = Warning> {
        self.gaps.iter().map(|(cpu, gap)| {
            let unsampled = format!("{:.1?}", gap.unsampled);
            let times = match gap.returns {
                0 | 1 => String::new(),
                returns => format!(" {} times", grouped(returns)),
            };
            let why = gap.failure.as_ref().map(|why| message!(": {why}")).unwrap_or_default();
            let message = message!(
                "CPU {cpu} came online{times} and was not sampled for up to {unsampled}{why}"
            );
            Warning::new(WarningKind::CpuNotMeasured, message).about(cpu)
        })
    }

    /// Empties the socket, and returns whether it held anything. The contents don't matter.
    fn take_uevents(&self) -> bool {
        let receive = || recv(self.uevents.as_ref()?, &mut [0; 1], RecvFlags::empty()).ok();
        std::iter::from_fn(receive).count() > 0
    }

    /// The online CPUs whose events are missing or stopped, each with its [`sysfs_inode`].
    fn cpus_to_reopen(&mut self) -> Vec<(u32, Option<u64>)> {
        let Ok(online) = CpuSet::online(&Root::host()) else { return Vec::new() };
        self.sampled.retain(|&cpu, _| online.contains(cpu));
        let followed = online.iter().filter(|&cpu| self.cpus.contains(cpu));
        let now = followed.map(|cpu| (cpu, sysfs_inode(cpu)));
        now.filter(|(cpu, now)| self.sampled.get(cpu) != Some(now)).collect()
    }
}

impl Stream {
    /// Starts sampling the CPUs that have come online, and returns them. Call it before each
    /// [`drain`](Self::drain).
    pub fn follow_cpus(&mut self) -> Vec<u32> {
        if !self.hotplug.take_uevents()
            && !self.stopped
            && self.hotplug.looked.elapsed() < LOOK_EVERY
        {
            return Vec::new();
        }
        let since = std::mem::replace(&mut self.hotplug.looked, Instant::now());
        let mut resumed = Vec::new();
        for (cpu, sysfs_inode) in self.hotplug.cpus_to_reopen() {
            let opened = self.reopen(cpu);
            // The events of tasks went on by themselves, and without a gate they need nothing else.
            if opened.is_err() || !self.attachment.follows_tasks() || self.is_bound() {
                let gap = self.hotplug.gaps.entry(cpu).or_default();
                gap.returns += u64::from(gap.failure.is_none());
                gap.unsampled += since.elapsed();
                gap.failure = opened.as_ref().err().map(Message::new);
            }
            if opened.is_ok() {
                self.hotplug.sampled.insert(cpu, sysfs_inode);
                resumed.push(cpu);
            }
        }
        resumed
    }

    /// The old events stay open until the new ones are. If a tracepoint's last event were closed,
    /// its probe would be added again behind the gate's, and marks would precede their samples.
    fn reopen(&mut self, cpu: u32) -> Result<(), Error> {
        let of_tasks = self.attachment.follows_tasks();
        if of_tasks {
            if let Some(why) = self.hotplug.given_up.get(&cpu) {
                return Err(Error::machine(why));
            }
            if !self.rings.iter().any(|ring| ring.cpu == cpu) {
                return Err(Error::machine(
                    "it was plugged in after the tasks' events were opened",
                ));
            }
        }
        if self.stopped {
            return Ok(());
        }
        let (source, tracker, channel) =
            (self.opened_sources, self.trackers.len(), self.side_channels.len());
        let opened = self.open_cpu(cpu);
        // Retire the old events, or after a failure the new ones.
        let retires = |is_old: bool| is_old == opened.is_ok();
        retire(&mut self.side_channels, cpu, |at| retires(at < channel));
        if !of_tasks {
            retire(&mut self.trackers, cpu, |at| retires(at < tracker));
            for (&at, old) in self.sources.iter_mut().filter(|(_, source)| source.cpu == cpu) {
                old.retired |= retires(at < source);
            }
        }
        opened?;
        let helpers = self.side_channels[channel..].iter().chain(&self.trackers[tracker..]);
        let sources = self.sources.range(source..).map(|(_, source)| &source.counter);
        helpers.map(|helper| &helper.counter).chain(sources).try_for_each(start)
    }

    fn open_cpu(&mut self, cpu: u32) -> Result<(), Error> {
        let first = self.opened_sources;
        if !self.attachment.follows_tasks() {
            let (attachment, place) = (
                std::mem::replace(&mut self.attachment, Attachment::Cpus),
                self.hotplug.place(cpu),
            );
            let opened = (attachment.on(cpu).into_iter())
                .try_for_each(|options| self.open_place(cpu, place, options, Fallback::None));
            self.attachment = attachment;
            opened?;
        }
        self.open_side_channel(cpu)?;
        self.filter_sources(first)
    }

    /// Call it once the rings have been emptied.
    pub(super) fn close_retired(&mut self) {
        let sources = Vec::from_iter(self.sources.extract_if(.., |_, source| source.retired));
        let sources =
            sources.into_iter().map(|(_, it)| (self.writer_of(it.event), it.cpu, it.counter));
        let mut retired = Vec::from_iter(sources);
        for (helpers, writer) in
            [(&mut self.trackers, Writer::Other), (&mut self.side_channels, Writer::SideChannel)]
        {
            let helpers = helpers.extract_if(.., |helper| helper.retired);
            retired.extend(helpers.map(|helper| (writer, helper.cpu, helper.counter)));
        }
        for (writer, cpu, counter) in retired {
            self.losses.entry(cpu).or_default().of_closed_counters.add(writer, &counter);
            counter.id().iter().for_each(|id| _ = self.by_id.remove(id));
        }
    }
}

fn retire(helpers: &mut [Auxiliary], cpu: u32, retires: impl Fn(usize) -> bool) {
    for (at, helper) in helpers.iter_mut().enumerate().filter(|(_, helper)| helper.cpu == cpu) {
        helper.retired |= retires(at);
    }
}
