//! Watches this machine. A thread of its own does that, so the caller only starts and finishes it.

mod closer;
mod probes;
mod tracepoints;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use perf_core::Root;

use self::closer::CloserLook;
use self::probes::Probes;
use super::evidence::{Evidence, Socket, Target};
use super::facts::cpu_names;
use super::gather::tasks::{self, Threads};
use super::gather::{Depth, Files, Reading, settings};
use crate::thread::affinity::{self, KeptOff};
use crate::{CpuSet, Error, Message, Spelling};

/// Tasks are looked at this soon, and then at twice the distance each time, so that a short
/// workload's are seen before they end.
const FIRST_LOOK: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The rules are tried after this long, and then at twice the time, until something stands out.
const FIRST_TRY: Duration = Duration::from_millis(600);

/// Says what to look at. As it stands, that is the whole machine.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ExaminationBuilder {
    pub(super) cpus: Option<String>,
    pub(super) pids: Vec<u32>,
    pub(super) cgroups: Vec<String>,
    without_probes: bool,
    spelling: Option<Spelling>,
}

impl ExaminationBuilder {
    /// Audits these CPUs as isolated ones, and allows the IPIs that attaching probes sends them.
    /// Unless all of a machine's isolated CPUs are named, no probe is attached.
    pub fn cpus(self, cpus: impl ToString) -> Self {
        let cpus =
            self.cpus.iter().cloned().chain([cpus.to_string()]).collect::<Vec<_>>().join(",");
        Self { cpus: Some(cpus), ..self }
    }

    /// Asks what holds this process up.
    pub fn pid(mut self, pid: u32) -> Self {
        self.pids.push(pid);
        self
    }

    /// Asks what holds up the processes of this cgroup, and of those below it.
    pub fn cgroup(mut self, cgroup: impl Into<String>) -> Self {
        self.cgroups.push(cgroup.into());
        self
    }

    /// Reads /proc and /sys alone, as it does where probes are not allowed.
    pub fn without_probes(self) -> Self {
        Self { without_probes: true, ..self }
    }

    /// As [`Builder::spelling`](crate::Builder::spelling).
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { spelling: Some(spelling), ..self }
    }

    /// Starts watching. Whatever can't be had here is left out, and the diagnosis says so.
    ///
    /// The calling thread is kept off the audited CPUs, and those of a pinned task, until the end.
    pub fn start(self) -> Result<Examination, Error> {
        let files = Files::host();
        let isolated = settings::isolation(&files).map(|it| it.cpus()).unwrap_or_default();
        let online = match CpuSet::online(&Root::host()) {
            Ok(online) => online,
            Err(_) => crate::namespace::Interrupts::read("/".as_ref())?.cpus.into_iter().collect(),
        };
        let (chosen, isolated) = (self.chosen(&online)?, isolated.intersection(&online));
        let audited: CpuSet = isolated.iter().chain(chosen.iter()).collect();
        let target = tasks::target(&files, &self.pids, &self.cgroups)?;
        let threads = target
            .iter()
            .flat_map(|target| tasks::of_processes(&files, &target.pids).into_values());
        let pinned = threads.filter(|it| it.allowed.len() < online.len()).map(|it| it.cpu);
        let both = audited.iter().chain(pinned).collect();
        let kept_off = [&both, &audited]
            .into_iter()
            .filter(|cpus| !cpus.is_empty())
            .find_map(affinity::keep_off);
        let mut probes = match isolated.difference(&chosen) {
            _ if self.without_probes => Err("they were switched off.".into()),
            spared if !spared.is_empty() => Err(format!(
                "attaching them would send some hundred IPIs to the isolated {}. With -C {isolated}, they add each \
                 handler's time, the IPIs' senders and why the tick runs.",
                cpu_names(&spared)
            )),
            _ => Probes::attach(&audited, target.as_ref(), self.spelling),
        };
        let pids = target.as_ref().map_or(&[][..], |target| &target.pids);
        let first = [tasks::residents(&files, &audited), tasks::of_processes(&files, pids)];
        probes.as_mut().map_or(Ok(()), Probes::begin)?;
        let before = Reading::take(&files, Depth::Whole)?;
        let watch = Watch {
            files,
            chosen,
            audited,
            target,
            probes,
            before,
            last: first.clone(),
            first,
            closer: None,
            socket: None,
        };
        let (stop, stopped) = mpsc::channel();
        let worker =
            thread::Builder::new().name("perf-irq-watch".into()).spawn(move || watch.run(&stopped));
        let worker = worker.map_err(|error| {
            Error::machine(format!("can't start a thread: {error}; raise `ulimit -u`"))
        })?;
        Ok(Examination { stop, worker: Some(worker), _kept_off: kept_off })
    }

    pub(super) fn chosen(&self, online: &CpuSet) -> Result<CpuSet, Error> {
        let chosen: CpuSet = self.cpus.as_deref().unwrap_or_default().parse()?;
        match chosen.difference(online) {
            unknown if unknown.is_empty() => Ok(chosen),
            unknown => Err(Error::usage(format!(
                "there is no CPU {unknown} online; the machine has {online}"
            ))),
        }
    }
}

/// The watch over this machine, while it lasts. It changes nothing, and dropping it takes everything
/// out of the kernel.
#[derive(Debug)]
pub struct Examination {
    stop: mpsc::Sender<()>,
    worker: Option<JoinHandle<Result<Evidence, Error>>>,
    _kept_off: Option<KeptOff>,
}

impl Examination {
    /// Starts describing one.
    pub fn builder() -> ExaminationBuilder {
        ExaminationBuilder::default()
    }

    /// Ends it. Ten seconds are enough for most rules.
    pub fn finish(mut self) -> Result<Evidence, Error> {
        let ended = self.end().expect("only this and dropping end it");
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn end(&mut self) -> Option<thread::Result<Result<Evidence, Error>>> {
        // This fails if the thread has ended with an error, which joining gives.
        let _ = self.stop.send(());
        self.worker.take().map(JoinHandle::join)
    }
}

impl Drop for Examination {
    fn drop(&mut self) {
        self.end();
    }
}

struct Watch {
    files: Files,
    chosen: CpuSet,
    audited: CpuSet,
    target: Option<Target>,
    /// Or why there are none.
    probes: Result<Probes, String>,
    before: Reading,
    /// The audited CPUs' threads and the target's, as each was first seen and last seen.
    first: [Threads; 2],
    last: [Threads; 2],
    closer: Option<CloserLook>,
    /// The fullest socket so far, which may be closed by the end.
    socket: Option<Socket>,
}

impl Watch {
    fn run(mut self, stopped: &mpsc::Receiver<()>) -> Result<Evidence, Error> {
        let (mut wait, start, mut next_try) = (FIRST_LOOK, Instant::now(), FIRST_TRY);
        while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
            self.look_at_tasks();
            if start.elapsed() >= next_try && self.closer.is_none() {
                self.try_rules()?;
                next_try = (start.elapsed() * 2).min(start.elapsed() + 10 * LONGEST_WAIT);
            }
            wait = (wait * 2).min(LONGEST_WAIT);
        }
        // Reading a counter and detaching send IPIs, so /proc comes first.
        let now = Reading::take(&self.files, Depth::Whole)?;
        let traced = self.probes.as_ref().map(Probes::traced).unwrap_or_default();
        self.probes.as_mut().map_or(Ok(()), Probes::collect)?;
        self.look_at_tasks();
        let mut evidence = Evidence { traced, ..now.since(&self.before) };
        let fullest = &mut evidence.settings.fullest_socket;
        if fullest.as_ref().is_none_or(|socket| socket.pid.is_none()) {
            *fullest = self.socket.map(|socket| Socket { drops: 0, ..socket }).or(fullest.take());
        }
        match self.probes {
            Ok(probes) => probes.finish(&mut evidence),
            Err(why) => evidence.unprobed = Some(why),
        }
        evidence.closer = self.closer.map(CloserLook::finish).unwrap_or_default();
        let [residents, threads] = [0, 1].map(|at| tasks::since(&self.last[at], &self.first[at]));
        // Every CPU has threads of the kernel's, so to see none is to be in a container.
        if !self.audited.is_empty() && !residents.iter().any(|it| it.is_kernels) {
            evidence.notes.push(
                "Only some tasks can be seen from here, so others may share the audited CPUs."
                    .into(),
            );
        }
        evidence.residents = residents;
        evidence.target = self.target.map(|target| Target { threads, ..target });
        evidence.settings.chosen = self.chosen;
        Ok(evidence)
    }

    fn try_rules(&mut self) -> Result<(), Error> {
        let mut evidence = Reading::take(&self.files, Depth::Whole)?.since(&self.before);
        let socket = evidence.settings.fullest_socket.clone().filter(|socket| socket.pid.is_some());
        self.socket = socket.or(self.socket.take());
        // More probes would send the audited CPUs IPIs, in the midst of their audit.
        if let Some(probes) = self.probes.as_mut().ok().filter(|_| self.audited.is_empty()) {
            probes.collect()?;
            evidence.probed = Some(probes.probed.clone());
            self.closer = CloserLook::start(&evidence.judge().findings);
        }
        Ok(())
    }

    fn look_at_tasks(&mut self) {
        let pids = self.target.as_ref().map_or(&[][..], |target| &target.pids);
        let now =
            [tasks::residents(&self.files, &self.audited), tasks::of_processes(&self.files, pids)];
        for ((first, last), now) in self.first.iter_mut().zip(&mut self.last).zip(now) {
            for (tid, thread) in now {
                first.entry(tid).or_insert_with(|| thread.clone());
                last.insert(tid, thread);
            }
        }
    }
}

/// An error as the end of a sentence, in the caller's spelling.
fn reason(error: &Error, spelling: Option<Spelling>) -> String {
    let text = spelling
        .map_or_else(|| error.to_string(), |spelling| Message::new(error).spelled(spelling));
    format!("{}.", text.lines().next().unwrap_or_default().trim_end_matches('.'))
}
