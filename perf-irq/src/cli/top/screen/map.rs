//! The heat map of lines by CPU.
//!
//! Where the CPUs outnumber the columns, a cell stands for several and shows the hottest of them:
//! an average would hide the one saturated CPU that the user is looking for.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::paint::{self, BOLD, CURSOR, DIM, PLAIN, left, right, take, take_rows};
use crate::output::{escape, number};
use crate::top::lines::View;
use crate::top::state::Position;
use crate::top::stats::Load;

/// From the hottest down. The glyphs differ, so the map needs no colour.
const SHADES: [(&str, Style); 5] = [
    ("█", Style::new().red()),
    ("▓", Style::new().yellow()),
    ("▒", Style::new().green()),
    ("░", Style::new().cyan()),
    ("·", PLAIN),
];

/// A cell this wide has room for its figure.
const FIGURE_WIDTH: usize = 10;

struct Grid<'a> {
    view: &'a View<'a>,
    /// The CPUs of each cell on the screen.
    cells: Vec<&'a [u32]>,
    cell_width: usize,
    /// The least value of each shade but the last.
    thresholds: Vec<f64>,
}

pub fn draw(
    buffer: &mut Buffer,
    mut area: Rect,
    view: &View,
    position: &mut Position,
    zoomed: bool,
) {
    let label_width = (area.width / 5).clamp(15, 32) + 1;
    let room = usize::from(area.width - label_width);
    let cpus = &view.stats.last.cpus;
    let per_cell = if zoomed { 1 } else { cpus.len().div_ceil(room).max(1) };
    position.cpus_per_cell = per_cell;
    let selected = &view.lines[position.index(view)];
    if let Some((cpu, _)) =
        hottest(view, cpus, &selected.usage.cpus).filter(|_| !position.cpu_is_chosen)
    {
        position.cpu = cpus.iter().position(|&it| it == cpu).unwrap_or(0);
    }
    position.cpu = position.cpu.min(cpus.len().saturating_sub(1));
    let (cursor_cell, cell_count) = (position.cpu / per_cell, cpus.len().div_ceil(per_cell));
    if !(position.first_cell..position.first_cell + room).contains(&cursor_cell) {
        position.first_cell = cursor_cell.saturating_sub(room / 2) / 8 * 8;
    }
    position.first_cell = position.first_cell.min(cell_count.saturating_sub(room));

    let totals = view.cpus();
    let peak = totals.values().map(|load| value(view, load)).fold(0.0, f64::max);
    let grid = Grid {
        view,
        cells: cpus.chunks(per_cell).skip(position.first_cell).take(room).collect(),
        cell_width: (room / cell_count.max(1)).clamp(1, FIGURE_WIDTH),
        thresholds: thresholds(peak),
    };
    let cursor_cell = cursor_cell - position.first_cell;

    let mut ruler = take_rows(&mut area, 1);
    left(buffer, take(&mut ruler, label_width), "CPU", BOLD);
    grid.ruler(buffer, ruler);
    // The cursor is a mark on each axis: reversing a cell would misstate its shade.
    take(&mut ruler, (cursor_cell * grid.cell_width) as u16);
    buffer.set_style(take(&mut ruler, (grid.cell_width as u16 - 1).max(1)), CURSOR);
    let mut all = take_rows(&mut area, 1);
    left(buffer, take(&mut all, label_width), "all", BOLD);
    grid.row(buffer, all, &totals);

    let body_rows = area.height.saturating_sub(2);
    let body = take_rows(&mut area, body_rows);
    let cursor = position.scroll(view, body.height);
    for ((index, line), mut row) in
        view.lines.iter().enumerate().skip(position.first_line).zip(body.rows())
    {
        let style = if index == cursor { CURSOR } else { paint::style_of(line.key.context) };
        paint::name(buffer, take(&mut row, label_width - 1), &line.key.label(), style);
        take(&mut row, 1);
        grid.row(buffer, row, &line.usage.cpus);
    }
    if let Some(cpus) = grid.cells.get(cursor_cell) {
        left(buffer, take_rows(&mut area, 1), &grid.describe(cursor, cpus), BOLD);
    }
    grid.legend(buffer, area, per_cell);
}

fn value(view: &View, load: &Load) -> f64 {
    if view.draws_time() { view.share(load.time_ns) * 100.0 } else { view.per_second(load.calls) }
}

fn hottest(view: &View, cpus: &[u32], loads: &BTreeMap<u32, Load>) -> Option<(u32, Load)> {
    let ran = cpus.iter().filter_map(|cpu| Some((*cpu, *loads.get(cpu)?)));
    ran.max_by(|a, b| value(view, &a.1).total_cmp(&value(view, &b.1)))
}

/// The four highest of …, 0.3, 1, 3, 10, 30, … that the hottest value reaches.
fn thresholds(hottest: f64) -> Vec<f64> {
    let ladder = (-2..12).flat_map(|power| [1.0, 3.0].map(|digit| digit * 10f64.powi(power)));
    let reached = ladder.clone().take_while(|&step| step <= hottest).count();
    let ladder: Vec<f64> = ladder.take(reached.max(SHADES.len() - 1)).collect();
    ladder.into_iter().rev().take(SHADES.len() - 1).collect()
}

impl Grid<'_> {
    fn ruler(&self, buffer: &mut Buffer, mut area: Rect) {
        let widest = self.view.stats.last.cpus.last().map_or(1, |cpu| cpu.to_string().len());
        let step = (widest + 1).div_ceil(self.cell_width).next_power_of_two();
        let step = if self.cell_width == 1 { step.max(8) } else { step };
        for cpus in self.cells.iter().step_by(step) {
            let (place, label) =
                (take(&mut area, (step * self.cell_width) as u16), cpus[0].to_string());
            if label.len() <= place.width.into() {
                left(buffer, place, &label, BOLD);
            }
        }
    }

    fn row(&self, buffer: &mut Buffer, mut area: Rect, loads: &BTreeMap<u32, Load>) {
        for cpus in &self.cells {
            let mut cell = take(&mut area, self.cell_width as u16);
            cell.width -= u16::from(cell.width > 2);

            let Some((_, load)) = hottest(self.view, cpus, loads) else { continue };
            let value = value(self.view, &load);
            let (glyph, shade) =
                SHADES[self.thresholds.iter().filter(|&&least| value < least).count()];
            if self.cell_width == FIGURE_WIDTH {
                let figure = if self.view.draws_time() {
                    number::percent(value / 100.0)
                } else {
                    number::compact(value)
                };
                let rest = left(buffer, cell, &glyph.repeat(2), shade);
                right(buffer, rest, &figure, PLAIN);
            } else {
                left(buffer, cell, &glyph.repeat(cell.width.into()), shade);
            }
        }
    }

    /// The figures of the cell under the cursor.
    fn describe(&self, index: usize, cpus: &[u32]) -> String {
        let (view, line) = (self.view, &self.view.lines[index]);
        let name = format!("{} {}", line.key.context, escape::fit(&line.key.label(), 30));
        let Some((cpu, load)) = hottest(self.view, cpus, &line.usage.cpus) else {
            return format!("{name} on CPU {}: no calls", number::cpu_list(cpus));
        };
        let mut text = format!(
            "{name} on CPU {cpu}: {} calls/s",
            number::compact(view.per_second(load.calls))
        );
        if view.stats.has_times() {
            text += &format!(", {}", number::percent(view.share(load.time_ns)));
        }
        text
    }

    fn legend(&self, buffer: &mut Buffer, mut area: Rect, per_cell: usize) {
        let unit = if self.view.draws_time() { "%" } else { "/s" };
        let steps = self.thresholds.iter().map(|&least| {
            let text =
                number::compact(least).replace(".00", "").replace(".0k", "k").replace(".0M", "M");
            let text =
                if least < 1.0 { text.trim_end_matches('0') } else { text.trim_end_matches(".0") };
            format!("≥{text}{unit}")
        });
        for ((glyph, shade), step) in SHADES.iter().zip(steps.chain(["less".to_owned()])) {
            area = left(buffer, area, glyph, *shade);
            area = left(buffer, area, &format!(" {step}  "), PLAIN);
        }
        if per_cell > 1 {
            left(buffer, area, &format!("cell: hottest of {per_cell} CPUs"), DIM);
        }
    }
}
