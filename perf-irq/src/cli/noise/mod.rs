//! `perf-irq noise`.

mod page;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use perf_irq::CpuSet;
use perf_irq::internal::format::noise::{records, write_text};
use perf_irq::noise::Noise;

use crate::exit;
use crate::options::{BudgetArgs, Run, RunArgs, cpu_list, duration};
use crate::output::{OutputArgs, PageFormat as Format, Style, escape};

/// Measure what a busy task really loses, and to what; it keeps the chosen CPUs busy
///
/// Examples:
///   perf-irq noise -C 3 --duration 10s                     each interrupt's whole cost
///   perf-irq noise -C 2-3 --worst 5 --hist --duration 1m   with the longest gaps
///   perf-irq noise -C 3 --budget max=20us --duration 1m    as a test
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// The CPUs to keep busy and measure, such as 2-3; required
    #[arg(short = 'C', long, value_name = "LIST", value_parser = cpu_list)]
    cpu: Vec<CpuSet>,

    /// The shortest gap that counts
    #[arg(long, value_name = "TIME", default_value = "1us", value_parser = duration::with_unit)]
    threshold: Duration,

    /// Run the loops at this real-time priority; they have none otherwise
    #[arg(long, value_name = "1-99")]
    priority: Option<u32>,

    /// A row for each CPU
    #[arg(short = 'A', long, visible_alias = "no-aggr")]
    per_cpu: bool,

    /// List the N longest gaps, each with its parts
    #[arg(long, value_name = "N")]
    worst: Option<usize>,

    /// Draw the lengths of the gaps
    #[arg(long)]
    hist: bool,

    /// In text, give times of day, in UTC
    #[arg(long)]
    wall_clock: bool,

    #[command(flatten)]
    out: OutputArgs<Format>,

    #[command(flatten)]
    budget: BudgetArgs,

    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut run = Run::hold(&args.run)?;
    let default_worst = if args.out.format == Format::Html { 6 } else { 0 };
    let mut builder = Noise::builder()
        .spelling(crate::flags::spell)
        .keep_off_cpus()
        .threshold(args.threshold)
        .worst(args.worst.unwrap_or(default_worst));
    for cpus in &args.cpu {
        builder = builder.cpus(cpus.clone());
    }
    if let Some(priority) = args.priority {
        builder = builder.priority(priority);
    }
    let noise = Noise::start(if args.per_cpu { builder.per_cpu() } else { builder })?;
    let mut out = args.out.create()?;
    let cpus: CpuSet = args.cpu.iter().flat_map(CpuSet::iter).collect();
    exit::say("note", format_args!("keeping CPU {cpus} busy"));
    run.start(None)?;
    run.wait()?;
    let mut report = noise.finish()?;
    report.warnings.extend(run.cut_short(false));
    let status = run.finish()?;

    let style = Style { wall_clock: args.wall_clock, ..out.style() };
    let mut write = || -> anyhow::Result<()> {
        match args.out.format {
            Format::Text => write_text(&mut out, &report, args.hist, &style)?,
            Format::Json => escape::json_line(&mut out, &report)?,
            Format::Html => page::page(&report).write(&mut out)?,
            Format::Csv => records(&report).write_csv(&mut out)?,
        }
        Ok(out.flush()?)
    };
    exit::unless_closed_pipe(write())?;
    args.out.warn(args.out.format == Format::Text, &report.warnings);
    Ok(if args.budget.judge_gaps(&report)? { exit::OVER_BUDGET } else { status }.into())
}
