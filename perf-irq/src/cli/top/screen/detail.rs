//! One line in depth: its histogram, CPUs, victims, causes, parts, layers and functions.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::histogram;
use super::paint::{self, BOLD, DIM, PLAIN, left, pane, paragraph, right, take, take_rows};
use crate::output::{escape, number, width};
use crate::top::cells;
use crate::top::columns::Column;
use crate::top::detail::Breakdown;
use crate::top::lines::{Line, View};
use crate::top::stats::{Load, Ranking, Usage, rank};

pub fn draw(buffer: &mut Buffer, mut area: Rect, view: &View, line: &Line, breakdown: &Breakdown) {
    let style = paint::style_of(line.key.context);
    let title = left(buffer, take_rows(&mut area, 1), &format!("{} ", line.key.context), style);
    let title = left(buffer, title, &line.key.label(), BOLD);
    match (line.members.len(), line.key.irq) {
        (1, None) => title,
        (1, Some(_)) => left(buffer, title, &format!("  line {}", line.irq_label()), PLAIN),
        (queues, _) => left(buffer, title, &format!("  {queues} queues"), PLAIN),
    };
    area = paint::flow(buffer, area, figures(view, line).iter().map(String::as_str), PLAIN);

    if let Breakdown::Found { parts, .. } = breakdown
        && !parts.is_empty()
    {
        let rows = parts.len().saturating_add(1).min(usize::from(area.height / 3)) as u16;
        let top = pane(buffer, take_rows(&mut area, rows), "Callbacks and devices, since Enter");
        ranking(buffer, top, parts, time, style);
    }
    if let Breakdown::Found { functions, .. } = breakdown
        && !functions.layers.is_empty()
    {
        area = layers(buffer, area, &functions.layers);
    }
    let [first, second] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(2).areas(area);
    let [times, cpus, hit] = Layout::vertical([7, 4, 7].map(Constraint::Fill)).areas(first);
    let [why, hot] = Layout::vertical([7, 11].map(Constraint::Fill)).areas(second);

    let total = Usage::total(line.members.iter().map(|(_, entry)| &entry.total));
    let times = pane(buffer, times, "Time per call, since the start");
    match total.row.as_ref().and_then(|row| row.time_histogram.as_ref()) {
        Some(histogram) => histogram::draw(buffer, times, histogram, style),
        None => _ = left(buffer, times, "Not measured.", DIM),
    }
    let loads = rank(total.cpus.iter().map(|(cpu, load)| (format!("CPU {cpu}"), *load)));
    let cpus = pane(buffer, cpus, "CPUs, since the start");
    let amount = if view.stats.has_times() { time } else { count };
    ranking(buffer, cpus, &loads, amount, style);

    let hit = pane(buffer, hit, "Victims, since Enter");
    let why = pane(buffer, why, "Causes, since Enter");
    if let Breakdown::Found { victims, causes, .. } = breakdown {
        ranking(buffer, hit, victims, time, style);
        ranking(buffer, why, causes, time, style);
    }
    let hot = pane(buffer, hot, "Functions, in samples since Enter");
    functions(buffer, hot, breakdown, style);
}

/// The shares side by side, since there are few rows to spare. Returns the area below them.
fn layers(buffer: &mut Buffer, area: Rect, layers: &Ranking) -> Rect {
    let mut total = Load::default();
    layers.iter().for_each(|(_, load)| total += *load);
    let share = |load: &Load| match 100.0 * load.time_ns as f64 / total.time_ns.max(1) as f64 {
        ..0.5 => "<1".into(),
        percent => format!("{percent:.0}"),
    };
    let shares = Vec::from_iter(layers.iter().map(|(name, it)| format!("{name} {}%  ", share(it))));
    let area = pane(buffer, area, &format!("Layers, of {} samples since Enter", count(&total)));
    paint::flow(buffer, area, shares.iter().map(String::as_str), PLAIN)
}

/// The hottest functions, or why there is no breakdown.
pub fn functions(buffer: &mut Buffer, area: Rect, breakdown: &Breakdown, style: Style) {
    match breakdown {
        Breakdown::Pending => _ = left(buffer, area, "Measuring...", DIM),
        Breakdown::Failed(reason) => _ = paragraph(buffer, area, reason, DIM),
        Breakdown::Found { functions, .. } => {
            let area =
                paragraph(buffer, area, functions.caveat.as_deref().unwrap_or_default(), DIM);
            if functions.caveat.is_none() || !functions.ranking.is_empty() {
                ranking(buffer, area, &functions.ranking, count, style);
            }
        }
    }
}

fn time(load: &Load) -> String {
    number::time(load.time_ns)
}

fn count(load: &Load) -> String {
    number::count(load.calls)
}

/// Every figure of the line, including those that the table had no room for.
fn figures(view: &View, line: &Line) -> Vec<String> {
    let columns = Column::all(view.stats).into_iter();
    let columns = columns.filter(|column| !column.is_text() && *column != Column::Irq);
    let mut parts: Vec<String> = columns
        .map(|column| format!("{} {}", column.heading(view.stats), cells::text(column, line, view)))
        .collect();
    let unhandled =
        line.usage.row.as_ref().and_then(|row| row.unhandled).filter(|&count| count > 0);
    parts.extend(
        unhandled.map(|count| format!("UNHANDLED/s {}", number::compact(view.per_second(count)))),
    );
    parts.into_iter().map(|part| part + "  ").collect()
}

/// Each label with its share of the time, or of the calls where there are no times.
fn ranking(
    buffer: &mut Buffer,
    mut area: Rect,
    ranking: &Ranking,
    amount: fn(&Load) -> String,
    style: Style,
) {
    if ranking.is_empty() {
        left(buffer, area, "None yet.", DIM);
    }
    let timed = ranking.iter().any(|(_, load)| load.time_ns > 0);
    let weight = |load: &Load| if timed { load.time_ns } else { load.calls } as f64;
    let total: f64 = ranking.iter().map(|(_, load)| weight(load)).sum();
    let fits = ranking.len() <= area.height.into();
    let shown = if fits { ranking.len() } else { usize::from(area.height.saturating_sub(1)) };
    let (shown, rest) = ranking.split_at(shown);
    let rest = (!rest.is_empty()).then(|| {
        let mut sum = Load::default();
        rest.iter().for_each(|(_, load)| sum += *load);
        (format!("{} more", rest.len()), sum)
    });
    let longest =
        ranking.iter().map(|(label, _)| width(&escape::terminal(label))).max().unwrap_or(0);
    for (label, load) in shown.iter().chain(&rest) {
        let share = weight(load) / total;

        let figures = format!(" {:>6} {:>3.0}%", amount(load), share * 100.0);
        let mut row = right(buffer, take_rows(&mut area, 1), &figures, PLAIN);
        paint::name(buffer, take(&mut row, longest.clamp(8, 200) as u16), label, PLAIN);
        take(&mut row, 1);
        if row.width >= 4 {
            left(buffer, row, &"■".repeat((share * f64::from(row.width)).round() as usize), style);
        }
    }
}
