use serde::{Deserialize, Serialize};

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
    /// The value is too small to tell from the variation of the probe's own cost.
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
        let (state, value) = match coverage >= 1.0 {
            true => (CountState::Counted, raw),
            false => (CountState::Scaled, (raw as f64 / coverage).round() as u64),
        };
        let coverage = Some(coverage.min(1.0));
        Self { state, value: Some(value), raw: Some(raw), coverage, ..Self::default() }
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
        let coverage = match exact || value == 0 {
            true => left_share.min(right_share),
            false => (left as f64 * left_share + right as f64 * right_share) / value as f64,
        };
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
