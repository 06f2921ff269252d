use std::ops::AddAssign;

/// 95% of a normal distribution lies within so many standard deviations.
const Z: f64 = 1.959_964;

/// What some samples add up to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weight {
    /// How many there are.
    pub samples: u64,
    /// The sum of their periods: events, or nanoseconds for a clock.
    pub period: u64,
    /// The sum of the squares of the periods, which says how uneven they are.
    squares: f64,
}

impl Weight {
    #[inline]
    pub(super) fn sample(period: u64) -> Self {
        Self { samples: 1, period, squares: period as f64 * period as f64 }
    }

    /// One observation that stands for `periods` samples.
    pub(super) fn delayed(periods: u64) -> Self {
        Self { samples: periods, ..Self::sample(periods) }
    }

    /// Its share of `total` by period, from 0 to 1.
    pub fn share_of(self, total: Self) -> f64 {
        self.period as f64 / total.period.max(1) as f64
    }

    /// How many samples of equal weight would be worth as much (Kish's effective size).
    fn effective_samples(self) -> f64 {
        ((self.period as f64).powi(2) / self.squares.max(1.0)).max(1.0)
    }

    /// Whether all samples have the same period, so that counting them gives true shares.
    pub fn is_even(self) -> bool {
        self.effective_samples() >= self.samples as f64 * (1.0 - 1e-6)
    }

    /// Half the width of the 95% interval for the difference of two periods, if samples are independent.
    pub(super) fn margin(self, other: Self) -> f64 {
        Z * (self.squares + other.squares).sqrt()
    }

    /// The same if each period is first divided by its count.
    pub(super) fn margin_for_each([a, b]: [Self; 2], [in_a, in_b]: [f64; 2]) -> f64 {
        Z * (a.squares / (in_a * in_a) + b.squares / (in_b * in_b)).sqrt()
    }

    /// Wilson's 95% interval for the share, which holds up for rare functions too.
    pub fn interval(self, total: Self) -> (f64, f64) {
        let (p, n) = (self.share_of(total), total.effective_samples());
        let centre = p + Z * Z / (2.0 * n);
        let reach = Z * (p * (1.0 - p) / n + (Z / (2.0 * n)).powi(2)).sqrt();
        let scale = 1.0 + Z * Z / n;
        (((centre - reach) / scale).clamp(0.0, p), ((centre + reach) / scale).clamp(p, p.max(1.0)))
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
        self.squares += other.squares;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weight(periods: impl IntoIterator<Item = u64>) -> Weight {
        let mut sum = Weight::default();
        periods.into_iter().for_each(|period| sum += Weight::sample(period));
        sum
    }

    #[test]
    fn the_interval_is_wilsons() {
        let (low, high) = weight([7; 10]).interval(weight([7; 100]));
        assert!((low - 0.0552).abs() < 1e-4 && (high - 0.1744).abs() < 1e-4, "{low} {high}");
    }

    #[test]
    fn a_few_heavy_samples_widen_the_interval() {
        let uneven = weight([1; 98].into_iter().chain([1000, 1000]));
        let (low, high) = weight([1000]).interval(uneven);
        assert!(!uneven.is_even() && high - low > 0.7, "{low} {high}");
    }
}
