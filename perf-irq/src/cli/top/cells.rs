//! The text of the table's cells, for the screen and for `--batch` alike.

use perf_irq::CountState;
use perf_irq::internal::{Combine, Unit};

use super::columns::Column;
use super::lines::{Line, View};
use crate::output::{escape, number};

/// The text is safe for a terminal.
pub fn text(column: Column, line: &Line, view: &View) -> String {
    let (value, row) = (view.value(column, line), line.usage.row.as_ref());
    // `~` marks an estimate, or a figure that is lost in the probe's own variation.
    let show = |is_unsure: bool, format: &dyn Fn(f64) -> String| {
        let mark = if is_unsure { "~" } else { "" };
        number::or_missing(value, |value| format!("{mark}{}", format(value)))
    };
    match column {
        Column::Context => line.key.context.to_string(),
        Column::Irq => line.irq_label(),
        Column::Name => escape::terminal(&line.key.name).into_owned(),
        Column::Owner => escape::terminal(&line.key.owner_label()).into_owned(),
        Column::Cgroup => {
            number::or_missing(line.key.cgroup.as_ref(), |path| escape::terminal(path).into_owned())
        }
        Column::Figure(figure) => show(false, &|value| match (figure.combine, figure.unit) {
            (Combine::Sum, Unit::Nanoseconds) => number::percent(view.share(value as u64)),
            (Combine::Sum, _) => number::compact(view.per_second(value as u64)),
            (_, Unit::Nanoseconds) => number::time(value as u64),
            _ => number::compact(value),
        }),
        Column::Mean => {
            show(row.is_some_and(|row| row.within_noise), &|ns| number::time(ns.round() as u64))
        }
        Column::Event(index) => {
            let count = row.and_then(|row| row.events.get(index));
            let is_unsure =
                count.is_some_and(|it| it.within_noise || it.state == CountState::Scaled);
            let scale = view.stats.last.events[index].scale.unwrap_or(1.0);
            show(is_unsure, &|count| number::compact(count * scale))
        }
        Column::Formula(_) => show(false, &number::compact),
        Column::Cpus => cpus(line),
    }
}

/// `3`, `0-7`, or where the list is long, how many there are.
fn cpus(line: &Line) -> String {
    let cpus: Vec<u32> = line.usage.cpus.keys().copied().collect();
    match number::cpu_list(&cpus) {
        list if list.is_empty() => number::MISSING.into(),
        list if list.len() > 7 => format!("({})", cpus.len()),
        list => list,
    }
}
