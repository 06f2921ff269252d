//! The events that a machine can't count, and why.

use std::path::Path;
use std::time::{Duration, Instant};

use perf_core::{Event, EventClass, EventList, OpenErrorKind, OpenOptions};

use super::CONTEXT_EVENTS;
use crate::{CountState, Error, Setting, Snapshot, Warning, WarningKind, message};

const NO_PMU: &str = "this machine has no PMU; in a virtual machine, have the hypervisor expose it";
const NO_SUCH_EVENT: &str = "the kernel or the measured CPUs have no such event";
const NO_COUNTER: &str = "it is not a counter that can be read here";

/// A real counter takes some tens of nanoseconds to read, and an exit to a hypervisor about a
/// thousand or more.
const DEAR_READ: Duration = Duration::from_nanos(500);
/// Both default events are read when a call begins and when it ends.
const READS_A_CALL: u32 = 4;

/// What a session has to say about the events that it lacks.
#[derive(Default)]
pub(super) struct Absent {
    /// For each event, why it would not be supported.
    reasons: Vec<&'static str>,
    left_out: Option<Warning>,
}

impl Absent {
    /// The default events, or none if they can't be opened or are dear to read: calls and times are still useful.
    pub fn default_events(&mut self) -> Result<EventList, Error> {
        let trial: EventList = "cycles:u".parse()?;
        let opened =
            trial.events().try_for_each(|it| OpenOptions::this_thread().open(it).map(drop));
        match opened {
            Err(error) if error.kind() == OpenErrorKind::NotSupported => Ok(EventList::default()),
            Err(error) if error.kind() == OpenErrorKind::Permission => {
                let message = format!("the default events are left out: {error}");
                let warning = Warning::new(WarningKind::EventNotCounted, message);
                self.left_out = trial.events().any(has_pmu).then(|| warning.about(CONTEXT_EVENTS));
                Ok(EventList::default())
            }
            _ => self.unless_dear(read_cost("cycles:u").zip(read_cost("dummy:u"))),
        }
    }

    /// `costs` are those of reading a hardware counter, and of the system call alone.
    fn unless_dear(&mut self, costs: Option<(Duration, Duration)>) -> Result<EventList, Error> {
        let cost = costs.map(|(hardware, plain)| hardware.saturating_sub(plain));
        let Some(cost) = cost.filter(|cost| *cost > DEAR_READ) else {
            return CONTEXT_EVENTS.parse();
        };
        let message = message!(
            "the default events are left out: reading them would add {} ns to each interrupt, as where a hypervisor traps the PMU; {} counts them all the same",
            (cost * READS_A_CALL).as_nanos(),
            Setting::Events.with(CONTEXT_EVENTS)
        );
        self.left_out =
            Some(Warning::new(WarningKind::EventNotCounted, message).about(CONTEXT_EVENTS));
        Ok(EventList::default())
    }

    pub fn prepare(&mut self, events: &EventList) {
        let reason = |event: &Event| match event.class() {
            _ if event.tool().is_some() => NO_COUNTER,
            EventClass::Hardware if !has_pmu(event) => NO_PMU,
            _ => NO_SUCH_EVENT,
        };
        self.reasons = events.events().map(reason).collect();
    }

    pub fn explain(&self, mut snapshot: Snapshot) -> Snapshot {
        snapshot.warn_all(self.left_out.clone());
        for reason in [NO_PMU, NO_SUCH_EVENT, NO_COUNTER] {
            let events = snapshot.events.iter().zip(&self.reasons).enumerate();
            let names: Vec<_> = events
                .filter(|(place, (_, own))| **own == reason && is_unsupported(&snapshot, *place))
                .map(|(_, (event, _))| event.name.as_str())
                .collect();
            if !names.is_empty() {
                let names = names.join(", ");
                let message = format!("cannot count {names}: {reason}");
                snapshot.warn(Warning::new(WarningKind::EventNotSupported, message).about(names));
            }
        }
        snapshot
    }
}

/// The time of one undisturbed read of a running counter.
fn read_cost(event: &str) -> Option<Duration> {
    const READS: u32 = 8;
    let list: EventList = event.parse().ok()?;
    let counter = OpenOptions::this_thread().open(list.events().next()?).ok()?;
    counter.enable().ok()?;
    let batch = |_| {
        let started = Instant::now();
        (0..READS).try_for_each(|_| counter.read().map(drop)).ok()?;
        Some(started.elapsed() / READS)
    };
    (0..16).filter_map(batch).min()
}

fn is_unsupported(snapshot: &Snapshot, place: usize) -> bool {
    let mut states = snapshot.rows.iter().map(|row| Some(row.events.get(place)?.state));
    !snapshot.rows.is_empty() && states.all(|state| state == Some(CountState::NotSupported))
}

/// Sysfs tells this even to those who may open no event.
fn has_pmu(event: &Event) -> bool {
    let pmus = Path::new("/sys/bus/event_source/devices");
    event.instances().iter().any(|instance| pmus.join(instance.pmu()).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_events_are_left_out_where_a_read_traps() {
        let with_read_of = |ns: u64| {
            let (mut absent, plain) = (Absent::default(), Duration::from_nanos(900));
            let events = absent.unless_dear(Some((plain + Duration::from_nanos(ns), plain)));
            (events.unwrap().len(), absent.explain(Snapshot::default()).warnings)
        };
        assert_eq!(with_read_of(40), (2, Vec::new()));
        let (events, warnings) = with_read_of(1500);
        assert!(events == 0 && warnings[0].message.contains("add 6000 ns to each"), "{warnings:?}");
    }
}
