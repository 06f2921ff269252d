//! Every call is counted once, under the right handler.

use std::time::Duration;

use perf_irq_tests::{
    Cmd, Context, Interrupts, Result, Rows, Test, ensure, load, perf_irq, readme,
};

use crate::machine::{Guest, beside, on_cpu, together};
use crate::measure::{Report, Row, noted, stat};
use crate::module::{Lab, MARK, command};
use crate::raw;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [
            a_shared_line_calls_every_action_and_one_handles_it,
            actions_with_one_name_are_told_apart,
            odd_names_survive_json_and_csv,
            every_row_that_moved_is_measured_or_listed_as_not,
            a_line_that_moves_unseen_is_warned_about,
        ],
        guest.x86 => [
            the_rtc_fires_once_for_hwclock,
            the_readmes_commands_for_a_clock_and_for_functions_answer,
            idle_cpus_interrupted_at_once_keep_their_own_times,
            a_hot_kprobe_hides_no_interrupt,
        ],
    ]
}

fn the_rtc_fires_once_for_hwclock() -> Result {
    const EVENT: &str = "L1-dcache-load-misses:k";
    for (workload, calls) in [("sleep 1", 0), ("hwclock --test", 1)] {
        let stat = perf_irq("stat --format json -o /tmp/rtc.json -a -e").arg(EVENT);
        let before = Interrupts::read()?;
        noted(stat.arg("--hardirq=8").words(workload).run()?);
        let fired = Interrupts::read()?.since(&before, "8")?;
        let report: serde_json::Value = std::fs::read_to_string("/tmp/rtc.json")?.parse()?;
        let row = report.row("hardirq", "rtc0")?;
        ensure!(row.calls()? == fired, "{workload}: /proc/interrupts moved by {fired}: {report}");
        ensure!(fired == calls, "{workload} raised {fired} interrupts");
        ensure!(row["events"][EVENT]["state"] == "not-supported", "{report}");
    }
    let text = noted(perf_irq("stat -a -e").arg(EVENT).words("--hardirq=8 true").run()?).ok()?;
    text.stderr_has("rtc0")?.stderr_has("<not supported>").map(drop)
}

/// The machine that runs tests/stat may have neither an RTC nor function probes.
fn the_readmes_commands_for_a_clock_and_for_functions_answer() -> Result {
    let before = Interrupts::read()?;
    let clock = noted(readme::typed(&readme::command_with("--hardirq=8")?).run()?).ok()?;
    let fired = Interrupts::read()?.since(&before, "8")?;
    let row = format!("8 rtc0 {fired} ");
    let has_row =
        |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ").starts_with(&row);
    ensure!(fired > 0 && clock.stderr.lines().any(has_row), "line 8 fired {fired} times: {clock}");

    let inside = readme::command_with("--inside")?;
    let (inside, _) = inside.split_once(" sleep").context("no workload")?;
    let run = perf_irq(inside.trim_start_matches("perf-irq")).around(|| load::loopback(100))?;
    noted(run).ok()?.stderr_has("ip_rcv").map(drop)
}

fn a_shared_line_calls_every_action_and_one_handles_it() -> Result {
    let lab = Lab::load()?;
    let busy = lab.add("pci0 marks=1 name=busy")?;
    let quiet = lab.add("pci0 marks=2 name=quiet")?;
    let never = lab.add("pci0 marks=3 work=200000 name=never")?;
    let before = Interrupts::read()?;
    let report = stat(format!("--irq={} -e {MARK}", busy.irq), || {
        busy.fire(150)?;
        quiet.fire(50)
    })?;
    let firings = Interrupts::read()?.since(&before, &busy.irq.to_string())?;
    ensure!(firings >= 200);

    let forced = Guest::this().forced;
    for (action, meant, marks) in [(&busy, 150, 1), (&quiet, 50, 2), (&never, 0, 3)] {
        let row = report.of("hardirq", action)?;
        ensure!(row.calls()? == firings);
        if forced {
            ensure!(row["handled"].is_null());
        } else {
            ensure!(row["handled"] == meant);
        }
        // The action that never handles anything still costs, and that shows.
        let working = if forced { report.of("thread", action)? } else { row };
        ensure!(working.count(MARK)? == firings * marks);
        ensure!(working.number(&["raw_time_ns"])? > 0);
    }
    ensure!(report.dropped()? == 0);
    Ok(())
}

fn actions_with_one_name_are_told_apart() -> Result {
    let lab = Lab::load()?;
    let first = lab.add("pci0 no_thread=1 name=twin")?;
    let second = lab.add("pci0 no_thread=1 name=twin")?;
    let add = |line| lab.add(format!("soft{line} no_thread=1 name=twin"));
    let others = (0..64).map(add).collect::<Result<Vec<_>>>()?;
    let load = || {
        first.fire(3)?;
        second.fire(5)?;
        others.iter().zip(1..).try_for_each(|(action, count)| action.fire(count))
    };

    let by_name = stat("-n --hardirq=twin", load)?;
    ensure!(by_name.rows()?.len() == 66);
    ensure!(by_name.of("hardirq", &first)?["handled"] == 3);
    ensure!(by_name.of("hardirq", &second)?["handled"] == 5);
    for (action, count) in others.iter().zip(1..) {
        ensure!(by_name.of("hardirq", action)?.calls()? == count);
    }

    let two = stat(format!("-n --hardirq={},{}", second.selector(), others[40].irq), load)?;
    ensure!(two.rows()?.len() == 2);
    ensure!(two.of("hardirq", &second)?["handled"] == 5);
    ensure!(two.of("hardirq", &others[40])?.calls()? == 41);
    Ok(())
}

fn odd_names_survive_json_and_csv() -> Result {
    let lab = Lab::load()?;
    let names = [
        "eth%d-rx",
        r#"say "hi""#,
        "one, two",
        "a,b",
        "a name that is longer than thirty-two bytes",
    ];
    let add = |name| lab.add(format!("pci0 no_thread=1 name={name}"));
    let actions = names.into_iter().map(add).collect::<Result<Vec<_>>>()?;
    let load = || actions.iter().zip(1..).try_for_each(|(action, count)| action.fire(count));
    let options = format!("-n --hardirq={}", actions[0].irq);

    let report = stat(&options, load)?;
    ensure!(report.rows()?.len() == names.len());
    for (action, count) in actions.iter().zip(1..) {
        ensure!(report.of("hardirq", action)?["handled"] == count);
    }

    let run = noted(perf_irq("stat --format csv").words(&options).around(load)?).ok()?;
    let mut table = csv::Reader::from_reader(run.stdout.as_bytes());
    let column = table.headers()?.iter().position(|title| title == "name").context("no names")?;
    let listed = table.records().map(|record| Ok(record?[column].to_owned()));
    let listed = listed.collect::<Result<Vec<_>>>()?;
    ensure!(names.iter().all(|name| listed.iter().any(|listed| listed == name)));
    Ok(())
}

fn idle_cpus_interrupted_at_once_keep_their_own_times() -> Result {
    let lab = Lab::load()?;
    let actions =
        [lab.add("pci0 no_thread=1 work=100000")?, lab.add("pci1 no_thread=1 work=100000")?];
    actions[1].send_to(2)?;
    let before = Interrupts::read()?;
    let fire = |which: usize| on_cpu(0, || actions[which].fire(300));
    let report = stat("-n -A --hardirq=lab0,lab1", || together(|| fire(0), || fire(1)))?;
    let after = Interrupts::read()?;

    for (action, cpu) in actions.iter().zip([1, 2]) {
        let rows = report.rows_of("hardirq", action)?;
        let row = rows.iter().find(|row| row["cpu"] == cpu).context("no row for the CPU")?;
        ensure!(row.calls()? == after.since(&before, &action.irq.to_string())?);
        ensure!(row.number(&["max_ns"])? <= row.number(&["raw_time_ns"])?);
        ensure!(row.number(&["raw_time_ns"])? <= report.number(&["elapsed_ns"])?);
    }
    ensure!(report.dropped()? == 0);
    Ok(())
}

fn a_hot_kprobe_hides_no_interrupt() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 marks=1")?;
    let _kprobe = raw::slow_kprobe(c"__x64_sys_getppid")?;
    let trip_kprobe = || {
        let _ = rustix::process::getppid();
        Ok(())
    };
    let before = Interrupts::read()?;
    let report = stat(format!("--hardirq=lab0 -e {MARK}"), || {
        beside(1, trip_kprobe, || on_cpu(0, || action.fire(500)))
    })?;
    let firings = Interrupts::read()?.since(&before, "lab0")?;
    ensure!(report.of("hardirq", &action)?.calls()? == firings);
    ensure!(report.of("hardirq", &action)?.count(MARK)? == firings);
    ensure!(report.number(&["dropped", "unpaired"])? == 0);
    ensure!(report.number(&["dropped", "skipped"])? == 0);
    Ok(())
}

fn every_row_that_moved_is_measured_or_listed_as_not() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 tasklet=1000")?;
    let tables = || Ok::<_, anyhow::Error>([Interrupts::read()?, Interrupts::read_softirqs()?]);
    let (earliest, mut during) = (tables()?, None);
    let report = stat("-n", || {
        let start = tables()?;
        action.fire(20)?;
        load::loopback(20)?;
        on_cpu(0, || command(format!("ipi {} 20", Guest::this().target_cpu())))?;
        Cmd::new("true").run()?;
        std::thread::sleep(Duration::from_millis(50));
        during = Some((start, tables()?));
        // Lets the calls that the kernel has already counted finish.
        std::thread::sleep(Duration::from_millis(200));
        Ok(())
    })?;
    let (latest, (start, end)) = (tables()?, during.context("the load did not run")?);
    let listing = perf_irq("list irqs --format json").run()?.ok()?.json()?;
    let listed = listing["irqs"].as_array().context("no listing")?;

    for table in 0..2 {
        for label in end[table].lines.iter().map(|line| line.label.as_str()) {
            let irq = label.parse::<u64>().ok();
            let rows = report.rows()?.iter().filter(|row| match irq {
                Some(irq) => row["context"] == "hardirq" && row["irq"] == irq,
                None => row["name"] == label,
            });
            let calls = rows.map(Row::calls).sum::<Result<u64>>()?;
            if listed.iter().any(|entry| entry["label"] == label && entry["measurable"] == false) {
                continue;
            }
            let least = end[table].since(&start[table], label)?;
            let most = latest[table].since(&earliest[table], label)?;
            ensure!((least..=most).contains(&calls), "{label}: {calls}, not {least} to {most}");
        }
    }
    ensure!(report.row("softirq", "NET_RX")?.calls()? >= 20);
    Ok(())
}

fn a_line_that_moves_unseen_is_warned_about() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("untraced threaded=2 name=behind_a_bus")?;
    let report = stat("-n", || action.fire(100))?;
    let warnings = report["warnings"].to_string();
    ensure!(warnings.contains(&action.name) || warnings.contains(&action.irq.to_string()));
    Ok(())
}
