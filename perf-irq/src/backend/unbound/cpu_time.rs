//! `user_time` and `system_time`, which come from the scheduler's accounting and not from a counter.

use std::fs;

use perf_core::CpuSet;
use perf_core::internal::reaped_children_times;

/// User and system time, in nanoseconds.
pub(super) type Times = [u64; 2];

pub(super) enum CpuTime {
    Cpus(CpuSet),
    /// Each task's stat file, with its last times, since the file goes when the task exits.
    Tasks(Vec<(String, Times)>),
    /// A workload, with the times of the children that we had reaped before it.
    Workload(u32, Times),
}

impl CpuTime {
    pub fn of_tasks(pids: &[u32], tids: &[u32]) -> Self {
        let processes = pids.iter().map(|pid| format!("/proc/{pid}/stat"));
        let threads = tids.iter().map(|tid| format!("/proc/{tid}/task/{tid}/stat"));
        Self::Tasks(processes.chain(threads).map(|path| (path, [0; 2])).collect())
    }

    pub fn of_workload(pid: u32) -> Self {
        Self::Workload(pid, reaped())
    }

    /// Cumulative times, of which only differences are meaningful.
    pub fn now(&mut self) -> Times {
        match self {
            Self::Cpus(cpus) => {
                let table = fs::read_to_string("/proc/stat").unwrap_or_default();
                total(table.lines().filter_map(|line| cpu_times(line, cpus)))
            }
            Self::Tasks(tasks) => total(tasks.iter_mut().map(|(path, last)| {
                *last = task_times(path).unwrap_or(*last);
                *last
            })),
            Self::Workload(pid, before) => {
                task_times(&format!("/proc/{pid}/stat")).unwrap_or_else(|| since(reaped(), *before))
            }
        }
    }
}

pub(super) fn since(now: Times, before: Times) -> Times {
    [0, 1].map(|mode| now[mode].saturating_sub(before[mode]))
}

fn total(all: impl Iterator<Item = Times>) -> Times {
    all.fold([0; 2], |sum, times| [sum[0] + times[0], sum[1] + times[1]])
}

fn reaped() -> Times {
    reaped_children_times().map(|time| time.as_nanos() as u64)
}

/// The columns are user, nice, system, idle, iowait, irq and softirq.
fn cpu_times(line: &str, cpus: &CpuSet) -> Option<Times> {
    let (cpu, columns) = line.strip_prefix("cpu")?.split_once(' ')?;
    let [user, nice, system, _, _, irq, softirq] = nanoseconds(columns.split(' '))?;
    cpus.contains(cpu.parse().ok()?).then_some([user + nice, system + irq + softirq])
}

/// The fields are counted from after the task's name, which can hold anything.
fn task_times(path: &str) -> Option<Times> {
    let stat = fs::read(path).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields = stat.rsplit_once(") ")?.1.split(' ').skip(11);
    let [user, system, childrens_user, childrens_system] = nanoseconds(fields)?;
    Some([user + childrens_user, system + childrens_system])
}

fn nanoseconds<'a, const N: usize>(ticks: impl Iterator<Item = &'a str>) -> Option<[u64; N]> {
    let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
    let times = ticks.take(N).map(|ticks| Some(ticks.parse::<u64>().ok()? * tick_ns));
    times.collect::<Option<Vec<_>>>()?.try_into().ok()
}
