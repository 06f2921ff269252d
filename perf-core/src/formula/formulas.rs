use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::compile::{self, Compiler};
use super::error::{quoted, suggestion};
use super::file::{self, Set};
use super::program::{Operator, Step};
use super::source::{Name, Source};
use super::{Environment, Error, Plan, StoredRun, event_text};
use crate::event::modifiers::are_modifiers;
use crate::{Setting, message};

const SHIPPED: [(&str, &str); 3] = [
    ("cpi.formula", include_str!("shipped/cpi.formula")),
    ("branch.formula", include_str!("shipped/branch.formula")),
    ("cache.formula", include_str!("shipped/cache.formula")),
];

/// The sets that can be selected, and the metrics that were asked for.
#[derive(Debug)]
pub struct Formulas {
    shipped: Vec<Set>,
    loaded: Vec<Set>,
    inline: Vec<InlineMetric>,
    inline_names: HashSet<String>,
    vendor: Vec<String>,
}

#[derive(Debug)]
struct InlineMetric {
    name: Name,
    source: Arc<Source>,
    expression_start: usize,
}

impl Default for Formulas {
    fn default() -> Self {
        Self::new()
    }
}

impl Formulas {
    /// The shipped sets `cpi`, `branch` and `cache`, and no metrics.
    pub fn new() -> Self {
        let parse = |(origin, text)| Source::new(origin, text).and_then(file::parse_sets);
        let shipped = SHIPPED.into_iter().flat_map(|it| parse(it).expect("shipped sets are valid"));
        Self {
            shipped: shipped.collect(),
            loaded: Vec::new(),
            inline: Vec::new(),
            inline_names: HashSet::new(),
            vendor: Vec::new(),
        }
    }

    /// Reads the sets of a formula file. One that has a shipped set's name takes its place.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.add_source(Source::read(path.as_ref())?)
    }

    /// Like [`load`](Self::load), for text that errors call `origin`.
    pub fn add_sets(&mut self, origin: &str, text: &str) -> Result<(), Error> {
        self.add_source(Source::new(origin, text)?)
    }

    fn add_source(&mut self, source: Source) -> Result<(), Error> {
        let sets = file::parse_sets(source)?;
        let mut taken: HashSet<&str> = self.loaded.iter().map(|set| &*set.name.text).collect();
        for set in &sets {
            let name = set.name.text.as_str();
            if name == "all" || !taken.insert(name) {
                let message = format!("the set name {} is taken; choose another", quoted(name));
                return Err(set.source.error(set.name.offset, message));
            }
            compile::set(set, "", &StoredRun::default())?;
        }
        self.loaded.extend(sets);
        Ok(())
    }

    /// Asks for a metric written as `name=expression`. It names events directly.
    pub fn add_metric(&mut self, definition: &str) -> Result<(), Error> {
        let source = Arc::new(Source::new(Setting::Metric, definition)?);
        if !definition.contains('=') {
            return Err(source.error(0, "a metric needs a name, as in `ipc=instructions/cycles`"));
        }
        let mut cursor = source.cursor(0);
        let mut names = self.inline_names.clone();
        let name = file::define(&mut cursor, &mut names, "a name for the metric")?;
        let expression_start = cursor.offset;
        compile::parse_to_end(&source, expression_start, &|_| false)?;
        self.inline_names = names;
        self.inline.push(InlineMetric { name, source, expression_start });
        Ok(())
    }

    /// Asks for the metric that [`Environment::vendor_metric`] has under this name.
    pub fn add_vendor_metric(&mut self, name: &str) {
        if !self.vendor.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            self.vendor.push(name.to_owned());
        }
    }

    /// The name of each set, with the names of the values that it prints.
    pub fn sets(&self) -> impl Iterator<Item = (&str, Vec<&str>)> {
        self.all_sets()
            .map(|set| (&*set.name.text, set.printed.iter().map(|it| &*it.text).collect()))
    }

    /// The origin and text of each loaded file, the inline metrics, and the vendor's.
    pub(super) fn sources(&self) -> (Vec<(String, String)>, Vec<String>, Vec<String>) {
        let files = self.loaded.chunk_by(|a, b| Arc::ptr_eq(&a.source, &b.source));
        let files =
            files.map(|sets| (sets[0].source.origin.to_string(), sets[0].source.text.clone()));
        let inline = self.inline.iter().map(|metric| metric.source.text.clone());
        (files.collect(), inline.collect(), self.vendor.clone())
    }

    fn all_sets(&self) -> impl Iterator<Item = &Set> {
        let is_replaced = |set: &Set| self.loaded.iter().any(|it| it.name.text == set.name.text);
        self.loaded.iter().chain(self.shipped.iter().filter(move |set| !is_replaced(set)))
    }

    /// Works out what to count and compute for these event lists, in which `formula-NAME` selects
    /// a set. `formula-all` selects every loaded set, or every shipped one if none was loaded.
    /// If sets were loaded and the lists select none, all of them are selected.
    pub fn plan(
        &self,
        event_lists: &[impl AsRef<str>],
        environment: &dyn Environment,
    ) -> Result<Plan, Error> {
        let mut plan = Plan::default();
        let mut selected = HashSet::new();
        let mut select = |plan: &mut Plan, selector: &str| -> Result<Vec<String>, Error> {
            let (sets, modifiers) = self.select(selector)?;
            let mut groups = Vec::new();
            for set in sets {
                if selected.insert((&set.name.text, modifiers.to_owned())) {
                    groups.extend(plan.add_set(set, modifiers, environment)?);
                }
            }
            Ok(groups)
        };
        let mut selects_a_set = false;
        for list in event_lists {
            let mut items = Vec::new();
            for item in event_text::split(list.as_ref()) {
                if let Some(selector) = item.trim().strip_prefix("formula-") {
                    selects_a_set = true;
                    items.extend(select(&mut plan, selector)?);
                } else if event_text::names(item).iter().any(|it| it.starts_with("formula-")) {
                    let item = quoted(item);
                    return Err(Error::new(format!(
                        "{item}: a set is a group; take it out of {{}}"
                    )));
                } else {
                    items.push(item.to_owned());
                }
            }
            plan.add_events(&items);
        }
        if !selects_a_set && !self.loaded.is_empty() {
            let groups = select(&mut plan, "all")?;
            plan.add_events(&groups);
        }
        self.plan_metrics(&mut plan, environment)?;
        plan.tell_outputs_apart();
        Ok(plan)
    }

    /// The sets that `NAME` or `NAME:MODIFIERS` stands for, and the modifiers.
    fn select<'a>(&self, selector: &'a str) -> Result<(Vec<&Set>, &'a str), Error> {
        let (name, modifiers) = selector.split_once(':').unwrap_or((selector, ""));
        if !are_modifiers(modifiers) {
            let modifiers = quoted(modifiers);
            return Err(Error::new(format!("formula-{name}: {modifiers} are not event modifiers")));
        }
        let sets: Vec<&Set> = match name {
            "all" if self.loaded.is_empty() => self.shipped.iter().collect(),
            "all" => self.loaded.iter().collect(),
            _ => self.all_sets().find(|set| set.name.text == name).into_iter().collect(),
        };
        if sets.is_empty() {
            let names: Vec<&str> = self.all_sets().map(|set| &*set.name.text).take(50).collect();
            let (hint, names) = (suggestion(name, names.iter().copied()), names.join(", "));
            return Err(Error::new(message!(
                "no formula set is called {}{hint}\nThe sets are {names}; {} loads more.",
                quoted(name),
                Setting::FormulaFile.with("FILE")
            )));
        }
        Ok((sets, modifiers))
    }

    fn plan_metrics(&self, plan: &mut Plan, environment: &dyn Environment) -> Result<(), Error> {
        let counted = plan.event_names();
        let mut values = Vec::new();
        let mut compiler = Compiler::new(environment, Some(&counted));
        for metric in &self.inline {
            let is_defined =
                |name: &str| self.inline_names.contains(name) || compiler.is_event(name);
            values.push(compile::parse_to_end(
                &metric.source,
                metric.expression_start,
                &is_defined,
            )?);
        }
        for (metric, value) in self.inline.iter().zip(&values) {
            compiler.define(&metric.name, &metric.source, value);
        }
        let mut outputs = Vec::new();
        for metric in &self.inline {
            outputs.push((&*metric.name.text, None, compiler.name(&metric.source, &metric.name)?));
        }
        for text in &self.vendor {
            let (source, name) =
                (Source::new(Setting::VendorMetric, text)?, Name { text: text.clone(), offset: 0 });
            if self.inline_names.contains(text) {
                return Err(Error::new(format!("the metric {} is defined twice", quoted(text))));
            }
            let unknown = || Error::new(format!("no vendor metric is called {}", quoted(text)));
            let metric = environment.vendor_metric(text).ok_or_else(unknown)?;
            let value = compiler.vendor_metric(&source, &name, &metric.expression)?;
            let scale = compiler.push(Step::Constant(Some(metric.scale)));
            outputs.push((text, metric.unit, compiler.apply(Operator::Multiply, value, scale)));
        }
        plan.add_metrics(compiler.unit, outputs, &counted);
        Ok(())
    }
}
