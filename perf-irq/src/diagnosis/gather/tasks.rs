//! The threads of the audited CPUs, and those of the service that was asked about.

use std::collections::BTreeMap;

use super::counters::field;
use super::{Files, cgroups};
use crate::diagnosis::evidence::{Target, Thread, growth, sum};
use crate::diagnosis::facts::some_of;
use crate::{CpuSet, Error};

/// Threads by their ids.
pub(in crate::diagnosis) type Threads = BTreeMap<u32, Thread>;

/// The threads of `pids` that last ran on a CPU that is `wanted`.
fn scan(files: &Files, pids: &[u32], wanted: impl Fn(u32) -> bool) -> Threads {
    let mut threads = Threads::new();
    for pid in pids {
        let tids = files.numbers(format!("proc/{pid}/task"));
        // A sosreport has only each process's own files.
        let places = tids.iter().map(|tid| (*tid, format!("proc/{pid}/task/{tid}")));
        let places = places.chain(tids.is_empty().then(|| (*pid, format!("proc/{pid}"))));
        threads.extend(
            places.filter_map(|(tid, place)| Some((tid, read(files, tid, &place, &wanted)?))),
        );
    }
    threads
}

fn read(files: &Files, tid: u32, place: &str, wanted: impl Fn(u32) -> bool) -> Option<Thread> {
    const PF_KTHREAD: u64 = 0x0020_0000;
    let stat = files.text(format!("{place}/stat"))?;
    let (comm, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let words: Vec<_> = rest.split_whitespace().collect();
    // They are numbered as in proc_pid_stat(5).
    let number = |nth: usize| words.get(nth - 3)?.parse::<u64>().ok();
    let cpu = number(39)?.try_into().ok().filter(|cpu| wanted(*cpu))?;
    let status = files.text(format!("{place}/status")).unwrap_or_default();
    let allowed =
        status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")?.parse().ok());
    Some(Thread {
        tid,
        comm: comm.into(),
        cpu,
        allowed: allowed.unwrap_or_default(),
        is_kernels: number(9)? & PF_KTHREAD != 0,
        is_realtime: matches!(number(41), Some(1 | 2 | 6)),
        ticks: sum([number(14)?, number(15)?]),
        sleeps: field(&status, "voluntary_ctxt_switches:").unwrap_or(0),
        preemptions: field(&status, "nonvoluntary_ctxt_switches:").unwrap_or(0),
    })
}

/// The threads that last ran on `cpus`, without ours.
pub(in crate::diagnosis) fn residents(files: &Files, cpus: &CpuSet) -> Threads {
    let mut pids = if cpus.is_empty() { Vec::new() } else { files.numbers("proc") };
    pids.retain(|pid| !files.is_host() || *pid != std::process::id());
    scan(files, &pids, |cpu| cpus.contains(cpu))
}

pub(in crate::diagnosis) fn of_processes(files: &Files, pids: &[u32]) -> Threads {
    scan(files, pids, |_| true)
}

/// What each thread did between two scans. One that the earlier lacks has no past that could be known.
pub(in crate::diagnosis) fn since(now: &Threads, before: &Threads) -> Vec<Thread> {
    let grown = |now: &Thread| {
        let before = before.get(&now.tid)?;
        Some(Thread {
            ticks: growth(now.ticks, before.ticks),
            sleeps: growth(now.sleeps, before.sleeps),
            preemptions: growth(now.preemptions, before.preemptions),
            ..now.clone()
        })
    };
    now.values().filter_map(grown).collect()
}

/// The service that these processes and cgroups make up, without its threads.
pub(in crate::diagnosis) fn target(
    files: &Files,
    pids: &[u32],
    named: &[String],
) -> Result<Option<Target>, Error> {
    let (mut target, mut names) = (Target { pids: pids.into(), ..Target::default() }, Vec::new());
    for pid in pids {
        let place = files.path(format!("proc/{pid}"));
        if !place.exists() {
            return Err(Error::usage(format!(
                "there is no process {pid}: {} is missing",
                place.display()
            )));
        }
        names.push(format!(
            "{}/{pid}",
            files.text(format!("proc/{pid}/comm")).as_deref().unwrap_or("process")
        ));
    }
    for typed in named {
        let (cgroup, pids) = cgroups::find(files, typed)?;
        target.pids.extend(pids);
        names.push(format!("the cgroup {cgroup}"));
        target.cgroups.insert(cgroup);
    }
    target.cgroups.extend(target.pids.iter().filter_map(|pid| cgroups::of_process(files, *pid)));
    Ok((!names.is_empty()).then(|| Target { name: some_of(names, 2), ..target }))
}
