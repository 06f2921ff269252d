//! The result of a trial.

use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use super::builder::{Scoring, TrialBuilder};
use super::change::{Plan, Restoration};
use super::moved::{self, Moved};
use super::statistics::{CONFIDENCE, Score, Test, Verdict};
use crate::runs::{Comparison, Run};
use crate::{Error, Provenance, Snapshot, Warning, WarningKind};

const NOTABLE_BIAS: f64 = 0.001;

/// What a trial found. `Display` and `Serialize` give what `perf-irq try` prints.
///
/// The verdict, the score and all that follows from them are those of the first candidate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TrialReport {
    pub(crate) schema: u32,
    /// Whether the change helps.
    pub verdict: Verdict,
    /// How often each side was scored.
    pub rounds: usize,
    /// Whether every setting has its old value again.
    pub restored: bool,
    /// The mean scores, and the interval of their difference.
    pub score: Score,
    /// If it is inconclusive: the rounds that a new trial would probably need, if any would do.
    pub rounds_needed: Option<u64>,
    /// What the score is: `score` for the workload's own, `wall time`, or the name of a figure.
    pub figure: String,
    /// `ns`, `%` of one CPU or `/s`; `None` for the workload's own score.
    pub unit: Option<&'static str>,
    /// Whether a higher score is better.
    pub higher_is_better: bool,
    /// The change that is too small to matter, as a fraction.
    pub margin: f64,
    /// How often the intervals of all candidates hold the truth together.
    pub confidence: f64,
    /// The score in each round, as the machine was.
    pub a_scores: Vec<f64>,
    /// The sets of values that were tried: by verdict, and then by score.
    pub candidates: Vec<Candidate>,
    /// The contexts that differ.
    pub moved: Vec<Moved>,
    /// If it is better: the lines for a root shell that make the change again, to stay.
    pub keep: Vec<String>,
    /// What else the reader should know, such as what is not as it was before.
    pub notes: Vec<String>,
    /// The interrupts of B against those of A, as `perf-irq diff` compares them.
    #[serde(rename = "interrupts")]
    pub comparison: Comparison,
    /// The wall-clock time at which the first scored run began.
    #[serde(with = "humantime_serde")]
    pub started_at: Option<SystemTime>,
    /// Where it was measured: the `host`, its `kernel` release, and the `command`'s words.
    pub origin: Provenance,
    /// What casts doubt on the figures of the interrupts.
    #[serde(flatten, with = "crate::model::warnings_json")]
    pub warnings: Vec<Warning>,
    /// The interrupts of each round, as the machine was.
    #[serde(skip)]
    pub a_run: Run,
}

/// One set of values, against the machine as it was.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its settings with their values, or the command that applies it.
    pub name: String,
    /// Whether it helps.
    pub verdict: Verdict,
    /// The mean scores, and the interval of their difference.
    pub score: Score,
    /// As in [`TrialReport`].
    pub rounds_needed: Option<u64>,
    /// Its score in each round.
    pub scores: Vec<f64>,
    /// The interrupts of each round.
    #[serde(skip)]
    pub run: Run,
}

/// The scored runs of one side.
#[derive(Clone, Default)]
pub(super) struct Side {
    pub scores: Vec<f64>,
    pub snapshots: Vec<Snapshot>,
}

impl Side {
    /// The calls that are in no row, as a fraction of those that are.
    fn lost_share(&self) -> f64 {
        let rows = self.snapshots.iter().flat_map(|it| &it.rows).filter(|row| !row.is_part());
        let lost: u64 = self.snapshots.iter().map(|it| it.dropped.calls()).sum();
        lost as f64 / rows.filter_map(|row| row.calls).sum::<u64>().max(1) as f64
    }
}

impl TrialReport {
    /// `sides` has A, and then the plan's candidates.
    pub(super) fn new(
        options: &TrialBuilder,
        scoring: &Scoring,
        plan: &Plan,
        mut sides: Vec<Side>,
        restoration: Restoration,
    ) -> Result<Self, Error> {
        let is_of_calls = matches!(scoring, Scoring::Own(figure) if !figure.is_lateness());
        let bias =
            if is_of_calls { sides.iter().map(Side::lost_share).fold(0.0, f64::max) } else { 0.0 };
        let Side { scores: a_scores, snapshots } = sides.remove(0);
        let (a_run, margin, higher_is_better) =
            (Run::new(snapshots), options.margin, options.higher_is_better);
        let test = Test { margin, higher_is_better, candidates: sides.len(), bias };
        let judge = |(Side { scores, snapshots }, name): (Side, String)| {
            let (verdict, score, rounds_needed) = test.judge(&a_scores, &scores);
            Candidate { name, verdict, score, rounds_needed, scores, run: Run::new(snapshots) }
        };
        let names = plan.candidates.iter().map(|it| it.name.clone());
        let mut candidates: Vec<_> = sides.into_iter().zip(names).map(judge).collect();
        let cost = |it: &Candidate| if higher_is_better { -it.score.b } else { it.score.b };
        candidates.sort_by(|x, y| x.verdict.cmp(&y.verdict).then(cost(x).total_cmp(&cost(y))));

        let best = &candidates[0];
        let comparison = Comparison::new(&a_run, &best.run)?;
        let winner = plan
            .candidates
            .iter()
            .find(|it| it.name == best.name && best.verdict == Verdict::Better);
        let keep = winner
            .iter()
            .flat_map(|it| it.writes.iter().map(|it| &it.command).chain(&it.for_boots));
        let mut notes = restoration.notes;
        notes.extend(doubts(test, &a_scores, &candidates));
        if bias >= NOTABLE_BIAS {
            notes.push(format!(
                "the interval is widened by {:.1}%, the share of calls that the probes missed",
                bias * 100.0
            ));
        }
        let (figure, unit) = match scoring {
            Scoring::Output(_) => ("score".into(), None),
            Scoring::WallTime => ("wall time".into(), Some("ns")),
            Scoring::Own(figure) => (figure.to_string(), Some(figure.unit())),
        };
        Ok(Self {
            schema: crate::model::SCHEMA,
            verdict: best.verdict,
            rounds: a_scores.len(),
            restored: restoration.restored,
            score: best.score,
            rounds_needed: best.rounds_needed,
            figure,
            unit,
            higher_is_better,
            margin,
            confidence: CONFIDENCE,
            moved: moved::between([&a_run, &best.run], &comparison),
            keep: keep.cloned().collect(),
            notes,
            started_at: comparison.started_at().into_iter().flatten().min(),
            origin: Provenance::here(),
            warnings: caveats(&comparison, scoring),
            comparison,
            a_scores,
            candidates,
            a_run,
        })
    }

    /// Writes files for `perf-irq diff` into a directory that exists: `a.data`, and for the
    /// candidates in their order `b.data`, `b2.data` and so on.
    pub fn store(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        self.a_run.store(directory.as_ref().join("a.data"))?;
        (1..).zip(&self.candidates).try_for_each(|(rank, candidate)| {
            let name = if rank == 1 { "b.data".into() } else { format!("b{rank}.data") };
            candidate.run.store(directory.as_ref().join(name))
        })
    }
}

/// What the verdict alone would hide.
fn doubts(test: Test, a_scores: &[f64], candidates: &[Candidate]) -> Option<String> {
    let mut all = candidates.iter().flat_map(|it| &it.scores).chain(a_scores);
    if all.all(|score| *score == a_scores[0]) {
        return Some(format!(
            "every run scored {}; check that the score can show a change",
            a_scores[0]
        ));
    }
    let [first, second, ..] = candidates else { return None };
    let is_tied = first.verdict == Verdict::Better
        && test.judge(&second.scores, &first.scores).0 != Verdict::Better;
    is_tied.then(|| format!("the trial does not show that {} beats {}", first.name, second.name))
}

/// The comparison's warnings. What both sides have is said once.
fn caveats(comparison: &Comparison, scoring: &Scoring) -> Vec<Warning> {
    let times_wakeups = matches!(scoring, Scoring::Own(figure) if figure.is_lateness());
    let mut caveats: Vec<Warning> = Vec::new();
    for mut warning in comparison.warnings().iter().cloned() {
        match (warning.kind, warning.subject.as_deref()) {
            // Both sides did the same work, however long it took them, and no device's row is shown.
            (WarningKind::CoverageDiffers, Some("duration" | "rest")) => continue,
            (WarningKind::OtherTracer, _) if times_wakeups => {
                let side = warning.message.get(..3).unwrap_or_default();
                let message = format!(
                    "{side}the probes that time wake-ups, and any other BPF tool, add to the interrupts' times"
                );
                warning = Warning::new(WarningKind::OtherTracer, message);
            }
            _ => {}
        }
        let twin = warning.message.strip_prefix("B: ").and_then(|text| {
            Some((
                caveats.iter().position(|it| it.message.strip_prefix("A: ") == Some(text))?,
                text,
            ))
        });
        match twin {
            Some((index, text)) => caveats[index].message = text.into(),
            None => caveats.push(warning),
        }
    }
    caveats
}
