//! A whole run in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::increments::Increments;
use super::measurement::join;
use super::{Aggregation, Measurement, Place, Reader, Recorder, Setup};
use crate::comparable::CommandLine;
use crate::{Error, Row, Snapshot, Split, Warning};

/// How many rows are gathered before they are added to the sum.
const BATCH_ROWS: usize = 4096;

/// One run, or several repeats of it. Intervals are added up as they come, into one row for each
/// context, part and CPU, so that a run of any length takes little memory.
///
/// ```
/// use perf_irq::runs::Run;
///
/// # let (first, second) = (perf_irq::Snapshot::default(), perf_irq::Snapshot::default());
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("run.data");
/// Run::new([first, second]).store(&path)?;
/// assert_eq!(Run::load(&path)?.repeats().len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub(super) setup: Setup,
    /// The file that it was loaded from.
    pub(super) file: Option<String>,
    warnings: Vec<Warning>,
    repeats: Vec<Measurement>,
    /// The sum so far, then the intervals since.
    intervals: Vec<Measurement>,
    new_rows: usize,
    increments: Increments,
}

impl Run {
    /// A run with one snapshot for each repeat. They must all have the same events, and cover the
    /// same contexts, CPUs and tasks.
    ///
    /// Where [`Session::snapshot`](crate::Session::snapshot) gave several in a row, each repeat is
    /// what came after the one before.
    pub fn new(repeats: impl IntoIterator<Item = Snapshot>) -> Self {
        let mut increments = Increments::default();
        let repeats = Vec::from_iter(repeats.into_iter().map(|it| increments.next(it.into())));
        Self { setup: setup_of(&repeats), repeats, increments, ..Self::default() }
    }

    /// Reads a whole file. Check [`warnings`](Self::warnings): one that was cut short loads in part.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let mut reader = Reader::open(&path)?;
        let file = Some(path.as_ref().display().to_string());
        let mut run = Self { setup: reader.setup().clone(), file, ..Self::default() };
        for measurement in &mut reader {
            run.add(measurement?);
        }
        run.note_damage(&reader);
        Ok(run)
    }

    /// Takes over the damage that `reader` has found. A run from a damaged file may lack some of
    /// its time, so it proves no budget.
    pub fn note_damage(&mut self, reader: &Reader) {
        self.warnings = reader.warnings();
        if self.warnings.is_empty() && !self.falls_short_of(reader.setup()) {
            return;
        }
        let message = "the stored run is not whole, so it may not cover all the time asked";
        for measurement in self.repeats.iter_mut().chain(self.intervals.last_mut()) {
            measurement.snapshot.warn(Warning::new(crate::WarningKind::CutShort, message));
        }
    }

    /// Writes the [`repeats`](Self::repeats) to a file, as [`Recorder::create`] does.
    pub fn store(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let repeats = self.repeats();
        super::report::check(&repeats)?;
        let mut recorder =
            Recorder::create(path, &Setup { interval_ns: None, ..self.setup.clone() })?;
        recorder.add(&repeats)?;
        recorder.finish()
    }

    /// Adds a repeat or an interval.
    pub fn add(&mut self, measurement: Measurement) {
        let measurement = self.increments.next(measurement);
        if measurement.end_ns.is_none() {
            return self.repeats.push(measurement);
        }
        self.new_rows += measurement.snapshot.rows.len().max(1);
        self.intervals.push(measurement);
        if self.new_rows > BATCH_ROWS {
            (self.intervals, self.new_rows) = (self.sum_of_intervals(), 0);
        }
    }

    /// Each repeat or, if there are only intervals, their sum.
    pub fn repeats(&self) -> Cow<'_, [Measurement]> {
        if self.repeats.is_empty() {
            self.sum_of_intervals().into()
        } else {
            self.repeats.as_slice().into()
        }
    }

    /// How the run was set up.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The [`Snapshot::caveats`] of all repeats together.
    pub fn caveats(&self) -> Vec<Warning> {
        join(&self.repeats()).iter().flat_map(Snapshot::caveats).collect()
    }

    /// The damage that was found in the file that it was loaded from.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// A file that does not say what it covers does not say that it was cut short either. Its
    /// command line has the time asked.
    fn falls_short_of(&self, setup: &Setup) -> bool {
        /// Counting starts a moment after the time of `--delay` does.
        const SLACK: Duration = Duration::from_millis(10);
        let repeats = self.repeats();
        let is_silent = repeats.iter().all(|it| it.snapshot.coverage.is_none());
        let Some(command) = CommandLine::parse(&setup.origin.command).filter(|_| is_silent) else {
            return false;
        };
        let asked = command.time_asked(setup.interval_ns.map(Duration::from_nanos));
        let is_short =
            |it: &Measurement| Some(Duration::from_nanos(it.snapshot.elapsed_ns) + SLACK) < asked;
        repeats.len() < command.repeats() || repeats.iter().any(is_short)
    }

    fn sum_of_intervals(&self) -> Vec<Measurement> {
        let Some(mut sum) = join(&self.intervals) else { return Vec::new() };
        let mut groups = BTreeMap::<_, Vec<&Row>>::new();
        for row in &sum.rows {
            groups.entry((row.id(), row.cpu, row.part())).or_default().push(row);
        }
        sum.rows = groups.into_values().filter_map(Row::total).collect();
        vec![sum.into()]
    }
}

/// The setup that these results must have had.
fn setup_of(repeats: &[Measurement]) -> Setup {
    let rows = || repeats.iter().flat_map(|repeat| &repeat.snapshot.rows);
    let is_filled = |split: &Split| match split {
        // These share `function` and `module`.
        Split::Function => rows().any(|row| row.function.is_some() && row.callback.is_none()),
        Split::Callback => rows().any(|row| row.callback.is_some()),
        Split::Inside => rows().any(|row| row.inside.is_some()),
        Split::Owner => rows().any(|row| row.owner.is_some()),
        _ => {
            let first_field = Split::fields(std::slice::from_ref(split)).next();
            first_field.is_some_and(|field| rows().any(|row| field.of(row).is_some()))
        }
    };
    let cpus: crate::CpuSet = rows().filter_map(|row| row.cpu).collect();
    Setup {
        title: "'system wide'".into(),
        by: Split::all().filter(is_filled).collect(),
        aggregation: if cpus.is_empty() { Aggregation::Global } else { Aggregation::Cpu },
        places: cpus.iter().map(Place::read).collect(),
        latency: rows().any(|row| row.latency.is_some()),
        origin: crate::Provenance::here(),
        ..Setup::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_loaded_as_it_was_stored() {
        let repeat = |calls| {
            let function = Some("poll".into());
            let row = Row { cpu: Some(0), function, calls: Some(calls), ..Row::default() };
            Snapshot { elapsed_ns: 9, rows: vec![row], ..Snapshot::default() }
        };
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("run.data");
        Run::new([repeat(3), repeat(5)]).store(&path).unwrap();

        let mut other_events = repeat(1);
        other_events.events.push(crate::EventInfo::default());
        assert!(Run::new([repeat(1), other_events]).store(&path).is_err());
        assert!(Run::new([]).store(&path).is_err());

        let run = Run::load(&path).unwrap();
        let snapshots: Vec<_> = run.repeats().iter().map(|it| it.snapshot.clone()).collect();
        assert_eq!(snapshots, [repeat(3), repeat(5)]);
        assert_eq!(
            (run.setup.aggregation, run.setup.by),
            (Aggregation::Cpu, vec![Split::Function])
        );
        let missing = Run::load(directory.path().join("missing")).unwrap_err();
        assert_eq!(missing.errno(), Some(libc::ENOENT));
    }

    #[test]
    fn many_intervals_are_held_as_their_sum() {
        let mut whole = Run::default();
        for second in 1..=20_000 {
            let (cpu, max_ns) = (Some(second as u32 % 2), Some(second));
            let row = Row { cpu, calls: Some(3), max_ns, ..Row::default() };
            let mut interval = Measurement { end_ns: Some(second), ..Measurement::default() };
            (interval.snapshot.elapsed_ns, interval.snapshot.rows) = (1, vec![row]);
            (interval.snapshot.dropped.skipped, interval.snapshot.warnings) =
                (2, vec![Warning::new(crate::WarningKind::Other, "w")]);
            whole.add(interval);
            assert!(whole.intervals.len() <= 1 + BATCH_ROWS);
        }
        let [Measurement { snapshot: sum, .. }] = &whole.repeats()[..] else {
            panic!("not one run")
        };
        assert_eq!((sum.elapsed_ns, sum.dropped.skipped, sum.warnings.len()), (20_000, 40_000, 1));
        let rows: Vec<_> = sum.rows.iter().map(|row| (row.calls, row.max_ns)).collect();
        assert_eq!(rows, [(Some(30_000), Some(20_000)), (Some(30_000), Some(19_999))]);
    }
}
