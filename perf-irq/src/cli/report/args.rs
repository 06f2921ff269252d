use std::io::IsTerminal;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use perf_irq::profile::{FunctionRow, Histogram, Key, Options, Profile, SearchPaths, TimeRange};

use super::call_graph::CallGraph;
use super::trace::TraceArgs;
use crate::exit;
use crate::options::sort::SortArgs;
use crate::options::{FilterArgs, is_same_file};

/// Summarise a recording, ours or perf's, by function
///
/// Examples:
///   perf-irq report                                 the hottest functions in perf.data
///   perf-irq report --softirq=NET_RX --children     one context, with what each function calls
///   perf-irq report -g                              with who called each
///   perf-irq report --sort layer                    driver, netfilter, TCP and so on
///   perf-irq report --format html -o report.html    a page with a flame graph
///   perf-irq report --trace pc.csv --elf app.out    an embedded target's address trace
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The recording, or - for standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", conflicts_with = "trace")]
    pub(super) input: PathBuf,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,

    /// What to write [default: text, or csv for --trace]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,

    #[command(flatten)]
    sort: SortArgs,

    /// Under each row, show its callers (the default) or its callees; needs record -g
    #[arg(short = 'g', long, value_name = "callers|callees[,PERCENT]", value_parser = CallGraph::parse)]
    #[arg(num_args = 0..=1, default_missing_value = "callers", conflicts_with = "group")]
    pub(super) call_graph: Option<CallGraph>,

    /// Only the samples from START to END, in seconds as script prints them, or +1,+2.5 from the first
    #[arg(long, value_name = "START,END", conflicts_with = "trace")]
    time: Option<TimeRange>,

    /// Before the text, say where and when it was recorded
    #[arg(long)]
    pub(super) header: bool,

    /// Also charge each sample to the callers on its stack; needs record -g
    #[arg(long, overrides_with = "no_children")]
    children: bool,

    /// Show the events of a group side by side, or all events if there is no group
    #[arg(long)]
    pub(super) group: bool,

    /// Leave out rows with a smaller share
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    pub(super) percent_limit: f64,

    /// Leave out the heading of csv and text
    #[arg(long, aliases = ["no_header", "noheader"])]
    pub(super) no_header: bool,

    /// Keep the frames of the code that was interrupted, beneath the context's own
    #[arg(long)]
    pub(super) full_stacks: bool,

    #[arg(long, hide = true)]
    no_children: bool,

    #[arg(long, hide = true)]
    stdio: bool,

    #[command(flatten)]
    pub(super) filter: FilterArgs,

    /// The recorded kernel's image, for source files or for symbols that are missing
    #[arg(short = 'k', long, value_name = "FILE", help_heading = "Symbols")]
    pub(super) vmlinux: Option<PathBuf>,

    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = "Symbols")]
    pub(super) kallsyms: Option<PathBuf>,

    /// Look for binaries under this directory
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    pub(super) symfs: Option<PathBuf>,

    #[command(flatten)]
    pub(super) trace: TraceArgs,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
    Csv,
    /// One line for each stack, as flame graph tools read it
    Folded,
    /// A flame graph
    #[cfg(feature = "flamegraph")]
    Svg,
    /// For `go tool pprof` and its kin
    Pprof,
    /// One page with the table and a flame graph
    Html,
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|n| (0.0..=100.0).contains(n)).ok_or("write a number from 0 to 100".into())
}

impl Args {
    pub(super) fn format(&self) -> Format {
        self.format.unwrap_or(if self.trace.trace.is_some() { Format::Csv } else { Format::Text })
    }

    pub(super) fn is_histogram(&self) -> bool {
        matches!(self.format(), Format::Text | Format::Json | Format::Csv)
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        let (fixed, default): (&[Key], &[Key]) = match self.format() {
            Format::Csv => (&[Key::Symbol, Key::File], &[]),
            Format::Text | Format::Json | Format::Html => {
                (&[], &[Key::Context, Key::Dso, Key::File, Key::Symbol])
            }
            Format::Pprof => (&[Key::Context, Key::File], &[]),
            _ => (&[Key::Context], &[]),
        };
        self.sort.keys(fixed, default)
    }

    /// What stands beneath the functions of a stack.
    pub(super) fn roots(&self) -> Vec<Key> {
        self.sort.keys(&[Key::Context], &[])
    }

    /// Whether a row's share includes that of all that it calls.
    pub(super) fn children(&self) -> bool {
        self.children || self.call_graph.is_some_and(|it| it.shows_callees())
    }

    pub(super) fn histograms(&self, profile: &Profile) -> Vec<Histogram> {
        let fit = if self.children() { |it| it } else { Histogram::without_children };
        profile.histograms(&self.keys()).into_iter().map(fit).collect()
    }

    /// What the profile must keep for this output.
    pub(super) fn options(&self) -> Options {
        let mut search = SearchPaths::default();
        (search.vmlinux, search.kallsyms, search.symfs) =
            (self.vmlinux.clone(), self.kallsyms.clone(), self.symfs.clone());
        let keys = self.keys().into_iter().chain((!self.is_histogram()).then_some(Key::Comm));
        let keys = keys.chain((self.format() == Format::Html).then_some(Key::Layer));
        let options = Options::default().keep(keys).search_paths(search);
        let mut options = self.sort.with_fields(options);
        if let Some(range) = self.time {
            options = options.time(range);
        }
        let has_tree = self.call_graph.is_some_and(|it| it.direction.is_some());
        if !self.children && !has_tree && self.is_histogram() {
            options
        } else if self.full_stacks {
            options.full_stacks()
        } else {
            options.callers()
        }
    }

    /// The rows that `--percent-limit` leaves.
    pub(super) fn shown<'a>(
        &self,
        histogram: &'a Histogram,
    ) -> impl Iterator<Item = &'a FunctionRow> {
        let limit = self.percent_limit / 100.0;
        histogram
            .rows
            .iter()
            .take_while(move |row| row.inclusive.share_of(histogram.total) >= limit)
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        let output = self.output.as_deref().filter(|path| *path != Path::new("-"));
        if self.format() == Format::Pprof && output.is_none() && std::io::stdout().is_terminal() {
            return Err(exit::usage("pprof is binary; name a file with -o"));
        }
        if self.group && !matches!(self.format(), Format::Text | Format::Json) {
            return Err(exit::usage("--group needs --format text; choose one event with --event"));
        }
        if self.call_graph.is_some() && self.format() == Format::Csv {
            return Err(exit::usage(
                "-g makes trees, which CSV can't hold; use --format json or folded",
            ));
        }
        if self.trace.trace.is_some()
            && self.keys().iter().any(|it| matches!(it, Key::Field | Key::Layer))
        {
            return Err(exit::usage("an address trace can be sorted by symbol and file"));
        }
        let symbols = [&self.vmlinux, &self.kallsyms, &self.symfs].into_iter().flatten();
        if let Some(missing) = symbols.clone().find(|path| !path.exists()) {
            return Err(exit::usage(format!("{} does not exist", missing.display())));
        }
        let mut inputs = symbols.chain(self.trace.inputs()).chain([&self.input]);
        if output.is_some_and(|it| it.is_file() && inputs.any(|input| is_same_file(it, input))) {
            return Err(exit::usage("-o names an input of this report, which would be lost"));
        }
        Ok(())
    }
}
