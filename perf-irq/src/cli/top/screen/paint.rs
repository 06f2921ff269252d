//! Drawing helpers. All text reaches the screen through these, escaped and clipped.

use perf_irq::Context;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::output::{escape, width};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().cyan();
pub const CURSOR: Style = Style::new().reversed();

/// A bar's top, by its height in eighths of a cell.
pub const RISING: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn style_of(context: Context) -> Style {
    match context {
        Context::Hardirq => Style::new().green(),
        Context::Vector => Style::new().cyan(),
        Context::Softirq | Context::Napi => Style::new().yellow(),
        _ => Style::new().magenta(),
    }
}

/// Writes at the left of the area's first row, and returns what is left of the area.
pub fn left(buffer: &mut Buffer, area: Rect, text: &str, style: Style) -> Rect {
    let area = area.intersection(buffer.area);
    if area.is_empty() {
        return area;
    }
    let (x, _) =
        buffer.set_stringn(area.x, area.y, escape::terminal(text), area.width.into(), style);
    Rect { x, width: area.right().saturating_sub(x), ..area }
}

/// Writes at the right of the area's first row.
pub fn right(buffer: &mut Buffer, area: Rect, text: &str, style: Style) -> Rect {
    let text = escape::fit(text, area.width.into());
    let rest = take(&mut { area }, area.width.saturating_sub(width(&text) as u16));
    left(buffer, Rect { x: rest.right(), width: area.width - rest.width, ..area }, &text, style);
    rest
}

/// Like [`left`], but a name that is too long loses its middle.
pub fn name(buffer: &mut Buffer, area: Rect, text: &str, style: Style) {
    left(buffer, area, &escape::fit(text, area.width.into()), style);
}

/// Cuts up to `columns` off the left of the area.
pub fn take(area: &mut Rect, columns: u16) -> Rect {
    let part = Rect { width: columns.min(area.width), ..*area };
    *area = Rect { x: part.right(), width: area.width - part.width, ..*area };
    part
}

/// Cuts up to `rows` off the top of the area.
pub fn take_rows(area: &mut Rect, rows: u16) -> Rect {
    let part = Rect { height: rows.min(area.height), ..*area };
    *area = Rect { y: part.bottom(), height: area.height - part.height, ..*area };
    part
}

/// Draws a titled rule, and returns the area below it.
pub fn pane(buffer: &mut Buffer, mut area: Rect, title: &str) -> Rect {
    let rule = take_rows(&mut area, 1);
    let rule = left(buffer, rule, &format!("{title} "), BOLD);
    left(buffer, rule, &"─".repeat(rule.width.into()), DIM);
    area
}

/// Writes text over as many rows as it needs, and returns the area below it.
pub fn paragraph(buffer: &mut Buffer, area: Rect, text: &str, style: Style) -> Rect {
    text.lines().fold(area, |area, line| flow(buffer, area, line.split_inclusive(' '), style))
}

/// Writes pieces of text over as many rows as they need, and never breaks one between rows.
pub fn flow<'a>(
    buffer: &mut Buffer,
    mut area: Rect,
    pieces: impl Iterator<Item = &'a str>,
    style: Style,
) -> Rect {
    let mut row = take_rows(&mut area, 1);
    for piece in pieces {
        if width(piece.trim_end()) > row.width.into() && row.width < area.width {
            row = take_rows(&mut area, 1);
        }
        row = left(buffer, row, piece, style);
    }
    area
}
