//! Where the intervals come from: the probes, or /proc for those who may not attach them.

use perf_irq::{Backend, ErrorKind, Session, Split};

use super::args::Args;
use super::stats::Stats;
use crate::options::MeasureArgs;

/// Starts measuring, and gives empty statistics that know their columns.
pub fn start(args: &Args, workload: Option<u32>) -> anyhow::Result<(Session, Stats)> {
    let MeasureArgs { events, .. } = &args.measure;
    let parser = events.parser()?;
    let (plan, _) = args.formulas.plan(&events.event, &parser)?;
    // The intervals are added up here, so the session's own totals need no detail.
    let contexts =
        || args.measure.builder_without_events(workload).split(Split::Cpu).max_passing_rows(0);
    let builder = match events.list_of(plan.events(), &parser)? {
        Some(list) => contexts().event_list(list),
        None if events.null => contexts().no_events(),
        None => contexts(),
    };
    match if args.latency { builder.latency() } else { builder }.start() {
        Ok(mut session) => {
            let events = session.snapshot()?.events;
            let names: Vec<_> = events.iter().map(|event| &event.name).collect();
            let (formulas, has_latency) = (plan.bind(&names)?, args.latency);
            let counts_only = args.measure.counts_only().then(|| "--backend proc".into());
            Ok((session, Stats { formulas, has_latency, counts_only, ..Stats::default() }))
        }
        Err(error) if error.kind() == ErrorKind::Usage => Err(error.into()),
        // Where /proc can't answer the question either, as with -p, the first error has the fix.
        Err(error) => match contexts().backend(Backend::Proc).start() {
            Ok(session) => Ok((
                session,
                Stats { counts_only: Some(crate::flags::in_message(error)), ..Stats::default() },
            )),
            Err(_) => Err(error.into()),
        },
    }
}
