//! Reads a file once, and hands what the user selected to whatever prints it or runs a script.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use perf_core::CpuSet;
use perf_core::internal::data::{self, Header, Item, Losses, Members, Reader};
use perf_core::internal::sampling::{Record, Sample};
use perf_core::internal::symbols::{Machine, SearchPaths};
use perf_irq::ContextId;
use perf_irq::internal::{file_warnings, stack_warning};
use perf_irq::profile::TimeRange;
use perf_irq::runs::Run;
use rustix::fs::{FileType, Stat, fstat};

use super::contexts::{Contexts, is_irq_tracepoint};
use super::counts::Counts;
use super::gaps::Gaps;
use super::interpreter::interrupted;
use super::sample_info::SampleInfo;
use crate::exit;

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Input")]
pub struct SourceArgs {
    /// The file to read, or - for standard input [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    input: Option<PathBuf>,

    /// Only samples from these CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<CpuSet>,

    /// Only samples of tasks with these names
    #[arg(short, long, value_name = "COMM", value_delimiter = ',')]
    comms: Vec<String>,

    /// Only samples of these processes
    #[arg(long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,

    /// Only samples of these threads
    #[arg(long, value_name = "TID", value_delimiter = ',')]
    tid: Vec<u32>,

    /// Only samples from START to END, in seconds as they are printed, or +1,+2.5 from the first
    #[arg(long, value_name = "START,END")]
    time: Option<TimeRange>,

    /// Cut call chains after this many frames
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,

    /// The recorded kernel's image, for its symbols
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    /// A copy of the recorded machine's root directory
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,

    /// Accepted for perf's sake: files of any owner are read
    #[arg(short, long = "force", hide = true)]
    force: bool,
}

impl SourceArgs {
    /// Joins the options after `report NAME` with those before it.
    pub fn or(self, other: Self) -> Self {
        Self {
            input: self.input.or(other.input),
            cpu: self.cpu.or(other.cpu),
            comms: [self.comms, other.comms].concat(),
            pid: [self.pid, other.pid].concat(),
            tid: [self.tid, other.tid].concat(),
            time: self.time.or(other.time),
            max_stack: self.max_stack.or(other.max_stack),
            vmlinux: self.vmlinux.or(other.vmlinux),
            kallsyms: self.kallsyms.or(other.kallsyms),
            symfs: self.symfs.or(other.symfs),
            force: self.force || other.force,
        }
    }

    fn path(&self) -> &Path {
        self.input.as_deref().unwrap_or(Path::new("perf.data"))
    }

    fn unreadable(&self, error: data::Error) -> anyhow::Error {
        let hint = match self.input.as_deref().and_then(Path::to_str) {
            None => "; name another file with -i",
            Some("-") => "; pipe `perf record -o -` in, or name a file such as perf.data with -i",
            Some(_) => "",
        };
        exit::usage(format!("cannot read {}: {error}{hint}", self.path().display()))
    }

    fn filters(&self) -> bool {
        self.cpu.is_some()
            || self.time.is_some()
            || self.comms.len() + self.pid.len() + self.tid.len() > 0
    }

    fn selects(&self, sample: &Sample<'_>, machine: &Machine) -> bool {
        let listed = |list: &[u32], id: Option<u32>| {
            list.is_empty() || id.is_some_and(|id| list.contains(&id))
        };
        let named = |comm: &String| sample.tid.is_some_and(|tid| machine.comm(tid) == **comm);
        self.cpu.as_ref().is_none_or(|cpus| sample.cpu.is_some_and(|cpu| cpus.contains(cpu)))
            && listed(&self.pid, sample.pid)
            && listed(&self.tid, sample.tid)
            && (self.comms.is_empty() || self.comms.iter().any(named))
    }

    /// Refuses options that would otherwise silently select nothing, or everything.
    fn check(&self, header: &Header) -> anyhow::Result<()> {
        for path in [&self.vmlinux, &self.kallsyms, &self.symfs].into_iter().flatten() {
            let unreadable =
                |error| exit::usage(format!("cannot read {}: {error}", path.display()));
            path.metadata().map_err(unreadable)?;
        }
        let path = self.path().display();
        if header.is_stat && self.filters() {
            let options = "-C, -c, --pid, --tid and --time select samples";
            return Err(exit::usage(format!("{path} holds counts, and {options}; leave them out")));
        }
        let has_cpu =
            |event: &data::Event| event.layout.has(perf_core::internal::sampling::abi::field::CPU);
        if self.cpu.is_some() && !header.events.iter().any(has_cpu) {
            return Err(exit::usage(format!(
                "the samples in {path} have no CPU; leave -C out, or record with -a"
            )));
        }
        Ok(())
    }
}

/// The events that can have samples or counts. Our stat files give theirs a dummy's attr.
pub fn events(header: &Header) -> impl Iterator<Item = &data::Event> {
    header.events.iter().filter(|event| header.is_stat || !event.is_dummy())
}

pub trait Sink {
    fn sample(&mut self, info: &SampleInfo<'_>, machine: &mut Machine) -> anyhow::Result<()>;
    /// Any record but a sample.
    fn record(&mut self, item: &Item<'_>, machine: &Machine) -> anyhow::Result<()>;
    /// Samples are missing here: on this CPU, or on any.
    fn gap(&mut self, _cpu: Option<u32>) -> anyhow::Result<()> {
        Ok(())
    }
    /// The end of an interval of a stat file.
    fn interval(&mut self, header: &Header, time: u64, counts: &mut Counts) -> anyhow::Result<()>;
}

pub struct Source {
    args: SourceArgs,
    reader: Reader,
}

impl Source {
    pub fn open(mut args: SourceArgs) -> anyhow::Result<Self> {
        // Unlike perf, prefer an existing perf.data to a pipe, which may be the script's own input.
        let piped = |stdin: Stat| FileType::from_raw_mode(stdin.st_mode) == FileType::Fifo;
        if args.input.is_none() && !args.path().exists() && fstat(io::stdin()).is_ok_and(piped) {
            args.input = Some("-".into());
        }
        let reader = Reader::open(args.path()).map_err(|error| args.unreadable(error))?;
        args.check(reader.header())?;
        Ok(Self { args, reader })
    }

    pub fn header(&self) -> &Header {
        self.reader.header()
    }

    pub fn is_stdin(&self) -> bool {
        self.args.path() == Path::new("-")
    }

    pub fn event_names(&self) -> Vec<&str> {
        let names: BTreeSet<_> = events(self.header()).map(data::Event::base_name).collect();
        names.into_iter().collect()
    }

    pub fn read_into(&mut self, sink: &mut impl Sink) -> anyhow::Result<()> {
        // Ctrl-C also stops whatever writes to our standard input, and its last records count.
        let stoppable = !self.is_stdin();
        let Self { args, reader } = self;
        let mut search = SearchPaths::default();
        (search.vmlinux, search.kallsyms, search.symfs) =
            (args.vmlinux.clone(), args.kallsyms.clone(), args.symfs.clone());
        let mut machine = Machine::with_search_paths(reader.header(), search);
        let (mut samples, mut counts) = (Samples::default(), Counts::default());
        let mut gaps = Gaps::default();
        let (mut losses, mut run) = (Losses::default(), Run::default());
        let mut read = || -> anyhow::Result<()> {
            while !(stoppable && interrupted())
                && let Some(item) = reader.next_record().map_err(|error| args.unreadable(error))?
            {
                if gaps.precedes(&item) {
                    samples.contexts.forget();
                    sink.gap(None)?;
                }
                if let Record::Sample(sample) = &item.record {
                    samples.deliver(&item, sample, args, &mut machine, sink)?;
                    continue;
                }
                losses.add(&item);
                if let Some(measurement) = perf_irq::internal::measurement_in(&item.record) {
                    run.add(measurement);
                }
                machine.update(&item);
                sink.record(&item, &machine)?;
                if let Some(time) = counts.update(&item) {
                    sink.interval(item.header, time, &mut counts)?;
                }
            }
            Ok(())
        };
        let read = read();
        // Warn even if the script or the pipe's reader has exited: the warnings apply to its output.
        file_warnings(&losses, reader).iter().for_each(exit::warn);
        stack_warning(reader.header()).iter().for_each(exit::warn);
        run.caveats().iter().for_each(exit::warn);
        machine.warnings().iter().for_each(exit::warn);
        read
    }
}

#[derive(Default)]
struct Samples {
    /// The context that each event is labelled with.
    labels: Vec<Option<ContextId>>,
    contexts: Contexts,
    members: Members,
    first_ns: Option<u64>,
}

impl Samples {
    fn deliver(
        &mut self,
        item: &Item<'_>,
        sample: &Sample<'_>,
        args: &SourceArgs,
        machine: &mut Machine,
        sink: &mut impl Sink,
    ) -> anyhow::Result<()> {
        let (Some(index), header) = (item.event, item.header) else { return Ok(()) };
        let event = &header.events[index];
        self.labels.extend(header.events[self.labels.len()..].iter().map(data::Event::label));
        let context = self.labels[index].as_ref().or_else(|| {
            self.contexts.of(header, event.tracepoint.as_ref()?, sample.cpu, sample.raw)
        });
        let is_in_time = args.time.zip(sample.time).is_none_or(|(range, time_ns)| {
            range.contains(time_ns, *self.first_ns.get_or_insert(time_ns))
        });
        let selected = is_in_time && args.selects(sample, machine);
        if !selected && is_irq_tracepoint(event) {
            sink.gap(sample.cpu)?;
        }
        let max_stack = args.max_stack.unwrap_or(usize::MAX);
        self.members.expand(header, index, sample, |index, sample| {
            let (event, record) = (&header.events[index], item.raw);
            let info = SampleInfo { header, index, event, sample, record, context, max_stack };
            if selected { sink.sample(&info, machine) } else { Ok(()) }
        })
    }
}
