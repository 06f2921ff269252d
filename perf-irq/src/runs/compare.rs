//! Pairs the contexts of two runs, and compares their figures.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use super::line::standard_error;
use super::served;
use super::{Aggregation, Line, Measure, Report, Run, Setup};
use crate::{
    Combine, ContextId, Error, Figure, Part, Provenance, Significance, Split, Unit, Warning,
    WarningKind,
};

/// With fewer calls than this, repeats agree or differ by mere chance.
const FEWEST_CALLS: u64 = 10;

/// Two contexts' rests are alike if they differ by at most this share of the time for each packet.
const ALIKE_RESTS: f64 = 0.2;

/// Run B against run A. CPUs and victims differ from run to run, so each context is compared as
/// a whole, and then by its [parts](ComparedContext::parts).
///
/// ```
/// use perf_irq::runs::{Comparison, Run};
/// # fn snapshot(time_ns: u64) -> perf_irq::Snapshot {
/// #     let (mut snapshot, mut row) = (perf_irq::Snapshot::default(), perf_irq::Row::default());
/// #     (row.calls, row.time_ns) = (Some(10), Some(time_ns));
/// #     snapshot.rows.push(row);
/// #     snapshot
/// # }
///
/// let before = Run::new([snapshot(990), snapshot(1000), snapshot(1010)]);
/// let after = Run::new([snapshot(1490), snapshot(1500), snapshot(1510)]);
/// let comparison = Comparison::new(&before, &after)?;
/// let time = comparison.contexts()[0].change("time_ns/call").unwrap();
/// assert_eq!((time.relative(), time.is_significant()), (Some(0.5), Some(true)));
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Comparison {
    contexts: Vec<ComparedContext>,
    total: Vec<Change>,
    started_at: [Option<SystemTime>; 2],
    warnings: Vec<Warning>,
    runs: [usize; 2],
    elapsed_ns: [u64; 2],
    /// The file that each run was loaded from.
    pub(crate) files: [Option<String>; 2],
    pub(crate) origins: [Provenance; 2],
    /// The [`Run::warnings`] of both.
    pub(crate) damage: Vec<String>,
}

/// One context in both runs of a [`Comparison`].
#[derive(Clone, Debug)]
pub struct ComparedContext {
    id: ContextId,
    ids: [Option<ContextId>; 2],
    part: Option<Part>,
    changes: Vec<Change>,
    parts: Vec<ComparedContext>,
}

/// One value in both runs of a [`Comparison`].
#[derive(Clone, Debug)]
pub struct Change {
    name: String,
    unit: Option<Unit>,
    means: [Option<f64>; 2],
    /// The value in each repeat, where that is known.
    series: [Vec<f64>; 2],
    /// How far the probe can have put the two means off, together. Repeats don't lessen it.
    noise: f64,
    /// It grows with the CPUs, the tasks and the time that a run covers.
    is_sum: bool,
    is_testable: bool,
}

impl Comparison {
    /// Compares the figures, the events and the runs' own formulas.
    pub fn new(a: &Run, b: &Run) -> Result<Self, Error> {
        let setups = |by: &[Split]| {
            let aggregation = Aggregation::Global;
            [a, b].map(|run| Setup { aggregation, by: by.to_vec(), ..run.setup.clone() })
        };
        let whole = setups(&[]);
        let reports = [report(a, &whole[0])?, report(b, &whole[1])?];
        let mut contexts = contexts(&reports[0], &reports[1]);
        let [by, other] = [a, b].map(|run| {
            Split::all()
                .filter(|it| it.makes_parts() && run.setup.by.contains(it))
                .collect::<Vec<_>>()
        });
        if !by.is_empty() && by == other {
            let divided = setups(&by);
            let reports = [report(a, &divided[0])?, report(b, &divided[1])?];
            contexts.iter_mut().for_each(|context| context.parts = parts(context, &reports));
        }
        let mismatch = super::mismatch::between([a, b], &reports);
        if mismatch.in_sums {
            contexts.iter_mut().for_each(|it| it.leave_untested(|change| change.is_sum));
        }
        let mut warnings = mismatch.warnings;
        for context in &mut contexts {
            if mismatch.in_work {
                context.leave_untested(Change::is_of_work);
            } else if context.has_moved_cost() {
                let devices = context.parts.iter_mut().filter(|it| it.change("packets").is_some());
                devices.for_each(|device| device.leave_untested(Change::is_a_cost));
                warnings.push(moved_cost(&context.id));
            }
        }
        for ((run, letter), report) in [(a, "A"), (b, "B")].into_iter().zip(&reports) {
            for mut warning in report.snapshot().caveats() {
                warning.message = format!("{}: {warning}", run.file.as_deref().unwrap_or(letter));
                warnings.push(warning);
            }
        }
        let corrected = reports.each_ref().map(|it| Some(it.snapshot().probe.as_ref()?.corrected));
        if matches!(corrected, [Some(a), Some(b)] if a != b) {
            let message = "only one of the runs has the probe's cost taken off";
            warnings.push(Warning::new(WarningKind::ProbeCostDiffers, message));
        }
        let [in_a, in_b] =
            reports.each_ref().map(|it| values(it, Line::sum(&it.interrupts()).as_ref()));
        let mut total = changes(in_a, in_b);
        for change in &mut total {
            change.is_testable &= !(mismatch.in_contexts || (mismatch.in_sums && change.is_sum));
            change.is_testable &= !(mismatch.in_work && change.is_of_work());
        }
        Ok(Self {
            contexts,
            total,
            files: [a, b].map(|run| run.file.clone()),
            origins: [a, b].map(|run| run.setup.origin.clone()),
            damage: a.warnings().iter().chain(b.warnings()).map(ToString::to_string).collect(),
            started_at: reports.each_ref().map(|it| it.snapshot().started_at),
            warnings,
            runs: reports.each_ref().map(Report::runs),
            elapsed_ns: reports.each_ref().map(|it| it.mean(it.snapshot().elapsed_ns)),
        })
    }

    /// The contexts of either run, costliest first.
    pub fn contexts(&self) -> &[ComparedContext] {
        &self.contexts
    }

    /// The figures of all interrupt contexts together. Where a run was split by device,
    /// `time_ns/request` and `time_ns/packet` are those of [`Line::serving`].
    pub fn total(&self) -> &[Change] {
        &self.total
    }

    /// When A and B began.
    pub fn started_at(&self) -> [Option<SystemTime>; 2] {
        self.started_at
    }

    /// How the runs differ in what they cover, and then the caveats of each.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// How many repeats A and B have.
    pub fn runs(&self) -> [usize; 2] {
        self.runs
    }

    /// The mean length of a repeat in A and in B.
    pub fn elapsed_ns(&self) -> [u64; 2] {
        self.elapsed_ns
    }
}

impl ComparedContext {
    fn leave_untested(&mut self, is_unlike: fn(&Change) -> bool) {
        self.changes.iter_mut().for_each(|change| change.is_testable &= !is_unlike(change));
        self.parts.iter_mut().for_each(|part| part.leave_untested(is_unlike));
    }

    /// Whether the time that no network device could be given differs much, for each packet. It
    /// holds RPS's hand-off, so the devices' rows then have different shares of their cost.
    fn has_moved_cost(&self) -> bool {
        let mean = |of: &Self, name, side: usize| of.change(name)?.means[side];
        let is_rest = |it: &&Self| it.part == Some(Part::default());
        let per_packet = |side| {
            let packets: f64 = self.parts.iter().filter_map(|it| mean(it, "packets", side)).sum();
            let rest = self.parts.iter().find(is_rest).and_then(|it| mean(it, "time_ns", side));
            let whole = mean(self, "time_ns", side)?;
            (packets > 0.0).then(|| (rest.unwrap_or(0.0) / packets, whole / packets))
        };
        let (Some((rest_a, whole_a)), Some((rest_b, whole_b))) = (per_packet(0), per_packet(1))
        else {
            return false;
        };
        (rest_a - rest_b).abs() > ALIKE_RESTS * whole_a.min(whole_b)
    }

    /// The context as A knows it, or else as B does.
    pub fn id(&self) -> &ContextId {
        &self.id
    }

    /// The context in A and in B, where it may have another line; `None` where it did not run.
    pub fn ids(&self) -> [Option<&ContextId>; 2] {
        self.ids.each_ref().map(Option::as_ref)
    }

    /// Its callbacks, devices or chosen functions, costliest first, and then what is left of it.
    /// There are none unless both runs were divided in the same way.
    pub fn parts(&self) -> &[Self] {
        &self.parts
    }

    /// Which of a context's [`parts`](Self::parts) it is; `None` for a whole context.
    /// It has `function`, `module`, `callback`, `device` and `inside`, and prints as its name.
    pub fn part(&self) -> Option<&Part> {
        self.part.as_ref()
    }

    /// Its figures, then its events, then its formulas.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The change with this [`name`](Change::name).
    pub fn change(&self, name: &str) -> Option<&Change> {
        self.changes.iter().find(|change| change.name == name)
    }
}

impl Change {
    fn is_of_work(&self) -> bool {
        let name = self.name.as_str();
        matches!(name, "packets" | "requests")
            || name.ends_with("/packet")
            || name.ends_with("/request")
    }

    /// A time or an event, in all or for each call or packet.
    fn is_a_cost(&self) -> bool {
        self.unit == Some(Unit::Nanoseconds) || self.name.contains('/')
    }

    /// The figure, event or formula, such as `calls`, `time_ns/call` or `cycles/call`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it counts; `None` for a formula.
    pub(crate) fn unit(&self) -> Option<Unit> {
        self.unit
    }

    /// Its mean in A and in B, where it was measured.
    pub fn means(&self) -> [Option<f64>; 2] {
        self.means
    }

    /// As [`Line::standard_error`], in A and in B.
    pub fn standard_errors(&self) -> [Option<f64>; 2] {
        self.series.each_ref().map(|series| standard_error(series))
    }

    /// B minus A, as a share of A.
    pub fn relative(&self) -> Option<f64> {
        match (self.means[0]?, self.means[1]?) {
            (a, b) if a == b => Some(0.0),
            (0.0, _) => None,
            (a, b) => Some((b - a) / a.abs()),
        }
    }

    /// Whether chance explains the change less than one time in twenty, and the error of the probe's
    /// cost can't; `None` if it was not tested.
    pub fn is_significant(&self) -> Option<bool> {
        differ(&self.series[0], &self.series[1], self.noise).filter(|_| self.is_testable)
    }

    /// The same in words. A test takes repeats of both runs, and enough calls. Quantiles, maxima
    /// and formulas have none, nor has what differs because the runs cover different things.
    pub fn significance(&self) -> Significance {
        Significance::of(self.is_significant())
    }
}

fn moved_cost(context: &ContextId) -> Warning {
    let message = format!(
        "A and B differ in how much of {} belongs to no device, as they do when one has RPS, so \
         its devices' costs are not tested; compare the context's own time/packet",
        context.to_string().escape_debug()
    );
    Warning::new(WarningKind::CoverageDiffers, message).about("rest")
}

fn report<'a>(run: &Run, setup: &'a Setup) -> Result<Report<'a>, Error> {
    let mut repeats = run.repeats().into_owned();
    // A process that is started again has another id, so owners are compared by name and cgroup.
    let rows = repeats.iter_mut().flat_map(|repeat| &mut repeat.snapshot.rows);
    rows.filter_map(|row| row.owner.as_mut()).for_each(|owner| owner.pid = None);
    Report::new(setup, &repeats, &[setup.formulas.plan()?])
}

type Pair<'a> = (Option<&'a Line>, Option<&'a Line>);

fn contexts(a: &Report, b: &Report) -> Vec<ComparedContext> {
    let mut namesakes = BTreeMap::<_, [Vec<&Line>; 2]>::new();
    for (side, report) in [a, b].into_iter().enumerate() {
        for line in report.lines() {
            namesakes.entry(line.row.id().on_line(None, None)).or_default()[side].push(line);
        }
    }
    compare(a, b, namesakes.into_values().flat_map(pair).collect(), |_| None)
}

fn parts(context: &ComparedContext, [a, b]: &[Report; 2]) -> Vec<ComparedContext> {
    let mut namesakes = BTreeMap::<_, [Vec<&Line>; 2]>::new();
    for (side, report) in [a, b].into_iter().enumerate() {
        for line in report.lines().iter().filter(|it| Some(it.row.id()) == context.ids[side]) {
            let mut part = line.row.part();
            // A namespace that is made again has another inode.
            if let Some(device) = part.as_mut().and_then(|part| part.device.as_mut()) {
                (device.netns, device.netns_name) = (device.netns.map(|_| 0), None);
            }
            namesakes.entry(part).or_default()[side].push(line);
        }
    }
    let rest = namesakes.remove(&None).filter(|_| !namesakes.is_empty());
    let part = |line: &Line| Some(line.row.part().unwrap_or_default());
    let mut parts = compare(a, b, namesakes.into_values().flat_map(pair).collect(), part);
    parts.extend(compare(a, b, rest.into_iter().flat_map(pair).collect(), part));
    parts
}

/// Costliest first.
fn compare(
    a: &Report,
    b: &Report,
    mut pairs: Vec<Pair>,
    part: fn(&Line) -> Option<Part>,
) -> Vec<ComparedContext> {
    let time = |report: &Report, line: Option<&Line>| report.figure(&Figure::TIME, line?);
    pairs.sort_by_key(|&(in_a, in_b)| Reverse(time(a, in_a).max(time(b, in_b))));
    let contexts = pairs.into_iter().filter_map(|(in_a, in_b)| {
        Some(ComparedContext {
            id: in_a.or(in_b)?.row.id(),
            ids: [in_a, in_b].map(|line| Some(line?.row.id())),
            part: part(in_a.or(in_b)?),
            changes: changes(values(a, in_a), values(b, in_b)),
            parts: Vec::new(),
        })
    });
    contexts.collect()
}

/// Line numbers move between boots, but handlers of one name keep their order. If the runs don't
/// have equally many, only those that stayed in place can be paired.
fn pair(mut sides: [Vec<&Line>; 2]) -> Vec<Pair<'_>> {
    for lines in &mut sides {
        lines.sort_by_key(|line| (line.row.irq, line.row.action, &line.row.device));
    }
    let [a, mut b] = sides;
    if a.len() == b.len() {
        return a.into_iter().map(Some).zip(b.into_iter().map(Some)).collect();
    }
    let mut pairs = Vec::new();
    for line in a {
        let at = b.iter().position(|other| other.row.id() == line.row.id());
        pairs.push((Some(line), at.map(|at| b.remove(at))));
    }
    pairs.extend(b.into_iter().map(|line| (None, Some(line))));
    pairs
}

/// The values of one run, each as the first side of a change.
fn values(report: &Report, line: Option<&Line>) -> Vec<Change> {
    let Some(line) = line else { return Vec::new() };
    let mut values = values_of_whole(report, line);
    // An event that some CPUs lack is divided by the calls and the work of the others.
    for (event, key) in report.event_keys().iter().enumerate() {
        let std::borrow::Cow::Owned(part) = line.where_counted(&[event]) else { continue };
        let mut narrowed = values_of_whole(report, &part);
        for value in &mut values {
            let divisor = value.name.strip_prefix(key.as_str());
            if matches!(divisor, Some("/call" | "/packet" | "/request")) {
                let own = narrowed.iter().position(|it| it.name == value.name);
                let own = own.map(|at| narrowed.remove(at));
                (value.means, value.series, value.noise) =
                    own.map(|it| (it.means, it.series, it.noise)).unwrap_or_default();
            }
        }
    }
    values
}

/// A mean, the value in each repeat, and the probe's error in the mean.
type Values = (Option<f64>, Vec<f64>, f64);

fn values_of_whole(report: &Report, line: &Line) -> Vec<Change> {
    let value = |name: &str, unit, (mean, series, noise): Values, scale: f64| Change {
        name: name.into(),
        unit,
        means: [mean.map(|mean| mean * scale), None],
        series: [series.into_iter().map(|value| value * scale).collect(), Vec::new()],
        noise: noise * scale,
        is_sum: false,
        is_testable: line.row.calls.is_none_or(|calls| calls >= FEWEST_CALLS),
    };
    let sum = |name: &str, unit, values, scale| Change {
        is_sum: true,
        // Counts of a few are often the same in each repeat, which would prove any change.
        is_testable: line.row.calls.is_none_or(|calls| report.mean(calls) >= FEWEST_CALLS),
        ..value(name, unit, values, scale)
    };
    let per_run = |measure| {
        let runs = report.runs() as f64;
        let mean = line.total(measure).map(|sum| sum as f64 / runs);
        (mean, line.series(measure), line.noise(measure) / runs)
    };
    let per = |line: &Line, measure, divisor: Measure, count: Option<u64>| {
        let runs = line.series(measure).into_iter().zip(line.values_of(divisor.index()));
        let series = runs.filter(|(_, count)| *count > 0.0).map(|(sum, count)| sum / count);
        let sums = line.total(measure).zip(count.filter(|count| *count > 0));
        let noise = sums.map_or(0.0, |(_, count)| line.noise(measure) / count as f64);
        (sums.map(|(sum, count)| sum as f64 / count as f64), series.collect(), noise)
    };
    let per_call = |measure| per(line, measure, Measure::CALLS, line.row.calls);
    let has_calls = line.row.calls.is_some();
    // The main figures are those that a live view finds room for.
    let mut figures: Vec<_> =
        Figure::ALL.iter().filter(|it| has_calls && it.live_heading.is_some()).collect();
    figures.sort_by_key(|figure| figure.combine);
    let mut values = Vec::new();
    for figure in figures {
        let (name, unit, measure) = (figure.name, Some(figure.unit), Measure::Figure(figure));
        if figure.combine != Combine::Sum {
            let of_all_calls = line.total(measure).filter(|_| line.row.calls > Some(0));
            values.push(value(
                name,
                unit,
                (of_all_calls.map(|it| it as f64), Vec::new(), 0.0),
                1.0,
            ));
            continue;
        }
        values.push(sum(name, unit, per_run(measure), 1.0));
        if figure.unit == Unit::Nanoseconds {
            values.push(value(&format!("{name}/call"), unit, per_call(measure), 1.0));
        }
    }
    if !has_calls {
        let elapsed = (
            Some(report.mean(report.snapshot().elapsed_ns) as f64),
            report.elapsed_ns.clone(),
            0.0,
        );
        values.push(value("elapsed_ns", Some(Unit::Nanoseconds), elapsed, 1.0));
    }
    let works = served::UNITS.map(|unit| {
        let (line, measure) = (line.serving(unit)?, served::count_of(unit));
        Some((unit, measure, line.total(measure)?, line))
    });
    for (unit, measure, count, line) in works.iter().flatten() {
        let counts =
            (Some(*count as f64 / report.runs() as f64), line.values_of(measure.index()), 0.0);
        values.push(sum(&format!("{}s", unit.singular()), Some(Unit::Count), counts, 1.0));
    }
    let others = Figure::WORK[works.len()..].iter().filter(|it| it.of(&line.row).is_some());
    values.extend(others.map(|it| sum(it.name, Some(it.unit), per_run(Measure::Figure(it)), 1.0)));
    let per_work = |name: &str, unit, measure, scale| {
        let each = works.iter().flatten().map(|(work, divisor, count, line)| {
            let name = format!("{name}/{}", work.singular());
            value(&name, unit, per(line, measure, *divisor, Some(*count)), scale)
        });
        each.collect::<Vec<_>>()
    };
    values.extend(per_work(Figure::TIME.name, Some(Unit::Nanoseconds), Measure::TIME, 1.0));
    for (event, key) in report.event_keys().iter().enumerate() {
        let (unit, scale) = match report.snapshot().events[event].unit.as_deref() {
            Some("msec") => (Some(Unit::Nanoseconds), 1.0),
            _ => (Some(Unit::Count), report.scale(event)),
        };
        values.push(if has_calls {
            value(&format!("{key}/call"), unit, per_call(Measure::Event(event)), scale)
        } else {
            sum(key, unit, per_run(Measure::Event(event)), scale)
        });
        values.extend(per_work(key, unit, Measure::Event(event), scale));
    }
    let metrics = report.metrics().iter().zip(report.evaluate(line));
    values.extend(metrics.map(|(it, mean)| value(it.name(), None, (mean, Vec::new(), 0.0), 1.0)));
    values
}

/// Pairs the values by name: A's in their order, then those that only B has.
fn changes(mut changes: Vec<Change>, b: Vec<Change>) -> Vec<Change> {
    let mut unpaired = Vec::from_iter(0..changes.len());
    for mut in_b in b {
        let Some(at) = unpaired.iter().position(|&index| changes[index].name == in_b.name) else {
            in_b.means.reverse();
            in_b.series.reverse();
            changes.push(Change { is_testable: false, ..in_b });
            continue;
        };
        let (change, [series, _]) = (&mut changes[unpaired.remove(at)], in_b.series);
        (change.means[1], change.series[1]) = (in_b.means[0], series);
        change.noise += in_b.noise;
        // From many calls to none is a change, where a mean of none is no mean.
        if in_b.is_sum {
            change.is_testable |= in_b.is_testable;
        } else {
            change.is_testable &= in_b.is_testable;
        }
    }
    changes
}

/// Welch's test at 95%, with the degrees of freedom of the shorter series, which is cautious.
/// It tests what is left of the difference beyond `noise`.
fn differ(a: &[f64], b: &[f64], noise: f64) -> Option<bool> {
    const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let error = |values: &[f64]| Some(standard_error(values)? * mean(values));
    let combined = error(a)?.hypot(error(b)?);
    let freedom = a.len().min(b.len()) - 1;
    let threshold = STUDENT.get(freedom - 1).copied().unwrap_or(1.96 + 2.6 / freedom as f64);
    Some((mean(a) - mean(b)).abs() - noise > threshold * combined)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(irqs: &[u32]) -> Vec<Line> {
        let line = |&irq| Line::from(crate::Row { irq: Some(irq), ..Default::default() });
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
    fn a_change_must_exceed_the_standard_error() {
        assert_eq!(differ(&[100.0, 101.0, 99.0], &[110.0, 111.0, 109.0], 0.0), Some(true));
        assert_eq!(differ(&[100.0, 120.0, 80.0], &[110.0, 130.0, 90.0], 0.0), Some(false));
        assert_eq!(differ(&[100.0], &[110.0, 111.0], 0.0), None);
    }

    #[test]
    fn a_change_must_exceed_the_probes_error_in_both_runs() {
        let run = |time_ns: u64, noise: u64| {
            Run::new([0, 1, 2].map(|jitter| {
                let (calls, time_ns) = (Some(100), Some(100 * time_ns + jitter));
                let row =
                    crate::Row { calls, time_ns, noise: vec![100 * noise], ..Default::default() };
                crate::Snapshot { rows: vec![row], ..Default::default() }
            }))
        };
        for (time_ns, is_significant) in [(700, false), (800, true)] {
            let comparison = Comparison::new(&run(100, 50), &run(time_ns, 600)).unwrap();
            for name in ["time_ns", "time_ns/call"] {
                let change = comparison.contexts()[0].change(name).unwrap();
                assert_eq!(change.is_significant(), Some(is_significant), "{name}");
            }
        }
    }
}
