//! From raw totals to the model: scaling for multiplexing, and taking the probe's cost off.

use perf_ebpf::histogram;
use perf_ebpf::settings::Settings;

use super::charge::{Charge, Cost, Probes};
use crate::backend::ebpf::rows::totals::{RawHistogram, Totals};
use crate::{Bucket, Context, Count, CountState, Histogram, ProbeCost, Row};

/// What is done with the probe's cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    TakeOff,
    Leave,
    /// The probe's cost around each call is added, so that subtracting the row from a plain count
    /// removes the whole probe too.
    AddAround,
}

pub(crate) struct Correction {
    pub settings: Settings,
    pub treatment: Treatment,
    /// For each requested event, its slot or why it has none.
    pub slots: Vec<Result<usize, CountState>>,
}

impl Correction {
    pub fn apply(&self, raw: u64, charge: Charge) -> u64 {
        match self.treatment {
            Treatment::Leave => raw,
            Treatment::TakeOff => raw.saturating_sub(charge.inside).saturating_sub(charge.nested),
            Treatment::AddAround => raw.saturating_add(charge.around).saturating_sub(charge.nested),
        }
    }

    /// Fills the figures of a row whose context is set.
    pub fn fill(&self, row: &mut Row, totals: &Totals) {
        let charge = totals.charge_of(0);
        let time = self.apply(totals.time, charge);
        row.calls = Some(totals.calls);
        (row.time_ns, row.raw_time_ns) = (Some(time), Some(totals.time));
        row.within_noise = charge.hides(totals.time);
        let of_events =
            self.slots.iter().map(|it| it.map_or(0, |it| totals.charge_of(1 + it).noise));
        row.noise = [charge.noise].into_iter().chain(of_events).collect();
        if row.context == Context::Softirq && !row.is_part() {
            row.ksoftirqd_calls = Some(totals.ksoftirqd_calls);
        }

        // How many parts each call had is not known, so each loses the mean cost of their probes.
        let is_whole = self.settings.whole_calls != 0 && !row.is_part() && charge.parts != 0;
        let of_parts = if is_whole { charge.parts / totals.calls.max(1) } else { 0 };
        let inside = self.taken_off(charge.inside_usually().saturating_add(of_parts));
        let on_average = self.taken_off(charge.inside_each().saturating_add(of_parts));
        let mut durations = shifted(&totals.durations, inside, on_average);
        if self.treatment == Treatment::TakeOff && charge.pairs != 0 {
            let mean = time.min(durations.sum).div_ceil(totals.calls.max(1));
            durations.max = charge.max.saturating_sub(of_parts).max(mean);
        }
        if totals.durations.sum <= totals.time && !is_whole {
            // The cost of nested pairs is subtracted from the total only. It is not known for
            // single calls.
            (durations.sum, durations.max) = (durations.sum.min(time), durations.max.min(time));
        }
        let mut per_call = 0;
        if !durations.buckets.is_empty() {
            (row.max_ns, row.raw_max_ns) = (Some(durations.max), Some(totals.durations.max));
            per_call = inside;
        }
        row.time_histogram = Some(durations);
        row.take_quantiles(per_call);
        if let Some(work) = &mut row.work {
            work.count = totals.work;
            work.budget_exhausted = work.budget_exhausted.and(Some(totals.exhausted));
        }
        let waits = matches!(
            row.context,
            Context::Softirq | Context::Thread | Context::Napi | Context::Work
        );
        if self.settings.latency != 0 && waits && !row.is_part() {
            row.latency = Some(shifted(&totals.latency, 0, 0));
        }
        if row.context == Context::Nmi {
            row.events = vec![Count::missing(CountState::NotSupported); self.slots.len()];
            return;
        }
        if self.settings.histogram_event != 0 {
            let charge = totals.charge_of(self.settings.histogram_event as usize);
            let [usually, on_average] =
                [charge.inside_usually(), charge.inside_each()].map(|it| self.taken_off(it));
            row.event_histogram = Some(shifted(&totals.event, usually, on_average));
        }
        let count = |slot| self.count(totals, slot, totals.pairs());
        row.events =
            self.slots.iter().map(|slot| slot.map_or_else(Count::missing, count)).collect();
    }

    /// What comes off a call in which the probe costs `inside`.
    pub fn taken_off(&self, inside: u64) -> u64 {
        if self.treatment == Treatment::TakeOff { inside } else { 0 }
    }

    fn count(&self, totals: &Totals, slot: usize, pairs: u64) -> Count {
        // An event that only one kind of core has is not scaled up for the time spent on the
        // others.
        let pairs = match totals.absent(&self.settings, slot) {
            0 => pairs,
            absent if absent >= pairs => return Count::missing(CountState::NotSupported),
            absent => pairs - absent,
        };
        let (raw, unread) = (totals.count(slot), totals.unread(&self.settings, slot));
        let read_share =
            if unread == 0 { 1.0 } else { 1.0 - unread as f64 / pairs.max(unread) as f64 };
        let times = totals.times(&self.settings, slot);
        let running_share = times
            .filter(|(enabled, _)| *enabled != 0)
            .map_or(1.0, |(enabled, running)| running as f64 / enabled as f64);
        let mut count = Count::covering(raw, read_share * running_share);
        if let Some(scaled) = count.value {
            let charge = totals.charge_of(1 + slot);
            count.value = Some(self.apply(scaled, charge));
            count.within_noise = charge.hides(scaled);
            count.running_ns = Some((totals.time as f64 * count.coverage.unwrap_or(1.0)) as u64);
        }
        count
    }

    /// The cost of an average call among `rows`. If nothing ran, it is that of a call that `costs` would have.
    pub fn probe_cost<'a>(
        &self,
        rows: impl Iterator<Item = &'a Totals>,
        costs: &[Option<Cost>],
    ) -> Option<ProbeCost> {
        let mut sums = vec![Charge::default(); costs.len()];
        for totals in rows {
            sums.iter_mut().zip(&totals.charges).for_each(|(sum, charge)| sum.add(charge));
        }
        let total_ns = sums.first().map(|time| time.inside.saturating_add(time.around));
        let only_softirqs = self.settings.handlers | self.settings.vectors == 0;
        let context = if only_softirqs { Context::Softirq } else { Context::Hardirq };
        let mean = |place: usize| {
            let sum = Some(*sums.get(place)?).filter(|sum| sum.pairs != 0);
            sum.or_else(|| Some(Charge::new(Some(costs[place]?), Probes::Of(context), 1, 0)))
        };
        let time = mean(0)?;
        Some(ProbeCost {
            corrected: self.treatment != Treatment::Leave,
            time_ns: time.inside_each(),
            noise_ns: time.noise_each(),
            pair_ns: time.inside.saturating_add(time.around) / time.pairs,
            total_ns,
            events: self
                .slots
                .iter()
                .map(|slot| Some(mean(1 + slot.ok()?)?.inside_each()))
                .collect(),
            event_noise: self
                .slots
                .iter()
                .map(|slot| Some(mean(1 + slot.ok()?)?.noise_each()))
                .collect(),
        })
    }
}

/// The distribution with `cost` taken off each value. Its sum loses `mean_cost` for each.
fn shifted(raw: &RawHistogram, cost: u64, mean_cost: u64) -> Histogram {
    let mut buckets: Vec<Bucket> = Vec::new();
    for (bucket, count) in &raw.buckets {
        let (low, high) = histogram::range((*bucket).into());
        let high = if high == u64::MAX { raw.max } else { high };
        let (low, high) = (low.saturating_sub(cost), high.saturating_sub(cost));
        match buckets.last_mut() {
            Some(last) if last.low == low => (last.high, last.count) = (high, last.count + count),
            _ => buckets.push(Bucket { low, high, count: *count }),
        }
    }
    Histogram {
        buckets,
        sum: raw.sum.saturating_sub(mean_cost.saturating_mul(raw.count())),
        max: raw.max.saturating_sub(cost),
    }
}

#[cfg(test)]
mod tests {
    use super::super::charge::PairCost;
    use super::*;

    const HANDLER: Probes = Probes::Of(Context::Hardirq);

    fn cost(inside: u64) -> Option<Cost> {
        let pair = |inside| PairCost { inside, around: 30 };
        Some(Cost { handler: pair(inside), softirq: pair(120), noise: 10, ..Cost::default() })
    }

    /// A row with a multiplexed hardware event, a tracepoint and an unsupported event.
    fn row(treatment: Treatment, mut totals: Totals) -> Row {
        if totals.charges.is_empty() {
            totals.charge(HANDLER, &[cost(100), cost(100), None], None);
        }
        let correction = Correction {
            settings: Settings { events: 2, timed_events: 1, slots: 4, ..Settings::default() },
            treatment,
            slots: vec![Ok(0), Ok(1), Err(CountState::NotSupported)],
        };
        let mut row = Row::default();
        correction.fill(&mut row, &totals);
        row
    }

    fn ten_calls(time: u64, counts: [u64; 6]) -> Totals {
        let buckets = [(histogram::bucket(time / 10) as u8, 10)].into();
        let durations = RawHistogram { sum: time, max: time / 10, buckets };
        Totals { calls: 10, time, nested: 2, counts: counts.into(), durations, ..Totals::default() }
    }

    #[test]
    fn scales_by_the_contexts_own_running_time_and_then_takes_the_probe_off() {
        let row = row(Treatment::TakeOff, ten_calls(10_000, [5000, 7, 400, 100, 0, 0]));
        assert_eq!(
            (row.time_ns, row.raw_time_ns, row.max_ns),
            (Some(8940), Some(10_000), Some(900))
        );
        let [cycles, tracepoint, missing] = &row.events[..] else { panic!() };
        assert_eq!(
            (cycles.state, cycles.value, cycles.raw, cycles.coverage),
            (CountState::Scaled, Some(18_940), Some(5000), Some(0.25))
        );
        assert_eq!((tracepoint.state, tracepoint.value), (CountState::Counted, Some(7)));
        assert_eq!((missing.state, missing.value), (CountState::NotSupported, None));
    }

    #[test]
    fn a_counter_that_never_ran_or_was_never_read_has_no_value() {
        let row = row(Treatment::TakeOff, ten_calls(10_000, [0, 0, 400, 0, 0, 10]));
        assert!(
            row.events[..2]
                .iter()
                .all(|count| count.state == CountState::NotCounted && count.value.is_none())
        );
    }

    #[test]
    fn an_event_of_one_kind_of_core_is_not_scaled_up_to_the_others() {
        let count_with = |absent| {
            let mut totals = ten_calls(10_000, [5000, 0, 400, 400, absent, 0]);
            totals.mark_absent(&Settings { events: 2, slots: 4, ..Settings::default() }, 0);
            // The cores that lack the event have no cost for it.
            let with_event = Charge::new(cost(100), HANDLER, 10 - absent, 1);
            totals.charges = vec![Charge::default(), with_event];
            let count = row(Treatment::TakeOff, totals).events.remove(0);
            (count.state, count.value)
        };
        assert_eq!(count_with(5), (CountState::Counted, Some(5000 - 5 * 100 - 30)));
        assert_eq!(count_with(10), (CountState::NotSupported, None));
    }

    #[test]
    fn each_gain_loses_the_cost_of_its_own_core_and_time_and_no_total_steps_back() {
        let (mut total, mut times) = (Totals::default(), Vec::new());
        for (time, inside) in [(10_000, 100), (10_000, 300), (2000, 900)] {
            let mut gain = ten_calls(time, [0; 6]);
            gain.charge(HANDLER, &[cost(inside)], None);
            total.add(&gain);
            let row = row(Treatment::TakeOff, total.clone());
            times.push((row.time_ns.unwrap(), row.max_ns.unwrap()));
        }
        assert_eq!(times, [(8940, 900), (8940 + 6940, 900), (8940 + 6940, 900)]);
    }

    #[test]
    fn the_median_loses_the_cold_probe_only_if_most_calls_were_cold() {
        // A handler of 250 ns reads 350 when warm, and 1400 when cold.
        for cold in [3, 7] {
            let buckets = [(350, 10 - cold), (1400, cold)];
            let buckets = buckets.map(|(ns, calls)| (histogram::bucket(ns) as u8, calls)).into();
            let time = 3500 + 1050 * cold;
            let durations = RawHistogram { sum: time, max: 1400, buckets };
            let warm = Charge::new(cost(100), HANDLER, 10, 0);
            let (inside, cold_ns) = (warm.inside + 1050 * cold, 1050 * cold);
            let mut charge = Charge { inside, cold: cold_ns, cold_pairs: cold, ..warm };
            charge.max = 1400 - charge.inside_usually();
            let totals = Totals {
                calls: 10,
                time,
                durations,
                charges: vec![charge],
                ..ten_calls(0, [0; 6])
            };
            let row = row(Treatment::TakeOff, totals);
            assert_eq!(row.time_ns, Some(2500));
            assert!(row.p50_ns.unwrap().abs_diff(250) < 64, "{cold} cold calls: {:?}", row.p50_ns);
            assert_eq!(row.raw_p99_ns, Some(1400));
        }
    }

    #[test]
    fn what_is_less_than_the_probe_is_zero_and_flagged() {
        let totals = ten_calls(900, [900, 0, 1, 1, 0, 0]);
        let corrected = row(Treatment::TakeOff, totals.clone());
        assert_eq!(
            (corrected.time_ns, corrected.p99_ns, corrected.events[0].value),
            (Some(0), Some(0), Some(0))
        );
        assert!(
            corrected.within_noise
                && corrected.events[0].within_noise
                && !corrected.events[1].within_noise
        );
        assert_eq!(row(Treatment::Leave, totals).time_ns, Some(900));
    }

    #[test]
    fn a_context_that_never_ran_counts_zero_but_has_no_longest_call() {
        let row = row(Treatment::TakeOff, Totals::default());
        assert_eq!(
            (row.calls, row.max_ns, row.p50_ns, row.within_noise),
            (Some(0), None, None, false)
        );
        assert_eq!((row.events[0].state, row.events[0].value), (CountState::Counted, Some(0)));
    }
}
