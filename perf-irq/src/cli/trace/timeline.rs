//! A Perfetto timeline: a track for each CPU, on which slices nest, and one for each thread.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use perf_irq::internal::Provenance;
use perf_irq::{Context, Incident, Invocation, Snapshot, Warning, WarningKind};
use prost::Message;

use super::listing::{Listing, Totals, task_slices};
use super::protobuf::{self, Annotation, Packet, Trace, TrackDescriptor, TrackEvent};
use crate::output::{escape, origin};

/// A call is reported when it ends, after those nested in it. They are held back this long for it.
const HOLD_NS: u64 = 250_000_000;
/// The track that says where it was measured, and what was lost. The others count up from it.
const NOTES_TRACK: u64 = 1;

pub struct Timeline<W> {
    out: W,
    events: Vec<String>,
    held: Vec<Invocation>,
    latest_ns: u64,
    /// Each track's lanes, by its name. A call that can't nest in any, as after preemption, opens another.
    tracks: BTreeMap<String, Vec<Lane>>,
    last_uuid: u64,
    last_incident: std::ops::Range<u64>,
    incomplete: u64,
}

struct Lane {
    uuid: u64,
    /// The time of the last packet.
    written_ns: u64,
    /// When each open slice ends, the innermost last.
    open: Vec<u64>,
}

impl Lane {
    fn has_room_for(&self, call: &Invocation) -> bool {
        let enclosing = self.open.iter().rfind(|&&end_ns| end_ns > call.start_ns);
        call.start_ns >= self.written_ns && enclosing.is_none_or(|&end_ns| call.end_ns <= end_ns)
    }

    fn close_until(&mut self, out: &mut impl Write, time_ns: u64) -> io::Result<()> {
        while let Some(end_ns) = self.open.pop_if(|end_ns| *end_ns <= time_ns) {
            let end =
                TrackEvent { kind: protobuf::SLICE_END, track: self.uuid, ..Default::default() };
            write_event(out, end_ns, end)?;
        }
        Ok(())
    }
}

impl<W: Write> Timeline<W> {
    pub fn new(out: W, events: Vec<String>) -> Self {
        Self {
            out,
            events,
            held: Vec::new(),
            latest_ns: 0,
            tracks: BTreeMap::new(),
            last_uuid: NOTES_TRACK,
            last_incident: 0..0,
            incomplete: 0,
        }
    }

    fn release(&mut self, until_ns: u64) -> io::Result<()> {
        self.held.sort_by_key(|call| (call.start_ns, Reverse(call.end_ns)));
        let later = self.held.split_off(self.held.partition_point(|call| call.start_ns < until_ns));
        std::mem::replace(&mut self.held, later).iter().try_for_each(|call| self.begin(call))
    }

    fn begin(&mut self, call: &Invocation) -> io::Result<()> {
        let name = escape::terminal(call.name.as_deref().unwrap_or("(unknown)"));
        // A thread sleeps and migrates in the middle of a call, so it belongs to no one CPU.
        let track = match (call.context, call.irq) {
            (Context::Thread, Some(irq)) => format!("irq/{irq}-{name}"),
            (Context::Napi | Context::Work, _) => format!("CPU {} {}", call.cpu, call.context),
            (Context::Task, _) => format!("CPU {} tasks", call.cpu),
            _ => format!("CPU {}", call.cpu),
        };
        let lanes = self.tracks.entry(track.clone()).or_default();
        let index = lanes.iter().position(|lane| lane.has_room_for(call)).unwrap_or(lanes.len());
        if index == lanes.len() {
            self.last_uuid += 1;
            lanes.push(Lane { uuid: self.last_uuid, written_ns: 0, open: Vec::new() });
            let title = if index == 0 { track } else { format!("{track} ({})", index + 1) };
            write_track(&mut self.out, self.last_uuid, title)?;
        }
        let lane = &mut lanes[index];
        lane.close_until(&mut self.out, call.start_ns)?;
        lane.written_ns = call.start_ns;
        lane.open.push(call.end_ns.max(call.start_ns));
        let begin = TrackEvent {
            annotations: annotations(call, &self.events),
            kind: protobuf::SLICE_BEGIN,
            track: lane.uuid,
            category: Some(call.context.to_string()),
            name: Some(name.into_owned()),
        };
        write_event(&mut self.out, call.start_ns, begin)
    }
}

impl<W: Write> Listing for Timeline<W> {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()> {
        self.latest_ns = calls.iter().map(|call| call.end_ns).fold(self.latest_ns, u64::max);
        self.held.extend(calls);
        Ok(self.release(self.latest_ns.saturating_sub(HOLD_NS))?)
    }

    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()> {
        // Two incidents can overlap, and what they share is drawn once.
        let last = std::mem::replace(&mut self.last_incident, incident.start_ns..incident.end_ns);
        let mut calls = task_slices(&incident);
        calls.extend(incident.calls);
        calls.retain(|call| call.start_ns >= last.end || call.end_ns < last.start);
        self.incomplete += u64::from(incident.incomplete);
        self.add(calls)
    }

    fn finish(&mut self, snapshot: &Snapshot, _: Totals) -> anyhow::Result<()> {
        self.release(u64::MAX)?;
        for lane in self.tracks.values_mut().flatten() {
            lane.close_until(&mut self.out, u64::MAX)?;
        }
        let mut caveats = snapshot.caveats();
        if self.incomplete > 0 {
            let message =
                format!("{} incidents lack some of what ran around them", self.incomplete);
            caveats.push(Warning::new(WarningKind::Incomplete, message));
        }
        write_track(&mut self.out, NOTES_TRACK, "perf-irq".into())?;
        let origin = origin::line(&Provenance::here(), snapshot.started_at);
        for note in caveats.into_iter().map(|caveat| caveat.message).chain([origin]) {
            let name = Some(escape::terminal(&note).into_owned());
            let (kind, track) = (protobuf::INSTANT, NOTES_TRACK);
            let note = TrackEvent { kind, track, name, ..Default::default() };
            write_event(&mut self.out, self.latest_ns, note)?;
        }
        Ok(self.out.flush()?)
    }
}

fn annotations(call: &Invocation, events: &[String]) -> Vec<Annotation> {
    let own = [
        ("time_ns", Some(call.time_ns)),
        ("cpu", Some(call.cpu.into())),
        ("irq", call.irq.map(u64::from)),
        ("latency_ns", call.latency_ns),
        ("steal_ns", call.steal_ns),
        ("victim_pid", call.victim.pid.map(u64::from)),
        ("longest_part_ns", call.longest_part.as_ref().map(|part| part.time_ns)),
    ];
    let counts = events.iter().map(String::as_str).zip(call.events.iter().copied());
    let numbers = own.into_iter().chain(counts).filter(|(_, number)| number.is_some());
    let part = call.longest_part.as_ref().map(ToString::to_string);
    let texts = [("victim", &call.victim.comm), ("longest_part", &part)];
    let texts = texts.into_iter().filter_map(|(name, text)| {
        let text = Some(escape::terminal(text.as_ref()?).into_owned());
        Some(Annotation { name: name.into(), number: None, text })
    });
    numbers
        .map(|(name, number)| Annotation { name: name.into(), number, text: None })
        .chain(texts)
        .collect()
}

fn write_track(out: &mut impl Write, uuid: u64, name: String) -> io::Result<()> {
    write(out, Packet { track: Some(TrackDescriptor { uuid, name }), ..Default::default() })
}

fn write_event(out: &mut impl Write, time_ns: u64, event: TrackEvent) -> io::Result<()> {
    write(out, Packet { timestamp: Some(time_ns), event: Some(event), ..Default::default() })
}

fn write(out: &mut impl Write, packet: Packet) -> io::Result<()> {
    out.write_all(&Trace { packets: vec![Packet { sequence: 1, ..packet }] }.encode_to_vec())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Writes the spans one at a time, and reads back each slice's start, end, track and depth.
    fn slices(spans: &[(u64, u64)]) -> Vec<(u64, u64, u64, usize)> {
        let mut timeline = Timeline::new(Vec::new(), Vec::new());
        for &(start_ns, end_ns) in spans {
            let mut call = Invocation::default();
            (call.start_ns, call.end_ns) = (start_ns, end_ns);
            timeline.add(vec![call]).unwrap();
        }
        timeline.finish(&Snapshot::default(), Totals::default()).unwrap();
        let (mut slices, mut tracks) = (Vec::new(), BTreeMap::<u64, (u64, Vec<u64>)>::new());
        for packet in Trace::decode(&*timeline.out).unwrap().packets {
            let (Some(time), Some(event)) = (packet.timestamp, packet.event) else { continue };
            let (last, open) = tracks.entry(event.track).or_default();
            assert!(std::mem::replace(last, time) <= time, "a track runs backwards");
            match event.kind {
                protobuf::SLICE_BEGIN => open.push(time),
                protobuf::INSTANT => {}
                _ => slices.push((open.pop().unwrap(), time, event.track, open.len())),
            }
        }
        assert!(tracks.values().all(|(_, open)| open.is_empty()));
        slices.sort();
        slices
    }

    #[test]
    fn a_handler_nests_in_the_softirq_that_it_interrupts() {
        let expected = [(10, 50, 2, 0), (20, 30, 2, 1), (50, 60, 2, 0)];
        assert_eq!(slices(&[(20, 30), (10, 50), (50, 60)]), expected);
    }

    #[test]
    fn every_kind_of_loss_is_in_the_timeline() {
        let losses = serde_json::json!({
            "dropped": {"unseen": 7}, "untimed": [{"name": "NMI", "calls": 100}], "warnings": ["odd"],
        });
        let mut timeline = Timeline::new(Vec::new(), Vec::new());
        timeline.finish(&serde_json::from_value(losses).unwrap(), Totals::default()).unwrap();
        let packets = Trace::decode(&*timeline.out).unwrap().packets;
        let notes: String = packets.into_iter().filter_map(|packet| packet.event?.name).collect();
        assert!(["7 unseen", "100 NMI", "odd"].iter().all(|loss| notes.contains(loss)), "{notes}");
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_spans_in_any_order_come_back_whole(spans in prop::collection::vec((0..30u64, 0..9u64), 0..30)) {
            let step = HOLD_NS / 4;
            let mut spans: Vec<_> = spans.iter().map(|(at, length)| (at * step, (at + length) * step)).collect();
            let read: Vec<_> = slices(&spans).iter().map(|&(start, end, ..)| (start, end)).collect();
            spans.sort();
            prop_assert_eq!(read, spans);
        }
    }
}
