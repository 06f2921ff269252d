//! Spots common problems in a snapshot. The thresholds are set so that a quiet machine has none.

use std::collections::BTreeMap;
use std::fmt;

use crate::namespace::{InterruptRow, Interrupts, IrqDevice, QueueName};
use crate::{Context, Device, Message, Row, Setting, Snapshot, message};

/// A finding needs at least this many interrupts, both in all and per second.
const BUSY: u64 = 1000;
const STORM_SHARE: f64 = 0.5;
const NEARLY_ALL: f64 = 0.9;
const SPILL_SHARE: f64 = 0.2;
/// Some kernels run every softirq in ksoftirqd, which matters only once it costs something.
const SPILL_CPU_SHARE: f64 = 0.05;
/// A virtual CPU that is held up makes NET_RX run out of time now and then. A finding needs this
/// many squeezes in all, and one in so many seconds.
const SQUEEZES: u64 = 10;

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// A line fires often, and mostly none of its handlers claims the interrupt.
    UnhandledStorm,
    /// One CPU takes nearly all interrupts of a device that has several queues.
    OneCpuForAllQueues,
    /// A softirq has more work than fits at the end of interrupts, so ksoftirqd runs it.
    KsoftirqdSpill,
    /// NET_RX ran out of its budget of packets or time, with packets still waiting.
    TimeSqueeze,
}

/// Something that the numbers show. It displays as one sentence, with drivers' names escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    kind: FindingKind,
    text: Message,
}

impl Finding {
    /// What it is about.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// Finds at most one of each kind. `moved` is /proc/interrupts [over](Interrupts::since) the
/// snapshot's time, which tells of the handlers and queues that were not selected.
pub fn findings(snapshot: &Snapshot, moved: &Interrupts) -> Vec<Finding> {
    let evidence = Evidence {
        rows: super::contexts(snapshot, false),
        seconds: snapshot.elapsed_ns as f64 / 1e9,
        moved,
    };
    let found = [
        (FindingKind::UnhandledStorm, evidence.storm().map(Message::from)),
        (FindingKind::OneCpuForAllQueues, evidence.one_cpu().map(Message::from)),
        (FindingKind::KsoftirqdSpill, evidence.spill().map(Message::from)),
        (FindingKind::TimeSqueeze, squeeze(snapshot)),
    ];
    found.into_iter().filter_map(|(kind, text)| Some(Finding { kind, text: text? })).collect()
}

/// The name that a device's queues share, guessed from one queue's handler.
///
/// It has `*` for the queue's number: `nvme0q*`, `eth0-TxRx-*`, `mlx5_comp*@pci:…`. It is
/// `None` where the number is the device's own, as in `eth1`.
pub fn device_name(handler: &str) -> Option<String> {
    QueueName::of(handler).map(|queue| queue.pattern())
}

fn squeeze(snapshot: &Snapshot) -> Option<Message> {
    let least = SQUEEZES.max(snapshot.elapsed_ns / 1_000_000_000 / SQUEEZES);
    let squeezes = snapshot.time_squeeze.filter(|count| *count >= least)?;
    let mut devices = BTreeMap::<&Device, (u64, u64)>::new();
    let in_net_rx =
        |row: &&Row| row.context == Context::Softirq && row.name.as_deref() == Some("NET_RX");
    for row in snapshot.rows.iter().filter(in_net_rx) {
        let Some((device, work)) = row.device.as_ref().zip(row.work) else { continue };
        let (exhausted, time_ns) = devices.entry(device).or_default();
        *exhausted = exhausted.saturating_add(work.budget_exhausted.unwrap_or(0));
        *time_ns = time_ns.saturating_add(row.time_ns.unwrap_or(0));
    }
    let name = |device: &Device| device.to_string().escape_debug().to_string();
    let culprit = match devices.into_iter().max_by_key(|(_, load)| *load) {
        Some((device, (0, _))) => message!("{} took the most time", name(device)),
        Some((device, (polls, _))) => {
            message!("{} used up its budget most, in {polls} polls", name(device))
        }
        None => message!("{} shows for which device", Setting::SplitByDevice),
    };
    Some(message!(
        "NET_RX stopped {squeezes} times with packets still waiting (time_squeeze); {culprit}. Spread \
         the load over more CPUs, or raise the sysctls net.core.netdev_budget and \
         net.core.netdev_budget_usecs."
    ))
}

struct Evidence<'a> {
    rows: Vec<Row>,
    seconds: f64,
    moved: &'a Interrupts,
}

impl Evidence<'_> {
    fn is_busy(&self, calls: u64) -> bool {
        calls >= BUSY && calls as f64 >= BUSY as f64 * self.seconds
    }

    /// On a shared line it is normal for a handler to decline, so all of them must have.
    fn storm(&self) -> Option<String> {
        let handlers: Vec<_> = self.rows.iter().filter(|r| r.context == Context::Hardirq).collect();
        let storms = handlers.chunk_by(|a, b| a.irq == b.irq).filter_map(|actions| {
            let fired = actions.iter().map(|row| row.calls).max()??;
            let handled: u64 = actions.iter().map(|row| row.handled).sum::<Option<_>>()?;
            let unclaimed = fired.saturating_sub(handled);
            let share = unclaimed as f64 / fired as f64;
            let line = (self.is_busy(unclaimed) && share >= STORM_SHARE)
                .then(|| self.moved.line(actions[0].irq?))??;
            (actions.len() >= line.actions.len()).then_some((unclaimed, share, line))
        });
        let (unclaimed, share, line) = storms.max_by_key(|(unclaimed, ..)| *unclaimed)?;
        Some(format!(
            "No handler claimed {unclaimed} interrupts on line {} ({}), {:.0}% of all: a device on \
             it has no driver, or is not being silenced.",
            line.label,
            line.actions.join(", ").escape_debug(),
            share * 100.0
        ))
    }

    fn one_cpu(&self) -> Option<String> {
        let lines: BTreeMap<_, _> =
            self.moved.rows.iter().filter_map(|row| Some((row.irq?, row))).collect();
        // A quiet machine is spared the walk through sysfs.
        if !self.is_busy(lines.values().map(|line| line.total()).fold(0, u64::saturating_add)) {
            return None;
        }
        let lopsided = self.moved.devices().into_iter().filter_map(|device| {
            let queues = device.queues().into_iter().filter_map(|queue| lines.get(&queue.irq?));
            // The count of a shared line is also another device's.
            let queues: Vec<_> = queues.copied().filter(|line| line.actions.len() == 1).collect();
            self.lopsided(&device, &queues)
        });
        lopsided.max().map(|(_, text)| text)
    }

    fn lopsided(&self, device: &IrqDevice, queues: &[&InterruptRow]) -> Option<(u64, String)> {
        let count = device.queue_count();
        let total: u64 = queues.iter().map(|queue| queue.total()).sum();
        let selected = || self.rows.iter().any(|row| queues.iter().any(|q| q.irq == row.irq));
        if count < 2 || self.moved.cpus.len() < 2 || !self.is_busy(total) || !selected() {
            return None;
        }
        let on = |column| queues.iter().filter_map(|q| q.counts.get(column)).sum::<u64>();
        let (taken, cpu) = self.moved.cpus.iter().enumerate().map(|(i, cpu)| (on(i), cpu)).max()?;
        let share = taken as f64 / total as f64;
        let busiest = queues.iter().map(|queue| queue.total()).max()?;
        let is_one_queue = busiest as f64 >= NEARLY_ALL * total as f64;
        let why =
            if is_one_queue { "the load is on one of its" } else { "check the affinity of its" };
        let text = format!(
            "CPU {cpu} took {:.0}% of the interrupts of {}: {why} {} queues.",
            share * 100.0,
            device.label().escape_debug(),
            count
        );
        (share >= NEARLY_ALL).then_some((total, text))
    }

    fn spill(&self) -> Option<String> {
        let spills = self.rows.iter().filter_map(|row| {
            let share = row.ksoftirqd_calls? as f64 / row.calls? as f64;
            let costly = row.time_ns? as f64 / 1e9 >= SPILL_CPU_SHARE * self.seconds;
            (costly && row.ksoftirqd_calls? >= BUSY / 10 && share >= SPILL_SHARE)
                .then_some((row, share))
        });
        let (row, share) = spills.max_by_key(|(row, _)| row.time_ns)?;
        Some(format!(
            "{:.0}% of {} runs were left to ksoftirqd, where they wait their turn with ordinary tasks.",
            share * 100.0,
            row.name.as_deref()?.escape_debug()
        ))
    }
}
