//! Snapshots that follow one another: what a later total adds, and how unlike ones are joined.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Count, CountState, Figure, Histogram, Row, Snapshot, Split};

impl Snapshot {
    /// Whether both count from the same moment of one session, so that the longer holds the other.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.start_id.is_some() && self.start_id == other.start_id
    }

    /// What happened after `earlier`, which it [overlaps](Self::overlaps). `None` if it does not
    /// hold all of that.
    pub(crate) fn since(&self, earlier: &Self) -> Option<Self> {
        let mut new = self.clone();
        new.elapsed_ns = self.elapsed_ns.checked_sub(earlier.elapsed_ns).filter(|ns| *ns > 0)?;
        new.start_id = None;
        new.started_at =
            self.started_at.and_then(|at| at.checked_add(Duration::from_nanos(earlier.elapsed_ns)));
        new.dropped = self.dropped.combine(earlier.dropped, u64::saturating_sub);
        new.shortfalls = super::Shortfall::since(&self.shortfalls, &earlier.shortfalls);
        take_off(&mut new.time_squeeze, earlier.time_squeeze);
        take_off(&mut new.steal_ns, earlier.steal_ns);
        if let Some((probe, before)) = new.probe.as_mut().zip(earlier.probe.as_ref()) {
            take_off(&mut probe.total_ns, before.total_ns);
        }
        if let Some((untimed, before)) = new.untimed.as_mut().zip(earlier.untimed.as_ref()) {
            untimed.retain_mut(|now| {
                let key = (&now.name, now.irq, now.cpu);
                let then = before.iter().find(|it| (&it.name, it.irq, it.cpu) == key);
                now.calls = now.calls.saturating_sub(then.map_or(0, |it| it.calls));
                now.calls > 0
            });
        }
        let mut rows = by_identity(&self.rows);
        for (key, before) in by_identity(&earlier.rows) {
            match rows.get_mut(&key) {
                Some(row) => row.take_off(&before),
                None if before.calls == Some(0) => {}
                None => return None,
            }
        }
        new.rows = rows.into_values().collect();
        new.rows.sort_by_key(|row| std::cmp::Reverse((row.time_ns, row.calls)));
        Some(new)
    }

    /// Adds the rows of `later`, with each count under its own event.
    pub(super) fn append_rows(&mut self, later: &Self) {
        if self.events == later.events {
            return self.rows.extend_from_slice(&later.rows);
        }
        let (own, others) = (self.event_keys(), later.event_keys());
        let mut places =
            Vec::from_iter(own.iter().map(|key| others.iter().position(|it| it == key)));
        for (place, event) in later.events.iter().enumerate() {
            if !own.contains(&others[place]) {
                self.events.push(event.clone());
                places.push(Some(place));
            }
        }
        self.rows.iter_mut().for_each(|row| row.events.resize(places.len(), Count::default()));
        self.rows.extend(later.rows.iter().map(|row| {
            let counts = places.iter().map(|place| row.events.get((*place)?).cloned());
            let noise = [Some(0)].into_iter().chain(places.iter().map(|place| Some(1 + (*place)?)));
            let noise =
                noise.map(|place| place.and_then(|at| row.noise.get(at)).map_or(0, |it| *it));
            let events = counts.map(Option::unwrap_or_default).collect();
            Row { events, noise: noise.collect(), ..row.clone() }
        }));
    }
}

fn by_identity(rows: &[Row]) -> BTreeMap<impl Ord + use<'_>, Row> {
    let (splits, mut groups) = (Vec::from_iter(Split::all()), BTreeMap::<_, Vec<&Row>>::new());
    for row in rows {
        groups.entry((row.id(), row.cpu, Split::keys(&splits, row))).or_default().push(row);
    }
    groups.into_iter().filter_map(|(key, rows)| Some((key, Row::total(rows)?))).collect()
}

fn take_off(total: &mut Option<u64>, earlier: Option<u64>) {
    *total = total.map(|total| total.saturating_sub(earlier.unwrap_or(0)));
}

impl Row {
    fn take_off(&mut self, earlier: &Row) {
        let probe_ns = self.probe_ns();
        for figure in Figure::ALL {
            if let Some(sum) = figure.sum_in(self) {
                take_off(sum, figure.of(earlier));
            }
        }
        if let Some((work, before)) = self.work.as_mut().zip(earlier.work) {
            work.count = work.count.saturating_sub(before.count);
            take_off(&mut work.budget_exhausted, before.budget_exhausted);
        }
        for (noise, before) in self.noise.iter_mut().zip(&earlier.noise) {
            *noise = noise.saturating_sub(*before);
        }
        for (count, before) in self.events.iter_mut().zip(&earlier.events) {
            take_off(&mut count.value, before.value);
            take_off(&mut count.raw, before.raw);
            take_off(&mut count.running_ns, before.running_ns);
            // The estimate for the whole time holds calls that the earlier count has no value for.
            if before.state == CountState::NotCounted && earlier.calls != Some(0) {
                *count = Count::default();
            }
        }
        let moved = earlier.probe_ns() as i64 - probe_ns as i64;
        for (histogram, before, moved) in [
            (&mut self.time_histogram, &earlier.time_histogram, moved),
            (&mut self.latency, &earlier.latency, 0),
            (&mut self.event_histogram, &earlier.event_histogram, 0),
        ] {
            if let Some((histogram, before)) = histogram.as_mut().zip(before.as_ref()) {
                histogram.take_off(before, moved);
            }
        }
        if let Some(histogram) = &self.time_histogram {
            self.max_ns = self.max_ns.map(|max| max.min(histogram.max));
            self.raw_max_ns = self.max_ns.map(|max| max.saturating_add(probe_ns));
        }
        self.take_quantiles(probe_ns);
        if let Some((paused, before)) = self.paused.as_mut().zip(earlier.paused) {
            paused.calls = paused.calls.saturating_sub(before.calls);
            paused.time_ns = paused.time_ns.saturating_sub(before.time_ns);
        }
        self.paused = self.paused.filter(|paused| paused.calls > 0);
        // A kind of core is known by the events that it lacks.
        let kind = |share: &Row| {
            Vec::from_iter(share.events.iter().map(|it| it.state == CountState::NotSupported))
        };
        for before in earlier.shares() {
            if let Some(share) = self.cores.iter_mut().find(|share| kind(share) == kind(before)) {
                share.take_off(before);
            }
        }
    }
}

impl Histogram {
    /// The maximum becomes the top of the highest range that is left, if that is lower. The ranges have
    /// `moved` by about so much, as the probe's cost has changed.
    pub(crate) fn take_off(&mut self, earlier: &Self, moved: i64) {
        for before in &earlier.buckets {
            let low = before.low.saturating_add_signed(moved);
            self.buckets.sort_by_key(|bucket| bucket.low.abs_diff(low));
            let mut left = before.count;
            for bucket in &mut self.buckets {
                let taken = left.min(bucket.count);
                (bucket.count, left) = (bucket.count - taken, left - taken);
            }
        }
        self.buckets.retain(|bucket| bucket.count > 0);
        self.buckets.sort_by_key(|bucket| (bucket.low, bucket.high));
        self.sum = self.sum.saturating_sub(earlier.sum);
        if self.max <= earlier.max {
            self.max = self.max.min(self.buckets.last().map_or(0, |bucket| bucket.high));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EventInfo;

    fn counted(events: &[(&str, u64)]) -> Snapshot {
        let info = |(name, _): &(&str, u64)| EventInfo { name: (*name).into(), ..<_>::default() };
        let counts = events.iter().map(|(_, count)| Count::covering(*count, 1.0));
        let rows = vec![Row { events: counts.collect(), ..Row::default() }];
        Snapshot { events: events.iter().map(info).collect(), rows, ..Snapshot::default() }
    }

    #[test]
    fn appended_counts_stay_with_their_events() {
        let mut both = counted(&[("cycles", 1), ("cs", 2)]);
        both.append(&counted(&[("faults", 3), ("cycles", 4)]));
        let counts = |row| ["cycles", "cs", "faults"].map(|event| both.count(row, event));
        assert_eq!(counts(&both.rows[0]), [Some(1), Some(2), None]);
        assert_eq!(counts(&both.rows[1]), [Some(4), None, Some(3)]);
    }

    #[test]
    fn a_histogram_loses_the_earlier_calls_even_if_its_ranges_have_moved() {
        let histogram = |buckets: &[(u64, u64)], sum, max| {
            let bucket = |&(low, count)| crate::Bucket { low, high: low + 99, count };
            Histogram { buckets: buckets.iter().map(bucket).collect(), sum, max }
        };
        let mut later = histogram(&[(90, 7), (890, 1)], 1900, 950);
        later.take_off(&histogram(&[(100, 3), (900, 1)], 1400, 960), 0);
        assert_eq!(later, histogram(&[(90, 4)], 500, 189));
    }
}
