//! The rules, for a program that has a session of its own.

use super::evidence::{Evidence, Probed, Span};
use super::facts::is_net_rx;
use super::finding::{Finding, FindingKind};
use super::gather::{self, Depth, Files, Reading};
use super::report::{Diagnosis, NotChecked};
use super::rules::{is_ipis, is_timers};
use crate::namespace::Interrupts;
use crate::{Error, Row, Snapshot};

/// Judges the intervals of a [`Session`](crate::Session), as `stat`, `top` and the exporter do.
///
/// It reports only on the contexts that the session selects, and reads no processes or cgroups.
///
/// ```no_run
/// let mut session = perf_irq::Session::builder().split(perf_irq::Split::Cpu).start()?;
/// let mut monitor = perf_irq::diagnosis::Monitor::start()?;
/// std::thread::sleep(std::time::Duration::from_secs(10));
/// monitor.add(&session.interval()?);
/// println!("{}", monitor.judge()?.verdict);
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Monitor {
    before: Reading,
    probed: Probed,
    cpus: Vec<u32>,
}

impl Monitor {
    /// Reads the kernel's counters, from which the first judgement counts.
    pub fn start() -> Result<Self, Error> {
        let before = Reading::take(&Files::host(), Depth::Quick)?;
        Ok(Self { before, probed: Probed::default(), cpus: Vec::new() })
    }

    /// Adds an interval.
    pub fn add(&mut self, interval: &Snapshot) {
        self.probed.add(interval);
        self.cpus.clone_from(&interval.cpus);
    }

    /// The time of the intervals that have yet to be judged.
    pub fn elapsed_ns(&self) -> u64 {
        self.probed.elapsed_ns
    }

    /// Judges the time since the start, or since this was last called.
    pub fn judge(&mut self) -> Result<Diagnosis, Error> {
        let now = Reading::take(&Files::host(), Depth::Quick)?;
        let evidence = now.since(&self.before);
        self.before = now;
        Ok(of_selection(evidence, std::mem::take(&mut self.probed), &self.cpus))
    }
}

/// What one snapshot shows, worst first. `moved` is /proc/interrupts [over](Interrupts::since) the
/// snapshot's time, which tells of the handlers and queues that were not selected.
pub fn findings(snapshot: &Snapshot, moved: &Interrupts) -> Vec<Finding> {
    let mut probed = Probed::default();
    probed.add(snapshot);
    let span = Span { since_boot: false, ns: Some(snapshot.elapsed_ns) };
    of_selection(gather::of_interrupts(moved, span), probed, &snapshot.cpus).findings
}

fn of_selection(mut evidence: Evidence, probed: Probed, cpus: &[u32]) -> Diagnosis {
    evidence.probed = Some(probed);
    let mut diagnosis = evidence.judge();
    let rows = evidence.probed.as_ref().map_or(&[][..], |probed| &probed.rows);
    let has = |wanted: fn(&Row) -> bool| rows.iter().any(wanted);
    let is_covered = |kind| match kind {
        // Its audit needs the tasks.
        FindingKind::IsolatedCpuDisturbed => false,
        FindingKind::TimerFlood => has(is_timers),
        FindingKind::TlbShootdowns | FindingKind::IpiFlood => has(is_ipis),
        FindingKind::BacklogDrops | FindingKind::ReceiveDrops | FindingKind::TimeSqueeze => {
            has(is_net_rx)
        }
        _ => true,
    };
    let is_selected = |finding: &Finding| {
        let device = finding
            .subject
            .irq
            .and_then(|irq| evidence.devices.iter().find(|it| it.lines.contains(&irq)));
        let is_its =
            |row: &Row| row.irq.is_some_and(|irq| device.is_some_and(|it| it.lines.contains(&irq)));
        let is_lines = matches!(
            finding.kind,
            FindingKind::Unclaimed
                | FindingKind::CrowdedLine
                | FindingKind::Storm
                | FindingKind::OneCpuForAllQueues
                | FindingKind::OneBusyQueue
                | FindingKind::RemoteNode
        );
        (!is_lines || device.is_none() || rows.iter().any(is_its))
            && finding.subject.cpu.is_none_or(|cpu| cpus.is_empty() || cpus.contains(&cpu))
    };
    diagnosis.findings.retain(|finding| is_covered(finding.kind) && is_selected(finding));
    diagnosis.not_checked.retain(|it| is_covered(it.kind));
    let is_found = |kind| diagnosis.findings.iter().any(|it| it.kind == kind);
    let is_unchecked = |kind| diagnosis.not_checked.iter().any(|it| it.kind == kind);
    let (checked, left_out): (Vec<_>, Vec<_>) = FindingKind::ALL
        .iter()
        .filter(|kind| !is_found(**kind) && !is_unchecked(**kind))
        .partition(|kind| is_covered(**kind));
    diagnosis.checked = checked;
    let why = || "it is outside what this session measures".to_owned();
    diagnosis.not_checked.extend(left_out.into_iter().map(|kind| NotChecked { kind, why: why() }));
    diagnosis.verdict = super::report::verdict(diagnosis.probed, &diagnosis.findings);
    diagnosis
}
