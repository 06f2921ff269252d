//! Reads a recording into a profile, in memory that follows its distinct stacks.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use perf_core::data::{Header, Item, Members, Reader};
use perf_core::sampling::abi::field;
use perf_core::sampling::{Record, Sample};
use perf_core::symbols::{FunctionId, Machine, SearchPaths, SourceFiles};
use rustc_hash::FxHashMap;

use super::args::{Args, Key};
use super::contexts::Entries;
use super::losses::Losses;
use super::profile::{ABSENT, Event, Function, Origin, Profile, SourceFile, Stack, Weight};
use crate::exit;

pub fn read(args: &Args) -> anyhow::Result<Profile> {
    let unreadable = |error| exit::usage(format!("cannot read {}: {error}", args.input.display()));
    let mut reader = Reader::open(&args.input).map_err(unreadable)?;
    let mut collector = Collector::new(args, reader.header());
    let progress = Progress::new(reader.progress().1);
    let mut records = 0u64;
    while let Some(item) = reader.next_record().map_err(unreadable)? {
        collector.add(&item);
        records += 1;
        if records.is_multiple_of(1 << 14) {
            progress.show(reader.progress().0);
        }
    }
    if reader.header().is_stat {
        let path = args.input.display();
        return Err(exit::usage(format!(
            "{path} holds counts and no samples; use `perf-irq stat report -i {path}`"
        )));
    }
    Ok(collector.finish(args, &reader))
}

/// A bar on a terminal's stderr, once reading has taken long enough to wonder.
struct Progress {
    bar: ProgressBar,
}

impl Progress {
    fn new(total: Option<u64>) -> Self {
        let (bar, template) = match total {
            Some(total) => (ProgressBar::new(total), "reading {wide_bar} {percent}%, {eta} left"),
            None => (ProgressBar::no_length(), "reading {bytes}"),
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        Self { bar: bar.with_finish(indicatif::ProgressFinish::AndClear) }
    }

    fn show(&self, position: u64) {
        if self.bar.elapsed() > Duration::from_millis(300) {
            self.bar.set_position(position);
        }
    }
}

struct Collector {
    machine: Machine,
    profile: Profile,
    /// For each of the file's events, the profile's event and context.
    sources: Vec<Origin>,
    stacks: FxHashMap<Box<[u32]>, Weight>,
    comms: FxHashMap<String, u32>,
    members: Members,
    entries: Option<Entries>,
    callers: bool,
    by_comm: bool,
    /// `ABSENT` for each of pid, tid and CPU that is of no interest, and else 0.
    masks: [u32; 3],
    losses: Losses,
    key: Vec<u32>,
}

impl Collector {
    fn new(args: &Args, header: &Header) -> Self {
        let (vmlinux, kallsyms, symfs) =
            (args.vmlinux.clone(), args.kallsyms.clone(), args.symfs.clone());
        let callers = args.children || !args.is_histogram();
        Self {
            machine: Machine::with_search_paths(header, SearchPaths { vmlinux, kallsyms, symfs }),
            profile: Profile::default(),
            sources: Vec::new(),
            stacks: FxHashMap::default(),
            comms: FxHashMap::default(),
            members: Members::default(),
            entries: (callers && !args.full_stacks).then(Entries::default),
            callers,
            by_comm: args.needs(Key::Comm) || !args.is_histogram(),
            masks: [Key::Pid, Key::Tid, Key::Cpu]
                .map(|key| if args.needs(key) { 0 } else { ABSENT }),
            losses: Losses::default(),
            key: Vec::new(),
        }
    }

    #[inline]
    fn add(&mut self, item: &Item<'_>) {
        match (&item.record, item.event) {
            (Record::Sample(sample), Some(event)) => self.add_sample(sample, event, item.header),
            _ => {
                self.losses.add(item);
                self.machine.update(item);
            }
        }
    }

    /// Our files have an event for each context, which here become one event again.
    fn add_sources(&mut self, header: &Header) {
        let Profile { events, contexts, .. } = &mut self.profile;
        for event in &header.events[self.sources.len()..] {
            let name = event.base_name();
            let known = event.context().and_then(|_| events.iter().position(|e| e.name == name));
            let mut origin = Origin::of_event(known.unwrap_or(events.len()) as u32);
            if known.is_none() {
                let is_clock = event.layout.pmu_type == 1 && event.layout.config <= 1;
                events.push(Event { name: name.to_owned(), is_clock, ..Event::default() });
            }
            if let Some(context) = event.context() {
                let known = contexts.iter().position(|known| known == context);
                origin.context = known.unwrap_or(contexts.len()) as u32;
                contexts.extend(known.is_none().then(|| context.clone()));
            }
            self.sources.push(origin);
        }
    }

    #[inline]
    fn add_sample(&mut self, sample: &Sample<'_>, event: usize, header: &Header) {
        if self.sources.len() < header.events.len() {
            self.add_sources(header);
        }
        self.profile.samples += 1;
        let mut origin = self.sources[event];
        origin.pid = sample.pid.unwrap_or(ABSENT) | self.masks[0];
        origin.tid = sample.tid.unwrap_or(ABSENT) | self.masks[1];
        origin.cpu = sample.cpu.unwrap_or(ABSENT) | self.masks[2];
        if let Some(tid) = sample.tid.filter(|_| self.by_comm) {
            let comm = self.machine.comm(tid);
            origin.comm = self.comms.get(&*comm).copied().unwrap_or(self.comms.len() as u32);
            if origin.comm as usize == self.comms.len() {
                self.comms.insert(comm.to_string(), origin.comm);
                self.profile.comms.push(comm.into_owned());
            }
        }
        self.key.clear();
        self.key.extend(origin.words());
        self.machine.functions_of(sample, self.callers, &mut self.key);
        if let Some((entries, context)) = self.entries.as_mut().zip(self.profile.context(origin)) {
            let depth = entries.depth(&self.machine, context, &self.key[Origin::LEN..]);
            self.key.truncate(Origin::LEN + depth);
        }

        if sample.read.is_none() {
            return self.count(event, sample.period);
        }
        let mut members = std::mem::take(&mut self.members);
        let Ok(()) = members.expand(header, event, sample, |member, its| {
            self.count(member, its.period);
            Ok::<_, std::convert::Infallible>(())
        });
        self.members = members;
    }

    #[inline]
    fn count(&mut self, event: usize, period: u64) {
        self.key[0] = self.sources[event].event;
        self.profile.events[self.key[0] as usize].samples += 1;
        match self.stacks.get_mut(&self.key[..]) {
            Some(weight) => *weight += Weight::sample(period),
            None => _ = self.stacks.insert(self.key[..].into(), Weight::sample(period)),
        }
    }

    fn finish(mut self, args: &Args, reader: &Reader) -> Profile {
        let header = reader.header();
        self.add_sources(header);
        let Self { mut machine, mut profile, sources, .. } = self;
        for (index, leader) in header.events.iter().enumerate() {
            for member in sources[index..].iter().take(leader.group_size as usize) {
                profile.events[member.event as usize].leader = Some(sources[index].event as usize);
            }
        }
        profile.stacks =
            self.stacks.into_iter().map(|(words, weight)| Stack { words, weight }).collect();

        let mut in_use = vec![false; machine.functions().len()];
        profile.stacks.iter().flat_map(Stack::frames).for_each(|&id| in_use[id as usize] = true);
        let mut files = args.needs(Key::File).then(SourceFiles::default);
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

        (profile.lost, profile.throttled) = (self.losses.lost(), self.losses.throttled);
        profile.warnings = [self.losses.warnings(reader), symbol_warnings(&machine)].concat();
        if self.callers && !header.events.iter().any(|event| event.layout.has(field::CALLCHAIN)) {
            profile.warnings.push("the recording has no stacks; record with -g".into());
        }
        if self.callers && header.events.iter().any(|event| event.layout.has(field::STACK_USER)) {
            let warning =
                "stacks saved by `--call-graph dwarf` are not unwound; only kernel callers show";
            profile.warnings.push(warning.into());
        }
        profile
    }
}

fn symbol_warnings(machine: &Machine) -> Vec<String> {
    /// More missing binaries than this are shown only with -v.
    const SHOWN: usize = 5;
    let (missing, mut warnings): (Vec<_>, Vec<_>) = machine
        .warnings()
        .iter()
        .map(crate::flags::in_message)
        .partition(|warning| warning.starts_with("no symbols"));
    let shown = if log::log_enabled!(log::Level::Info) { usize::MAX } else { SHOWN };
    let hidden = missing.len().saturating_sub(shown);
    warnings.extend(missing.into_iter().take(shown));
    warnings.extend(
        (hidden > 0).then(|| format!("no symbols for {hidden} more binaries; -v lists them")),
    );
    warnings
}
