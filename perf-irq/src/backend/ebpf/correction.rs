//! From raw totals to the model: scaling for multiplexing, and taking the probe's cost off.

use perf_ebpf::histogram;
use perf_ebpf::settings::Settings;

use super::calibration::{Calibration, Cost};
use super::totals::{RawHistogram, Totals};
use crate::{Bucket, Context, Count, CountState, Histogram, ProbeCost, Row};

/// What is done with the probe's cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    TakeOff,
    Leave,
    /// What the probe costs around a call is added, for subtracting the call from a plain count.
    AddAround,
}

pub(super) struct Correction {
    pub settings: Settings,
    pub calibration: Calibration,
    pub treatment: Treatment,
    /// For each requested event, its slot or why it has none.
    pub slots: Vec<Result<usize, CountState>>,
}

/// How often the probe ran for some total.
#[derive(Clone, Copy)]
pub(super) struct Pairs {
    pub context: Context,
    pub own: u64,
    pub nested: u64,
}

impl Cost {
    fn inside(&self, context: Context) -> u64 {
        if context == Context::Softirq { self.soft } else { self.hard }
    }
}

impl Correction {
    pub fn apply(&self, raw: u64, cost: Option<Cost>, pairs: Pairs) -> u64 {
        let Some(cost) = cost else { return raw };
        let nested = cost.around.saturating_mul(pairs.nested);
        match self.treatment {
            Treatment::Leave => raw,
            Treatment::TakeOff => raw
                .saturating_sub(cost.inside(pairs.context).saturating_mul(pairs.own))
                .saturating_sub(nested),
            Treatment::AddAround => {
                raw.saturating_add(cost.around.saturating_mul(pairs.own)).saturating_sub(nested)
            }
        }
    }

    pub fn event_cost(&self, slot: usize) -> Option<Cost> {
        self.calibration.events.get(slot).copied().flatten()
    }

    /// Fills the figures of a row whose context is set.
    pub fn fill(&self, row: &mut Row, totals: &Totals) {
        let own = if row.context == Context::Thread { totals.slices } else { totals.calls };
        let pairs = Pairs { context: row.context, own, nested: totals.nested };
        let time = self.apply(totals.time, self.calibration.time, pairs);
        row.calls = Some(totals.calls);
        (row.time_ns, row.raw_time_ns) = (Some(time), Some(totals.time));
        row.within_noise = is_within_noise(totals.time, self.calibration.time, pairs);
        if row.context == Context::Softirq {
            row.ksoftirqd_calls = Some(totals.ksoftirqd_calls);
        }

        let per_call = self.per_call(self.calibration.time, row.context);
        let mut durations = shifted(&totals.durations, per_call);
        if totals.durations.sum <= totals.time {
            // The total has also lost the cost of nested pairs, which no single call knows of.
            (durations.sum, durations.max) = (durations.sum.min(time), durations.max.min(time));
        }
        if !durations.buckets.is_empty() {
            (row.max_ns, row.raw_max_ns) = (Some(durations.max), Some(totals.durations.max));
        }
        row.time_histogram = Some(durations);
        row.take_quantiles(per_call);
        if self.settings.latency != 0 && matches!(row.context, Context::Softirq | Context::Thread) {
            row.latency = Some(shifted(&totals.latency, 0));
        }
        if let Some(slot) = (self.settings.histogram_event as usize).checked_sub(1) {
            row.event_histogram =
                Some(shifted(&totals.event, self.per_call(self.event_cost(slot), row.context)));
        }
        row.events = self
            .slots
            .iter()
            .map(|slot| slot.map_or_else(Count::missing, |slot| self.count(totals, slot, pairs)))
            .collect();
    }

    /// The least that any call's time is corrected by.
    pub fn least_time_taken_off(&self) -> u64 {
        let per_call = |context| self.per_call(self.calibration.time, context);
        per_call(Context::Hardirq).min(per_call(Context::Softirq))
    }

    fn per_call(&self, cost: Option<Cost>, context: Context) -> u64 {
        cost.filter(|_| self.treatment == Treatment::TakeOff).map_or(0, |cost| cost.inside(context))
    }

    fn count(&self, totals: &Totals, slot: usize, mut pairs: Pairs) -> Count {
        // An event of one kind of core is what happened on those cores, and no estimate for the others.
        match totals.absent(&self.settings, slot) {
            0 => {}
            absent if absent >= pairs.own => return Count::missing(CountState::NotSupported),
            absent => {
                pairs.nested =
                    (pairs.nested as f64 * (1.0 - absent as f64 / pairs.own as f64)) as u64;
                pairs.own -= absent;
            }
        }
        let (raw, unread) = (totals.count(slot), totals.unread(&self.settings, slot));
        let read_share =
            if unread == 0 { 1.0 } else { 1.0 - unread as f64 / pairs.own.max(unread) as f64 };
        let times = totals.times(&self.settings, slot);
        let running_share = times
            .filter(|(enabled, _)| *enabled != 0)
            .map_or(1.0, |(enabled, running)| running as f64 / enabled as f64);
        let mut count = Count::covering(raw, read_share * running_share);
        if let Some(scaled) = count.value {
            let cost = self.event_cost(slot);
            count.value = Some(self.apply(scaled, cost, pairs));
            count.within_noise = is_within_noise(scaled, cost, pairs);
            count.running_ns = Some((totals.time as f64 * count.coverage.unwrap_or(1.0)) as u64);
        }
        count
    }

    pub fn probe_cost(&self) -> Option<ProbeCost> {
        let time = self.calibration.time?;
        let only_softirqs = self.settings.handlers | self.settings.vectors == 0;
        let inside = |cost: Cost| if only_softirqs { cost.soft } else { cost.hard };
        Some(ProbeCost {
            corrected: self.treatment != Treatment::Leave,
            time_ns: inside(time),
            noise_ns: time.noise,
            pair_ns: time.hard + time.around,
            events: self.slots.iter().map(|slot| self.event_cost(slot.ok()?).map(inside)).collect(),
        })
    }
}

fn is_within_noise(raw: u64, cost: Option<Cost>, pairs: Pairs) -> bool {
    cost.is_some_and(|cost| {
        let per_pair = cost.inside(pairs.context) + cost.noise;
        pairs.own != 0
            && per_pair != 0
            && raw
                <= per_pair
                    .saturating_mul(pairs.own)
                    .saturating_add(cost.around.saturating_mul(pairs.nested))
    })
}

/// The distribution with `cost` taken off each value.
fn shifted(raw: &RawHistogram, cost: u64) -> Histogram {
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
        sum: raw.sum.saturating_sub(cost.saturating_mul(raw.count())),
        max: raw.max.saturating_sub(cost),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A row with a multiplexed hardware event, a tracepoint and an unsupported event.
    fn row(treatment: Treatment, totals: Totals) -> Row {
        let cost = Some(Cost { hard: 100, soft: 120, around: 30, noise: 10 });
        let correction = Correction {
            settings: Settings { events: 2, timed_events: 1, slots: 4, ..Settings::default() },
            calibration: Calibration { time: cost, events: vec![cost, None] },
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
            let count = row(Treatment::TakeOff, totals).events.remove(0);
            (count.state, count.value)
        };
        assert_eq!(count_with(5), (CountState::Counted, Some(5000 - 5 * 100 - 30)));
        assert_eq!(count_with(10), (CountState::NotSupported, None));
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
