//! All that the rules may look at. An empty table or a `None` was not measured.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{Context, CpuSet, Provenance, Row, Snapshot};

/// What is known of one machine over one stretch of time. [`judge`](Self::judge) runs the rules on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub(super) schema: u32,
    pub(super) origin: Provenance,
    #[serde(with = "humantime_serde")]
    pub(super) started_at: Option<SystemTime>,
    pub(super) span: Span,
    /// The online CPUs.
    pub(super) cpus: Vec<u32>,
    pub(super) lines: Vec<Line>,
    pub(super) devices: Vec<Device>,
    pub(super) vectors: Vectors,
    pub(super) counters: Counters,
    pub(super) settings: Settings,
    /// The threads of the audited CPUs.
    pub(super) residents: Vec<Thread>,
    pub(super) target: Option<Target>,
    pub(super) probed: Option<Probed>,
    /// Why `probed` is `None`.
    pub(super) unprobed: Option<String>,
    pub(super) waits: Option<Waits>,
    /// Why `waits` is `None`, where probes ran.
    pub(super) untimed: Option<String>,
    pub(super) traced: Traced,
    pub(super) closer: Closer,
    /// What a reader must know before trusting the findings.
    pub(super) notes: Vec<String>,
}

/// The time that the counts cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Span {
    pub since_boot: bool,
    /// Its length, or the uptime.
    pub ns: Option<u64>,
}

pub(super) fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// A count for each CPU that has any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PerCpu(pub BTreeMap<u32, u64>);

impl PerCpu {
    pub fn total(&self) -> u64 {
        sum(self.0.values().copied())
    }

    pub fn on(&self, cpu: u32) -> u64 {
        self.0.get(&cpu).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> + '_ {
        self.0.iter().map(|(cpu, count)| (*cpu, *count))
    }

    /// The CPU with the most, and its count. Of equals it is the first.
    pub fn busiest(&self) -> Option<(u32, u64)> {
        self.iter().min_by_key(|(_, count)| std::cmp::Reverse(*count))
    }

    pub fn cpus(&self) -> CpuSet {
        self.0.keys().copied().collect()
    }

    pub fn within(&self, cpus: &CpuSet) -> Self {
        self.iter().filter(|(cpu, _)| cpus.contains(*cpu)).collect()
    }
}

/// Counts of one CPU add up.
impl FromIterator<(u32, u64)> for PerCpu {
    fn from_iter<I: IntoIterator<Item = (u32, u64)>>(counts: I) -> Self {
        let mut all = BTreeMap::<u32, u64>::new();
        for (cpu, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            let total = all.entry(cpu).or_default();
            *total = total.saturating_add(count);
        }
        Self(all)
    }
}

/// A numbered row of /proc/interrupts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Line {
    pub irq: u32,
    pub handlers: Vec<String>,
    /// Its controller and trigger.
    pub chip: String,
    pub counts: PerCpu,
    pub since_boot: Option<u64>,
    /// The CPUs that it is delivered to.
    #[serde(with = "cpu_list")]
    pub cpus: CpuSet,
    /// The kernel chooses its CPUs, and refuses any others.
    pub is_managed: bool,
    pub node: Option<u32>,
    pub spurious: Option<Spurious>,
    /// The kernel's log says that it was disabled.
    pub is_logged_off: bool,
}

/// /proc/irq/N/spurious, which the kernel starts afresh at every 100,000 interrupts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spurious {
    pub count: u64,
    pub unhandled: u64,
    /// When the last was unhandled; 0 if none ever was.
    pub last_ms: u64,
    /// None has been unhandled since the earlier reading.
    pub is_stale: bool,
}

/// The lines of one NIC, disk controller or other device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Device {
    pub label: String,
    /// Its interfaces and disks, and what else it goes by.
    pub names: Vec<String>,
    pub lines: Vec<u32>,
    /// Those that carry its traffic, and no other device's.
    pub queues: Vec<u32>,
    /// How many queues it can spread its load over.
    pub queue_count: usize,
}

/// The interrupts that each CPU has of its own, whatever the architecture calls them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Vectors {
    pub timer: Option<PerCpu>,
    /// IPIs that reschedule or call a function, without `tlb`.
    pub ipis: Option<PerCpu>,
    pub tlb: Option<PerCpu>,
    pub is_hyper_v: bool,
}

/// Defines counters, and how they grow between two readings.
macro_rules! counters {
    ($($(#[$about:meta])* $name:ident by $growth:ident { $($field:ident),* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub(super) struct $name {
            $(pub $field: u64,)*
        }

        impl $name {
            pub fn since(&self, earlier: &Self) -> Self {
                Self { $($field: $growth(self.$field, earlier.$field),)* }
            }
        }
    )*};
}

counters! {
    /// A CPU's line of /proc/stat, in hundredths of a second.
    CpuTime by growth { total, interrupts, steal }
    /// A CPU's line of /proc/net/softnet_stat.
    Softnet by growth_in_32_bits { processed, dropped, squeezed, steered }
    /// The packets that a NIC, or a namespace's UDP sockets, took and had no room for.
    Intake by growth { taken, dropped }
    /// A cgroup's cpu.stat.
    Quota by growth { periods, throttled, throttled_ns }
}

pub(super) fn growth(now: u64, before: u64) -> u64 {
    now.saturating_sub(before)
}

fn growth_in_32_bits(now: u64, before: u64) -> u64 {
    u64::from((now as u32).wrapping_sub(before as u32))
}

/// The kernel's other counters, over the [`Span`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Counters {
    pub times: BTreeMap<u32, CpuTime>,
    pub switches: Option<u64>,
    pub softnet: BTreeMap<u32, Softnet>,
    /// Packets in and out, by interface.
    pub packets: BTreeMap<String, u64>,
    /// Completed requests, by disk.
    pub requests: BTreeMap<String, u64>,
    pub nics: BTreeMap<String, Intake>,
    /// By network namespace; ours is the empty name.
    pub udp: BTreeMap<String, Intake>,
    /// The drops of each UDP socket that has any, by its port and inode.
    pub sockets: BTreeMap<String, u64>,
    /// ACPI's general-purpose events that are not masked, by number.
    pub gpes: BTreeMap<u32, u64>,
    /// The cgroups that have a quota; `None` if no cgroup could be read.
    pub quotas: Option<BTreeMap<String, Quota>>,
}

/// How the machine is set up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    pub clock: Option<String>,
    pub other_clocks: Vec<String>,
    pub has_irqbalance: bool,
    /// The node of each CPU.
    pub nodes: BTreeMap<u32, u32>,
    /// Those of `net.core` that the advice names.
    pub sysctls: BTreeMap<String, u64>,
    pub command_line: Option<String>,
    /// `None` if the kernel's lists were not read.
    pub isolation: Option<Isolation>,
    /// The CPUs that the user asked about.
    #[serde(with = "cpu_list")]
    pub chosen: CpuSet,
    /// The socket that dropped the most.
    pub fullest_socket: Option<Socket>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Isolation {
    /// Kept from the scheduler's balancing, by `isolcpus` or a cpuset.
    #[serde(with = "cpu_list")]
    pub domain: CpuSet,
    #[serde(with = "cpu_list")]
    pub nohz_full: CpuSet,
    /// Where unbound work items may run.
    #[serde(with = "cpu_list")]
    pub workqueues: CpuSet,
    /// Where new lines may be sent.
    #[serde(with = "cpu_list")]
    pub new_lines: CpuSet,
}

impl Isolation {
    pub fn cpus(&self) -> CpuSet {
        self.domain.iter().chain(self.nohz_full.iter()).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Socket {
    pub port: u16,
    /// 0 if it was closed before the end.
    pub drops: u64,
    pub pid: Option<u32>,
    pub comm: Option<String>,
}

/// A thread, with what it did over the [`Span`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Thread {
    pub tid: u32,
    pub comm: String,
    /// Where it last ran.
    pub cpu: u32,
    #[serde(with = "cpu_list")]
    pub allowed: CpuSet,
    pub is_kernels: bool,
    pub is_realtime: bool,
    /// Its CPU time, in hundredths of a second.
    pub ticks: u64,
    pub sleeps: u64,
    pub preemptions: u64,
}

impl Thread {
    pub fn switches(&self) -> u64 {
        self.sleeps.saturating_add(self.preemptions)
    }

    pub fn has_run(&self) -> bool {
        self.ticks > 0 || self.switches() > 0
    }
}

/// The processes or cgroups that the user asked about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Target {
    pub name: String,
    pub pids: Vec<u32>,
    /// The cgroups that were named, and those that hold the quotas of its processes.
    pub cgroups: BTreeSet<String>,
    pub threads: Vec<Thread>,
}

/// What the probes measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Probed {
    pub elapsed_ns: u64,
    /// One for each context, CPU, cause and part.
    pub rows: Vec<Row>,
    /// A hypervisor reports steal time, and so takes the CPU away now and then.
    pub has_steal: bool,
    pub time_squeeze: Option<u64>,
}

impl Probed {
    /// Adds a later interval.
    pub fn add(&mut self, interval: &Snapshot) {
        let mut groups = BTreeMap::<_, Vec<&Row>>::new();
        for row in self.rows.iter().chain(&interval.rows) {
            if !matches!(row.context, Context::Outside | Context::Unbound | Context::Nmi) {
                groups.entry((row.id(), row.cpu, &row.cause, row.part())).or_default().push(row);
            }
        }
        self.rows = groups.into_values().filter_map(Row::total).collect();
        self.elapsed_ns = self.elapsed_ns.saturating_add(interval.elapsed_ns);
        self.has_steal |= interval.steal_ns.is_some();
        let squeezes = self.time_squeeze.into_iter().chain(interval.time_squeeze);
        self.time_squeeze = squeezes.reduce(u64::saturating_add);
    }
}

/// The wake-ups of the target, or else of threads of our own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Waits {
    pub wakeups: u64,
    pub p99_ns: Option<u64>,
    pub max_ns: Option<u64>,
    /// What held the latest one up most.
    pub worst_cause: Option<String>,
    /// The parts of the latest ones.
    pub delays: Vec<Delay>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Delay {
    pub kind: DelayKind,
    pub cpu: u32,
    pub irq: Option<u32>,
    /// The context or the task.
    pub name: String,
    pub ns: u64,
    pub stack: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum DelayKind {
    Interrupt,
    IrqsOff,
    /// The hypervisor or the firmware may have had the CPU.
    #[default]
    Pause,
}

/// Counts of tracepoints and software events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Traced {
    /// Packets that a socket had no room for, in any namespace, by the kernel's reason.
    pub drops: BTreeMap<String, u64>,
    /// How often each reason kept an audited CPU from stopping its tick.
    pub tick_reasons: BTreeMap<String, PerCpu>,
    /// The context switches of the audited CPUs.
    pub switches: PerCpu,
}

/// What a second of the closer look showed. Only its proportions count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Closer {
    /// Rows by CPU and owner.
    pub owners: Vec<Row>,
    /// NET_RX's samples in each layer, and in all.
    pub layers: BTreeMap<String, u64>,
    pub samples: u64,
}

/// A set of CPUs as the kernel writes it.
mod cpu_list {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::CpuSet;

    pub fn serialize<S: Serializer>(cpus: &CpuSet, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(cpus)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<CpuSet, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

/// Whether a handler is a CPU's own timer, as on Arm, MIPS and Xen.
pub(super) fn is_timer(handler: &str) -> bool {
    let name = handler.to_ascii_lowercase();
    ["timer", "clockevent", "mct_tick"].iter().any(|word| name.contains(word))
        || name.starts_with("hpet")
        || name == "twd"
}

/// Whether a handler is an IPI that has a line, as on RISC-V, POWER and Xen.
pub(super) fn is_ipi(handler: &str) -> bool {
    ["IPI", "resched", "callfunc", "spinlock", "irqwork"].iter().any(|it| handler.starts_with(it))
}

impl Line {
    /// Whether a device raises it. The others are each CPU's own, and can't be moved.
    pub fn is_devices(&self) -> bool {
        let is_own = |name: &String| is_timer(name) || is_ipi(name) || name.ends_with("-pmu");
        !self.handlers.iter().all(is_own)
    }

    /// Its first few handlers.
    pub fn name(&self) -> String {
        match &self.handlers[..] {
            [first, second, _, _, ..] => {
                format!("{first}, {second} and {} more", self.handlers.len() - 2)
            }
            few => few.join(", "),
        }
    }

    pub fn is_message_signalled(&self) -> bool {
        self.chip.contains("MSI")
    }
}
