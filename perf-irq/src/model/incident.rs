use std::time::SystemTime;

use super::{Invocation, Provenance, Switch};

/// A slow call, and all that was measured around it on any CPU.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Incident {
    /// The wall-clock time at which the slow call began.
    pub at: Option<SystemTime>,
    /// Where it was measured: the `host`, its `kernel` release, and the `command`'s words.
    pub origin: Provenance,
    /// The slow call. If several came close together, it is the slowest.
    pub call: Invocation,
    /// The start of what the incident covers, on `CLOCK_MONOTONIC`.
    pub start_ns: u64,
    /// Its end.
    pub end_ns: u64,
    /// Whether calls or switches of that time may be missing.
    pub incomplete: bool,
    /// The names of each call's [`events`](Invocation::events). Only slow calls have counts.
    pub events: Vec<String>,
    /// The calls in the order that they began, the slow ones among them.
    pub calls: Vec<Invocation>,
    /// The task switches in order.
    pub switches: Vec<Switch>,
    /// The `at` of the incident that was given before it within one
    /// [spacing](crate::Builder::incident_spacing), and whose call was less slow. It is not in JSON.
    pub replaces: Option<SystemTime>,
}

impl Incident {
    /// Keeps at most this many calls and as many switches: those nearest to the slow call.
    pub(crate) fn keep_nearest(&mut self, most: usize) {
        let Invocation { start_ns, end_ns, cpu: own_cpu, .. } = self.call;
        let distance = |cpu: u32, start: u64, end: u64| {
            (cpu != own_cpu, start.saturating_sub(end_ns).max(start_ns.saturating_sub(end)))
        };
        self.incomplete |= self.calls.len().max(self.switches.len()) > most;
        self.calls.sort_by_key(|it| distance(it.cpu, it.start_ns, it.end_ns));
        self.switches.sort_by_key(|it| distance(it.cpu, it.start_ns, it.start_ns));
        self.calls.truncate(most);
        self.switches.truncate(most);
        self.calls.sort_by_key(|call| call.start_ns);
        self.switches.sort_by_key(|switch| switch.start_ns);
    }
}
