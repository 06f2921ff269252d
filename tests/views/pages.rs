//! `--format html`, in Chromium with no network. use_page.py has what each page must do.

use std::fs;

use perf_irq::internal::Place;
use perf_irq::runs::{Measurement, Recorder, Setup};
use perf_irq::{Snapshot, Split};
use perf_irq_tests::{Cmd, Result, Test, checkout, load, need, perf_irq, scratch_dir, tests};
use serde_json::{Value, json};

use crate::browser::check;

pub fn tests() -> Vec<Test> {
    tests![
        a_live_runs_page_has_every_picture,
        a_large_machines_page_is_small_and_keeps_names_as_typed,
        a_page_sums_each_cause_and_what_its_filter_leaves,
        a_page_draws_who_pays_for_whom,
        a_pages_chart_has_the_total_and_its_peak,
        a_page_says_how_many_histograms_it_leaves_out,
        the_page_of_two_runs_is_in_plain_words,
        pages_of_profiles_zoom_search_and_show_what_grew,
        a_page_of_slow_calls_shows_who_was_hit,
        a_diagnosis_has_a_page,
        noise_and_late_have_pages,
        a_trial_has_a_page,
    ]
}

const HOSTILE: &str = "</script><b>";

fn measured(snapshot: Value) -> Result<Measurement> {
    Ok(serde_json::from_value::<Snapshot>(snapshot)?.into())
}

fn one_second(rows: impl IntoIterator<Item = Value>) -> Result<Measurement> {
    measured(json!({"elapsed_ns": 1_000_000_000, "cpus": [0], "rows": Vec::from_iter(rows)}))
}

/// The page that a command makes of these measurements, stored as perf.data.
fn page_of(command: &str, setup: &Setup, measurements: &[Measurement]) -> Result<String> {
    let dir = scratch_dir()?;
    let mut recorder = Recorder::create(dir.path().join("perf.data"), setup)?;
    measurements.chunks(1).try_for_each(|it| recorder.add(it))?;
    recorder.finish()?;
    Ok(perf_irq(command).words("--format html").dir(dir.path()).run()?.ok()?.stdout)
}

fn a_live_runs_page_has_every_picture() -> Result {
    need::bpf()?;
    let load = || (0..5).try_for_each(|_| load::loopback(2000));
    let run = perf_irq("stat -n -I 10 --by device --format html").around(load)?.ok()?;
    let sections = ["Totals", "For each packet", "Where they ran", "Single calls", "Over time"];
    let texts = ["any_page", "NET_RX", "time/packet", "% of a CPU"];
    check(&run.stdout, &[&[&texts[..], &sections].concat()])
}

/// 2000 lines, each on 8 of 256 CPUs.
fn a_large_machines_page_is_small_and_keeps_names_as_typed() -> Result {
    let row = |index: u32| {
        let (irq, cpu) = (index / 8, index * 7 % 256);
        let name =
            if irq == 1999 { HOSTILE.into() } else { format!("mlx5_comp{irq}@pci:0000:3b:00.0") };
        json!({"context": "hardirq", "irq": irq, "action": 0, "name": name, "cpu": cpu, "calls": 1 + irq, "time_ns": 900 * (1 + irq)})
    };
    let run = measured(json!({
        "elapsed_ns": 1_000_000_000, "cpus": Vec::from_iter(0..256),
        "warnings": [HOSTILE, "try `--by device`"], "rows": Vec::from_iter((0..16_000).map(row)),
    }))?;
    let mut setup = Setup::default();
    setup.places = (0..256).map(|cpu| Place::new(cpu, None)).collect();
    let page = page_of("stat report", &setup, &[run])?;
    assert!(page.len() < 500_000, "{} bytes", page.len());
    check(&page, &[&["large_machine", HOSTILE], &["any_page"]])
}

fn a_page_sums_each_cause_and_what_its_filter_leaves() -> Result {
    let device = json!({"context": "hardirq", "irq": 36, "action": 0, "name": "eth0"});
    let timer =
        |function: Option<&str>| json!({"context": "vector", "name": "LOC", "function": function});
    let row = |context: &str, name: &str, cause: &Value, us: u64| json!({"context": context, "name": name, "cause": cause, "calls": 10, "time_ns": us * 1000});
    let run = one_second([
        row("softirq", "NET_RX", &device, 150_000),
        row("softirq", "TASKLET", &device, 24_000),
        row("softirq", "NET_RX", &timer(None), 10_000),
        row("vector", "LOC", &timer(None), 139_880),
        row("softirq", "TIMER", &timer(Some("tick_nohz_handler")), 100),
        row("softirq", "RCU", &timer(Some(&"a_long_name_".repeat(20))), 20),
    ])?;
    let mut setup = Setup::default();
    setup.by = vec![Split::Cause];
    check(&page_of("stat report", &setup, &[run])?, &[&["causes"], &["any_page"]])
}

/// The highest total is not where any one context is highest.
fn a_page_draws_who_pays_for_whom() -> Result {
    let pod = |number: u64| format!("/kubepods.slice/pod{number}-{}.scope", "0123abcd".repeat(8));
    let row = |owner: u64, payer: u64| {
        json!({
            "context": "softirq", "name": "NET_RX", "calls": 10, "time_ns": 1000 * (owner + payer),
            "owner": {"pid": owner, "comm": "nginx", "cgroup": pod(owner)},
            "victim": {"cgroup": pod(payer)},
        })
    };
    let run = one_second((1..=13).flat_map(|owner| [row(owner, 1), row(owner, 2)]))?;
    let mut setup = Setup::default();
    setup.by = vec![Split::Owner, Split::Cgroup];
    // The greatest payer has 1 + … + 13 us from the owners' numbers, and 13 times its own.
    let title = format!("{} paid 117us", pod(2));
    check(&page_of("stat report", &setup, &[run])?, &[&["any_page", &title]])
}

fn a_pages_chart_has_the_total_and_its_peak() -> Result {
    let mut intervals = Vec::new();
    for (end, shares) in (1..).zip([[1, 1], [25, 25], [40, 1], [1, 30]]) {
        let row = |(name, share): (&str, u64)| json!({"context": "softirq", "name": name, "calls": 1, "time_ns": share * 10_000_000});
        let mut interval = one_second(["NET_RX", "BLOCK"].into_iter().zip(shares).map(row))?;
        interval.end_ns = Some(end * 1_000_000_000);
        intervals.push(interval);
    }
    check(&page_of("stat report", &Setup::default(), &intervals)?, &[&["peak"]])
}

fn a_page_says_how_many_histograms_it_leaves_out() -> Result {
    let buckets = [json!({"low": 960, "high": 1023, "count": 1})];
    let histogram = json!({"buckets": buckets, "sum": 1000, "max": 1000});
    let row = |irq| json!({"context": "hardirq", "irq": irq, "action": 0, "calls": 1, "time_ns": 1000, "time_histogram": histogram});
    let page = page_of("stat report", &Setup::default(), &[one_second((0..70).map(row))?])?;
    check(&page, &[&["many_histograms"]])
}

fn the_page_of_two_runs_is_in_plain_words() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    for file in ["a.data", "b.data"] {
        let record = perf_irq("stat record --softirq=NET_RX --by device -o").arg(file);
        record.dir(dir.path()).around(|| load::loopback(500))?.ok()?;
    }
    let diff = perf_irq("diff a.data b.data --format html").dir(dir.path()).run()?.ok()?;
    let words = ["any_page", "From run A, a.data, to run B, b.data", "polls out of budget"];
    check(&diff.stdout, &[&words, &["two_runs"]])
}

/// `second` grows most, the reads are new, and `first` is named like a BPF program with two tags.
fn pages_of_profiles_zoom_search_and_show_what_grew() -> Result {
    need::root()?;
    let dir = scratch_dir()?;
    let run = |words: &str| perf_irq(words).dir(dir.path()).run()?.ok();
    for (tag, work) in [("0123456789abcdef", "20 10 0"), ("fedcba9876543210", "20 300 100")] {
        fs::create_dir(dir.path().join(tag))?;
        let gcc = Cmd::new(need::tool("gcc")?)
            .words(&format!("-O0 -Dfirst=bpf_prog_{tag}_first -o {tag}/work"))
            .arg(checkout().join("tests/report/fixtures/work.c"));
        gcc.dir(dir.path()).run()?.ok()?;
        run(&format!("record --unbound -g -e cpu-clock {tag}/work {work}"))?;
    }
    check(&run("diff --format html")?.stdout, &[&["what_grew"], &["flame"], &["any_page"]])?;
    check(&run("report --format html")?.stdout, &[&["flame"], &["any_page", "95% interval"]])
}

fn a_page_of_slow_calls_shows_who_was_hit() -> Result {
    need::bpf()?;
    // So short a time around a call seldom has a task switch.
    let trace = perf_irq("trace -n --softirq=NET_RX --around 100us --worst 8 --format html");
    let page = trace.around(|| load::loopback(3000))?.ok()?.stdout;
    check(&page, &[&["who_was_hit"], &["any_page", "the slowest was softirq:NET_RX"]])
}

/// It changes only a file, and has a /run of its own for the journal.
fn a_trial_has_a_page() -> Result {
    need::root()?;
    let dir = scratch_dir()?;
    let trial = Cmd::new(need::tool("unshare")?)
        .args(["-m", "sh", "-c", r#"mount -t tmpfs run /run && exec "$0" "$@""#])
        .arg(perf_irq_tests::binary())
        .words("try --backend proc --pause 0 --rounds 4 --format html --score =(.+)")
        .args(["--apply", &format!("touch on # {HOSTILE}"), "--revert", "rm on"])
        .args(["--", "sh", "-c", "if [ -e on ]; then echo =9; else echo =10; fi"]);
    let page = trial.dir(dir.path()).run()?.ok()?.stdout;
    check(&page, &[&["any_page", "better: score -10.0%", "Each round", "To keep it", HOSTILE]])
}

fn a_diagnosis_has_a_page() -> Result {
    let root = scratch_dir()?;
    std::fs::create_dir(root.path().join("proc"))?;
    let table = " CPU0 CPU1\n 16: 100000 0 IO-APIC 16-fasteoi smbus\n";
    std::fs::write(root.path().join("proc/interrupts"), table)?;
    let run = perf_irq("diagnose --format html --root").arg(root.path()).run()?.exits(3)?;
    check(&run.stdout, &[&["any_page", "1 problem found", "line 16 (smbus)", "Not checked"]])
}

fn noise_and_late_have_pages() -> Result {
    need::bpf()?;
    let pages = [
        ("noise -C 0", ["The longest gaps", "perf-irq's own cost"]),
        ("late", ["What held them up", "The culprits"]),
    ];
    for (command, [section, words]) in pages {
        let run = perf_irq(command).words("--format html taskset -c 0 sleep 0.2").run()?;
        check(&run.ok()?.stdout, &[&["any_page", "Finding: ", section, words]])?;
    }
    Ok(())
}
