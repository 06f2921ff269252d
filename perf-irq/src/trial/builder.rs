use std::ffi::{OsStr, OsString};
use std::time::Duration;

use super::change::Plan;
use super::figure::Figure;
use super::workload::Pattern;
use crate::{Backend, Builder, Error, Setting, message};

const MAX_ROUNDS: usize = 1000;

/// Describes a [`Trial`](super::Trial). All mistakes are reported before anything is changed.
#[derive(Clone, Debug)]
#[must_use]
pub struct TrialBuilder {
    settings: Vec<String>,
    commands: Option<[String; 2]>,
    pub(super) workload: Vec<OsString>,
    pub(super) duration: Option<Duration>,
    score: Option<String>,
    figure: Option<Figure>,
    pub(super) higher_is_better: bool,
    pub(super) rounds: usize,
    pub(super) warmup: usize,
    pub(super) pause: Duration,
    pub(super) margin: f64,
    pub(super) session: Builder,
}

impl Default for TrialBuilder {
    fn default() -> Self {
        Self {
            settings: Vec::new(),
            commands: None,
            workload: Vec::new(),
            duration: None,
            score: None,
            figure: None,
            higher_is_better: false,
            rounds: 10,
            warmup: 1,
            pause: Duration::from_millis(200),
            margin: 0.02,
            session: Builder::default(),
        }
    }
}

/// Where a run's score comes from.
#[derive(Clone, Debug)]
pub(super) enum Scoring {
    Output(Pattern),
    WallTime,
    Own(Figure),
}

impl TrialBuilder {
    /// Adds a setting, such as `net/eth0/rps=2-3`. Several values, as in `rx-usecs=0/16/64`, are ranked.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    /// Tries any other change, in place of settings. Both are lines for `/bin/sh`.
    pub fn commands(self, apply: impl Into<String>, revert: impl Into<String>) -> Self {
        Self { commands: Some([apply.into(), revert.into()]), ..self }
    }

    /// The program to run each time, and its arguments. It gets no input, and its output is not shown.
    pub fn workload(self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { workload: command.into_iter().map(|word| word.as_ref().into()).collect(), ..self }
    }

    /// The length of each run. Without a workload, the trial watches what the machine is doing
    /// anyway. A workload gets SIGTERM then. The score is a [`figure`](Self::figure) by default.
    pub fn duration(self, each_run: Duration) -> Self {
        Self { duration: Some(each_run), ..self }
    }

    /// Takes the score from the workload's output: the first group of this regular expression's
    /// last match. Without it or a [`figure`](Self::figure), the score is the workload's wall time.
    pub fn score(self, pattern: impl Into<String>) -> Self {
        Self { score: Some(pattern.into()), ..self }
    }

    /// Takes one of our own figures as the score.
    pub fn figure(self, figure: Figure) -> Self {
        Self { figure: Some(figure), ..self }
    }

    /// For a score such as throughput.
    pub fn higher_is_better(self) -> Self {
        Self { higher_is_better: true, ..self }
    }

    /// How often each side is scored, from 2 to 1000; 10 by default.
    pub fn rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    /// The rounds that come first and are not scored; 1 by default.
    pub fn warmup(self, rounds: usize) -> Self {
        Self { warmup: rounds, ..self }
    }

    /// The wait before each run, for a change to take effect; 200 ms by default.
    pub fn pause(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    /// The change that is too small to matter, as a fraction; 0.02 by default.
    pub fn margin(self, margin: f64) -> Self {
        Self { margin, ..self }
    }

    /// What to measure during each run. It counts no events unless it names some. Its processes
    /// and threads are those whose wake-ups [`Figure::LateP99`] and [`Figure::LateMean`] time.
    pub fn session(self, session: Builder) -> Self {
        Self { session, ..self }
    }

    /// Checks the settings against the machine, and says what would be written. It changes nothing,
    /// and needs no workload.
    pub fn plan(&self) -> Result<Plan, Error> {
        match (&self.commands, &self.settings[..]) {
            (None, []) => Err(Error::usage(
                "give a setting to try, such as net/eth0/rps=2-3, or commands that apply and revert a change",
            )),
            (None, settings) => Plan::of_settings(settings),
            (Some([apply, revert]), []) => Plan::of_commands(apply, revert),
            (Some(_), _) => Err(Error::usage(
                "a trial is of settings or of commands; put the setting into the commands",
            )),
        }
    }

    pub(super) fn scoring(&self, plan: &Plan) -> Result<Scoring, Error> {
        let refuse = |message: &str| Err(Error::usage(message));
        if !(2..=MAX_ROUNDS).contains(&self.rounds) || self.warmup > MAX_ROUNDS {
            return refuse(&format!(
                "a trial takes from 2 to {MAX_ROUNDS} rounds, and at most as many to warm up"
            ));
        }
        if !(0.0..1.0).contains(&self.margin) {
            return refuse("the margin must be from 0 to under 100%");
        }
        let request = &self.session.request;
        let has_tasks = !request.pids.is_empty() || !request.tids.is_empty();
        let figure = match (self.workload.is_empty(), self.duration, &self.score, self.figure) {
            (true, None, ..) | (_, Some(Duration::ZERO), ..) => {
                return refuse(
                    "give a workload to run, or a duration for which to watch live traffic",
                );
            }
            (true, _, Some(_), _) => {
                return refuse(
                    "a score is read from a workload's output; give a workload, or a figure",
                );
            }
            (_, _, Some(_), Some(_)) => {
                return refuse("a trial has one score; give a pattern or a figure");
            }
            (_, _, Some(pattern), None) => return Pattern::new(pattern).map(Scoring::Output),
            (false, None, None, None) => return Ok(Scoring::WallTime),
            (_, _, None, Some(figure)) => figure,
            _ if self.counts_only() => Figure::Calls,
            _ if has_tasks => Figure::LateP99,
            _ if request.cpus.is_some() => Figure::Cpu,
            _ if plan.changes_network() => Figure::TimePerPacket,
            _ if plan.changes_disk() => Figure::TimePerRequest,
            _ => Figure::Cpu,
        };
        if self.counts_only() && figure != Figure::Calls {
            return Err(Error::usage(message!(
                "{} measures no {}; judge by calls",
                Setting::ProcBackend,
                figure
            )));
        }
        if figure.is_lateness()
            && !(request.cgroups.is_empty() && (has_tasks || request.cpus.is_some()))
        {
            return Err(Error::usage(message!(
                "{} is that of the tasks of {} or {}, or of a periodic thread on each CPU of {}",
                figure,
                Setting::Pid,
                Setting::Tid,
                Setting::Cpus
            )));
        }
        Ok(Scoring::Own(figure))
    }

    pub(super) fn counts_only(&self) -> bool {
        self.session.request.backend == Some(Backend::Proc)
    }
}
