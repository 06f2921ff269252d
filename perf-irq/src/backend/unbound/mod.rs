//! Plain counting, as `perf stat` does it.

pub(super) mod counting;
mod cpu_time;
mod packages;
mod sum;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::os::fd::AsFd;

use counting::{Counting, Place};
use cpu_time::CpuTime;
use perf_core::internal::Target;
use perf_core::internal::sys as abi;
use perf_core::system::cgroup_dir;
use perf_core::{Attr, CounterSet, CpuSet, Event, Instance, OpenErrorKind, OpenOptions, Root};

use super::{Request, Running};
use crate::{
    Backend, Context, Error, ErrorKind, Row, Setting, Split, Victim, Warning, WarningKind, message,
};

pub(crate) fn start(request: &Request) -> Result<Running, Error> {
    Ok(Running::new(start_on(request, &Root::host())?))
}

fn start_on(request: &Request, root: &Root) -> Result<Counting, Error> {
    let target = check_target(request)?;
    let follows_tasks = matches!(target, Target::Tasks | Target::Workload(_));
    let stays_behind = request.events.events().any(|event| event.setting("no-inherit").is_some());
    if follows_tasks && stays_behind && needs_a_clock(request) {
        return Err(Error::usage(message!(
            "for a task, no-inherit does not go with :D, {} or {}",
            Setting::Cpus,
            Setting::SplitByCpu
        )));
    }
    let mut counting = match open(request, &target, root) {
        Err(error) if error.kind() == ErrorKind::Permission && follows_tasks => {
            let limited = Request { events: request.events.user_only(), ..request.clone() };
            let mut counting = open(&limited, &target, root)?;
            counting.warn(Warning::new(
                WarningKind::EventScope,
                "without the rights to count in the kernel, events count in user mode only (:u), \
                 where context switches and most tracepoints never happen",
            ));
            counting
        }
        result => result?,
    };
    counting.begin(!matches!(target, Target::Workload(_)))?;
    Ok(counting)
}

fn check_target(request: &Request) -> Result<Target, Error> {
    match (request.target(), request.cgroups.is_empty()) {
        (Target::Tasks, false) => Err(Error::usage(message!(
            "plain counting takes {} and {} or {}, not both",
            Setting::Pid,
            Setting::Tid,
            Setting::Cgroup
        ))),
        (_, true) if request.splits_by(Split::Cgroup) => Err(Error::usage(message!(
            "plain counting can't find cgroups by itself; name them with {}",
            Setting::Cgroup
        ))),
        (target, _) => Ok(target),
    }
}

fn open(request: &Request, target: &Target, root: &Root) -> Result<Counting, Error> {
    let mut counting = Counting::new(request, Backend::Perf, root)?;
    let cpus = counting.cpus.clone();
    let row = Row { context: Context::Unbound, ..Row::default() };
    match target {
        Target::Cpus => {
            for cpu in cpus.iter() {
                let counters = open_on_cpu(request, OpenOptions::cpu(cpu), cpu)?;
                counting.add(&row, Place::whole_cpu(cpu, counters));
            }
            counting.time_with(CpuTime::Cpus(cpus.clone()));
        }
        Target::Cgroups => {
            for name in &request.cgroups {
                let path = cgroup_dir(name)?;
                let dir = File::open(&path).map_err(|error| {
                    Error::machine(format!("cannot open {}: {error}", path.display()))
                        .with_source(error)
                })?;
                let victim = Some(Victim { cgroup: Some(name.clone()), ..Victim::default() });
                for cpu in cpus.iter() {
                    let counters =
                        open_on_cpu(request, OpenOptions::cgroup(dir.as_fd(), cpu), cpu)?;
                    let row = Row { victim: victim.clone(), ..row.clone() };
                    counting.add(&row, Place::new(Some(cpu), counters));
                }
            }
        }
        Target::Tasks => {
            let tasks = request.threads()?;
            let mut places = Vec::new();
            for tid in &tasks {
                match follow(request, OpenOptions::task(*tid), &cpus) {
                    // One of a process's threads may end while the others are opened.
                    Err(e) if e.kind() == OpenErrorKind::NoSuchTask && tasks.len() > 1 => {}
                    result => places.extend(result?),
                }
            }
            if places.is_empty() {
                return Err(Error::usage("the tasks to be counted have all exited"));
            }
            places.into_iter().for_each(|place| counting.add(&row, place));
            counting.time_with(CpuTime::of_tasks(&request.pids, &request.tids));
        }
        Target::Workload(pid) => {
            let places = follow(request, OpenOptions::task(*pid).enable_on_exec(true), &cpus)?;
            places.into_iter().for_each(|place| counting.add(&row, place));
            counting.time_with(CpuTime::of_workload(*pid));
        }
    }

    let wide = || request.events.events().filter(|event| counting::is_package_wide(event));
    for place in packages::open(request, &cpus, root)? {
        counting.add(&row, place);
    }
    let is_perfs_habit =
        matches!(target, Target::Workload(_)) && wide().count() == request.events.len();
    if let Some(event) =
        wide().next().filter(|_| !matches!(target, Target::Cpus) && !is_perfs_habit)
    {
        let message = format!("{} counts for whole packages, whatever runs there", event.name());
        counting.warn(Warning::new(WarningKind::EventScope, message).about(event.name()));
    }
    Ok(counting)
}

/// Opens a CPU's events, except the package-wide ones. A CPU that has just gone offline has none.
fn open_on_cpu(request: &Request, options: OpenOptions<'_>, cpu: u32) -> Result<CounterSet, Error> {
    let keep = |event: &Event, on: &Instance| !counting::is_package_wide(event) && on.serves(cpu);
    match CounterSet::open(request.events.groups(), options, keep) {
        Err(error) if error.kind() == OpenErrorKind::CpuOffline => Ok(CounterSet::default()),
        result => Ok(result?),
    }
}

/// Follows a task and its children: with one set of counters, or one per CPU if the request names
/// CPUs or splits by them.
fn follow(
    request: &Request,
    task: OpenOptions<'_>,
    cpus: &CpuSet,
) -> Result<Vec<Place>, perf_core::OpenError> {
    let (task, groups) = (task.inherit(true), request.events.groups());
    let mut dummy = Attr::new(Attr::TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    (dummy.disabled, dummy.exclude_kernel, dummy.exclude_hv) = (true, true, true);
    dummy.read_format =
        (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING).into();
    let place = |cpu: Option<u32>| {
        let task = cpu.map_or(task, |cpu| task.on_cpu(cpu));
        let keep = |event: &Event, on: &Instance| {
            !counting::is_package_wide(event) && cpu.is_none_or(|cpu| on.serves(cpu))
        };
        let place = Place::new(cpu, CounterSet::open(groups, task, keep)?);
        Ok(if needs_a_clock(request) { place.timed_by(task.open_attr(&dummy)?) } else { place })
    };
    if is_about_cpus(request) {
        return cpus.iter().map(Some).map(place).collect();
    }
    Ok(vec![place(None)?])
}

fn is_about_cpus(request: &Request) -> bool {
    request.cpus.is_some()
        || request.splits_by(Split::Cpu)
        || request.events.events().any(|event| event.setting("cpu").is_some())
}

/// Whether a task's counters would misreport their enabled time; see [`Place::timed_by`].
fn needs_a_clock(request: &Request) -> bool {
    is_about_cpus(request) || request.events.events().any(Event::is_pinned)
}
