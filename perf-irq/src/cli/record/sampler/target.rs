//! What the events are opened on. Interrupts come to CPUs, so for them it is always CPUs.

use std::fs::File;
use std::os::fd::AsFd;

use anyhow::Context;
use perf_core::system::{cgroup_dir, threads_of};
use perf_core::{CpuSet, OpenOptions, Root};

use super::Request;
use crate::exit;

pub enum Target {
    Cpus,
    Cgroup(File),
    /// Threads that are running, with those that they start.
    Threads(Vec<u32>),
    /// From its exec on, with its children.
    Workload(u32),
}

impl Target {
    /// `by_cpu`: the gate chooses among tasks, so the events need not.
    pub(super) fn of(request: &Request<'_>, by_cpu: bool) -> anyhow::Result<Self> {
        let targets = request.targets;
        let mut threads = targets.tid.clone();
        for &pid in targets.pid.iter().filter(|_| !by_cpu) {
            threads.extend(threads_of(pid)?);
        }
        threads.sort_unstable();
        threads.dedup();
        Ok(match (targets.cgroup.first(), request.workload) {
            _ if by_cpu => Self::Cpus,
            (Some(_), _) if !threads.is_empty() => {
                return Err(exit::usage("-G can't be combined with -p or -t"));
            }
            _ if threads.contains(&0) => return Err(exit::usage("there is no thread 0; use -a")),
            (Some(name), _) if targets.cgroup.iter().any(|other| other != name) => {
                return Err(exit::usage("record --unbound takes one cgroup; name a common parent"));
            }
            (Some(name), _) => {
                let directory = cgroup_dir(name)?;
                let opened = File::open(&directory);
                Self::Cgroup(
                    opened.with_context(|| format!("cannot open {}", directory.display()))?,
                )
            }
            _ if !threads.is_empty() => Self::Threads(threads),
            (_, Some(pid)) if !targets.all_cpus && targets.cpu.is_empty() => Self::Workload(pid),
            _ => Self::Cpus,
        })
    }

    pub(super) fn follows_tasks(&self) -> bool {
        matches!(self, Self::Threads(_) | Self::Workload(_))
    }

    /// One set of options for each thing to watch on `cpu`.
    pub(super) fn on(&self, cpu: u32) -> Vec<OpenOptions<'_>> {
        let task = |tid| OpenOptions::task(tid).on_cpu(cpu).inherit(true);
        match self {
            Self::Cpus => vec![OpenOptions::cpu(cpu)],
            Self::Cgroup(directory) => vec![OpenOptions::cgroup(directory.as_fd(), cpu)],
            Self::Threads(threads) => threads.iter().copied().map(task).collect(),
            Self::Workload(pid) => vec![task(*pid).enable_on_exec(true)],
        }
    }
}

pub(super) fn cpus(request: &Request<'_>) -> anyhow::Result<CpuSet> {
    let online = CpuSet::online(&Root::host())?;
    let Some(chosen) = request.targets.cpus() else { return Ok(online) };
    match chosen.difference(&online) {
        missing if missing.is_empty() => Ok(chosen),
        missing => Err(exit::usage(format!("CPU {missing} is not online; choose from {online}"))),
    }
}
