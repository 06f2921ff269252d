//! With CPUs that truly run at once, a lock that the probes take is contended.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use perf_irq_tests::{Cmd, Result, Rows, Run, Signal, Test, ensure, load, perf_irq};

use crate::machine::{Applies, Variant, on_cpu, together};
use crate::measure::{last_run, noted};

const FLOOD: Duration = Duration::from_secs(10);
const CPUS: u32 = 3;
pub const ADDRESS: &str = "127.0.0.1:9469";

/// Each test's real check is the one on the kernel's log, which follows every test.
pub fn tests() -> Vec<Test> {
    type Command = fn(&str) -> Result;
    let commands: [(&str, Command); 5] =
        [("stat", stat), ("trace", trace), ("record", record), ("top", top), ("serve", serve)];
    let mut tests = Vec::new();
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
    let send = move || {
        while Instant::now() < end {
            load::loopback(100)?;
        }
        Ok(())
    };
    let senders: Vec<_> = (0..CPUS).map(|cpu| thread::spawn(move || on_cpu(cpu, send))).collect();
    senders.into_iter().try_for_each(|sender| sender.join().expect("a sender does not panic"))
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

pub fn scrape() -> Result<String> {
    let (mut stream, mut page) = (TcpStream::connect(ADDRESS)?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut page)?;
    Ok(page)
}
