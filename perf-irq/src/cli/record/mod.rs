//! `perf-irq record`. The sampler yields samples with their contexts; a recording stores them.

mod args;
mod file;
pub mod live;
mod sampler;
mod signal;

use std::process::ExitCode;
use std::time::Duration;

pub use args::Args;
use file::Recording;
use sampler::{Request, Sampler};

use crate::exit;
use crate::options::{Run, Wake};
use crate::output::number;

/// How often the rings are emptied at the least, and so the most that a kill can lose.
const FLUSH_EVERY: Duration = Duration::from_millis(100);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.events.null {
        return Err(exit::usage("record needs an event to sample; leave out -n"));
    }
    if args.output.as_os_str() == "-" {
        return Err(exit::usage("a recording is updated in place and can't be piped; name a file"));
    }
    let events = args.events.list()?;
    let mut run = Run::hold(&args.run)?;
    signal::catch_dump_requests()?;
    let mut sampler = Sampler::open(&Request {
        contexts: &args.contexts,
        targets: &args.targets,
        workload: run.pid(),
        events,
        rate: args.rate(),
        jitter: args.jitter,
        stacks: args.stacks(),
        addresses: args.data,
        pages: args.mmap_pages,
        window: args.window(),
        track_tasks: true,
    })?;
    sampler.warnings.iter().for_each(exit::warn);
    let mut recording = Recording::create(&args, &sampler)?;
    run.follow(&[&args.targets.pid[..], &args.targets.tid].concat());
    sampler.enable()?;
    run.start(Some(FLUSH_EVERY))?;
    while !recording.is_full() && run.wait_with(&sampler.descriptors())? != Wake::Done {
        for cpu in sampler.follow_cpus().into_iter().filter(|_| !args.quiet) {
            exit::say("note", format_args!("CPU {cpu} came online, and is being sampled"));
        }
        recording.take_round(&mut sampler)?;
        sampler.vary_periods();
        if signal::take_dump_request() {
            recording.dump();
        }
    }
    sampler.disable();
    recording.take_round(&mut sampler)?;

    if recording.is_full() {
        exit::say("note", "the file has reached --max-size, so recording has stopped");
    }
    sampler.losses().iter().for_each(exit::warn);
    if recording.in_probes > 0 && !args.quiet {
        let samples = number::count(recording.in_probes);
        exit::say("record", format_args!("left out {samples} samples that hit the probes"));
    }
    if !args.contexts.unbound && !args.contexts.outside_irq && !args.stacks() && !args.quiet {
        exit::say(
            "record",
            "samples that hit the probes count as [bpf] and bpf_trace_run; -g leaves them out",
        );
    }
    let (samples, bytes) = recording.finish()?;
    if samples == 0 {
        exit::warn(sampler.why_empty());
    }
    if !args.quiet {
        let (samples, path) = (number::count(samples), args.output.display());
        let megabytes = bytes as f64 / f64::from(1 << 20);
        exit::say("record", format_args!("wrote {samples} samples to {path} ({megabytes:.2} MiB)"));
    }
    Ok(run.finish()?.into())
}
