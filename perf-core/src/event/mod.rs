//! perf's event language.
//!
//! `syntax` cuts the text into pieces, and `resolve` looks each up: among the built-in `names`, in
//! a `pmu`'s sysfs directory, among the `tracepoint`s, or in a vendor's tables.

pub(crate) mod catalogue;
mod list;
mod mistake;
pub(crate) mod modifiers;
pub(crate) mod names;
mod parser;
mod pmu;
mod resolve;
mod syntax;
mod terms;
#[cfg(test)]
pub(crate) mod tests;
mod tracepoint;
mod vendor;

use std::path::PathBuf;

pub use list::{EventList, Group};
use modifiers::Modifiers;
pub use parser::EventParser;
pub use vendor::Metric;

use crate::{Attr, CpuSet};

/// How an event behaves, which decides what can be done with its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventClass {
    /// A counter of the CPU's own PMU. It can be multiplexed, and code that reads it adds to it.
    Hardware,
    /// It grows with time and is never multiplexed: `cpu-clock`, `task-clock`, `msr/tsc/`.
    Clock,
    /// The kernel adds one each time something happens: software events, tracepoints, breakpoints.
    Occurrence,
    /// It counts for a whole package or device, whichever CPU is asked: uncore and power events.
    PackageWide,
    /// The tool measures it without the kernel's help; see [`Event::tool`].
    Tool,
}

/// A figure that perf offers as an event although no counter is opened for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tool {
    /// `duration_time`: the wall time, in nanoseconds.
    Duration,
    /// `user_time`: CPU time in user mode, in nanoseconds.
    User,
    /// `system_time`: CPU time in the kernel, in nanoseconds.
    System,
    /// `num_cpus_online` or another fact about the machine; see [`Event::constant`].
    Constant,
}

/// An event on one PMU.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pmu: String,
    attr: Attr,
    cpus: Option<CpuSet>,
}

impl Instance {
    /// The PMU's name, such as `cpu_atom`, `uncore_imc_1` or `software`.
    pub fn pmu(&self) -> &str {
        &self.pmu
    }

    /// What the event string asks for. Opening adds what counting or sampling needs.
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// The CPUs to open it on, unless any will do: those of one kind of core, or one per package.
    pub fn cpus(&self) -> Option<&CpuSet> {
        self.cpus.as_ref()
    }

    /// Whether it is to be opened on `cpu`.
    pub fn serves(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }
}

/// One thing to count, with one name and one total.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    name: String,
    class: EventClass,
    instances: Vec<Instance>,
    scale: Option<f64>,
    unit: Option<String>,
    modifiers: Modifiers,
    /// Whether the name comes from `name=`.
    renamed: bool,
    /// The name with its group's modifiers, for when it would be ambiguous without them.
    full_name: Option<String>,
    gauge: bool,
    per_package: bool,
    topdown: bool,
    tool: Option<Tool>,
    constant: Option<u64>,
    /// `system:name`, and its directory in tracefs.
    tracepoint: Option<(String, PathBuf)>,
    filter: Option<String>,
    /// Terms that set no field of the attr, such as `call-graph=fp`.
    settings: Vec<(String, String)>,
}

impl Event {
    fn new(class: EventClass, instances: Vec<Instance>) -> Self {
        Self {
            name: String::new(),
            class,
            instances,
            scale: None,
            unit: None,
            modifiers: Modifiers::default(),
            renamed: false,
            full_name: None,
            gauge: false,
            per_package: false,
            topdown: false,
            tool: None,
            constant: None,
            tracepoint: None,
            filter: None,
            settings: Vec::new(),
        }
    }

    /// The event as typed, or its `name=`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How it behaves.
    pub fn class(&self) -> EventClass {
        self.class
    }

    /// What a count is multiplied by to give [`unit`](Self::unit).
    pub fn scale(&self) -> Option<f64> {
        self.scale
    }

    /// The unit of a scaled count, such as `Joules` or `msec`.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_deref()
    }

    /// The event on each PMU that has it. Most have one. `cycles` on a hybrid CPU has one for each
    /// kind of core, and `uncore_imc/…/` one for each controller; their counts add up.
    pub fn instances(&self) -> &[Instance] {
        &self.instances
    }

    /// The attr for the PMU that serves `cpu`, or `None` where that CPU lacks the event.
    pub fn attr_on(&self, cpu: u32) -> Option<&Attr> {
        self.instances.iter().find(|instance| instance.serves(cpu)).map(Instance::attr)
    }

    /// Whether `:D` asks that it never be multiplexed.
    pub fn is_pinned(&self) -> bool {
        self.modifiers.has('D')
    }

    /// Whether `:S` asks that samples carry counter values.
    pub fn samples_read(&self) -> bool {
        self.modifiers.has('S')
    }

    /// Whether `:P` asks for the highest precision that the CPU offers.
    pub fn wants_highest_precision(&self) -> bool {
        self.modifiers.has('P')
    }

    /// Whether it reads as a level, such as a temperature, so that differences mean nothing.
    pub fn is_gauge(&self) -> bool {
        self.gauge
    }

    /// Whether all CPUs of a package read the same counter, so that only one may be added up.
    pub fn is_per_package(&self) -> bool {
        self.per_package
    }

    /// Whether it is one of Intel's top-down metrics, a coarse fraction of `slots`.
    pub fn is_topdown_metric(&self) -> bool {
        self.topdown
    }

    /// Which figure it is, if its class is [`EventClass::Tool`].
    pub fn tool(&self) -> Option<Tool> {
        self.tool
    }

    /// The value of a [`Tool::Constant`], if this machine tells it.
    pub fn constant(&self) -> Option<u64> {
        self.constant
    }

    /// `system:name`, if it is a tracepoint.
    pub fn tracepoint(&self) -> Option<&str> {
        self.tracepoint.as_ref().map(|(name, _)| name.as_str())
    }

    /// The tracepoint's filter.
    pub fn filter(&self) -> Option<&str> {
        self.filter.as_deref()
    }

    /// The value of a term that sets no field of the attr, such as `call-graph` or `max-stack`.
    pub fn setting(&self, term: &str) -> Option<&str> {
        self.settings.iter().rfind(|(name, _)| name == term).map(|(_, value)| value.as_str())
    }

    /// The same event in user mode only, with `:u` added to its name. This is what perf falls back
    /// to without the rights to count in the kernel. `None` if the event names its own modes.
    pub fn user_only(&self) -> Option<Self> {
        if self.tool.is_some() || "ukh".chars().any(|mode| self.modifiers.has(mode)) {
            return None;
        }
        let mut event = self.clone();
        event.name = self.name_with("u");
        event.set_modifiers(self.modifiers.with('u'));
        Some(event)
    }

    /// `:R` asks for an instruction's mean latency, which no counter holds.
    pub(crate) fn wants_retire_latency(&self) -> bool {
        self.modifiers.has('R')
    }

    pub(crate) fn names_guest_or_host(&self) -> bool {
        self.modifiers.has('G') || self.modifiers.has('H')
    }

    pub(crate) fn tracepoint_fields(&self) -> Vec<String> {
        self.tracepoint.as_ref().map(|(_, dir)| tracepoint::fields(dir)).unwrap_or_default()
    }

    fn set_modifiers(&mut self, modifiers: Modifiers) {
        self.modifiers = modifiers;
        for instance in &mut self.instances {
            modifiers.apply(&mut instance.attr);
        }
    }

    /// The name with more modifiers, written so that it would parse.
    fn name_with(&self, letters: &str) -> String {
        let tail = self.name.rsplit([':', '/']).next().unwrap_or_default();
        let ends_in_modifiers = tail.len() < self.name.len()
            && !self.renamed
            && (tail.is_empty() || Modifiers::parse(tail).is_ok());
        format!("{}{}{letters}", self.name, if ends_in_modifiers { "" } else { ":" })
    }
}
