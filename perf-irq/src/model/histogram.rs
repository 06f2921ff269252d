use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The calls whose value fell in one range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bucket {
    /// The least value of the range.
    pub low: u64,
    /// The greatest value of the range.
    pub high: u64,
    /// How many calls fell in it.
    pub count: u64,
}

/// A distribution of per-call values, in ranges at most an eighth as wide as their raw values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Histogram {
    /// The ranges that hold a call, from low to high.
    pub buckets: Vec<Bucket>,
    /// The sum of all values.
    pub sum: u64,
    /// The greatest value.
    pub max: u64,
}

impl Histogram {
    /// The number of values.
    pub fn count(&self) -> u64 {
        self.buckets.iter().fold(0, |total, bucket| total.saturating_add(bucket.count))
    }

    /// The value that a share `q` (0 to 1) of the calls did not exceed, to within its range.
    pub fn quantile(&self, q: f64) -> Option<u64> {
        let count = self.count();
        let rank = ((q * count as f64).ceil() as u64).max(1);
        if rank >= count {
            return (count > 0).then_some(self.max);
        }
        if let [only] = self.buckets[..] {
            // For calls of one length the mean is exact, where the middle of the range is not.
            return Some((self.sum / count).min(only.high).max(only.low).min(self.max));
        }
        let mut seen = 0u64;
        let bucket = self.buckets.iter().find(|bucket| {
            seen = seen.saturating_add(bucket.count);
            seen >= rank
        })?;
        Some(bucket.low.midpoint(bucket.high).min(self.max))
    }

    /// From the counts of the programs' buckets.
    pub(crate) fn from_counts(counts: impl IntoIterator<Item = u64>, sum: u64, max: u64) -> Self {
        let bucket = |(index, count)| {
            let (low, high) = perf_ebpf::histogram::range(index);
            Bucket { low, high: if high == u64::MAX { max } else { high }, count }
        };
        let buckets = counts.into_iter().enumerate().filter(|(_, count)| *count != 0).map(bucket);
        Self { buckets: buckets.collect(), sum, max }
    }

    /// One value, in the programs' bucket for it.
    pub(crate) fn of(value: u64) -> Self {
        let before = std::iter::repeat_n(0, perf_ebpf::histogram::bucket(value));
        Self::from_counts(before.chain([1]), value, value)
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        let mut counts = BTreeMap::<(u64, u64), u64>::new();
        for bucket in self.buckets.iter().chain(&other.buckets) {
            let count = counts.entry((bucket.low, bucket.high)).or_default();
            *count = count.saturating_add(bucket.count);
        }
        Self {
            buckets: counts
                .into_iter()
                .map(|((low, high), count)| Bucket { low, high, count })
                .collect(),
            sum: self.sum.saturating_add(other.sum),
            max: self.max.max(other.max),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_lie_in_the_range_of_their_rank() {
        let bucket = |low, high, count| Bucket { low, high, count };
        let steady =
            Histogram { buckets: vec![bucket(18_432, 20_479, 1000)], sum: 20_060_000, max: 20_100 };
        assert_eq!(
            [0.5, 0.99, 1.0].map(|q| steady.quantile(q)),
            [20_060, 20_060, 20_100].map(Some)
        );
        let slow =
            Histogram { buckets: vec![bucket(65_536, 73_727, 20)], sum: 1_400_000, max: 70_000 };
        assert_eq!([0.5, 0.99].map(|q| steady.plus(&slow).quantile(q)), [19_455, 69_631].map(Some));
        assert_eq!(Histogram::default().quantile(0.5), None);
    }
}
