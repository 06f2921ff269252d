use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::Color;
use serde_json::{Value, json};

use super::detail::Breakdown;
use super::lines::View;
use super::state::{Request, State};
use super::stats::Load;
use super::*;

const HOSTILE: &str = "=\u{1b}[2J\"a\nb\u{9b}\u{202e}";

/// A row whose calls take `each_ns`, except for one that takes ten times as long.
fn row(context: &str, irq: Option<u32>, name: &str, cpu: u32, calls: u64, each_ns: u64) -> Value {
    let bucket = |ns: u64, count| json!({"low": ns, "high": ns + ns / 8, "count": count});
    let (time, max) = ((calls + 9) * each_ns, each_ns * 10);
    json!({
        "context": context, "irq": irq, "action": irq.map(|_| 0), "name": name, "cpu": cpu,
        "calls": calls, "time_ns": time, "max_ns": max,
        "time_histogram": {"buckets": [bucket(each_ns, calls - 1), bucket(max, 1)], "sum": time, "max": max},
        "events": [{"state": "counted", "value": time * 3}],
    })
}

fn snapshot(cpus: u32, rows: Vec<Value>) -> perf_irq::Snapshot {
    let cpus: Vec<u32> = (0..cpus).collect();
    let events = [json!({"name": "cycles"})];
    let snapshot =
        json!({"elapsed_ns": 1_000_000_000, "cpus": cpus, "events": events, "rows": rows});
    serde_json::from_value(snapshot).unwrap()
}

/// 256 CPUs and 2000 lines. One queue of the network card, on CPU 137, is flooded.
fn server() -> State {
    let mut state = State::default();
    for tick in 1..=3 {
        let mut rows = Vec::new();
        for irq in 0..2000 {
            let (name, cpu) = match irq {
                ..256 => (format!("eth0-TxRx-{irq}"), irq),
                _ => (
                    format!("nvme{}q{}", irq / 128 - 2, irq % 128),
                    irq % 128 + 128 * (irq / 128 % 2),
                ),
            };
            let calls = if irq == 137 { 30_000 * tick } else { u64::from(2 + irq * 7 % 500) };
            rows.push(row("hardirq", Some(irq + 24), &name, cpu, calls, 900));
        }
        for cpu in 0..256 {
            rows.push(row("vector", None, "LOC", cpu, 250, 2000));
            let calls = if cpu == 137 { 30_000 * tick } else { 20 + u64::from(cpu / 64) * 400 };
            rows.push(row("softirq", None, "NET_RX", cpu, calls, 9000));
        }
        state.stats.add(snapshot(256, rows));
    }
    state
}

fn laptop() -> State {
    let mut state = State::default();
    let mut interval = snapshot(
        2,
        vec![
            row("hardirq", Some(9), HOSTILE, 0, 500, 4000),
            row("thread", Some(140), "割り込みハンドラ", 1, 20, 30_000),
            row("softirq", None, "RCU", 1, 100, 700),
        ],
    );
    interval.warnings.push(perf_irq::Warning::new(perf_irq::WarningKind::Other, HOSTILE));
    state.stats.add(interval);
    state
}

fn press(state: &mut State, keys: &str) -> Option<Request> {
    let code = |c| match c {
        '\n' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        c => KeyCode::Char(c),
    };
    keys.chars().map(|c| state.press(code(c).into())).last().flatten()
}

fn buffer(state: &mut State, width: u16, height: u16) -> Buffer {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
    screen::draw(&mut buffer, state);
    buffer
}

fn text(state: &mut State, width: u16, height: u16) -> String {
    let buffer = buffer(state, width, height);
    let rows = buffer.content.chunks(width.into());
    let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
    rows.map(|row| format!("{}\n", row.trim_end())).collect()
}

#[test]
fn a_large_server_reads_well_at_80_by_24() {
    let mut state = server();
    insta::assert_snapshot!("table", text(&mut state, 80, 24));
    press(&mut state, "f");
    insta::assert_snapshot!("folded_wide", text(&mut state, 120, 24));
    press(&mut state, "m");
    let map = text(&mut state, 80, 24);
    assert!(map.contains("softirq NET_RX on CPU 137: 90.0k calls/s, 81.01%"), "{map}");
    insta::assert_snapshot!("map", map);
    press(&mut state, "z");
    insta::assert_snapshot!("map_zoomed", text(&mut state, 80, 24));
    press(&mut state, "l");
    assert!(text(&mut state, 80, 24).contains("NET_RX on CPU 138: 820 calls/s"));
}

#[test]
fn enter_shows_victims_and_causes_of_that_line_only() {
    let mut state = server();
    let Some(Request::Inspect(members)) = press(&mut state, "\n") else { panic!("no request") };
    let part = |name, comm, pid, cause: Value, calls| {
        let mut row = row("softirq", None, name, 0, calls, 9000);
        (row["victim"], row["cause"]) = (json!({"pid": pid, "comm": comm}), cause);
        row
    };
    let queue = json!({"context": "hardirq", "irq": 161, "name": "eth0-TxRx-137"});
    let rows = vec![
        part("NET_RX", "idle", 0, queue.clone(), 5991),
        part("NET_RX", HOSTILE, 77, queue, 2991),
        part("NET_RX", HOSTILE, 77, json!({"context": "task"}), 991),
        part("RCU", "other", 5, Value::Null, 9999),
    ];
    let ranking = vec![("ice_napi_poll [ice]".into(), Load { calls: 12, time_ns: 12_000 })];
    let functions = profile::Functions { ranking, ..<_>::default() };
    let breakdown = Breakdown::of(&snapshot(256, rows), &members, functions);
    state.detail.as_mut().unwrap().breakdown = breakdown;
    insta::assert_snapshot!("detail", text(&mut state, 80, 24));
}

#[test]
fn enter_shows_devices_without_dividing_the_causes() {
    let mut state = server();
    let Some(Request::Inspect(members)) = press(&mut state, "\n") else { panic!("no request") };
    let mut rest = row("softirq", None, "NET_RX", 0, 991, 1000);
    rest["cause"] = json!({"context": "task"});
    let mut poll = row("softirq", None, "NET_RX", 0, 991, 9000);
    (poll["cause"], poll["callback"]) = (rest["cause"].clone(), "napi_poll".into());
    (poll["function"], poll["device"]) = ("ice_poll".into(), json!({"name": "a\n", "queue": 3}));
    poll["work"] = json!({"unit": "packets", "count": 6000});
    let breakdown = Breakdown::of(&snapshot(256, vec![poll, rest]), &members, <_>::default());
    state.detail.as_mut().unwrap().breakdown = breakdown;
    let screen = text(&mut state, 80, 24);
    for (label, figures) in [
        (r"ice_poll, a\n queue 3: 6,000 packets, 1.50us each", "9.00ms  90%"),
        ("(rest)", "1.00ms  10%"),
        ("task context", "10.0ms 100%"),
    ] {
        assert!(screen.lines().any(|it| it.contains(label) && it.ends_with(figures)), "{screen}");
    }
}

#[test]
fn keys_sort_filter_and_pause() {
    let mut state = laptop();
    let order = |state: &State| {
        let view = View::new(&state.stats, &state.choice);
        view.lines.iter().map(|line| line.irq_label()).collect::<Vec<_>>().join(" ")
    };
    for (keys, expected) in [
        ("", "9 140 -"),
        ("S", "9 - 140"),
        ("r", "140 - 9"),
        ("/rcu q\n", ""),
        ("\x1b/thread\n", "140"),
    ] {
        assert_eq!(press(&mut state, keys), None);
        assert_eq!(order(&state), expected, "after {keys:?}");
    }
    press(&mut state, "\x1bp");
    let frozen = text(&mut state, 80, 24);
    state.stats.add(snapshot(2, vec![row("vector", None, "LOC", 0, 9, 100)]));
    assert_eq!(text(&mut state, 80, 24), frozen);
    press(&mut state, "p");
    assert!(text(&mut state, 80, 24).contains("LOC"));
}

#[test]
fn the_cursor_follows_its_line_when_the_order_changes() {
    let mut state = laptop();
    press(&mut state, "jj");
    state.stats.add(snapshot(2, vec![row("softirq", None, "RCU", 1, 9000, 700)]));
    let rcu = perf_irq::ContextId::new(perf_irq::Context::Softirq, "RCU");
    assert_eq!(press(&mut state, "\n"), Some(Request::Inspect(vec![rcu])));
}

#[test]
fn batch_text_is_inert() {
    let (state, mut out) = (laptop(), Vec::new());
    batch::write(&mut out, &View::new(&state.stats, &state.choice), 100).unwrap();
    insta::assert_snapshot!("batch", String::from_utf8(out).unwrap());
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_keys_at_any_size_draw_only_text(
        keys in "[jklhgGFsSrftzmp?/\n\x1b]{0,8}", width in 0..130u16, height in 0..30u16, empty in prop::bool::weighted(0.1)
    ) {
        let mut state = if empty { State::default() } else { laptop() };
        for key in keys.chars() {
            press(&mut state, &key.to_string());
            for cell in buffer(&mut state, width, height).content {
                prop_assert_eq!(crate::output::escape::terminal(cell.symbol()), cell.symbol());
                prop_assert_eq!((cell.fg, cell.bg), (Color::Reset, Color::Reset));
            }
        }
    }
}

#[test]
fn contexts_that_are_long_gone_are_folded_with_their_totals() {
    let mut stats = State::default().stats;
    for round in 0..200 {
        let thread = |nth| row("napi", None, &format!("veth{round}-{nth}"), 0, 1, 100);
        stats.add(snapshot(1, (0..if round < 50 { 50 } else { 0 }).map(thread).collect()));
    }
    assert_eq!(stats.entries.len(), 2049);
    assert_eq!(stats.entries.values().map(|it| it.total.load().calls).sum::<u64>(), 2500);
}
