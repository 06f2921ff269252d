use perf_core::CpuSet;
use perf_irq::Selector;
use perf_irq::profile::Filter;

use crate::exit;

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(about = None, long_about = None)]
#[command(next_help_heading = "Keep only (comma lists; names may be globs)")]
pub struct FilterArgs {
    /// These events
    #[arg(short, long, value_name = "EVENT")]
    event: Vec<String>,

    /// Handlers and system vectors: 8, 24-31, 11:1, rtc0, 'nvme*', LOC or all
    #[arg(long, value_name = "SEL")]
    hardirq: Vec<String>,

    /// The threads of threaded handlers
    #[arg(long, value_name = "SEL")]
    irq_thread: Vec<String>,

    /// Both a handler and its thread
    #[arg(long, value_name = "SEL")]
    irq: Vec<String>,

    /// Softirqs: NET_RX, 3 or all
    #[arg(long, value_name = "VEC")]
    softirq: Vec<String>,

    /// The threads of threaded NAPI, by device
    #[arg(long, value_name = "DEV")]
    napi: Vec<String>,

    /// Work items, by function
    #[arg(long, value_name = "FUNC")]
    workqueue: Vec<String>,

    /// Contexts by kind, by name or as shown: softirq, NET_RX, 'hardirq:24:*'
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,

    /// Threads with these names
    #[arg(short, long, value_name = "NAME", alias = "comms")]
    comm: Vec<String>,

    /// These processes
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,

    /// These threads
    #[arg(short, long, value_name = "TID", value_delimiter = ',', alias = "thread")]
    tid: Vec<u32>,

    /// These CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Vec<CpuSet>,

    /// Samples in these binaries or kernel modules: libc.so.6, e1000, kernel
    #[arg(short, long, value_name = "NAME", aliases = ["dsos", "module"])]
    dso: Vec<String>,

    /// Samples in these functions
    #[arg(short = 'S', long, value_name = "NAME", alias = "symbols")]
    symbol: Vec<String>,

    /// Samples in the functions of these source files
    #[arg(long, value_name = "NAME", alias = "srcfile")]
    file: Vec<String>,

    /// Samples in these layers, such as driver, netfilter or tcp; needs record -g
    #[arg(long, value_name = "NAME")]
    layer: Vec<String>,
}

impl FilterArgs {
    pub fn filter(&self) -> anyhow::Result<Filter> {
        if self.cpu.iter().any(CpuSet::is_empty) {
            return Err(exit::usage("-C needs a list such as 0-3,8"));
        }
        let contexts = self.hardirq.iter().fold(Selector::new(), Selector::hardirq);
        let contexts = self.irq_thread.iter().fold(contexts, Selector::irq_thread);
        let contexts = self.irq.iter().fold(contexts, Selector::irq);
        let contexts = self.softirq.iter().fold(contexts, Selector::softirq);
        let contexts = self.napi.iter().fold(contexts, Selector::napi);
        let contexts = self.workqueue.iter().fold(contexts, Selector::workqueue);
        let contexts = self.context.iter().fold(contexts, Selector::context);
        let mut filter = Filter::default().contexts(contexts);
        filter = self.event.iter().fold(filter, Filter::event);
        filter = self.comm.iter().fold(filter, Filter::comm);
        filter = self.dso.iter().fold(filter, Filter::dso);
        filter = self.symbol.iter().fold(filter, Filter::symbol);
        filter = self.file.iter().fold(filter, Filter::file);
        filter = self.layer.iter().fold(filter, Filter::layer);
        filter = self.pid.iter().copied().fold(filter, Filter::pid);
        filter = self.tid.iter().copied().fold(filter, Filter::tid);
        Ok(self.cpu.iter().cloned().fold(filter, Filter::cpus))
    }
}
