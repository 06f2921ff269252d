//! A low limit on open files.

use perf_irq_tests::{Cmd, Result, Test, bail, ensure, need, scratch_dir, tests};

use crate::sized;
use crate::trial::{STAT, Trial, under, without};

pub fn tests() -> Vec<Test> {
    tests![
        the_limit_is_raised_and_the_workload_gets_the_original,
        too_few_is_said_at_every_limit,
        the_exporter_starts_only_with_room_for_its_clients,
    ]
}

fn the_exporter_starts_only_with_room_for_its_clients() -> Result {
    need::bpf()?;
    let (prlimit, _) = (need::tool("prlimit")?, need::tool("setpriv")?);
    let mut refusals = String::new();
    for limit in (8..100_000).step_by(sized(24, 1)) {
        let wrapper = Cmd::new(&prlimit).arg(format!("--nofile={limit}"));
        let words = "serve --softirq=all --listen 127.0.0.1:0 --duration 10ms";
        let run = under(wrapper.words(&without("sys_resource")), words).run()?;
        if run.code == Some(0) {
            ensure!(refusals.contains("this needs"), "it started with no check after {refusals}");
            return Ok(());
        }
        ensure!(!run.stderr.contains("listening"), "{run}");
        refusals += &run.exits(1)?.stderr_has("ulimit -n")?.stderr;
    }
    bail!("no limit is enough: {refusals}")
}

fn the_limit_is_raised_and_the_workload_gets_the_original() -> Result {
    need::bpf()?;
    let (prlimit, dir) = (need::tool("prlimit")?, scratch_dir()?);
    let limited = |words| under(Cmd::new(&prlimit).arg("--nofile=16:1000"), words).dir(&dir);
    let events: String = (0..16).map(|index| format!(" -e faults/name=faults{index}/")).collect();
    Trial::whole(limited(STAT).words(&events))?.counted_right()?;

    // Whatever runs the tests may leave descriptors open for us to inherit.
    let script = "echo limit $(ulimit -Sn) $(ulimit -Hn); ls /proc/$$/fd; true";
    let alone = Cmd::new(&prlimit).words("--nofile=16:1000 sh -c").arg(script).run()?;
    let alone = alone.ok()?.stdout_has("limit 16 1000")?.stdout;
    // A repeat's workload is forked after the limit has risen.
    for (words, runs) in [("stat -r 2", 2), ("stat --unbound -a", 1), ("record", 1), ("trace", 1)] {
        let run = limited(words).words(&events).words("-o out sh -c").arg(script).run()?.ok()?;
        ensure!(run.stdout == alone.repeat(runs), "the workload of {run}");
    }
    Ok(())
}

/// A different open fails at each limit, and none may turn into a wrong number or a wrong hint.
fn too_few_is_said_at_every_limit() -> Result {
    need::bpf()?;
    let (prlimit, _, dir) = (need::tool("prlimit")?, need::tool("setpriv")?, scratch_dir()?);
    let mut unclear = Vec::new();
    for words in sized(&[STAT][..], &[STAT, "stat --unbound -a", "record", "trace"]) {
        let mut limit = 4;
        let enough = loop {
            let wrapper = Cmd::new(&prlimit).arg(format!("--nofile={limit}"));
            let command = under(wrapper.words(&without("sys_resource")), words).dir(&dir);
            let ended = Trial::whole(command)?;
            if ended.expected.is_some() {
                break ended;
            }
            if let Err(error) = ended.refused(&["open files", "ulimit -n"]) {
                unclear.push(error.to_string());
            }
            limit += sized(limit / 3, 1 + limit / 200);
            if limit > 100_000 {
                bail!("no limit is enough for {}", ended.run);
            }
        };
        match *words {
            STAT => drop(enough.counted_right()?),
            _ => drop(enough.run.ok()?),
        }
    }
    ensure!(unclear.is_empty(), "{}", unclear.join("\n"));
    Ok(())
}
