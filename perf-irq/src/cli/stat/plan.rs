//! From `stat`'s options to a session, with every check that can be made before one starts.

use perf_core::formula::{Plan, Recipe};
use perf_core::{CpuSet, EventList, Root};
use perf_irq::internal::{CONTEXT_EVENTS, HistogramOf, PLAIN_EVENTS, Place};
use perf_irq::runs::{Aggregation, Setup};
use perf_irq::{Builder, Split};

use super::args::CountArgs;
use crate::exit;
use crate::output::PageFormat;

/// What each `-d` adds.
const DETAILED_EVENTS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

pub fn prepare(
    args: &CountArgs,
    is_stored: bool,
) -> anyhow::Result<(Setup, Option<EventList>, Plan)> {
    check(args)?;
    let (questions, event_args) = (&args.questions, &args.measure.events);
    let histogram =
        questions.hist.clone().map(|event| event.map_or(HistogramOf::Time, HistogramOf::Event));
    let mut typed = event_args.event.clone();
    match &histogram {
        Some(HistogramOf::Event(event)) if typed.is_empty() => typed.push(event.clone()),
        _ if typed.is_empty() && args.detailed > 0 => typed
            .push(if args.measure.in_interrupts() { CONTEXT_EVENTS } else { PLAIN_EVENTS }.into()),
        _ => {}
    }
    typed.extend(DETAILED_EVENTS.iter().take(args.detailed.into()).map(|&events| events.into()));
    let parser = event_args.vendor.parser(Root::host());
    let (mut formulas, plan) = Recipe::new(&args.formulas.load(&parser)?, &typed, &parser)?;
    let events = event_args.list_of(plan.events(), &parser)?;
    if event_args.null && events.is_some() {
        return Err(exit::usage(format_args!(
            "-n opens no event, but {} is needed",
            plan.events()[0]
        )));
    }
    if is_stored {
        formulas.note_machine(&parser);
    }

    let by_cpu = questions.by.contains(&Split::Cpu).then_some(Aggregation::Cpu);
    let aggregation = args.view.aggregation().or(by_cpu).unwrap_or_default();
    // perf stores each CPU's counts, so that a report can still split them.
    let per_cpu = aggregation != Aggregation::Global
        || (args.view.format == PageFormat::Html && args.measure.in_interrupts())
        || (is_stored && args.measure.contexts.unbound && is_cpu_wide(args));
    let cpus = match args.measure.targets.cpus() {
        _ if !per_cpu => CpuSet::default(),
        Some(cpus) => cpus,
        None => CpuSet::present(&Root::host())?,
    };
    let splits = Split::all().filter(|split| *split != Split::Cpu);
    // As in perf, plain counts are given for each cgroup that is named.
    let per_cgroup = args.measure.contexts.unbound && !args.measure.targets.cgroup.is_empty();
    let is_wanted = |by: &Split| {
        questions.by.contains(by)
            || (per_cgroup && *by == Split::Cgroup)
            || (!questions.inside.is_empty() && *by == Split::Inside)
    };
    let mut setup = Setup::default();
    setup.title = title(args);
    setup.by = splits.filter(is_wanted).collect();
    setup.aggregation = aggregation;
    setup.places = cpus.iter().map(Place::read).collect();
    setup.interval_ns = args.schedule.interval_print.map(|interval| interval.as_nanos() as u64);
    setup.latency = questions.latency;
    setup.histogram = histogram;
    setup.formulas = formulas;
    setup.origin = perf_irq::internal::Provenance::here();
    Ok((setup, events, plan))
}

pub fn builder(
    args: &CountArgs,
    setup: &Setup,
    events: Option<EventList>,
    workload: Option<u32>,
) -> Builder {
    let mut builder = args.measure.builder_with(events, workload);
    builder = setup.by.iter().fold(builder, |builder, &by| builder.split(by));
    builder = args.questions.inside.iter().fold(builder, Builder::inside);
    if !setup.places.is_empty() {
        builder = builder.split(Split::Cpu);
    }
    // Nothing reads the rows of the whole run then.
    if !args.has_summary() && !args.budget.is_set() {
        builder = builder.max_passing_rows(0);
    }
    if args.budget.limits_time() || setup.histogram.is_some() {
        builder = builder.no_fallback();
    }
    if setup.latency {
        builder = builder.latency();
    }
    match &setup.histogram {
        Some(HistogramOf::Event(event)) => builder.event_histogram(event),
        _ => builder,
    }
}

fn check(args: &CountArgs) -> anyhow::Result<()> {
    let questions = &args.questions;
    let about_interrupts = [
        ("--budget", args.budget.is_set()),
        ("--latency", questions.latency),
        ("--inside", !questions.inside.is_empty()),
        ("--hist", questions.hist.is_some()),
        ("--by, other than by cpu,", questions.by.iter().any(|&by| by != Split::Cpu)),
    ];
    let refuse = |message: &str| Err(exit::usage(message));
    if let Some((option, _)) = about_interrupts.iter().find(|(_, is_given)| *is_given)
        && !args.measure.in_interrupts()
    {
        return refuse(&format!("{option} is about interrupts; drop --unbound or --outside-irq"));
    }
    args.budget.check(&args.measure)?;
    let has_parts = questions.by.iter().any(|by| by.makes_parts()) || !questions.inside.is_empty();
    args.budget.check_parts(has_parts)?;
    if args.measure.counts_only() && questions.hist.is_some() {
        return refuse("--backend proc has no times for --hist; drop one of them");
    }
    let ends =
        !args.run.workload.is_empty() || args.run.duration.or(args.schedule.timeout).is_some();
    if args.schedule.repeat > Some(1) && !ends {
        return refuse("-r needs a workload or --duration to repeat");
    }

    Ok(())
}

/// As in perf, whole CPUs are counted if they are named, or if no task is.
fn is_cpu_wide(args: &CountArgs) -> bool {
    use perf_core::internal::{NamedTargets, Target};
    let targets = &args.measure.targets;
    let target = Target::choose(NamedTargets {
        tasks: !targets.tasks().is_empty(),
        cgroups: !targets.cgroup.is_empty(),
        cpus: targets.all_cpus || !targets.cpu.is_empty(),
        workload: args.run.workload.first(),
    });
    matches!(target, Target::Cpus | Target::Cgroups)
}

pub fn counts_the_workload(args: &CountArgs) -> bool {
    !args.measure.in_interrupts() && !is_cpu_wide(args) && args.measure.targets.tasks().is_empty()
}

/// In perf's words.
fn title(args: &CountArgs) -> String {
    let targets = &args.measure.targets;
    let list = |ids: &[u32]| ids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    match targets.cpus() {
        _ if !targets.pid.is_empty() => format!("process id '{}'", list(&targets.pid)),
        _ if !targets.tid.is_empty() => format!("thread id '{}'", list(&targets.tid)),
        _ if counts_the_workload(args) => {
            let words: Vec<_> =
                args.run.workload.iter().map(|word| word.to_string_lossy()).collect();
            format!("'{}'", words.join(" "))
        }
        Some(cpus) => format!("'CPU(s) {cpus}'"),
        None if targets.cgroup.is_empty() || args.measure.contexts.unbound => {
            "'system wide'".into()
        }
        None => format!("cgroup '{}'", targets.cgroup.join(",")),
    }
}
