//! Counts why sockets drop packets and why the tick runs, and the audited CPUs' context switches.
//! What this kernel can't count is left out.

use perf_core::{Counter, EventList, OpenOptions, Root};

use crate::diagnosis::evidence::{PerCpu, Traced};
use crate::thread::mounts::with_own_mounts;
use crate::{CpuSet, Error};

/// The reasons of `skb:kfree_skb` that mean a socket had no room.
const FULL_SOCKET: [&str; 3] = ["SOCKET_RCVBUFF", "SOCKET_BACKLOG", "PROTO_MEM"];
/// The bits of `timer:tick_stop`'s dependency, from the lowest.
const TICK_REASONS: [&str; 6] =
    ["POSIX_TIMER", "PERF_EVENTS", "SCHED", "CLOCK_UNSTABLE", "RCU", "RCU_EXP"];

/// One event on some CPUs.
struct Counted(Vec<(u32, Counter)>);

impl Counted {
    fn open(event: &str, filter: Option<String>, cpus: &CpuSet) -> Option<Self> {
        let mut list: EventList = event.parse().ok()?;
        filter.map_or(Ok(()), |filter| list.add_filter(&filter)).ok()?;
        let event = list.events().next()?;
        let open = |cpu| Some((cpu, OpenOptions::cpu(cpu).open(event).ok()?));
        cpus.iter().map(open).collect::<Option<_>>().map(Self)
    }

    fn read(&self) -> PerCpu {
        self.0
            .iter()
            .filter_map(|(cpu, counter)| Some((*cpu, counter.read().ok()??.value)))
            .collect()
    }
}

#[derive(Default)]
pub(super) struct Tracepoints {
    drops: Vec<(&'static str, Counted)>,
    tick_reasons: Vec<(&'static str, Counted)>,
    switches: Option<Counted>,
}

impl Tracepoints {
    pub fn open(audited: &CpuSet) -> Self {
        let online = CpuSet::online(&Root::host()).unwrap_or_default();
        let _ = perf_core::internal::reserve_descriptors(
            FULL_SOCKET.len() * online.len() + 8 * audited.len(),
        );
        // Naming a tracepoint mounts tracefs, which must not stay behind.
        let tracepoints = with_own_mounts(|| {
            let has_drops = "skb:kfree_skb".parse::<EventList>().is_ok();
            let format = std::fs::read_to_string("/sys/kernel/tracing/events/skb/kfree_skb/format")
                .unwrap_or_default();
            let drop = |name: &&'static str| {
                let filter =
                    format!("reason == {}", value_of(&format, name).filter(|_| has_drops)?);
                Some((*name, Counted::open("skb:kfree_skb", Some(filter), &online)?))
            };
            let tick = |(bit, name): (usize, &&'static str)| {
                Some((
                    *name,
                    Counted::open(
                        "timer:tick_stop",
                        Some(format!("dependency & {}", 1 << bit)),
                        audited,
                    )?,
                ))
            };
            Self {
                drops: FULL_SOCKET.iter().filter_map(drop).collect(),
                tick_reasons: TICK_REASONS.iter().enumerate().filter_map(tick).collect(),
                switches: None,
            }
        });
        Self {
            switches: Counted::open("context-switches", None, audited),
            ..tracepoints.unwrap_or_default()
        }
    }

    /// Starts counting, which sends the CPUs IPIs.
    pub fn enable(&self) -> Result<(), Error> {
        let named = self.drops.iter().chain(&self.tick_reasons).map(|(_, counted)| counted);
        named
            .chain(&self.switches)
            .flat_map(|it| &it.0)
            .try_for_each(|(_, counter)| counter.enable())
    }

    pub fn read(&self) -> Traced {
        Traced {
            drops: self
                .drops
                .iter()
                .map(|(name, it)| (name.to_string(), it.read().total()))
                .collect(),
            tick_reasons: self
                .tick_reasons
                .iter()
                .map(|(name, it)| (name.to_string(), it.read()))
                .collect(),
            switches: self.switches.as_ref().map(Counted::read).unwrap_or_default(),
        }
    }
}

/// The number that a tracepoint's format prints as `name`, as in `{ 6, "SOCKET_RCVBUFF" }`.
fn value_of(format: &str, name: &str) -> Option<u32> {
    format.split_once(&format!(", \"{name}\""))?.0.rsplit_once('{')?.1.trim().parse().ok()
}
