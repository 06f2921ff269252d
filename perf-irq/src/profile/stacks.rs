//! Samples added up by stack: what every input becomes and every output is made from.

use std::time::SystemTime;

use super::{Layer, Weight};
use crate::sample::Packets;
use crate::{ContextId, Provenance, Warning};

pub(super) const UNKNOWN: &str = "UNKNOWN";
/// In [`OriginIds`]: not recorded, or not kept.
pub(super) const ABSENT: u32 = u32::MAX;

/// A sort key, by which samples are grouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// The interrupt context.
    Context,
    /// The name of the thread that was running.
    Comm,
    /// Its process.
    Pid,
    /// Its id.
    Tid,
    /// The CPU.
    Cpu,
    /// The function's name.
    Symbol,
    /// The function's binary or kernel module.
    Dso,
    /// The function's source file, where there is DWARF.
    File,
    /// The values of the fields that [`Options::field`](super::Options::field) named.
    Field,
    /// The cgroup of the thread that was running, if
    /// [`all_cgroups`](crate::sample::Options::all_cgroups) recorded it.
    Cgroup,
    /// The part of the network or block stack. It takes samples with stacks.
    Layer,
}

/// Samples, added up by event, origin and stack.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The keys that were kept.
    pub(super) keys: Vec<Key>,
    pub(super) events: Vec<Event>,
    pub(super) contexts: Vec<ContextId>,
    pub(super) comms: Vec<String>,
    pub(super) fields: Vec<String>,
    pub(super) cgroups: Vec<String>,
    pub(super) functions: Vec<Function>,
    pub(super) stacks: Vec<PackedStack>,
    pub(super) samples: u64,
    pub(super) lost: u64,
    pub(super) throttled: u64,
    pub(super) warnings: Vec<Warning>,
    /// The file that it was read from.
    pub(super) file: Option<String>,
    pub(super) provenance: Provenance,
    pub(super) started_at: Option<SystemTime>,
    pub(super) coverage: Option<crate::model::Coverage>,
    pub(super) elapsed_ns: Option<u64>,
    /// Whether the samples that hit our probes were left out, which takes their stacks.
    pub(super) has_stacks: bool,
    /// Those that its samples cover, if they were counted.
    pub(super) packets: Option<Packets>,
}

/// An event that was sampled.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Event {
    /// Its name, as it was typed.
    pub name: String,
    /// The index in [`Profile::events`] of its group's leader.
    pub leader: Option<usize>,
    /// Whether its period is in nanoseconds.
    pub is_clock: bool,
    /// Its samples before any filter.
    pub samples: u64,
}

/// A function. What is not known, or not asked for, is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name.
    pub name: Option<String>,
    /// Its binary: `libc.so.6`, `[kernel.kallsyms]`, `[e1000]` or `[bpf]`.
    pub dso: Option<String>,
    /// Its source file: a short `name`, and the `path` that the compiler saw.
    pub file: Option<SourceFile>,
}

/// A function's source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SourceFile {
    /// Its short name.
    pub name: String,
    /// Its path, as the compiler saw it.
    pub path: String,
}

/// Where samples were taken. What is not known, or not asked for, is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The interrupt context.
    pub context: Option<ContextId>,
    /// The name of the thread that was running.
    pub comm: Option<String>,
    /// Its process.
    pub pid: Option<u32>,
    /// Its id.
    pub tid: Option<u32>,
    /// The CPU.
    pub cpu: Option<u32>,
    /// The values of the tracepoint's chosen fields.
    pub field: Option<String>,
    /// The path of the running thread's cgroup, or `id:N` where the recording lacks it.
    pub cgroup: Option<String>,
    /// The part of the network or block stack.
    pub layer: Option<Layer>,
}

/// The samples of one event that share an origin and a call stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stack<'a> {
    /// Their event.
    pub event: &'a Event,
    /// Their `context`, `comm`, `pid`, `tid`, `cpu` and tracepoint `field`.
    pub origin: Origin,
    /// Indices into [`Profile::functions`], the leaf first. There is at least one.
    pub frames: &'a [u32],
    /// What they add up to.
    pub weight: Weight,
}

/// An [`Origin`] and its event as numbers. Those that stand for text index the profile's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct OriginIds {
    pub event: u32,
    pub context: u32,
    pub comm: u32,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub field: u32,
    pub cgroup: u32,
    pub layer: u32,
}

#[derive(Clone, Debug)]
pub(super) struct PackedStack {
    /// [`OriginIds::words`], then the frames. In one slice they are a hash key that can be looked
    /// up without allocating.
    pub words: Box<[u32]>,
    pub weight: Weight,
}

impl Function {
    /// Its name, or `UNKNOWN`.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(UNKNOWN)
    }

    pub(super) fn text(&self, key: Key) -> Option<String> {
        match key {
            Key::Symbol => Some(self.name().to_owned()),
            Key::Dso => self.dso.clone(),
            Key::File => self.file.as_ref().map(|file| file.name.clone()),
            _ => None,
        }
    }
}

impl SourceFile {
    pub(super) fn at(path: &std::path::Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, path: path.to_string_lossy().into_owned() }
    }
}

impl Origin {
    /// Its value for `key` as text. `None` for the keys of a function.
    pub fn text(&self, key: Key) -> Option<String> {
        match key {
            Key::Context => self.context.as_ref().map(ToString::to_string),
            Key::Comm => self.comm.clone(),
            Key::Pid => self.pid.map(|pid| pid.to_string()),
            Key::Tid => self.tid.map(|tid| tid.to_string()),
            Key::Cpu => self.cpu.map(|cpu| cpu.to_string()),
            Key::Field => self.field.clone(),
            Key::Cgroup => self.cgroup.clone(),
            Key::Layer => self.layer.map(|layer| layer.to_string()),
            Key::Symbol | Key::Dso | Key::File => None,
        }
    }
}

impl OriginIds {
    pub const LEN: usize = 9;

    pub fn of_event(event: u32) -> Self {
        Self {
            event,
            context: ABSENT,
            comm: ABSENT,
            pid: ABSENT,
            tid: ABSENT,
            cpu: ABSENT,
            field: ABSENT,
            cgroup: ABSENT,
            layer: ABSENT,
        }
    }

    pub fn words(self) -> [u32; Self::LEN] {
        [
            self.event,
            self.context,
            self.comm,
            self.pid,
            self.tid,
            self.cpu,
            self.field,
            self.cgroup,
            self.layer,
        ]
    }

    /// Without what `keys` don't ask for.
    pub fn by(self, keys: &[Key]) -> Self {
        let kept = |key, value| if keys.contains(&key) { value } else { ABSENT };
        Self {
            event: self.event,
            context: kept(Key::Context, self.context),
            comm: kept(Key::Comm, self.comm),
            pid: kept(Key::Pid, self.pid),
            tid: kept(Key::Tid, self.tid),
            cpu: kept(Key::Cpu, self.cpu),
            field: kept(Key::Field, self.field),
            cgroup: kept(Key::Cgroup, self.cgroup),
            layer: kept(Key::Layer, self.layer),
        }
    }
}

impl PackedStack {
    pub fn origin(&self) -> OriginIds {
        let [event, context, comm, pid, tid, cpu, field, cgroup, layer] =
            std::array::from_fn(|index| self.words[index]);
        OriginIds { event, context, comm, pid, tid, cpu, field, cgroup, layer }
    }

    pub fn frames(&self) -> &[u32] {
        &self.words[OriginIds::LEN..]
    }
}

impl Profile {
    /// The events, including those without samples.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The contexts that had samples before any filter.
    pub fn contexts(&self) -> &[ContextId] {
        &self.contexts
    }

    /// The functions that [`Stack::frames`] refer to, and maybe others.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The distinct stacks, in an order that depends only on the input.
    pub fn stacks(&self) -> impl ExactSizeIterator<Item = Stack<'_>> {
        let mut stacks: Vec<_> = self.stacks.iter().collect();
        stacks.sort_unstable_by_key(|stack| &stack.words);
        stacks.into_iter().map(|stack| Stack {
            event: &self.events[stack.origin().event as usize],
            origin: self.origin(stack.origin()),
            frames: stack.frames(),
            weight: stack.weight,
        })
    }

    /// Whether it has no samples, or none that passed the filters.
    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    /// The samples of all events, before any filter.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The records that were lost to full buffers.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// How often the kernel paused sampling because it came too fast.
    pub fn throttled(&self) -> u64 {
        self.throttled
    }

    /// The packets that its contexts received, if it was recorded with
    /// [`packets`](crate::sample::Options::packets). `None` after a filter that may have left out
    /// the samples of some: one by time, task or CPU, or without a context that received any.
    pub fn packets(&self) -> Option<u64> {
        self.packets.as_ref().map(|packets| packets.count).filter(|&count| count > 0)
    }

    /// The warnings to show with the shares.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Where it was recorded.
    /// It has the `host`, its `kernel` release, and the `command`'s words.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// When the recording began. perf stores that only with `-k`.
    pub fn started_at(&self) -> Option<SystemTime> {
        self.started_at
    }

    /// Keeps only the first event that has samples. Returns it if others were dropped.
    pub fn keep_first_event(&mut self) -> Option<&Event> {
        let first = self.stacks.iter().map(|stack| stack.origin().event).min()?;
        let before = self.stacks.len();
        self.stacks.retain(|stack| stack.origin().event == first);
        (self.stacks.len() < before).then(|| &self.events[first as usize])
    }

    /// Lets a function's binary stand in for an unknown source file, so that [`Key::File`] tells
    /// two functions of one name apart even without DWARF.
    pub fn use_binaries_as_files(&mut self) {
        for function in self.functions.iter_mut().filter(|f| f.name.is_some() && f.file.is_none()) {
            function.file =
                function.dso.clone().map(|dso| SourceFile { name: dso.clone(), path: dso });
        }
    }

    pub(super) fn origin(&self, ids: OriginIds) -> Origin {
        let known = |id| (id != ABSENT).then_some(id);
        Origin {
            context: self.contexts.get(ids.context as usize).cloned(),
            comm: self.comms.get(ids.comm as usize).cloned(),
            pid: known(ids.pid),
            tid: known(ids.tid),
            cpu: known(ids.cpu),
            field: self.fields.get(ids.field as usize).cloned(),
            cgroup: self.cgroups.get(ids.cgroup as usize).cloned(),
            layer: Layer::ALL.get(ids.layer as usize).copied(),
        }
    }
}
