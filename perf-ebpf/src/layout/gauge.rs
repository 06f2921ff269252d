use super::MAX_EVENTS;
use crate::Word;

/// The pairs of programs whose coldness is gauged. Each is as cold as its own calls are rare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Handler,
    Vector,
    Softirq,
}
pub const WAYS: usize = 3;

/// What the first walks took more than the second, on one CPU and way. The sums are signed.
#[derive(Default)]
#[repr(C)]
pub struct Gauge {
    /// The pauses since the last walks, and whether the call before this one made them.
    pub unused_ns: Word,
    pub walked_last: Word,
    /// The nanoseconds of the latest reading. Each call after a pause is charged with it.
    pub latest: Word,
    /// The event that the next walks read.
    pub event: Word,
    /// For the walks in progress: the second's time and count less the first's, and whether the
    /// event failed to count.
    pub time: Word,
    pub count: Word,
    pub missed: Word,
    /// How many readings there were, and the sum of their nanoseconds.
    pub walks: Word,
    pub cold: Word,
    pub events: [GaugedEvent; MAX_EVENTS],
}

/// The sums of the walks that read one event.
#[derive(Default)]
#[repr(C)]
pub struct GaugedEvent {
    pub readings: Word,
    pub count: Word,
    pub time: Word,
}
