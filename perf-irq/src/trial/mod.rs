//! Proves whether a change helps, and puts it back.
//!
//! A trial runs a workload with and without the change, in rounds, and compares the scores within
//! each round. It needs root.
//!
//! ```no_run
//! use perf_irq::trial::{Trial, Verdict};
//!
//! let builder = Trial::builder().set("net/eth0/rps=2-3").workload(["./benchmark"]);
//! let report = Trial::start(builder.score("p99: ([0-9.]+)"))?.run()?;
//! if report.verdict == Verdict::Better {
//!     println!("{}", report.keep.join("\n"));
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```
//!
//! The machine is put back when the trial ends, fails or is dropped. If the process dies, a forked
//! guardian does it, and [`undo`] is the last resort.

mod builder;
mod change;
mod figure;
mod moved;
mod probes;
mod report;
mod statistics;
pub(crate) mod workload;

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use builder::Scoring;
pub use builder::TrialBuilder;
use change::{Changes, Lock};
pub use change::{Plan, Restoration, undo};
pub use figure::Figure;
pub use moved::Moved;
use probes::Probes;
use report::Side;
pub use report::{Candidate, TrialReport};
pub use statistics::{Score, Verdict};
use workload::{Held, TICK};

use crate::{Error, Snapshot};

/// How long a link that a change has reset may take to come back.
const LINK_WAIT: Duration = Duration::from_secs(30);

/// A trial that is ready, and has changed nothing yet. No other can start while it exists.
pub struct Trial {
    options: TrialBuilder,
    scoring: Scoring,
    plan: Plan,
    changes: Changes,
    probes: Probes,
}

/// How far a trial has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The round that is running, from 1; 0 during the warm-up.
    pub round: usize,
    /// The rounds that are scored.
    pub rounds: usize,
    /// The runs that have ended, those of the warm-up among them.
    pub runs_done: usize,
    /// All runs.
    pub runs: usize,
    /// An estimate, once there is one.
    pub time_left: Option<Duration>,
}

impl Trial {
    /// Starts describing a trial, for [`start`](Self::start).
    pub fn builder() -> TrialBuilder {
        TrialBuilder::default()
    }

    /// Checks every setting, writes the old values to the journal and attaches the probes.
    pub fn start(options: TrialBuilder) -> Result<Self, Error> {
        // A mistake is worth more to the caller than a lack of rights.
        let lock = Lock::take_clean();
        let plan = options.plan()?;
        let scoring = options.scoring(&plan)?;
        let changes = Changes::begin(lock?, &plan)?;
        let probes = Probes::start(&options, &scoring, &plan)?;
        Ok(Self { options, scoring, plan, changes, probes })
    }

    /// What it will change.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Runs all rounds, and puts the machine back, whether they succeed or not.
    pub fn run(self) -> Result<TrialReport, Error> {
        self.run_while(|_| true)
    }

    /// As [`run`](Self::run), calling `goes_on` about ten times a second. If that returns false,
    /// the trial ends with an error: a trial that is cut short when it looks good proves nothing.
    pub fn run_while(
        mut self,
        mut goes_on: impl FnMut(Progress) -> bool,
    ) -> Result<TrialReport, Error> {
        let sides = self.run_rounds(&mut goes_on);
        let restoration = self.changes.finish();
        let Self { options, scoring, plan, changes, probes } = self;
        drop((changes, probes));
        match (sides, restoration) {
            (Ok(sides), Ok(done)) => TrialReport::new(&options, &scoring, &plan, sides, done),
            (Ok(_), Err(failure)) => Err(failure),
            (Err(error), Err(failure)) => {
                Err(Error::machine(format_args!("{error}\nAlso, {failure}")))
            }
            (Err(error), Ok(done)) => {
                let is_new = |note: &&String| **note != error.to_string();
                let notes: String =
                    done.notes.iter().filter(is_new).map(|it| format!("; {it}")).collect();
                let end = "There is no verdict. The trial's own changes have been put back";
                Err(Error::new(error.kind(), format_args!("{error}\n{end}{notes}"))
                    .with_source(error))
            }
        }
    }

    fn run_rounds(&mut self, report: &mut dyn FnMut(Progress) -> bool) -> Result<Vec<Side>, Error> {
        let (count, TrialBuilder { rounds, warmup, .. }) =
            (self.plan.candidates.len() + 1, self.options.clone());
        let scored = statistics::orders(count, rounds, &mut || RandomState::new().hash_one(0));
        // A comes first, so that a workload that can't run at all changes nothing.
        let warming = (0..warmup * count).map(|run| (0, run % count));
        let scored = (1..)
            .zip(scored)
            .flat_map(|(round, order)| order.into_iter().map(move |side| (round, side)));

        let (mut sides, runs, start) =
            (vec![Side::default(); count], (warmup + rounds) * count, Instant::now());
        let mut is_stopped = false;
        for (runs_done, (round, side)) in warming.chain(scored).enumerate() {
            let known = self.options.duration.map(|it| it.saturating_add(self.options.pause));
            let (each, began) =
                (start.elapsed().checked_div(runs_done as u32).or(known), Instant::now());
            let mut goes_on = || {
                let left = |each: Duration| {
                    each.saturating_mul((runs - runs_done) as u32)
                        .saturating_sub(began.elapsed().min(each))
                };
                is_stopped = is_stopped
                    || !report(Progress {
                        round,
                        rounds,
                        runs_done,
                        runs,
                        time_left: each.map(left),
                    });
                !is_stopped
            };
            let run = self.run_once(side, &mut goes_on)?;
            let (score, snapshot) =
                run.ok_or_else(|| Error::machine("the trial was interrupted"))?;
            log::info!("round {round}, side {side}: {score}");
            if round > 0 {
                sides[side].scores.push(score);
                sides[side].snapshots.push(snapshot);
            }
        }
        Ok(sides)
    }

    /// `None` if the caller has stopped the trial.
    fn run_once(
        &mut self,
        side: usize,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<Option<(f64, Snapshot)>, Error> {
        if !goes_on() {
            return Ok(None);
        }
        self.changes.switch(side.checked_sub(1).map(|it| &self.plan.candidates[it]), goes_on)?;
        if !self.settle(goes_on)? {
            return Ok(None);
        }
        self.changes.verify()?;
        let has_workload = !self.options.workload.is_empty();
        let mut workload = has_workload.then(|| Held::new(&self.options.workload)).transpose()?;
        self.changes.watch(workload.as_ref().map(Held::pid));
        self.probes.begin()?;
        let time = match &mut workload {
            Some(workload) => workload.run(self.options.duration, goes_on)?,
            None => self.options.duration.filter(|time| wait(*time, goes_on)),
        };
        let Some(time) = time else { return Ok(None) };
        let (snapshot, lateness) = self.probes.end()?;
        self.changes.watch(None);
        // A run during which somebody else changed a setting is of neither side.
        self.changes.verify()?;
        let score = match (&self.scoring, &workload) {
            (Scoring::Output(pattern), Some(workload)) => workload.score(pattern)?,
            (Scoring::Own(figure), _) => figure.of(&snapshot, &lateness, &self.plan.devices())?,
            _ => time.as_nanos() as f64,
        };
        Ok(Some((score, snapshot)))
    }

    /// Pauses before every run, changed or not, so that no side gets more rest than another.
    fn settle(&self, goes_on: &mut dyn FnMut() -> bool) -> Result<bool, Error> {
        let start = Instant::now();
        loop {
            while let Some(device) = self.changes.link_down() {
                if start.elapsed() > LINK_WAIT {
                    return Err(Error::machine(format!(
                        "the link of {device} did not come back within {LINK_WAIT:?} of the change"
                    )));
                }
                if !wait(TICK, goes_on) {
                    return Ok(false);
                }
            }
            let is_wanted = wait(self.options.pause, goes_on);
            // Some drivers reset the link a moment after they have answered.
            if !is_wanted || self.changes.link_down().is_none() {
                return Ok(is_wanted);
            }
        }
    }
}

/// False if `goes_on` cut it short.
fn wait(time: Duration, goes_on: &mut dyn FnMut() -> bool) -> bool {
    let start = Instant::now();
    while goes_on() {
        match time.saturating_sub(start.elapsed()) {
            Duration::ZERO => return true,
            left => std::thread::sleep(left.min(TICK)),
        }
    }
    false
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trial").field("plan", &self.plan).finish_non_exhaustive()
    }
}
