//! What a CPU-bound task really loses, and to what.
//!
//! A thread on each chosen CPU reads the clock in a loop, and **keeps that CPU busy**. Each gap
//! between two readings is divided among the interrupts and tasks that ran in it.
//!
//! ```no_run
//! use perf_irq::noise::Noise;
//!
//! let noise = Noise::start(Noise::builder().cpus("3"))?;
//! std::thread::sleep(std::time::Duration::from_secs(5));
//! for row in noise.finish()?.rows {
//!     println!("{}: {} ns in {} hits", row.source, row.lost_ns, row.hits);
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```

mod budget;
mod builder;
mod report;
mod rest;
mod spinner;
mod totals;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub use builder::NoiseBuilder;
pub use report::{CpuGaps, Gap, NoiseReport, SourceRow};
use spinner::{Absence, Spinner};
use totals::Totals;

use super::runner::{Collector, Runner};
use super::threads::{self, Threads};
use super::timeline::Timeline;
use crate::backend::clock::now_ns;
use crate::backend::ebpf::Meter;
use crate::model::grouped;
use crate::namespace::Interrupts;
use crate::{CpuSet, Error, Setting, Source, Spelling, Warning, WarningKind, message};

/// A loop that has not read the clock for this long is in a gap, and not just resting.
const SILENT_NS: u64 = 20_000_000;

/// The loops, while they run. Dropping it ends them, and takes everything out of the kernel.
pub struct Noise {
    runner: Runner<State>,
    started: Instant,
    nmis_before: Option<u64>,
    threshold_ns: u64,
    per_cpu: bool,
    spelling: Option<Spelling>,
}

struct State {
    spinners: Vec<Arc<Spinner>>,
    totals: Totals,
    priority: u32,
    /// For each loop, the time of the gaps in its rests, which its own count of time lacks.
    stalled_ns: Vec<u64>,
}

impl Noise {
    /// Starts describing a measurement, for [`start`](Self::start).
    pub fn builder() -> NoiseBuilder {
        NoiseBuilder::default()
    }

    /// Starts a loop on each of the builder's [`cpus`](NoiseBuilder::cpus), which must be given.
    pub fn start(builder: NoiseBuilder) -> Result<Self, Error> {
        let (options, builder) = (&builder, builder.session.clone());
        let spelling = builder.spelling;
        let (request, kept_off) = super::prepare(builder)?;
        let cpus = check(request.cpus.as_ref(), options)?.clone();
        let threshold = options.threshold.unwrap_or(Duration::from_micros(1));
        let threshold_ns = threshold.as_nanos().try_into().unwrap_or(u64::MAX);
        let (mut threads, mut spinners) = (Threads::new(), Vec::new());
        for cpu in cpus.iter() {
            let (spinner, rests) = (Spinner::new(cpu, threshold_ns), options.priority.is_some());
            spinners.push(Arc::clone(&spinner));
            threads.add("perf-irq-noise", Some(cpu), options.priority, move |it| {
                spinner.spin(rests, it)
            })?;
        }
        let state = State {
            stalled_ns: vec![0; spinners.len()],
            priority: options.priority.unwrap_or(0),
            spinners,
            totals: Totals::new(options.per_cpu, options.worst),
        };
        let runner = Runner::start(request, kept_off, threads, |_| Ok(state))?;
        let (nmis_before, started) = (nmis(&cpus.iter().collect::<Vec<_>>()), Instant::now());
        runner.lock().1.spinners.iter().for_each(|it| it.seen_ns.store(now_ns(), Relaxed));
        runner.threads.go();
        Ok(Self { runner, started, nmis_before, threshold_ns, per_cpu: options.per_cpu, spelling })
    }

    /// The results so far.
    pub fn report(&self) -> Result<NoiseReport, Error> {
        // Dividing the last gaps takes time, in which the loops may have ended.
        let elapsed_ns = self.started.elapsed().as_nanos() as u64;
        let (meter, state) = &mut *self.runner.lock();
        let is_silent =
            |it: &&Arc<Spinner>| now_ns().saturating_sub(it.seen_ns.load(Relaxed)) > SILENT_NS;
        let silent: CpuSet = state.spinners.iter().filter(is_silent).map(|it| it.cpu).collect();
        state.collect(meter);
        state.totals.settle();
        let snapshot = self.runner.snapshot(meter)?;
        let (rows, histogram) = (state.totals.rows(), state.totals.histogram());
        let (spinners, cpus) = (&state.spinners, meter.cpus());
        let threshold_ns =
            spinners.iter().map(|it| it.threshold_ns.load(Relaxed)).max().unwrap_or(0);
        let moved: CpuSet =
            spinners.iter().filter(|it| it.was_moved.load(Relaxed)).map(|it| it.cpu).collect();
        let incomplete = Source::unexplained(Source::INCOMPLETE);
        let incomplete: u64 =
            rows.iter().filter(|row| row.source == incomplete).map(|row| row.hits).sum();

        let mut own = Vec::new();
        if incomplete > 0 {
            let gaps = grouped(incomplete);
            let message =
                format!("{gaps} gaps are not explained, as records of their time were lost");
            own.push(Warning::new(WarningKind::Incomplete, message));
        }
        if threshold_ns > self.threshold_ns {
            let message = format!(
                "gaps below {} ns are not seen, as the clock is slow to read",
                grouped(threshold_ns)
            );
            own.push(Warning::new(WarningKind::ThresholdRaised, message));
        }
        if !moved.is_empty() {
            let message =
                format!("CPU {moved} went offline or left our cpuset, and its loop stopped there");
            own.push(Warning::new(WarningKind::CpuNotMeasured, message).about(&moved));
        }
        if !silent.is_empty() {
            let message =
                format!("the loop on CPU {silent} is in a gap, which no figure holds yet");
            own.push(Warning::new(WarningKind::ThreadStillRunning, message).about(&silent));
        }
        let unknown_gaps = state.totals.unknown_gaps();
        if unknown_gaps > 0 {
            let message = message!(
                "{} gaps came too fast for their lengths to be kept; raise {}",
                grouped(unknown_gaps),
                Setting::Threshold
            );
            own.push(Warning::new(WarningKind::Dropped, message).about("gaps"));
        }
        let of_loop = |(spinner, stalled_ns): (&Arc<Spinner>, &u64)| {
            state.totals.of_cpu(spinner.cpu, spinner.measured_ns.load(Relaxed) + stalled_ns)
        };
        let loops: Vec<_> = spinners.iter().zip(&state.stalled_ns).map(of_loop).collect();
        // The loops need no probe, only the clock.
        let mut of_probes = super::warnings(&snapshot, Vec::new(), self.spelling);
        of_probes.retain(|warning| warning.kind != WarningKind::PoorClock);
        Ok(NoiseReport {
            schema: crate::model::SCHEMA,
            started_at: snapshot.started_at,
            origin: crate::Provenance::here(),
            elapsed_ns,
            measured_ns: loops.iter().map(|it| it.measured_ns).sum(),
            threshold_ns,
            gaps: histogram.count() + unknown_gaps,
            lost_ns: rows.iter().map(|row| row.lost_ns).sum(),
            max_ns: histogram.quantile(1.0),
            p99_ns: histogram.quantile(0.99),
            probe_ns: rows.iter().filter_map(|row| row.probe_ns).sum(),
            steal_ns: snapshot.steal_ns,
            nmis: nmis(&cpus).zip(self.nmis_before).map(|(now, before)| now.saturating_sub(before)),
            worst: state.totals.worst.clone().slowest_first(),
            warnings: super::warnings(&snapshot, own, self.spelling),
            of_probes,
            per_cpu: if self.per_cpu { loops } else { Vec::new() },
            cpus,
            rows,
            histogram,
        })
    }

    /// Ends the loops, and gives the results.
    pub fn finish(mut self) -> Result<NoiseReport, Error> {
        self.runner.threads.stop();
        self.report()
    }
}

impl std::fmt::Debug for Noise {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Noise").finish_non_exhaustive()
    }
}

impl Collector for State {
    fn collect(&mut self, meter: &mut Meter) {
        let gaps: Vec<_> = self.spinners.iter().map(|spinner| spinner.take_absences()).collect();
        meter.maintain();
        for ((spinner, gaps), stalled_ns) in
            self.spinners.iter().zip(gaps).zip(&mut self.stalled_ns)
        {
            let [unknown, unknown_ns] = spinner.overflow.each_ref().map(|it| it.swap(0, Relaxed));
            self.totals.add_unknown(spinner.cpu, unknown, unknown_ns);
            let Some((first, last)) = gaps.first().zip(gaps.last()) else { continue };
            let timeline =
                Timeline::new(meter.activity(spinner.cpu, &(first.span.start..last.span.end)));
            let turn_ns = spinner.turn_ns.load(Relaxed);
            let threshold_ns = spinner.threshold_ns.load(Relaxed);
            for Absence { span, is_rest } in gaps {
                if !is_rest {
                    self.totals.add(spinner.cpu, &timeline, span, turn_ns);
                    continue;
                }
                for stall in rest::stalls(&timeline, &span, self.priority, threshold_ns) {
                    *stalled_ns += stall.end - stall.start;
                    self.totals.add_until(span.end, spinner.cpu, &timeline, stall, 0);
                }
            }
        }
    }
}

fn check<'a>(cpus: Option<&'a CpuSet>, options: &NoiseBuilder) -> Result<&'a CpuSet, Error> {
    super::check_worst(options.worst)?;
    threads::check_priority(options.priority)?;
    let cpus = cpus.ok_or_else(|| {
        Error::usage(message!(
            "noise keeps each CPU that it measures busy, so name them with {}",
            Setting::Cpus
        ))
    })?;
    let others = CpuSet::online(&perf_core::Root::host())?.difference(cpus);
    if options.priority.is_some() && others.is_empty() {
        return Err(Error::usage(message!(
            "real-time loops on every CPU would stall the machine: leave a CPU or {} out",
            Setting::Priority
        )));
    }
    Ok(cpus)
}

fn nmis(cpus: &[u32]) -> Option<u64> {
    let interrupts = Interrupts::read("/".as_ref()).ok()?;
    let row = interrupts.rows.iter().find(|row| row.label == "NMI")?;
    let counts = interrupts.cpus.iter().zip(&row.counts);
    Some(counts.filter(|(cpu, _)| cpus.contains(cpu)).map(|(_, count)| count).sum())
}
