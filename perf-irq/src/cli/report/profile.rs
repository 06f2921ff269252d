//! Samples added up by stack: what every input becomes and every format is made from.

use std::ops::AddAssign;

use perf_core::data::EventContext;

use super::args::Key;

pub const UNKNOWN: &str = "UNKNOWN";
/// In an [`Origin`]: not recorded, or not asked for.
pub const ABSENT: u32 = u32::MAX;

#[derive(Default)]
pub struct Profile {
    pub events: Vec<Event>,
    pub contexts: Vec<EventContext>,
    pub comms: Vec<String>,
    pub functions: Vec<Function>,
    pub stacks: Vec<Stack>,
    /// Sample records of all events, before any filter.
    pub samples: u64,
    pub lost: u64,
    pub throttled: u64,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub struct Event {
    pub name: String,
    /// The index of the event that leads its group.
    pub leader: Option<usize>,
    /// Whether its period is in nanoseconds.
    pub is_clock: bool,
    /// Its samples before any filter.
    pub samples: u64,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    pub name: Option<String>,
    pub dso: Option<String>,
    pub file: Option<SourceFile>,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceFile {
    pub name: String,
    pub path: String,
}

/// Where samples come from. The first three index the profile's lists.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    pub event: u32,
    pub context: u32,
    pub comm: u32,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
}

pub struct Stack {
    /// [`Origin::words`], then at least one function, leaf first. In one piece it is a hash key
    /// that can be looked up without allocating.
    pub words: Box<[u32]>,
    pub weight: Weight,
}

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub samples: u64,
    pub period: u64,
    /// The sum of the squares of the periods, which says how uneven they are.
    squares: f64,
}

impl Function {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(UNKNOWN)
    }
}

impl SourceFile {
    pub fn at(path: &std::path::Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { name, path: path.to_string_lossy().into_owned() }
    }
}

impl Origin {
    pub const LEN: usize = 6;

    pub fn of_event(event: u32) -> Self {
        Self { event, context: ABSENT, comm: ABSENT, pid: ABSENT, tid: ABSENT, cpu: ABSENT }
    }

    pub fn words(self) -> [u32; Self::LEN] {
        [self.event, self.context, self.comm, self.pid, self.tid, self.cpu]
    }

    /// Without what `keys` don't ask for.
    pub fn by(self, keys: &[Key]) -> Self {
        let kept = |key, value| if keys.contains(&key) { value } else { ABSENT };
        Self {
            event: self.event,
            context: kept(Key::Context, self.context),
            comm: kept(Key::Comm, self.comm),
            pid: kept(Key::Pid, self.pid),
            tid: kept(Key::Tid, self.tid),
            cpu: kept(Key::Cpu, self.cpu),
        }
    }
}

impl Stack {
    pub fn origin(&self) -> Origin {
        let [event, context, comm, pid, tid, cpu] = std::array::from_fn(|index| self.words[index]);
        Origin { event, context, comm, pid, tid, cpu }
    }

    pub fn frames(&self) -> &[u32] {
        &self.words[Origin::LEN..]
    }
}

impl Profile {
    pub fn context(&self, origin: Origin) -> Option<&EventContext> {
        self.contexts.get(origin.context as usize)
    }

    /// The origin's part of a row or stack, if `key` is about the origin and it is known.
    pub fn describe(&self, origin: Origin, key: Key) -> Option<String> {
        let number = |value: u32| (value != ABSENT).then(|| value.to_string());
        match key {
            Key::Context => self.context(origin).map(ToString::to_string),
            Key::Comm => self.comms.get(origin.comm as usize).cloned(),
            Key::Pid => number(origin.pid),
            Key::Tid => number(origin.tid),
            Key::Cpu => number(origin.cpu),
            Key::Symbol | Key::Dso | Key::File => None,
        }
    }
}

impl Weight {
    #[inline]
    pub fn sample(period: u64) -> Self {
        Self { samples: 1, period, squares: period as f64 * period as f64 }
    }

    /// One observation that stands for `periods` samples.
    pub fn delayed(periods: u64) -> Self {
        Self { samples: periods, ..Self::sample(periods) }
    }

    pub fn share_of(self, total: Self) -> f64 {
        self.period as f64 / total.period.max(1) as f64
    }

    /// How many samples of equal weight would be worth as much (Kish's effective size).
    fn effective_samples(self) -> f64 {
        ((self.period as f64).powi(2) / self.squares.max(1.0)).max(1.0)
    }

    pub fn is_even(self) -> bool {
        self.effective_samples() >= self.samples as f64 * (1.0 - 1e-6)
    }

    /// Wilson's 95% interval for the share, which holds up for rare functions too.
    pub fn interval(self, total: Self) -> (f64, f64) {
        const Z: f64 = 1.959_964;
        let (p, n) = (self.share_of(total), total.effective_samples());
        let centre = p + Z * Z / (2.0 * n);
        let reach = Z * (p * (1.0 - p) / n + (Z / (2.0 * n)).powi(2)).sqrt();
        let scale = 1.0 + Z * Z / n;
        (((centre - reach) / scale).clamp(0.0, p), ((centre + reach) / scale).clamp(p, p.max(1.0)))
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
        self.squares += other.squares;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weight(periods: impl IntoIterator<Item = u64>) -> Weight {
        let mut sum = Weight::default();
        periods.into_iter().for_each(|period| sum += Weight::sample(period));
        sum
    }

    #[test]
    fn the_interval_is_wilsons() {
        let (low, high) = weight([7; 10]).interval(weight([7; 100]));
        assert!((low - 0.0552).abs() < 1e-4 && (high - 0.1744).abs() < 1e-4, "{low} {high}");
    }

    #[test]
    fn a_few_heavy_samples_widen_the_interval() {
        let uneven = weight([1; 98].into_iter().chain([1000, 1000]));
        let (low, high) = weight([1000]).interval(uneven);
        assert!(!uneven.is_even() && high - low > 0.7, "{low} {high}");
    }
}
