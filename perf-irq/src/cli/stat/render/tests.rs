use perf_irq::internal::{Figure, Place};
use perf_irq::runs::{Aggregation, Measurement, Report, Setup};
use perf_irq::{Context, Count, CountState, EventInfo, Row, Snapshot};

use super::*;
use crate::output::{Style, escape};

const HOSTILE: &str = "=cmd|\x1b[2J\n\"a,b\" %d";

fn handler(irq: u32, name: &str, calls: u64, time_ns: u64, events: &[u64]) -> Row {
    let mut row = Row::default();
    (row.irq, row.action, row.name) = (Some(irq), Some(0), Some(name.into()));
    (row.calls, row.time_ns, row.max_ns) = (Some(calls), Some(time_ns), Some(time_ns / calls * 3));
    row.events = events.iter().map(|&value| counted(value)).collect();
    row
}

fn counted(value: u64) -> Count {
    let mut count = Count::default();
    (count.state, count.value, count.raw) = (CountState::Counted, Some(value), Some(value));
    count.coverage = Some(1.0);
    count
}

fn second(events: &[&str], rows: Vec<Row>) -> Measurement {
    let event = |name: &&str| {
        let mut event = EventInfo::default();
        event.name = (*name).into();
        event
    };
    let mut snapshot = Snapshot::default();
    snapshot.elapsed_ns = 1_000_000_000;
    snapshot.cpus = (0..=rows.iter().filter_map(|row| row.cpu).max().unwrap_or(0)).collect();
    (snapshot.events, snapshot.rows) = (events.iter().map(event).collect(), rows);
    snapshot.into()
}

fn setup() -> Setup {
    setup_by(Aggregation::Global)
}

fn setup_by(aggregation: Aggregation) -> Setup {
    let mut setup = Setup::default();
    (setup.title, setup.aggregation) = ("'system wide'".into(), aggregation);
    setup
}

fn render(setup: &Setup, runs: &[Measurement], format: &str) -> String {
    let report = Report::new(setup, runs, &[]).unwrap();
    let style = Style { table_columns: 100, ..Style::default() };
    let mut out = Vec::new();
    match format {
        "text" => text::write(&mut out, &report, &style).unwrap(),
        "json" => escape::json_line(&mut out, &report).unwrap(),
        "csv" => csv::write(&mut out, &report, &csv::trailing(None), true).unwrap(),
        "-j" => fields::write_json(&mut out, &report).unwrap(),
        _ => fields::write_separated(&mut out, &report, ",").unwrap(),
    }
    String::from_utf8(out).unwrap()
}

fn assert_fits(text: &str) {
    assert!(text.lines().all(|line| crate::output::width(line) <= 100), "{text}");
}

#[test]
fn the_default_table_fits_100_columns() {
    let mut rows = vec![
        handler(
            1290,
            "mlx5_comp12@pci:0000:3b:00.0",
            12_345_678,
            812_345_678,
            &[2_412_345_678, 1_900_000_000],
        ),
        handler(8, "rtc0", 1, 120, &[374, 210]),
        handler(131, "nvme0q3", 5000, 9_000_000, &[27_000_000, 30_000_000]),
    ];
    rows[1].within_noise = true;
    (rows[2].events[1].state, rows[2].events[1].coverage) = (CountState::Scaled, Some(0.5));
    let text = render(&setup(), &[second(&["cycles", "instructions"], rows)], "text");
    assert_fits(&text);
    insta::assert_snapshot!(text);
}

#[test]
fn two_hundred_and_fifty_six_cpus_stay_readable() {
    let on_cpu = |cpu: u32| {
        let mut row = handler(40, "eth0", 1000, 100_000 * u64::from(cpu % 100 + 1), &[]);
        row.cpu = Some(cpu);
        row.max_ns = row.max_ns.max((cpu == 200).then_some(900_000));
        row
    };
    let setup = setup_by(Aggregation::Cpu);
    let runs = [second(&[], (0..256).map(on_cpu).collect())];
    let text = render(&setup, &runs, "text");
    assert_fits(&text);
    insta::assert_snapshot!(text);
    assert_eq!(render(&setup, &runs, "csv").lines().count(), 257);
}

#[test]
fn a_hostile_name_stays_text_in_every_format() {
    let runs = [second(&["cs"], vec![handler(1, HOSTILE, 1, 1, &[1])])];
    let output = |format| render(&setup(), &runs, format);
    for format in ["text", "json", "csv", "-x", "-j"] {
        assert!(!output(format).contains(|c: char| c.is_control() && c != '\n'), "{format}");
    }
    let json: serde_json::Value = serde_json::from_str(&output("json")).unwrap();
    assert_eq!(json["rows"][0]["name"], HOSTILE);
    let table = output("csv");
    let record = ::csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!(&record[3], r#"'=cmd|\x1b[2J\n"a,b" %d"#);
    assert_eq!(output("-x").split(',').count(), 8);
    assert!(serde_json::from_str::<serde_json::Value>(&output("-j")).is_ok());
}

#[test]
fn what_was_not_counted_is_never_zero() {
    let mut row = handler(1, "a", 1, 1, &[0, 0]);
    row.events[0] = Count::default();
    let runs = [second(&["cycles", "cycles"], vec![row])];
    let json: serde_json::Value = serde_json::from_str(&render(&setup(), &runs, "json")).unwrap();
    let events = &json["rows"][0]["events"];
    assert!(events["cycles"]["value"].is_null() && events["cycles#2"]["value"] == 0);
    assert!(render(&setup(), &runs, "text").contains("<not counted>"));
    assert!(render(&setup(), &runs, "csv").ends_with(",,,0,1,,,\n"));
}

#[test]
fn a_run_in_which_a_context_was_silent_counts_as_zero() {
    let runs = [second(&[], vec![handler(1, "a", 10, 100, &[])]), second(&[], Vec::new())];
    let json: serde_json::Value = serde_json::from_str(&render(&setup(), &runs, "json")).unwrap();
    let row = &json["rows"][0];
    assert_eq!((row["calls"].as_u64(), row["calls_spread"].as_f64()), (Some(5), Some(1.0)));
}

#[test]
fn a_sockets_event_is_counted_once_for_it() {
    let on_cpu = |cpu: u32| {
        let mut row = Row::default();
        (row.context, row.cpu) = (Context::Unbound, Some(cpu));
        row.events = vec![counted(10), counted(7)];
        if cpu % 2 == 1 {
            row.events[1] = Count::default();
            row.events[1].state = CountState::NotSupported;
        }
        row
    };
    let mut setup = setup_by(Aggregation::Socket);
    setup.places = (0..4).map(|cpu| Place::new(cpu, Some([cpu / 2, 0, cpu % 2]))).collect();
    let lines = render(&setup, &[second(&["cs", "imc"], (0..4).map(on_cpu).collect())], "-x");
    let starts: Vec<_> = lines.lines().map(|line| line.split(",0,100").next().unwrap()).collect();
    assert_eq!(starts, ["S0,2,20,,cs", "S0,2,7,,imc", "S1,2,20,,cs", "S1,2,7,,imc"]);
}

#[test]
fn every_figure_reaches_json_and_csv() {
    let figures = || (1001u64..).zip(Figure::ALL);
    let fields = figures().map(|(value, figure)| (figure.name.to_owned(), value.into()));
    let mut row: serde_json::Value = serde_json::Value::Object(fields.collect());
    let histogram = |ns: u64| serde_json::json!({"buckets": [{"low": ns, "high": ns, "count": 1}], "sum": ns, "max": ns});
    (row["time_histogram"], row["latency"]) = (histogram(77), histogram(55));
    let runs = [second(&[], vec![serde_json::from_value(row).unwrap()])];
    let mut setup = setup();
    setup.latency = true;
    let json: serde_json::Value = serde_json::from_str(&render(&setup, &runs, "json")).unwrap();
    let table = render(&setup, &runs, "csv");
    let cells: std::collections::HashMap<String, String> =
        ::csv::Reader::from_reader(table.as_bytes()).deserialize().next().unwrap().unwrap();
    for (given, figure) in figures() {
        // Quantiles are taken again from the histogram.
        let value = if figure.combine == perf_irq::internal::Combine::Quantile {
            77..1001
        } else {
            given..given + 1
        };
        let shown = json["rows"][0][figure.name].as_u64().expect(figure.name);
        assert!(value.contains(&shown), "{}: {shown}", figure.name);
        assert_eq!(json["total"][figure.name], shown);
        assert_eq!(cells[figure.name], shown.to_string());
    }
    for figure in Figure::LATENCY {
        assert_eq!(json["rows"][0]["latency"][&figure.name["latency_".len()..]], 55);
        assert_eq!(cells[figure.name], "55");
    }
}

#[test]
fn released_csv_columns_keep_their_places() {
    const RELEASED: &str = "context,irq,action,name,cpu,elapsed_ns,calls,handled,unhandled,time_ns,\
                            raw_time_ns,max_ns,p50_ns,p99_ns,within_noise,cs,cs coverage";
    let table = render(&setup(), &[second(&["cs"], Vec::new())], "csv");
    assert!(table.starts_with(&format!("{RELEASED},ksoftirqd_calls,raw_max_ns,")), "{table}");
    assert_eq!(csv::trailing(Some(RELEASED)), []);
    assert_eq!(csv::trailing(Some(table.trim_end())), csv::trailing(None));
}
