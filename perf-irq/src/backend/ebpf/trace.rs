//! Reads single calls from the trace buffer.

use std::mem::offset_of;

use aya::maps::{Map, MapData, RingBuf};
use perf_ebpf::layout::{CallRecord, Process, Reading};

use super::correction::{Correction, Pairs};
use super::identity::{self, Namer};
use super::probe::Probe;
use super::totals::Totals;
use crate::{Error, Invocation};

/// A reader that is slower than the interrupts must still return.
const MOST_PER_READ: usize = 1 << 17;

pub(super) struct Trace {
    ring: RingBuf<MapData>,
}

impl Trace {
    pub fn new(probe: &Probe) -> Result<Self, Error> {
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            let map = MapData::from_fd(probe.object.map("CALLS").try_clone_to_owned()?)?;
            Ok(RingBuf::try_from(Map::RingBuf(map))?)
        };
        let ring = open()
            .map_err(|error| Error::machine(format!("can't map the trace buffer: {error}")))?;
        Ok(Self { ring })
    }

    pub fn discard(&mut self) {
        for _ in 0..MOST_PER_READ {
            if self.ring.next().is_none() {
                break;
            }
        }
    }

    pub fn drain(
        &mut self,
        probe: &Probe,
        namer: &mut Namer,
        correction: &Correction,
    ) -> Vec<Invocation> {
        let mut calls = Vec::new();
        for _ in 0..MOST_PER_READ {
            let Some(record) = self.ring.next() else { break };
            let word = |offset: usize| {
                record
                    .get(offset..)
                    .and_then(<[u8]>::first_chunk)
                    .map_or(0, |bytes| u64::from_ne_bytes(*bytes))
            };
            let row = word(offset_of!(CallRecord, row));
            if namer.get(row).is_none() {
                namer.update(probe);
            }
            if let Some(known) = namer.get(row).filter(|known| known.selected) {
                let source = known.identity.source.clone();
                let call = Invocation {
                    context: source.context,
                    irq: source.irq,
                    action: source.action,
                    name: Some(source.name),
                    ..Invocation::default()
                };
                calls.push(decode(word, call, correction));
            }
        }
        calls
    }
}

fn decode(word: impl Fn(usize) -> u64, call: Invocation, correction: &Correction) -> Invocation {
    let own = |offset: usize| word(offset_of!(CallRecord, own) + offset);
    let victim = |offset: usize| word(offset_of!(CallRecord, victim) + offset);
    let settings = &correction.settings;
    let pairs = Pairs {
        context: call.context,
        own: word(offset_of!(CallRecord, windows)),
        nested: own(offset_of!(Reading, nested)),
    };
    let counts =
        (0..settings.slots as usize).map(|slot| own(offset_of!(Reading, slots) + 8 * slot));
    let totals = Totals { counts: counts.collect(), ..Totals::default() };
    let whole_count = |slot: usize| {
        let was_read = own(offset_of!(Reading, unread)) >> slot & 1 == 0;
        let ran_throughout =
            totals.times(settings, slot).is_none_or(|(enabled, running)| enabled == running);
        (was_read && ran_throughout)
            .then(|| correction.apply(totals.count(slot), correction.event_cost(slot), pairs))
    };
    let (raw_time_ns, comm) = (own(offset_of!(Reading, time)), offset_of!(Process, comm));
    Invocation {
        start_ns: word(offset_of!(CallRecord, start)),
        end_ns: word(offset_of!(CallRecord, end)),
        cpu: word(offset_of!(CallRecord, cpu)) as u32,
        time_ns: correction.apply(raw_time_ns, correction.calibration.time, pairs),
        raw_time_ns,
        latency_ns: word(offset_of!(CallRecord, latency)).checked_sub(1),
        victim: identity::victim(
            victim(offset_of!(Process, pid)),
            [victim(comm), victim(comm + 8)],
        ),
        events: correction.slots.iter().map(|slot| whole_count(slot.ok()?)).collect(),
        ..call
    }
}
