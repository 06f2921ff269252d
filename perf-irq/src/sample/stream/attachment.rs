//! What the events are opened on. Interrupts come to CPUs, so for them it is always CPUs.

use std::fs::File;
use std::os::fd::AsFd;

use crate::Setting::{AllCpus, Cgroup, Pid, Tid, Unbound};
use perf_core::internal::Target;
use perf_core::system::cgroup_dir;
use perf_core::{CpuSet, OpenOptions, Root};

use crate::backend::Request;
use crate::{Error, message};

pub enum Attachment {
    Cpus,
    Cgroup(File),
    /// Threads that are running, with those that they start.
    Threads(Vec<u32>),
    /// From its exec on, with its children.
    Workload(u32),
}

impl Attachment {
    pub(super) fn of(request: &Request) -> Result<Self, Error> {
        let mistake = match (request.target(), &request.cgroups[..]) {
            (Target::Cpus, _) => return Ok(Self::Cpus),
            (Target::Workload(pid), _) => return Ok(Self::Workload(pid)),
            (Target::Tasks, [_, ..]) => {
                message!("{Cgroup} can't be combined with {Pid} or {Tid}")
            }
            (Target::Tasks, _) if request.tids.contains(&0) => {
                message!("there is no thread 0; use {AllCpus}")
            }
            (Target::Tasks, _) => return Ok(Self::Threads(request.threads()?)),
            (Target::Cgroups, [name, rest @ ..]) if rest.iter().all(|other| other == name) => {
                let directory = cgroup_dir(name)?;
                return File::open(&directory).map(Self::Cgroup).map_err(|error| {
                    let message = format!("cannot open {}: {error}", directory.display());
                    Error::machine(message).with_source(error)
                });
            }
            (Target::Cgroups, _) => {
                message!("sampling with {Unbound} takes one cgroup; name a common parent")
            }
        };
        Err(Error::usage(mistake))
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

pub(super) fn cpus(request: &Request) -> Result<CpuSet, Error> {
    let online = CpuSet::online(&Root::host())?;
    let Some(chosen) = request.cpus.clone() else { return Ok(online) };
    match chosen.difference(&online) {
        missing if missing.is_empty() => Ok(chosen),
        missing => Err(Error::usage(format!("CPU {missing} is not online; choose from {online}"))),
    }
}
