//! Keeps a run's formulas, so that they can be computed again on another day and machine.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Environment, Error, Formulas, Plan, StoredRun, VendorMetric};
use crate::{EventParser, Message};

/// Kept with every stored run, for formulas that are applied to it later.
const MACHINE_FACTS: [&str; 7] =
    ["num_cpus", "num_cpus_online", "num_cores", "num_dies", "num_packages", "smt_on", "core_wide"];

/// All that it takes to plan a run's formulas again, without their files or their machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// Each file's name and text.
    files: Vec<(String, String)>,
    inline: Vec<String>,
    vendor: Vec<String>,
    event_lists: Vec<String>,
    answers: Answers,
}

/// What the machine said when the formulas were planned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Answers {
    events: Vec<String>,
    /// The expression, and the scale with its unit.
    metrics: BTreeMap<String, (String, String)>,
    literals: BTreeMap<String, f64>,
    sources: BTreeMap<String, usize>,
    cpuids: BTreeMap<String, bool>,
}

impl Recipe {
    /// Does what [`Formulas::plan`] does, and keeps the formulas and what `machine` said.
    pub fn new(
        formulas: &Formulas,
        event_lists: &[String],
        machine: &EventParser,
    ) -> Result<(Self, Plan), Error> {
        let recording = Recording { machine, answers: RefCell::default() };
        let plan = formulas.plan(event_lists, &recording)?;
        let (files, inline, vendor) = formulas.sources();
        let answers = recording.answers.into_inner();
        Ok((Self { files, inline, vendor, event_lists: event_lists.into(), answers }, plan))
    }

    /// Also keeps facts such as `#num_cpus`, for formulas that are added later.
    pub fn note_machine(&mut self, machine: &EventParser) {
        let facts = MACHINE_FACTS.map(|name| Some((name.into(), machine.literal(name)?)));
        self.answers.literals.extend(facts.into_iter().flatten());
    }

    /// The plan that the run had.
    pub fn plan(&self) -> Result<Plan, Error> {
        let mut formulas = Formulas::new();
        self.inline.iter().try_for_each(|definition| formulas.add_metric(definition))?;
        self.vendor.iter().for_each(|name| formulas.add_vendor_metric(name));
        self.files.iter().try_for_each(|(name, text)| formulas.add_sets(name, text))?;
        formulas.plan(&self.event_lists, &self.answers)
    }

    /// What new formulas are planned against: the run's `events`, the facts of the machine that it
    /// ran on, and the vendor's tables of `parser`.
    pub fn environment<'a>(
        &'a self,
        events: &[&str],
        parser: &'a EventParser,
    ) -> impl Environment + use<'a> {
        Past { run: StoredRun::new(events.iter().copied()), answers: &self.answers, parser }
    }
}

impl Environment for Answers {
    fn check_event(&self, event: &str) -> Result<(), Message> {
        let known = self.events.iter().any(|known| known == event);
        if known { Ok(()) } else { Err("the run did not count it".into()) }
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        self.metrics.get(name).map(|(expression, unit)| VendorMetric::new(expression, Some(unit)))
    }

    fn literal(&self, name: &str) -> Option<f64> {
        self.literals.get(name).copied()
    }

    fn source_count(&self, event: &str) -> Option<usize> {
        self.sources.get(event).copied()
    }

    fn is_cpuid(&self, cpuid: &str) -> Option<bool> {
        self.cpuids.get(cpuid).copied()
    }
}

/// Asks the machine, and notes its answers.
struct Recording<'a> {
    machine: &'a EventParser,
    answers: RefCell<Answers>,
}

impl Environment for Recording<'_> {
    fn check_event(&self, event: &str) -> Result<(), Message> {
        self.machine.check_event(event)?;
        self.answers.borrow_mut().events.push(event.into());
        Ok(())
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        let metric = Environment::vendor_metric(self.machine, name)?;
        let (expression, unit) = metric.parts();
        self.answers.borrow_mut().metrics.insert(name.into(), (expression.into(), unit));
        Some(metric)
    }

    fn literal(&self, name: &str) -> Option<f64> {
        let value = self.machine.literal(name)?;
        Some(*self.answers.borrow_mut().literals.entry(name.into()).or_insert(value))
    }

    fn source_count(&self, event: &str) -> Option<usize> {
        let count = self.machine.source_count(event)?;
        Some(*self.answers.borrow_mut().sources.entry(event.into()).or_insert(count))
    }

    fn is_cpuid(&self, cpuid: &str) -> Option<bool> {
        let is = self.machine.is_cpuid(cpuid)?;
        Some(*self.answers.borrow_mut().cpuids.entry(cpuid.into()).or_insert(is))
    }
}

/// A stored run's events and facts, with today's vendor tables.
struct Past<'a> {
    run: StoredRun,
    answers: &'a Answers,
    parser: &'a EventParser,
}

impl Environment for Past<'_> {
    fn check_event(&self, event: &str) -> Result<(), Message> {
        self.run.check_event(event)
    }

    fn vendor_metric(&self, name: &str) -> Option<VendorMetric> {
        Environment::vendor_metric(self.parser, name)
    }

    fn literal(&self, name: &str) -> Option<f64> {
        self.answers.literal(name)
    }
}
