//! The events that a machine can't count, and why.

use std::path::Path;

use perf_core::{Event, EventClass, EventList, OpenErrorKind, OpenOptions};

use super::CONTEXT_EVENTS;
use crate::{CountState, Error, Snapshot, Warning, WarningKind};

const NO_PMU: &str = "this machine has no PMU; in a virtual machine, have the hypervisor expose it";
const NO_SUCH_EVENT: &str = "the kernel or the measured CPUs have no such event";
const NO_COUNTER: &str = "it is not a counter that can be read here";

/// What a session has to say about the events that it lacks.
#[derive(Default)]
pub(super) struct Absent {
    /// For each event, why it would not be supported.
    reasons: Vec<&'static str>,
    left_out: Option<Warning>,
}

impl Absent {
    /// The default events, or none if they can't be opened: calls and times are still useful.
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
            _ => Ok(CONTEXT_EVENTS.parse()?),
        }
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

fn is_unsupported(snapshot: &Snapshot, place: usize) -> bool {
    let mut states = snapshot.rows.iter().map(|row| Some(row.events.get(place)?.state));
    !snapshot.rows.is_empty() && states.all(|state| state == Some(CountState::NotSupported))
}

/// Sysfs tells this even to those who may open no event.
fn has_pmu(event: &Event) -> bool {
    let pmus = Path::new("/sys/bus/event_source/devices");
    event.instances().iter().any(|instance| pmus.join(instance.pmu()).exists())
}
