//! What `/metrics` says.

use std::collections::{BTreeMap, BTreeSet};

use perf_irq::{Figure, Snapshot, Unit, Warning};
use rustix::time::{ClockId, clock_gettime};

use super::exposition::Kind::{Counter, Gauge, Histogram};
use super::exposition::{Format, Page, label};
use super::series::{BOUNDS, Counters, Distribution, Series};

type Rows = BTreeMap<String, Counters>;

pub fn render(series: &Series, snapshot: &Snapshot, format: Format) -> String {
    let mut page = Page::new(format);
    contexts(&mut page, series);
    let totals = ("perf_irq_events_total", "Perf events counted in the context.");
    events(&mut page, &series.counters, snapshot, totals);
    coverage(&mut page, series, snapshot);
    parts(&mut page, series, snapshot);
    spikes(&mut page, series, snapshot);
    losses(&mut page, series, snapshot);
    overhead(&mut page, snapshot);
    page.finish()
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn counter(page: &mut Page, rows: &Rows, figure: &Figure, (name, help): (&'static str, &str)) {
    page.family(name, Counter, help);
    for (labels, counters) in rows {
        match (counters.get(figure), figure.unit) {
            (Some(ns), Unit::Nanoseconds) => page.sample(&[labels], seconds(ns)),
            (Some(count), _) => page.sample(&[labels], count),
            (None, _) => {}
        }
    }
}

fn counters(page: &mut Page, rows: &Rows, figures: &[Figure]) {
    for figure in figures {
        figure.metric.inspect(|metric| counter(page, rows, figure, *metric));
    }
}

/// Parts have metrics of their own, so that a sum over a context's metric counts nothing twice.
fn parts(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    let calls = ("perf_irq_part_calls_total", "Calls of a callback, or for a device.");
    counter(page, &series.parts, &Figure::CALLS, calls);
    let time = ("perf_irq_part_time_seconds_total", "A callback's or device's own time.");
    counter(page, &series.parts, &Figure::TIME, time);
    counters(page, &series.parts, Figure::WORK);
    page.family("perf_irq_part_duration_seconds", Histogram, "Its own time per call.");
    for (labels, duration) in &series.part_durations {
        histogram(page, labels, duration);
    }
    let help = "Perf events counted in a callback, or for a device.";
    events(page, &series.parts, snapshot, ("perf_irq_part_events_total", help));
}

fn contexts(page: &mut Page, series: &Series) {
    counters(page, &series.counters, Figure::ALL);
    page.family("perf_irq_duration_seconds", Histogram, "Time per call.");
    for (labels, distributions) in &series.distributions {
        histogram(page, labels, &distributions.duration);
    }
    page.family("perf_irq_latency_seconds", Histogram, "Wait from raise or wake-up to run.");
    for (labels, distributions) in &series.distributions {
        histogram(page, labels, &distributions.latency);
    }
}

fn histogram(page: &mut Page, labels: &str, distribution: &Distribution) {
    let Some(sum_ns) = distribution.sum_ns.0 else { return };
    let counts = distribution.at_most.map(|count| count.0.unwrap_or(0));
    for (count, (_, bound)) in counts.iter().zip(BOUNDS) {
        page.part("_bucket", &[labels, bound], count);
    }
    page.part("_sum", &[labels], seconds(sum_ns));
    page.part("_count", &[labels], counts[BOUNDS.len() - 1]);
}

fn event_labels(snapshot: &Snapshot) -> Vec<String> {
    snapshot.event_keys().iter().map(|key| label("event", key)).collect()
}

fn events(page: &mut Page, rows: &Rows, snapshot: &Snapshot, (name, help): (&'static str, &str)) {
    let events: Vec<_> = event_labels(snapshot).into_iter().zip(&snapshot.events).collect();
    page.family(name, Counter, help);
    for (labels, counters) in rows {
        for ((total, _), (event, info)) in counters.events.iter().zip(&events) {
            let scale = info.scale.unwrap_or(1.0);
            total.0.inspect(|&total| page.sample(&[labels, event], total as f64 * scale));
        }
    }
}

fn coverage(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    let events = event_labels(snapshot);
    let help = "Share of the time that an event was counted for, where that is less than all.";
    page.family("perf_irq_event_coverage_ratio", Gauge, help);
    for (labels, counters) in &series.counters {
        for ((_, coverage), event) in counters.events.iter().zip(&events) {
            coverage.filter(|&share| share < 1.0).inspect(|it| page.sample(&[labels, event], it));
        }
    }
}

fn spikes(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    page.family("perf_irq_recent_max_seconds", Gauge, "The longest call within --recent.");
    series.recent.iter().for_each(|(labels, ns)| page.sample(&[labels], seconds(*ns)));
    page.family("perf_irq_slow_calls_total", Counter, "Calls beyond --slower-than.");
    snapshot.slow_calls.inspect(|count| page.sample(&[], count));
    page.family("perf_irq_incidents_total", Counter, "Incidents, by what became of their files.");
    for (outcome, count) in series.incidents.into_iter().flatten() {
        page.sample(&[&label("outcome", outcome)], count);
    }
    page.family("perf_irq_steal_seconds_total", Counter, "What the hypervisor took from the CPUs.");
    snapshot.steal_ns.inspect(|ns| page.sample(&[], seconds(*ns)));
}

fn losses(page: &mut Page, series: &Series, snapshot: &Snapshot) {
    page.family("perf_irq_dropped_total", Counter, "Invocations, or parts of one, that were lost.");
    for (reason, count) in snapshot.dropped.iter() {
        page.sample(&[&label("reason", reason)], count);
    }
    page.family(
        "perf_irq_untimed_total",
        Counter,
        "Interrupts that /proc counted and no probe can see.",
    );
    for untimed in snapshot.untimed.iter().flatten() {
        let irq = label("irq", &untimed.irq.map(|irq| irq.to_string()).unwrap_or_default());
        let cpu = untimed.cpu.map(|cpu| format!(",cpu=\"{cpu}\"")).unwrap_or_default();
        page.sample(&[&irq, &(label("name", &untimed.name) + &cpu)], untimed.calls);
    }
    let help = "Times that NET_RX stopped with packets still waiting.";
    page.family("perf_irq_time_squeeze_total", Counter, help);
    snapshot.time_squeeze.inspect(|count| page.sample(&[], count));
    page.family("perf_irq_folded_rows", Gauge, "Rows beyond --max-rows, added up as (other).");
    page.sample(&[], series.folded_rows);
    page.family(
        "perf_irq_warnings",
        Gauge,
        "Warnings about these figures; the log has their text.",
    );
    let mut caveats = snapshot.caveats();
    caveats.retain(|caveat| !caveat.kind.is_note());
    page.sample(&[], caveats.len());
    page.family(
        "perf_irq_warning",
        Gauge,
        "1 for each of those warnings, by its code and subject.",
    );
    let labels = |caveat: &Warning| {
        let subject = caveat.subject.as_deref().unwrap_or_default();
        [label("code", &caveat.kind.to_string()), label("subject", subject)]
    };
    for [code, subject] in caveats.iter().map(labels).collect::<BTreeSet<_>>() {
        page.sample(&[&code, &subject], 1);
    }
    page.family("perf_irq_cpus", Gauge, "CPUs that are measured.");
    page.sample(&[], snapshot.cpus.len());
}

fn overhead(page: &mut Page, snapshot: &Snapshot) {
    // With --outside-irq the probes run, but nothing counts their calls.
    let has_calls = snapshot.rows.iter().all(|row| row.context != perf_irq::Context::Outside);
    if let Some(total_ns) =
        snapshot.probe.as_ref().and_then(|probe| probe.total_ns).filter(|_| has_calls)
    {
        let help = "Time that the probes took: each call times the cost measured for its kind.";
        page.family("perf_irq_probe_seconds_total", Counter, help);
        page.sample(&[], seconds(total_ns));
    }
    let used = clock_gettime(ClockId::ProcessCPUTime);
    page.family("process_cpu_seconds_total", Counter, "CPU time of the exporter's process.");
    page.sample(&[], seconds(used.tv_sec as u64 * 1_000_000_000 + used.tv_nsec as u64));
    page.family("process_resident_memory_bytes", Gauge, "Resident memory of that process.");
    resident_bytes().inspect(|bytes| page.sample(&[], bytes));
    page.family("perf_irq_build_info", Gauge, "The exporter's version.");
    page.sample(&[&label("version", env!("CARGO_PKG_VERSION"))], 1);
}

fn resident_bytes() -> Option<usize> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(statm.split(' ').nth(1)?.parse::<usize>().ok()? * rustix::param::page_size())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn scrape(series: &mut Series, rows: Value, format: Format) -> String {
        let snapshot = json!({"rows": rows, "events": [{"name": "cycles"}, {"name": "cs"}]});
        let snapshot = serde_json::from_value(snapshot).unwrap();
        series.update(&snapshot);
        render(series, &snapshot, format)
    }

    fn samples<'a>(page: &'a str, prefix: &str) -> Vec<&'a str> {
        page.lines().filter_map(|line| line.strip_prefix(prefix)).collect()
    }

    #[test]
    fn hostile_names_stay_inside_their_label() {
        let rows = json!([{"irq": 9, "action": 0, "name": "=a\"} 1\nb\\\u{1b}[2J", "calls": 3}]);
        assert_eq!(
            samples(&scrape(&mut Series::new(9), rows, Format::Text), "perf_irq_calls_total"),
            [r#"{context="hardirq",irq="9",action="0",name="=a\"} 1\nb\\\\x1b[2J"} 3"#]
        );
    }

    #[test]
    fn what_was_not_measured_has_no_sample() {
        let events = json!([{"state": "not-supported"}, {"state": "counted", "value": 0}]);
        let rows = json!([{"context": "softirq", "name": "RCU", "calls": 1, "events": events}]);
        let page = scrape(&mut Series::new(9), rows, Format::OpenMetrics);
        assert_eq!(
            samples(&page, "perf_irq_events_total"),
            [r#"{context="softirq",irq="",action="",name="RCU",event="cs"} 0"#]
        );
        assert!(!page.contains("unhandled") && !page.contains("perf_irq_time"));
        assert!(page.contains("# TYPE perf_irq_calls counter\n") && page.ends_with("\n# EOF\n"));
    }

    #[test]
    fn every_kind_of_loss_has_its_series_and_counts_as_a_warning() {
        let losses = json!({
            "dropped": {"table_full": 80}, "untimed": [{"name": "NMI", "cpu": 1, "calls": 100}],
        });
        let page = render(&Series::new(9), &serde_json::from_value(losses).unwrap(), Format::Text);
        assert_eq!(
            samples(&page, "perf_irq_untimed_total"),
            [r#"{irq="",name="NMI",cpu="1"} 100"#]
        );
        assert_eq!(
            samples(&page, "perf_irq_warning"),
            [
                "s 2",
                r#"{code="dropped",subject="table_full"} 1"#,
                r#"{code="untimed",subject="NMI"} 1"#
            ]
        );
    }

    #[test]
    fn counters_never_step_back() {
        let mut series = Series::new(9);
        scrape(&mut series, json!([{"time_ns": 2_000_000_000}]), Format::Text);
        let page = scrape(&mut series, json!([{"time_ns": 1_999_999_990}]), Format::Text);
        assert!(samples(&page, "perf_irq_time_seconds_total")[0].ends_with("} 2"));
    }

    #[test]
    fn rows_beyond_the_limit_are_added_up() {
        let mut series = Series::new(2);
        let row = |irq: u32| json!({"irq": irq, "calls": 10});
        scrape(&mut series, [7, 8].map(row).into_iter().collect(), Format::Text);
        let page = scrape(&mut series, (0..100).map(row).collect(), Format::Text);
        assert_eq!(
            samples(&page, r#"perf_irq_calls_total{context="hardirq",irq="#),
            [
                r#""",action="",name="(other)"} 980"#,
                r#""7",action="",name=""} 10"#,
                r#""8",action="",name=""} 10"#
            ]
        );
        assert_eq!(samples(&page, "perf_irq_folded_rows "), ["98"]);
    }

    #[test]
    fn parts_have_their_own_metrics_and_stay_within_the_limit() {
        let buckets = json!([{"low": 9, "high": 9, "count": 1}]);
        let rest = json!({
            "context": "softirq", "name": "NET_RX", "calls": 1, "time_ns": 1_000_000_000,
            "time_histogram": {"buckets": buckets, "sum": 9, "max": 9},
        });
        let device = |name: &str| {
            let mut row = rest.clone();
            (row["device"], row["work"]) =
                (json!({"name": name, "queue": 3}), json!({"count": 64}));
            row
        };
        let mut series = Series::new(2);
        assert!(scrape(&mut series, json!([rest]), Format::Text).contains("perf_irq_duration"));
        let page = scrape(&mut series, json!([device("a\"\n"), device("b"), rest]), Format::Text);
        let of = |name: &str| {
            let labels = r#"{context="softirq",irq="",action="",name="NET_RX""#;
            samples(&page, &format!("perf_irq_{name}{labels}"))
        };
        assert_eq!([of("calls_total"), of("time_seconds_total")], [["} 1"], ["} 3"]]);
        assert_eq!(of("packets_total"), [r#",device="a\"\n",queue="3"} 64"#]);
        assert_eq!(of("part_time_seconds_total"), [r#",device="a\"\n",queue="3"} 1"#]);
        assert_eq!(samples(&page, "perf_irq_folded_rows "), ["1"]);
        assert!(!page.contains("perf_irq_duration") && page.contains("perf_irq_part_duration"));
    }

    #[test]
    fn histograms_are_cumulative_and_add_up_the_cpus() {
        let row = |cpu: u32, ns: u64| {
            let buckets = json!([{"low": ns, "high": ns, "count": 1}]);
            json!({"cpu": cpu, "time_histogram": {"buckets": buckets, "sum": ns, "max": ns}})
        };
        let page =
            scrape(&mut Series::new(9), json!([row(0, 1500), row(1, 1 << 30)]), Format::Text);
        let buckets = samples(&page, "perf_irq_duration_seconds_bucket");
        let counts: String = buckets.iter().map(|line| &line[line.len() - 1..]).collect();
        assert_eq!(counts, "011111111112");
    }
}
