//! The order of the runs, and what their scores prove.
//!
//! Each round runs every side once, and only differences within a round count, so drift between
//! rounds cancels. The number of rounds is fixed beforehand: to stop when the interval pleases
//! would raise the false alarms.

use std::f64::consts::FRAC_PI_2;
use std::fmt;

use serde::Serialize;

/// A change that does nothing is called better once in a hundred trials, and worse as often.
pub(crate) const CONFIDENCE: f64 = 0.98;
/// With fewer rounds, equal differences may be chance between coarse scores.
const ROUNDS_WITHOUT_SPREAD: usize = 4;
/// Added to the quantile, it makes a trial of the advised length succeed four times in five.
const POWER: f64 = 0.84;

/// What a trial has shown about a change. They sort from the most welcome to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// The whole interval is on the good side of no change, and reaches beyond the margin.
    Better,
    /// The interval holds both no change and a change beyond the margin.
    Inconclusive,
    /// The interval lies within the margin.
    Same,
    /// The whole interval is on the bad side, and reaches beyond the margin.
    Worse,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The mean scores without and with a change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// As the machine was.
    pub a: f64,
    /// With the change.
    pub b: f64,
    /// B minus A, as a fraction of A; `None` if A is 0.
    pub change: Option<f64>,
    /// The lower end of the change's interval.
    pub low: Option<f64>,
    /// Its upper end.
    pub high: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Test {
    pub margin: f64,
    pub higher_is_better: bool,
    /// How many are compared with A. They share the chance of a false alarm.
    pub candidates: usize,
    /// How far the scores themselves may be off, as a fraction. No number of rounds lessens that.
    pub bias: f64,
}

impl Test {
    /// Also gives the rounds that would probably settle an inconclusive trial.
    pub fn judge(self, a: &[f64], b: &[f64]) -> (Verdict, Score, Option<u64>) {
        let differences: Vec<f64> = a.iter().zip(b).map(|(a, b)| b - a).collect();
        let (rounds, effect, size) = (a.len(), mean(&differences), mean(a).abs());
        let squares: f64 = differences.iter().map(|it| (it - effect).powi(2)).sum();
        let deviation = (squares / (rounds - 1) as f64).sqrt();
        let share = |value: f64| Some(value / size).filter(|it| it.is_finite());
        let mut score =
            Score { a: mean(a), b: mean(b), change: share(effect), low: None, high: None };
        if effect != 0.0 && deviation <= effect.abs() * 1e-9 && rounds < ROUNDS_WITHOUT_SPREAD {
            return (Verdict::Inconclusive, score, Some(ROUNDS_WITHOUT_SPREAD as u64));
        }
        let bias = self.bias * size.max(score.b.abs());
        let reach = bias + self.quantile(rounds) * deviation / (rounds as f64).sqrt();
        // Scores that are never negative can't fall by more than all.
        let floor = if a.iter().chain(b).all(|it| *it >= 0.0) { -size } else { f64::MIN };
        (score.low, score.high) = (share((effect - reach).max(floor)), share(effect + reach));
        let margin = self.margin * size;
        if effect.abs() + reach <= margin {
            (Verdict::Same, score, None)
        } else if effect.abs() > reach {
            let is_better = (effect > 0.0) == self.higher_is_better;
            (if is_better { Verdict::Better } else { Verdict::Worse }, score, None)
        } else {
            let room = Some(effect.abs().max(margin - effect.abs()) - bias).filter(|it| *it > 0.0);
            (
                Verdict::Inconclusive,
                score,
                room.and_then(|room| self.rounds_needed(rounds, deviation / room)),
            )
        }
    }

    /// The fewest even rounds whose interval fits in the room; `noise` is in units of that room.
    fn rounds_needed(self, done: usize, noise: f64) -> Option<u64> {
        /// From here on the quantile hardly falls.
        const MANY: usize = 40;
        let needed = |rounds: usize| ((self.quantile(rounds) + POWER) * noise).powi(2);
        let least = Some(needed(MANY).ceil()).filter(|rounds| *rounds < 1e9)? as usize;
        let mut counts = (least.max(done + 1).next_multiple_of(2)..).step_by(2);
        Some(counts.find(|it| *it >= MANY || needed(*it) <= *it as f64)? as u64)
    }

    /// Bonferroni's correction makes all candidates' intervals hold together.
    fn quantile(self, rounds: usize) -> f64 {
        student(1.0 - (1.0 - CONFIDENCE) / self.candidates as f64, rounds - 1)
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The bound that Student's t stays within, on either side, with this probability.
fn student(probability: f64, freedom: usize) -> f64 {
    // With t = sqrt(freedom) tan(angle), the probability is a finite series in the angle's cosine.
    let within = |angle: f64| {
        let (sine, cosine) = angle.sin_cos();
        let (mut sum, mut term) = (0.0, if freedom % 2 == 1 { cosine } else { 1.0 });
        for power in (freedom % 2..freedom - 1).step_by(2) {
            sum += term;
            term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
        }
        if freedom % 2 == 1 { (angle + sine * sum) / FRAC_PI_2 } else { sine * sum }
    };
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..24 {
        let middle = f64::midpoint(low, high);
        *(if within(middle) < probability { &mut low } else { &mut high }) = middle;
    }
    (freedom as f64).sqrt() * high.tan()
}

/// The order of the sides in each round; side 0 is the machine as it was.
///
/// The orders are the rows of random Latin squares, so each side has each place equally often, and
/// drift within rounds cancels. The rounds are shuffled, so that nothing periodic can keep step
/// with one side. The last run is side 0's, whose interrupts then take a line back to its CPU.
pub(super) fn orders(
    sides: usize,
    rounds: usize,
    random: &mut dyn FnMut() -> u64,
) -> Vec<Vec<usize>> {
    let mut shuffled = || {
        let mut numbers = Vec::from_iter(0..sides);
        numbers.sort_by_cached_key(|_| random());
        numbers
    };
    let mut orders: Vec<Vec<usize>> = Vec::new();
    while orders.len() < rounds {
        let (rows, columns, names) = (shuffled(), shuffled(), shuffled());
        let order = |row| columns.iter().map(|column| names[(row + column) % sides]).collect();
        orders.extend(rows.into_iter().map(order));
    }
    orders[..sides].sort_by_key(|order| order[sides - 1] != 0);
    orders.truncate(rounds);
    orders[1..].sort_by_cached_key(|_| random());
    orders.reverse();
    orders
}

#[cfg(test)]
mod tests;
