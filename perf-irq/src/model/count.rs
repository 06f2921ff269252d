use serde::{Deserialize, Serialize};

use super::Row;

/// Other contexts stand in for those that a counter missed only up to this share of the time.
const MOST_MISSED: f64 = 0.1;

/// How far a [`Count`] can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CountState {
    /// The counter ran whenever the context did.
    Counted,
    /// The counter ran for part of the time, and the value is an estimate of the whole.
    Scaled,
    /// The counter never ran while the context did.
    #[default]
    NotCounted,
    /// This machine has no such event.
    NotSupported,
}

/// One event's sum in one row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Count {
    /// Whether the value is exact, an estimate, or missing.
    pub state: CountState,
    /// The count, scaled and without the probe's cost; before [`EventInfo::scale`](crate::EventInfo::scale).
    pub value: Option<u64>,
    /// The count as read.
    pub raw: Option<u64>,
    /// The share of the context's time for which the counter ran, from 0 to 1.
    pub coverage: Option<f64>,
    /// For how long the counter ran, where that is known.
    pub running_ns: Option<u64>,
    /// The value is too small to tell from the error of the probe's cost.
    pub within_noise: bool,
}

impl Count {
    /// A count that has no value, for the given reason.
    pub(crate) fn missing(state: CountState) -> Self {
        Self { state, ..Self::default() }
    }

    /// Scales `raw` up from the share of the time that the counter ran.
    pub(crate) fn covering(raw: u64, coverage: f64) -> Self {
        if coverage.is_nan() || coverage <= 0.0 {
            return Self { coverage: Some(0.0), ..Self::default() };
        }
        let coverage = coverage.min(1.0);
        let is_scaled = coverage < 1.0;
        let state = if is_scaled { CountState::Scaled } else { CountState::Counted };
        let value = if is_scaled { (raw as f64 / coverage).round() as u64 } else { raw };
        let coverage = Some(coverage);
        Self { state, value: Some(value), raw: Some(raw), coverage, ..Self::default() }
    }

    /// Whether the counter was there, and was off the PMU whenever the context ran.
    pub(crate) fn missed_its_turn(&self) -> bool {
        self.state == CountState::NotCounted && self.coverage == Some(0.0)
    }

    /// The sum of an event over rows of which some [missed their turn](Self::missed_its_turn). It
    /// is scaled up for their time, as each row is for its own time off the PMU.
    pub(crate) fn estimate(rows: &[&Row], event: usize) -> Option<Self> {
        let mut known = Self::missing(CountState::NotSupported);
        let (mut known_ns, mut missed_ns) = (0.0, 0.0);
        for row in rows {
            let (count, time_ns) = (row.events.get(event)?, row.raw_time_ns? as f64);
            if count.missed_its_turn() {
                missed_ns += time_ns;
            } else if count.state != CountState::NotSupported {
                known = known.plus(count);
                known_ns += time_ns;
            }
        }
        if known.state == CountState::NotCounted {
            return None;
        }
        if known_ns == 0.0 {
            return Some(Self::covering(0, 0.0));
        }
        let share = known_ns / (known_ns + missed_ns);
        let is_one_context = rows.iter().all(|row| row.id() == rows[0].id());
        if !is_one_context && share < 1.0 - MOST_MISSED {
            return None;
        }
        Some(Self {
            state: CountState::Scaled,
            value: Some((known.value? as f64 / share).round() as u64),
            coverage: Some(known.coverage.unwrap_or(1.0) * share),
            ..known
        })
    }

    /// The sum of two counts. A part that was not counted leaves the sum unknown, but a CPU on
    /// which the event does not exist adds nothing.
    pub(crate) fn plus(&self, other: &Self) -> Self {
        let (left, right) = match (self.value, other.value) {
            (Some(left), Some(right)) => (left, right),
            _ if other.state == CountState::NotSupported => return self.clone(),
            _ if self.state == CountState::NotSupported => return other.clone(),
            _ => return Self::missing(CountState::NotCounted),
        };
        let value = left.saturating_add(right);
        let (left_share, right_share) =
            (self.coverage.unwrap_or(1.0), other.coverage.unwrap_or(1.0));
        let exact = self.state == CountState::Counted && other.state == CountState::Counted;
        let weighted = (left as f64 * left_share + right as f64 * right_share) / value as f64;
        let coverage = if exact || value == 0 { left_share.min(right_share) } else { weighted };
        Self {
            state: if exact { CountState::Counted } else { CountState::Scaled },
            value: Some(value),
            raw: super::row::sum(self.raw, other.raw),
            coverage: Some(coverage),
            running_ns: super::row::sum(self.running_ns, other.running_ns),
            within_noise: super::row::all_noise([
                (self.within_noise, left == 0),
                (other.within_noise, right == 0),
            ]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(name: &str, time_ns: u64, raw: u64, coverage: f64) -> Row {
        let events = vec![Count::covering(raw, coverage)];
        Row { name: Some(name.into()), raw_time_ns: Some(time_ns), events, ..Row::default() }
    }

    fn total(rows: &[Row]) -> (CountState, Option<u64>) {
        let count = Row::total(rows).unwrap().events.remove(0);
        (count.state, count.value)
    }

    #[test]
    fn a_rare_context_that_a_counter_missed_leaves_the_total_an_estimate() {
        let busy = row("busy", 990, 495, 0.5);
        assert_eq!(
            total(&[row("rare", 10, 0, 0.0), busy.clone()]),
            (CountState::Scaled, Some(1000))
        );
        assert_eq!(
            total(&[row("large", 500, 0, 0.0), busy.clone()]),
            (CountState::NotCounted, None)
        );
        let crowded_out = Row { events: vec![Count::default()], ..row("rare", 10, 0, 0.0) };
        assert_eq!(total(&[crowded_out, busy]), (CountState::NotCounted, None));
    }

    #[test]
    fn intervals_that_a_counter_missed_do_not_void_the_later_ones() {
        let missed = Row::total(&[row("a", 10, 0, 0.0), row("a", 10, 0, 0.0)]).unwrap();
        assert_eq!(missed.events[0].value, None);
        assert_eq!(total(&[missed, row("a", 10, 7, 1.0)]), (CountState::Scaled, Some(21)));
    }
}
