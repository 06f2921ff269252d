//! Pairs the functions of two profiles.

use std::borrow::Cow;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Event, Function, Histogram, Key, Origin, Profile, Weight};
use crate::comparable::{Mismatch, Side};
use crate::{Error, Significance, Warning};

/// With fewer samples than this in both profiles together, a change is not tested.
const FEWEST_SAMPLES: u64 = 10;

/// Profile B against profile A, for one event. It compares periods and not shares, since one
/// function that grows lowers the share of every other. So both should cover the same work,
/// unless both counted their [packets](Profile::packets).
///
/// ```no_run
/// use perf_irq::profile::{Comparison, Key, Profile};
///
/// let [a, b] = ["before.data", "after.data"].map(|path| Profile::read(path, &Default::default()));
/// for row in Comparison::new(&a?, &b?, &[Key::Symbol])?.rows.iter().take(3) {
///     println!("{}: {:+} +- {:.0}", row.function.name(), row.change(), row.margin());
/// }
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The first event of which both have samples.
    pub event: Event,
    /// All of its samples.
    pub total: Difference,
    /// The greatest change first, up or down: for each packet, where both counted those.
    pub rows: Vec<Difference>,
    /// How the profiles differ in what they cover. Each has its own [`Profile::warnings`] too.
    pub warnings: Vec<Warning>,
    pub(crate) keys: Vec<Key>,
    pub(crate) sides: [ProfileInfo; 2],
}

/// What a printed comparison says about one of its profiles.
#[derive(Clone, Debug)]
pub(crate) struct ProfileInfo {
    pub file: Option<String>,
    pub started_at: Option<std::time::SystemTime>,
    pub origin: crate::Provenance,
    pub packets: Option<u64>,
    pub warnings: Vec<Warning>,
}

/// One row in both profiles of a [`Comparison`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Difference {
    /// Its samples' `context`, `comm`, `pid`, `tid`, `cpu` and tracepoint `field`.
    pub origin: Origin,
    /// The function.
    pub function: Function,
    /// Its own samples in A and in B.
    pub weights: [Weight; 2],
    /// Whether A and B cover the same CPUs, tasks and contexts, as far as this row goes.
    is_comparable: bool,
    /// The same for each packet, if both profiles counted their [packets](Profile::packets).
    pub per_packet: Option<PerPacket>,
}

/// A [`Difference`] for each packet that was received. It holds even if the traffic differed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PerPacket {
    /// The period in A and in B: events, or nanoseconds for a clock.
    pub periods: [f64; 2],
    /// B's minus A's.
    pub change: f64,
    /// The sampling error of the change, at 95% confidence.
    pub margin: f64,
    /// A test takes ten samples, of profiles that cover the same contexts.
    pub significance: Significance,
}

impl PerPacket {
    fn new(weights: [Weight; 2], packets: [u64; 2], is_comparable: bool) -> Self {
        let packets = packets.map(|count| count as f64);
        let periods = [0, 1].map(|side| weights[side].period as f64 / packets[side]);
        let (change, margin) = (periods[1] - periods[0], Weight::margin_for_each(weights, packets));
        let samples = weights[0].samples.saturating_add(weights[1].samples);
        let is_tested = is_comparable && samples >= FEWEST_SAMPLES;
        let significance = Significance::of(is_tested.then_some(change.abs() > margin));
        Self { periods, change, margin, significance }
    }
}

impl Comparison {
    /// Tells rows apart by `keys`, as [`Profile::histograms`] does.
    pub fn new(a: &Profile, b: &Profile, keys: &[Key]) -> Result<Self, Error> {
        let (profiles, mismatch) = ([a, b], mismatch([a, b]));
        if keys.contains(&Key::Layer) {
            profiles.into_iter().try_for_each(Profile::check_layers)?;
        }
        let [in_a, in_b] = profiles.map(|profile| profile.histograms(keys));
        let namesake = |it: &Histogram| in_b.iter().find(|other| other.event.name == it.event.name);
        let Some((a, b)) = in_a.iter().find_map(|it| Some((it, namesake(it)?))) else {
            let [a, b] = [&in_a, &in_b].map(|all| match all.first() {
                Some(first) => first.event.name.as_str(),
                None => "no samples",
            });
            return Err(Error::usage(format!(
                "the profiles have no event in common: one has {a}, and the other {b}; record both alike"
            )));
        };
        let (mut rows, mut places) = (Vec::new(), FxHashMap::default());
        for (side, histogram) in [a, b].into_iter().enumerate() {
            for row in histogram.rows.iter().filter(|row| row.own.samples > 0) {
                // Line numbers move between boots.
                let context = row.origin.context.clone().map(|id| id.on_line(None, None));
                let (origin, mut function) =
                    (Origin { context, ..row.origin.clone() }, row.function.clone());
                function.name = function.name.map(|name| Self::paired_name(&name).into_owned());
                let place = *places.entry((origin.clone(), function.clone())).or_insert(rows.len());
                if place == rows.len() {
                    rows.push(Difference { origin, function, ..Default::default() });
                }
                rows[place].weights[side] += row.own;
            }
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.change().abs()));
        let is_comparable = !mismatch.in_sums && !mismatch.in_contexts;
        let packets = profiles[0].packets().zip(profiles[1].packets()).map(<[_; 2]>::from);
        for row in &mut rows {
            let is_in_both = row.origin.context.as_ref().is_some_and(|context| {
                let is_it = |id: &crate::ContextId| id.clone().on_line(None, None) == *context;
                profiles.iter().all(|profile| profile.contexts.iter().any(is_it))
            });
            row.is_comparable = is_comparable || (is_in_both && !mismatch.in_sums);
            let is_comparable = is_in_both || !mismatch.in_contexts;
            row.per_packet = packets.map(|it| PerPacket::new(row.weights, it, is_comparable));
        }
        // Without packets all are equal, and keep their order.
        let size = |row: &Difference| row.per_packet.map_or(0.0, |it| it.change.abs());
        rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let weights = [a.total, b.total];
        let per_packet = packets.map(|it| PerPacket::new(weights, it, !mismatch.in_contexts));
        let total = Difference { weights, is_comparable, per_packet, ..<_>::default() };
        let sides = profiles.map(|profile| ProfileInfo {
            file: profile.file.clone(),
            started_at: profile.started_at,
            origin: profile.provenance.clone(),
            packets: profile.packets(),
            warnings: profile.warnings.clone(),
        });
        let (event, warnings) = (a.event.clone(), mismatch.warnings);
        Ok(Self { event, total, rows, warnings, keys: keys.to_vec(), sides })
    }

    /// The name by which a function is paired. A BPF program's is without its tag, which changes
    /// with its code.
    ///
    /// ```
    /// # use perf_irq::profile::Comparison;
    /// assert_eq!(Comparison::paired_name("bpf_prog_6deef7357e7b4530_filter"), "bpf_prog_filter");
    /// ```
    pub fn paired_name(name: &str) -> Cow<'_, str> {
        let is_tag = |tag: &str| tag.len() == 16 && tag.bytes().all(|it| it.is_ascii_hexdigit());
        match name.strip_prefix("bpf_prog_").and_then(|rest| rest.split_once('_')) {
            Some((tag, program)) if is_tag(tag) => format!("bpf_prog_{program}").into(),
            _ => name.into(),
        }
    }
}

fn mismatch(profiles: [&Profile; 2]) -> Mismatch {
    let mut found = Mismatch::between(profiles.map(|profile| {
        // A filter can leave the same contexts of two recordings that selected others.
        let kept = BTreeSet::from_iter(profile.stacks.iter().map(|it| it.origin().context));
        let contexts = kept.iter().filter_map(|&at| profile.contexts.get(at as usize));
        Side {
            coverage: profile.coverage.as_ref(),
            origin: &profile.provenance,
            cpus: &[],
            elapsed_ns: profile.elapsed_ns,
            contexts: contexts.cloned().collect(),
        }
    }));
    if profiles.iter().all(|profile| !profile.contexts.is_empty()) {
        let stacks = profiles.map(|it| if it.has_stacks { "recorded" } else { "none" }.into());
        found.note("stacks", stacks, "so only one leaves out the samples that hit the probes");
    }
    let packets = profiles.map(|it| if it.packets.is_some() { "counted" } else { "none" }.into());
    found.note("packets", packets, "so there are no figures for each");
    found
}

impl Difference {
    /// B's period minus A's.
    pub fn change(&self) -> i128 {
        i128::from(self.weights[1].period) - i128::from(self.weights[0].period)
    }

    /// The sampling error of [`change`](Self::change), at 95% confidence.
    pub fn margin(&self) -> f64 {
        self.weights[0].margin(self.weights[1])
    }

    /// Whether the change was tested, and exceeds the [`margin`](Self::margin).
    pub fn is_significant(&self) -> bool {
        self.significance() == Significance::BeyondSpread
    }

    /// A test takes ten samples, of profiles that cover the same.
    pub fn significance(&self) -> Significance {
        let samples = self.weights[0].samples.saturating_add(self.weights[1].samples);
        let is_tested = self.is_comparable && samples >= FEWEST_SAMPLES;
        Significance::of(is_tested.then(|| self.change().abs() as f64 > self.margin()))
    }

    /// Its value for `key` as text.
    pub fn text(&self, key: Key) -> Option<String> {
        self.function.text(key).or_else(|| self.origin.text(key))
    }
}
