//! Adds samples up into a profile. Memory grows with the distinct stacks, not with the samples.

use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::Setting::{AllCgroups, Stacks};
use perf_core::internal::data::{self, Header, Item, Losses, Members, Reader};
use perf_core::internal::sampling::abi::field;
use perf_core::internal::sampling::{CpuMode, Record, Sample};
use perf_core::internal::symbols::{FunctionId, Machine, SourceFiles};
use rustc_hash::FxHashMap;

use super::entries::Entries;
use super::layers::Marks;
use super::losses::{file_warnings, loss_warnings, stack_warning};
use super::stacks::{ABSENT, OriginIds, PackedStack};
use super::{Event, Function, Key, Layer, Options, Profile, SourceFile, TimeRange, Weight, fields};
use crate::sample::{COVERAGE, ELAPSED_NS, PACKETS, STARTED_AT, Sampler, packets_warning};
use crate::{ContextId, Error, Provenance, Warning, WarningKind, message};

/// With so many samples, the time from the first to the last is about that of the recording.
const SAMPLES_FOR_A_SPAN: u64 = 200;

impl Profile {
    /// Takes the samples that are waiting in `sampler`, and those of the next `duration`.
    ///
    /// ```no_run
    /// use std::time::Duration;
    ///
    /// use perf_irq::profile::{Key, Profile};
    /// use perf_irq::sample::Sampler;
    ///
    /// let net_rx = perf_irq::Session::builder().softirq("NET_RX");
    /// let mut sampler = Sampler::start(net_rx, &Default::default())?;
    /// let profile = Profile::sample(&mut sampler, Duration::from_secs(1), &Default::default());
    /// if let Some(histogram) = profile.histograms(&[Key::Symbol]).first() {
    ///     println!("{}", histogram.rows[0].function.name());
    /// }
    /// # Ok::<(), perf_irq::Error>(())
    /// ```
    pub fn sample(sampler: &mut Sampler, duration: Duration, options: &Options) -> Self {
        let mut collector = Collector::new(options);
        collector.profile.provenance = Provenance::here();
        let batch = sampler.read_for(duration, |machine, item| collector.add(machine, item));
        collector.profile.started_at = Some(batch.started_at);
        collector.profile.elapsed_ns = Some(batch.elapsed.as_nanos() as u64);
        collector.profile.coverage = Some(batch.coverage);
        collector.profile.lost = batch.lost;
        collector.profile.warnings = batch.warnings;
        collector.profile.warnings.extend(loss_warnings(&collector.losses));
        let (header, machine) = sampler.header_and_machine();
        collector.finish(header, machine)
    }

    /// Reads a perf.data file, or standard input for `-`. Damage past the file's header is no
    /// error, and shows in the [`warnings`](Self::warnings).
    pub fn read(path: impl AsRef<Path>, options: &Options) -> Result<Self, Error> {
        Self::read_with_progress(path, options, |_, _| {})
    }

    /// Like [`read`](Self::read), calling `progress` with the bytes read, and their total if known.
    pub fn read_with_progress(
        path: impl AsRef<Path>,
        options: &Options,
        mut progress: impl FnMut(u64, Option<u64>),
    ) -> Result<Self, Error> {
        let shown = path.as_ref().display();
        let unreadable = |error: data::Error| error.in_file(path.as_ref());
        let mut reader = Reader::open(&path).map_err(unreadable)?;
        let mut machine = Machine::with_search_paths(reader.header(), options.search.clone());
        let (mut collector, mut records) = (Collector::new(options), 0u64);
        while let Some(item) = reader.next_record().map_err(unreadable)? {
            collector.add(&mut machine, &item);
            if records.is_multiple_of(1 << 14) {
                progress(reader.progress().0, reader.progress().1);
            }
            records += 1;
        }
        if reader.header().is_stat {
            return Err(Error::usage(format!(
                "{shown} holds counts and no samples; use `perf-irq stat report -i {shown}`"
            )));
        }
        fields::check(&options.fields, reader.header())?;
        if options.time.is_some() && collector.first_ns.is_none() && collector.profile.samples > 0 {
            return Err(Error::usage(format!("the samples in {shown} have no time to choose by")));
        }
        (collector.profile.provenance, collector.profile.started_at) = origin_of(reader.header());
        let extra = |key| reader.header().extra.get(key);
        collector.profile.coverage =
            extra(COVERAGE).and_then(|it| serde_json::from_value(it.clone()).ok());
        collector.profile.elapsed_ns = extra(ELAPSED_NS).and_then(|it| it.as_u64());
        let packets = extra(PACKETS).filter(|_| options.time.is_none());
        collector.profile.packets = packets.and_then(|it| serde_json::from_value(it.clone()).ok());
        collector.profile.warnings = file_warnings(&collector.losses, &reader);
        collector.profile.file = Some(shown.to_string());
        Ok(collector.finish(reader.header(), &mut machine))
    }
}

/// Where and when a file was recorded.
pub fn origin_of(header: &Header) -> (Provenance, Option<SystemTime>) {
    let ours =
        header.extra.get(STARTED_AT).and_then(|it| humantime::parse_rfc3339(it.as_str()?).ok());
    (Provenance::of_file(header), ours.or(header.started_at))
}

/// The index of `text` in `list`, to which it is added if it is new.
fn intern(text: &str, places: &mut FxHashMap<String, u32>, list: &mut Vec<String>) -> u32 {
    places.get(text).copied().unwrap_or_else(|| {
        places.insert(text.into(), list.len() as u32);
        list.push(text.into());
        list.len() as u32 - 1
    })
}

#[derive(Default)]
struct Collector {
    profile: Profile,
    /// For each of the file's events, the profile's event and context.
    sources: Vec<OriginIds>,
    stacks: FxHashMap<Box<[u32]>, Weight>,
    comms: FxHashMap<String, u32>,
    field_names: Vec<String>,
    fields: FxHashMap<String, u32>,
    by_cgroup: bool,
    cgroup_paths: FxHashMap<u64, String>,
    cgroups: FxHashMap<String, u32>,
    time: Option<TimeRange>,
    first_ns: Option<u64>,
    /// The times of the first and the last sample that were kept.
    span_ns: Option<[u64; 2]>,
    members: Members,
    entries: Option<Entries>,
    marks: Option<Marks>,
    callers: bool,
    by_comm: bool,
    /// `ABSENT` for each of pid, tid and CPU that is of no interest, and else 0.
    masks: [u32; 3],
    losses: Losses,
    key: Vec<u32>,
}

impl Collector {
    fn new(options: &Options) -> Self {
        let Options { keys, callers, full_stacks, .. } = options;
        Self {
            profile: Profile { keys: keys.clone(), ..Profile::default() },
            field_names: options.fields.clone(),
            time: options.time,
            entries: (*callers && !full_stacks).then(Entries::default),
            marks: keys.contains(&Key::Layer).then(Marks::default),
            callers: *callers,
            by_comm: keys.contains(&Key::Comm),
            by_cgroup: keys.contains(&Key::Cgroup),
            masks: [Key::Pid, Key::Tid, Key::Cpu]
                .map(|key| if keys.contains(&key) { 0 } else { ABSENT }),
            ..Self::default()
        }
    }

    #[inline]
    fn add(&mut self, machine: &mut Machine, item: &Item<'_>) {
        match (&item.record, item.event) {
            (Record::Sample(sample), Some(event)) => {
                self.add_sample(machine, sample, event, item.header)
            }
            (Record::Cgroup { id, path }, _) if self.by_cgroup => {
                self.cgroup_paths.insert(*id, String::from_utf8_lossy(path).into_owned());
            }
            _ => {
                self.losses.add(item);
                machine.update(item);
            }
        }
    }

    /// Our files have an event for each context, which here become one event again.
    fn add_sources(&mut self, header: &Header) {
        let Profile { events, contexts, .. } = &mut self.profile;
        for event in &header.events[self.sources.len()..] {
            // The name still shows a context of a kind that only a later release knows.
            let context = event.label::<ContextId>();
            let name = if context.is_some() { event.base_name() } else { &event.name };
            let known = context.as_ref().and_then(|_| events.iter().position(|e| e.name == name));
            let mut origin = OriginIds::of_event(known.unwrap_or(events.len()) as u32);
            if known.is_none() {
                let is_clock = event.layout.type_ == 1 && event.layout.config <= 1;
                events.push(Event { name: name.to_owned(), is_clock, ..Event::default() });
            }
            if let Some(context) = &context {
                let known = contexts.iter().position(|known| known == context);
                origin.context = known.unwrap_or(contexts.len()) as u32;
                if known.is_none() {
                    contexts.push(context.clone());
                }
            }
            self.sources.push(origin);
        }
    }

    #[inline]
    fn add_sample(
        &mut self,
        machine: &mut Machine,
        sample: &Sample<'_>,
        event: usize,
        header: &Header,
    ) {
        if self.sources.len() < header.events.len() {
            self.add_sources(header);
        }
        self.profile.samples += 1;
        let mut origin = self.sources[event];
        origin.pid = sample.pid.unwrap_or(ABSENT) | self.masks[0];
        origin.tid = sample.tid.unwrap_or(ABSENT) | self.masks[1];
        origin.cpu = sample.cpu.unwrap_or(ABSENT) | self.masks[2];
        if let Some(tid) = sample.tid.filter(|_| self.by_comm) {
            origin.comm = intern(&machine.comm(tid), &mut self.comms, &mut self.profile.comms);
        }
        if let Some(id) = sample.cgroup.filter(|_| self.by_cgroup) {
            let path = self.cgroup_paths.entry(id).or_insert_with(|| format!("id:{id}"));
            origin.cgroup = intern(path, &mut self.cgroups, &mut self.profile.cgroups);
        }
        if !self.field_names.is_empty()
            && let Some(text) =
                fields::text(&self.field_names, &header.events[event], sample.raw, machine)
        {
            origin.field = intern(&text, &mut self.fields, &mut self.profile.fields);
        }
        let is_kept = self.time.zip(sample.time).is_none_or(|(range, time_ns)| {
            range.contains(time_ns, *self.first_ns.get_or_insert(time_ns))
        });
        if let Some(time_ns) = sample.time.filter(|_| is_kept) {
            self.span_ns.get_or_insert([time_ns; 2])[1] = time_ns;
        }
        self.key.clear();
        self.key.extend(origin.words());
        machine.functions_of(sample, self.callers || self.marks.is_some(), &mut self.key);
        if let Some(marks) = &mut self.marks {
            // A leaf alone would make `other` of every lock and copy.
            let layer = match sample.mode {
                _ if !header.events[event].layout.has(field::CALLCHAIN) => None,
                CpuMode::Kernel => marks.layer(machine, &self.key[OriginIds::LEN..]),
                _ => Some(Layer::Other),
            };
            origin.layer = layer.map_or(ABSENT, |layer| layer as u32);
            self.key[..OriginIds::LEN].copy_from_slice(&origin.words());
            if !self.callers {
                self.key.truncate(OriginIds::LEN + 1);
            }
        }
        if let Some((entries, context)) =
            self.entries.as_mut().zip(self.profile.contexts.get(origin.context as usize))
        {
            let depth = entries.depth(machine, context.context, &self.key[OriginIds::LEN..]);
            self.key.truncate(OriginIds::LEN + depth);
        }

        if sample.read.is_none() {
            return self.count(event, sample.period, is_kept);
        }
        let mut members = std::mem::take(&mut self.members);
        let Ok(()) = members.expand(header, event, sample, |member, its| {
            self.count(member, its.period, is_kept);
            Ok::<_, std::convert::Infallible>(())
        });
        self.members = members;
    }

    #[inline]
    fn count(&mut self, event: usize, period: u64, is_kept: bool) {
        self.key[0] = self.sources[event].event;
        self.profile.events[self.key[0] as usize].samples += 1;
        match self.stacks.get_mut(&self.key[..]) {
            _ if !is_kept => {}
            Some(weight) => *weight += Weight::sample(period),
            None => _ = self.stacks.insert(self.key[..].into(), Weight::sample(period)),
        }
    }

    fn finish(mut self, header: &Header, machine: &mut Machine) -> Profile {
        self.add_sources(header);
        let Self { mut profile, sources, .. } = self;
        for (index, leader) in header.events.iter().enumerate() {
            for member in sources[index..].iter().take(leader.group_size as usize) {
                profile.events[member.event as usize].leader = Some(sources[index].event as usize);
            }
        }
        profile.stacks =
            self.stacks.into_iter().map(|(words, weight)| PackedStack { words, weight }).collect();

        let mut in_use = vec![false; machine.functions().len()];
        for &id in profile.stacks.iter().flat_map(PackedStack::frames) {
            in_use[id as usize] = true;
        }
        let mut files = profile.keys.contains(&Key::File).then(SourceFiles::default);
        for (id, in_use) in (0..).map(FunctionId).zip(in_use) {
            let files = files.as_mut().filter(|_| in_use);
            let file = files.and_then(|files| machine.source_file(id, files));
            let function = machine.function(id);
            profile.functions.push(Function {
                name: function.name.clone(),
                dso: function.dso.map(|dso| machine.dso(dso).name.clone()),
                file: file.as_deref().map(SourceFile::at),
            });
        }

        profile.lost += self.losses.lost();
        profile.throttled = self.losses.throttled;
        // Packets are counted even while samples are not.
        if profile.throttled > 0 || profile.lost > profile.samples / 100 {
            let warning = packets_warning("samples were lost, or the kernel paused sampling");
            profile.warnings.extend(profile.packets.take().map(|_| warning));
        }
        profile.has_stacks = header.events.iter().any(|event| event.layout.has(field::CALLCHAIN));
        if self.time.is_some() || profile.elapsed_ns.is_none() {
            let kept: u64 = profile.stacks.iter().map(|stack| stack.weight.samples).sum();
            let span_ns = self.span_ns.filter(|_| kept >= SAMPLES_FOR_A_SPAN);
            profile.elapsed_ns = span_ns.map(|[first, last]| last.saturating_sub(first));
        }
        profile.warnings.extend_from_slice(machine.warnings());
        let mut warn = |text| profile.warnings.push(Warning::new(WarningKind::SamplingLimit, text));
        if self.callers && !profile.has_stacks {
            warn(message!("the recording has no stacks; record with {Stacks}"));
        }
        if self.by_cgroup && !header.events.iter().any(|event| event.layout.has(field::CGROUP)) {
            warn(message!("the recording has no cgroups; record with {AllCgroups}"));
        }
        profile.warnings.extend(stack_warning(header).filter(|_| self.callers));
        profile
    }
}
