//! Where the intervals come from: the probes, or /proc for those who may not attach them.

use perf_core::Root;
use perf_core::formula::Recipe;
use perf_irq::{Backend, Builder, ErrorKind, Session, Snapshot, Split};

use super::args::Args;
use super::stats::Stats;

/// Starts measuring, and gives empty statistics that know their columns.
pub fn start(args: &Args, workload: Option<u32>) -> anyhow::Result<(Session, Stats)> {
    let events = &args.measure.events;
    let parser = events.vendor.parser(Root::host());
    let (_, plan) = Recipe::new(&args.formulas.load(&parser)?, &events.event, &parser)?;
    // The intervals are added up here, so the session's own totals need no detail.
    let by_cpu = |builder: Builder| {
        args.by.iter().copied().fold(builder, Builder::split).split(Split::Cpu).max_passing_rows(0)
    };
    let named_events = events.list_of(plan.events(), &parser)?;
    let is_plain = named_events.is_none() && !args.latency;
    let builder = by_cpu(args.measure.builder_with(named_events, workload));
    let fallback = by_cpu(args.measure.builder_without_events(workload)).backend(Backend::Proc);
    match if args.latency { builder.latency() } else { builder }.start() {
        Ok(mut session) => {
            let Snapshot { events, backend, .. } = session.snapshot()?;
            let names: Vec<_> = events.iter().map(|event| &event.name).collect();
            let (formulas, has_latency) = (plan.bind(&names)?, args.latency);
            let counts_only = (backend == Backend::Proc).then(|| "--backend proc".into());
            let by = args.by.clone();
            Ok((session, Stats { by, formulas, has_latency, counts_only, ..Stats::default() }))
        }
        Err(error) if error.kind() == ErrorKind::Usage => Err(error.into()),
        Err(error) if error.kind() == ErrorKind::Machine && !is_plain => Err(error.into()),
        // Where /proc can't answer the question either, as with -p, the first error has the fix.
        Err(error) => match fallback.start() {
            Ok(session) => Ok((
                session,
                Stats { counts_only: Some(crate::flags::in_message(error)), ..Stats::default() },
            )),
            Err(_) => Err(error.into()),
        },
    }
}
