use std::fmt;
use std::time::{Duration, Instant, SystemTime};

use perf_core::internal::data::{Header, Item, Sorter};
use perf_core::internal::sampling::{RawRecord, SampleId};
use perf_core::internal::symbols::Machine;

use super::Options;
use super::backlog::{Backlog, most_bytes};
use super::drainer::{Drain, Drainer, LONGEST_WAIT};
use super::file::{Converter, common_layout, describe_tasks, records};
use super::stream::Stream;
use crate::model::{Coverage, grouped};
use crate::{Builder, Error, Setting, Warning, WarningKind, message};

/// Samples until it is dropped, without a file. [`Profile::sample`] takes the samples out.
///
/// Between two calls of that, a thread of its own keeps them in memory, up to 256 MiB: some four
/// million without stacks. Those that don't fit are counted as lost.
///
/// [`Profile::sample`]: crate::profile::Profile::sample
pub struct Sampler {
    source: Drainer<Source>,
    /// The header that a file of these samples would have.
    header: Header,
    machine: Machine,
    sorter: Sorter,
    /// Since when the waiting samples were taken.
    since: (SystemTime, Instant),
}

struct Source {
    stream: Stream,
    converter: Converter,
    backlog: Backlog,
}

/// What a [`Sampler`] knows of the records that it has just passed on.
pub(crate) struct Batch {
    pub started_at: SystemTime,
    pub elapsed: Duration,
    pub coverage: Coverage,
    /// Those that found no room in memory.
    pub lost: u64,
    /// They include the losses that no record shows.
    pub warnings: Vec<Warning>,
}

impl Drain for Source {
    fn stream(&self) -> &Stream {
        &self.stream
    }

    fn drain(&mut self) {
        let (Self { stream, converter, backlog }, mut record) = (self, Vec::new());
        stream.follow_cpus();
        stream.drain(&mut |drained| {
            if converter.convert(drained, &mut record) {
                backlog.push(&record);
            }
        });
        backlog.end_round();
        stream.vary_periods();
        if record.capacity() > 0 {
            converter.kernel.follow_modules();
        }
    }
}

impl Sampler {
    /// Starts sampling what `builder` selects. It fails if none of that can be sampled here.
    pub fn start(builder: Builder, options: &Options) -> Result<Self, Error> {
        if options.packets {
            let packets = Setting::Packets;
            return Err(Error::usage(message!("{packets} needs a recorder: leave it out")));
        }
        let (header, mut sorter) = (Header::default(), Sorter::default());
        let source = Drainer::start(|| {
            let stream = Stream::open(builder, options)?;
            let converter = Converter::new(&stream);
            describe_tasks(&stream, &mut |record| sorter.push(0, &record, false));
            stream.enable()?;
            Ok(Source { stream, converter, backlog: Backlog::default() })
        })?;
        let since = (SystemTime::now(), Instant::now());
        Ok(Self { source, machine: Machine::new(&header), header, sorter, since })
    }

    /// Whether samples can land in hardirq handlers and system vectors. That takes a tracepoint,
    /// or a PMU that raises NMIs.
    pub fn sees_hardirqs(&self) -> bool {
        self.source.lock().stream.events.iter().any(|event| !event.from_timer)
    }

    pub(crate) fn header_and_machine(&mut self) -> (&Header, &mut Machine) {
        (&self.header, &mut self.machine)
    }

    /// Passes on the waiting records and those of the next `duration`, in time order.
    pub(crate) fn read_for(
        &mut self,
        duration: Duration,
        mut visit: impl FnMut(&mut Machine, &Item<'_>),
    ) -> Batch {
        let (started, layout, mut lost) = (Instant::now(), common_layout(), 0);
        let ended = loop {
            let left = duration.saturating_sub(started.elapsed());
            std::thread::sleep(left.min(LONGEST_WAIT));
            let (now, backlog) = ((SystemTime::now(), Instant::now()), self.take(left.is_zero()));
            lost += backlog.lost;
            for round in backlog.rounds {
                for raw in records(&round) {
                    self.sorter.push(raw.time(&layout).unwrap_or(0), raw.bytes(), false);
                    self.pass_on(&mut visit);
                }
                self.sorter.end_round();
                self.pass_on(&mut visit);
            }
            if left.is_zero() {
                break now;
            }
        };
        self.sorter.release_up_to(u64::MAX);
        self.pass_on(&mut visit);

        let (started_at, since) = std::mem::replace(&mut self.since, ended);
        let Source { stream, converter, .. } = &*self.source.lock();
        let mut warnings =
            [&stream.warnings[..], &converter.kernel.warnings, &stream.hidden_losses()].concat();
        if lost > 0 {
            let (lost, mebibytes) = (grouped(lost), most_bytes() >> 20);
            let message = format!(
                "{lost} records were lost, as {mebibytes} MiB were waiting already; take a profile more often, or record to a file"
            );
            warnings.push(Warning::new(WarningKind::SamplesLost, message).about("memory"));
        }
        let coverage = stream.coverage.clone();
        Batch { started_at, elapsed: ended.1 - since, coverage, lost, warnings }
    }

    fn pass_on(&mut self, visit: &mut impl FnMut(&mut Machine, &Item<'_>)) {
        while self.sorter.pop() {
            if let Some(item) = decode(self.sorter.current(), &self.header) {
                visit(&mut self.machine, &item);
            }
        }
    }

    /// Takes the waiting records, and tells the machine of new kernel code.
    fn take(&mut self, with_rings: bool) -> Backlog {
        let Self { source, header, machine, .. } = self;
        let mut source = source.lock();
        if with_rings {
            source.drain();
        }
        let Source { converter, backlog, .. } = &mut *source;
        for event in &converter.events.all[header.events.len()..] {
            header.add_event(event.clone());
        }
        let maps = std::mem::take(&mut converter.kernel.maps);
        let maps = records(&maps).filter_map(|raw| decode(raw.bytes(), header));
        maps.for_each(|item| machine.update(&item));
        machine.add_kernel_symbols(std::mem::take(&mut converter.kernel.symbols).as_bytes());
        std::mem::take(backlog)
    }
}

fn decode<'a>(record: &'a [u8], header: &'a Header) -> Option<Item<'a>> {
    let raw = RawRecord::first_in(record).ok()?;
    let event = raw.event_id(&header.events.first()?.layout).and_then(|id| header.event_index(id));
    let record = raw.decode(&header.events[event.unwrap_or(0)].layout).ok()?;
    Some(Item { record, raw, event, id: SampleId::default(), header, follows_loss: false })
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").finish_non_exhaustive()
    }
}
