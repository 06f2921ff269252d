//! Matches one ring's samples with the marks that name their contexts.
//!
//! A filter writes its mark before the sample, and a tracepoint's mark comes after its sample. An
//! interrupt can put a whole pair between the two, so whichever came first waits on a stack.

use perf_core::Attr;
use perf_core::internal::sampling::{RawRecord, Record};

/// Far deeper than interrupts nest, so an entry below this depth will never be matched.
const DEEPEST: usize = 16;
/// In the third byte of a tracepoint's data, `common_flags`.
const IN_HARDIRQ: u8 = 0x08;

/// The context's number if it is selected, and the group's members.
type FilterMark = (Option<usize>, Vec<Option<u64>>);

pub struct HeldSample {
    pub source: usize,
    pub bytes: Vec<u8>,
    event: usize,
    in_hardirq: bool,
    from_last_round: bool,
}

#[derive(Default)]
pub struct Pairing {
    marks: Vec<FilterMark>,
    samples: Vec<HeldSample>,
    /// Samples whose mark never came.
    pub unpaired: u64,
}

impl Pairing {
    /// A round can end inside a pair, but no pair spans a whole round.
    pub fn start_round(&mut self) {
        let before = self.samples.len();
        self.samples.retain_mut(|sample| !std::mem::replace(&mut sample.from_last_round, true));
        self.unpaired += (before - self.samples.len()) as u64;
    }

    /// The partner of a waiting mark or sample may be among records that are gone.
    pub fn forget(&mut self) {
        self.unpaired += self.lose();
    }

    /// The same, and returns the samples for the caller to count among the lost.
    pub fn lose(&mut self) -> u64 {
        self.marks.clear();
        self.samples.drain(..).len() as u64
    }

    pub fn hold_mark(&mut self, context: Option<usize>, members: Vec<Option<u64>>) {
        if self.marks.len() == DEEPEST {
            self.marks.remove(0);
        }
        self.marks.push((context, members));
    }

    pub fn mark_of_sample(&mut self) -> Option<FilterMark> {
        self.unpaired += u64::from(self.marks.is_empty());
        self.marks.pop()
    }

    pub fn hold_sample(&mut self, event: usize, source: usize, raw: RawRecord<'_>, layout: &Attr) {
        if self.samples.len() == DEEPEST {
            self.samples.remove(0);
            self.unpaired += 1;
        }
        let flags = match raw.decode(layout) {
            Ok(Record::Sample(sample)) => sample.raw.get(2).copied().unwrap_or(0),
            _ => 0,
        };
        let (bytes, in_hardirq) = (raw.bytes().to_vec(), flags & IN_HARDIRQ != 0);
        self.samples.push(HeldSample { source, bytes, event, in_hardirq, from_last_round: false });
    }

    /// Finds the sample that a tracepoint's mark belongs to. `in_hardirq` is `None` if the mark
    /// names no context. Unless the event samples `every_firing`, the mark may have no sample.
    pub fn sample_of_mark(
        &mut self,
        event: usize,
        in_hardirq: Option<bool>,
        every_firing: bool,
    ) -> Option<HeldSample> {
        let fits = |sample: &HeldSample| in_hardirq.is_none_or(|hard| hard == sample.in_hardirq);
        let latest = self.samples.iter().rposition(|sample| sample.event == event)?;
        let fitting = self.samples.iter().rposition(|sample| sample.event == event && fits(sample));
        // The mark and the sample's flag disagree for an interrupt that is not traced, and for a
        // handler run by a tasklet.
        let is_own = every_firing || self.samples[latest].in_hardirq;
        fitting.or(is_own.then_some(latest)).map(|position| self.samples.remove(position))
    }
}

#[cfg(test)]
mod tests {
    use perf_core::internal::sampling::abi::{field, kind};
    use perf_core::internal::sampling::encode::{self, Put};

    use super::*;

    fn hold(pairing: &mut Pairing, source: usize, flags: u8) {
        let bytes = encode::record(kind::SAMPLE, 0, |out| out.u32(4).put(&[0, 0, flags, 0]));
        let mut layout = Attr::default();
        layout.sample_type = field::RAW;
        pairing.hold_sample(0, source, RawRecord::first_in(&bytes).unwrap(), &layout);
    }

    fn source(held: Option<HeldSample>) -> Option<usize> {
        held.map(|held| held.source)
    }

    #[test]
    fn an_nmi_between_a_mark_and_its_sample_takes_its_own_mark() {
        let mut pairing = Pairing::default();
        pairing.hold_mark(Some(1), vec![]);
        pairing.hold_mark(Some(2), vec![]);
        let contexts = [(); 3].map(|()| pairing.mark_of_sample().and_then(|mark| mark.0));
        assert_eq!((contexts, pairing.unpaired), ([Some(2), Some(1), None], 1));
    }

    #[test]
    fn a_filtered_firing_in_an_interrupt_leaves_the_waiting_sample_alone() {
        let mut pairing = Pairing::default();
        hold(&mut pairing, 7, 0);
        assert_eq!(source(pairing.sample_of_mark(0, Some(true), false)), None);
        assert_eq!(source(pairing.sample_of_mark(0, Some(false), false)), Some(7));
    }

    #[test]
    fn a_nested_sample_whose_mark_was_skipped_is_counted_and_not_misplaced() {
        let mut pairing = Pairing::default();
        hold(&mut pairing, 7, 0);
        hold(&mut pairing, 8, IN_HARDIRQ);
        assert_eq!(source(pairing.sample_of_mark(0, Some(false), true)), Some(7));
        (0..2).for_each(|_| pairing.start_round());
        assert_eq!((pairing.samples.len(), pairing.unpaired), (0, 1));
    }
}
