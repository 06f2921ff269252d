//! What `/metrics` says.

use std::collections::{BTreeMap, BTreeSet};

use perf_irq::internal::{Figure, Unit};
use perf_irq::{Snapshot, Warning};
use rustix::time::{ClockId, clock_gettime};

use super::counters::{BOUNDS, Counters, Distribution};

use super::exposition::{Format, Page, label};
use super::series::{Group, Groups, Series};

/// A metric's name and its help.
type Family = (&'static str, &'static str);

fn with_cpu(labels: &str, cpu: Option<u32>) -> String {
    cpu.map_or_else(|| labels.into(), |cpu| format!("{labels},cpu=\"{cpu}\""))
}

/// Each row, with its labels.
fn rows(groups: &Groups) -> impl Iterator<Item = (String, &Counters)> {
    groups.iter().flat_map(|(labels, group)| {
        group.rows.iter().map(move |(cpu, counters)| (with_cpu(labels, *cpu), counters))
    })
}

pub fn render(series: &Series, snapshot: &Snapshot, format: Format) -> String {
    let mut page = Page::new(format);
    contexts(&mut page, series);
    let totals = ("perf_irq_events_total", "Perf events counted in the context.");
    events(&mut page, &series.contexts, snapshot, totals);
    event_calls(&mut page, series, snapshot);
    coverage(&mut page, series, snapshot);
    parts(&mut page, series, snapshot);
    cgroups(&mut page, series, snapshot);
    spikes(&mut page, series, snapshot);
    findings(&mut page, series);
    losses(&mut page, series, snapshot);
    overhead(&mut page, snapshot);
    page.finish()
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn counter(page: &mut Page, groups: &Groups, figure: &Figure, (name, help): Family) {
    page.counter(name, help);
    for (labels, counters) in rows(groups) {
        match (counters.get(figure), figure.unit) {
            (Some(ns), Unit::Nanoseconds) => page.sample(&[&labels], seconds(ns)),
            (Some(count), _) => page.sample(&[&labels], count),
            (None, _) => {}
        }
    }
}

fn counters(page: &mut Page, groups: &Groups, figures: &[Figure]) {
    for figure in figures {
        figure.metric.inspect(|metric| counter(page, groups, figure, *metric));
    }
}

/// Parts have metrics of their own, so that a sum over a context's metric counts nothing twice.
fn parts(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    let calls = ("perf_irq_part_calls_total", "Calls of a callback, or for a device or an owner.");
    counter(page, &series.parts, &Figure::CALLS, calls);
    let time = ("perf_irq_part_time_seconds_total", "A callback's, device's or owner's own time.");
    counter(page, &series.parts, &Figure::TIME, time);
    counters(page, &series.parts, Figure::WORK);
    let duration = ("perf_irq_part_duration_seconds", "Its own time per call.");
    histograms(page, &series.parts, |group| &group.duration, duration);
    let help = "Perf events counted in a callback, or for a device or an owner.";
    events(page, &series.parts, snapshot, ("perf_irq_part_events_total", help));
}

fn cgroups(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    let calls = ("perf_irq_cgroup_calls_total", "Calls of the context that interrupted a cgroup.");
    counter(page, &series.cgroups, &Figure::CALLS, calls);
    let time = ("perf_irq_cgroup_time_seconds_total", "Time that the context took from a cgroup.");
    counter(page, &series.cgroups, &Figure::TIME, time);
    let help = "Perf events counted in the context while it interrupted a cgroup.";
    events(page, &series.cgroups, snapshot, ("perf_irq_cgroup_events_total", help));
}

fn contexts(page: &mut Page, series: &Series) {
    counters(page, &series.contexts, Figure::ALL);
    page.counter("perf_irq_cpu_time_seconds_total", "Time in all contexts on one CPU.");
    for (cpu, time_ns) in &series.cpu_time_ns {
        page.sample(&[&label("cpu", &cpu.to_string())], seconds(*time_ns));
    }
    let duration = ("perf_irq_duration_seconds", "Time per call.");
    histograms(page, &series.contexts, |group| &group.duration, duration);
    let latency = ("perf_irq_latency_seconds", "Wait from raise or wake-up to run.");
    histograms(page, &series.contexts, |group| &group.latency, latency);
}

fn histograms(
    page: &mut Page,
    groups: &Groups,
    of: fn(&Group) -> &Distribution,
    (name, help): Family,
) {
    page.family(name, "histogram", help);
    for (labels, group) in groups {
        let Distribution { at_most, sum_ns: Some(sum_ns) } = of(group) else { continue };
        for (count, (_, bound)) in at_most.iter().zip(BOUNDS) {
            page.part("_bucket", &[labels, bound], count);
        }
        page.part("_sum", &[labels], seconds(*sum_ns));
        page.part("_count", &[labels], at_most[BOUNDS.len() - 1]);
    }
}

fn event_labels(snapshot: &Snapshot) -> Vec<String> {
    snapshot.event_keys().iter().map(|key| label("event", key)).collect()
}

fn events(page: &mut Page, groups: &Groups, snapshot: &Snapshot, (name, help): Family) {
    let events: Vec<_> = event_labels(snapshot).into_iter().zip(&snapshot.events).collect();
    page.counter(name, help);
    for (labels, counters) in rows(groups) {
        for (total, (event, info)) in counters.events.iter().zip(&events) {
            let scale = info.scale.unwrap_or(1.0);
            total.value.inspect(|&total| page.sample(&[&labels, event], total as f64 * scale));
        }
    }
}

fn event_calls(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    let help = "Calls on the CPUs that have an event, where others lack it.";
    page.counter("perf_irq_event_calls_total", help);
    let events = event_labels(snapshot).into_iter().enumerate();
    for (index, event) in events.filter(|(index, _)| snapshot.is_on_some_cpus(*index)) {
        for (labels, counters) in rows(&series.contexts) {
            if let Some(calls) = counters.events.get(index).and_then(|total| total.calls) {
                page.sample(&[&labels, &event], calls);
            }
        }
    }
}

fn coverage(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    let events = event_labels(snapshot);
    let help = "Share of the time that an event was counted for, where that is less than all.";
    page.gauge("perf_irq_event_coverage_ratio", help);
    for (labels, counters) in rows(&series.contexts) {
        for (total, event) in counters.events.iter().zip(&events) {
            if let Some(share @ ..1.0) = total.coverage() {
                page.sample(&[&labels, event], share);
            }
        }
    }
}

fn spikes(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    page.gauge("perf_irq_recent_max_seconds", "The longest call within --recent.");
    series.recent.iter().for_each(|(labels, ns)| page.sample(&[labels], seconds(*ns)));
    page.counter("perf_irq_slow_calls_total", "Calls beyond --slower-than.");
    snapshot.slow_calls.inspect(|count| page.sample(&[], count));
    page.counter("perf_irq_incidents_total", "Incidents, by what became of their files.");
    for (outcome, count) in series.incidents.into_iter().flatten() {
        page.sample(&[&label("outcome", outcome)], count);
    }
    page.counter("perf_irq_steal_seconds_total", "What the hypervisor took from the CPUs.");
    snapshot.steal_ns.inspect(|ns| page.sample(&[], seconds(*ns)));
}

fn findings(page: &mut Page, series: &Series) {
    let help =
        "What a rule of `diagnose` found within --recent: 0 nothing, 1 a notice, 2 a problem.";
    page.gauge("perf_irq_finding", help);
    series.findings.iter().for_each(|(code, level)| page.sample(&[&label("code", code)], level));
}

fn losses(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    page.counter("perf_irq_dropped_total", "Invocations, or parts of one, that were lost.");
    for (reason, count) in snapshot.dropped.iter() {
        page.sample(&[&label("reason", reason)], count);
    }
    page.counter("perf_irq_untimed_total", "Interrupts that /proc counted and no probe can see.");
    let mut totals = BTreeMap::<String, u64>::new();
    for untimed in snapshot.untimed.iter().flatten() {
        let irq = label("irq", &untimed.irq.map(|irq| irq.to_string()).unwrap_or_default());
        let labels = format!("{irq},{}", label("name", &untimed.name));
        let cpu = untimed.cpu.filter(|_| series.options.per_cpu);
        *totals.entry(with_cpu(&labels, cpu)).or_default() += untimed.calls;
    }
    totals.iter().for_each(|(labels, calls)| page.sample(&[labels], calls));
    let help = "Times that NET_RX stopped with packets still waiting.";
    page.counter("perf_irq_time_squeeze_total", help);
    snapshot.time_squeeze.inspect(|count| page.sample(&[], count));
    page.gauge("perf_irq_folded_rows", "Rows beyond --max-rows, added up as (other).");
    page.sample(&[], series.folded_rows());
    page.gauge("perf_irq_selector_waiting", "1 for each selector that matches nothing yet.");
    series.awaited.iter().for_each(|item| page.sample(&[&label("selector", item)], 1));
    page.gauge("perf_irq_warnings", "Warnings about these figures; the log has their text.");
    let mut caveats = snapshot.caveats();
    caveats.retain(|caveat| !caveat.kind.is_note());
    page.sample(&[], caveats.len());
    page.gauge("perf_irq_warning", "1 for each of those warnings, by its code and subject.");
    let labels = |caveat: &Warning| {
        let subject = caveat.subject.as_deref().unwrap_or_default();
        [label("code", &caveat.kind.to_string()), label("subject", subject)]
    };
    for [code, subject] in caveats.iter().map(labels).collect::<BTreeSet<_>>() {
        page.sample(&[&code, &subject], 1);
    }
    page.gauge("perf_irq_cpus", "CPUs that are measured.");
    page.sample(&[], snapshot.cpus.len());
}

fn overhead(page: &mut Page, snapshot: &Snapshot) {
    // With --outside-irq the probes run, but nothing counts their calls.
    let has_calls = snapshot.rows.iter().all(|row| row.context != perf_irq::Context::Outside);
    if let Some(total_ns) =
        snapshot.probe.as_ref().and_then(|probe| probe.total_ns).filter(|_| has_calls)
    {
        let help = "Time that the probes took: each call times the cost measured for its kind.";
        page.counter("perf_irq_probe_seconds_total", help);
        page.sample(&[], seconds(total_ns));
    }
    let used = clock_gettime(ClockId::ProcessCPUTime);
    page.counter("process_cpu_seconds_total", "CPU time of the exporter's process.");
    page.sample(&[], seconds(used.tv_sec as u64 * 1_000_000_000 + used.tv_nsec as u64));
    page.gauge("process_resident_memory_bytes", "Resident memory of that process.");
    resident_bytes().inspect(|bytes| page.sample(&[], bytes));
    page.gauge("perf_irq_build_info", "The exporter's version.");
    page.sample(&[&label("version", env!("CARGO_PKG_VERSION"))], 1);
}

fn resident_bytes() -> Option<usize> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(statm.split(' ').nth(1)?.parse::<usize>().ok()? * rustix::param::page_size())
}
