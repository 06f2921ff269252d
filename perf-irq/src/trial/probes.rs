//! What measures each run. It is attached once, so it is the same on every side.

use std::mem::take;
use std::time::Duration;

use super::builder::{Scoring, TrialBuilder};
use super::change::Plan;
use crate::backend::ebpf::has_btf;
use crate::late::{Late, LateBuilder};
use crate::{Backend, Error, Histogram, Session, Snapshot, Split};

pub(super) struct Probes {
    session: Session,
    late: Option<Late>,
    /// Of all wake-ups before this run.
    earlier: Histogram,
}

impl Probes {
    pub fn start(options: &TrialBuilder, scoring: &Scoring, plan: &Plan) -> Result<Self, Error> {
        let mut builder = options.session.clone().no_events().split(Split::Cpu);
        // The workload would inherit our affinity.
        builder.keep_off_cpus &= options.workload.is_empty();
        let figure = if let Scoring::Own(figure) = scoring { Some(*figure) } else { None };
        let has_devices = plan.changes_network() || plan.changes_disk();
        let can_split = builder.request.backend.is_none_or(|it| it == Backend::Ebpf)
            && !builder.is_outside_contexts();
        if figure.is_some_and(|it| it.work().is_some()) || (has_devices && can_split && has_btf()) {
            builder = builder.split(Split::Device);
        }
        let late = figure.is_some_and(|it| it.is_lateness()).then(|| {
            let request = &mut builder.request;
            let mut late = Late::builder().slower_than(Duration::MAX);
            late = take(&mut request.pids).into_iter().fold(late, LateBuilder::pid);
            late = take(&mut request.tids).into_iter().fold(late, LateBuilder::tid);
            request.cpus.iter().fold(late, LateBuilder::cpus)
        });
        let late = late.map(Late::start).transpose()?;
        Ok(Self { session: builder.no_fallback().start()?, late, earlier: Histogram::default() })
    }

    pub fn begin(&mut self) -> Result<(), Error> {
        self.earlier = self.lateness()?;
        self.session.reset()
    }

    /// The interrupts and the wake-ups since [`begin`](Self::begin).
    pub fn end(&mut self) -> Result<(Snapshot, Histogram), Error> {
        let snapshot = self.session.snapshot()?;
        let mut lateness = self.lateness()?;
        lateness.take_off(&self.earlier, 0);
        Ok((snapshot, lateness))
    }

    fn lateness(&self) -> Result<Histogram, Error> {
        self.late.as_ref().map_or(Ok(Histogram::default()), |late| Ok(late.summary()?.histogram))
    }
}
