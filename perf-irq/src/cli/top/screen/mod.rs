//! Draws the live view: a header, one of the pages, and the keys.

mod detail;
mod help;
mod histogram;
mod map;
mod paint;
mod table;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};

use super::lines::View;
use super::state::{Position, State};
use crate::output::{number, width};
use paint::{ACCENT, BOLD, DIM, PLAIN, left, right};

const SMALLEST: (u16, u16) = (40, 8);

pub fn draw(buffer: &mut Buffer, state: &mut State) {
    let area = buffer.area;
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        left(buffer, area, "Too small; q quits", PLAIN);
        return;
    }
    let mut position = std::mem::take(&mut state.position);
    draw_page(buffer, state, &mut position);
    state.position = position;
    if !state.colour {
        for cell in &mut buffer.content {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }
}

fn draw_page(buffer: &mut Buffer, state: &State, position: &mut Position) {
    let view = View::new(state.paused.as_ref().unwrap_or(&state.stats), &state.choice);
    let [title, kinds, notice, body, keys] =
        Layout::vertical([1, 1, 1, 0, 1].map(|rows| match rows {
            0 => Constraint::Fill(1),
            rows => Constraint::Length(rows),
        }))
        .areas(buffer.area);
    let scrolls = state.detail.is_none() && view.lines.len() >= body.height.into();
    let place = scrolls.then(|| format!(" {}/{}", position.index(&view) + 1, view.lines.len()));
    let notice = right(buffer, notice, &place.unwrap_or_default(), DIM);
    header(buffer, [title, kinds, notice], &view, state);
    footer(buffer, keys, state);

    let inspected = state.detail.as_ref().and_then(|detail| {
        Some((detail, view.lines.iter().find(|line| Some(&*line.key) == detail.key.as_ref())?))
    });
    if state.shows_help {
        help::draw(buffer, body, view.stats);
    } else if let Some((detail, line)) = inspected {
        detail::draw(buffer, body, &view, line, &detail.breakdown);
    } else if let Some(detail) = &state.detail {
        let body = paint::pane(buffer, body, "Functions of all contexts, in samples since F");
        detail::functions(buffer, body, &detail.breakdown, ACCENT);
    } else if view.lines.is_empty() {
        let why = match (view.stats.total_ns, view.stats.entries.is_empty()) {
            (0, _) => "Measuring...",
            (_, true) => "No selected context has run yet.",
            (_, false) => "Nothing matches the filter; Esc clears it.",
        };
        left(buffer, body, why, DIM);
    } else if state.shows_map {
        map::draw(buffer, body, &view, position, state.zoomed);
    } else {
        table::draw(buffer, body, &view, position);
    }
}

fn header(buffer: &mut Buffer, [title, kinds, notice]: [Rect; 3], view: &View, state: &State) {
    let title = left(buffer, title, "perf-irq  ", BOLD);
    if view.stats.total_ns == 0 {
        return;
    }
    let [first, second] = view.summary();
    left(buffer, title, &first, PLAIN);
    left(buffer, kinds, &second, PLAIN);

    let choice = view.choice;
    let modes = [
        state.paused.is_some().then(|| "PAUSED".to_owned()),
        choice.totals.then(|| format!("over {}", number::time(view.elapsed_ns))),
        choice.fold.then(|| "folded".to_owned()),
        (!choice.filter.is_empty()).then(|| format!("/{}", choice.filter)),
    ];
    let modes: String = modes.into_iter().flatten().map(|mode| format!(" [{mode}]")).collect();
    let notice = right(buffer, notice, &modes, BOLD.patch(ACCENT));
    let mut notices = view.stats.notices();
    if view.stats.inspected_until_ns > Some(view.stats.total_ns - view.elapsed_ns) {
        notices.insert(0, "These figures include the extra probes of Enter or F".into());
    }
    let Some(text) = notices.first().and_then(|first| first.lines().next()) else { return };
    let is_whole = notices == [text] && width(text) <= notice.width.into();
    let notice = right(buffer, notice, if is_whole { "" } else { " (? for more)" }, DIM);
    left(buffer, notice, text, Style::new().yellow());
}

fn footer(buffer: &mut Buffer, mut area: Rect, state: &State) {
    let pause = if state.paused.is_some() { "p resume" } else { "p pause" };
    let keys: &[&str] = if state.edits_filter {
        area = left(buffer, area, &format!("Filter: {}", state.choice.filter), BOLD);
        area = left(buffer, area, "█   ", PLAIN);
        &["Enter keep", "Esc clear"]
    } else if state.shows_help {
        &["q quit", "Esc back"]
    } else if state.detail.is_some() {
        &["q quit", "? help", "Esc back", pause]
    } else if state.shows_map {
        &["q quit", "? help", "m table", "←→ CPU", "z zoom", "s sort", "/ filter", "f fold", pause]
    } else {
        &[
            "q quit",
            "? help",
            "Enter detail",
            "m map",
            "s sort",
            "/ filter",
            "f fold",
            pause,
            "F funcs",
            "t totals",
        ]
    };
    for (key, action) in keys.iter().filter_map(|text| text.split_once(' ')) {
        if width(key) + 1 + width(action) > area.width.into() {
            break;
        }
        area = left(buffer, area, key, BOLD.patch(ACCENT));
        area = left(buffer, area, &format!(" {action}  "), PLAIN);
    }
}
