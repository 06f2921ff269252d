use serde_json::json;

use super::*;
use crate::Incident;

const HOSTILE: &str = "=a,\"\u{1b}[2J\nb";

fn sample() -> (CallColumns, Vec<Invocation>) {
    let events = vec!["cs".into(), "cycles".into()];
    let call = json!({
        "start_ns": 12_000_345_678u64, "end_ns": 12_000_400_000u64, "cpu": 3, "irq": 9,
        "action": 1, "name": HOSTILE, "time_ns": 54_000, "raw_time_ns": 54_100,
        "victim": {"pid": 77, "comm": HOSTILE}, "events": [0, null],
        "longest_part": {"function": "poll", "device": {"name": HOSTILE, "queue": 3}, "time_ns": 50_000},
    });
    let columns = CallColumns { events, latency: true, longest_part: false };
    (columns, vec![serde_json::from_value(call).unwrap()])
}

#[test]
fn text_is_aligned_and_inert() {
    let ((columns, calls), mut out) = (sample(), Vec::new());
    let mut text = Text::new(&mut out, &columns, false);
    text.headings().unwrap();
    text.call(&calls[0], "").unwrap();
    assert_eq!(
        str::from_utf8(&out).unwrap().lines().collect::<Vec<_>>(),
        [
            r#"      TIMESTAMP  CPU  CONTEXT   IRQ  NAME                      TIME   WAITED         cs     cycles  VICTIM"#,
            r#"      12.000345    3  hardirq     9  =a,"\x1b[2J\nb          54.0us        -          0          -  =a,"\x1b[2J\nb (77)"#,
        ]
    );
}

#[test]
fn text_gives_each_loss_with_its_reason() {
    let losses = json!({"dropped": {"table_full": 80}, "untimed": [{"name": "NMI", "calls": 3}]});
    let mut out = Vec::new();
    let columns = CallColumns::default();
    let mut text = Text::new(&mut out, &columns, false);
    text.summary(&serde_json::from_value(losses).unwrap(), Totals::default()).unwrap();
    let out = String::from_utf8(out).unwrap();
    assert!(out.contains("80 table_full") && out.contains("3 NMI") && !out.contains("too fast"));
}

#[test]
fn a_call_that_may_be_a_pause_is_marked() {
    let ((columns, mut calls), mut out) = (sample(), Vec::new());
    calls[0].steal_ns = Some(30_000_000);
    let incident = Incident { call: calls[0].clone(), calls, ..Incident::default() };
    Text::new(&mut out, &columns, false).incident(&incident).unwrap();
    let out = String::from_utf8(out).unwrap();
    assert!(out.contains("may be a pause") && out.contains("[paused? steal 30.0ms]"), "{out}");
}

#[test]
fn csv_cells_are_not_formulas() {
    let ((columns, calls), mut out) = (sample(), Vec::new());
    records(&calls, &columns).write_csv(&mut out).unwrap();
    let row = csv::Reader::from_reader(&*out).records().next().unwrap().unwrap();
    let cell = r#"'=a,"\x1b[2J\nb"#;
    assert_eq!([&row[6], &row[11], &row[12], &row[13]], [cell, cell, "0", ""]);
}

#[test]
fn the_longest_part_comes_last_and_is_inert() {
    let ((mut columns, mut calls), [mut text, mut csv]) = (sample(), [(); 2].map(|()| Vec::new()));
    columns.longest_part = true;
    calls.push(Invocation::default());
    for call in &calls {
        Text::new(&mut text, &columns, false).call(call, "").unwrap();
    }
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains(r#" 50.0us  poll, =a,"\x1b[2J\nb queue 3"#), "{text}");
    assert!(text.ends_with(" -  -\n"), "{text}");
    records(&calls, &columns).write_csv(&mut csv).unwrap();
    let rows: Vec<_> = csv::Reader::from_reader(&*csv).records().map(Result::unwrap).collect();
    let part = |row: usize| rows[row].iter().skip(14).take(6).collect::<Vec<_>>();
    assert_eq!(part(0), ["poll", "", r#"'=a,"\x1b[2J\nb"#, "3", "", "50000"]);
    assert_eq!(part(1), [""; 6]);
}

#[test]
fn json_keeps_names_exactly() {
    let (columns, mut calls) = sample();
    calls[0].columns = Some(columns.into());
    let record = json!(calls[0]);
    assert_eq!([&record["name"], &record["victim"]["comm"]], [HOSTILE, HOSTILE]);
    assert_eq!(record["events"], json!({"cs": 0, "cycles": null}));
}
