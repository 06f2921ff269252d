//! The parts that a context's calls can be divided into: callbacks, devices, owners and chosen functions.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Owner;

/// What kind of callback a row's function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Callback {
    /// A high-resolution timer's.
    Hrtimer,
    /// A timer's, from the timer wheel.
    Timer,
    /// A function that another CPU asked for.
    RemoteCall,
    /// A tasklet's.
    Tasklet,
    /// A work item of a BH workqueue.
    Work,
    /// A NAPI poll function.
    NapiPoll,
}

/// Its name in JSON.
impl fmt::Display for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A network device's receive queue, or a disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Device {
    /// Its name. It comes from outside: escape it for display.
    pub name: String,
    /// The receive queue. `None` for a disk, for the backlog, and where the driver does not tell.
    pub queue: Option<u32>,
    /// The inode of its network namespace, as `lsns` shows it, unless that is our own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub netns: Option<u32>,
    /// That namespace's name in `ip netns`, or else the cgroup or the name and id of its first process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub netns_name: Option<String>,
}

/// `eth0`, `eth0 queue 3` or `eth0 netns blue`. A namespace that has no name goes by its inode.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.queue.map_or(Ok(()), |queue| write!(f, " queue {queue}"))?;
        let netns = self.netns_name.clone().or(self.netns.map(|inode| inode.to_string()));
        netns.map_or(Ok(()), |netns| write!(f, " netns {netns}"))
    }
}

/// What a device's work is counted in.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WorkUnit {
    /// Packets that a network device received and passed up, as they were before GRO.
    #[default]
    Packets,
    /// Requests that a disk completed.
    Requests,
}

/// Its name in JSON, and its variable in formulas.
impl fmt::Display for WorkUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a device got done in a row's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Work {
    /// What is counted.
    pub unit: WorkUnit,
    /// How many.
    pub count: u64,
    /// Polls that used up their budget; `None` for a disk.
    pub budget_exhausted: Option<u64>,
    /// The device runs XDP in its driver. `count` then lacks the packets that XDP dropped or sent
    /// elsewhere, so the row has no `packets` figure and no cost for each.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub xdp: bool,
    #[serde(skip_serializing_if = "Source::is_hardware")]
    pub(crate) source: Source,
}

/// Where a device gets its work from, and so whether another device can have counted it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    #[default]
    Hardware,
    /// No other device sees its packets.
    Loopback,
    /// It may share work with any other device. The two ends of a veth pair have one number.
    Virtual(u64),
    /// Each of its requests is also one of a disk's, as with dm-multipath.
    Paths,
}

impl Source {
    fn is_hardware(&self) -> bool {
        *self == Self::Hardware
    }
}

impl WorkUnit {
    /// `packet` or `request`.
    pub(crate) fn singular(self) -> &'static str {
        match self {
            Self::Packets => "packet",
            Self::Requests => "request",
        }
    }
}

impl Work {
    pub(crate) fn none(unit: WorkUnit) -> Self {
        let budget_exhausted = (unit == WorkUnit::Packets).then_some(0);
        Self { unit, budget_exhausted, ..Self::default() }
    }

    /// `count`, if that is all that the row's time was spent on.
    pub(crate) fn whole_count(self) -> Option<u64> {
        (!self.xdp).then_some(self.count)
    }

    /// A row's time or count for each packet or request, if there were any and all were counted.
    pub fn per_unit(self, total: u64) -> Option<f64> {
        self.whole_count().filter(|count| *count > 0).map(|count| total as f64 / count as f64)
    }

    /// `None` if the two have different units, or may have counted the same work.
    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        use Source::{Hardware, Loopback, Paths};
        let both = self.count.saturating_add(other.count);
        let (source, count) = match (self.source, other.source) {
            _ if self.unit != other.unit => return None,
            (source, _) if other.count == 0 => (source, both),
            (_, source) if self.count == 0 => (source, both),
            (source, Loopback) | (Loopback, source) => (source, both),
            (Hardware, Paths) => (Hardware, self.count),
            (Paths, Hardware) => (Hardware, other.count),
            (source, same) if source == same => (source, both),
            _ => return None,
        };
        let budget_exhausted = super::row::sum(self.budget_exhausted, other.budget_exhausted);
        Some(Self { unit: self.unit, count, budget_exhausted, xdp: self.xdp || other.xdp, source })
    }
}

/// Which part of its context a [`Row`](super::Row) is. With no field set, it is what is left.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// The callback's function.
    pub function: Option<String>,
    /// The module that holds `function`, or `inside`.
    pub module: Option<String>,
    /// The kind of callback.
    pub callback: Option<Callback>,
    /// The network device or disk.
    pub device: Option<Device>,
    /// The chosen function.
    pub inside: Option<String>,
    /// For whom it was done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

/// `ice_napi_poll [ice], eth0 queue 3`, or `(rest)`. It comes from outside: escape it for display.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return f.write_str("(rest)");
        }
        write_part(
            f,
            self.function.as_ref().or(self.inside.as_ref()),
            &self.module,
            &self.device,
            &self.owner,
        )
    }
}

fn write_part(
    f: &mut fmt::Formatter<'_>,
    function: Option<&String>,
    module: &Option<String>,
    device: &Option<Device>,
    owner: &Option<Owner>,
) -> fmt::Result {
    let module = module.as_ref().map(|module| format!(" [{module}]")).unwrap_or_default();
    // No part has both.
    let served =
        device.as_ref().map(ToString::to_string).or(owner.as_ref().map(ToString::to_string));
    match (function, served) {
        (Some(function), Some(served)) => write!(f, "{function}{module}, {served}"),
        (Some(function), None) => write!(f, "{function}{module}"),
        (None, Some(served)) => f.write_str(&served),
        (None, None) => f.write_str("?"),
    }
}

/// The callback, device or chosen function that took the most of one call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LongestPart {
    /// The callback or the chosen function.
    pub function: Option<String>,
    /// The module that holds it.
    pub module: Option<String>,
    /// The device.
    pub device: Option<Device>,
    /// For whom it was done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Its own time in the call, without the probe's cost.
    pub time_ns: u64,
}

/// As [`Part`], without the time.
impl fmt::Display for LongestPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_part(f, self.function.as_ref(), &self.module, &self.device, &self.owner)
    }
}
