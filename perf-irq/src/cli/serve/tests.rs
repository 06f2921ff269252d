use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::exposition::Format;
use super::metrics::render;
use super::series::{Options, Series};

const GRACE: Duration = Duration::from_secs(60);

fn limited_to(max_rows: usize) -> Series {
    let root = "/nonexistent".into();
    Series::new(Options { max_rows, per_cpu: false, histograms: true, grace: GRACE, root })
}

fn scrape(series: &mut Series, rows: Value, format: Format) -> String {
    let snapshot = json!({"rows": rows, "events": [{"name": "cycles"}, {"name": "cs"}]});
    let snapshot = serde_json::from_value(snapshot).unwrap();
    series.add(&snapshot, Instant::now());
    render(series, &snapshot, format)
}

fn samples<'a>(page: &'a str, prefix: &str) -> Vec<&'a str> {
    page.lines().filter_map(|line| line.strip_prefix(prefix)).collect()
}

#[test]
fn hostile_names_stay_inside_their_label() {
    let rows = json!([{"irq": 9, "action": 0, "name": "=a\"} 1\nb\\\u{1b}[2J", "calls": 3}]);
    assert_eq!(
        samples(&scrape(&mut limited_to(9), rows, Format::Text), "perf_irq_calls_total"),
        [r#"{context="hardirq",irq="9",action="0",name="=a\"} 1\nb\\\\x1b[2J"} 3"#]
    );
}

#[test]
fn what_was_not_measured_has_no_sample() {
    let events = json!([{"state": "not-supported"}, {"state": "counted", "value": 0}]);
    let rows = json!([{"context": "softirq", "name": "RCU", "calls": 1, "events": events}]);
    let page = scrape(&mut limited_to(9), rows, Format::OpenMetrics);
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
    let page = render(&limited_to(9), &serde_json::from_value(losses).unwrap(), Format::Text);
    assert_eq!(samples(&page, "perf_irq_untimed_total"), [r#"{irq="",name="NMI"} 100"#]);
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
fn an_estimate_covers_uncounted_intervals_and_never_steps_back() {
    let mut series = limited_to(9);
    let totals = [Some(100), None, Some(0), Some(500)].map(|value: Option<u64>| {
        let rows = json!([{"time_ns": 1000, "events": [{"value": value}]}]);
        let page = scrape(&mut series, rows, Format::Text);
        samples(&page, "perf_irq_events_total")[0]
            .rsplit(' ')
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    });
    assert_eq!(totals, [100, 200, 200, 800]);
}

#[test]
fn what_has_gone_expires_and_leaves_its_place_to_the_living() {
    let (root, start) = (tempfile::tempdir().unwrap(), Instant::now());
    for name in ["quiet", "new"] {
        std::fs::create_dir_all(root.path().join("sys/class/net").join(name)).unwrap();
    }
    let mut series = limited_to(4);
    series.options.root = root.path().into();
    let mut after = |seconds, names: &[&str]| {
        let row = |name: &&str| {
            let device = json!({"name": name, "netns": (*name == "far").then_some(7)});
            json!({"context": "softirq", "name": "NET_RX", "device": device, "work": {"count": 1}})
        };
        let rows: Vec<_> = names.iter().map(row).collect();
        let interval = serde_json::from_value(json!({"rows": rows})).unwrap();
        let now = start + Duration::from_secs(seconds);
        series.add(&interval, now);
        series.mark_scraped(now);
        let page = render(&series, &interval, Format::Text);
        let lines = samples(&page, "perf_irq_packets_total").into_iter();
        let packets = lines.map(|line| [line.split('"').nth(9), line.rsplit(' ').next()]);
        packets.map(|it| it.map(Option::unwrap).join("=")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(after(0, &["quiet", "dead", "far", "new"]), "(other)=1 dead=1 far=1 quiet=1");
    assert_eq!(after(1, &["new"]), "(other)=1 far=1 new=1 quiet=1");
    assert_eq!(after(100, &[]), "(other)=1 far=1 new=1 quiet=1");
    assert_eq!(after(700, &[]), "(other)=1 new=1 quiet=1");
    assert_eq!(after(701, &["dead"]), "(other)=1 dead=1 new=1 quiet=1");
    assert_eq!(after(800, &["quiet"]), "(other)=1 new=1 quiet=2");
}

#[test]
fn owners_go_by_name_and_share_the_limit_with_cgroups() {
    let row = |owner: Value, payer: &str| {
        json!({
            "context": "softirq", "name": "NET_RX", "calls": 1, "time_ns": 1_000_000_000,
            "owner": owner, "victim": {"cgroup": payer},
        })
    };
    let redis = |pid: u32| json!({"pid": pid, "comm": "redis", "cgroup": "/a"});
    let rows = json!([
        row(Value::Null, "/c"),
        row(redis(1), "/c"),
        row(redis(2), "/c"),
        row(json!({}), "/d"),
        row(json!({"fate": "dropped"}), "/d"),
    ]);
    let page = scrape(&mut limited_to(5), rows, Format::Text);
    let of = |metric: &str| {
        let prefix =
            format!(r#"perf_irq_{metric}{{context="softirq",irq="",action="",name="NET_RX""#);
        samples(&page, &prefix)
    };
    assert_eq!((of("calls_total"), of("time_seconds_total")), (vec!["} 1"], vec!["} 5"]));
    assert_eq!(of("cgroup_time_seconds_total"), [r#",cgroup="/c"} 3"#, r#",cgroup="/d"} 2"#]);
    assert_eq!(
        of("part_calls_total"),
        [
            r#",owner="(other)",cgroup="(other)"} 1"#,
            r#",owner="(unknown)",cgroup="/d"} 1"#,
            r#",owner="redis",owner_cgroup="/a",cgroup="/c"} 2"#,
        ]
    );
}

#[test]
fn rows_beyond_the_limit_are_added_up() {
    let mut series = limited_to(2);
    let row = |irq: u32| json!({"irq": irq, "calls": 10});
    scrape(&mut series, [7, 8].map(row).into_iter().collect(), Format::Text);
    let page = scrape(&mut series, (0..100).map(row).collect(), Format::Text);
    assert_eq!(
        samples(&page, r#"perf_irq_calls_total{context="hardirq",irq="#),
        [
            r#""",action="",name="(other)"} 980"#,
            r#""7",action="",name=""} 20"#,
            r#""8",action="",name=""} 20"#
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
        (row["device"], row["work"]) = (json!({"name": name, "queue": 3}), json!({"count": 64}));
        row
    };
    let mut series = limited_to(2);
    assert!(scrape(&mut series, json!([rest]), Format::Text).contains("perf_irq_duration"));
    let page = scrape(&mut series, json!([device("a\"\n"), device("b"), rest]), Format::Text);
    let of = |name: &str| {
        let labels = r#"{context="softirq",irq="",action="",name="NET_RX""#;
        samples(&page, &format!("perf_irq_{name}{labels}"))
    };
    assert_eq!([of("calls_total"), of("time_seconds_total")], [["} 2"], ["} 4"]]);
    assert_eq!(
        of("packets_total"),
        [r#",device="(other)"} 64"#, r#",device="a\"\n",queue="3"} 64"#]
    );
    assert_eq!(of("part_time_seconds_total")[1], r#",device="a\"\n",queue="3"} 1"#);
    assert_eq!(samples(&page, "perf_irq_folded_rows "), ["1"]);
    assert_eq!(of("duration_seconds_count"), ["} 2"]);
    assert!(page.contains("perf_irq_part_duration"));
}

#[test]
fn histograms_are_cumulative_and_add_up_the_cpus() {
    let row = |cpu: u32, ns: u64| {
        let buckets = json!([{"low": ns, "high": ns, "count": 1}]);
        json!({"cpu": cpu, "time_histogram": {"buckets": buckets, "sum": ns, "max": ns}})
    };
    let page = scrape(&mut limited_to(9), json!([row(0, 1500), row(1, 1 << 30)]), Format::Text);
    let buckets = samples(&page, "perf_irq_duration_seconds_bucket");
    let counts: String = buckets.iter().map(|line| &line[line.len() - 1..]).collect();
    assert_eq!(counts, "011111111112");
}
