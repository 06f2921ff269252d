//! What to measure and where.

use perf_core::CpuSet;

use super::EventArgs;

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
#[command(next_help_heading = "Contexts (default: --irq=all --softirq=all)")]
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

    /// What is left when every interrupt context is taken away
    #[arg(long)]
    pub outside_irq: bool,

    /// No binding to a context, as in plain perf; loads no BPF
    #[arg(long, conflicts_with_all = ["hardirq", "irq_thread", "irq", "softirq", "outside_irq"])]
    pub unbound: bool,
}

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None, next_help_heading = "Where")]
pub struct TargetArgs {
    /// All CPUs, which is the default for interrupt contexts
    #[arg(short, long)]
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

    /// Only this cgroup, or the interrupts that hit it
    #[arg(short = 'G', long, value_name = "CGROUP")]
    pub cgroup: Option<String>,
}

impl TargetArgs {
    /// All that `-C` names, if it was given.
    pub fn cpus(&self) -> Option<CpuSet> {
        (!self.cpu.is_empty()).then(|| self.cpu.iter().flat_map(CpuSet::iter).collect())
    }
}

fn cpu_list(text: &str) -> Result<CpuSet, String> {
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

    /// How to bind counters to interrupts; auto takes the kernel's native ABI where it serves
    #[arg(long, value_name = "KIND", default_value = "auto", help_heading = "Method")]
    backend: BackendChoice,
}
