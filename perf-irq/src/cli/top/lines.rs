//! Picks the lines to show from the statistics: filtered, folded and sorted.

use std::borrow::Cow;
use std::collections::BTreeMap;

use perf_core::formula::Variables;
use perf_irq::internal::{Combine, device_name};
use perf_irq::{Context, ContextId, Row};

use super::columns::Column;
use super::stats::{Entry, Load, Rate, Stats, Usage};
use super::subject::Subject;
use crate::output::number;

/// What the user chose to see.
#[derive(Clone, Default)]
pub struct Choice {
    pub sort: Column,
    pub reverse: bool,
    pub filter: String,
    pub fold: bool,
    /// Since the start, instead of the last interval.
    pub totals: bool,
}

/// One context, or the queues of one device.
pub struct Line<'a> {
    /// For a device, it has the device's name and no line number.
    pub key: Cow<'a, Subject>,
    pub members: Vec<(&'a Subject, &'a Entry)>,
    pub usage: Cow<'a, Usage>,
}

impl Line<'_> {
    /// `36`, `11:1` for a later action of a shared line, or `x8` for eight queues.
    pub fn irq_label(&self) -> String {
        match (self.members.len(), self.key.irq, self.key.action) {
            (count @ 2.., ..) => format!("x{count}"),
            (_, Some(irq), Some(action @ 1..)) => format!("{irq}:{action}"),
            (_, irq, _) => number::or_missing(irq, |irq| irq.to_string()),
        }
    }

    /// The rate in the interval `age` before the last, unless the line had not appeared by then.
    pub fn rate(&self, age: usize) -> Option<Rate> {
        let rates = self.members.iter().filter_map(|(_, entry)| entry.history.get(age).copied());
        rates.reduce(|a, b| Rate { calls: a.calls + b.calls, time_ns: a.time_ns + b.time_ns })
    }
}

/// The lines, and the time that their figures cover.
pub struct View<'a> {
    pub stats: &'a Stats,
    pub choice: &'a Choice,
    pub lines: Vec<Line<'a>>,
    pub elapsed_ns: u64,
}

impl<'a> View<'a> {
    pub fn new(stats: &'a Stats, choice: &'a Choice) -> Self {
        let filter = choice.filter.to_lowercase();
        let mut groups = BTreeMap::<Cow<Subject>, Vec<(&Subject, &Entry)>>::new();
        for (key, entry) in stats.entries.iter().filter(|(key, _)| matches(key, &filter)) {
            let device = || Cow::Owned(device_key(key));
            let group =
                if choice.fold && key.irq.is_some() { device() } else { Cow::Borrowed(key) };
            groups.entry(group).or_default().push((key, entry));
        }
        let usage = |entry: &'a Entry| if choice.totals { &entry.total } else { &entry.recent };
        let lines = groups.into_iter().map(|(key, members)| match members[..] {
            [(key, entry)] => {
                Line { key: Cow::Borrowed(key), usage: Cow::Borrowed(usage(entry)), members }
            }
            _ => {
                let usage = Usage::total(members.iter().map(|(_, entry)| usage(entry)));
                Line { key, members, usage: Cow::Owned(usage) }
            }
        });
        let elapsed_ns = if choice.totals { stats.total_ns } else { stats.last.elapsed_ns };
        let mut view = Self { stats, choice, lines: lines.collect(), elapsed_ns };
        view.sort();
        view
    }

    /// The chosen column, or calls if that was not measured.
    pub fn sort_column(&self) -> Column {
        let columns = Column::all(self.stats);
        Some(self.choice.sort).filter(|it| columns.contains(it)).unwrap_or(Column::CALLS)
    }

    fn sort(&mut self) {
        match self.sort_column() {
            Column::Name => self.lines.sort_by_cached_key(|line| natural(&line.key.name)),
            Column::Irq => self.lines.sort_by_key(|line| line.members[0].0.irq.unwrap_or(u32::MAX)),
            column => {
                let value = |line: &Line| self.value(column, line).unwrap_or(f64::MIN);
                let values: Vec<f64> = self.lines.iter().map(value).collect();
                let mut ranked: Vec<_> = values.into_iter().zip(self.lines.drain(..)).collect();
                ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
                self.lines.extend(ranked.into_iter().map(|(_, line)| line));
            }
        }
        if self.choice.reverse {
            self.lines.reverse();
        }
    }

    /// The number behind a cell, which is what lines are sorted by.
    pub fn value(&self, column: Column, line: &Line) -> Option<f64> {
        let (row, calls) = (line.usage.row.as_ref(), line.usage.load().calls);
        match column {
            Column::Figure(figure) => {
                let value = match figure.combine {
                    Combine::Sum => row.map_or(Some(0), |row| figure.of(row)),
                    Combine::Max => figure.of(row?).filter(|_| calls > 0),
                    _ => figure.of(row?),
                };
                Some(value? as f64)
            }
            Column::Mean => row?.mean_ns(),
            Column::Event(index) => {
                let calls = row?.where_counted(&[index]).calls.filter(|calls| *calls > 0)?;
                Some(row?.events.get(index)?.value? as f64 / calls as f64)
            }
            Column::Formula(index) => {
                let inputs = &self.stats.formulas.inputs()[index];
                self.formulas(&row?.for_formula(inputs, &self.stats.last.events))[index]
            }
            Column::Context
            | Column::Irq
            | Column::Name
            | Column::Owner
            | Column::Cgroup
            | Column::Cpus => None,
        }
    }

    fn formulas(&self, row: &Row) -> Vec<Option<f64>> {
        let count = |index: usize| {
            let scale = self.stats.last.events.get(index)?.scale.unwrap_or(1.0);
            Some(row.events.get(index)?.value? as f64 * scale)
        };
        let variables = Variables::new().calls(row.calls).time_ns(row.time_ns);
        self.stats.formulas.evaluate(count, variables.elapsed_ns(self.elapsed_ns))
    }

    /// Whether sparklines and the map show time. Otherwise they show calls.
    pub fn draws_time(&self) -> bool {
        self.stats.has_times() && self.sort_column() != Column::CALLS
    }

    pub fn per_second(&self, count: u64) -> f64 {
        count as f64 * 1e9 / self.elapsed_ns.max(1) as f64
    }

    /// As a share of one CPU.
    pub fn share(&self, time_ns: u64) -> f64 {
        self.per_second(time_ns) / 1e9
    }

    /// All lines together, on each CPU.
    pub fn cpus(&self) -> BTreeMap<u32, Load> {
        let mut cpus = BTreeMap::<u32, Load>::new();
        for (&cpu, &load) in self.lines.iter().flat_map(|line| &line.usage.cpus) {
            *cpus.entry(cpu).or_default() += load;
        }
        cpus
    }

    /// Two lines that sum the view up.
    pub fn summary(&self) -> [String; 2] {
        let mut kinds = BTreeMap::<Context, Load>::new();
        let (mut all, mut probed) = (Load::default(), 0);
        for line in &self.lines {
            let mut load = line.usage.load();
            probed += load.calls;
            // An owner's calls are made within its context's.
            load.calls *= u64::from(line.key.owner.is_none());
            *kinds.entry(line.key.context).or_default() += load;
            all += load;
        }
        let rate = |load: &Load| number::compact(self.per_second(load.calls));
        let (timed, count) = (self.stats.has_times(), self.stats.last.cpus.len());
        let amount = |load: &Load| {
            if timed {
                number::percent(self.share(load.time_ns))
            } else {
                format!("{}/s", rate(load))
            }
        };
        let mut first =
            format!("{count} CPU{}, {} calls/s", if count == 1 { "" } else { "s" }, rate(&all));
        if timed {
            first += &format!(", {} of one CPU", amount(&all));
        }
        let busiest = self.cpus().into_iter().max_by_key(|(_, load)| (load.time_ns, load.calls));
        if let Some((cpu, load)) = busiest.filter(|_| count > 1) {
            first += &format!(", most on CPU {cpu} ({})", amount(&load));
        }
        let mut parts: Vec<_> =
            kinds.iter().map(|(kind, load)| format!("{kind} {}", amount(load))).collect();
        let probes = self.stats.last.probe.as_ref().map(|probe| self.share(probe.pair_ns * probed));
        parts.extend(probes.map(|share| format!("our probes {}", number::percent(share))));
        [first, parts.join("  ")]
    }
}

/// Every word must be part of the name, the owner, the cgroup or the kind of context, or be the
/// line's number.
fn matches(key: &Subject, filter: &str) -> bool {
    filter.split_whitespace().all(|word| {
        let has_word = |text: &String| text.to_lowercase().contains(word);
        has_word(&key.name)
            || key.owner.as_ref().is_some_and(|owner| has_word(&owner.to_string()))
            || key.cgroup.as_ref().is_some_and(has_word)
            || (word.len() > 3 && key.context.as_str().starts_with(word))
            || word.parse().is_ok_and(|irq| key.irq == Some(irq))
    })
}

/// Orders `nvme0q2` before `nvme0q10`.
fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let name = name.to_lowercase();
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}

fn device_key(key: &Subject) -> Subject {
    let name = device_name(&key.name).unwrap_or_else(|| key.name.clone());
    Subject { id: ContextId::new(key.context, name), ..key.clone() }
}
