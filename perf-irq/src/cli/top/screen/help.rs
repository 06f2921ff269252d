//! The page that `?` shows: the warnings in full, every key, and what the columns mean.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::paint::{ACCENT, BOLD, PLAIN, left, pane, paragraph, take, take_rows};
use crate::top::stats::Stats;

const KEYS: [(&str, &str); 10] = [
    ("↑ ↓", "Move; also j k, PgUp PgDn, Home End"),
    ("Enter", "The row's callbacks, devices, histogram, victims, causes and functions"),
    ("F", "The hottest functions of all contexts"),
    ("s S r", "Sort by the next or the previous column; reverse"),
    ("/", "Filter by name, kind of context or line number; Esc clears it"),
    ("f", "Fold each device's queues into one row"),
    ("m", "Map of interrupts by CPU: ← → pick a CPU, z gives each its own cell"),
    ("t", "Totals since the start, instead of the last interval"),
    ("p", "Pause the display; measuring goes on"),
    ("q", "Quit"),
];

const COLUMNS: [(&str, &str); 5] = [
    ("IRQ", "The line; 11:1 is a shared line's second action, x8 is eight queues"),
    ("CPU%", "Share of one CPU, without the contexts that interrupted this one"),
    ("ON CPU", "Where it ran; (12) is twelve CPUs"),
    ("HISTORY", "From zero to the row's own peak, the latest at the right"),
    ("~ -", "An estimate, or within the probe's noise; not measured"),
];

pub fn draw(buffer: &mut Buffer, mut area: Rect, stats: &Stats) {
    for notice in stats.notices() {
        area = paragraph(buffer, area, &notice, Style::new().yellow());
    }
    for (title, entries) in [("Keys", &KEYS[..]), ("Columns", &COLUMNS[..])] {
        area = pane(buffer, area, title);
        for (name, meaning) in entries {
            let mut row = take_rows(&mut area, 1);
            left(buffer, take(&mut row, 8), name, BOLD.patch(ACCENT));
            left(buffer, row, meaning, PLAIN);
        }
    }
}
