//! The file's events. perf tells samples apart by event, so each context gets a copy of each
//! event, and records are given the ids of those copies in place of the kernel's.

use perf_core::Attr;
use perf_core::internal::data::Event;
use perf_core::internal::sampling::abi::field;
use perf_core::internal::sampling::{Cursor, RawRecord, Record};
use rustc_hash::FxHashMap;

use crate::ContextId;
use crate::sample::stream::{ContextSample, Stream, tracker};

const HEADER: usize = 8;

pub struct FileEvents {
    pub all: Vec<Event>,
    /// The sampler's events, to be copied for each context.
    templates: Vec<Event>,
    places: usize,
    /// Where a group's copy starts in `all`, by the group's leader and the context's number.
    copies: FxHashMap<(usize, Option<usize>), usize>,
    /// What each id's counter would read if it had run only before the samples that were kept.
    sums: Vec<u64>,
    /// What each id's counters had reached before hotplug stopped them.
    earlier: FxHashMap<u64, u64>,
}

impl FileEvents {
    pub fn new(stream: &Stream) -> Self {
        let templates = stream.events.iter().enumerate().map(|(index, sampled)| {
            let mut attr = sampled.attr;
            // It served only to count losses, and older readers don't know it.
            attr.read_format *= u64::from(sampled.reads_group());
            (attr.mmap, attr.mmap2, attr.comm, attr.comm_exec, attr.task) = [index == 0; 5].into();
            let mut event =
                Event::new(sampled.event.name(), &attr.to_bytes(Attr::SIZE), Vec::new());
            if index == sampled.group.start && sampled.group.len() > 1 {
                event.group_size = sampled.group.len() as u32;
            }
            event
        });
        let (templates, places) = (templates.collect(), stream.places);
        // Id 0 is taken: it stands for the first event.
        let mut events = Self {
            all: Vec::new(),
            templates,
            places,
            copies: <_>::default(),
            sums: vec![0],
            earlier: <_>::default(),
        };
        if stream.is_bound() {
            // No context has been met yet, and the records of tasks need an event to belong to.
            let mut attr = tracker(true, !stream.kernel_only);
            attr.read_format = 0;
            events.add(Event::new("dummy:u", &attr.to_bytes(Attr::SIZE), Vec::new()));
        } else {
            stream
                .events
                .iter()
                .for_each(|sampled| _ = events.copy_of(sampled.group.clone(), None));
        }
        events
    }

    /// Readers take a counter's change from its last value by id, so each place needs its own.
    fn add(&mut self, mut event: Event) {
        let first = self.sums.len();
        self.sums.resize(first + if event.layout.has(field::READ) { self.places } else { 1 }, 0);
        event.ids = (first as u64..self.sums.len() as u64).collect();
        self.all.push(event);
    }

    fn copy_of(
        &mut self,
        group: std::ops::Range<usize>,
        context: Option<(usize, &ContextId)>,
    ) -> usize {
        let key = (group.start, context.map(|(number, _)| number));
        if let Some(&first) = self.copies.get(&key) {
            return first;
        }
        let first = self.all.len();
        for index in group {
            let event = self.templates[index].clone();
            self.add(
                context.into_iter().fold(event, |event, (_, context)| event.with_label(context)),
            );
        }
        self.copies.insert(key, first);
        first
    }

    /// Puts the sample, as the file holds it, into the empty `out`.
    pub fn translate(&mut self, kept: &ContextSample<'_>, out: &mut Vec<u8>) {
        let (group, layout) = (&kept.event.group, &kept.event.attr);
        let first = self.copy_of(group.clone(), kept.context);
        out.extend_from_slice(kept.raw.bytes());
        let mut put = |word: usize, value: u64| {
            if let Some(place) = out.get_mut(HEADER + 8 * word..).and_then(<[u8]>::first_chunk_mut)
            {
                *place = value.to_ne_bytes();
            }
        };
        if !layout.has(field::READ) {
            return put(0, self.all[first + kept.index - group.start].ids[0]);
        }
        put(0, self.all[first].ids[kept.place]);
        let Ok(Record::Sample(sample)) = kept.raw.decode(layout) else { return };
        use field::{ADDR, CPU, IDENTIFIER, IP, PERIOD, TID, TIME};
        let values = layout.size_of(IDENTIFIER | IP | TID | TIME | ADDR | CPU | PERIOD) / 8 + 1;
        let mut changes = [Some(sample.period)].into_iter().chain(kept.members.iter().copied());
        for (position, event) in self.all[first..first + group.len()].iter().enumerate() {
            let id = event.ids[kept.place];
            put(values + 2 * position + 1, id);
            let sum = &mut self.sums[id as usize];
            if kept.context.is_some() {
                // The kernel's values include all that happened around the dropped samples.
                *sum = sum.wrapping_add(changes.next().flatten().unwrap_or(0));
            } else {
                if kept.restarted {
                    self.earlier.insert(id, *sum);
                }
                let value = kept.raw.body().get(8 * (values + 2 * position)..).unwrap_or_default();
                let earlier = self.earlier.get(&id).copied().unwrap_or(0);
                *sum = earlier.wrapping_add(Cursor(value).u64().unwrap_or(0));
            }
            put(values + 2 * position, *sum);
        }
    }
}

/// Puts a record that is no sample into the empty `out`, as one of the first event.
pub fn translate_other(raw: RawRecord<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(&raw.bytes()[..raw.bytes().len() - 8]);
    out.extend([0; 8]);
}
