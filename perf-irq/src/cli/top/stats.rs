//! What `top` remembers: each context's last interval, its total and its history.

use std::collections::{BTreeMap, VecDeque};

use perf_core::formula::Evaluator;
use perf_irq::diagnosis::{Monitor, Severity};
use perf_irq::{ContextId, Row, Snapshot, Split};

use super::subject::Subject;

/// How many intervals a sparkline can show.
const HISTORY: usize = 120;
/// How many contexts are kept that have been idle for all of that time.
const MOST_IDLE: usize = 2048;
/// The rules judge at least this much time at once.
const JUDGED_NS: u64 = 2_000_000_000;
const OTHER: &str = "(other)";

/// What can be added up across CPUs and queues.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub calls: u64,
    pub time_ns: u64,
}

impl Load {
    pub fn of(row: &Row) -> Self {
        Self { calls: row.calls.unwrap_or(0), time_ns: row.time_ns.unwrap_or(0) }
    }
}

impl std::ops::AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.time_ns += other.time_ns;
    }
}

/// What some contexts cost over some time.
#[derive(Clone, Default)]
pub struct Usage {
    /// `None` if they did not run.
    pub row: Option<Row>,
    pub cpus: BTreeMap<u32, Load>,
}

impl Usage {
    pub fn load(&self) -> Load {
        self.row.as_ref().map(Load::of).unwrap_or_default()
    }

    pub fn total<'a>(parts: impl Iterator<Item = &'a Usage> + Clone) -> Self {
        let mut cpus = BTreeMap::<u32, Load>::new();
        for (&cpu, &load) in parts.clone().flat_map(|part| &part.cpus) {
            *cpus.entry(cpu).or_default() += load;
        }
        Self { row: Row::total(parts.filter_map(|part| part.row.as_ref())), cpus }
    }

    fn of(rows: &[Row]) -> Self {
        let mut cpus = BTreeMap::<u32, Load>::new();
        for row in rows.iter().filter(|row| Load::of(row) != Load::default()) {
            row.cpu.inspect(|&cpu| *cpus.entry(cpu).or_default() += Load::of(row));
        }
        Self { row: Row::total(rows), cpus }
    }
}

#[derive(Clone, Default)]
pub struct Entry {
    pub recent: Usage,
    pub total: Usage,
    /// The rate in each interval, per second, the latest first.
    pub history: VecDeque<Rate>,
    idle_intervals: usize,
}

/// A [`Load`] per second.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    pub calls: f32,
    pub time_ns: f32,
}

/// A context that has run once keeps its entry, so that rows don't come and go, up to a limit.
#[derive(Clone, Default)]
pub struct Stats {
    pub entries: BTreeMap<Subject, Entry>,
    pub by: Vec<Split>,
    /// The last interval, without its rows.
    pub last: Snapshot,
    pub total_ns: u64,
    /// What was lost since the start, with no rows.
    pub losses: Snapshot,
    /// Why there are only counts, if that is so.
    pub counts_only: Option<String>,
    pub has_latency: bool,
    pub formulas: Evaluator,
    /// `total_ns` at the end of the last interval in which the detail view's probes ran.
    pub inspected_until_ns: Option<u64>,
    pub monitor: Option<Monitor>,
    /// The problems that it found last.
    pub problems: Vec<String>,
}

impl Stats {
    pub fn add(&mut self, mut interval: Snapshot) {
        self.judge(&interval);
        let mut rows = BTreeMap::<Subject, Vec<Row>>::new();
        for row in std::mem::take(&mut interval.rows) {
            rows.entry(Subject::of(&row)).or_default().push(row);
        }
        for entry in self.entries.values_mut() {
            entry.recent = Usage::default();
            entry.idle_intervals += 1;
        }
        for (key, rows) in rows {
            let entry = self.entries.entry(key).or_default();
            (entry.recent, entry.idle_intervals) = (Usage::of(&rows), 0);
            entry.total = Usage::total([&entry.total, &entry.recent].into_iter());
        }
        self.fold_idle();
        let per_second = 1e9 / interval.elapsed_ns.max(1) as f32;
        for entry in self.entries.values_mut() {
            let Load { calls, time_ns } = entry.recent.load();
            let (calls, time_ns) = (calls as f32 * per_second, time_ns as f32 * per_second);
            entry.history.truncate(HISTORY - 1);
            entry.history.push_front(Rate { calls, time_ns });
        }
        // Only the last interval's warnings still hold.
        self.losses.warnings.clear();
        self.losses.append(&interval);
        self.total_ns += interval.elapsed_ns;
        self.last = interval;
    }

    fn judge(&mut self, interval: &Snapshot) {
        let Some(monitor) = &mut self.monitor else { return };
        monitor.add(interval);
        if monitor.elapsed_ns() >= JUDGED_NS {
            let findings = monitor.judge().map(|diagnosis| diagnosis.findings).unwrap_or_default();
            let problems = findings.iter().filter(|finding| finding.severity == Severity::Problem);
            self.problems = problems.take(3).map(|finding| format!("Finding: {finding}")).collect();
        }
    }

    /// Handlers and NAPI threads come and go, and owners and cgroups far faster. The totals of the
    /// longest idle go to `(other)`.
    fn fold_idle(&mut self) {
        let idle = self.entries.iter().filter(|(key, entry)| {
            entry.idle_intervals > if key.is_split() { 0 } else { HISTORY } && key.name != OTHER
        });
        let mut idle: Vec<_> = idle.map(|(key, entry)| (entry.idle_intervals, key)).collect();
        if idle.len() <= MOST_IDLE {
            return;
        }
        idle.sort_unstable();
        let oldest: Vec<_> = idle[MOST_IDLE..].iter().map(|(_, key)| (*key).clone()).collect();
        for key in oldest {
            let gone = self.entries.remove(&key).unwrap_or_default();
            // An owner's calls are not its context's, so the two stay apart.
            let mut other = Subject::from(ContextId::new(key.context, OTHER));
            other.owner = key.owner.map(|_| Default::default());
            let other = self.entries.entry(other).or_default();
            other.total = Usage::total([&other.total, &gone.total].into_iter());
        }
    }

    pub fn has_times(&self) -> bool {
        self.counts_only.is_none()
    }

    /// What a reader must know before trusting the figures, and the problems that they show.
    pub fn notices(&self) -> Vec<String> {
        let caveats = self.losses.caveats();
        // A session that fell back on /proc says why itself.
        let is_said = caveats.iter().any(|caveat| caveat.kind == perf_irq::WarningKind::CountsOnly);
        let counts_only = self.counts_only.iter().filter(|_| !is_said);
        let counts_only = counts_only.map(|why| format!("Counts only, from /proc: {why}"));
        let caveats = caveats.into_iter().map(|caveat| caveat.message);
        counts_only.chain(self.problems.iter().cloned()).chain(caveats).collect()
    }
}

/// Labels and their loads, the heaviest first.
pub type Ranking = Vec<(String, Load)>;

pub fn rank(loads: impl Iterator<Item = (String, Load)>) -> Ranking {
    let mut sums = BTreeMap::<String, Load>::new();
    for (label, load) in loads.filter(|(_, load)| load.calls > 0) {
        *sums.entry(label).or_default() += load;
    }
    let mut ranking: Ranking = sums.into_iter().collect();
    ranking.sort_by_key(|(_, load)| std::cmp::Reverse((load.time_ns, load.calls)));
    ranking
}

pub fn function(name: &str, module: Option<&str>) -> String {
    module.map_or_else(|| name.to_owned(), |module| format!("{name} [{module}]"))
}
