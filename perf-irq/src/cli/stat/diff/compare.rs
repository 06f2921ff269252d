//! Pairs the contexts of two runs, and compares their figures.

use std::collections::BTreeMap;

use perf_irq::Context;
use serde::Serialize;

use super::super::line::{self, Figure, Line};
use super::super::report::Report;

#[derive(Serialize)]
pub struct Row {
    pub context: Context,
    pub name: Option<String>,
    /// `None` if the context did not run there.
    pub a: Option<Position>,
    pub b: Option<Position>,
    pub measures: Vec<Measure>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Position {
    pub irq: Option<u32>,
    pub action: Option<u32>,
}

#[derive(Serialize)]
pub struct Measure {
    pub name: String,
    pub a: Option<f64>,
    pub b: Option<f64>,
    pub a_spread: Option<f64>,
    pub b_spread: Option<f64>,
    /// B against A, as a share of A.
    pub change: Option<f64>,
    /// Whether the change is more than the spread explains; `None` unless both were repeated.
    pub significant: Option<bool>,
    #[serde(skip)]
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Number,
    Time,
    Metric,
}

/// One run's figure.
struct Value {
    name: String,
    kind: Kind,
    mean: Option<f64>,
    /// The figure in each repeat, where that is known.
    series: Vec<f64>,
}

/// Costliest first.
pub fn rows(a: &Report, b: &Report) -> Vec<Row> {
    let mut namesakes = BTreeMap::<_, [Vec<&Line>; 2]>::new();
    for (side, report) in [a, b].into_iter().enumerate() {
        for line in &report.lines {
            namesakes.entry((line.row.context, &line.row.name)).or_default()[side].push(line);
        }
    }
    let mut pairs: Vec<_> = namesakes.into_values().flat_map(pair).collect();
    let time = |report: &Report, line: Option<&Line>| Some(report.mean(line?.row.time_ns?));
    pairs.sort_by_key(|&(in_a, in_b)| std::cmp::Reverse(time(a, in_a).max(time(b, in_b))));
    let rows = pairs.into_iter().filter_map(|(in_a, in_b)| {
        let row = &in_a.or(in_b)?.row;
        Some(Row {
            context: row.context,
            name: row.name.clone(),
            a: in_a.map(position),
            b: in_b.map(position),
            measures: measures(values(a, in_a), values(b, in_b)),
        })
    });
    rows.collect()
}

fn position(line: &Line) -> Position {
    Position { irq: line.row.irq, action: line.row.action }
}

/// Line numbers move between boots, but handlers of one name keep their order. If the runs don't
/// have equally many, only those that stayed in place can be paired.
fn pair(mut sides: [Vec<&Line>; 2]) -> Vec<(Option<&Line>, Option<&Line>)> {
    sides.iter_mut().for_each(|lines| lines.sort_by_key(|line| (line.row.irq, line.row.action)));
    let [a, mut b] = sides;
    if a.len() == b.len() {
        return a.into_iter().map(Some).zip(b.into_iter().map(Some)).collect();
    }
    let mut pairs = Vec::new();
    for line in a {
        let at = b.iter().position(|other| position(other) == position(line));
        pairs.push((Some(line), at.map(|at| b.remove(at))));
    }
    pairs.extend(b.into_iter().map(|line| (None, Some(line))));
    pairs
}

fn values(report: &Report, line: Option<&Line>) -> Vec<Value> {
    let Some(line) = line else { return Vec::new() };
    let scaled = |name: String, kind, (mean, series): (Option<f64>, Vec<f64>), scale: f64| Value {
        name,
        kind,
        mean: mean.map(|mean| mean * scale),
        series: series.into_iter().map(|value| value * scale).collect(),
    };
    let whole = |figure| {
        (line.figure(figure).map(|sum| sum as f64 / report.runs() as f64), line.series(figure))
    };
    let per_call = |figure| {
        let runs = line.series(figure).into_iter().zip(line.series(Figure::Calls));
        let series = runs.filter(|(_, calls)| *calls > 0.0).map(|(sum, calls)| sum / calls);
        (line.per_call(figure), series.collect())
    };
    let pooled = |time: Option<u64>| {
        (time.filter(|_| line.row.calls > Some(0)).map(|ns| ns as f64), Vec::new())
    };
    let has_calls = line.row.calls.is_some();
    let mut values = match has_calls {
        true => vec![
            scaled("calls".into(), Kind::Number, whole(Figure::Calls), 1.0),
            scaled("time_ns".into(), Kind::Time, whole(Figure::Time), 1.0),
            scaled("time_ns/call".into(), Kind::Time, per_call(Figure::Time), 1.0),
            scaled("p99_ns".into(), Kind::Time, pooled(line.row.p99_ns), 1.0),
            scaled("max_ns".into(), Kind::Time, pooled(line.row.max_ns), 1.0),
        ],
        false => {
            let mean = Some(report.mean(report.snapshot.elapsed_ns) as f64);
            vec![scaled("elapsed_ns".into(), Kind::Time, (mean, report.elapsed_ns.clone()), 1.0)]
        }
    };
    for (event, key) in report.event_keys.iter().enumerate() {
        let (figure, scale) = (Figure::Event(event), report.scale(event));
        let is_clock = report.snapshot.events[event].unit.as_deref() == Some("msec");
        let (kind, scale) = if is_clock { (Kind::Time, 1.0) } else { (Kind::Number, scale) };
        values.push(match has_calls {
            true => scaled(format!("{key}/call"), kind, per_call(figure), scale),
            false => scaled(key.clone(), kind, whole(figure), scale),
        });
    }
    let metrics = report.metrics().iter().zip(report.evaluate(line));
    values.extend(
        metrics.map(|(it, value)| scaled(it.name.clone(), Kind::Metric, (value, Vec::new()), 1.0)),
    );
    values
}

fn measures(a: Vec<Value>, mut b: Vec<Value>) -> Vec<Measure> {
    let mut pairs = Vec::new();
    for value in a {
        let at = b.iter().position(|other| other.name == value.name);
        pairs.push((Some(value), at.map(|at| b.remove(at))));
    }
    pairs.extend(b.into_iter().map(|value| (None, Some(value))));
    pairs.iter().filter_map(|(a, b)| measure(a.as_ref(), b.as_ref())).collect()
}

fn measure(a: Option<&Value>, b: Option<&Value>) -> Option<Measure> {
    let either = a.or(b)?;
    let (mean_a, mean_b) = (a.and_then(|a| a.mean), b.and_then(|b| b.mean));
    let change = mean_a.zip(mean_b).and_then(|(a, b)| match a {
        _ if a == b => Some(0.0),
        0.0 => None,
        _ => Some((b - a) / a.abs()),
    });
    Some(Measure {
        name: either.name.clone(),
        a: mean_a,
        b: mean_b,
        a_spread: a.and_then(|a| line::spread(&a.series)),
        b_spread: b.and_then(|b| line::spread(&b.series)),
        change,
        significant: a.zip(b).and_then(|(a, b)| differ(&a.series, &b.series)),
        kind: either.kind,
    })
}

/// Welch's test at 95%, with the degrees of freedom of the shorter series, which is cautious.
fn differ(a: &[f64], b: &[f64]) -> Option<bool> {
    const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let error = |values: &[f64]| Some(line::spread(values)? * mean(values));
    let combined = error(a)?.hypot(error(b)?);
    let freedom = a.len().min(b.len()) - 1;
    let threshold = STUDENT.get(freedom - 1).copied().unwrap_or(1.96 + 2.6 / freedom as f64);
    Some((mean(a) - mean(b)).abs() > threshold * combined)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(irqs: &[u32]) -> Vec<Line> {
        let line = |&irq| {
            let mut row = perf_irq::Row::default();
            row.irq = Some(irq);
            Line::of(&[(0, &row)], 1, None).unwrap()
        };
        irqs.iter().map(line).collect()
    }

    fn paired(a: &[u32], b: &[u32]) -> Vec<(Option<u32>, Option<u32>)> {
        let (a, b) = (lines(a), lines(b));
        let irq = |line: Option<&Line>| line?.row.irq;
        let pairs = pair([a.iter().collect(), b.iter().collect()]);
        pairs.into_iter().map(|(a, b)| (irq(a), irq(b))).collect()
    }

    #[test]
    fn namesakes_pair_in_order_when_lines_move() {
        assert_eq!(paired(&[25, 24], &[25, 26]), [(Some(24), Some(25)), (Some(25), Some(26))]);
        assert_eq!(paired(&[24, 25], &[25]), [(Some(24), None), (Some(25), Some(25))]);
    }

    #[test]
    fn a_change_must_clear_the_spread() {
        assert_eq!(differ(&[100.0, 101.0, 99.0], &[110.0, 111.0, 109.0]), Some(true));
        assert_eq!(differ(&[100.0, 120.0, 80.0], &[110.0, 130.0, 90.0]), Some(false));
        assert_eq!(differ(&[100.0], &[110.0, 111.0]), None);
    }
}
