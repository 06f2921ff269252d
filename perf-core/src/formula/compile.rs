//! Turns expressions into steps: resolves names, finds cycles and folds what is constant.

use std::collections::HashMap;
use std::sync::Arc;

use super::error::{quoted, suggestion};
use super::expression::{self, Expression, Query};
use super::file::Set;
use super::program::{self, Operator, Step, StepId, VARIABLES, WORK_VARIABLES};
use super::source::{Name, Source, is_word_char};
use super::{Environment, Error, MAX_NESTING, event_text, literals};
use crate::{Message, message};

/// Bounds the recursion through an expression and the values that it names, taken together.
const MAX_DEPTH: usize = 8 * MAX_NESTING;

/// An event that a formula reads, and where it says so.
#[derive(Clone, Debug)]
pub(super) struct EventUse {
    pub event: Name,
    pub source: Arc<Source>,
}

/// A set, or all metrics together, compiled.
#[derive(Clone, Debug, Default)]
pub(super) struct Unit {
    pub steps: Vec<Step>,
    pub events: Vec<EventUse>,
}

/// Compiles a set, and returns the step of each value that it prints.
pub(super) fn set(
    set: &Set,
    modifiers: &str,
    environment: &dyn Environment,
) -> Result<(Unit, Vec<StepId>), Error> {
    let mut compiler = Compiler::new(environment, None);
    for (name, event) in &set.events {
        let text = event_text::with_modifiers(&event.text, modifiers);
        let step = compiler.event(&set.source, Name { text, offset: event.offset });
        compiler.done.insert(name.text.clone(), step);
    }
    for (name, expression) in &set.values {
        compiler.define(name, &set.source, expression);
    }
    for (name, _) in &set.values {
        compiler.name(&set.source, name)?;
    }
    let printed = set.printed.iter().map(|name| compiler.name(&set.source, name));
    let printed = printed.collect::<Result<_, _>>()?;
    Ok((compiler.unit, printed))
}

pub(super) struct Compiler<'a> {
    pub unit: Unit,
    environment: &'a dyn Environment,
    /// For metrics, which name events directly: the names of those that are counted anyway.
    counted: Option<&'a [String]>,
    values: HashMap<&'a str, (&'a Arc<Source>, &'a Expression)>,
    done: HashMap<String, StepId>,
    event_steps: HashMap<String, StepId>,
    in_progress: Vec<String>,
    depth: usize,
}

impl<'a> Compiler<'a> {
    pub fn new(environment: &'a dyn Environment, counted: Option<&'a [String]>) -> Self {
        Self {
            unit: Unit::default(),
            environment,
            counted,
            values: HashMap::new(),
            done: HashMap::new(),
            event_steps: HashMap::new(),
            in_progress: Vec::new(),
            depth: 0,
        }
    }

    pub fn define(&mut self, name: &'a Name, source: &'a Arc<Source>, value: &'a Expression) {
        self.values.insert(&name.text, (source, value));
    }

    pub fn is_event(&self, name: &str) -> bool {
        self.counted.is_some_and(|counted| counted.iter().any(|it| it == name))
            || self.environment.check_event(name).is_ok()
    }

    /// The step of a variable, a value, a vendor's metric or an event.
    pub fn name(&mut self, source: &Arc<Source>, name: &Name) -> Result<StepId, Error> {
        let text = name.text.as_str();
        if let Some(&step) = self.done.get(text) {
            return Ok(step);
        }
        let step = if let Some(step) = program::variable(text) {
            self.push(step)
        } else if let Some(&(its_source, value)) = self.values.get(text) {
            self.follow(source, name, its_source, value)?
        } else if let Some(&(_, step)) = WORK_VARIABLES.iter().find(|(known, _)| *known == text)
            && !self.is_event(text)
        {
            self.push(step)
        } else if self.counted.is_none() {
            return Err(self.unknown(source, name, None));
        } else if self.is_event(text) {
            self.event(source, name.clone())
        } else if let Some(metric) = self.environment.vendor_metric(text) {
            self.vendor_metric(source, name, &metric.expression)?
        } else if text == "TSC" {
            // Intel's name for the time-stamp counter.
            self.name(source, &Name { text: "msr/tsc/".to_owned(), offset: name.offset })?
        } else {
            return Err(self.unknown(source, name, self.environment.check_event(text).err()));
        };
        self.done.insert(text.to_owned(), step);
        Ok(step)
    }

    pub fn vendor_metric(
        &mut self,
        source: &Source,
        name: &Name,
        expression: &str,
    ) -> Result<StepId, Error> {
        let its_source = Arc::new(Source::new(format!("metric {}", name.text), expression)?);
        let value = parse_to_end(&its_source, 0, &|name| self.is_event(name))?;
        self.follow(source, name, &its_source, &value)
    }

    /// Compiles the value that `name` stands for.
    fn follow(
        &mut self,
        source: &Source,
        name: &Name,
        its_source: &Arc<Source>,
        value: &Expression,
    ) -> Result<StepId, Error> {
        if let Some(first) = self.in_progress.iter().position(|it| *it == name.text) {
            let (name_text, path) = (quoted(&name.text), self.in_progress[first..].join(" -> "));
            let message = format!("{name_text} is defined in a cycle: {path} -> {}", name.text);
            return Err(source.error(name.offset, message));
        }
        if self.in_progress.len() > MAX_NESTING || self.depth > MAX_DEPTH {
            let message = format!(
                "values nest more than {MAX_NESTING} deep here; define each before it is used"
            );
            return Err(source.error(name.offset, message));
        }
        self.in_progress.push(name.text.clone());
        let step = self.expression(its_source, value);
        self.in_progress.pop();
        step
    }

    fn expression(&mut self, source: &Arc<Source>, value: &Expression) -> Result<StepId, Error> {
        self.depth += 1;
        let step = match value {
            Expression::Number(number) => self.push(Step::Constant(Some(*number))),
            Expression::Name(name) => self.name(source, name)?,
            Expression::Literal(name) => self.literal(source, name)?,
            Expression::Query(query, name) => self.query(*query, &name.text),
            Expression::Choice(parts) => self.choice(source, parts)?,
            Expression::Chain(first, steps) => {
                let mut left = self.expression(source, first)?;
                for (operator, right) in steps {
                    let right = self.expression(source, right)?;
                    left = self.apply(*operator, left, right);
                }
                left
            }
        };
        self.depth -= 1;
        Ok(step)
    }

    fn choice(&mut self, source: &Arc<Source>, parts: &[Expression; 3]) -> Result<StepId, Error> {
        let [yes, condition, no] = parts;
        let condition = self.expression(source, condition)?;
        // A metric's other branch may name events that this machine lacks, so it is left unread.
        if let (Step::Constant(Some(value)), Some(_)) = (self.unit.steps[condition], self.counted) {
            return self.expression(source, if value != 0.0 { yes } else { no });
        }
        let (yes, no) = (self.expression(source, yes)?, self.expression(source, no)?);
        Ok(self.push(Step::Choose { condition, yes, no }))
    }

    pub fn apply(&mut self, operator: Operator, left: StepId, right: StepId) -> StepId {
        self.push(match (self.unit.steps[left], self.unit.steps[right]) {
            (Step::Constant(left), Step::Constant(right)) => {
                Step::Constant(operator.apply(left, right))
            }
            _ => Step::Apply(operator, left, right),
        })
    }

    fn literal(&mut self, source: &Source, name: &Name) -> Result<StepId, Error> {
        let text = name.text.to_ascii_lowercase();
        let key = format!("#{text}");
        if !literals::NAMES.contains(&text.as_str()) {
            let known = literals::NAMES.join(", #");
            let message = format!("unknown literal {}; there are #{known}", quoted(&key));
            return Err(source.error(name.offset, message));
        }
        if !self.done.contains_key(&key) {
            let step = self.push(Step::Constant(self.environment.literal(&text)));
            self.done.insert(key.clone(), step);
        }
        Ok(self.done[&key])
    }

    fn query(&mut self, query: Query, name: &str) -> StepId {
        let event = match self.done.get(name).map(|&step| self.unit.steps[step]) {
            Some(Step::Event(index)) => &self.unit.events[index].event.text,
            _ => name,
        };
        let value = match query {
            Query::HasEvent => Some(f64::from(self.is_event(event))),
            Query::SourceCount => self.environment.source_count(event).map(|count| count as f64),
            Query::IsCpuid => self.environment.is_cpuid(name).map(f64::from),
        };
        self.push(Step::Constant(value))
    }

    fn event(&mut self, source: &Arc<Source>, event: Name) -> StepId {
        if let Some(&step) = self.event_steps.get(&event.text) {
            return step;
        }
        let step = self.push(Step::Event(self.unit.events.len()));
        self.event_steps.insert(event.text.clone(), step);
        self.unit.events.push(EventUse { event, source: Arc::clone(source) });
        step
    }

    pub fn push(&mut self, step: Step) -> StepId {
        self.unit.steps.push(step);
        self.unit.steps.len() - 1
    }

    fn unknown(&self, source: &Source, name: &Name, why_no_event: Option<Message>) -> Error {
        // A misspelt `branch-miss-rate` was read as a subtraction, so look at the whole of it.
        let rest = &source.text[name.offset..];
        let whole = rest.split(|c| !is_word_char(c) && c != '-').next().unwrap_or_default();
        let whole = Some(whole.trim_end_matches('-')).filter(|it| it.len() > name.text.len());
        let known = || {
            let variables = VARIABLES.iter().chain(&WORK_VARIABLES).map(|(name, _)| *name);
            variables.chain(self.values.keys().copied()).chain(self.done.keys().map(String::as_str))
        };
        let shown = whole.unwrap_or(&name.text);
        // What is being defined can't be what was meant.
        let usable = known().filter(|it| !self.in_progress.iter().any(|busy| busy == it));
        let mut hint = Message::from(suggestion(shown, usable));
        if let (true, Some(why)) = (hint.to_string().is_empty(), why_no_event) {
            hint = message!(": {}", self.environment.check_event(shown).err().unwrap_or(why));
        }
        source.error(name.offset, format_args!("unknown name {}{hint}", quoted(shown)))
    }
}

/// Parses an expression that must reach the end of its source.
pub(super) fn parse_to_end(
    source: &Source,
    start: usize,
    is_defined: &dyn Fn(&str) -> bool,
) -> Result<Expression, Error> {
    let mut cursor = source.cursor(start);
    let value = expression::parse(&mut cursor, is_defined)?;
    if cursor.peek()?.is_empty() {
        return Ok(value);
    }
    Err(cursor.expected("an operator"))
}
