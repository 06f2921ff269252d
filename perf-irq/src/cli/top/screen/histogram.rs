//! A distribution of times as upright bars over a logarithmic axis.

use perf_irq::Histogram;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::paint::{DIM, RISING, left, right, take, take_rows};
use crate::output::number;

/// Columns between the axis's labels.
const LABEL_STEP: usize = 10;

pub fn draw(buffer: &mut Buffer, mut area: Rect, histogram: &Histogram, style: Style) {
    let (Some(first), Some(last)) = (histogram.buckets.first(), histogram.buckets.last()) else {
        return;
    };
    let log = |ns: u64| (ns.max(10) as f64).ln();
    let (start, columns) = (log(first.low), usize::from(area.width));
    let scale = columns as f64 / (log(last.high.saturating_add(1)) - start).max(1.0);
    let mut heights = vec![0.0; columns];
    for bucket in &histogram.buckets {
        let from = ((log(bucket.low) - start) * scale).min(columns as f64 - 0.01);
        let to = ((log(bucket.high.saturating_add(1)) - start) * scale).max(from + 0.01);
        for (column, height) in
            heights.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
        {
            let overlap = to.min(column as f64 + 1.0) - from.max(column as f64);
            *height += bucket.count as f64 * overlap / (to - from);
        }
    }

    let bar_rows = area.height.saturating_sub(1);
    let bars = take_rows(&mut area, bar_rows);
    let peak = heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    for (floor, row) in (0..bar_rows).rev().zip(bars.rows()) {
        // Rounding up keeps a single slow call visible.
        let eighths = |height: &f64| (height / peak * f64::from(bar_rows) * 8.0).ceil() as usize;
        let glyph = |height| RISING[eighths(height).saturating_sub(usize::from(floor) * 8).min(8)];
        left(buffer, row, &heights.iter().map(glyph).collect::<String>(), style);
    }
    let time_at =
        |column: usize| number::time((start + column as f64 / scale).exp().round() as u64);
    area = right(buffer, area, &format!(" {}▕", time_at(columns)), DIM);
    for column in (0..columns).step_by(LABEL_STEP) {
        let place = take(&mut area, LABEL_STEP as u16);
        if place.width >= 7 {
            left(buffer, place, &format!("▏{}", time_at(column)), DIM);
        }
    }
}
