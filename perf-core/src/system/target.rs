//! The one rule for what a measurement follows: tasks, cgroups, a workload or whole CPUs.

/// What a request names. `W` stands for the workload; usually it is the pid.
#[derive(Clone, Copy, Debug)]
pub struct NamedTargets<W> {
    /// Any running process or thread.
    pub tasks: bool,
    /// Any cgroup.
    pub cgroups: bool,
    /// Any CPU, or all of them.
    pub cpus: bool,
    /// A command that is started for the measurement.
    pub workload: Option<W>,
}

/// What a measurement follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<W = u32> {
    /// The named tasks, with those that they start.
    Tasks,
    /// The named cgroups.
    Cgroups,
    /// The workload from its exec on, with its children.
    Workload(W),
    /// Whatever runs on the CPUs.
    Cpus,
}

impl<W> Target<W> {
    /// As in perf, a workload is followed only if nothing else is named. Otherwise it only sets
    /// how long the measurement lasts.
    pub fn choose(named: NamedTargets<W>) -> Self {
        match named.workload {
            _ if named.tasks => Self::Tasks,
            _ if named.cgroups => Self::Cgroups,
            Some(workload) if !named.cpus => Self::Workload(workload),
            _ => Self::Cpus,
        }
    }
}
