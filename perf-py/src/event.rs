//! An event that is not open yet.

use perf_core::internal::sampling::abi::{field, read};
use perf_core::{Attr, EventList, OpenOptions};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::counter::Counter;
use crate::error;

#[pyclass(module = "perf_irq._native")]
#[derive(Default)]
pub struct Event {
    attr: Attr,
    name: Option<String>,
    /// What it was parsed from, and which of that event's instances it is.
    parsed: Option<(perf_core::Event, usize)>,
}

impl Event {
    pub fn recorded(event: &perf_core::internal::data::Event) -> Self {
        let name = Some(event.base_name().to_owned());
        Self { attr: Attr::from_bytes(&event.attr), name, parsed: None }
    }
}

#[pymethods]
impl Event {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn name(&self) -> String {
        let Attr { type_, config, .. } = self.attr;
        self.name.clone().unwrap_or_else(|| format!("type={type_},config={config:#x}"))
    }

    fn get(&self, field: &str) -> Option<u64> {
        self.attr.get(field)
    }

    fn set(&mut self, field: &str, value: i128) -> PyResult<()> {
        if self.attr.get(field).is_none() {
            return Err(PyTypeError::new_err(format!("perf_event_attr has no field '{field}'")));
        }
        if !u64::try_from(value).is_ok_and(|value| self.attr.set(field, value)) {
            return Err(error::usage(format!("{value} is out of range for {field}")));
        }
        Ok(())
    }

    /// Whether its PMU serves this CPU. A hybrid processor has one for each kind of core.
    fn serves(&self, cpu: i32) -> bool {
        let on_cpu = self.parsed.as_ref().zip(u32::try_from(cpu).ok());
        on_cpu.is_none_or(|((event, instance), cpu)| event.instances()[*instance].serves(cpu))
    }

    fn open(
        &self,
        py: Python<'_>,
        cpu: i32,
        thread: i32,
        leader: Option<&Counter>,
    ) -> PyResult<Counter> {
        let options = match (u32::try_from(cpu), u32::try_from(thread)) {
            (Ok(cpu), Ok(thread)) => OpenOptions::task(thread).on_cpu(cpu),
            (Ok(cpu), Err(_)) => OpenOptions::cpu(cpu),
            (Err(_), Ok(thread)) => OpenOptions::task(thread),
            (Err(_), Err(_)) => {
                return Err(error::usage(
                    "an event can't count every task on any CPU; give a cpu_map or a thread_map",
                ));
            }
        };
        // The id tells apart the events of a shared ring, and the times make a count readable.
        let mut attr = self.attr;
        attr.sample_type |= field::IDENTIFIER;
        attr.read_format |= read::ENABLED | read::RUNNING;
        let open = |leader: Option<&perf_core::Counter>| {
            let options = options.leader(leader);
            let opened = py.detach(|| match &self.parsed {
                Some((event, at)) => options.open_adjusted(event, &event.instances()[*at], attr),
                None => options.open_attr(&attr),
            });
            Counter::new(opened.map_err(error::raise)?)
        };
        match leader {
            Some(leader) => leader.open.with(py, |leader| open(Some(leader))),
            None => open(None),
        }
    }
}

/// The groups of an event string. An event on several PMUs gives a group for each.
#[pyfunction]
pub fn parse_events(py: Python<'_>, text: &str) -> PyResult<Vec<Vec<Event>>> {
    let list = py.detach(|| text.parse::<EventList>()).map_err(error::raise)?;
    if let Some(tool) = list.events().find(|event| event.tool().is_some()) {
        let name = tool.name();
        return Err(error::usage(format!("{name} is no counter; use Python's `time` module")));
    }
    let mut groups = Vec::new();
    for group in list.groups() {
        let instances = group.events().iter().map(|event| event.instances().len());
        for at in 0..instances.max().unwrap_or(0) {
            let members = group.events().iter().filter_map(|event| {
                let attr = *event.instances().get(at)?.attr();
                let name = Some(event.name().to_owned());
                Some(Event { attr, name, parsed: Some((event.clone(), at)) })
            });
            groups.push(members.collect());
        }
    }
    Ok(groups)
}
