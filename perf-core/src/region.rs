//! Counting a stretch of one's own code.

use std::marker::PhantomData;

use crate::counter::CounterSet;
use crate::{Error, Event, EventClass, EventList, Group, OpenErrorKind, OpenOptions, Reading};

/// Counts events on the calling thread, while it is enabled. It needs neither BPF nor root.
///
/// ```
/// # let Ok(_) = perf_core::Region::new("page-faults") else { return Ok(()) };
/// let mut region = perf_core::Region::new("instructions:u,page-faults:u")?;
/// let (_text, counts) = region.measure(|| "x".repeat(1 << 20))?;
/// for (name, count) in counts.iter() {
///     println!("{name}: {count:?}");
/// }
/// # Ok::<(), perf_core::Error>(())
/// ```
///
/// The events form one group, so all of them cover the same stretch. The counts include the few
/// instructions that return from enabling and call for disabling; measure an empty closure to
/// learn how many. Without the rights to count in the kernel, an event that names no mode counts
/// in user mode only, and its name gains `:u`.
#[derive(Debug)]
pub struct Region {
    names: Vec<String>,
    counters: CounterSet,
    at_reset: Vec<(usize, Option<Reading>)>,
    /// The counters follow the thread that opened them, so the region must stay there too.
    thread_bound: PhantomData<*const ()>,
}

/// What a [`Region`] counted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegionCounts {
    counts: Vec<(String, Option<u64>)>,
    scaled: bool,
}

impl Region {
    /// Opens the events of a string such as `instructions:u,cycles:u`, disabled.
    pub fn new(events: &str) -> Result<Self, Error> {
        Self::with_events(&events.parse()?)
    }

    /// The same for events that are already parsed.
    pub fn with_events(events: &EventList) -> Result<Self, Error> {
        let of_no_thread =
            |event: &&Event| matches!(event.class(), EventClass::PackageWide | EventClass::Tool);
        if let Some(event) = events.events().find(of_no_thread) {
            let name = event.name();
            return Err(Error::usage(format_args!("{name} can't be counted for one thread")));
        }
        let open = |events: &EventList| {
            let all: Vec<Event> = events.events().cloned().collect();
            let names = all.iter().map(|event| event.name().to_owned()).collect();
            let group = Vec::from_iter((!all.is_empty()).then(|| Group::new(all)));
            CounterSet::open(&group, OpenOptions::this_thread(), |_, _| true).map(|c| (names, c))
        };
        let (names, counters) = match open(events) {
            Err(error) if error.kind() == OpenErrorKind::Permission => open(&events.user_only())?,
            result => result?,
        };
        Ok(Self { names, at_reset: counters.read()?, counters, thread_bound: PhantomData })
    }

    /// Sets the counts to 0.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.at_reset = self.counters.read()?;
        Ok(())
    }

    /// Starts counting, or goes on with it.
    #[inline]
    pub fn enable(&mut self) -> Result<(), Error> {
        self.counters.enable()
    }

    /// Stops counting, and keeps the counts.
    #[inline]
    pub fn disable(&mut self) -> Result<(), Error> {
        self.counters.disable()
    }

    /// The counts since the last reset.
    pub fn read(&self) -> Result<RegionCounts, Error> {
        let counts = self.names.iter().map(|name| (name.clone(), None)).collect();
        let mut result = RegionCounts { counts, scaled: false };
        for ((event, now), (_, before)) in self.counters.read()?.into_iter().zip(&self.at_reset) {
            let Some(added) = now.map(|now| now.since(&before.unwrap_or_default())) else {
                continue;
            };
            result.scaled |= added.running_ns < added.enabled_ns;
            result.counts[event].1 = match added.enabled_ns {
                0 => Some(added.value),
                _ => added.scaled(),
            };
        }
        Ok(result)
    }

    /// Resets, and counts one call of `code`.
    #[inline]
    pub fn measure<T>(&mut self, code: impl FnOnce() -> T) -> Result<(T, RegionCounts), Error> {
        self.reset()?;
        self.enable()?;
        // Without this the compiler could move pure work out from between the two calls.
        let value = std::hint::black_box(std::hint::black_box(code)());
        self.disable()?;
        Ok((value, self.read()?))
    }
}

impl RegionCounts {
    /// An event's count, by its name with or without a `:u` that it gained. `None` if the machine
    /// lacks the event, or never had a counter free for it.
    pub fn get(&self, name: &str) -> Option<u64> {
        let gained_u = |own: &str| matches!(own.strip_prefix(name), Some(":u" | "u"));
        let exact = self.iter().find(|(own, _)| *own == name);
        exact.or_else(|| self.iter().find(|(own, _)| gained_u(own)))?.1
    }

    /// Each event's name and count, in the order written.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<u64>)> {
        self.counts.iter().map(|(name, count)| (name.as_str(), *count))
    }

    /// Whether the counters ran for only part of the time, which makes the counts estimates.
    pub fn is_scaled(&self) -> bool {
        self.scaled
    }
}
