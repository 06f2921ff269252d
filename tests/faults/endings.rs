//! A run ends when it should, whatever its reader and its targets do.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use perf_irq_tests::{
    Cmd, Result, Signal, Test, ensure, need, perf_irq, scratch_dir, tests, wait_until,
};
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use crate::kernel::Objects;
use crate::processes;
use crate::trial::under;

pub fn tests() -> Vec<Test> {
    tests![
        a_stalled_reader_does_not_outlast_the_duration,
        a_stalled_reader_does_not_outlast_a_signal,
        a_late_reader_gets_everything_and_keeps_no_probe_on,
        a_run_ends_with_its_process_or_thread,
    ]
}

const LIMIT: Duration = Duration::from_secs(60);
const PRINTERS: [&str; 3] = ["trace --format json", "stat -n -I 10 --format json", "top -d 10ms"];

/// A pipe that is full, and that nobody reads.
struct Stalled {
    dir: TempDir,
    pipe: File,
}

impl Stalled {
    fn new() -> Result<Self> {
        let dir = scratch_dir()?;
        let path = dir.path().join("pipe");
        mkfifoat(CWD, &path, Mode::RWXU)?;
        let mut pipe =
            File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        while pipe.write(&[b'\n'; 4096]).is_ok() {}
        Ok(Self { dir, pipe })
    }

    fn feed(&self, redirection: &str, words: &str) -> Cmd {
        let shell = Cmd::new("sh").arg("-c").arg(format!("exec \"$@\" {redirection}")).arg("sh");
        under(shell, words).dir(&self.dir).timeout(LIMIT)
    }
}

fn a_stalled_reader_does_not_outlast_the_duration() -> Result {
    need::bpf()?;
    let stalled = Stalled::new()?;
    for words in PRINTERS {
        let run = stalled.feed(">pipe", words).words("--duration 200ms").run()?;
        run.exits(1)?.stderr_has("standard output: its reader has stalled")?;
    }
    let everything =
        stalled.feed(">pipe 2>&1", "stat -v -n -I 10 --duration 200ms --budget calls=0");
    let run = everything.run()?;
    ensure!(matches!(run.code, Some(1 | 3)), "expected a failure from {run}");
    Ok(())
}

fn a_stalled_reader_does_not_outlast_a_signal() -> Result {
    need::bpf()?;
    let stalled = Stalled::new()?;
    let workload = "echo '<up>' >&2; exec sleep 600";
    let mut running = stalled.feed(">pipe", PRINTERS[0]).words("-- sh -c").arg(workload).spawn()?;
    running.wait_for("<up>")?;
    let (group, objects) = (running.pid(), Objects::of_group(running.pid()));
    running.signal(Signal::TERM)?;
    wait_until("it and its workload to end", || Ok(processes::in_group(group).is_empty()))?;
    running.wait()?.exits(128 + libc::SIGTERM)?.stderr_has("its reader has stalled")?;
    objects.wait_until_gone()
}

/// As a pager is, which waits for its user.
fn a_late_reader_gets_everything_and_keeps_no_probe_on() -> Result {
    need::bpf()?;
    let mut stalled = Stalled::new()?;
    let workload = "echo '<up>' >&2; read -r line";
    let mut running = stalled.feed(">pipe", PRINTERS[0]).words("-- sh -c").arg(workload).spawn()?;
    running.wait_for("<up>")?;
    let objects = Objects::of_group(running.pid());
    ensure!(objects.links() > 0);
    running.write("\n")?;
    objects.wait_until_gone()?;
    ensure!(processes::is_alive(running.pid()), "it did not wait: {}", running.stderr());

    let mut output = Vec::new();
    wait_until("the summary", || {
        // This ends with an error once the pipe is empty.
        let _ = stalled.pipe.read_to_end(&mut output);
        Ok(String::from_utf8_lossy(&output).contains(r#""type":"summary""#))
    })?;
    running.wait()?.ok().map(drop)
}

fn a_run_ends_with_its_process_or_thread() -> Result {
    need::bpf()?;
    for words in ["stat -n", "trace", "top"] {
        let process = Cmd::new("cat").spawn()?;
        let pid = process.pid();
        ends_with(perf_irq(&format!("{words} -p {pid}")), || drop(process))?;

        let ((tell, told), (stop, stopped)) = (mpsc::channel(), mpsc::channel::<()>());
        thread::spawn(move || (tell.send(rustix::thread::gettid()), stopped.recv()));
        let tid = told.recv()?.as_raw_nonzero();
        ends_with(perf_irq(&format!("{words} -t {tid}")), || drop(stop))?;
    }
    Ok(())
}

fn ends_with(command: Cmd, end_target: impl FnOnce()) -> Result {
    let running = command.timeout(LIMIT).spawn()?;
    wait_until("the probes", || Ok(Objects::of_group(running.pid()).links() > 0))?;
    ensure!(processes::is_alive(running.pid()), "it ended early: {}", running.stderr());
    end_target();
    running.wait()?.ok().map(drop)
}
