use std::path::PathBuf;

use perf_irq::sample::Options;

use crate::options::{ContextArgs, EventArgs, RunArgs, TargetArgs};

/// Sample inside interrupt contexts into a perf.data file
///
/// Examples:
///   perf-irq record --softirq=NET_RX -g sleep 10     where receiving packets spends its time
///   perf-irq record --hardirq='nvme*' -e cycles:p    inside handlers, until Ctrl-C
///   perf-irq record --outside-irq -g ./bench         a program, without what interrupted it
///   perf-irq report                                  read the result
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The file to write; an existing one is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub(super) output: PathBuf,

    /// Samples a second on each CPU, before those outside the contexts are dropped [default: 3989]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency, conflicts_with = "count")]
    freq: Option<Frequency>,

    /// Take a sample every N events; for a clock, every N nanoseconds
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,

    /// Vary the period by up to a quarter, so that sampling can't keep step with periodic work
    #[arg(long)]
    pub(super) jitter: bool,

    /// Record call stacks
    #[arg(short = 'g')]
    stacks: bool,

    /// The same as -g; only the kernel's own unwinding is offered
    #[arg(long, value_name = "HOW", value_parser = ["fp"])]
    call_graph: Option<String>,

    /// Also count the packets received, so that diff gives each change for one packet
    #[arg(long)]
    packets: bool,

    /// Record the data address of each sample
    #[arg(short, long)]
    pub(super) data: bool,

    /// Record the cgroup of each sample, for `report --sort cgroup`
    #[arg(long)]
    all_cgroups: bool,

    /// The size of each CPU's buffer, in pages or with a unit such as 4M
    #[arg(short, long, value_name = "PAGES", value_parser = pages)]
    pub(super) mmap_pages: Option<usize>,

    /// Stop when the file is this large, such as 100M
    #[arg(long, value_name = "SIZE", value_parser = file_size)]
    pub(super) max_size: Option<u64>,

    /// Keep only the latest --max-size (16M) in memory; write FILE at exit, and FILE.N on SIGUSR2
    #[arg(long)]
    pub(super) overwrite: bool,

    /// Leave out the closing summary
    #[arg(short, long)]
    pub(super) quiet: bool,

    #[command(flatten)]
    pub(super) contexts: ContextArgs,

    #[command(flatten)]
    pub(super) targets: TargetArgs,

    #[command(flatten)]
    pub(super) events: EventArgs,

    #[command(flatten)]
    pub(super) run: RunArgs,
}

impl Args {
    pub(super) fn options(&self) -> Options {
        let mut options = match (self.freq, self.count) {
            (Some(Frequency::Hertz(hertz)), _) => Options::default().frequency(hertz),
            (Some(Frequency::Highest), _) => Options::default().highest_frequency(),
            (None, Some(period)) => Options::default().period(period),
            (None, None) => Options::default(),
        };
        if let Some(pages) = self.mmap_pages {
            options = options.buffer_pages(pages);
        }
        if let Some(bytes) = self.max_size {
            options = options.max_size(bytes);
        }
        let switches: [(bool, fn(_) -> _); 6] = [
            (self.jitter, Options::jitter),
            (self.stacks(), Options::stacks),
            (self.packets, Options::packets),
            (self.data, Options::data_addresses),
            (self.all_cgroups, Options::all_cgroups),
            (self.overwrite, Options::overwrite),
        ];
        switches.into_iter().filter(|(on, _)| *on).fold(options, |options, (_, set)| set(options))
    }

    pub(super) fn stacks(&self) -> bool {
        self.stacks || self.call_graph.is_some()
    }
}

#[derive(Clone, Copy)]
enum Frequency {
    Hertz(u64),
    Highest,
}

fn frequency(text: &str) -> Result<Frequency, String> {
    match text.parse() {
        Ok(hertz @ 1..) => Ok(Frequency::Hertz(hertz)),
        _ if text == "max" => Ok(Frequency::Highest),
        _ => Err("write a whole number above 0, or max".into()),
    }
}

/// Bytes, with K, M or G for powers of 1024 as in perf.
fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.to_ascii_uppercase().as_str() {
        "" | "B" => 0,
        "K" | "KB" | "KIB" => 10,
        "M" | "MB" | "MIB" => 20,
        "G" | "GB" | "GIB" => 30,
        _ => return None,
    };
    let number: f64 = number.trim().parse().ok()?;
    (number > 0.0).then(|| (number * f64::from(1 << shift)) as u64)
}

fn file_size(text: &str) -> Result<u64, String> {
    match size(text).ok_or("write a size such as 500K, 100M or 2G")? {
        ..0x18000 => Err("the file's description alone can take 96K; allow at least that".into()),
        bytes => Ok(bytes),
    }
}

fn pages(text: &str) -> Result<usize, String> {
    let page = rustix::param::page_size() as u64;
    let pages = text.parse().ok().or_else(|| Some(size(text)?.div_ceil(page)));
    let pages = pages.filter(|pages| (1..=(4 << 30) / page).contains(pages));
    let pages = pages.ok_or("write a number of pages, or a size from 4K to 4G")?;
    Ok(pages.next_power_of_two() as usize)
}
