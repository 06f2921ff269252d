use std::path::PathBuf;
use std::time::Duration;

use perf_irq::Split;
use perf_irq::runs::Aggregation;

use crate::options::{BudgetArgs, FormulaArgs, MeasureArgs, RunArgs, duration, split};
use crate::output::PageFormat;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct CountArgs {
    #[command(flatten)]
    pub measure: MeasureArgs,

    /// Add cache events, as perf does; twice or three times for more
    #[arg(short, long, action = clap::ArgAction::Count, conflicts_with = "null", help_heading = "Events")]
    pub detailed: u8,

    #[command(flatten)]
    pub formulas: FormulaArgs,

    #[command(flatten)]
    pub questions: QuestionArgs,

    #[command(flatten)]
    pub budget: BudgetArgs,

    #[command(flatten)]
    pub schedule: ScheduleArgs,

    #[command(flatten)]
    pub run: RunArgs,

    #[command(flatten)]
    pub view: ViewArgs,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Questions")]
pub struct QuestionArgs {
    /// Split each row further
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = split::parser(Split::all()))]
    pub by: Vec<Split>,

    /// A row for each of these kernel functions within each context: names, globs or '[module]'
    #[arg(long, value_name = "FUNC")]
    pub inside: Vec<String>,

    /// How long softirqs waited after being raised, and threads after being woken
    #[arg(long)]
    pub latency: bool,

    /// Draw the distribution of time per call, or of EVENT per call
    #[arg(long, value_name = "EVENT", num_args = 0..=1, require_equals = true)]
    pub hist: Option<Option<String>>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "How long")]
pub struct ScheduleArgs {
    /// Report every so many milliseconds, or with a unit such as 2s
    #[arg(short = 'I', long, visible_alias = "interval", value_name = "TIME")]
    #[arg(value_parser = duration::interval, conflicts_with = "repeat")]
    pub interval_print: Option<Duration>,

    /// Stop after N intervals
    #[arg(long, value_name = "N", requires = "interval_print")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    pub interval_count: Option<u64>,

    /// After the intervals, report the whole run
    #[arg(long, requires = "interval_print")]
    pub summary: bool,

    /// Run N times, and report the mean with its spread
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub repeat: Option<u32>,

    /// Start counting so many milliseconds after the workload starts
    #[arg(short = 'D', long, value_name = "TIME", value_parser = duration::milliseconds)]
    pub delay: Option<Duration>,

    /// As in perf: stop after so many milliseconds, unless the workload has ended
    #[arg(long, hide = true, value_parser = duration::interval, conflicts_with = "duration")]
    pub timeout: Option<Duration>,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Output")]
pub struct ViewArgs {
    /// Text goes to stderr, as perf's does; the others go to stdout
    #[arg(long, default_value = "text")]
    pub format: PageFormat,

    /// perf's machine-readable lines, with this separator
    #[arg(short = 'x', long, value_name = "SEP", conflicts_with = "format")]
    #[arg(value_parser = separator, allow_hyphen_values = true)]
    pub field_separator: Option<String>,

    /// perf's JSON lines
    #[arg(short, long, conflicts_with_all = ["format", "field_separator"])]
    pub json_output: bool,

    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Add to the file of -o
    #[arg(long, requires = "output")]
    pub append: bool,

    /// A row for each CPU, as --by cpu
    #[arg(short = 'A', long, alias = "no-merge", conflicts_with_all = ["per_core", "per_socket"])]
    no_aggr: bool,

    /// A row for each core
    #[arg(long, conflicts_with = "per_socket")]
    per_core: bool,

    /// A row for each socket
    #[arg(long)]
    per_socket: bool,

    /// In the table, list every row of a long group and not only the busiest
    #[arg(long)]
    pub no_fold: bool,

    /// In the table's heading, say when it began, in UTC
    #[arg(long)]
    pub wall_clock: bool,

    /// No thousands separators in perf-style counts
    #[arg(long, hide = true)]
    pub no_big_num: bool,

    /// perf's switch for thousands separators, which are the default
    #[arg(short = 'B', long, hide = true)]
    big_num: bool,
}

impl CountArgs {
    /// Whether the whole run is reported, and not only its intervals.
    pub fn has_summary(&self) -> bool {
        let ScheduleArgs { interval_print, summary, .. } = self.schedule;
        interval_print.is_none() || summary || self.view.format == PageFormat::Html
    }
}

impl ViewArgs {
    pub fn aggregation(&self) -> Option<Aggregation> {
        let choices = [
            (self.no_aggr, Aggregation::Cpu),
            (self.per_core, Aggregation::Core),
            (self.per_socket, Aggregation::Socket),
        ];
        choices.into_iter().find_map(|(chosen, aggregation)| chosen.then_some(aggregation))
    }
}

fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("give a separator, as in -x,"),
        r"\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}
