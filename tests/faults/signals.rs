//! Killed, or stopped, at moments not of its choosing.

use std::thread::sleep;
use std::time::{Duration, Instant};

use perf_irq_tests::{
    Context, Result, Rows, Running, Signal, Test, ensure, load, need, perf_irq, scratch_dir, tests,
    wait_until,
};

use crate::kernel::Objects;
use crate::trial::{DATAGRAMS, Ended, STAT, Trial};
use crate::{processes, sized};

pub fn tests() -> Vec<Test> {
    tests![
        killed_at_random_moments,
        a_stopped_count_misses_nothing,
        a_stopped_trace_counts_what_it_could_not_list,
        a_stopped_recording_counts_what_it_lost,
    ]
}

/// Each with the command that reads its file.
const VICTIMS: [(&str, Option<&str>); 7] = [
    ("stat -e cs,irq:softirq_raise --latency", None),
    ("stat record -e cs --by victim -I 10", Some("stat report")),
    ("record -g", Some("report")),
    ("trace", None),
    ("top -d 100ms", None),
    ("stat --outside-irq -e cs", None),
    ("serve --listen 127.0.0.1:0", None),
];

fn killed_at_random_moments() -> Result {
    need::bpf()?;
    let started = Instant::now();
    let first = Trial::start(perf_irq(STAT))?;
    // Most kills should come while things are being set up, however long that takes here.
    let span = started.elapsed().mul_f64(1.5);
    first.end()?;

    let (kills, mut before_attaching, mut objects) = (sized(VICTIMS.len(), 200), 0, 0);
    for round in 0..kills {
        // Steps of the golden ratio cover the span evenly; the scheduler adds the noise.
        let delay = span.mul_f64(((round + 1) as f64 * 0.618_034).fract());
        let (words, reader) = VICTIMS[round % VICTIMS.len()];
        let held = kill(words, reader, delay, round % 2 == 0)
            .with_context(|| format!("`{words}` was killed after {delay:?}"))?;
        before_attaching += usize::from(held.links() == 0);
        objects += held.len();
    }
    println!("{kills} kills, {before_attaching} before attaching; {objects} BPF objects went");
    Trial::whole(perf_irq(STAT))?.counted_right().map(drop)
}

/// Stopping it first gives the whole list of its objects; not doing so lets the kill come in the
/// middle of a system call.
fn kill(words: &str, reader: Option<&str>, delay: Duration, stop_first: bool) -> Result<Objects> {
    let dir = scratch_dir()?;
    let mut command = perf_irq(words).dir(&dir);
    if !words.starts_with("serve") {
        // It outlives the kill, so it must hold nothing of ours.
        command = command.words("-- sh -c").arg("echo '<up>'; exec sleep 600");
    }
    let (running, launched, mut held) = (command.spawn()?, Instant::now(), Objects::default());
    let pid = running.pid();
    while launched.elapsed() < delay {
        sleep(Duration::from_millis(5));
        held.add_those_of(pid);
    }
    if stop_first {
        stop(&running)?;
        held.add_those_of(pid);
    }
    ensure!(processes::is_alive(pid), "it had ended: {}", running.stderr());
    running.signal(Signal::KILL)?;
    let has_run = || running.stdout().contains("<up>");
    wait_until("a held workload to go", || Ok(has_run() || processes::in_group(pid).is_empty()))?;
    ensure!(!(stop_first && held.links() == 0 && has_run()), "the workload ran unmeasured");
    held.wait_until_gone()?;

    if let Some(reader) = reader.filter(|_| dir.path().join("perf.data").exists()) {
        let read = perf_irq(reader).dir(&dir).run()?;
        let is_honest = match read.code {
            Some(0) => read.stderr.contains("not finished"),
            code => code == Some(2) && read.stderr.contains("perf.data"),
        };
        ensure!(is_honest, "expected word of the unfinished file from {read}");
    }
    Ok(held)
}

fn stop(running: &Running) -> Result {
    running.signal(Signal::STOP)?;
    let pid = running.pid();
    wait_until("the stop", || Ok(processes::is_stopped(pid) || !processes::is_alive(pid)))
}

fn stop_time() -> Duration {
    Duration::from_millis(sized(300, 10_000))
}

/// Sends `datagrams` while the command is stopped, and a few more when it runs again.
fn stop_during(trial: Trial, datagrams: u64) -> Result<Ended> {
    stop(&trial.running)?;
    let stopped = Instant::now();
    load::loopback(datagrams)?;
    sleep(stop_time().saturating_sub(stopped.elapsed()));
    trial.running.signal(Signal::CONT)?;
    load::loopback(DATAGRAMS)?;
    trial.end()
}

fn a_stopped_count_misses_nothing() -> Result {
    need::bpf()?;
    for options in ["", "-I 50"] {
        let started = Instant::now();
        let trial = Trial::start(perf_irq(STAT).words(options))?;
        let ended = stop_during(trial, sized(DATAGRAMS, 200_000))?;
        ended.counted_right()?;
        // Rates are right only if the intervals cover the stop too.
        let reports = ended.run.json_lines()?;
        let elapsed = reports.iter().map(|it| it.number(&["elapsed_ns"])).sum::<Result<u64>>()?;
        let elapsed = Duration::from_nanos(elapsed);
        assert!((stop_time()..started.elapsed()).contains(&elapsed), "{elapsed:?}: {}", ended.run);
    }
    Ok(())
}

fn a_stopped_trace_counts_what_it_could_not_list() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let command = perf_irq("trace --softirq=NET_RX -n --format csv -o calls").dir(&dir);
    let ended = stop_during(Trial::start(command)?, sized(5 * DATAGRAMS, 300_000))?;
    let listed = csv::Reader::from_path(dir.path().join("calls"))?.records().count() as u64;
    let warning = ended.run.stderr.split_once(" calls came too fast");
    let lost = warning.and_then(|(before, _)| before.rsplit(' ').next()).unwrap_or("0");
    ended.agrees_with(listed + lost.replace(',', "").parse::<u64>()?)
}

fn a_stopped_recording_counts_what_it_lost() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    // One sample for each call, in a buffer that is far too small for them.
    let command = perf_irq("record --softirq=NET_RX -e net:netif_receive_skb -c 1 -m 2").dir(&dir);
    let sent = sized(5 * DATAGRAMS, 200_000);
    let run = stop_during(Trial::start(command)?, sent)?.run.ok()?.stderr_has("lost")?;
    let report = perf_irq("report --format json").dir(&dir).run()?.ok()?.json()?;
    let (samples, lost) = (report.number(&["samples"])?, report.number(&["lost"])?);
    assert!(samples > 0 && lost > 0, "{samples} samples and {lost} lost in {run}");
    assert!(samples + lost >= sent + DATAGRAMS, "{samples} samples and {lost} lost in {run}");
    Ok(())
}
