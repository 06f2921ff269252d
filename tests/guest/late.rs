//! `late` names the cause of each of cyclictest's spikes.

use std::fs;
use std::hint::spin_loop;
use std::thread::sleep;
use std::time::{Duration, Instant};

use perf_irq_tests::{Cmd, Context, Result, Rows, Signal, Test, ensure, perf_irq, wait_until};
use serde_json::Value;

use crate::machine::{Guest, on_cpu};
use crate::measure::{close, figure, noted};
use crate::module::{Lab, run, tune};
use crate::raw;

const SPIKE: Duration = Duration::from_millis(30);

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.arm64 => [three_causes_are_each_named_with_their_length],
        // The newest real-time kernel now and then skips a probe, which leaves a wake-up incomplete.
        guest.rt && !guest.newest => [a_soft_timer_waits_for_the_task_that_outranks_its_thread],
        guest.x86 && !guest.old => [a_stop_from_outside_is_blamed_on_no_task_and_no_handler],
    ]
}

/// Runs `cause` beside cyclictest. It gives the late wake-ups, and cyclictest's own maximum in ns.
fn spikes(options: &str, cause: impl FnOnce() -> Result) -> Result<(Vec<Value>, f64)> {
    let cyclictest = Cmd::new("cyclictest").words("-q -N -i 1000 -d 0").words(options).spawn()?;
    let pid = cyclictest.pid();
    wait_until("cyclictest's thread", || {
        Ok(fs::read_dir(format!("/proc/{pid}/task"))?.count() > 1)
    })?;
    let late =
        perf_irq(&format!("late --format json --slower-than 10ms -p {pid}")).around(|| {
            sleep(SPIKE);
            cause()?;
            sleep(SPIKE);
            Ok(())
        })?;
    cyclictest.signal(Signal::INT)?;
    let summary = cyclictest.wait()?.ok()?.stdout;
    let maxima = summary.lines().filter_map(|line| line.rsplit_once("Max:")?.1.trim().parse().ok());
    let max_ns = maxima.reduce(f64::max).with_context(|| format!("no maximum in {summary}"))?;
    let mut wakeups = noted(late).ok()?.json_lines()?;
    wakeups.retain(|line| line["type"] == "late");
    Ok((wakeups, max_ns))
}

fn largest_part(wakeup: &Value) -> Result<&Value> {
    let parts = wakeup["parts"].as_array().context("no parts")?;
    parts.iter().max_by_key(|part| part["ns"].as_u64()).context("no part")
}

fn spin_at_a_high_priority(time: Duration) -> Result {
    on_cpu(Guest::this().target_cpu(), || {
        rustix::thread::set_name(c"hog")?;
        raw::outrank_interrupt_threads()?;
        // A task's name is read when it gets the CPU.
        sleep(Duration::from_millis(1));
        let start = Instant::now();
        while start.elapsed() < time {
            spin_loop();
        }
        Ok(())
    })
}

fn three_causes_are_each_named_with_their_length() -> Result {
    let lab = Lab::load()?;
    let action = lab.add(format!("pci0 slow_at=1 slow_us={} name=wifi", SPIKE.as_micros()))?;
    tune("lab_work_b", format!("irqs_off_us={}", SPIKE.as_micros()))?;
    let causes: [(&str, &str, &dyn Fn() -> Result); 3] = [
        ("interrupt", "wifi", &|| action.fire(1)),
        ("irqs_off", "kworker", &|| run("lab_work_b", 1)),
        ("task", "hog", &|| spin_at_a_high_priority(SPIKE)),
    ];
    for (source, name, cause) in causes {
        let (mut wakeups, max_ns) = spikes("-p 80", cause)?;
        // cyclictest's main thread is held up too.
        wakeups.retain(|wakeup| wakeup["task"]["priority"] == 80);
        ensure!(wakeups.len() == 1, "{} late wake-ups", wakeups.len());
        let (wakeup, part) = (&wakeups[0], largest_part(&wakeups[0])?);
        let (late_ns, ns) = (wakeup.number(&["late_ns"])?, part.number(&["ns"])?);
        figure(format!("{name}: {ns} ns of {late_ns}; cyclictest: {max_ns}"));
        ensure!(part["source"] == source && part["name"].to_string().contains(name));
        ensure!(wakeup["explanation"].to_string().contains(name));
        ensure!(source != "irqs_off" || part["stack"][0].to_string().contains("lab_work_b"));
        close("the largest part", ns as f64, SPIKE.as_nanos() as f64, 0.1)?;
        close("the lateness", late_ns as f64, max_ns, 0.01)?;
    }
    Ok(())
}

/// On PREEMPT_RT, an ordinary task's timer expires in a thread, long after its interrupt.
fn a_soft_timer_waits_for_the_task_that_outranks_its_thread() -> Result {
    let (wakeups, _) = spikes("-a 1 --policy other", || spin_at_a_high_priority(10 * SPIKE))?;
    let parts =
        wakeups.iter().filter(|it| it["timer"] == true).flat_map(|it| it["parts"].as_array());
    let hogged = parts.flatten().filter(|part| part["name"] == "hog" && part["source"] == "task");
    // Emulated ticks take some of that time, and a busy host more.
    ensure!(hogged.filter_map(|part| part["ns"].as_u64()).sum::<u64>() >= SPIKE.as_nanos() as u64);
    Ok(())
}

fn a_stop_from_outside_is_blamed_on_no_task_and_no_handler() -> Result {
    const STOP_NS: u64 = 45_000_000;
    let (mut wakeups, _) = spikes("-p 80 -S", || {
        // The lab reads this on the console, and stops QEMU for 50 ms.
        println!("lab: stop me");
        sleep(Duration::from_secs(2));
        Ok(())
    })?;
    wakeups.retain(|wakeup| wakeup["late_ns"].as_u64() >= Some(STOP_NS));
    // The stop is the time in which every CPU had such a wait. At another, a kernel thread may
    // really hold one of them up as long.
    let span = |it: &Value| {
        let [due_ns, late_ns] = ["due_ns", "late_ns"].map(|key| it[key].as_u64().unwrap_or(0));
        due_ns..due_ns + late_ns
    };
    let during = |at: u64| wakeups.iter().filter(move |it| span(it).contains(&at));
    let mut middles = wakeups.iter().map(|it| span(it).start + STOP_NS / 2);
    let stop = middles.find(|at| (0..3).all(|cpu| during(*at).any(|it| it["cpu"] == cpu)));
    for wakeup in during(stop.context("no time at which all CPUs were late")?) {
        let source = &largest_part(wakeup)?["source"];
        ensure!(["unexplained", "idle", "steal"].iter().any(|it| source == it), "{wakeup}");
    }
    figure(wakeups[0]["explanation"].to_string());
    Ok(())
}
