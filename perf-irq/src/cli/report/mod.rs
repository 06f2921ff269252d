//! `perf-irq report`: reads a profile, filters it and prints it.

mod args;
mod call_graph;
mod render;
mod trace;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

pub use args::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use perf_irq::profile::{Key, Options, Profile};

use crate::output::Output;
use crate::{exit, flags};

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.check()?;
    let filter = args.filter.filter()?;
    let mut profile = match &args.trace.trace {
        Some(path) => args.trace.reader()?.read(path)?,
        None => read(&args, &args.options().keep(filter.keys()))?,
    };
    let filtered = profile.filter(&filter);
    let mut warnings = warnings(&profile);
    if filtered.is_ok() {
        warnings.extend(render::fit(&mut profile, &args));
    }
    warnings.iter().for_each(exit::warn);
    filtered?;
    if args.keys().contains(&Key::Layer) {
        profile.layers()?;
    }
    #[cfg(feature = "flamegraph")]
    if args.format() == args::Format::Svg && profile.is_empty() {
        return Err(exit::usage("there are no samples to draw"));
    }
    let mut out = Output::create(args.output.as_deref())?;
    render::write(&mut out, &profile, &warnings, &args)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Shows a bar on a terminal's stderr if reading takes long.
fn read(args: &Args, options: &Options) -> Result<Profile, perf_irq::Error> {
    let mut bar = None;
    Profile::read_with_progress(&args.input, options, |position, total| {
        let bar = bar.get_or_insert_with(|| progress_bar(total));
        if bar.elapsed() > Duration::from_millis(300) {
            bar.set_position(position);
        }
    })
}

fn progress_bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "reading {wide_bar} {percent}%, {eta} left"),
        None => (ProgressBar::no_length(), "reading {bytes}"),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    bar.with_finish(ProgressFinish::AndClear)
}

/// Without -v, only the first five binaries that lack symbols are named.
fn warnings(profile: &Profile) -> Vec<String> {
    let mut warnings: Vec<_> = profile.warnings().iter().map(flags::in_message).collect();
    let (shown, mut missing) =
        (if log::log_enabled!(log::Level::Info) { usize::MAX } else { 5 }, 0);
    warnings.retain(|warning| {
        let names_a_binary = warning.starts_with("no symbols");
        missing += usize::from(names_a_binary);
        !names_a_binary || missing <= shown
    });
    if missing > shown {
        warnings.push(format!("no symbols for {} more binaries; -v lists them", missing - shown));
    }
    warnings
}
