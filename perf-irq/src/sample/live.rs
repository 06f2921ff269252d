use std::fmt;
use std::time::{Duration, Instant};

use perf_core::internal::data::{Header, Item, Sorter};
use perf_core::internal::sampling::{RawRecord, SampleId};
use perf_core::internal::symbols::Machine;

use super::Options;
use super::file::{Converter, describe_tasks};
use super::stream::Stream;
use crate::{Builder, Error, Warning};

/// Samples until it is dropped, without a file. [`Profile::sample`] takes the samples out.
///
/// Between two calls of that, samples wait in the kernel's buffers, which hold a few seconds'
/// worth. Those that don't fit are counted as lost.
///
/// [`Profile::sample`]: crate::profile::Profile::sample
pub struct Sampler {
    stream: Stream,
    converter: Converter,
    /// The header that a file of these samples would have.
    header: Header,
    machine: Machine,
    sorter: Sorter,
}

impl Sampler {
    /// Starts sampling what `builder` selects. It fails if none of that can be sampled here.
    pub fn start(builder: Builder, options: &Options) -> Result<Self, Error> {
        let stream = Stream::open(builder, options)?;
        let (converter, header) = (Converter::new(&stream), Header::default());
        let (machine, mut sorter) = (Machine::new(&header), Sorter::default());
        describe_tasks(&stream, &mut |record| sorter.push(0, &record, false));
        stream.enable()?;
        Ok(Self { stream, converter, header, machine, sorter })
    }

    /// Whether samples can land in hardirq handlers and system vectors. That takes a tracepoint,
    /// or a PMU that raises NMIs.
    pub fn sees_hardirqs(&self) -> bool {
        self.stream.events.iter().any(|event| !event.from_timer)
    }

    /// What a reader must know of the samples, including the losses that no record shows.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let stream = &self.stream;
        [&stream.warnings[..], &self.converter.kernel.warnings, &stream.hidden_losses()].concat()
    }

    pub(crate) fn header_and_machine(&mut self) -> (&Header, &mut Machine) {
        (&self.header, &mut self.machine)
    }

    /// Passes on the waiting records and those of the next `duration`, in time order.
    pub(crate) fn read_for(
        &mut self,
        duration: Duration,
        mut visit: impl FnMut(&mut Machine, &Item<'_>),
    ) {
        let started = Instant::now();
        loop {
            let is_last = !self.stream.wait(duration.saturating_sub(started.elapsed()));
            self.drain();
            if is_last {
                self.sorter.release_up_to(u64::MAX);
            }
            while self.sorter.pop() {
                if let Some(item) = decode(self.sorter.current(), &self.header) {
                    visit(&mut self.machine, &item);
                }
            }
            if is_last {
                return;
            }
        }
    }

    /// Moves the rings' records into the sorter, and tells the machine of new kernel code.
    fn drain(&mut self) {
        let Self { stream, converter, header, machine, sorter } = self;
        let (mut record, layout) = (Vec::new(), super::file::common_layout());
        stream.follow_cpus();
        stream.drain(&mut |drained| {
            if converter.convert(drained, &mut record) {
                let time = RawRecord::first_in(&record).ok().and_then(|raw| raw.time(&layout));
                sorter.push(time.unwrap_or(0), &record, false);
            }
        });
        stream.vary_periods();
        sorter.end_round();
        converter.kernel.follow_modules();
        for event in &converter.events.all[header.events.len()..] {
            header.add_event(event.clone());
        }
        let maps = std::mem::take(&mut converter.kernel.maps);
        let maps = super::file::records(&maps).filter_map(|raw| decode(raw.bytes(), header));
        maps.for_each(|item| machine.update(&item));
        machine.add_kernel_symbols(std::mem::take(&mut converter.kernel.symbols).as_bytes());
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
