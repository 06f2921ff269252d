//! Keeps what the moving window held around each slow call.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, SystemTime};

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
    /// It takes the place of the one before it, in the same spacing.
    is_worse: bool,
}

#[derive(Default)]
pub(crate) struct Incidents {
    around_ns: u64,
    spacing_ns: u64,
    events: Vec<String>,
    pending: VecDeque<Pending>,
    /// A slow call that ends before this starts an incident only if it is the slowest of its spacing.
    quiet_until_ns: u64,
    slowest_ns: u64,
    /// Whether the spacing of the last completed incident has one, and the time of the last that was fetched.
    has_one: bool,
    given_at: Option<SystemTime>,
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
            self.slowest_ns = self.slowest_ns.max(call.time_ns);
            last.slow.push(call);
        } else if call.end_ns >= self.quiet_until_ns {
            self.quiet_until_ns = call.end_ns.saturating_add(self.spacing_ns);
            self.slowest_ns = call.time_ns;
            self.pending.push_back(Pending { slow: vec![call], span, is_worse: false });
        } else if call.time_ns > self.slowest_ns && self.spacing_ns > 0 {
            self.slowest_ns = call.time_ns;
            let is_worse = self.pending.pop_back().is_none_or(|lesser| lesser.is_worse);
            self.pending.push_back(Pending { slow: vec![call], span, is_worse });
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
                >= perf_core::internal::within_memory(MAX_WAITING_CALLS, 512)
            {
                self.lost += pending.slow.len() as u64;
                self.has_one &= pending.is_worse;
            } else {
                let replaces = match pending.is_worse && self.has_one {
                    true => self.done.pop().map_or(self.given_at, |lesser| lesser.replaces),
                    false => None,
                };
                let incident = self.incident(pending, cpus, &mut read);
                self.done.push(Incident { replaces, ..incident });
                self.has_one = true;
            }
        }
    }

    fn incident(
        &self,
        Pending { slow, span, .. }: Pending,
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
        self.given_at = self.done.last().map_or(self.given_at, |last| last.at);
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
    fn the_slowest_call_of_a_spacing_takes_the_place_of_the_others() {
        let [around, spacing] = [100, 10_000].map(Duration::from_nanos);
        let mut incidents = Incidents::new(around, spacing, Vec::new());
        let at = |ns| Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(ns));
        let mut fetch = |calls: &[(u64, u64)]| {
            for &(start_ns, time_ns) in calls {
                let end_ns = start_ns + time_ns;
                incidents.add(Invocation {
                    at: at(start_ns),
                    start_ns,
                    end_ns,
                    time_ns,
                    ..Invocation::default()
                });
                incidents.complete(start_ns, &[0], |_, _| Activity::default());
            }
            incidents.complete(u64::MAX, &[0], |_, _| Activity::default());
            Vec::from_iter(incidents.take().iter().map(|it| (it.call.time_ns, it.replaces)))
        };
        assert_eq!(fetch(&[(1000, 10), (2000, 20), (3000, 15)]), [(20, None)]);
        assert_eq!(fetch(&[(4000, 20)]), []);
        assert_eq!(fetch(&[(5000, 30), (6000, 5), (7000, 40)]), [(40, at(2000))]);
        assert_eq!(fetch(&[(8000, 50), (12_000, 1), (13_000, 2)]), [(50, at(7000)), (2, None)]);
    }

    #[test]
    fn slow_calls_close_together_make_one_incident_of_bounded_length() {
        assert_eq!(spans(0, [1000, 1100, 1300]), [(900, 1210), (1200, 1410)]);
        assert_eq!(spans(0, (1000..2000).step_by(50)), [(900, 1910), (1750, 2060)]);
        assert_eq!(spans(5000, (1000..7000).step_by(500)), [(900, 1110), (5900, 6110)]);
    }
}
