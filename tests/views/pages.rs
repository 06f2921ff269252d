//! `--format html`, in Chromium with no network.

use std::fs;
use std::path::Path;

use perf_irq::runs::{Measurement, Place, Recorder, Setup};
use perf_irq_tests::{
    Cmd, Context, Result, Test, checkout, load, need, perf_irq, scratch_dir, tests,
};
use serde_json::{Value, json};

pub fn tests() -> Vec<Test> {
    tests![
        a_live_run_has_every_picture,
        a_large_machines_page_is_small_and_keeps_names_as_typed,
        flame_graphs_zoom_and_search,
        a_timeline_zooms_in_on_the_slow_call,
        noise_and_late_have_pages,
    ]
}

const HOSTILE: &str = "</script><b>";

/// What use_page.js sees of the page that a command has printed.
fn open(page: &str) -> Result<Value> {
    let (chromium, dir) = (need::tool("chromium")?, tempfile::tempdir()?);
    let (path, reader) = (dir.path().join("page.html"), include_str!("use_page.js"));
    fs::write(&path, format!("{page}<script>{reader}</script>"))?;
    let quiet =
        "--no-first-run --disable-background-networking --disable-component-update --disable-sync";
    let run = Cmd::new(chromium)
        .words("--headless --disable-gpu --disable-quic --enable-logging=stderr --window-size=1280,900")
        .words(quiet)
        .args(need::root().is_ok().then_some("--no-sandbox"))
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .arg(format!("--user-data-dir={}", dir.path().display()))
        .env("HOME", dir.path())
        .args(["--dump-dom".as_ref(), path.as_os_str()])
        .run()?
        .ok()?;
    assert!(!run.stderr.contains(":CONSOLE"), "{}", run.stderr);
    let seen: Value = run.stdout.split("SEEN").nth(1).context("the page did not run")?.parse()?;
    assert_eq!((&seen["bold"], &seen["is_too_wide"]), (&json!(0), &json!(false)));
    shows(&seen, &["Host", "Kernel", "Time", "Command"]);
    Ok(seen)
}

fn shows(seen: &Value, texts: &[&str]) {
    let text = seen["text"].as_str().unwrap_or_default();
    texts.iter().for_each(|it| assert!(text.contains(it), "no {it} in {text:.3000}"));
}

fn a_live_run_has_every_picture() -> Result {
    need::bpf()?;
    let load = || (0..5).try_for_each(|_| load::loopback(2000));
    let seen =
        open(&perf_irq("stat -n -I 10 --by device --format html").around(load)?.ok()?.stdout)?;
    let sections = ["Totals", "For each packet", "Where they ran", "Single calls", "Over time"];
    shows(&seen, &sections);
    shows(&seen, &["NET_RX", "time/packet", "% of a CPU"]);
    Ok(())
}

/// 2000 lines, each on 8 of 256 CPUs.
fn store_large_run(path: &Path) -> Result {
    let row = |index: u32| {
        let (irq, cpu) = (index / 8, index * 7 % 256);
        let name =
            if irq == 1999 { HOSTILE.into() } else { format!("mlx5_comp{irq}@pci:0000:3b:00.0") };
        json!({"context": "hardirq", "irq": irq, "action": 0, "name": name, "cpu": cpu, "calls": 1 + irq, "time_ns": 900 * (1 + irq)})
    };
    let snapshot = json!({
        "elapsed_ns": 1_000_000_000, "cpus": Vec::from_iter(0..256), "warnings": [HOSTILE],
        "rows": Vec::from_iter((0..16_000).map(row)),
    });
    let mut setup = Setup::default();
    setup.places = (0..256).map(|cpu| Place::new(cpu, None)).collect();
    let mut recorder = Recorder::create(path, &setup)?;
    recorder.add(&[Measurement::from(serde_json::from_value::<perf_irq::Snapshot>(snapshot)?)])?;
    Ok(recorder.finish()?)
}

fn a_large_machines_page_is_small_and_keeps_names_as_typed() -> Result {
    let dir = scratch_dir()?;
    store_large_run(&dir.path().join("perf.data"))?;
    let page = |words| {
        Ok::<_, anyhow::Error>(
            perf_irq(words).words("--format html").dir(dir.path()).run()?.ok()?.stdout,
        )
    };
    let stored = page("stat report")?;
    assert!(stored.len() < 5_000_000, "{} bytes", stored.len());
    let seen = open(&stored)?;
    assert_eq!(seen["first"], json!(["H1", "note Warning", "origins"]));
    shows(&seen, &[&format!("Warning: {HOSTILE}"), &format!("hardirq:1999:{HOSTILE}"), "CPU 0"]);
    assert_eq!(
        [&seen["sorted"][0][0], &seen["sorted"][1][0], &seen["sorted"][1][199]],
        ["16,000", "8", "1,600"]
    );
    assert_eq!(seen["filtered"], 1);
    shows(
        &open(&page("diff perf.data perf.data")?)?,
        &[HOSTILE, "All interrupt contexts together"],
    );
    Ok(())
}

fn flame_graphs_zoom_and_search() -> Result {
    need::root()?;
    let dir = scratch_dir()?;
    let gcc = Cmd::new(need::tool("gcc")?)
        .words("-O0 -o work")
        .arg(checkout().join("tests/report/fixtures/work.c"));
    gcc.dir(dir.path()).run()?.ok()?;
    let run = |words: &str| perf_irq(words).dir(dir.path()).run()?.ok();
    for second in [30, 60] {
        run(&format!("record --unbound -g -e cpu-clock ./work 30 {second} 0"))?;
    }
    for command in ["report", "diff"] {
        let seen = open(&run(&format!("{command} --format html"))?.stdout)?;
        let is_zoomed_in = [0, 1, 2].map(|step| seen["zoom"][step].to_string().contains("first"));
        assert_eq!(
            (is_zoomed_in, &seen["found"][0]),
            ([false, true, false], &json!("first")),
            "{}",
            seen["zoom"]
        );
    }
    Ok(())
}

fn a_timeline_zooms_in_on_the_slow_call() -> Result {
    need::bpf()?;
    let trace = perf_irq("trace -n --softirq=NET_RX --around 50ms --format html")
        .around(|| load::loopback(500))?;
    let seen = open(&trace.ok()?.stdout)?;
    shows(&seen, &["the slowest was softirq:NET_RX", "What ran around them"]);
    assert!(seen["slow"][0].as_f64() < seen["slow"][1].as_f64(), "{}", seen["slow"]);
    Ok(())
}

fn noise_and_late_have_pages() -> Result {
    need::bpf()?;
    for (command, section) in [("noise -C 0", "The longest gaps"), ("late", "What held them up")] {
        let run = perf_irq(command).words("--format html taskset -c 0 sleep 0.2").run()?;
        shows(&open(&run.ok()?.stdout)?, &["Finding: ", section]);
    }
    Ok(())
}
