//! What each context took in each interval, in memory that does not grow with the run.

use std::collections::BTreeMap;

use perf_irq::{CountState, Snapshot};

use crate::output::html::{Section, Series};

/// Past this, neighbouring intervals are joined.
const MAX_POINTS: usize = 600;
const MAX_SERIES: usize = 8;

#[derive(Default)]
pub struct Intervals {
    points: Vec<Point>,
    /// How often neighbours have been joined, and how many intervals the last point has.
    halvings: u32,
    in_last: u64,
    /// By the chart's unit and the series' name, its place in each point.
    places: BTreeMap<(String, String), usize>,
    /// By unit, the end and the total of the highest interval, which joining would flatten.
    peaks: BTreeMap<String, (f64, f64)>,
}

#[derive(Default)]
struct Point {
    end_ns: u64,
    elapsed_ns: u64,
    /// `None` where a row had no value.
    sums: Vec<Option<f64>>,
}

impl Point {
    fn add(&mut self, place: usize, value: Option<f64>) {
        self.sums.resize(self.sums.len().max(place + 1), Some(0.0));
        self.sums[place] = self.sums[place].zip(value).map(|(sum, more)| sum + more);
    }

    fn rate(&self, place: usize) -> Option<f64> {
        let sum = self.sums.get(place).copied().unwrap_or(Some(0.0))?;
        (self.elapsed_ns > 0).then(|| (sum * 1e13 / self.elapsed_ns as f64).round() / 1e4)
    }
}

impl Intervals {
    pub fn add(&mut self, end_ns: u64, snapshot: &Snapshot) {
        if self.points.is_empty() || self.in_last == 1 << self.halvings {
            if self.points.len() == MAX_POINTS {
                self.halve();
            }
            self.points.push(Point::default());
            self.in_last = 0;
        }
        self.in_last += 1;
        let Self { points, places, peaks, .. } = self;
        let Some(point) = points.last_mut() else { return };
        (point.end_ns, point.elapsed_ns) =
            (end_ns, point.elapsed_ns.saturating_add(snapshot.elapsed_ns));
        let mut totals = BTreeMap::<String, Option<f64>>::new();
        let mut add = |unit: &str, name: String, value: Option<f64>| {
            let total = totals.entry(unit.into()).or_insert(Some(0.0));
            *total = total.zip(value).map(|(sum, more)| sum + more);
            let next = places.len();
            point.add(*places.entry((unit.into(), name)).or_insert(next), value);
        };
        for row in &snapshot.rows {
            match (row.time_ns, row.calls) {
                (Some(time_ns), _) => {
                    add("% of a CPU", row.id().to_string(), Some(time_ns as f64 / 1e7))
                }
                (_, Some(calls)) => add("calls a second", row.id().to_string(), Some(calls as f64)),
                _ => {
                    for (event, count) in snapshot.events.iter().zip(&row.events) {
                        if count.state != CountState::NotSupported {
                            let value = count.value.map(|it| it as f64);
                            add(&format!("{} a second", event.name), event.name.clone(), value);
                        }
                    }
                }
            }
        }
        for (unit, total) in totals {
            let Some(total) = total.filter(|_| snapshot.elapsed_ns > 0) else { continue };
            let this = (end_ns as f64 / 1e9, total * 1e9 / snapshot.elapsed_ns as f64);
            let peak = peaks.entry(unit).or_insert(this);
            if this.1 > peak.1 {
                *peak = this;
            }
        }
    }

    fn halve(&mut self) {
        let mut points = std::mem::take(&mut self.points).into_iter();
        while let Some((mut first, second)) = points.next().zip(points.next()) {
            (first.end_ns, first.elapsed_ns) =
                (second.end_ns, first.elapsed_ns.saturating_add(second.elapsed_ns));
            second.sums.into_iter().enumerate().for_each(|(place, sum)| first.add(place, sum));
            self.points.push(first);
        }
        self.halvings += 1;
    }

    /// One for each unit. The series beyond the largest few are added up.
    pub fn charts(&self) -> Vec<Section> {
        let all: Vec<_> = self.places.iter().collect();
        let chart = |places: &[(&(String, String), &usize)]| {
            let series = places.iter().map(|((_, name), place)| Series {
                name: name.clone(),
                values: self.points.iter().map(|it| it.rate(**place)).collect(),
            });
            let mut series: Vec<_> = series.collect();
            let size = |it: &Series| it.values.iter().flatten().sum::<f64>();
            series.sort_by_cached_key(|it| std::cmp::Reverse((size(it) * 1e4) as u64));
            if series.len() > MAX_SERIES {
                let rest = series.split_off(MAX_SERIES - 1);
                let values =
                    (0..self.points.len()).map(|at| rest.iter().map(|it| it.values[at]).sum());
                series.push(Series {
                    name: format!("{} more", rest.len()),
                    values: values.collect(),
                });
            }
            let seconds = self.points.iter().map(|it| it.end_ns as f64 / 1e9).collect();
            let unit = places[0].0.0.clone();
            let (joined, peak) = (1 << self.halvings, self.peaks.get(&unit).copied());
            Section::Chart { seconds, series, unit, joined, peak }
        };
        all.chunk_by(|a, b| a.0.0 == b.0.0).map(chart).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_rates_in_few_points() {
        let second =
            serde_json::json!({"elapsed_ns": 1_000_000_000, "rows": [{"time_ns": 25_000_000}]});
        let (second, mut intervals) =
            (serde_json::from_value(second).unwrap(), Intervals::default());
        (1..=5001).for_each(|end| intervals.add(end * 1_000_000_000, &second));
        let Section::Chart { seconds, series, .. } = &intervals.charts()[0] else {
            panic!("no chart")
        };
        assert!(seconds.len() <= MAX_POINTS && seconds.last() == Some(&5001.0));
        assert!(series[0].values.iter().all(|rate| *rate == Some(2.5)));
    }

    #[test]
    fn the_peak_outlasts_the_joining_of_intervals() {
        let mut intervals = Intervals::default();
        for end in 1..=2000 {
            let row = serde_json::json!({"time_ns": if end == 77 { 400_000_000 } else { 1000 }});
            let second = serde_json::json!({"elapsed_ns": 1_000_000_000, "rows": [row, row]});
            intervals.add(end * 1_000_000_000, &serde_json::from_value(second).unwrap());
        }
        let Section::Chart { joined, peak, .. } = intervals.charts()[0] else { panic!("no chart") };
        assert_eq!((joined, peak), (4, Some((77.0, 80.0))));
    }
}
