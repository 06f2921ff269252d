//! A healthy machine gets no problem. `cargo xtask soak diagnose` makes twenty runs of full length.

use std::fs;
use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use perf_irq_tests::{Cmd, Result, Test, binary, ensure, load, need, perf_irq, scratch_dir, tests};

pub fn tests() -> Vec<Test> {
    let mut tests =
        tests![a_busy_machine_is_well_and_is_left_as_it_was, without_rights_proc_is_enough];
    if crate::is_soak() {
        tests.extend(tests![twenty_idle_runs_find_no_problem, twenty_busy_runs_find_no_problem]);
    }
    tests
}

/// Direct reads, datagrams that are read, and a TCP stream, all at once.
fn work(disk: &load::Disk, time: Duration) -> Result {
    let end = Instant::now() + time;
    let repeat = |step: &(dyn Fn() -> Result + Sync)| {
        while Instant::now() < end {
            step()?;
        }
        Ok(())
    };
    let stream = || {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut sender = TcpStream::connect(listener.local_addr()?)?;
        let sending =
            thread::spawn(move || io::copy(&mut io::repeat(0).take(20 << 20), &mut sender));
        io::copy(&mut listener.accept()?.0, &mut io::sink())?;
        Ok(sending.join().expect("copying does not panic").map(drop)?)
    };
    thread::scope(|scope| {
        let others = [scope.spawn(|| repeat(&|| disk.read(1000))), scope.spawn(|| repeat(&stream))];
        repeat(&|| load::loopback(2000))?;
        others.into_iter().try_for_each(|it| it.join().expect("the loads do not panic"))
    })
}

fn a_busy_machine_is_well_and_is_left_as_it_was() -> Result {
    need::bpf()?;
    let (disk, directory) = (load::Disk::find()?, scratch_dir()?);
    let (saved, mounts) = (directory.path().join("saved"), fs::read_to_string("/proc/mounts")?);
    let diagnose = perf_irq("diagnose --format json --save").arg(&saved);
    let report = diagnose.around(|| work(&disk, Duration::from_secs(1)))?.ok()?.json()?;
    let unchecked = report["not_checked"].to_string();
    ensure!(report["probed"] == true && !unchecked.contains("needs"), "{report}");
    ensure!(
        fs::read_to_string("/proc/mounts")?.matches("tracefs").count()
            == mounts.matches("tracefs").count()
    );
    ensure!(perf_irq("diagnose --format json --root").arg(&saved).run()?.ok()?.json()? == report);
    perf_irq("list irqs --root").arg(&saved).run()?.ok()?.stdout_has(disk.handler())?;
    let text = perf_irq("diagnose --root").arg(&saved).run()?.ok()?.stdout;
    ensure!(text.starts_with("No problem found") && text.lines().count() <= 40, "{text}");
    perf_irq("diagnose --duration 1ms --backend proc --save")
        .arg(&saved)
        .run()?
        .exits(2)?
        .stderr_has("not empty")
        .map(drop)
}

fn without_rights_proc_is_enough() -> Result {
    need::root()?;
    let powerless = Cmd::new(need::tool("setpriv")?).words("--bounding-set=-all --inh-caps=-all");
    let run = powerless.arg(binary()).words("diagnose --duration 600ms").run()?.ok()?;
    let run = run.stdout_has("in what could be checked")?.stdout_has("by /proc/stat")?;
    run.stdout_has("slow_handler, irqs_off, ksoftirqd_spill: needs probes")?
        .stdout_has("No probes ran")
        .map(drop)
}

fn twenty(run: impl Fn() -> Result<perf_irq_tests::Run>) -> Result {
    need::bpf()?;
    let mut alarms = Vec::new();
    for _ in 0..20 {
        let run = run()?;
        alarms.extend((run.code != Some(0)).then(|| run.to_string()));
    }
    ensure!(alarms.is_empty(), "{} of 20:\n{}", alarms.len(), alarms.join("\n"));
    Ok(())
}

fn twenty_idle_runs_find_no_problem() -> Result {
    twenty(|| perf_irq("diagnose").run())
}

fn twenty_busy_runs_find_no_problem() -> Result {
    let disk = load::Disk::find()?;
    twenty(|| perf_irq("diagnose").around(|| work(&disk, Duration::from_secs(10))))
}
