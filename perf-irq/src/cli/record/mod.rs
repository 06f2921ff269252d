//! `perf-irq record`.

mod args;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use args::Args;
use perf_irq::sample::Recorder;
use perf_irq::{Session, WarningKind};

use crate::exit;
use crate::options::{Run, Wake};
use crate::output::number;

/// The longest that a request for a dump waits.
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.events.null {
        return Err(exit::usage("record needs an event to sample; leave out -n"));
    }
    if args.output.as_os_str() == "-" {
        return Err(exit::usage("a recording is updated in place and can't be piped; name a file"));
    }
    let events = args.events.list()?;
    let mut run = Run::hold(&args.run)?;
    let wants_dump = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(libc::SIGUSR2, Arc::clone(&wants_dump))?;
    let mut builder =
        args.targets.apply(args.contexts.apply(Session::builder().spelling(crate::flags::spell)));
    if let Some(pid) = run.pid() {
        builder = builder.workload(pid);
    }
    if let Some(events) = events {
        builder = builder.event_list(events);
    }
    let mut recorder = Recorder::start(builder, &args.options(), &args.output)?;
    recorder.warnings().iter().for_each(exit::warn);
    run.follow(&args.targets.tasks());
    run.start(Some(LOOK_EVERY))?;
    while !recorder.is_full() && run.wait_with(&recorder.descriptors())? != Wake::Done {
        for cpu in recorder.poll()?.iter().filter(|_| !args.quiet) {
            exit::say("note", format_args!("CPU {cpu} came online, and is being sampled"));
        }
        if wants_dump.swap(false, Ordering::Relaxed) {
            dump(&mut recorder, &args);
        }
    }
    let file = recorder.finish()?;

    if file.is_full {
        exit::say("note", "the file has reached --max-size, so recording has stopped");
    }
    let (why_empty, losses): (Vec<_>, Vec<_>) =
        file.warnings.iter().partition(|warning| warning.kind == WarningKind::NothingMeasured);
    losses.iter().for_each(exit::warn);
    if file.samples_in_probes > 0 && !args.quiet {
        let samples = number::count(file.samples_in_probes);
        exit::say("record", format_args!("left out {samples} samples that hit the probes"));
    }
    if !args.contexts.unbound && !args.contexts.outside_irq && !args.stacks() && !args.quiet {
        exit::say(
            "record",
            "samples that hit the probes count as [bpf] and bpf_trace_run; -g leaves them out",
        );
    }
    why_empty.iter().for_each(exit::warn);
    if !args.quiet {
        let (samples, path) = (number::count(file.samples), args.output.display());
        let megabytes = file.bytes as f64 / f64::from(1 << 20);
        exit::say("record", format_args!("wrote {samples} samples to {path} ({megabytes:.2} MiB)"));
    }
    Ok(run.finish()?.into())
}

fn dump(recorder: &mut Recorder, args: &Args) {
    match recorder.dump() {
        Ok(file) => {
            let (samples, path) = (number::count(file.samples), file.path.display());
            exit::say("record", format_args!("wrote {samples} samples to {path}"));
        }
        Err(_) if !args.overwrite => exit::warn("SIGUSR2 asks for a dump, which needs --overwrite"),
        Err(error) => exit::warn(error),
    }
}
