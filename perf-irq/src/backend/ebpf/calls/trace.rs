//! Reads single calls from the trace rings.

use std::time::{Duration, Instant};

use perf_ebpf::Word;
use perf_ebpf::layout::CallRecord;

use crate::backend::clock::{self, Steps};
use crate::backend::ebpf::cost::calibration::Calibration;
use crate::backend::ebpf::cost::charge::{CallProbes, Charge, Cost, Probes};
use crate::backend::ebpf::cost::correction::Correction;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::table::Table;
use crate::backend::ebpf::rows::identity::{self, Known, Namer};
use crate::backend::ebpf::rows::totals::Totals;
use crate::{Context, Error, Invocation};

pub(crate) struct Trace {
    records: Table<CallRecord>,
    /// The least time of a listed call, once the probe's cost is off.
    threshold_ns: u64,
    /// Calls that ended before this may be in no snapshot, so they are not listed.
    since_ns: u64,
    /// Every record from before this has been read.
    pub read_until: Instant,
}

impl Trace {
    pub fn new(probe: &Probe) -> Result<Self, Error> {
        Ok(Self {
            records: probe.object.table("CALLS")?,
            threshold_ns: 0,
            since_ns: 0,
            read_until: Instant::now(),
        })
    }

    /// The kernel side compares times as measured, so it lets a few more through than are listed.
    pub fn set_threshold(&mut self, probe: &Probe, least_taken_off: u64, threshold: Duration) {
        self.threshold_ns = threshold.as_nanos().try_into().unwrap_or(u64::MAX);
        let raw = match self.threshold_ns {
            0 => 0,
            corrected => corrected.saturating_add(least_taken_off),
        };
        probe.cpus().for_each(|(_, cpu)| cpu.trace_threshold.set(raw));
    }

    /// Drops what the rings hold. Call it after the rows were reset.
    pub fn discard(&mut self, probe: &Probe) {
        self.since_ns = clock::now_ns();
        probe
            .cpus()
            .flat_map(|(_, cpu)| &cpu.rings)
            .for_each(|ring| ring.tail.set(ring.head.get()));
    }

    /// The calls since the last time, in the order that they ended.
    pub fn drain(
        &mut self,
        probe: &Probe,
        namer: &mut Namer,
        correction: &Correction,
        calibration: &Calibration,
    ) -> Vec<Invocation> {
        let (mut calls, started) = (Vec::<Invocation>::new(), Instant::now());
        let (settings, usual_part) = (&probe.plan.settings, probe.usual_part());
        for (number, cpu) in probe.cpus() {
            for ring in &cpu.rings {
                let table = |index| self.records.get(index);
                ring.read(CallRecord::slots(settings.slots, settings.parts), table, |record| {
                    let row = record.row.get();
                    let parts = record.part_slots(settings.slots).filter(|_| settings.parts != 0);
                    let parts =
                        parts.map(|it| it.each_ref().map(Word::get)).filter(|it| it[0] != 0);
                    let mut rows = [row].into_iter().chain(parts.map(|[_, longest, _]| longest));
                    if rows.any(|row| namer.get(row).is_none()) {
                        namer.update(probe);
                    }
                    let parts = parts.map(|[ended, longest, longest_ns]| Parts {
                        ended,
                        longest: namer.get(longest),
                        longest_ns,
                    });
                    let known = namer.get(row).filter(|known| known.selected);
                    let costs = calibration.costs(number);
                    let call = known
                        .map(|it| decode(record, number, it, parts, usual_part, correction, costs));
                    calls.extend(call.filter(|call| {
                        call.end_ns >= self.since_ns && call.time_ns >= self.threshold_ns
                    }));
                });
            }
        }
        self.read_until = started;
        let steps = Steps::update();
        calls.iter_mut().for_each(|call| call.at = steps.wall_time(call.start_ns));
        calls.sort_by_key(|call| call.end_ns);
        calls
    }
}

/// The parts of one call.
#[derive(Clone, Copy)]
struct Parts<'a> {
    ended: u64,
    longest: Option<&'a Known>,
    longest_ns: u64,
}

fn decode(
    record: &CallRecord,
    cpu: u32,
    known: &Known,
    parts: Option<Parts<'_>>,
    usual_part: Probes,
    correction: &Correction,
    costs: &[Option<Cost>],
) -> Invocation {
    let (own, settings) = (&record.own, &correction.settings);
    let source = &known.identity.source;
    let cost = |place: usize| costs.get(place).copied().flatten();
    let part_probes = parts.and_then(|parts| Some(parts.longest?.probes));
    let part_probes = part_probes.unwrap_or(usual_part);
    let probes = CallProbes {
        own: known.probes,
        pairs: record.windows.get(),
        nested_pairs: own.nested.get(),
        of_parts: part_probes,
        parts: parts.map_or(0, |it| it.ended),
    };
    let corrected = |raw, place: usize| correction.apply(raw, Charge::of_call(cost(place), probes));
    let time_ns = corrected(own.time.get(), 0);
    let longest_part = parts.and_then(|parts| {
        let longest_ns =
            correction.apply(parts.longest_ns, Charge::new(cost(0), part_probes, 1, 0));
        Some(parts.longest?.identity.part.as_ref()?.as_longest(longest_ns.min(time_ns)))
    });
    let counts = own.slots[..settings.slots as usize].iter().map(Word::get);
    let totals = Totals { counts: counts.collect(), ..Totals::default() };
    let whole_count = |slot: usize| {
        let was_read = own.unread.get() >> slot & 1 == 0 && source.context != Context::Nmi;
        let ran_throughout =
            totals.times(settings, slot).is_none_or(|(enabled, running)| enabled == running);
        (was_read && ran_throughout).then(|| corrected(totals.count(slot), 1 + slot))
    };
    Invocation {
        start_ns: record.start.get(),
        end_ns: record.end.get(),
        cpu,
        time_ns,
        longest_part,
        raw_time_ns: own.time.get(),
        latency_ns: record.latency.get().checked_sub(1),
        victim: identity::process(&record.victim),
        events: correction.slots.iter().map(|slot| whole_count(slot.ok()?)).collect(),
        ..source.clone().into()
    }
}
