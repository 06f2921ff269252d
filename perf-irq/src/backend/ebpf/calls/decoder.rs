//! Names the calls in the programs' records, and takes the probe's cost off them.

use std::ops::Range;

use perf_ebpf::Word;
use perf_ebpf::layout::{CallRecord, FOREIGN_IDS, WindowRecord};

use crate::backend::ebpf::checks::pauses::Pauses;
use crate::backend::ebpf::cost::calibration::Calibration;
use crate::backend::ebpf::cost::charge::{CallProbes, Charge};
use crate::backend::ebpf::cost::correction::Correction;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::rows::identity::{Known, Namer};
use crate::backend::ebpf::rows::names;
use crate::backend::ebpf::rows::totals::Totals;
use crate::model::activity::{Activity, Call};
use crate::{Context, Invocation, Task};

const MAX_RT_PRIORITY: i32 = 99;

pub(crate) struct Decoder<'a> {
    pub probe: &'a Probe,
    pub namer: &'a mut Namer,
    pub correction: &'a Correction,
    pub calibration: &'a Calibration,
    pub pauses: Option<&'a mut Pauses>,
}

impl Decoder<'_> {
    /// Names a row, if it is new.
    pub fn learn(&mut self, row: u64) {
        if self.namer.get(row).is_none() {
            self.namer.update(self.probe);
        }
    }

    /// The probe's cost in a call: in its time for `place` 0, and else in the event of slot `place - 1`.
    fn charge(&self, cpu: u32, place: usize, probes: CallProbes) -> Charge {
        Charge::of_call(self.calibration.costs(cpu).get(place).copied().flatten(), probes)
    }

    /// `details` are as in a [`WindowRecord`]. `longest` is the call's longest part.
    fn call(
        &self,
        cpu: u32,
        known: &Known,
        span: Range<u64>,
        details: [u64; 4],
        longest: Option<&Known>,
    ) -> (Call, CallProbes) {
        let [raw_time_ns, nested_pairs, pairs, parts] = details;
        let of_parts = match longest {
            Some(part) => part.probes,
            None if parts == 0 => known.probes,
            None => self.probe.usual_part(),
        };
        let probes = CallProbes { own: known.probes, pairs, nested_pairs, of_parts, parts };
        let charge = self.charge(cpu, 0, probes);
        let call = Call {
            context: known.identity.source.clone(),
            part: known.identity.part.as_ref().and_then(|_| known.identity.to_row().part()),
            span,
            time_ns: self.correction.apply(raw_time_ns, charge),
            raw_time_ns,
            probe_ns: charge.inside + charge.around,
        };
        (call, probes)
    }

    /// A call from a trace ring, unless it is not selected.
    pub fn invocation(&mut self, cpu: u32, record: &CallRecord) -> Option<Invocation> {
        let (own, settings) = (&record.own, &self.correction.settings);
        let part_slots =
            record.part_slots(settings.slots).filter(|it| settings.parts != 0 && it[0].is_set());
        let [parts, longest_row, longest_ns] =
            part_slots.map_or([0; 3], |it| it.each_ref().map(Word::get));
        self.learn(record.row.get());
        if parts != 0 {
            self.learn(longest_row);
        }
        let known = self.namer.get(record.row.get()).filter(|known| known.selected)?;
        let (span, longest) = (record.start.get()..record.end.get(), self.namer.get(longest_row));
        let details = [own.time.get(), own.nested.get(), record.slices.get(), parts];
        let (call, probes) = self.call(cpu, known, span, details, longest);
        let longest_part = longest.and_then(|part| {
            let probes =
                CallProbes { own: part.probes, pairs: 1, nested_pairs: 0, parts: 0, ..probes };
            let time_ns = self.correction.apply(longest_ns, self.charge(cpu, 0, probes));
            Some(part.identity.part.as_ref()?.as_longest(time_ns.min(call.time_ns)))
        });
        let counts = own.slots[..settings.slots as usize].iter().map(Word::get);
        let totals = Totals { counts: counts.collect(), ..Totals::default() };
        let whole_count = |slot: usize| {
            let was_read =
                own.unread.get() >> slot & 1 == 0 && call.context.context != Context::Nmi;
            let ran_throughout =
                totals.times(settings, slot).is_none_or(|(enabled, running)| enabled == running);
            let charge = self.charge(cpu, 1 + slot, probes);
            (was_read && ran_throughout).then(|| self.correction.apply(totals.count(slot), charge))
        };
        Some(Invocation {
            longest_part,
            latency_ns: record.latency.get().checked_sub(1),
            victim: names::process(&record.victim),
            events: self.correction.slots.iter().map(|slot| whole_count(slot.ok()?)).collect(),
            ..bare_invocation(cpu, &call)
        })
    }

    /// Adds the selected calls and parts among a window's records to `activity`.
    pub fn add_calls(&self, cpu: u32, records: &[WindowRecord], activity: &mut Activity) {
        let named = records.iter().filter_map(|it| Some((it, self.namer.get(it.what.get())?)));
        let mut parts: Vec<_> = named.filter(|(_, known)| known.identity.part.is_some()).collect();
        parts.sort_by_key(|(part, _)| part.start.get());
        for record in records {
            let (start, end) = (record.start.get(), record.end.get());
            let Some(known) = self.namer.get(record.what.get()) else {
                activity.missing.push(start..end);
                continue;
            };
            if known.selected {
                let later = &parts[parts.partition_point(|(part, _)| part.start.get() < start)..];
                let within = later.iter().take_while(|(part, _)| part.start.get() < end);
                let own = within.filter(|(_, part)| part.identity.source == known.identity.source);
                let longest = own.max_by_key(|(part, _)| part.details[0].get()).map(|it| it.1);
                let details = record.details.each_ref().map(Word::get);
                activity.calls.push(self.call(cpu, known, start..end, details, longest).0);
            }
        }
    }
}

/// An invocation with only its context and its times.
pub(super) fn bare_invocation(cpu: u32, call: &Call) -> Invocation {
    Invocation {
        start_ns: call.span.start,
        end_ns: call.span.end,
        cpu,
        time_ns: call.time_ns,
        raw_time_ns: call.raw_time_ns,
        ..call.context.clone().into()
    }
}

/// The task of a switch or a wake-up. `key` is its ids in the initial pid namespace.
pub(super) fn task(key: u64, own_ids: u64, details: &[Word]) -> Task {
    let own_ids = Some(own_ids).filter(|ids| *ids != FOREIGN_IDS);
    let comm = names::text(details[1..3].iter().map(Word::get));
    let priority = MAX_RT_PRIORITY - details[0].get() as i32;
    Task {
        pid: own_ids.map(|ids| (ids >> 32) as u32),
        tid: own_ids.map(|ids| ids as u32),
        comm: if key == 0 { "idle".into() } else { comm },
        priority: u32::try_from(priority).ok().filter(|priority| *priority > 0),
        key,
    }
}
