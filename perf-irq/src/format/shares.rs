//! The parts of a gap or of a wait, as text.

use std::io::{self, Write};

use crate::Share;

use super::{escape, number};

/// Which of these amounts are too small for a line each: those under 1% of their sum, after the
/// first `kept`. One alone keeps its line, which the folded one would take anyway.
pub fn small(amounts: &[u64], kept: usize) -> Vec<bool> {
    let least = amounts.iter().sum::<u64>().div_ceil(100);
    let is_small = |(place, amount): (usize, &u64)| place >= kept && *amount < least;
    let folds = amounts.iter().enumerate().filter(|it| is_small(*it)).count() > 1;
    amounts.iter().enumerate().map(|it| folds && is_small(it)).collect()
}

/// The shares that get a line each, and the label and the sum of the rest.
pub fn fold(shares: &[Share]) -> (Vec<&Share>, Option<(String, u64)>) {
    let mut small = small(&Vec::from_iter(shares.iter().map(|share| share.ns)), 0).into_iter();
    let (rest, shown): (Vec<_>, _) = shares.iter().partition(|_| small.next() == Some(true));
    let label = format!("{} smaller parts", rest.len());
    (shown, (!rest.is_empty()).then(|| (label, rest.iter().map(|share| share.ns).sum())))
}

pub fn write(out: &mut impl Write, shares: &[Share]) -> io::Result<()> {
    let total_ns = shares.iter().map(|share| share.ns).sum::<u64>().max(1);
    let line = |ns: u64, label: &str| {
        let (time, percent) = (number::time(ns), ns as f64 * 100.0 / total_ns as f64);
        format!("   {time:>8} {percent:>3.0}%  {}", escape::terminal(label))
    };
    let (shown, rest) = fold(shares);
    for share in shown {
        let priority =
            share.source.priority.map(|it| format!(", priority {it}")).unwrap_or_default();
        writeln!(out, "{}{priority}", line(share.ns, &share.source.to_string()))?;
        for function in &share.stack {
            writeln!(out, "{:20}{}", "", escape::terminal(function))?;
        }
    }
    rest.iter().try_for_each(|(label, ns)| writeln!(out, "{}", line(*ns, label)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_or_more_parts_under_a_hundredth_are_folded() {
        assert_eq!(small(&[9, 971, 10, 9, 1], 0), [true, false, false, true, true]);
        assert_eq!(small(&[9, 971, 10, 9, 1], 1), [false, false, false, true, true]);
        assert_eq!(small(&[999, 1], 0), [false, false]);
    }
}
