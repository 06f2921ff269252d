//! The main page: one row for each line, in as many columns as fit.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{self, ACCENT, BOLD, CURSOR, DIM, PLAIN, RISING, left, right, take, take_rows};
use crate::output::{escape, width};
use crate::top::cells;
use crate::top::columns::Column;
use crate::top::lines::{Line, View};
use crate::top::state::Position;

const NARROWEST_NAME: usize = 14;
const WIDEST_NAME: usize = 40;
const SHORTEST_HISTORY: usize = 8;
const WIDEST_EVENT: usize = 18;

pub fn draw(buffer: &mut Buffer, mut area: Rect, view: &View, position: &mut Position) {
    let columns = lay_out(view, area.width.into());
    let mut heading = take_rows(&mut area, 1);
    let cursor = position.scroll(view, area.height);

    buffer.set_style(heading, BOLD.underlined());
    for &(column, room) in &columns {
        let sorts = column == view.sort_column();
        let rises = view.choice.reverse != matches!(column, Column::Name | Column::Irq);
        let mark = if !sorts {
            ""
        } else if rises {
            "▲"
        } else {
            "▼"
        };
        let text = escape::fit(&column.heading(view.stats), room - width(mark));
        let style = if sorts { ACCENT } else { PLAIN };
        cell(buffer, &mut heading, (column, room), &format!("{mark}{text}"), style);
    }

    let history = if view.draws_time() { "CPU% HISTORY" } else { "CALLS HISTORY" };
    let fitting = [history, "HISTORY"].into_iter().find(|text| text.len() <= heading.width.into());
    left(buffer, heading, fitting.unwrap_or_default(), PLAIN);

    for ((index, line), row) in
        view.lines.iter().enumerate().skip(position.first_line).zip(area.rows())
    {
        let (mut rest, is_cursor) = (row, index == cursor);
        let tint = if is_cursor { PLAIN } else { paint::style_of(line.key.context) };
        for &(column, room) in &columns {
            let style = if column == Column::Context { tint } else { PLAIN };
            cell(buffer, &mut rest, (column, room), &cells::text(column, line, view), style);
        }
        let figures = Rect { width: (row.width - rest.width).saturating_sub(1), ..row };
        let is_idle = line.usage.load() == Default::default();
        buffer.set_style(
            figures,
            if is_cursor {
                CURSOR
            } else if is_idle {
                DIM
            } else {
                PLAIN
            },
        );
        let history = sparkline(line, view, rest.width.into());
        left(buffer, rest, &history, paint::style_of(line.key.context));
    }
}

fn cell(
    buffer: &mut Buffer,
    row: &mut Rect,
    (column, room): (Column, usize),
    text: &str,
    style: ratatui::style::Style,
) {
    let area = take(row, room as u16);
    take(row, 1);
    if column.is_text() {
        paint::name(buffer, area, text, style);
    } else {
        right(buffer, area, text, style);
    }
}

/// The columns that fit, and their widths. What is left over goes to the sparklines.
fn lay_out(view: &View, total: usize) -> Vec<(Column, usize)> {
    let widest = |text: &dyn Fn(&Line) -> usize| view.lines.iter().map(text).max().unwrap_or(0);
    let room = |column: Column| match column {
        Column::Irq => widest(&|line| line.irq_label().len()).max(4),
        Column::Name => NARROWEST_NAME,
        Column::Owner | Column::Cgroup => {
            let most = total / (2 + view.stats.by.len());
            widest(&|line| width(&cells::text(column, line, view))).min(most).max(7)
        }
        Column::Context | Column::Cpus | Column::Mean => 7,
        Column::Figure(_) => (width(&column.heading(view.stats)) + 1).max(7),
        Column::Event(_) | Column::Formula(_) => {
            (width(&column.heading(view.stats)) + 1).clamp(6, WIDEST_EVENT)
        }
    };
    // The least useful columns are dropped first. The sorted column always stays.
    let worth = |column: Column| match column {
        _ if column == view.sort_column() => usize::MAX,
        Column::Cpus => 0,
        Column::Mean => 1,
        Column::Event(0) if view.stats.formulas.outputs().is_empty() => 103,
        Column::Event(index) => 50 - index.min(40),
        Column::Formula(index @ 1..) => 100 - index.min(40),
        Column::Context => 101,
        _ if column == Column::P99 => 102,
        _ if column == Column::MAX => 104,
        _ if column == Column::CALLS || column == Column::TIME => 105,
        Column::Formula(_) | Column::Figure(_) => 103,
        Column::Irq => 104,
        Column::Owner | Column::Cgroup => 106,
        Column::Name => usize::MAX,
    };
    let mut columns: Vec<_> =
        Column::all(view.stats).into_iter().map(|it| (it, room(it))).collect();
    let used =
        |columns: &[(Column, usize)]| columns.iter().map(|(_, room)| room + 1).sum::<usize>();
    while let Some(least) = (0..columns.len()).min_by_key(|&index| worth(columns[index].0)) {
        let reserved = if worth(columns[least].0) <= 100 { SHORTEST_HISTORY } else { 0 };
        if used(&columns) + reserved <= total + 1 || worth(columns[least].0) == usize::MAX {
            break;
        }
        columns.remove(least);
    }
    let spare = total.saturating_sub(used(&columns) + SHORTEST_HISTORY);
    let name = widest(&|line| width(&escape::terminal(&line.key.name))).min(WIDEST_NAME);
    for (_, room) in columns.iter_mut().filter(|(column, _)| *column == Column::Name) {
        *room = name.clamp(*room, *room + spare);
    }
    columns
}

/// The latest interval is at the right. Each line has its own scale, from zero to its peak.
fn sparkline(line: &Line, view: &View, length: usize) -> String {
    let timed = view.draws_time();
    let rates = (0..length).map_while(|age| line.rate(age));
    let values: Vec<f32> =
        rates.map(|rate| if timed { rate.time_ns } else { rate.calls }).collect();
    let peak = values.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    // Stopping short of a full cell keeps neighbouring rows apart.
    let bars = values.iter().rev().map(|value| RISING[(value / peak * 7.0).ceil() as usize]);
    std::iter::repeat_n(' ', length - values.len()).chain(bars).collect()
}
