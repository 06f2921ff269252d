//! Explains a selector that matches nothing.

use super::rule::line_range;
use crate::namespace::{InterruptRow, Interrupts, SOFTIRQ_NAMES, has_device};
use crate::{Message, Setting, message};

const MAX_SUGGESTIONS: usize = 5;
const LIST_HINT: &str = "`perf-irq list irqs` shows what there is";

pub(super) fn explain_miss(item: &str, interrupts: &Interrupts) -> Message {
    if item.is_empty() {
        return message!("a selector is empty; {LIST_HINT}");
    }
    let named_row = interrupts.rows.iter().find(|row| row.label == item);
    if let Some(reason) = named_row.and_then(|row| row.unmeasurable.as_ref()) {
        return message!("{item:?} can't be measured: {reason}");
    }
    if SOFTIRQ_NAMES.contains(&item.to_uppercase().as_str()) && !is_near_handler(item, interrupts) {
        return message!("{item:?} is a softirq; select it with {}", Setting::Softirq.with(item));
    }
    if has_device(interrupts.root(), item) {
        return message!(
            "no interrupt matches {item:?}: that device is virtual, or its link is down; {} shows \
             what its packets or requests cost",
            Setting::SplitByDevice
        );
    }
    let Some(lines) = line_range(item.split(':').next().unwrap_or(item)) else {
        return message!(
            "no interrupt matches {item:?}; {}{LIST_HINT}",
            near_names(item, interrupts)
        );
    };
    if lines.is_empty() {
        return message!("the range {item:?} runs backwards; put the lower line first");
    }
    let mut rows: Vec<&InterruptRow> =
        interrupts.rows.iter().filter(|row| row.irq.is_some() && row.measurable()).collect();
    rows.sort_by_key(|row| row.irq.map(|irq| irq.abs_diff(*lines.start())));
    if let Some(row) = rows.first().filter(|row| row.irq == Some(*lines.start())) {
        let actions = row.actions.iter().enumerate();
        let actions: Vec<_> =
            actions.map(|(i, name)| format!("{}:{i} {name:?}", row.label)).collect();
        return message!("no action matches {item:?}; that line has {}", actions.join(", "));
    }
    let nearest =
        rows.iter().take(3).map(|row| format!("{} {:?}", row.label, row.actions.join(", ")));
    message!("no interrupt line matches {item:?}; {}{LIST_HINT}", suggest(nearest.collect()))
}

pub(super) fn explain_softirq_miss(item: &str) -> String {
    let near = did_you_mean(item, SOFTIRQ_NAMES.iter().copied());
    format!("no softirq matches {item:?}; {near}the softirqs are {}", SOFTIRQ_NAMES.join(", "))
}

fn is_near_handler(item: &str, interrupts: &Interrupts) -> bool {
    let mut names = interrupts.rows.iter().flat_map(|row| &row.actions);
    names.any(|name| name.eq_ignore_ascii_case(item))
}

fn near_names(item: &str, interrupts: &Interrupts) -> String {
    let names = interrupts.rows.iter().filter(|row| row.measurable()).flat_map(|row| {
        let label = row.irq.is_none().then_some(&row.label);
        row.actions.iter().chain(label).map(String::as_str)
    });
    let devices = interrupts.devices();
    did_you_mean(item, names.chain(devices.iter().flat_map(|it| &it.names).map(String::as_str)))
}

/// `did you mean "a", "b"? `, or nothing.
pub(super) fn did_you_mean<'a>(item: &str, names: impl Iterator<Item = &'a str>) -> String {
    const LIKELY: f64 = 0.75;
    let wanted: String =
        item.to_lowercase().chars().filter(|c| !matches!(c, '*' | '?')).take(128).collect();
    let score = |name: &str| {
        let name = name.to_lowercase();
        let contained = !wanted.is_empty() && name.contains(&wanted);
        strsim::jaro_winkler(&wanted, &name) + f64::from(contained)
    };
    let mut scored: Vec<_> =
        names.map(|name| (score(name), name)).filter(|(score, _)| *score >= LIKELY).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    // When one match is very near, the more distant ones are not suggested.
    let best = scored.first().map_or(0.0, |(score, _)| *score);
    scored.retain(|(score, _)| best - score < 0.2);
    suggest(scored.iter().take(MAX_SUGGESTIONS).map(|(_, name)| format!("{name:?}")).collect())
}

fn suggest(matches: Vec<String>) -> String {
    if matches.is_empty() {
        return String::new();
    }
    format!("did you mean {}? ", matches.join(", "))
}
