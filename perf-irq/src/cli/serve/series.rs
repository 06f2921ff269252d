//! Adds intervals up into a bounded set of series, from which those that have gone expire.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use perf_irq::internal::Part;
use perf_irq::{ContextId, Device, Row, Snapshot};

use super::counters::{Counters, Distribution};
use super::exposition::label;
use super::presence::{Machine, Presence};

const OTHER: &str = "(other)";
/// A series whose subject can't be looked up is kept this many times as long as one whose subject
/// is known to be gone.
const UNKNOWN_FACTOR: u32 = 10;
/// The rows beyond the limit are counted up to this many.
const MOST_FOLDED: usize = 10_000;

#[derive(Default)]
pub struct Options {
    pub max_rows: usize,
    pub per_cpu: bool,
    pub histograms: bool,
    /// How long a series outlasts its last call, so that every scraper sees its last value.
    pub grace: Duration,
    /// Where /proc and /sys are.
    pub root: PathBuf,
}

/// The series of one context, or of one part of it.
pub struct Group {
    /// A row for each CPU, or one for all.
    pub rows: BTreeMap<Option<u32>, Counters>,
    /// These are never split by CPU, which would multiply the series by the buckets as well.
    pub duration: Distribution,
    pub latency: Distribution,
    context: ContextId,
    part: Part,
    /// An `(other)` series sums the rows beyond the limit, and so does not count against it.
    is_other: bool,
    last_seen: Instant,
}

/// By their labels.
pub type Groups = BTreeMap<String, Group>;

#[derive(Default)]
pub struct Series {
    pub options: Options,
    /// Whole contexts, with their parts added in.
    pub contexts: Groups,
    /// Callbacks and devices.
    pub parts: Groups,
    /// The time of all contexts on each CPU.
    pub cpu_time_ns: BTreeMap<u32, u64>,
    /// The longest recent call of each context.
    pub recent: BTreeMap<String, u64>,
    /// How many incidents had each outcome.
    pub incidents: Option<[(&'static str, u64); 2]>,
    /// The selectors that match nothing yet.
    pub awaited: Vec<String>,
    /// When each row that is beyond the limit was last seen.
    folded: BTreeMap<(String, Option<u32>), Instant>,
    /// The rows that count against the limit.
    rows: usize,
    last_scrape: Option<Instant>,
    next_sweep: Option<Instant>,
}

impl Series {
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// Adds an interval that ended at `now`.
    pub fn add(&mut self, interval: &Snapshot, now: Instant) {
        let rows: Vec<_> = interval.rows.iter().map(|row| (row, row.id(), row.part())).collect();
        let mut lacking = BTreeSet::new();
        for (row, id, part) in &rows {
            let (labels, cpu) = (labels(id, part.as_ref()), self.cpu(row));
            let mut has_row = false;
            if let Some(group) = self.groups(part.is_some()).get_mut(&labels) {
                (group.last_seen, has_row) = (now, group.rows.contains_key(&cpu));
            }
            if !has_row {
                lacking.insert((labels, cpu));
            }
        }
        self.expire(now, (self.rows + lacking.len()).saturating_sub(self.options.max_rows));
        // Contexts come first, so that parts never take the last places from them.
        for (row, id, _) in &rows {
            self.add_to_context(row, id, now);
        }
        for (row, id, part) in &rows {
            if let Some(part) = part {
                self.add_to_part(row, id, part, now);
            }
        }
        for (cpu, time_ns) in interval.rows.iter().filter_map(|row| row.cpu.zip(row.time_ns)) {
            *self.cpu_time_ns.entry(cpu).or_default() += time_ns;
        }
    }

    /// Notes that all values so far have been sent.
    pub fn mark_scraped(&mut self, now: Instant) {
        self.last_scrape = Some(now);
    }

    /// How many rows have lately been added to `(other)`.
    pub fn folded_rows(&self) -> usize {
        self.folded.len()
    }

    /// Contexts that are beyond the limit share a series here too.
    pub fn set_recent(&mut self, maxima: BTreeMap<&ContextId, u64>) {
        self.recent.clear();
        for (id, max_ns) in maxima {
            let known = self.recent.entry(labels(&self.exported(id), None)).or_default();
            *known = max_ns.max(*known);
        }
    }

    fn exported(&self, id: &ContextId) -> ContextId {
        if self.contexts.contains_key(&labels(id, None)) { id.clone() } else { other(id) }
    }

    fn groups(&mut self, of_parts: bool) -> &mut Groups {
        if of_parts { &mut self.parts } else { &mut self.contexts }
    }

    fn cpu(&self, row: &Row) -> Option<u32> {
        row.cpu.filter(|_| self.options.per_cpu)
    }

    fn add_to_context(&mut self, row: &Row, id: &ContextId, now: Instant) {
        let (has_histograms, mut cpu) = (self.options.histograms, self.cpu(row));
        let group = if self.admit(id, None, cpu, now) {
            self.group(id, None, false, now)
        } else {
            cpu = None;
            self.group(&other(id), None, true, now)
        };
        let counters = group.rows.entry(cpu).or_default();
        if row.is_part() {
            return counters.add_part(row);
        }
        counters.add(row);
        if has_histograms {
            group.duration.add(row.time_histogram.as_ref());
            group.latency.add(row.latency.as_ref());
        }
    }

    fn add_to_part(&mut self, row: &Row, id: &ContextId, part: &Part, now: Instant) {
        let (has_histograms, mut cpu) = (self.options.histograms, self.cpu(row));
        let group = if self.admit(id, Some(part), cpu, now) {
            self.group(id, Some(part), false, now)
        } else {
            let mut rest = Part::default();
            if part.device.is_some() {
                let mut device = Device::default();
                device.name = OTHER.into();
                rest.device = Some(device);
            } else {
                rest.function = Some(OTHER.into());
            }
            cpu = None;
            self.group(&self.exported(id), Some(&rest), true, now)
        };
        group.rows.entry(cpu).or_default().add(row);
        if has_histograms {
            group.duration.add(row.time_histogram.as_ref());
        }
    }

    /// Whether a row has a series within the limit, or gets one. A context may evict the part that
    /// has been idle longest.
    fn admit(
        &mut self,
        id: &ContextId,
        part: Option<&Part>,
        cpu: Option<u32>,
        now: Instant,
    ) -> bool {
        let labels = labels(id, part);
        let known = self.groups(part.is_some()).get(&labels);
        if known.is_some_and(|it| it.is_other || it.rows.contains_key(&cpu)) {
            return true;
        }
        if self.rows >= self.options.max_rows && part.is_none() {
            let parts = self.parts.iter().filter(|(_, group)| !group.is_other);
            if let Some((idlest, _)) = parts.min_by_key(|(_, group)| group.last_seen) {
                self.remove(true, &idlest.clone());
            }
        }
        let (has_room, key) = (self.rows < self.options.max_rows, (labels, cpu));
        if has_room {
            self.rows += 1;
            self.folded.remove(&key);
        } else if self.folded.len() < MOST_FOLDED || self.folded.contains_key(&key) {
            self.folded.insert(key, now);
        }
        has_room
    }

    fn group(
        &mut self,
        id: &ContextId,
        part: Option<&Part>,
        is_other: bool,
        now: Instant,
    ) -> &mut Group {
        let group = self.groups(part.is_some()).entry(labels(id, part)).or_insert_with(|| Group {
            rows: BTreeMap::new(),
            duration: Distribution::default(),
            latency: Distribution::default(),
            context: id.clone(),
            // It lasts as long as its context, whichever parts it has taken.
            part: part.filter(|_| !is_other).cloned().unwrap_or_default(),
            is_other,
            last_seen: now,
        });
        group.last_seen = now;
        group
    }

    fn remove(&mut self, is_part: bool, labels: &str) -> usize {
        let group = self.groups(is_part).remove(labels).filter(|it| !it.is_other);
        let freed = group.map_or(0, |it| it.rows.len());
        self.rows -= freed;
        freed
    }

    /// Drops the series of what has gone. If `wanted` more places are needed, it goes on with what
    /// has gone since the last scrape, and then with what is only idle.
    fn expire(&mut self, now: Instant, mut wanted: usize) {
        let (grace, root) = (self.options.grace, self.options.root.clone());
        if wanted == 0 && self.next_sweep > Some(now) {
            return;
        }
        self.next_sweep = Some(now + grace / 4);
        self.folded.retain(|_, last_seen| now - *last_seen < grace);
        let (machine, mut idle) = (Machine::new(&root), Vec::new());
        for (is_part, groups) in [(false, &self.contexts), (true, &self.parts)] {
            for (labels, group) in groups {
                let is_idle = now - group.last_seen >= grace;
                let was_sent = group.last_seen < now && Some(group.last_seen) <= self.last_scrape;
                if is_idle || (wanted > 0 && was_sent) {
                    let presence = machine.presence(&group.context, &group.part);
                    idle.push((presence, group.last_seen, is_part, labels.clone(), group.is_other));
                }
            }
        }
        idle.sort_unstable();
        for (presence, last_seen, is_part, labels, is_other) in idle {
            let (age, is_wanted) = (now - last_seen, wanted > 0 && !is_other);
            let goes = match presence {
                Presence::Gone => is_wanted || age >= grace,
                Presence::Unknown => age >= if is_wanted { grace } else { grace * UNKNOWN_FACTOR },
                Presence::Here => is_wanted && age >= grace,
            };
            if goes {
                wanted = wanted.saturating_sub(self.remove(is_part, &labels));
            }
        }
    }
}

fn other(id: &ContextId) -> ContextId {
    ContextId::new(id.context, OTHER)
}

fn labels(id: &ContextId, part: Option<&Part>) -> String {
    let number = |value: Option<u32>| value.map(|value| value.to_string()).unwrap_or_default();
    let name = label("name", &id.name);
    let (irq, action) = (number(id.irq), number(id.action));
    let context = format!(r#"context="{}",irq="{irq}",action="{action}",{name}"#, id.context);
    match part {
        Some(part) => format!("{context},{}", part_labels(part)),
        None => context,
    }
}

/// Only those that apply. Prometheus takes a missing label for an empty one.
fn part_labels(part: &Part) -> String {
    let device = part.device.as_ref();
    let labels = [
        ("callback", part.callback.map(|kind| kind.to_string())),
        ("function", part.function.clone()),
        ("module", part.module.clone()),
        ("device", device.map(|device| device.name.clone())),
        ("queue", device.and_then(|device| Some(device.queue?.to_string()))),
        ("netns", device.and_then(|device| Some(device.netns?.to_string()))),
    ];
    let labels = labels.into_iter().filter_map(|(name, value)| Some(label(name, &value?)));
    labels.collect::<Vec<_>>().join(",")
}
