//! Arm's counters are 32 bits wide unless asked otherwise, and interrupt each time they overflow.

use crate::{Attr, Instance};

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
