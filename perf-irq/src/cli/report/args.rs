use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use perf_irq::profile::{Histogram, Key, Options, Row, SearchPaths};

use super::filter::FilterArgs;
use super::trace::TraceArgs;
use crate::exit;

/// Summarise a recording, ours or perf's, by function
///
/// Examples:
///   perf-irq report                                 the hottest functions in perf.data
///   perf-irq report --softirq=NET_RX --children     one context, with what each function calls
///   perf-irq report --format svg -o flame.svg       a flame graph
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

    /// What tells rows apart [default: context,dso,file,symbol]
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',', value_parser = key_parser())]
    sort: Vec<Key>,

    /// Also charge each sample to the callers on its stack; needs record -g
    #[arg(long, overrides_with = "no_children")]
    pub(super) children: bool,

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
}

/// Each sort key with its name, its aliases and its column's heading.
const KEYS: [(Key, &str, &[&str], &str); 8] = [
    (Key::Context, "context", &[], "Context"),
    (Key::Comm, "comm", &[], "Command"),
    (Key::Pid, "pid", &[], "PID"),
    (Key::Tid, "tid", &["thread"], "TID"),
    (Key::Cpu, "cpu", &[], "CPU"),
    (Key::Symbol, "symbol", &["sym", "function"], "Function"),
    (Key::Dso, "dso", &["module"], "Module"),
    (Key::File, "file", &["srcfile"], "File"),
];

pub fn heading(key: Key) -> &'static str {
    KEYS.iter().find(|known| known.0 == key).map_or("", |known| known.3)
}

fn key_parser() -> impl TypedValueParser<Value = Key> {
    let values = KEYS.map(|(_, name, aliases, _)| PossibleValue::new(name).aliases(aliases));
    PossibleValuesParser::new(values.clone()).try_map(move |text| {
        let position = values.iter().position(|value| value.matches(&text, false));
        position.map(|at| KEYS[at].0).ok_or("no such key")
    })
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
            Format::Text | Format::Json => (&[], &[Key::Context, Key::Dso, Key::File, Key::Symbol]),
            Format::Pprof => (&[Key::Context, Key::File], &[]),
            _ => (&[Key::Context], &[]),
        };
        let mut keys = fixed.to_vec();
        for key in if self.sort.is_empty() { default } else { &self.sort } {
            if !keys.contains(key) {
                keys.push(*key);
            }
        }
        keys
    }

    /// What the profile must keep for this output.
    pub(super) fn options(&self) -> Options {
        let mut search = SearchPaths::default();
        (search.vmlinux, search.kallsyms, search.symfs) =
            (self.vmlinux.clone(), self.kallsyms.clone(), self.symfs.clone());
        let keys = self.keys().into_iter().chain((!self.is_histogram()).then_some(Key::Comm));
        let options = Options::default().keep(keys).search_paths(search);
        match self.children || !self.is_histogram() {
            true if self.full_stacks => options.full_stacks(),
            true => options.callers(),
            false => options,
        }
    }

    /// The rows that `--percent-limit` leaves.
    pub(super) fn shown<'a>(&self, histogram: &'a Histogram) -> impl Iterator<Item = &'a Row> {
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
        let identity = |path: &Path| {
            path.metadata().ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
        };
        let symbols = [&self.vmlinux, &self.kallsyms, &self.symfs].into_iter().flatten();
        if let Some(missing) = symbols.clone().find(|path| !path.exists()) {
            return Err(exit::usage(format!("{} does not exist", missing.display())));
        }
        let mut inputs = symbols.chain(self.trace.inputs()).chain([&self.input]);
        match output.and_then(identity) {
            Some(output) if inputs.any(|input| identity(input) == Some(output)) => {
                Err(exit::usage("-o names an input of this report, which would be lost"))
            }
            _ => Ok(()),
        }
    }
}
