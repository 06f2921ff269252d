//! Empties the rings, and gives each sample the context of its mark.

use perf_core::Attr;
use perf_core::internal::sampling::abi::kind;
use perf_core::internal::sampling::{Cursor, RawRecord, Record};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::pairing::Pairing;
use super::{ContextSample, CpuRing, Drained, SampledEvent, Source, Stream};
use crate::Context;

impl Stream {
    /// Takes what is in the rings now: one round.
    pub fn drain(&mut self, visit: &mut dyn FnMut(Drained<'_>)) {
        let mut rings = std::mem::take(&mut self.rings);
        for CpuRing { cpu, ring, pairing } in &mut rings {
            pairing.start_round();
            let mut has_records = false;
            let Ok(()) = ring.drain(|raw| {
                has_records = true;
                self.route(raw, *cpu, pairing, visit);
                Ok::<_, std::convert::Infallible>(())
            });
            if has_records {
                let is_uncertain = ring.was_full() && !self.counters_tell_losses();
                self.losses.entry(*cpu).or_default().is_uncertain = is_uncertain;
            }
            // The kernel reports a loss only when it next has room to write a record.
            if (ring.was_full() || self.stopped)
                && let lost @ 1.. = self.new_losses(*cpu)
            {
                let lost = lost + pairing.lose();
                self.lost += lost;
                visit(Drained::Lost(lost));
            }
        }
        self.rings = rings;
        self.close_retired();
        self.note_hang_ups();
        self.gate.iter_mut().for_each(|gate| gate.maintain());
    }

    /// The descriptor of a task that has exited stays readable for ever.
    fn note_hang_ups(&mut self) {
        let mut polled: Vec<_> = self
            .trackers
            .iter()
            .map(|tracker| PollFd::new(&tracker.counter, PollFlags::empty()))
            .collect();
        if poll(&mut polled, Some(&Timespec::default())).is_ok() {
            self.hung_up = polled.iter().map(|fd| !fd.revents().is_empty()).collect();
        }
    }

    fn route(
        &mut self,
        raw: RawRecord<'_>,
        cpu: u32,
        pairing: &mut Pairing,
        visit: &mut dyn FnMut(Drained<'_>),
    ) {
        if raw.kind() != kind::SAMPLE {
            match raw.decode(&Attr::default()) {
                Ok(Record::Lost { lost, .. }) => {
                    self.losses.entry(cpu).or_default().reported += lost;
                    let lost = self.new_losses(cpu) + pairing.lose();
                    self.lost += lost;
                    return visit(Drained::Lost(lost));
                }
                Ok(Record::LostSamples { lost }) => {
                    self.lost += lost;
                    pairing.forget();
                }
                Ok(Record::Throttle(_)) => self.throttled += 1,
                _ => {}
            }
            return visit(Drained::Other(raw));
        }
        let mut body = Cursor(raw.body());
        match body.u64().ok().and_then(|id| self.by_id.get(&id).copied()) {
            Some(Some(source)) => self.take_sample(raw, source, pairing, visit),
            Some(None) => {
                let data = body.u32().and_then(|len| body.take(len.into()));
                self.take_mark(data.unwrap_or_default(), pairing, visit);
            }
            None => {}
        }
    }

    fn take_sample(
        &mut self,
        raw: RawRecord<'_>,
        source: usize,
        pairing: &mut Pairing,
        visit: &mut dyn FnMut(Drained<'_>),
    ) {
        let Some(&Source { event: index, restarted, .. }) = self.sources.get(&source) else {
            return;
        };
        if self.gate.is_none() {
            self.keep(raw, source, None, &[], visit);
        } else if self.events[index].event.tracepoint().is_some() {
            pairing.hold_sample(index, source, raw, &self.events[index].attr);
        } else if let Some((Some(context), mut members)) = pairing.mark_of_sample() {
            if restarted {
                // The mark may have measured from a value of the old counter.
                members.fill(None);
            }
            self.unread_members += u64::from(members.contains(&None));
            self.keep(raw, source, Some(context), &members, visit);
        }
    }

    fn take_mark(
        &mut self,
        data: &[u8],
        pairing: &mut Pairing,
        visit: &mut dyn FnMut(Drained<'_>),
    ) {
        let Some(mark) = self.gate.as_mut().and_then(|gate| gate.decode(data)) else {
            return pairing.forget();
        };
        let in_hardirq = matches!(mark.id.context, Context::Hardirq | Context::Vector);
        let context = mark.selected.then(|| self.contexts.number(mark.id));
        let Some(tracepoint) = mark.tracepoint else {
            return pairing.hold_mark(context, mark.members);
        };
        for position in 0..self.marked.get(tracepoint).map_or(0, Vec::len) {
            let index = self.marked[tracepoint][position];
            let SampledEvent { event, attr, .. } = &self.events[index];
            let every_firing = event.filter().is_none() && attr.sample_period == 1 && !attr.freq;
            let held = pairing.sample_of_mark(index, context.map(|_| in_hardirq), every_firing);
            if let Some(held) = held.filter(|_| context.is_some())
                && let Ok(raw) = RawRecord::first_in(&held.bytes)
            {
                self.keep(raw, held.source, context, &[], visit);
            }
        }
    }

    fn keep(
        &mut self,
        raw: RawRecord<'_>,
        source: usize,
        context: Option<usize>,
        members: &[Option<u64>],
        visit: &mut dyn FnMut(Drained<'_>),
    ) {
        let Some(source) = self.sources.get_mut(&source) else { return };
        let (index, place, restarted) =
            (source.event, source.place, std::mem::take(&mut source.restarted));
        let (event, context) =
            (&self.events[index], context.map(|number| (number, &self.contexts.known[number])));
        visit(Drained::Sample(ContextSample {
            raw,
            event,
            index,
            place,
            context,
            members,
            restarted,
        }));
    }
}
