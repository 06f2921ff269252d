//! Keeps what the moving window held around each slow call.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::decoder::bare_invocation;
use crate::backend::clock::Steps;
use crate::model::activity::Activity;
use crate::{Incident, Invocation, Victim};

/// Slow calls that follow each other make one incident, of up to this many times the time around one.
const LONGEST: u64 = 8;
/// The most calls of one incident, and of all that wait to be fetched.
const MAX_CALLS: usize = 20_000;
const MAX_WAITING_CALLS: usize = 200_000;

/// Slow calls, and the time around them.
struct Pending {
    slow: Vec<Invocation>,
    span: Range<u64>,
}

#[derive(Default)]
pub(crate) struct Incidents {
    around_ns: u64,
    spacing_ns: u64,
    events: Vec<String>,
    pending: VecDeque<Pending>,
    /// A slow call that ends before this starts no incident.
    quiet_until_ns: u64,
    done: Vec<Incident>,
    pub slow_calls: u64,
    /// Slow calls for whose incident there was no room.
    pub lost: u64,
}

impl Incidents {
    pub fn new(around: Duration, spacing: Duration, events: Vec<String>) -> Self {
        let [around_ns, spacing_ns] = [around, spacing].map(|time| time.as_nanos() as u64);
        Self { around_ns, spacing_ns, events, ..Self::default() }
    }

    /// Takes slow calls in the order that they ended.
    pub fn add(&mut self, call: Invocation) {
        self.slow_calls += 1;
        let span = call.start_ns.saturating_sub(self.around_ns)..call.end_ns + self.around_ns;
        if let Some(last) = self.pending.back_mut()
            && call.start_ns < last.span.end
            && call.end_ns <= last.slow[0].end_ns + LONGEST * self.around_ns
        {
            last.span = last.span.start.min(span.start)..last.span.end.max(span.end);
            last.slow.push(call);
        } else if call.end_ns >= self.quiet_until_ns {
            self.quiet_until_ns = call.end_ns.saturating_add(self.spacing_ns);
            self.pending.push_back(Pending { slow: vec![call], span });
        }
    }

    /// Completes those whose time has passed by `now_ns`. `read` gives each CPU's activity.
    pub fn complete(
        &mut self,
        now_ns: u64,
        cpus: &[u32],
        mut read: impl FnMut(u32, &Range<u64>) -> Activity,
    ) {
        while let Some(pending) = self.pending.pop_front_if(|it| it.span.end <= now_ns) {
            if self.done.iter().map(|it| it.calls.len() + it.switches.len()).sum::<usize>()
                >= MAX_WAITING_CALLS
            {
                self.lost += pending.slow.len() as u64;
            } else {
                let incident = self.incident(pending, cpus, &mut read);
                self.done.push(incident);
            }
        }
    }

    fn incident(
        &self,
        Pending { slow, span }: Pending,
        cpus: &[u32],
        read: &mut impl FnMut(u32, &Range<u64>) -> Activity,
    ) -> Incident {
        let call = slow.iter().max_by_key(|call| call.time_ns).cloned().unwrap_or_default();
        let mut incident = Incident {
            at: call.at,
            origin: crate::Provenance::here(),
            call,
            start_ns: span.start,
            end_ns: span.end,
            events: self.events.clone(),
            ..Incident::default()
        };
        let steps = Steps::update();
        let key = |call: &Invocation| (call.cpu, call.start_ns, call.end_ns);
        let slow_keys: std::collections::HashSet<_> = slow.iter().map(key).collect();
        for &cpu in cpus {
            let activity = read(cpu, &span);
            incident.incomplete |= !activity.is_whole(&span);
            let calls = activity.calls.iter().filter(|call| call.part.is_none()).map(|call| {
                let task = activity.task_at(call.span.start);
                Invocation {
                    at: steps.wall_time(call.span.start),
                    victim: Victim {
                        pid: task.and_then(|task| task.pid),
                        comm: task.map(|task| task.comm.clone()),
                        cgroup: None,
                    },
                    events: vec![None; self.events.len()],
                    ..bare_invocation(cpu, call)
                }
            });
            incident.calls.extend(calls.filter(|call| !slow_keys.contains(&key(call))));
            for mut switch in activity.switches.into_iter().filter(|it| it.start_ns >= span.start) {
                switch.at = steps.wall_time(switch.start_ns);
                incident.switches.push(switch);
            }
            if incident.calls.len().max(incident.switches.len()) > 2 * MAX_CALLS {
                incident.keep_nearest(MAX_CALLS);
            }
        }
        incident.calls.extend(slow);
        incident.keep_nearest(MAX_CALLS);
        incident
    }

    pub fn take(&mut self) -> Vec<Incident> {
        std::mem::take(&mut self.done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The spans of the incidents of slow calls of 10 ns that begin at these times.
    fn spans(spacing_ns: u64, starts: impl IntoIterator<Item = u64>) -> Vec<(u64, u64)> {
        let [around, spacing] = [100, spacing_ns].map(Duration::from_nanos);
        let mut incidents = Incidents::new(around, spacing, Vec::new());
        for start_ns in starts {
            incidents.add(Invocation { start_ns, end_ns: start_ns + 10, ..Invocation::default() });
        }
        incidents.complete(u64::MAX, &[0], |_, _| Activity::default());
        incidents.take().iter().map(|it| (it.start_ns, it.end_ns)).collect()
    }

    #[test]
    fn slow_calls_close_together_make_one_incident_of_bounded_length() {
        assert_eq!(spans(0, [1000, 1100, 1300]), [(900, 1210), (1200, 1410)]);
        assert_eq!(spans(0, (1000..2000).step_by(50)), [(900, 1910), (1750, 2060)]);
        assert_eq!(spans(5000, (1000..7000).step_by(500)), [(900, 1110), (5900, 6110)]);
    }
}
