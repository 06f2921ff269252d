//! Arm's counters are 32 bits wide unless asked otherwise, and interrupt each time they overflow.

use super::{Counter, OpenErrorKind, OpenOptions};
use crate::{Attr, Event, EventClass, EventList, Instance};

/// The format `long` of Arm's core PMUs, in `config1`.
const LONG: u64 = 1;

fn is_narrow(instance: &Instance) -> bool {
    ["armv8", "armv9"].iter().any(|family| instance.pmu().starts_with(family))
}

pub(super) fn widen(attr: &mut Attr, instance: &Instance) {
    // Any other bit there is the user's own choice, and some don't go with this one.
    if is_narrow(instance) && attr.config1 == 0 {
        attr.config1 = LONG;
    }
}

/// Whether `events` have a use for 64 bits on `cpu`, and then all fit on its PMU at once.
///
/// Before Armv8.5 a wide event other than `cycles` takes two counters. To make room by
/// multiplexing would cost far more interrupts than the overflows do.
pub fn fit_when_wide(events: &EventList, cpu: u32) -> bool {
    let applies = |event: &&Event| {
        event.class() == EventClass::Hardware
            && event.instances().iter().any(|instance| instance.serves(cpu) && is_narrow(instance))
    };
    // The kernel refuses a group that can't fit. This one is never enabled.
    let options = OpenOptions::this_thread().on_cpu(cpu).wide(true);
    let mut group: Vec<Counter> = Vec::new();
    for event in events.events().filter(applies) {
        match options.leader(group.first()).open(event) {
            Ok(counter) => group.push(counter),
            Err(error) if error.kind() == OpenErrorKind::NotSupported => {}
            Err(_) => return false,
        }
    }
    !group.is_empty()
}
