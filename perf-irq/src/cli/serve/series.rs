//! Adds intervals up into a bounded set of series, from which those that have gone expire.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use perf_irq::internal::Part;
use perf_irq::{ContextId, Row, Snapshot};

use super::counters::{Counters, Distribution};
use super::place::{Family, OTHER, Place, context_labels};
use super::presence::{Machine, Presence};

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
    place: Place,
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
    /// What each context took from each cgroup.
    pub cgroups: Groups,
    /// Callbacks, devices and owners.
    pub parts: Groups,
    /// The time of all contexts on each CPU.
    pub cpu_time_ns: BTreeMap<u32, u64>,
    /// The longest recent call of each context.
    pub recent: BTreeMap<String, u64>,
    /// How many incidents had each outcome.
    pub incidents: Option<[(&'static str, u64); 3]>,
    /// The selectors that match nothing yet.
    pub awaited: Vec<String>,
    /// The level of each rule that was checked, by its code.
    pub findings: BTreeMap<&'static str, u8>,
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
        let mut places = Vec::from_iter(interval.rows.iter().flat_map(Place::all_of));
        let mut lacking = BTreeSet::new();
        for (place, row) in &places {
            let (labels, cpu) = (place.labels(), self.cpu(row));
            let mut has_row = false;
            if let Some(group) = self.groups(place.family).get_mut(&labels) {
                (group.last_seen, has_row) = (now, group.rows.contains_key(&cpu));
            }
            if !has_row {
                lacking.insert((labels, cpu));
            }
        }
        self.expire(now, (self.rows + lacking.len()).saturating_sub(self.options.max_rows));
        // Contexts come first, so that nothing else takes the last places from them.
        places.sort_by_key(|(place, _)| place.family);
        for (place, row) in places {
            self.add_to(place, row, now);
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
            let known = self.recent.entry(context_labels(&self.exported(id))).or_default();
            *known = max_ns.max(*known);
        }
    }

    fn exported(&self, id: &ContextId) -> ContextId {
        if self.contexts.contains_key(&context_labels(id)) { id.clone() } else { other(id) }
    }

    fn groups(&mut self, family: Family) -> &mut Groups {
        match family {
            Family::Contexts => &mut self.contexts,
            Family::Cgroups => &mut self.cgroups,
            Family::Parts => &mut self.parts,
        }
    }

    fn cpu(&self, row: &Row) -> Option<u32> {
        row.cpu.filter(|_| self.options.per_cpu)
    }

    fn add_to(&mut self, mut place: Place, row: &Row, now: Instant) {
        let (family, mut cpu) = (place.family, self.cpu(row));
        let has_histograms = self.options.histograms && family != Family::Cgroups;
        let is_other = !self.admit(&place, cpu, now);
        if is_other {
            let id = if family == Family::Contexts {
                other(&place.id)
            } else {
                self.exported(&place.id)
            };
            (place, cpu) = (place.folded(id), None);
        }
        let group = self.group(place, is_other, now);
        let counters = group.rows.entry(cpu).or_default();
        if row.is_part() && family != Family::Parts {
            return counters.add_part(row);
        }
        counters.add(row);
        if has_histograms {
            group.duration.add(row.time_histogram.as_ref());
            group.latency.add(row.latency.as_ref());
        }
    }

    /// Whether a row has a series within the limit, or gets one. A context may evict the part or
    /// cgroup that has been idle longest.
    fn admit(&mut self, place: &Place, cpu: Option<u32>, now: Instant) -> bool {
        let labels = place.labels();
        let known = self.groups(place.family).get(&labels);
        if known.is_some_and(|it| it.is_other || it.rows.contains_key(&cpu)) {
            return true;
        }
        if self.rows >= self.options.max_rows && place.family == Family::Contexts {
            let others = self.parts.iter().chain(&self.cgroups).filter(|(_, it)| !it.is_other);
            if let Some((idlest, group)) = others.min_by_key(|(_, group)| group.last_seen) {
                self.remove(group.place.family, &idlest.clone());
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

    fn group(&mut self, mut place: Place, is_other: bool, now: Instant) -> &mut Group {
        let entry = self.groups(place.family).entry(place.labels());
        if is_other {
            // It lasts as long as its context, whichever parts it has taken.
            (place.part, place.cgroup) = (Part::default(), None);
        }
        let group = entry.or_insert_with(|| Group {
            rows: BTreeMap::new(),
            duration: Distribution::default(),
            latency: Distribution::default(),
            place,
            is_other,
            last_seen: now,
        });
        group.last_seen = now;
        group
    }

    fn remove(&mut self, family: Family, labels: &str) -> usize {
        let group = self.groups(family).remove(labels).filter(|it| !it.is_other);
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
        for (labels, group) in self.contexts.iter().chain(&self.cgroups).chain(&self.parts) {
            let is_idle = now - group.last_seen >= grace;
            let was_sent = group.last_seen < now && Some(group.last_seen) <= self.last_scrape;
            if is_idle || (wanted > 0 && was_sent) {
                let (presence, family) = (machine.presence(&group.place), group.place.family);
                idle.push((presence, group.last_seen, family, labels.clone(), group.is_other));
            }
        }
        idle.sort_unstable();
        for (presence, last_seen, family, labels, is_other) in idle {
            let (age, is_wanted) = (now - last_seen, wanted > 0 && !is_other);
            let goes = match presence {
                Presence::Gone => is_wanted || age >= grace,
                Presence::Unknown => age >= if is_wanted { grace } else { grace * UNKNOWN_FACTOR },
                Presence::Here => is_wanted && age >= grace,
            };
            if goes {
                wanted = wanted.saturating_sub(self.remove(family, &labels));
            }
        }
    }
}

fn other(id: &ContextId) -> ContextId {
    ContextId::new(id.context, OTHER)
}
