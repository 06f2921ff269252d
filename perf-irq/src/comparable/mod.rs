//! Whether two runs or two profiles cover the same thing, and what can be tested if they don't.

mod command_line;

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

pub(crate) use command_line::CommandLine;

use crate::model::Coverage;
use crate::{ContextId, Provenance, Warning, WarningKind};

/// Two lengths are alike if the longer is at most this many times the shorter.
const ALIKE_LENGTHS: f64 = 1.05;

/// What a comparison's test made of a change. It prints as `beyond spread`, `within spread` or
/// `not tested`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Significance {
    /// Chance explains it less than one time in twenty.
    BeyondSpread,
    /// Chance may explain it.
    WithinSpread,
    /// It has no repeats, too few calls or samples, or two sides that cover different things.
    NotTested,
}

impl Significance {
    pub(crate) fn of(is_significant: Option<bool>) -> Self {
        match is_significant {
            Some(true) => Self::BeyondSpread,
            Some(false) => Self::WithinSpread,
            None => Self::NotTested,
        }
    }

    /// Its words in every output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::BeyondSpread => "beyond spread",
            Self::WithinSpread => "within spread",
            Self::NotTested => "not tested",
        }
    }
}

impl fmt::Display for Significance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What is known of one side.
pub(crate) struct Side<'a> {
    pub coverage: Option<&'a Coverage>,
    pub origin: &'a Provenance,
    /// The CPUs that were measured, if those are known.
    pub cpus: &'a [u32],
    pub elapsed_ns: Option<u64>,
    /// The contexts that ran.
    pub contexts: Vec<ContextId>,
}

/// How two sides differ.
#[derive(Default)]
pub(crate) struct Mismatch {
    pub warnings: Vec<Warning>,
    /// Sums over the run are of other CPUs, tasks or lengths of time.
    pub in_sums: bool,
    /// Figures of all contexts together are of other contexts.
    pub in_contexts: bool,
    /// Packets and requests were counted by different rules.
    pub in_work: bool,
}

impl Mismatch {
    pub fn between(sides: [Side; 2]) -> Self {
        let mut found = Self::default();
        let commands = sides.each_ref().map(|side| CommandLine::parse(&side.origin.command));
        let coverages = [0, 1]
            .map(|at| sides[at].coverage.cloned().or_else(|| commands[at].as_ref()?.coverage()));
        for (letter, _) in ["A", "B"].iter().zip(&coverages).filter(|(_, it)| it.is_none()) {
            let message = format!(
                "{letter} does not say which contexts and tasks it covers; check that both cover the same"
            );
            found.warnings.push(Warning::new(WarningKind::CoverageUnknown, message).about(letter));
        }
        let both = coverages[0].as_ref().zip(coverages[1].as_ref()).map(<[_; 2]>::from);
        found.compare_cpus(&sides, both);
        if let Some(both @ [a, b]) = both {
            if !a.has_same_tasks(b) {
                found.note_sums("tasks", both.map(Coverage::describe_tasks));
            }
            // A line that has moved takes another selector, and is the same context.
            let [in_a, in_b] = sides.each_ref().map(|side| names(&side.contexts));
            if a.contexts != b.contexts && (in_a != in_b || in_a.is_empty()) {
                found.in_contexts = true;
                let effect = "so their totals are not tested";
                found.note("contexts", both.map(Coverage::describe_contexts), effect);
            }
        }
        // The time that a workload takes adds nothing to its own counts.
        if !both.is_some_and(|both| both.iter().all(|it| it.workload_only)) {
            let is_timed = commands.iter().flatten().any(CommandLine::is_timed);
            found.compare_lengths(&sides, is_timed);
        }
        if let [Some(a), Some(b)] = sides.map(|side| side.origin.host.clone()) {
            found.note("host", [a, b], "so a change may be the machine's");
        }
        found
    }

    /// Warns, if `values` differ. `subject` is a stable code, which reads as a word too.
    pub fn note(&mut self, subject: &str, [a, b]: [String; 2], effect: &str) {
        if a != b {
            let message = format!("A and B differ in {subject}: {a} against {b}, {effect}");
            self.warnings.push(Warning::new(WarningKind::CoverageDiffers, message).about(subject));
        }
    }

    pub fn note_sums(&mut self, subject: &str, values: [String; 2]) {
        self.in_sums |= values[0] != values[1];
        self.note(subject, values, "so sums over the run are not tested");
    }

    fn compare_cpus(&mut self, sides: &[Side; 2], coverages: Option<[&Coverage; 2]>) {
        if sides.iter().all(|side| !side.cpus.is_empty()) {
            let list = |side: &Side| crate::CpuSet::from_iter(side.cpus.iter().copied());
            self.note_sums("cpus", sides.each_ref().map(|side| format!("CPU {}", list(side))));
        } else if let Some(coverages) = coverages {
            self.note_sums("cpus", coverages.map(Coverage::describe_cpus));
        }
    }

    fn compare_lengths(&mut self, sides: &[Side; 2], is_timed: bool) {
        let [Some(a), Some(b)] = sides.each_ref().map(|side| side.elapsed_ns) else { return };
        if a.max(b) as f64 <= a.min(b) as f64 * ALIKE_LENGTHS {
            return;
        }
        let lengths =
            [a, b].map(|ns| format!("{:.2?}", Duration::from_nanos(ns)).replace('µ', "u"));
        if is_timed {
            self.note_sums("duration", lengths);
        } else {
            let effect = "so sums over the run compare only if both did the same work";
            self.note("duration", lengths, effect);
        }
    }
}

fn names(contexts: &[ContextId]) -> BTreeSet<ContextId> {
    contexts.iter().map(|id| id.clone().on_line(None, None)).collect()
}
