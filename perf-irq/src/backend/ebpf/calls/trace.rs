//! Reads single calls from the trace rings, and gathers the slow ones into incidents.

use std::ops::Range;
use std::time::{Duration, Instant};

use perf_ebpf::layout::CallRecord;

use super::decoder::Decoder;
use super::incidents::Incidents;
use super::window::Windows;
use crate::backend::Request;
use crate::backend::clock::{self, Steps};
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::table::Table;
use crate::model::activity::Activity;
use crate::{Error, Invocation};

pub(crate) struct Trace {
    records: Table<CallRecord>,
    windows: Option<Windows>,
    pub incidents: Option<Incidents>,
    /// The least time of a listed call, once the probe's cost is off.
    pub threshold: Duration,
    /// Calls that ended before this may be in no snapshot, so they are not listed.
    since_ns: u64,
    /// Every record from before this has been read.
    pub read_until: Instant,
}

impl Trace {
    /// Call it before any program is attached.
    pub fn new(probe: &Probe, request: &Request, threshold: Duration) -> Result<Self, Error> {
        let keys = request.call_columns().events;
        let has_window = probe.plan.settings.window != 0;
        Ok(Self {
            records: probe.object.table("CALLS")?,
            windows: if has_window { Some(Windows::new(probe)?) } else { None },
            incidents: request.around.map(|it| Incidents::new(it, request.incident_spacing, keys)),
            threshold,
            since_ns: 0,
            read_until: Instant::now(),
        })
    }

    /// Gives the programs the threshold. They compare times as measured, so they let a few more
    /// calls through than are listed.
    pub fn publish_threshold(&self, Decoder { probe, correction, calibration, .. }: &Decoder) {
        let cost = calibration.least_costs().first().copied().flatten();
        // Nothing is taken off an NMI handler.
        let cost = cost.filter(|_| !probe.plan.untraced.nmi && !self.threshold.is_zero());
        let least = cost.map_or(0, |cost| cost.handler.inside.min(cost.softirq.inside));
        let raw = self.threshold_ns().saturating_add(correction.taken_off(least));
        probe.cpus().for_each(|(_, cpu)| cpu.trace_threshold.set(raw));
    }

    fn threshold_ns(&self) -> u64 {
        self.threshold.as_nanos().try_into().unwrap_or(u64::MAX)
    }

    /// Drops what the rings hold. Call it after the rows were reset.
    pub fn discard(&mut self, probe: &Probe) {
        self.since_ns = clock::now_ns();
        for ring in probe.cpus().flat_map(|(_, cpu)| &cpu.rings) {
            ring.tail.set(ring.head.get());
        }
    }

    /// The calls since the last drain, in the order that they ended.
    pub fn drain(&mut self, decoder: &mut Decoder) -> Vec<Invocation> {
        let (mut calls, started, probe) = (Vec::new(), Instant::now(), decoder.probe);
        let slots = CallRecord::slots(probe.plan.settings.slots, probe.plan.settings.parts);
        for (number, cpu) in probe.cpus() {
            for ring in &cpu.rings {
                let table = |index| self.records.get(index);
                ring.drain(table, slots, |record| calls.extend(decoder.invocation(number, record)));
            }
        }
        calls.retain(|call| call.end_ns >= self.since_ns && call.time_ns >= self.threshold_ns());
        self.read_until = started;
        let steps = Steps::update();
        calls.iter_mut().for_each(|call| call.at = steps.wall_time(call.start_ns));
        calls.sort_by_key(|call| call.end_ns);
        if let Some(pauses) = &mut decoder.pauses {
            pauses.mark(&mut calls);
        }
        calls
    }

    /// Makes the window readable up to now, and completes the incidents whose time has passed.
    pub fn advance(&mut self, decoder: &mut Decoder) {
        let now_ns = clock::now_ns();
        let slow = if self.incidents.is_some() { self.drain(decoder) } else { Vec::new() };
        let Some(windows) = &mut self.windows else { return };
        windows.look_for_losses(decoder.probe);
        if let Some(incidents) = &mut self.incidents {
            slow.into_iter().for_each(|call| incidents.add(call));
            let cpus: Vec<_> = decoder.probe.plan.cpus.iter().collect();
            incidents.complete(now_ns, &cpus, |cpu, span| windows.activity(decoder, cpu, span));
        }
    }

    /// What a CPU did in a time that ended before the last [`advance`](Self::advance).
    pub fn activity(&self, decoder: &mut Decoder, cpu: u32, span: &Range<u64>) -> Option<Activity> {
        Some(self.windows.as_ref()?.activity(decoder, cpu, span))
    }
}
