//! A histogram as text: a bar for each power of two.

use std::io::{self, Write};

use perf_irq::Histogram;

use super::number;

const BAR: u128 = 50;

pub fn draw(
    out: &mut impl Write,
    histogram: &Histogram,
    format: fn(u64) -> String,
) -> io::Result<()> {
    // Bin n holds the values of n bits.
    let mut bins = [0u64; 65];
    for bucket in &histogram.buckets {
        let middle = bucket.low.midpoint(bucket.high).min(histogram.max);
        let bin = &mut bins[(u64::BITS - middle.leading_zeros()) as usize];
        *bin = bin.saturating_add(bucket.count);
    }
    let first = bins.iter().position(|&count| count > 0).unwrap_or(0);
    let last = bins.iter().rposition(|&count| count > 0).unwrap_or(0);
    let tallest = u128::from(bins.into_iter().max().unwrap_or(0).max(1));
    for (bits, &count) in bins.iter().enumerate().take(last + 1).skip(first) {
        let (low, high) = (((1u128 << bits) / 2) as u64, ((1u128 << bits) - 1) as u64);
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
