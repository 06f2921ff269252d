//! The session, the timing of wake-ups and the tracepoints of one examination.

use std::time::Duration;

use super::reason;
use super::tracepoints::Tracepoints;
use crate::diagnosis::evidence::{Delay, DelayKind, Evidence, Probed, Target, Traced, Waits, sum};
use crate::late::{Late, Start, Wakeup};
use crate::thread::affinity;
use crate::{
    Builder, CpuSet, Error, ErrorKind, Session, Share, Snapshot, Source, SourceKind, Spelling,
    Split, WarningKind,
};

/// Wake-ups are explained from this lateness, and only so many of the latest.
const LATE: Duration = Duration::from_micros(100);
const WORST: usize = 500;
/// Our threads wake this often, or less where that would be more than so many a second in all.
const PERIOD: Duration = Duration::from_millis(2);
const MOST_WAKEUPS: u32 = 16_000;

pub(super) struct Probes {
    session: Session,
    pub probed: Probed,
    /// The warnings and losses of the intervals in `probed`.
    losses: Snapshot,
    /// Why the rows have no devices.
    lacks: Option<String>,
    late: Result<Late, String>,
    tracepoints: Tracepoints,
}

impl Probes {
    /// Fails with the reason for which there can be none.
    pub fn attach(
        audited: &CpuSet,
        target: Option<&Target>,
        spelling: Option<Spelling>,
    ) -> Result<Self, String> {
        let plain = Session::builder().no_events().split(Split::Cpu).backend(crate::Backend::Ebpf);
        let plain = spelling.into_iter().fold(plain, Builder::spelling);
        let all =
            plain.clone().irq("all").softirq("all").napi("all").workqueue("all").whole_calls();
        let all = all.split(Split::Cause).split(Split::Callback);
        let mut lacks = None;
        let session =
            all.clone().split(Split::Device).start().or_else(|error| match error.kind() {
                ErrorKind::Permission => Err(error),
                _ => {
                    lacks = Some(reason(&error, spelling));
                    all.start().or_else(|_| plain.start())
                }
            });
        let session = session.map_err(|error| reason(&error, spelling))?;
        let tracepoints = Tracepoints::open(audited);
        let late = time_wakeups(audited, target)
            .map_err(|error| reason(&error, spelling).trim_end_matches('.').into());
        Ok(Self {
            session,
            probed: Probed::default(),
            losses: Snapshot::default(),
            lacks,
            late,
            tracepoints,
        })
    }

    /// Forgets what setting up has caused.
    pub fn begin(&mut self) -> Result<(), Error> {
        self.tracepoints.enable()?;
        self.session.reset()
    }

    /// Takes in what was measured since the last time.
    pub fn collect(&mut self) -> Result<(), Error> {
        let mut interval = self.session.interval()?;
        self.probed.add(&interval);
        interval.rows.clear();
        self.losses.append(&interval);
        Ok(())
    }

    pub fn traced(&self) -> Traced {
        self.tracepoints.read()
    }

    pub fn finish(self, evidence: &mut Evidence) {
        match self.late.and_then(|late| late.finish().map_err(|error| error.to_string())) {
            Ok((_, summary)) if summary.lost > summary.wakeups + summary.preemptions => {
                evidence.untimed =
                    Some("most waits could not be timed; `perf-irq late` says why".into())
            }
            Ok((_, summary)) if summary.max_ns.is_none() => {
                evidence.untimed = Some("no wake-up was there to be timed".into())
            }
            Ok((mut worst, summary)) => {
                // Loading the closer look's probes can keep a kernel that does not preempt for milliseconds.
                let is_ours = |part: &Share| part.source.pid == Some(std::process::id());
                let ours = worst
                    .extract_if(.., |it| {
                        it.parts.iter().max_by_key(|part| part.ns).is_some_and(is_ours)
                    })
                    .count();
                let max_ns =
                    worst.first().map(|it| it.late_ns).filter(|_| ours > 0).or(summary.max_ns);
                // The worst of all may have followed a preemption, and then is not listed.
                let worst_of_all = worst.first().filter(|it| Some(it.late_ns) == max_ns);
                let largest =
                    worst_of_all.and_then(|it| it.parts.iter().max_by_key(|part| part.ns));
                evidence.waits = Some(Waits {
                    wakeups: summary.wakeups,
                    p99_ns: summary.p99_ns,
                    max_ns,
                    worst_cause: largest
                        .filter(|part| part.source.kind != SourceKind::Unexplained)
                        .map(|part| format!("mostly for {}", part.source)),
                    delays: worst.iter().flat_map(delays).collect(),
                });
            }
            Err(why) => evidence.untimed = Some(why),
        }
        let calls = sum(self.probed.rows.iter().filter_map(|row| row.calls));
        let has_lost_much = self.losses.dropped.calls() > (calls / 50).max(100);
        let matters = |kind| match kind {
            WarningKind::Dropped => has_lost_much,
            WarningKind::BlindSpot
            | WarningKind::CpuNotMeasured
            | WarningKind::ThreadStillRunning
            | WarningKind::ThreadsHidden => true,
            _ => false,
        };
        let caveats = self.losses.caveats().into_iter().filter(|caveat| matters(caveat.kind));
        evidence.notes.extend(caveats.map(|caveat| format!("The probes warn: {caveat}.")));
        evidence.notes.extend(
            self.lacks.map(|why| format!("The probes tell no devices or owners apart: {why}")),
        );
        evidence.probed = Some(self.probed);
    }
}

/// Times the target's wake-ups, or else those of a sleeping thread of ours on each CPU that is not audited.
fn time_wakeups(audited: &CpuSet, target: Option<&Target>) -> Result<Late, Error> {
    let builder = Late::builder().slower_than(LATE).worst(WORST).list_no_preemptions();
    if let Some(target) = target {
        let pids: Vec<_> = target
            .pids
            .iter()
            .filter(|pid| std::fs::exists(format!("/proc/{pid}")).unwrap_or(false))
            .collect();
        if pids.is_empty() {
            return Err(Error::machine(format!("{} has no process", target.name)));
        }
        return Late::start(pids.into_iter().fold(builder, |builder, pid| builder.pid(*pid)));
    }
    let cpus = affinity::allowed().difference(audited);
    if cpus.is_empty() {
        return Err(Error::machine("needs a CPU that is not audited, or -p"));
    }
    let period = (Duration::from_secs(1) * cpus.len() as u32 / MOST_WAKEUPS).max(PERIOD);
    let builder = builder.cpus(cpus).period(period);
    // At the lowest real-time priority, they don't wait for the ordinary tasks of a busy machine.
    Late::start(builder.clone().priority(1)).or_else(|error| match error.kind() {
        ErrorKind::Permission => Late::start(builder),
        _ => Err(error),
    })
}

fn delays(wakeup: &Wakeup) -> impl Iterator<Item = Delay> {
    let long = wakeup.parts.iter().filter(|part| u128::from(part.ns) >= LATE.as_nanos() / 2);
    long.filter_map(|part| {
        let kind = match part.source.kind {
            // Such an interrupt may be the one that brings the task its work.
            SourceKind::Interrupt | SourceKind::Task if wakeup.from == Start::Interrupt => {
                return None;
            }
            SourceKind::Unexplained if wakeup.incomplete => return None,
            SourceKind::Unexplained
                if part.source.name.as_deref() == Some(Source::PERHAPS_THROTTLED) =>
            {
                return None;
            }
            SourceKind::Interrupt => DelayKind::Interrupt,
            // A threaded handler is told apart as a task.
            SourceKind::Task if thread_line(part.source.name.as_deref()?).is_some() => {
                DelayKind::Interrupt
            }
            SourceKind::IrqsOff => DelayKind::IrqsOff,
            SourceKind::Unexplained | SourceKind::Idle | SourceKind::Steal => DelayKind::Pause,
            _ => return None,
        };
        let name = part.source.name.clone().unwrap_or_default();
        let irq = part.source.irq.or(thread_line(&name));
        Some(Delay { kind, cpu: wakeup.cpu, irq, name, ns: part.ns, stack: part.stack.clone() })
    })
}

/// The line of a thread such as `irq/24-eth0`.
fn thread_line(comm: &str) -> Option<u32> {
    comm.strip_prefix("irq/")?.split_once('-')?.0.parse().ok()
}
