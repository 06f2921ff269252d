//! Opens a sampler's rings, events and gate.

use std::io;
use std::os::fd::AsFd;

use anyhow::{anyhow, ensure};
use perf_core::sampling::abi::field;
use perf_core::sampling::{Layout, Ring};
use perf_core::{
    Attr, Counter, EventList, EventParser, OpenError, OpenErrorKind, OpenOptions, Root,
};
use perf_irq::Session;
use perf_irq::internal::pid_namespace;
use perf_irq::sampling::Gate;

use super::rate::Jitter;
use super::{CpuRing, Request, Sampled, Sampler, Source, Target, attrs, blind, target};

impl Sampler {
    /// Opens everything, falling back as perf does. Tasks are tracked from now on, and
    /// [`enable`](Self::enable) starts the sampling.
    pub fn open(request: &Request<'_>) -> anyhow::Result<Self> {
        if let Some(events) = &request.events {
            return Self::open_list(request, events);
        }
        let parser = EventParser::new(Root::host());
        let mut why_not_cycles = None;
        if parser.has_hardware_pmu() {
            match Self::open_list(request, &parser.parse("cycles")?) {
                Err(error) if kind_of(&error) == Some(OpenErrorKind::NotSupported) => {
                    why_not_cycles = Some(format!("{error}; sampling cpu-clock instead"));
                }
                result => return result,
            }
        }
        let mut sampler = Self::open_list(request, &parser.parse("cpu-clock")?)?;
        sampler.warnings.extend(why_not_cycles);
        Ok(sampler)
    }

    fn open_list(request: &Request<'_>, list: &EventList) -> anyhow::Result<Self> {
        let mut warnings = Vec::new();
        let events = attrs::plan(list, request, &mut warnings)?;
        let (bound, reads) = (!request.contexts.unbound, events.iter().any(Sampled::reads_group));
        let kernel_only = bound && !request.contexts.outside_irq;
        // The gate reads a group's members by CPU, so they can't belong to tasks.
        let gate_picks_tasks = kernel_only || (bound && reads);
        let target = Target::of(request, gate_picks_tasks)?;
        if reads && target.follows_tasks() {
            warnings.push(
                "with :S, threads and children that start later are not sampled; -a has them"
                    .into(),
            );
        }
        if !target.follows_tasks() && pid_namespace().is_some() {
            warnings.push(
                "in this pid namespace, the kernel gives the idle task and every task outside \
                 the same id, 0; run perf-irq on the host to tell them apart"
                    .into(),
            );
        }
        let mut sampler = Self {
            jitter: request.jitter.then(|| Jitter::new(events.iter().map(|event| &event.attr))),
            events,
            target,
            places: 0,
            kernel_only,
            warnings,
            sources: Vec::new(),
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
        sampler.open_events(request)?;
        if bound {
            sampler.open_gate(request, gate_picks_tasks)?;
        }
        for tracker in sampler.trackers.iter().filter(|tracker| !tracker.attr().enable_on_exec) {
            tracker.enable()?;
        }
        let mut seen = std::collections::HashSet::new();
        sampler.warnings.retain(|warning| seen.insert(warning.clone()));
        Ok(sampler)
    }

    fn open_events(&mut self, request: &Request<'_>) -> anyhow::Result<()> {
        let cpus = target::cpus(request)?;
        let pages = request.pages.unwrap_or_else(|| default_pages(cpus.len()));
        let mut tracking =
            attrs::tracker(request.track_tasks, request.track_tasks && !self.kernel_only);
        let target = std::mem::replace(&mut self.target, Target::Cpus);
        let mut vanished = None;
        for cpu in cpus.iter() {
            for options in target.on(cpu) {
                match self.open_place(cpu, options, &mut tracking, pages, request.contexts.unbound)
                {
                    // A thread may exit at any moment.
                    Err(error) if kind_of(&error) == Some(OpenErrorKind::NoSuchTask) => {
                        vanished = Some(error)
                    }
                    result => result?,
                }
                self.places += 1;
            }
        }
        self.target = target;
        if let Some(error) = vanished.filter(|_| self.sources.is_empty()) {
            return Err(crate::exit::usage(error));
        }
        for (index, Sampled { event, .. }) in self.events.iter().enumerate() {
            let opened = self.sources.iter().any(|source| source.event == index);
            ensure!(opened, "none of the chosen CPUs has {}", event.name());
        }
        self.hung_up = vec![false; self.trackers.len()];
        Ok(())
    }

    fn open_place(
        &mut self,
        cpu: u32,
        options: OpenOptions<'_>,
        tracking: &mut Attr,
        pages: usize,
        unbound: bool,
    ) -> anyhow::Result<()> {
        let tracker = loop {
            match options.open_attr(tracking) {
                Err(error)
                    if error.kind() == OpenErrorKind::NotSupported
                        && attrs::ask_for_less(tracking) => {}
                // The user's own event fails for the same reason, and makes a clearer message.
                Err(error) if error.kind() == OpenErrorKind::Permission => {
                    return Err(options.open(&self.events[0].event).err().unwrap_or(error).into());
                }
                result => break result?,
            }
        };
        match self.rings.last().filter(|last| last.cpu == cpu) {
            Some(last) => last.ring.redirect(tracker.as_fd())?,
            None => {
                let ring =
                    Ring::new(tracker.as_fd(), pages).map_err(|error| no_ring(pages, &error))?;
                self.rings.push(CpuRing { cpu, ring, pairing: <_>::default() });
            }
        }
        self.trackers.push(tracker);

        let mut leader = None;
        for (index, sampled) in self.events.iter_mut().enumerate() {
            leader = leader.filter(|_| index != sampled.group.start);
            if sampled.event.attr_on(cpu).is_none() {
                let name = sampled.event.name();
                ensure!(!sampled.reads_group(), "CPU {cpu} lacks {name}; choose others with -C");
                continue;
            }
            let mut options = options.leader(leader.map(|at: usize| &self.sources[at].counter));
            match sampled.reads_group() {
                true => options = options.inherit(false),
                false => sampled.attr.read_format = tracking.read_format,
            }
            let counter =
                sampled.open(cpu, &options, leader.is_none(), unbound, &mut self.warnings)?;
            self.rings[self.rings.len() - 1].ring.redirect(counter.as_fd())?;
            self.by_id.insert(counter.id()?, Some(self.sources.len()));
            leader.get_or_insert(self.sources.len());
            self.sources.push(Source { counter, event: index, cpu, place: self.places });
        }
        Ok(())
    }

    /// After the events, so that a tracepoint's mark always follows its sample: the kernel calls
    /// probes in the order that they were added, and another perf user's may be there already.
    fn open_gate(&mut self, request: &Request<'_>, picks_tasks: bool) -> anyhow::Result<()> {
        let mut builder = request.contexts.apply(Session::builder());
        if picks_tasks {
            builder = request.targets.apply(builder);
            builder =
                request.workload.into_iter().fold(builder, |builder, pid| builder.workload(pid));
        }
        let mut tracepoints = Vec::new();
        for (index, sampled) in self.events.iter().enumerate() {
            let Some(name) = sampled.event.tracepoint().filter(|_| sampled.attr.sample_period > 0)
            else {
                continue;
            };
            match tracepoints.iter().position(|known| *known == name) {
                Some(known) => self.marked[known].push(index),
                None => {
                    tracepoints.push(name);
                    self.marked.push(vec![index]);
                }
            }
        }
        let mut gate = Gate::start(builder, &tracepoints)?;
        self.warnings.extend(gate.warnings());
        self.warnings.extend(blind::check(&gate, &self.events, request.events.is_some())?);

        let channel = attrs::side_channel(self.trackers[0].attr().read_format);
        for CpuRing { cpu, ring, .. } in &self.rings {
            let channel = OpenOptions::cpu(*cpu).open_attr(&channel)?;
            ring.redirect(channel.as_fd())?;
            gate.set_side_channel(*cpu, channel.as_fd())?;
            self.by_id.insert(channel.id()?, None);
            self.side_channels.push(channel);
        }
        for (at, source) in self.sources.iter().enumerate() {
            let sampled = &self.events[source.event];
            if sampled.attr.sample_period > 0 && sampled.event.tracepoint().is_none() {
                let size = if sampled.reads_group() { sampled.group.len() } else { 1 };
                let members: Vec<_> =
                    self.sources[at + 1..at + size].iter().map(|m| &m.counter).collect();
                gate.filter_leader(&source.counter, source.cpu, sampled.from_timer, &members)?;
            }
        }
        if self.events.iter().any(|sampled| sampled.reads_group() && sampled.group.len() > 1) {
            self.warnings.push(
                "each :S member's value spans a whole sampling period, which can be far longer than a call; for counts inside a context use `perf-irq stat`".into(),
            );
        }
        self.gate = Some(gate);
        Ok(())
    }
}

impl Sampled {
    /// Whether it is of a group with `:S`.
    pub fn reads_group(&self) -> bool {
        self.attr.sample_type & field::READ != 0
    }

    /// Settles for less precision, or without rights for user space, and keeps to that.
    fn open(
        &mut self,
        cpu: u32,
        options: &OpenOptions<'_>,
        leads: bool,
        user_only_will_do: bool,
        warnings: &mut Vec<String>,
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
                        warnings.push(format!("{name} has precision {got} here, not {asked}, so addresses can lag behind"));
                    }
                    self.attr.precise_ip = got;
                    self.layout = Layout::of(&self.attr);
                    return Ok(counter);
                }
                Err(error) => error,
            };
            match (error.kind(), self.event.user_only()) {
                (OpenErrorKind::Permission, Some(event)) if user_only_will_do => {
                    warnings.push(format!(
                        "without the rights to sample the kernel, recording {}",
                        event.name()
                    ));
                    (self.event, self.attr.exclude_kernel, self.attr.exclude_hv) =
                        (event, true, true);
                }
                (OpenErrorKind::NotSupported, _) if self.attr.precise_ip > 0 => {
                    self.attr.precise_ip -= 1
                }
                _ => return Err(error),
            }
        }
    }
}

fn kind_of(error: &anyhow::Error) -> Option<OpenErrorKind> {
    error.downcast_ref::<OpenError>().map(OpenError::kind)
}

/// What any user may lock; for root, up to 4 MiB where the CPUs are few.
fn default_pages(cpus: usize) -> usize {
    let most = if rustix::process::geteuid().is_root() { 4 << 20 } else { 512 << 10 };
    let bytes = ((32 << 20) / cpus.next_power_of_two()).clamp(512 << 10, most);
    bytes / rustix::param::page_size()
}

fn no_ring(pages: usize, error: &io::Error) -> anyhow::Error {
    let fix = match error.raw_os_error() {
        Some(libc::EMFILE) => "raise `ulimit -n`",
        _ => "lower -m, or raise kernel.perf_event_mlock_kb or `ulimit -l`",
    };
    anyhow!("cannot map a buffer of {pages} pages for each CPU: {error}; {fix}")
}
