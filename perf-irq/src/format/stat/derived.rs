//! The figure that perf prints after `#`: a ratio to another event, or a rate.

use crate::runs::{Line, Report};

pub struct Derived {
    pub value: f64,
    pub decimals: usize,
    pub is_percent: bool,
    /// In perf's words, since scripts match on them.
    pub unit: &'static str,
}

/// An event, what it is divided by, and the result's name. A name that starts with `of` is that
/// of a percentage.
const RATIOS: [(&str, &str, &str); 12] = [
    ("instructions", "cycles", "insn per cycle"),
    ("branch-misses", "branches", "of all branches"),
    ("cache-misses", "cache-references", "of all cache refs"),
    ("L1-dcache-load-misses", "L1-dcache-loads", "of all L1-dcache accesses"),
    ("L1-icache-load-misses", "L1-icache-loads", "of all L1-icache accesses"),
    ("LLC-load-misses", "LLC-loads", "of all LL-cache accesses"),
    ("dTLB-load-misses", "dTLB-loads", "of all dTLB cache accesses"),
    ("iTLB-load-misses", "iTLB-loads", "of all iTLB cache accesses"),
    ("branch-load-misses", "branch-loads", "of all branch loads"),
    ("LLC-store-misses", "LLC-stores", "of all LL-cache stores"),
    ("stalled-cycles-frontend", "cycles", "frontend cycles idle"),
    ("stalled-cycles-backend", "cycles", "backend cycles idle"),
];

/// An event's usual name, and its modifiers. Only events with equal modifiers are compared.
fn kind(name: &str) -> (&str, &str) {
    let (base, modifiers) = name.split_once(':').unwrap_or((name, ""));
    let base = match base {
        "cpu-cycles" => "cycles",
        "branch-instructions" => "branches",
        "idle-cycles-frontend" => "stalled-cycles-frontend",
        "idle-cycles-backend" => "stalled-cycles-backend",
        "cpu-clock" => "task-clock",
        other => other,
    };
    (base, modifiers)
}

/// The event that this one is a ratio to, and the ratio's name.
pub fn divisor(report: &Report, event: usize) -> Option<(usize, &'static str)> {
    let events = &report.snapshot().events;
    let (base, modifiers) = kind(&events[event].name);
    let (_, wanted, unit) = RATIOS.iter().find(|(name, ..)| *name == base)?;
    let candidates = (0..events.len()).filter(|&i| kind(&events[i].name) == (wanted, modifiers));
    // The nearest is likeliest to be in the same group.
    Some((candidates.min_by_key(|index| index.abs_diff(event))?, unit))
}

pub fn ratio(report: &Report, line: &Line, event: usize) -> Option<Derived> {
    let (divisor, unit) = divisor(report, event)?;
    let is_percent = unit != "insn per cycle";
    let line = line.where_counted(&[event, divisor]);
    let value = divide(report.quantity(&line, event)?, report.quantity(&line, divisor)?)?;
    Some(Derived {
        value: if is_percent { value * 100.0 } else { value },
        decimals: 2,
        is_percent,
        unit,
    })
}

pub fn ratio_or_rate(report: &Report, line: &Line, event: usize) -> Option<Derived> {
    if divisor(report, event).is_some() {
        return ratio(report, line, event);
    }
    let events = &report.snapshot().events;
    let count_in = |line: &Line, event: usize| Some(line.row().events.get(event)?.value? as f64);
    let per_clock_ns = || {
        let clock = events.iter().position(|event| kind(&event.name).0 == "task-clock")?;
        let line = line.where_counted(&[event, clock]);
        divide(count_in(&line, event)?, count_in(&line, clock)?)
    };
    let (value, unit) = match kind(&events[event].name).0 {
        "task-clock" => {
            (divide(count_in(line, event)?, report.snapshot().elapsed_ns as f64)?, "CPUs utilized")
        }
        "cycles" => (per_clock_ns()?, "GHz"),
        _ if events[event].unit.is_some() => return None,
        _ => match per_clock_ns()? * 1e9 {
            rate @ ..1e3 => (rate, "/sec"),
            rate @ ..1e6 => (rate / 1e3, "K/sec"),
            rate @ ..1e9 => (rate / 1e6, "M/sec"),
            rate => (rate / 1e9, "G/sec"),
        },
    };
    Some(Derived { value, decimals: 3, is_percent: false, unit })
}

fn divide(dividend: f64, divisor: f64) -> Option<f64> {
    (divisor != 0.0).then(|| dividend / divisor)
}
