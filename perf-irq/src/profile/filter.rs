//! Keeps the samples that the user asked about.

use perf_core::CpuSet;

use super::stacks::{OriginIds, UNKNOWN};
use super::{Function, Key, Layer, Profile};
use crate::selection::pattern::{Pattern, nothing_matches};
use crate::{Error, Selector, Warning, WarningKind};

/// Which samples to keep. Names are comma lists, and may be globs. A method that is called again adds
/// to its list. A sample must pass every list that is not empty.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    event: Vec<String>,
    contexts: Selector,
    comm: Vec<String>,
    pid: Vec<u32>,
    tid: Vec<u32>,
    cpu: Vec<CpuSet>,
    dso: Vec<String>,
    symbol: Vec<String>,
    file: Vec<String>,
    layer: Vec<String>,
}

fn allows<'a>(patterns: &[Pattern], names: impl IntoIterator<Item = &'a str>) -> bool {
    patterns.is_empty() || names.into_iter().any(|name| patterns.iter().any(|p| p.matches(name)))
}

impl Filter {
    /// Keeps these events.
    pub fn event(mut self, list: impl Into<String>) -> Self {
        self.event.push(list.into());
        self
    }

    /// Keeps these contexts, in place of any that were named before.
    pub fn contexts(self, contexts: Selector) -> Self {
        Self { contexts, ..self }
    }

    /// Keeps threads with these names.
    pub fn comm(mut self, list: impl Into<String>) -> Self {
        self.comm.push(list.into());
        self
    }

    /// Keeps this process.
    pub fn pid(mut self, pid: u32) -> Self {
        self.pid.push(pid);
        self
    }

    /// Keeps this thread.
    pub fn tid(mut self, tid: u32) -> Self {
        self.tid.push(tid);
        self
    }

    /// Keeps these CPUs.
    pub fn cpus(mut self, cpus: CpuSet) -> Self {
        self.cpu.push(cpus);
        self
    }

    /// Keeps samples in these binaries or kernel modules: `libc.so.6`, `e1000`, `kernel`.
    pub fn dso(mut self, list: impl Into<String>) -> Self {
        self.dso.push(list.into());
        self
    }

    /// Keeps samples in these functions.
    pub fn symbol(mut self, list: impl Into<String>) -> Self {
        self.symbol.push(list.into());
        self
    }

    /// Keeps samples in the functions of these source files.
    pub fn file(mut self, list: impl Into<String>) -> Self {
        self.file.push(list.into());
        self
    }

    /// Keeps samples in these [layers](Layer).
    pub fn layer(mut self, list: impl Into<String>) -> Self {
        self.layer.push(list.into());
        self
    }

    /// The keys that a profile must [keep](super::Options::keep) for this filter.
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        let lists = [
            (Key::Comm, self.comm.len()),
            (Key::Pid, self.pid.len()),
            (Key::Tid, self.tid.len()),
            (Key::Cpu, self.cpu.len()),
            (Key::File, self.file.len()),
            (Key::Layer, self.layer.len()),
        ];
        lists.into_iter().filter(|(_, len)| *len > 0).map(|(key, _)| key)
    }

    fn events(&self, profile: &Profile) -> Result<Vec<bool>, Error> {
        let names = || profile.events.iter().map(|event| event.name.as_str());
        // An event's own name may hold commas.
        let patterns = self.event.iter().flat_map(|text| {
            if names().any(|name| name == text) {
                vec![Pattern::new(text)]
            } else {
                Pattern::list(std::slice::from_ref(text))
            }
        });
        let patterns: Vec<_> = patterns.collect();
        if let Some(unknown) = patterns.iter().find(|p| !names().any(|name| p.matches(name))) {
            let sampled = profile.events.iter().filter(|event| event.samples > 0);
            return Err(nothing_matches(
                "event",
                &unknown.text,
                sampled.map(|event| event.name.clone()),
            ));
        }
        Ok(names().map(|name| allows(&patterns, [name])).collect())
    }

    fn layers(&self, profile: &Profile) -> Result<Vec<bool>, Error> {
        let (patterns, names) = (Pattern::list(&self.layer), Layer::ALL.map(Layer::as_str));
        if let Some(unknown) = patterns.iter().find(|p| !names.iter().any(|name| p.matches(name))) {
            let (unknown, names) = (&unknown.text, names.join(", "));
            return Err(Error::usage(format!("no layer matches '{unknown}'; choose from {names}")));
        }
        if !patterns.is_empty() {
            profile.check_layers()?;
        }
        Ok(names.map(|name| allows(&patterns, [name])).into())
    }

    fn functions(&self, functions: &[Function]) -> Vec<bool> {
        let [symbols, dsos, files] =
            [&self.symbol, &self.dso, &self.file].map(|lists| Pattern::list(lists));
        let kept = |function: &Function| {
            let dso = function.dso.as_deref().unwrap_or(UNKNOWN);
            let bare = dso.trim_matches(['[', ']']);
            // `net/core/dev.c` matches any path that ends so.
            let file = function.file.iter().flat_map(|file| {
                let tails = file.path.match_indices('/').map(|(at, _)| &file.path[at + 1..]);
                tails.chain([file.path.as_str()])
            });
            allows(&symbols, [function.name()])
                && allows(&dsos, [dso, bare, bare.trim_end_matches(".kallsyms")])
                && allows(&files, file)
        };
        functions.iter().map(kept).collect()
    }
}

impl Profile {
    /// Drops the samples that `filter` does not keep, and adds a warning if none is left. It is an
    /// error to name an event or a context that the profile lacks.
    pub fn filter(&mut self, filter: &Filter) -> Result<(), Error> {
        if let Some(key) = filter.keys().find(|key| !self.keys.contains(key)) {
            return Err(Error::usage(format!(
                "the filter needs the key {key:?}; keep it when the profile is made"
            )));
        }
        let (events, contexts) = (filter.events(self)?, filter.contexts.select(&self.contexts)?);
        let patterns = Pattern::list(&filter.comm);
        let comms: Vec<_> = self.comms.iter().map(|comm| allows(&patterns, [&**comm])).collect();
        let functions = filter.functions(&self.functions);
        let layers = filter.layers(self)?;
        let Filter { pid, tid, cpu, .. } = filter;
        let by_task_or_cpu = patterns.len() + pid.len() + tid.len() + cpu.len() > 0;
        self.packets.take_if(|packets| {
            let mut dropped = self.contexts.iter().zip(&contexts).filter(|(_, kept)| !**kept);
            by_task_or_cpu || dropped.any(|(id, _)| packets.contexts.contains(id))
        });
        let keeps = |origin: OriginIds| {
            events[origin.event as usize]
                && contexts
                    .get(origin.context as usize)
                    .copied()
                    .unwrap_or(filter.contexts.is_empty())
                && comms.get(origin.comm as usize).copied().unwrap_or(patterns.is_empty())
                && layers.get(origin.layer as usize).copied().unwrap_or(filter.layer.is_empty())
                && (pid.is_empty() || pid.contains(&origin.pid))
                && (tid.is_empty() || tid.contains(&origin.tid))
                && (cpu.is_empty() || cpu.iter().any(|cpus| cpus.contains(origin.cpu)))
        };
        self.stacks.retain(|stack| keeps(stack.origin()) && functions[stack.frames()[0] as usize]);
        if self.stacks.is_empty() {
            let message = match self.samples {
                0 => "there are no samples in it".into(),
                all => format!("none of the {all} samples passes the filters"),
            };
            self.warnings.push(Warning::new(WarningKind::NothingMeasured, message));
        }
        Ok(())
    }
}
