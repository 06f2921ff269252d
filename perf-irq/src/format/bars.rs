//! A histogram as text: a bar for each power of two.

use std::io::{self, Write};

use crate::Histogram;

use super::number;

const BAR: u128 = 50;

/// The lowest and highest value of each bin, and its count.
pub fn bins(histogram: &Histogram) -> Vec<(u64, u64, u64)> {
    // Bin n holds the values of n bits.
    let mut bins = [0u64; 65];
    for bucket in &histogram.buckets {
        let middle = bucket.low.midpoint(bucket.high).min(histogram.max);
        let bin = &mut bins[(u64::BITS - middle.leading_zeros()) as usize];
        *bin = bin.saturating_add(bucket.count);
    }
    let first = bins.iter().position(|&count| count > 0).unwrap_or(0);
    let last = bins.iter().rposition(|&count| count > 0).unwrap_or(0);
    let bin =
        |bits: usize| (((1u128 << bits) / 2) as u64, ((1u128 << bits) - 1) as u64, bins[bits]);
    (first..=last).map(bin).collect()
}

pub fn draw(
    out: &mut impl Write,
    histogram: &Histogram,
    format: fn(u64) -> String,
) -> io::Result<()> {
    let bins = bins(histogram);
    let tallest = u128::from(bins.iter().map(|(.., count)| *count).fold(1, u64::max));
    for (low, high, count) in bins {
        let bar = "#".repeat((u128::from(count) * BAR).div_ceil(tallest) as usize);
        let line = format!(
            "{:>12} - {:<10} {:>12}  {bar}",
            format(low),
            format(high),
            number::count(count)
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
