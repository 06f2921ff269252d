//! Workloads that multiply, or do not go away.

use std::net::UdpSocket;

use perf_irq_tests::{
    Context, Result, Rows, Signal, Test, load, need, perf_irq, scratch_dir, tests,
};
use rustix::process::{Pid, kill_process};

use crate::trial::{DATAGRAMS, STAT, Trial};
use crate::{processes, sized};

pub fn tests() -> Vec<Test> {
    tests![
        thousands_of_victims_add_up,
        thousands_of_children_are_all_followed,
        a_daemon_that_stays_holds_nothing_up
    ]
}

fn children() -> u64 {
    sized(2000, 10_000)
}

/// A bash script that forks `count` children, each of which runs `command`.
fn forking(count: u64, command: &str) -> String {
    format!("for ((i = 0; i < {count}; i++)); do ( {command} ); done")
}

fn thousands_of_victims_add_up() -> Result {
    need::bpf()?;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    let send = format!("echo >/dev/udp/127.0.0.1/{}", socket.local_addr()?.port());
    let command = perf_irq(STAT).words("--by victim");
    let ended = Trial::start_with(command, &forking(children(), &send))?.end()?;
    assert!(ended.counted_right()? >= children());
    // Victims that found no room in the table must be owned up to.
    let report = ended.run.json()?;
    let named = report.rows()?.iter().filter(|row| row["victim"]["comm"] == "bash").count() as u64;
    let warnings = report["warnings"].to_string();
    assert!(named >= children() / 2 || warnings.contains("victim"), "{named} and {warnings}");
    Ok(())
}

fn thousands_of_children_are_all_followed() -> Result {
    need::bpf()?;
    const FORKS: &str = "sched:sched_process_fork";
    // The children's own forks are counted only if each child is followed.
    let script = forking(children() / 2, "(:); :");
    for binding in sized(&["--outside-irq"][..], &["--outside-irq", "--unbound"]) {
        let command = perf_irq("stat --format json -e").arg(FORKS).arg(binding);
        let run = Trial::start_with(command, &script)?.end()?.run.ok()?;
        assert_eq!(
            run.json()?.rows()?[0].number(&["events", FORKS, "value"])?,
            children(),
            "{run}"
        );
    }
    let dir = scratch_dir()?;
    let command = perf_irq("record --outside-irq -c 1 -e").arg(FORKS).dir(&dir);
    let run = Trial::start_with(command, &script)?.end()?.run.ok()?;
    let report = perf_irq("report --format json").dir(&dir).run()?.ok()?.json()?;
    let (samples, lost) = (report.number(&["samples"])?, report.number(&["lost"])?);
    // What is lost may be records of forks and exits too.
    assert!(samples <= children() && samples + lost >= children(), "{samples}, {lost}: {run}");
    Ok(())
}

/// Ends a process that has left the test's process group.
struct Daemon(u32);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = Pid::from_raw(self.0 as i32).map(|pid| kill_process(pid, Signal::KILL));
    }
}

fn a_daemon_that_stays_holds_nothing_up() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    for words in [STAT, "stat --outside-irq -e cs", "record --outside-irq", "trace", "top"] {
        let script = "setsid sleep 600 & echo daemon $! >&2";
        let trial = Trial::start_with(perf_irq(words).dir(&dir), script)?;
        let said = trial.running.stderr();
        let pid = said.lines().find_map(|line| line.strip_prefix("daemon ")?.parse().ok());
        let daemon = Daemon(pid.with_context(|| format!("no daemon from `{words}`: {said}"))?);
        load::loopback(DATAGRAMS)?;
        let ended = trial.end()?;
        assert!(processes::is_alive(daemon.0), "the daemon did not outlast {}", ended.run);
        match words {
            STAT => drop(ended.counted_right()?),
            _ => drop(ended.run.ok()?),
        }
    }
    Ok(())
}
