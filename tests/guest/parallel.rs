//! With CPUs that truly run at once, a lock that the probes take is contended.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use perf_irq_tests::{Cmd, Result, Rows, Run, Signal, Test, ensure, load, perf_irq};

use crate::machine::{Applies, Variant, on_cpu, together};
use crate::measure::{self, Report, last_run, noted};
use crate::module::{Lab, run, runs, tune};
use crate::network::POLL_BUDGET;

const FLOOD: Duration = Duration::from_secs(10);
pub const CPUS: u32 = 3;
pub const ADDRESS: &str = "127.0.0.1:9469";

/// For the commands, the real check is the one on the kernel's log, which follows every test.
pub fn tests() -> Vec<Test> {
    type Command = fn(&str) -> Result;
    let commands: [(&str, Command); 5] =
        [("stat", stat), ("trace", trace), ("record", record), ("top", top), ("serve", serve)];
    let mut tests: Vec<_> = on![Variant::Parallel => [
        every_split_agrees_with_the_module,
        the_moving_window_survives_a_flood_on_each_cpu,
    ]];
    for (name, command) in commands.into_iter().filter(|_| Variant::Parallel.here()) {
        for (suffix, options) in [("", ""), ("_vv", "-vv")] {
            let name = format!("parallel::{name}{suffix}_survives_a_flood_on_each_cpu");
            tests.push(Test::new(name, move || command(options)).explain(last_run));
        }
    }
    tests
}

/// Sends on loopback from each CPU.
fn flood() -> Result {
    let end = Instant::now() + FLOOD;
    on_each_cpu(|_| {
        while Instant::now() < end {
            load::loopback(100)?;
        }
        Ok(())
    })
}

pub fn on_each_cpu(work: impl Fn(u32) -> Result + Sync) -> Result {
    let work = &work;
    thread::scope(|scope| {
        let start = |cpu| scope.spawn(move || on_cpu(cpu, || work(cpu)));
        let threads: Vec<_> = (0..CPUS).map(start).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the work does not panic"))
    })
}

/// The probes go on and come off while the guest is idle, which QEMU survives far more often.
fn flooded(command: Cmd) -> Result<Run> {
    noted(command.around(flood)?).ok()
}

fn stat(options: &str) -> Result {
    let report = flooded(perf_irq("stat --format json --latency -e cs").words(options))?.json()?;
    ensure!(report.row("softirq", "NET_RX")?.number(&["calls"])? > 0);
    Ok(())
}

fn trace(options: &str) -> Result {
    // Every call is listed, which is more text than a guest can keep.
    flooded(perf_irq("trace -o /dev/null").words(options)).map(drop)
}

fn record(options: &str) -> Result {
    flooded(perf_irq("record -F 200 -o /tmp/flood.data").words(options))?;
    let report = noted(perf_irq("report --sort context -i /tmp/flood.data").run()?);
    report.ok()?.stdout_has("NET_RX").map(drop)
}

fn top(options: &str) -> Result {
    flooded(perf_irq("top --batch").words(options))?.stdout_has("NET_RX").map(drop)
}

fn serve(options: &str) -> Result {
    let mut server = perf_irq("serve --listen").arg(ADDRESS).words(options).spawn()?;
    server.wait_for("listening on")?;
    together(flood, || {
        for _ in 0..FLOOD.as_secs() {
            thread::sleep(Duration::from_millis(500));
            ensure!(scrape()?.contains("NET_RX"));
        }
        Ok(())
    })?;
    server.signal(Signal::TERM)?;
    noted(server.wait()?).ok().map(drop)
}

fn the_moving_window_survives_a_flood_on_each_cpu() -> Result {
    let late = format!("late -p {}", std::process::id());
    for command in ["trace -n --worst 3 --around 1ms", "noise -C 1", &late] {
        ensure!(!flooded(perf_irq(command).words("--format json"))?.json_lines()?.is_empty());
    }
    Ok(())
}

fn every_split_agrees_with_the_module() -> Result {
    const ROUNDS: u64 = 40;
    let lab = Lab::load()?;
    tune("lab_poll", "packets=100")?;
    tune("lab_hrtimer_b", "soft=1 tasklet=1")?;
    let add =
        |cpu| lab.add(format!("soft{cpu} no_thread=1 tasklet=100 queue=1 poll=1 functions=1"));
    let actions = (0..CPUS).map(add).collect::<Result<Vec<_>>>()?;
    let routines = ["lab_hrtimer_a", "lab_hrtimer_b", "lab_wheel_timer"];
    let load = || {
        on_each_cpu(|cpu| {
            (0..ROUNDS).try_for_each(|_| {
                actions[cpu as usize].fire(5)?;
                load::loopback(20)?;
                run(routines[cpu as usize], 1)
            })
        })
    };
    let (fired, datagrams) = (u64::from(CPUS) * ROUNDS * 5, u64::from(CPUS) * ROUNDS * 20);

    let all = "--hardirq=all --softirq=all --napi=all --workqueue=all";
    let report = measure::stat(format!("{all} --by callback,device,cause --latency -e cs"), load)?;
    let (mut short, announced) = (0, report.excused_misses()?);
    for routine in routines.into_iter().chain(["lab_poll", "lab_work_a"]) {
        let calls = report.sum("/calls", |row| row["function"] == routine)?;
        ensure!(calls <= runs(routine)?, "{routine}: {calls} calls of {}", runs(routine)?);
        short += runs(routine)? - calls;
    }
    measure::figure(format!("{short} callbacks short, {announced} announced"));
    ensure!(short <= announced, "{}", report["dropped"]);
    for (device, packets) in [("labnet", fired * 100), ("lo", datagrams)] {
        let counted = report.sum("/work/count", |row| row["device"]["name"] == device)?;
        let truth = packets.saturating_sub(announced * POLL_BUDGET)..=packets;
        ensure!(truth.contains(&counted), "{device}: {counted} packets of {packets}");
    }

    let report = measure::stat(format!("{all} -n --inside lab_outer,lab_inner"), load)?;
    let truth = (2 * fired).saturating_sub(report.excused_misses()?)..=2 * fired;
    for function in ["lab_outer", "lab_inner"] {
        let calls = report.sum("/calls", |row| row["inside"] == function)?;
        // Each interrupt's handler and tasklet call it once.
        ensure!(truth.contains(&calls), "{function}: {calls} calls of {}", 2 * fired);
    }
    Ok(())
}

pub fn scrape() -> Result<String> {
    let (mut stream, mut page) = (TcpStream::connect(ADDRESS)?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut page)?;
    Ok(page)
}
