//! Profiles, as rows and stacks.

use std::path::PathBuf;

use perf_irq::Selector;
use perf_irq::internal::Origin;
use perf_irq::internal::format::profile_diff::packet_columns;
use perf_irq::profile::{Comparison, Difference, Filter, Key, Options, Profile, TimeRange};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::{error, model};

const KEYS: [(&str, Key); 10] = [
    ("context", Key::Context),
    ("comm", Key::Comm),
    ("pid", Key::Pid),
    ("tid", Key::Tid),
    ("cgroup", Key::Cgroup),
    ("cpu", Key::Cpu),
    ("symbol", Key::Symbol),
    ("dso", Key::Dso),
    ("file", Key::File),
    ("layer", Key::Layer),
];

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request {
    by: Vec<String>,
    callers: bool,
    only: Vec<(String, String)>,
    time: Option<String>,
}

/// A checked [`Request`].
pub struct View {
    keys: Vec<(&'static str, Key)>,
    filter: Filter,
    time: Option<TimeRange>,
    callers: bool,
}

impl View {
    pub fn new(request: Request) -> PyResult<Self> {
        let key = |name: &String| {
            KEYS.into_iter().find(|(known, _)| known == name).ok_or_else(|| {
                let known = KEYS.map(|(name, _)| name).join(", ");
                error::usage(format!("a profile can't be split by {name:?}; choose from {known}"))
            })
        };
        let keys = request.by.iter().map(key).collect::<PyResult<_>>()?;
        let time = request
            .time
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(error::raise::<perf_core::Error>)?;
        Ok(Self { keys, time, filter: filter(request.only)?, callers: request.callers })
    }

    fn keys(&self) -> Vec<Key> {
        self.keys.iter().map(|(_, key)| *key).collect()
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default().keep(self.keys()).keep(self.filter.keys());
        if let Some(range) = self.time {
            options = options.time(range);
        }
        if self.callers { options.callers() } else { options }
    }

    pub fn encode(&self, mut profile: Profile) -> PyResult<String> {
        profile.filter(&self.filter).map_err(error::raise)?;
        if self.keys().contains(&Key::Layer) {
            profile.layers().map_err(error::raise)?;
        }
        let mut rows = Vec::new();
        for histogram in profile.histograms(&self.keys()) {
            for row in &histogram.rows {
                let figures = json!({
                    "event": histogram.event.name,
                    "samples": row.own.samples,
                    "period": row.own.period,
                    "share": row.own.share_of(histogram.total),
                    "inclusive_share": self.callers.then(|| row.inclusive.share_of(histogram.total)),
                });
                rows.push(self.with_keys(figures, &row.origin, |key| row.text(key)));
            }
        }
        let stacks = profile.stacks().filter(|_| self.callers).map(|stack| {
            let names = stack.frames.iter().map(|&at| profile.functions()[at as usize].name());
            let figures = json!({
                "event": stack.event.name,
                "samples": stack.weight.samples,
                "period": stack.weight.period,
                "frames": names.collect::<Vec<_>>(),
            });
            self.with_keys(figures, &stack.origin, |key| stack.origin.text(key))
        });
        let profile = json!({
            "rows": rows,
            "stacks": stacks.collect::<Vec<_>>(),
            "samples": profile.samples(),
            "packets": profile.packets(),
            "lost": profile.lost(),
            "throttled": profile.throttled(),
            "warnings": model::warnings(profile.warnings()),
        });
        Ok(profile.to_string())
    }

    fn with_keys(
        &self,
        mut row: Value,
        origin: &Origin,
        text: impl Fn(Key) -> Option<String>,
    ) -> Value {
        for &(name, key) in &self.keys {
            row[name] = match key {
                Key::Pid => origin.pid.into(),
                Key::Tid => origin.tid.into(),
                Key::Cpu => origin.cpu.into(),
                _ => text(key).into(),
            };
        }
        row
    }
}

fn filter(only: Vec<(String, String)>) -> PyResult<Filter> {
    let (mut filter, mut contexts) = (Filter::default(), Selector::new());
    for (name, list) in only {
        let id = || list.parse().map_err(|_| error::usage(format!("{list:?} is no {name}")));
        match name.as_str() {
            "hardirq" => contexts = contexts.hardirq(list),
            "irq_thread" => contexts = contexts.irq_thread(list),
            "irq" => contexts = contexts.irq(list),
            "softirq" => contexts = contexts.softirq(list),
            "napi" => contexts = contexts.napi(list),
            "workqueue" => contexts = contexts.workqueue(list),
            "context" => contexts = contexts.context(list),
            "event" => filter = filter.event(list),
            "comm" => filter = filter.comm(list),
            "pid" => filter = filter.pid(id()?),
            "tid" => filter = filter.tid(id()?),
            "cpu" => filter = filter.cpus(list.parse().map_err(error::raise::<perf_core::Error>)?),
            "symbol" => filter = filter.symbol(list),
            "dso" => filter = filter.dso(list),
            "layer" => filter = filter.layer(list),
            "file" => filter = filter.file(list),
            _ => {
                let keys = KEYS.map(|(name, _)| name).join(", ");
                return Err(error::usage(format!(
                    "samples can't be chosen by {name:?}; choose from hardirq, irq_thread, irq, softirq, napi, workqueue, event, {keys}"
                )));
            }
        }
    }
    Ok(filter.contexts(contexts))
}

#[pyfunction]
pub fn read_profile(py: Python<'_>, path: PathBuf, request: Request) -> PyResult<String> {
    let view = View::new(request)?;
    py.detach(|| view.encode(Profile::read(path, &view.options()).map_err(error::raise)?))
}

/// The event, the rows, the total and the warnings.
#[pyfunction]
pub fn compare_profiles(
    py: Python<'_>,
    a: PathBuf,
    b: PathBuf,
    request: Request,
) -> PyResult<String> {
    let view = View::new(request)?;
    let read = |path| {
        let mut profile = Profile::read(path, &view.options())?;
        profile.filter(&view.filter).map(|()| profile)
    };
    let (a, b) = py.detach(|| read(a).and_then(|a| Ok((a, read(b)?)))).map_err(error::raise)?;
    let comparison = Comparison::new(&a, &b, &view.keys()).map_err(error::raise)?;
    let figures = |row: &Difference| {
        let [a, b] = row.weights;
        let mut figures = json!({
            "a_samples": a.samples, "b_samples": b.samples, "a_period": a.period, "b_period": b.period,
            "change": i64::try_from(row.change()).ok(), "margin": row.margin(),
            "significant": row.is_significant(), "verdict": row.significance().as_str(),
        });
        packet_columns(row).for_each(|(name, value)| figures[name] = value);
        figures
    };
    let row = |row: &Difference| view.with_keys(figures(row), &row.origin, |key| row.text(key));
    let rows: Vec<_> = comparison.rows.iter().map(row).collect();
    let warnings = model::warnings(&[&comparison.warnings, a.warnings(), b.warnings()].concat());
    Ok(json!([comparison.event.name, rows, figures(&comparison.total), warnings]).to_string())
}
