//! Opens a sampler's rings, events and gate.

use std::io;
use std::os::fd::AsFd;

use crate::Setting::{AllCpus, BufferPages, Cpus, MaxSize, Overwrite};
use perf_core::internal::Spare;
use perf_core::internal::sampling::Ring;
use perf_core::internal::sampling::abi::field;
use perf_core::{
    Counter, CpuSet, EventList, EventParser, OpenError, OpenErrorKind, OpenOptions, Root,
};

use super::rate::Jitter;
use super::{
    Attachment, Auxiliary, CpuRing, Hotplug, SampledEvent, Source, Stream, attachment, attrs,
    blind_spots, failed, limit_warning,
};
use crate::backend::ebpf::{Gate, pid_namespace};
use crate::backend::{Request, Scope};
use crate::sample::Options;
use crate::{Builder, Error, ErrorKind, Message, Warning, message};

/// What to do when the kernel refuses an event as it is asked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fallback {
    /// Fail: the event is open on other CPUs, and this one must match them.
    None,
    /// Try less precision and fewer kinds of record.
    FewerFeatures,
    /// Try those, and also sampling only user space.
    UserSpace,
}

impl Stream {
    /// Opens everything, falling back as perf does. Tasks are tracked from now on, and
    /// [`enable`](Self::enable) starts the sampling.
    pub fn open(mut builder: Builder, options: &Options) -> Result<Self, Error> {
        options.check()?;
        let (request, events) = builder.take_for_sampling()?;
        let open =
            |list| Self::open_list(builder.clone(), &request, options, &list, events.is_some());
        if let Some(events) = &events {
            return open(events.clone());
        }
        let parser = EventParser::new(Root::host());
        let mut why_not_cycles = None;
        if parser.has_hardware_pmu() {
            match open(parser.parse("cycles")?) {
                Err(error) if kind_of(&error) == Some(OpenErrorKind::NotSupported) => {
                    why_not_cycles = Some(format!("{error}; sampling cpu-clock instead"));
                }
                result => return result,
            }
        }
        let mut stream = open(parser.parse("cpu-clock")?)?;
        stream.warnings.extend(why_not_cycles.map(limit_warning));
        Ok(stream)
    }

    /// `chosen`: the caller named the events.
    fn open_list(
        builder: Builder,
        request: &Request,
        options: &Options,
        list: &EventList,
        chosen: bool,
    ) -> Result<Self, Error> {
        let mut warnings = Vec::new();
        let events = attrs::plan(list, request.scope, options, &mut warnings)?;
        if events.is_empty() {
            return Err(Error::usage("sampling needs an event"));
        }
        let reads = events.iter().any(SampledEvent::reads_group);
        let (bound, kernel_only) =
            (request.scope != Scope::Unbound, request.scope == Scope::Contexts);
        // The gate reads a group's members by CPU, so they can't belong to tasks.
        let gate_picks_tasks = kernel_only || (bound && reads);
        let attachment = if gate_picks_tasks { Attachment::Cpus } else { Attachment::of(request)? };
        if reads && attachment.follows_tasks() {
            warnings.push(limit_warning(message!(
                "with :S, threads and children that start later are not sampled; {AllCpus} has them"
            )));
        }
        if !attachment.follows_tasks() && pid_namespace().is_some() {
            warnings.push(limit_warning(
                "in this pid namespace, the kernel gives the idle task and every task outside \
                 the same id, 0; run perf-irq on the host to tell them apart",
            ));
        }
        let (hotplug, cpus) = (Hotplug::watch(request.cpus.clone())?, attachment::cpus(request)?);
        // A task's events survive hotplug, but ones opened later would miss its children. So they are
        // opened on the offline CPUs too.
        let offline = if attachment.follows_tasks() {
            hotplug.cpus.intersection(&CpuSet::present(&Root::host())?).difference(&cpus)
        } else {
            CpuSet::default()
        };
        let spare = Spare::now();
        let pages = options.pages.unwrap_or_else(|| default_pages(cpus.len(), &spare));
        check_room(options, pages, cpus.len() + offline.len(), &spare)?;
        let has_tasks = !options.without_tasks;
        let mut tracking = attrs::tracker(has_tasks, has_tasks && !kernel_only);
        tracking.cgroup = options.cgroups;
        let mut stream = Self {
            jitter: options.jitter.then(|| Jitter::new(events.iter().map(|event| &event.attr))),
            events,
            attachment,
            places: 0,
            kernel_only,
            warnings,
            sources: <_>::default(),
            opened_sources: 0,
            tracking,
            pages,
            hotplug,
            losses: <_>::default(),
            coverage: request.coverage(),
            trackers: Vec::new(),
            hung_up: Vec::new(),
            side_channels: Vec::new(),
            by_id: <_>::default(),
            rings: Vec::new(),
            gate: None,
            marked: Vec::new(),
            contexts: <_>::default(),
            stopped: false,
            lost: 0,
            throttled: 0,
            unread_members: 0,
        };
        stream.open_events(
            &cpus,
            &offline,
            if bound { Fallback::FewerFeatures } else { Fallback::UserSpace },
        )?;
        if bound {
            let builder = if gate_picks_tasks { builder } else { builder.without_targets() };
            stream.open_gate(builder, chosen, &cpus)?;
        }
        stream.trackers.iter().try_for_each(|tracker| super::start(&tracker.counter))?;
        let mut seen = std::collections::HashSet::new();
        stream.warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(stream)
    }

    fn open_events(
        &mut self,
        cpus: &CpuSet,
        offline: &CpuSet,
        fallback: Fallback,
    ) -> Result<(), Error> {
        let attachment = std::mem::replace(&mut self.attachment, Attachment::Cpus);
        let mut vanished = None;
        for cpu in cpus.iter().chain(offline.iter()) {
            for options in attachment.on(cpu) {
                let place =
                    if attachment.follows_tasks() { self.places } else { self.hotplug.place(cpu) };
                self.places += 1;
                match self.open_place(
                    cpu,
                    place,
                    options,
                    if cpus.contains(cpu) { fallback } else { Fallback::None },
                ) {
                    // A thread may exit at any moment.
                    Err(error) if kind_of(&error) == Some(OpenErrorKind::NoSuchTask) => {
                        vanished = Some(error)
                    }
                    Err(error) if offline.contains(cpu) => {
                        self.hotplug.given_up.insert(cpu, Message::new(error));
                    }
                    result => result?,
                }
            }
        }
        if !attachment.follows_tasks() {
            self.places = self.hotplug.cpus.len();
        }
        self.attachment = attachment;
        if let Some(error) = vanished.filter(|_| self.sources.is_empty()) {
            return Err(error);
        }
        for (index, SampledEvent { event, .. }) in self.events.iter().enumerate() {
            if !self.sources.values().any(|source| source.event == index) {
                return Err(Error::machine(format!(
                    "none of the chosen CPUs has {}",
                    event.name()
                )));
            }
        }
        self.hung_up = vec![false; self.trackers.len()];
        Ok(())
    }

    pub(super) fn open_place(
        &mut self,
        cpu: u32,
        place: usize,
        options: OpenOptions<'_>,
        fallback: Fallback,
    ) -> Result<(), Error> {
        let tracker = loop {
            match options.open_attr(&self.tracking) {
                Err(error)
                    if error.kind() == OpenErrorKind::NotSupported
                        && fallback != Fallback::None
                        && attrs::ask_for_less(&mut self.tracking) => {}
                // The user's own event fails for the same reason, and makes a clearer message.
                Err(error) if error.kind() == OpenErrorKind::Permission => {
                    return Err(options.open(&self.events[0].event).err().unwrap_or(error).into());
                }
                result => break result?,
            }
        };
        let known = self.rings.iter().rposition(|ring| ring.cpu == cpu);
        match known {
            Some(at) => self.rings[at].ring.redirect(tracker.as_fd()).map_err(failed)?,
            None => {
                let ring = Ring::new(tracker.as_fd(), self.pages);
                let ring = ring.map_err(|error| no_ring(self.pages, error))?;
                self.rings.push(CpuRing { cpu, ring, pairing: <_>::default() });
            }
        }
        let ring = &self.rings[known.unwrap_or(self.rings.len() - 1)].ring;
        self.trackers.push(Auxiliary { counter: tracker, cpu, retired: false });

        let mut leader = None;
        for (index, sampled) in self.events.iter_mut().enumerate() {
            leader = leader.filter(|_| index != sampled.group.start);
            if sampled.event.attr_on(cpu).is_none() {
                let name = sampled.event.name();
                if sampled.reads_group() {
                    return Err(Error::machine(message!(
                        "CPU {cpu} lacks {name}; choose others with {Cpus}"
                    )));
                }
                if fallback == Fallback::None && !self.hotplug.online_at_start.contains(cpu) {
                    return Err(Error::machine(format!(
                        "its PMU was not known when {name} was looked up"
                    )));
                }
                continue;
            }
            let mut options = options.leader(leader.map(|at: usize| &self.sources[&at].counter));
            if sampled.reads_group() {
                options = options.inherit(false);
            } else {
                sampled.attr.read_format = self.tracking.read_format;
            }
            let counter =
                sampled.open(cpu, &options, leader.is_none(), fallback, &mut self.warnings)?;
            ring.redirect(counter.as_fd()).map_err(failed)?;
            let number = self.opened_sources;
            self.opened_sources += 1;
            self.by_id.insert(counter.id()?, Some(number));
            leader.get_or_insert(number);
            let restarted = fallback == Fallback::None && known.is_some();
            let source = Source { counter, event: index, cpu, place, restarted, retired: false };
            self.sources.insert(number, source);
        }
        Ok(())
    }

    /// After the events, so that a tracepoint's mark always follows its sample: the kernel calls
    /// probes in the order that they were added, and another perf user's may be there already.
    fn open_gate(&mut self, builder: Builder, chosen: bool, cpus: &CpuSet) -> Result<(), Error> {
        let mut tracepoints = Vec::new();
        for (index, sampled) in self.events.iter().enumerate() {
            let Some(name) = sampled.event.tracepoint().filter(|_| sampled.attr.sample_period > 0)
            else {
                continue;
            };
            let number = tracepoints.iter().position(|known| *known == name).unwrap_or_else(|| {
                tracepoints.push(name);
                tracepoints.len() - 1
            });
            self.marked.resize(tracepoints.len().min(Gate::MARKS), Vec::new());
            self.marked[number % Gate::MARKS].push(index);
        }
        let (request, kept_off) = builder.no_events().prepare()?;
        let gate = Gate::start(request, kept_off, &tracepoints)?;
        self.warnings.extend(gate.warnings());
        self.warnings.extend(blind_spots::check(&gate, &self.events, chosen)?);

        self.gate = Some(gate);
        cpus.iter().try_for_each(|cpu| self.open_side_channel(cpu))?;
        self.filter_sources(0)?;
        if self.events.iter().any(|sampled| sampled.reads_group() && sampled.group.len() > 1) {
            self.warnings.push(limit_warning(
                "each :S member's value spans a whole sampling period, which can be far longer than a call; for counts inside a context use `perf-irq stat`"),
            );
        }
        Ok(())
    }

    pub(super) fn open_side_channel(&mut self, cpu: u32) -> Result<(), Error> {
        let ring = self.rings.iter().find(|ring| ring.cpu == cpu);
        let Some((gate, CpuRing { ring, .. })) = self.gate.as_ref().zip(ring) else {
            return Ok(());
        };
        let attr = attrs::side_channel(self.tracking.read_format);
        let counter = OpenOptions::cpu(cpu).open_attr(&attr)?;
        ring.redirect(counter.as_fd()).map_err(failed)?;
        gate.set_side_channel(cpu, counter.as_fd())?;
        self.by_id.insert(counter.id()?, None);
        self.side_channels.push(Auxiliary { counter, cpu, retired: false });
        Ok(())
    }

    /// Puts the gate's filter on the sources from number `first` on.
    pub(super) fn filter_sources(&mut self, first: usize) -> Result<(), Error> {
        let Some(gate) = &mut self.gate else { return Ok(()) };
        for (&at, source) in self.sources.range(first..) {
            let sampled = &self.events[source.event];
            if sampled.attr.sample_period > 0 && sampled.event.tracepoint().is_none() {
                let size = if sampled.reads_group() { sampled.group.len() } else { 1 };
                let members: Vec<_> =
                    self.sources.range(at + 1..at + size).map(|(_, m)| &m.counter).collect();
                gate.filter_leader(&source.counter, source.cpu, sampled.from_timer, &members)?;
            }
        }
        Ok(())
    }
}

impl SampledEvent {
    /// Whether it is of a group with `:S`.
    pub fn reads_group(&self) -> bool {
        self.attr.has(field::READ)
    }

    /// Falls back to less precision, or to user space alone, and keeps that for the other CPUs.
    fn open(
        &mut self,
        cpu: u32,
        options: &OpenOptions<'_>,
        leads: bool,
        fallback: Fallback,
        warnings: &mut Vec<Warning>,
    ) -> Result<Counter, OpenError> {
        let asked = self.attr.precise_ip;
        loop {
            let instances = self.event.instances();
            let instance = instances.iter().find(|i| i.serves(cpu)).unwrap_or(&instances[0]);
            let (own, mut attr) = (instance.attr(), self.attr);
            (attr.type_, attr.config, attr.config1, attr.config2) =
                (own.type_, own.config, own.config1, own.config2);
            attr.disabled = leads;
            // Newer kernels want the rights for kernel stacks even if no sample can have one.
            attr.exclude_callchain_kernel = attr.exclude_kernel;
            let error = match options.open_adjusted(&self.event, instance, attr) {
                Ok(counter) => {
                    let got = counter.attr().precise_ip;
                    if got < asked {
                        let name = self.event.name();
                        warnings.push(limit_warning(format!("{name} has precision {got} here, not {asked}, so addresses can lag behind")));
                    }
                    self.attr.precise_ip = got;
                    return Ok(counter);
                }
                Err(error) => error,
            };
            match (error.kind(), self.event.user_only()) {
                (OpenErrorKind::Permission, Some(event)) if fallback == Fallback::UserSpace => {
                    warnings.push(limit_warning(format!(
                        "without the rights to sample the kernel, recording {}",
                        event.name()
                    )));
                    (self.event, self.attr.exclude_kernel, self.attr.exclude_hv) =
                        (event, true, true);
                }
                (OpenErrorKind::NotSupported, _)
                    if fallback != Fallback::None && self.attr.precise_ip > 0 =>
                {
                    self.attr.precise_ip -= 1
                }
                _ => return Err(error),
            }
        }
    }
}

fn kind_of(error: &Error) -> Option<OpenErrorKind> {
    std::error::Error::source(error)?.downcast_ref::<OpenError>().map(OpenError::kind)
}

/// 512 KiB for each CPU, which any user may lock. Root gets up to 4 MiB if there are few CPUs.
/// Where memory is short it can be as little as 64 KiB.
fn default_pages(cpus: usize, spare: &Spare) -> usize {
    let most = if rustix::process::geteuid().is_root() { 4 << 20 } else { 512 << 10 };
    let bytes = ((32 << 20) / cpus.next_power_of_two() as u64).clamp(512 << 10, most);
    // What is drained from the rings is in memory a second time.
    let room = (spare.share() / 2 / cpus.max(1) as u64).max(64 << 10);
    (bytes.min(1 << room.ilog2()) as usize / rustix::param::page_size()).max(1)
}

/// Refuses sizes that the memory can't hold.
fn check_room(options: &Options, pages: usize, cpus: usize, spare: &Spare) -> Result<(), Error> {
    /// The most that sorting records into a window holds.
    const MOST_UNSORTED: u64 = 128 << 20;
    /// For the text of /proc/kallsyms, and the table that is made of it.
    const SYMBOLS: u64 = 16 << 20;
    let rings = (pages as u64 + 1) * rustix::param::page_size() as u64 * cpus as u64;
    let (kind, bytes, what, fix) = match (options.window(), options.pages) {
        (None, None) => (
            ErrorKind::Machine,
            2 * rings,
            Message::default(),
            message!("free some memory, or choose fewer CPUs with {Cpus}"),
        ),
        (None, Some(_)) => (
            ErrorKind::Usage,
            rings,
            Message::default(),
            message!("lower {BufferPages}, or choose fewer CPUs with {Cpus}"),
        ),
        (Some(window), _) => (
            ErrorKind::Usage,
            window.saturating_add(rings + (2 * rings).min(MOST_UNSORTED)),
            message!(" and the window of {Overwrite}"),
            message!("lower {MaxSize} or {BufferPages}"),
        ),
    };
    let what = message!("the kernel's symbols and the buffers of {cpus} CPUs{what}");
    spare.check(kind, bytes.saturating_add(SYMBOLS), what, fix)
}

fn no_ring(pages: usize, error: io::Error) -> Error {
    let fix = match error.raw_os_error() {
        Some(libc::EMFILE) => "raise `ulimit -n`".into(),
        _ => {
            message!("lower {BufferPages}, or raise kernel.perf_event_mlock_kb or `ulimit -l`")
        }
    };
    Error::machine(message!("cannot map a buffer of {pages} pages for each CPU: {error}; {fix}"))
        .with_source(error)
}
