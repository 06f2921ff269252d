//! Reads how long the watched tasks waited, the records of the long waits, and those that are open.

use std::collections::{HashMap, HashSet};

use perf_ebpf::Word;
use perf_ebpf::accounting::wakeup::is_name_of_ours;
use perf_ebpf::layout::{
    self, FOREIGN_IDS, LateWakeup, MOVES, SLEEPERS, SWITCH_RING, Sleeper, Sleepers, Window, limit,
};

use super::decoder::task;
use crate::backend::ebpf::host::cgroups;
use crate::backend::ebpf::host::tasks::ThreadState;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::table::Table;
use crate::backend::ebpf::rows::names;
use crate::backend::{Request, clock};
use crate::model::activity::{ArmedTimer, Chain, Limit, Throttle, Wait};
use crate::{Error, Histogram, Task};

/// As the start of a wait: before the programs were attached.
const EARLIER: u64 = 1;

pub(crate) struct Wakeups {
    cpus: Vec<u32>,
    windows: Table<Window>,
    records: Table<LateWakeup>,
    sleepers: Table<Sleepers>,
    since_ns: u64,
    /// `u64::MAX` until the run is stopped.
    until_ns: u64,
    /// By thread: the CPU time, when the run began, of those that have been runnable since before it.
    cpu_times: HashMap<u32, u64>,
    /// What [`list_threads`] returned.
    unlisted: Vec<u32>,
    /// Late waits that were overwritten before they were read.
    pub overwritten: u64,
}

/// All waits that have ended.
#[derive(Default)]
pub(crate) struct Lateness {
    pub histogram: Histogram,
    pub preemptions: u64,
    /// Those that are not in the histogram.
    pub untimed: u64,
}

/// Gives the watched threads their entries, so that one which waits already is timed, and one that is
/// known by its cgroup is from its first wake-up. Call it before any program is attached.
///
/// It returns the threads that can get none before they have left a CPU.
pub(crate) fn list_threads(probe: &Probe, request: &Request) -> Result<Vec<u32>, Error> {
    let of_processes = request.pids.iter().flat_map(|pid| perf_core::system::threads_of(*pid));
    let mut threads: Vec<_> = of_processes.flatten().chain(request.tids.clone()).collect();
    for cgroup in &request.cgroups {
        threads.extend(cgroups::threads(cgroups::dir(cgroup)?));
    }
    // The programs know a task by its ids in the initial namespace, which we could not look up.
    if probe.plan.settings.pid_namespace_inode != 0 {
        return Ok(threads);
    }
    let table: Table<Sleepers> = probe.object.table("SLEEPERS")?;
    for tid in threads {
        let Some((pid, state)) = perf_core::internal::process_of(tid).zip(ThreadState::read(tid))
        else {
            continue;
        };
        let ids = u64::from(pid) << 32 | u64::from(tid);
        let place = table.get(ids % u64::from(SLEEPERS));
        if let Some(sleeper) = place.and_then(|it| it.find(ids).or(it.find(0)))
            && !is_ours(Some(pid), &state.comm)
        {
            sleeper.reset(ids, ids);
            sleeper.wait.was_preempted.set(1);
            sleeper.wait.woken_at.set(if state.is_runnable { EARLIER } else { 0 });
        }
    }
    Ok(Vec::new())
}

/// Whether a thread of this process and name does perf-irq's own work.
pub(crate) fn is_ours(pid: Option<u32>, comm: &str) -> bool {
    let mut name = [0; 16];
    name.iter_mut().zip(comm.bytes()).for_each(|(to, byte)| *to = byte);
    let name = u128::from_le_bytes(name);
    is_name_of_ours([name as u64, (name >> 64) as u64]) && pid == Some(std::process::id())
}

impl Wakeups {
    pub fn new(probe: &Probe, unlisted: Vec<u32>) -> Result<Self, Error> {
        let mut wakeups = Self {
            cpus: probe.plan.cpus.iter().collect(),
            windows: probe.object.table("WINDOWS")?,
            records: probe.object.table("LATE_WAKEUPS")?,
            sleepers: probe.object.table("SLEEPERS")?,
            since_ns: 0,
            until_ns: u64::MAX,
            cpu_times: HashMap::new(),
            unlisted,
            overwritten: 0,
        };
        let earlier = wakeups.each_sleeper().filter(|it| it.wait.woken_at.get() == EARLIER);
        let tids = earlier.map(|sleeper| sleeper.own_ids.get() as u32);
        wakeups.cpu_times =
            tids.filter_map(|tid| Some((tid, ThreadState::read(tid)?.cpu_ticks))).collect();
        Ok(wakeups)
    }

    /// Waits count from now on, and one that is open counts from now.
    pub fn start(&mut self) {
        self.since_ns = clock::now_ns();
        for (_, window) in self.each() {
            window.since.set(self.since_ns);
            window.until.set(u64::MAX);
        }
    }

    /// No more waits are counted. One that is open now is recorded when it ends, as unfinished.
    pub fn stop(&mut self) {
        self.until_ns = clock::now_ns();
        self.each().for_each(|(_, window)| window.until.set(self.until_ns));
    }

    fn each(&self) -> impl Iterator<Item = (u32, &Window)> {
        self.cpus.iter().filter_map(|&cpu| Some((cpu, self.windows.get(cpu.into())?)))
    }

    fn each_sleeper(&self) -> impl Iterator<Item = &Sleeper> {
        (0..SLEEPERS.into()).filter_map(|place| self.sleepers.get(place)).flat_map(|it| &it.0)
    }

    /// Waits of `late_ns` or more are recorded, and so are those of `ranked_ns` while there are few.
    pub fn set_thresholds(&self, late_ns: u64, ranked_ns: u64) {
        for (_, window) in self.each() {
            window.late_threshold.set(late_ns);
            window.rank_threshold.set(ranked_ns);
        }
    }

    /// The recorded waits since the last call.
    pub fn drain(&mut self) -> Vec<Wait> {
        let (mut waits, mut overwritten) = (Vec::new(), 0);
        for (cpu, window) in self.each() {
            let table = |index| self.records.get(index);
            overwritten += window.late_wakeups.drain(table, 0, |record| {
                let task = task(record.ids.get(), record.own_ids.get(), &record.details);
                let (due_ns, ran_ns) = (record.due.get(), record.ran_at.get());
                let mut wait = wait(&record.wait, task, cpu, due_ns, ran_ns.min(self.until_ns));
                wait.unfinished = record.is_unfinished.is_set();
                waits.push(wait);
            });
        }
        self.overwritten += overwritten;
        waits
    }

    /// The waits that are open, up to now or to the end of the run.
    pub fn open(&self) -> Vec<Wait> {
        let end_ns = clock::now_ns().min(self.until_ns);
        self.each_sleeper().filter_map(|sleeper| self.open_wait(sleeper, end_ns)).collect()
    }

    fn open_wait(&self, sleeper: &Sleeper, end_ns: u64) -> Option<Wait> {
        let (woken_ns, key) = (sleeper.wait.woken_at.get(), sleeper.ids.get());
        let own_ids = Some(sleeper.own_ids.get()).filter(|ids| *ids != FOREIGN_IDS);
        let own_ids = own_ids.filter(|_| (1..end_ns).contains(&woken_ns))?;
        // A task that was woken before it got to sleep has an entry like this, and has not waited.
        let (pid, tid) = ((own_ids >> 32) as u32, own_ids as u32);
        let state = ThreadState::read(tid).filter(|state| state.is_runnable)?;
        let (_, window) = self.each().find(|(cpu, _)| *cpu == state.cpu)?;
        let is_running = if window.rings[SWITCH_RING].head.is_set() {
            window.current.get() == key
        } else {
            woken_ns == EARLIER && self.cpu_times.get(&tid) != Some(&state.cpu_ticks)
        };
        let ThreadState { comm, priority, cpu, .. } = state;
        let task = Task { pid: Some(pid), tid: Some(tid), comm, priority, key };
        let paused_ns = Some(sleeper.paused_at.get()).filter(|at| *at != 0);
        let ran_ns = paused_ns.map_or(end_ns, |at| at.min(end_ns));
        let mut wait = wait(&sleeper.wait, task, cpu, sleeper.due(self.since_ns), ran_ns);
        wait.unfinished = true;
        if let Some(throttle) = &mut wait.throttle {
            throttle.ns = None;
        }
        let is_unchanged = (sleeper.wait.woken_at.get(), sleeper.ids.get()) == (woken_ns, key);
        (is_unchanged && (!is_running || paused_ns.is_some())).then_some(wait)
    }

    pub fn lateness(&self) -> Lateness {
        let mut all = Lateness { untimed: self.never_seen(), ..Lateness::default() };
        for (_, Window { lateness, untimed, preemptions, .. }) in self.each() {
            all.preemptions += preemptions.get();
            all.untimed += untimed.get();
            let counts = lateness.buckets.iter().map(Word::get);
            let here = Histogram::from_counts(counts, lateness.sum.get(), lateness.max.get());
            all.histogram = all.histogram.plus(&here);
        }
        all
    }

    /// The runnable threads that the programs have never seen leave a CPU. Any of them may be starving.
    fn never_seen(&self) -> u64 {
        if self.unlisted.is_empty() {
            return 0;
        }
        let seen: HashSet<_> = self.each_sleeper().map(|it| it.own_ids.get() as u32).collect();
        let may_starve = |tid: &&u32| {
            let pid = perf_core::internal::process_of(**tid);
            ThreadState::read(**tid).is_some_and(|it| it.is_runnable && !is_ours(pid, &it.comm))
        };
        self.unlisted.iter().filter(|tid| !seen.contains(tid)).filter(may_starve).count() as u64
    }

    /// Each CPU, with the sum of the waits that have ended on it.
    pub fn sums(&self) -> impl Iterator<Item = (u32, u64)> {
        self.each().map(|(cpu, window)| (cpu, window.lateness.sum.get()))
    }
}

fn wait(wait: &layout::Wait, task: Task, cpu: u32, due_ns: u64, ran_ns: u64) -> Wait {
    let moves = wait.moves.iter().take(wait.move_count.get() as usize);
    let last = (wait.move_count.get() <= MOVES as u64).then_some(cpu);
    let layout::Wait { timer, chain, throttle, .. } = wait;
    let limit = match throttle.limit.get() {
        limit::QUOTA => Some(Limit::Quota { cgroup: throttle.cgroup.get() }),
        limit::REAL_TIME => Some(Limit::RealTime),
        limit::DEADLINE => Some(Limit::Deadline),
        _ => None,
    };
    Wait {
        task,
        due_ns,
        timer: timer.due.is_set().then(|| ArmedTimer {
            expiry_ns: timer.expiry.get(),
            noticed_ns: timer.noticed_at.get(),
        }),
        chain: chain.started_at.is_set().then(|| Chain {
            row: Some(chain.row.get()).filter(|row| *row != layout::NAPI_THREAD),
            device: Some(names::text(wait.device.iter().map(Word::get)))
                .filter(|it| !it.is_empty()),
            segments: chain.segments().collect(),
        }),
        was_preempted: wait.was_preempted.is_set(),
        waker_cpu: wait.waker_cpu.get() as u32,
        woken_ns: wait.woken_at.get(),
        throttle: limit.map(|limit| Throttle {
            limit,
            start_ns: Some(throttle.at.get()).filter(|at| *at != 0),
            ns: Some(throttle.time.get()),
        }),
        segments: moves
            .map(|[at, cpu]| (Some(cpu.get() as u32), at.get()))
            .chain([(last, ran_ns)])
            .collect(),
        cpu,
        ran_ns,
        unfinished: false,
    }
}
