//! `stat --unbound`, beside `perf stat`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Barrier;

use perf_core::system::cgroup_dir;
use perf_irq::{Builder, CountState, Session, Snapshot};
use perf_irq_tests::{Cmd, Context, Result, Test, ensure, need, perf_irq, skip, tests};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

use crate::{as_nobody, paranoid_level};

pub fn tests() -> Vec<Test> {
    tests![
        counts_and_fields_equal_perfs,
        filters_and_globs_equal_perfs,
        a_bad_filter_names_the_fields_and_runs_nothing,
        a_process_is_all_of_its_threads_and_a_thread_is_one,
        whole_cpus_and_tasks_can_be_split_by_cpu,
        a_cgroup_keeps_others_out,
        a_breakpoint_counts_each_write,
        without_rights_it_falls_back_to_user_mode,
        descriptors_are_raised_for_us_but_not_for_the_workload,
    ]
}

/// Two children, so that inheritance is tested too.
const WORKLOAD: &str = "dd if=/dev/zero of=/dev/null bs=3 count=700 status=none; \
                        dd if=/dev/zero of=/dev/null bs=5 count=40 status=none";

/// Each line of `-x,` from us and from perf, as fields.
fn both(options: &[&str]) -> Result<[Vec<Vec<String>>; 2]> {
    need::root()?;
    need::tool("perf")?;
    let lines = |stat: Cmd| -> Result<Vec<Vec<String>>> {
        let run = stat.arg("-x,").args(options).args(["--", "sh", "-c", WORKLOAD]).run()?.ok()?;
        // perf may first grumble about a tracepoint's print format.
        let lines = run.stderr.lines().filter(|line| line.contains(','));
        Ok(lines.map(|line| line.split(',').map(str::to_owned).collect()).collect())
    };
    Ok([lines(perf_irq("stat --unbound"))?, lines(Cmd::new("perf").arg("stat"))?])
}

fn counts_and_fields_equal_perfs() -> Result {
    let events = "syscalls:sys_enter_write,{sched:sched_process_exec,sched:sched_process_exit}";
    let [ours, perfs] = both(&["-e", events])?;
    ensure!(ours.len() == 3 && ours[0][0] == "740", "{ours:?}");
    for (mut ours, mut perfs) in ours.into_iter().zip(perfs) {
        ensure!(ours[3].parse::<u64>()? > 0, "no running time in {ours:?}");
        (ours[3], perfs[3]) = (String::new(), String::new());
        ensure!(ours == perfs, "ours: {ours:?}, perf's: {perfs:?}");
    }
    // Times and faults vary, but not what is counted by default, or in which unit.
    let shape = |lines: Vec<Vec<String>>| -> Vec<_> {
        let shape =
            |line: &Vec<String>| (line.len(), line[0].starts_with('<'), line[1..3].to_vec());
        lines.iter().take(4).map(shape).collect()
    };
    let [ours, perfs] = both(&[])?.map(shape);
    ensure!(ours == perfs, "ours: {ours:?}, perf's: {perfs:?}");
    Ok(())
}

fn filters_and_globs_equal_perfs() -> Result {
    let options =
        ["-e", "syscalls:sys_enter_write", "--filter", "count == 5", "-e", "sched:*_exe?"];
    // perf expands a glob in the order of the directory.
    let counts = |lines: Vec<Vec<String>>| -> BTreeSet<_> {
        lines.iter().map(|l| l[..3].join(",")).collect()
    };
    let [ours, perfs] = both(&options)?.map(counts);
    ensure!(
        ours == perfs && ours.contains("40,,syscalls:sys_enter_write"),
        "ours: {ours:?}, perf's: {perfs:?}"
    );
    Ok(())
}

fn a_bad_filter_names_the_fields_and_runs_nothing() -> Result {
    need::root()?;
    let run =
        perf_irq("stat --unbound -e irq:softirq_raise --filter vector==3 -- echo ran").run()?;
    ensure!(run.exits(2)?.stderr_has("its fields are common_pid, vec")?.stdout.is_empty());
    Ok(())
}

/// Counts calls of getpgid for an id that nothing else on the machine asks about.
fn counting_marks() -> Result<Builder> {
    need::root()?;
    let mut events: perf_core::EventList = "syscalls:sys_enter_getpgid".parse()?;
    events.add_filter(&format!("pid == {}", mark_id()))?;
    Ok(Session::builder().unbound().event_list(events))
}

fn mark_id() -> i32 {
    (1 << 23) + std::process::id() as i32
}

fn mark(times: u64) {
    (0..times)
        .for_each(|_| _ = rustix::process::getpgid(rustix::process::Pid::from_raw(mark_id())));
}

fn values(snapshot: Snapshot) -> Vec<Option<u64>> {
    let exact =
        |count: &perf_irq::Count| count.value.filter(|_| count.state == CountState::Counted);
    snapshot.rows.iter().map(|row| exact(&row.events[0])).collect()
}

fn this_thread() -> u32 {
    gettid().as_raw_pid() as u32
}

fn a_process_is_all_of_its_threads_and_a_thread_is_one() -> Result {
    let (process, thread) = (counting_marks()?.pid(std::process::id()), counting_marks()?);
    let started = Barrier::new(2);
    let (process, thread) = std::thread::scope(|scope| {
        scope.spawn(|| {
            started.wait();
            mark(20);
        });
        let sessions = (process.start(), thread.tid(this_thread()).start());
        started.wait();
        mark(1);
        scope.spawn(|| mark(300));
        sessions
    });
    let (mut process, mut thread) = (process?, thread?);
    ensure!(
        values(process.interval()?) == [Some(321)] && values(thread.interval()?) == [Some(301)]
    );
    mark(4000);
    ensure!(
        values(process.interval()?) == [Some(4000)] && values(process.snapshot()?) == [Some(4321)]
    );
    process.reset()?;
    ensure!(values(process.snapshot()?) == [Some(0)]);
    Ok(())
}

fn whole_cpus_and_tasks_can_be_split_by_cpu() -> Result {
    need::cpus(2)?;
    let allowed = sched_getaffinity(None)?;
    let cpus: Vec<usize> =
        (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).take(2).collect();
    let on = |cpus: &[usize]| -> Result<Builder> {
        Ok(counting_marks()?
            .cpus(cpus.iter().map(|cpu| *cpu as u32).collect::<perf_core::CpuSet>()))
    };
    let split = on(&cpus)?.split(perf_irq::Split::Cpu);
    let all = counting_marks()?.all_cpus();
    let builders = [all, on(&cpus[1..])?, split.clone(), split.tid(this_thread())];
    let sessions =
        builders.into_iter().map(Builder::start).collect::<std::result::Result<Vec<_>, _>>()?;
    for (cpu, times) in cpus.into_iter().zip([5, 70]) {
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only)?;
        mark(times);
    }
    sched_setaffinity(None, &allowed)?;
    let expected: [&[u64]; 4] = [&[75], &[70], &[5, 70], &[5, 70]];
    for (mut session, expected) in sessions.into_iter().zip(expected) {
        let counted = values(session.snapshot()?);
        ensure!(counted.iter().copied().eq(expected.iter().copied().map(Some)), "{counted:?}");
    }
    Ok(())
}

fn a_cgroup_keeps_others_out() -> Result {
    need::root()?;
    if !std::fs::read_to_string("/proc/self/mounts")?.contains(" cgroup2 ") {
        return skip("cgroup2 is not mounted");
    }
    let made = tempfile::tempdir_in(cgroup_dir("/")?).ok();
    let Some(cgroup) = made.map(tempfile::TempDir::keep) else {
        return skip("needs a cgroup tree that can be written to");
    };
    let counted = count_in(cgroup.to_str().context("a path")?);
    std::fs::remove_dir(&cgroup)?;
    let counted = counted?;
    ensure!(counted == [Some(740)], "{counted:?}");
    Ok(())
}

/// Runs the workload once inside the cgroup and once outside it.
fn count_in(cgroup: &str) -> Result<Vec<Option<u64>>> {
    let script = format!("echo $$ >{cgroup}/cgroup.procs; echo; read _; {WORKLOAD}");
    let mut shell = Command::new("sh");
    let mut inside =
        shell.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    BufReader::new(inside.stdout.take().context("stdout")?).read_line(&mut String::new())?;
    let session =
        Session::builder().unbound().cgroup(cgroup).events("syscalls:sys_enter_write").start();
    // Waiting closes its input, which lets it go on.
    inside.wait()?;
    Cmd::new("sh").args(["-c", WORKLOAD]).run()?.ok()?;
    Ok(values(session?.snapshot()?))
}

fn a_breakpoint_counts_each_write() -> Result {
    use std::sync::atomic::{AtomicU64, Ordering};
    static WATCHED: AtomicU64 = AtomicU64::new(0);
    need::root()?;
    need::file("/sys/bus/event_source/devices/breakpoint")?;
    let event = format!("mem:{:p}/8:w:u", &WATCHED);
    let mut session = Session::builder().unbound().tid(this_thread()).events(event).start()?;
    (0..25).for_each(|value| std::hint::black_box(&WATCHED).store(value, Ordering::SeqCst));
    let counted = values(session.snapshot()?);
    ensure!(counted == [Some(25)], "{counted:?}");
    Ok(())
}

fn without_rights_it_falls_back_to_user_mode() -> Result {
    if paranoid_level()? != 2 {
        return skip("needs kernel.perf_event_paranoid=2");
    }
    let (_dir, nobody) = as_nobody("")?;
    let run = nobody.words("stat --unbound -e faults --format json -- true").run()?.ok()?;
    ensure!(run.json()?["rows"][0]["events"]["faults:u"]["value"].as_u64() > Some(0), "{run}");
    let (_dir, nobody) = as_nobody("")?;
    let run = nobody.words("stat --unbound -a -e faults -- echo ran").run()?.exits(1)?;
    ensure!(run.stderr_has("kernel.perf_event_paranoid=0")?.stdout.is_empty());
    Ok(())
}

fn descriptors_are_raised_for_us_but_not_for_the_workload() -> Result {
    need::root()?;
    let events = (0..100).map(|n| format!("cs/name=e{n}/")).collect::<Vec<_>>().join(",");
    let limited = |limit: &str| {
        let script = format!("ulimit {limit} 40; exec \"$@\" -- sh -c 'ulimit -n'");
        let shell = Cmd::new("sh").args(["-c", &script, "sh"]).arg(perf_irq_tests::binary());
        shell.words("stat --unbound -r 2 -e").arg(&events).run()
    };
    let run = limited("-Sn")?.ok()?;
    ensure!(run.stdout == "40\n40\n", "{run}");
    // Whether the hard limit can be raised depends on CAP_SYS_RESOURCE.
    let run = limited("-n")?;
    ensure!(
        run.code == Some(0) || (run.stderr.contains("ulimit -n") && run.stdout.is_empty()),
        "{run}"
    );
    Ok(())
}
