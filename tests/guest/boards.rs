//! Boards, with static programs beside busybox: 32-bit Arm on a 32-bit kernel with 128 MB or on a
//! 64-bit one, and RISC-V. On each, a nanosecond is an instruction.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use perf_irq_tests::{
    Context, Interrupts, Result, Rows, Signal, Test, ensure, perf_irq, wait_until,
};
use rustix::time::{ClockId, Timespec, clock_settime};
use serde_json::Value;

use crate::machine::{Guest, Variant};
use crate::measure::{INSTRUCTIONS, Report, Row, close, figure, noted, report, stat};
use crate::module::{Lab, MARK};
use crate::parallel::{ADDRESS, scrape};

pub fn tests(guest: Guest) -> Vec<Test> {
    // The soak, or a run that names the guest, leaves no test to another.
    let in_full = std::env::var("PERF_IRQ_COVERED_BY").unwrap_or_default().is_empty();
    let is_board = guest.variant == Some(Variant::Board);
    on![
        (Variant::Board, guest.armhf) => [the_machine_is_small],
        (Variant::Board, is_board && guest.arm64) => [a_64_bit_kernels_counters_are_read_exactly],
        (Variant::Board, is_board) => [
            calls_equal_procs_and_a_shared_lines_actions_are_told_apart,
            a_handler_that_grows_is_traced_that_much_longer,
        ],
        (Variant::Board, is_board && in_full) => [
            diagnose_names_a_slow_handler,
            a_recording_names_the_handlers_functions,
            a_handler_that_grows_reads_that_much_longer,
            top_lists_a_handler,
            serve_counts_and_dates_an_incident_after_2038,
            noise_counts_each_interrupt,
            late_names_a_slow_handler,
        ],
    ]
}

fn the_machine_is_small() -> Result {
    let memory = fs::read_to_string("/proc/meminfo")?;
    let total = memory.split_whitespace().nth(1).context("no MemTotal")?;
    ensure!(total.parse::<u64>()? <= 128 << 10, "{memory}");
    ensure!(!fs::exists("/sys/kernel/btf/vmlinux")?);
    ensure!(!fs::exists("/lib")? && !fs::exists("/usr/lib")?, "there are libraries");
    Ok(())
}

fn a_64_bit_kernels_counters_are_read_exactly() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0")?;
    let (short, long) = (lab.add("pci0 bare=1 work=2000")?, lab.add("pci0 bare=1 work=6000")?);
    let report = stat(format!("--hardirq=lab* -e {INSTRUCTIONS}"), || action.fire(500))?;
    let (short, long) = (report.of("hardirq", &short)?, report.of("hardirq", &long)?);
    ensure!((short.calls()?, long.calls()?) == (500, 500));
    ensure!(long.count(INSTRUCTIONS)? - short.count(INSTRUCTIONS)? == 4000 * 500);
    close("the short handler", short.per_call(INSTRUCTIONS)?, 2003.0, 0.05)
}

fn calls_equal_procs_and_a_shared_lines_actions_are_told_apart() -> Result {
    let lab = Lab::load()?;
    let busy = lab.add("pci0 work=1000 tasklet=100 name=twin")?;
    let quiet = lab.add("pci0 work=5000 name=twin")?;
    let never = lab.add("pci0 work=9000 name=never")?;
    let before = (Interrupts::read()?, Interrupts::read_softirqs()?);
    let report = stat("", || busy.fire(150).and_then(|()| quiet.fire(50)))?;
    let firings = Interrupts::read()?.since(&before.0, &busy.irq.to_string())?;
    let tasklets = Interrupts::read_softirqs()?.since(&before.1, "TASKLET")?;
    ensure!((firings, tasklets) == (200, 150));

    ensure!(report.row("softirq", "TASKLET")?.calls()? == tasklets);
    let mut means = Vec::new();
    for (action, meant) in [(&busy, 150), (&quiet, 50), (&never, 0)] {
        let row = report.of("hardirq", action)?;
        ensure!(row.calls()? == firings && row["handled"] == meant);
        means.push(row.number(&["time_ns"])? as f64 / firings as f64);
    }
    ensure!(report.dropped()? == 0);
    figure(format!("{means:.0?} ns"));
    close("the third action's lead", means[2] - means[1], 4000.0, 0.05)
}

fn a_handler_that_grows_is_traced_that_much_longer() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000")?;
    let run = perf_irq("trace --format json --hardirq=lab0").around(|| {
        action.fire(50)?;
        action.set("work=6000")?;
        action.fire(50)
    })?;
    let lines = noted(run).ok()?.json_lines()?;
    let calls = lines.iter().filter(|line| line["type"] == "invocation");
    let times = calls.map(|call| call.number(&["time_ns"])).collect::<Result<Vec<_>>>()?;
    ensure!(times.len() == 100, "{} calls", times.len());
    let [before, after] =
        [&times[..50], &times[50..]].map(|times| times.iter().sum::<u64>() as f64 / 50.0);
    figure(format!("{before:.0} ns, then {after:.0}"));
    close("the growth", after - before, 4000.0, 0.05)
}

fn a_handler_that_grows_reads_that_much_longer() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000")?;
    let mean = || {
        let report = stat("--hardirq=lab0", || action.fire(500))?;
        anyhow::Ok(report.of("hardirq", &action)?.number(&["time_ns"])? as f64 / 500.0)
    };
    let before = mean()?;
    action.set("work=6000")?;
    let after = mean()?;
    figure(format!("{before:.0} ns, then {after:.0}"));
    close("the growth", after - before, 4000.0, 0.05)
}

fn diagnose_names_a_slow_handler() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 slow_at=7 slow_us=5000 name=wifi")?;
    let run = perf_irq("diagnose --format json").around(|| action.fire(200))?;
    let finding = &noted(run).exits(3)?.json()?["findings"][0];
    ensure!(finding["code"] == "slow_handler");
    ensure!(finding["subject"]["irq"] == action.irq && finding["subject"]["name"] == "wifi");
    Ok(())
}

fn a_recording_names_the_handlers_functions() -> Result {
    const FILE: &str = "/tmp/board.data";
    let lab = Lab::load()?;
    let action = lab.add("pci0 marks=2")?;
    let record = perf_irq(&format!("record --hardirq=lab0 -e {MARK} -o {FILE}"));
    noted(record.around(|| action.fire(100))?).ok()?;
    // The recording must do without the module.
    drop(lab);
    let profile = noted(perf_irq("report --format json -i").arg(FILE).run()?).ok()?.json()?;
    fs::remove_file(FILE)?;
    let is_ours = |row: &Value| {
        let symbol = row["symbol"].as_str().unwrap_or_default();
        row["name"] == "lab0" && row["dso"] == "[irq_lab]" && symbol.contains("lab_")
    };
    ensure!(profile.sum("/samples", is_ours)? == 200 && profile.sum("/samples", |_| true)? == 200);
    Ok(())
}

fn top_lists_a_handler() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000 name=wifi")?;
    let run = noted(perf_irq("top --batch -d 100").around(|| action.fire(300))?).ok()?;
    let row = run.stdout.lines().find(|line| line.contains("wifi")).context("no row")?;
    ensure!(row.split_whitespace().any(|word| word == action.irq.to_string()), "{row}");
    Ok(())
}

/// On 32-bit Arm, the C library's `time_t` ends in 2038.
fn serve_counts_and_dates_an_incident_after_2038() -> Result {
    const DIR: &str = "/tmp/incidents";
    const YEAR_2040: u64 = 2_208_988_800;
    let lab = Lab::load()?;
    let action = lab.add("pci0 slow_at=200 slow_us=2000")?;
    clock_settime(ClockId::Realtime, Timespec { tv_sec: YEAR_2040 as i64, tv_nsec: 0 })?;
    let mut server = perf_irq(&format!("serve --listen {ADDRESS} --incidents {DIR}")).spawn()?;
    server.wait_for("listening on")?;
    action.fire(300)?;
    wait_until("the file", || Ok(scrape()?.contains(r#"incidents_total{outcome="written"} 1"#)))?;
    let (page, labels) = (scrape()?, format!(r#"irq="{}",action="0",name="lab0""#, action.irq));
    let calls = format!("perf_irq_calls_total{{context=\"hardirq\",{labels}}} 300\n");
    ensure!(page.contains(&calls), "{page}");
    server.signal(Signal::TERM)?;
    noted(server.wait()?).ok()?;

    let file = fs::read_dir(DIR)?.next().context("no incident")??.path();
    let incident: Value = serde_json::from_slice(&fs::read(file)?)?;
    let at = incident["at"].as_str().context("no time")?;
    ensure!(at.starts_with("2040-01-01T00:"), "{at}");
    ensure!(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() >= YEAR_2040);
    Ok(())
}

fn noise_counts_each_interrupt() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=20000")?;
    let report = report(perf_irq("noise --format json -C 0"), || {
        action.every(Duration::from_micros(500))?;
        sleep(Duration::from_millis(30));
        action.every(Duration::ZERO)
    })?;
    // A few come while this test has the one CPU.
    let hits = report.sum("/hits", |row| row["name"] == "lab0")?;
    close("the number of hits", hits as f64, action.truth()?.calls as f64, 0.2)
}

fn late_names_a_slow_handler() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 slow_at=1 slow_us=20000 name=wifi")?;
    let late = perf_irq("late --format json --slower-than 10ms -p");
    let run = late.arg(std::process::id().to_string()).around(|| {
        // The handler starts during the nap, and outlasts it.
        action.every(Duration::from_millis(2))?;
        sleep(Duration::from_millis(3));
        action.every(Duration::ZERO)
    })?;
    let lines = noted(run).ok()?.json_lines()?;
    let parts = lines.iter().filter_map(|line| line["parts"].as_array()).flatten();
    let parts = parts.filter(|part| part["source"] == "interrupt" && part["name"] == "wifi");
    let ns = parts.filter_map(|part| part["ns"].as_u64()).max().context("wifi is not named")?;
    close("the handler's part", ns as f64, 19e6, 0.1)
}
