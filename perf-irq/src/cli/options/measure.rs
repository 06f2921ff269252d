//! What to measure and where.

use perf_core::{CpuSet, EventList};
use perf_irq::{Backend, Builder, Session};

use super::events::EventArgs;

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
#[command(next_help_heading = "Contexts (default: --irq=all --softirq=all --napi=all)")]
pub struct ContextArgs {
    /// Handlers and system vectors: 8, 24-31, 11:1, rtc0, 'nvme*', LOC or all
    #[arg(long, value_name = "SEL")]
    pub hardirq: Vec<String>,

    /// The threads of threaded handlers
    #[arg(long, value_name = "SEL")]
    pub irq_thread: Vec<String>,

    /// Both a handler and its thread
    #[arg(long, value_name = "SEL")]
    pub irq: Vec<String>,

    /// Softirqs, wherever they run: NET_RX, 3 or all
    #[arg(long, value_name = "VEC")]
    pub softirq: Vec<String>,

    /// The threads of threaded NAPI, by device: eth0, 'eth*', backlog or all
    #[arg(long, value_name = "DEV")]
    pub napi: Vec<String>,

    /// Work items, by function: vmstat_update, 'nvme_*' or all
    #[arg(long, value_name = "FUNC")]
    pub workqueue: Vec<String>,

    /// What is left when every interrupt context is taken away
    #[arg(long)]
    pub outside_irq: bool,

    /// No binding to a context, as in plain perf; loads no BPF
    #[arg(long, conflicts_with_all = ["hardirq", "irq_thread", "irq", "softirq", "napi", "workqueue", "outside_irq"])]
    pub unbound: bool,
}

impl ContextArgs {
    pub fn apply(&self, mut builder: Builder) -> Builder {
        builder = self.hardirq.iter().fold(builder, Builder::hardirq);
        builder = self.irq_thread.iter().fold(builder, Builder::irq_thread);
        builder = self.irq.iter().fold(builder, Builder::irq);
        builder = self.softirq.iter().fold(builder, Builder::softirq);
        builder = self.napi.iter().fold(builder, Builder::napi);
        builder = self.workqueue.iter().fold(builder, Builder::workqueue);
        match (self.unbound, self.outside_irq) {
            (true, _) => builder.unbound(),
            (_, true) => builder.outside_irq(),
            _ => builder,
        }
    }
}

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None, next_help_heading = "Where")]
pub struct TargetArgs {
    /// All CPUs, which is the default for interrupt contexts
    #[arg(short, long, overrides_with = "all_cpus")]
    pub all_cpus: bool,

    /// Only these CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST", value_parser = cpu_list)]
    pub cpu: Vec<CpuSet>,

    /// Only these processes, or the interrupts that hit them
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pub pid: Vec<u32>,

    /// Only these threads
    #[arg(short, long, value_name = "TID", value_delimiter = ',')]
    pub tid: Vec<u32>,

    /// Only these cgroups, or the interrupts that hit them
    #[arg(short = 'G', long, value_name = "CGROUP", value_delimiter = ',')]
    pub cgroup: Vec<String>,
}

impl TargetArgs {
    /// All that `-C` names, if it was given.
    pub fn cpus(&self) -> Option<CpuSet> {
        (!self.cpu.is_empty()).then(|| self.cpu.iter().flat_map(CpuSet::iter).collect())
    }

    /// All that `-p` and `-t` name.
    pub fn tasks(&self) -> Vec<u32> {
        [&self.pid[..], &self.tid].concat()
    }

    pub fn apply(&self, mut builder: Builder) -> Builder {
        builder = self.pid.iter().fold(builder, |builder, &pid| builder.pid(pid));
        builder = self.tid.iter().fold(builder, |builder, &tid| builder.tid(tid));
        builder = self.cgroup.iter().fold(builder, |builder, cgroup| builder.cgroup(cgroup));
        match self.cpus() {
            Some(cpus) => builder.cpus(cpus).keep_off_cpus(),
            None if self.all_cpus => builder.all_cpus(),
            None => builder,
        }
    }
}

pub fn cpu_list(text: &str) -> Result<CpuSet, String> {
    match text.parse::<CpuSet>().map_err(|error| error.to_string())? {
        cpus if cpus.is_empty() => Err("write a list such as 0-3,8".into()),
        cpus => Ok(cpus),
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq)]
enum BackendChoice {
    #[default]
    Auto,
    Ebpf,
    Native,
    Proc,
}

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
pub struct MeasureArgs {
    #[command(flatten)]
    pub contexts: ContextArgs,

    #[command(flatten)]
    pub targets: TargetArgs,

    #[command(flatten)]
    pub events: EventArgs,

    /// Leave the probe's own cost in the figures
    #[arg(long, help_heading = "Method")]
    pub raw: bool,

    /// How to measure; auto takes the kernel's native ABI where it serves, and proc gives calls alone, with no rights and no probe
    #[arg(long, value_name = "KIND", default_value = "auto", help_heading = "Method")]
    backend: BackendChoice,
}

impl MeasureArgs {
    /// Whether interrupt contexts are measured, and not the rest or everything.
    pub fn in_interrupts(&self) -> bool {
        !self.contexts.unbound && !self.contexts.outside_irq
    }

    /// Whether the back end that was asked for has calls and no times.
    pub fn counts_only(&self) -> bool {
        self.backend == BackendChoice::Proc
    }

    /// A session as the options describe it. `workload` is [`Run::pid`](super::Run::pid).
    pub fn builder(&self, workload: Option<u32>) -> anyhow::Result<Builder> {
        Ok(self.builder_with(self.events.list()?, workload))
    }

    /// A builder with `events` in place of those of `-e`.
    pub fn builder_with(&self, events: Option<EventList>, workload: Option<u32>) -> Builder {
        let builder = self.builder_without_events(workload);
        match events {
            Some(events) => builder.event_list(events),
            None if self.events.null => builder.no_events(),
            None => builder,
        }
    }

    /// A builder with no events, for a command that chooses the events itself.
    pub fn builder_without_events(&self, workload: Option<u32>) -> Builder {
        let builder = Session::builder().spelling(crate::flags::spell);
        let mut builder = self.targets.apply(self.contexts.apply(builder));
        if let Some(pid) = workload {
            builder = builder.workload(pid);
        }
        if self.raw {
            builder = builder.raw();
        }
        match self.backend {
            BackendChoice::Auto => builder,
            BackendChoice::Ebpf => builder.backend(Backend::Ebpf),
            BackendChoice::Native => builder.backend(Backend::Native),
            BackendChoice::Proc => builder.backend(Backend::Proc),
        }
    }
}
