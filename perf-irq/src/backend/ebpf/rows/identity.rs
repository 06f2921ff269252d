//! Says what each kernel row measures, in the model's terms.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use perf_ebpf::Word;
use perf_ebpf::layout::{Key, Kind, Mechanism, REUSE, cause};
use rustc_hash::FxHashMap;

use super::actions::{Actions, Handler};
use super::names::{device_name, process, text};
use super::part::{self, PartId};
use crate::backend::ebpf::cost::charge::Probes;
use crate::backend::ebpf::host::cgroups::CgroupNames;
use crate::backend::ebpf::host::netns::NetnsNames;
use crate::backend::ebpf::host::symbols::{Symbol, Symbols};
use crate::backend::ebpf::host::vectors;
use crate::backend::ebpf::load::probe::Probe;
use crate::namespace::{SOFTIRQ_NAMES, napi};
use crate::{Cause, Context, ContextId, Row, Sender, Victim};

const IRQTF_FORCED_THREAD: u64 = 1 << 3;
/// The work item that `flush_work` queues. The kernel queues it without a tracepoint.
const FLUSH_BARRIER: &str = "wq_barrier_func";
/// How long the name of a reused row is kept, for the softirqs and samples that still refer to it.
const NAME_LIFETIME: Duration = Duration::from_secs(10);

/// Kernel rows with the same identity make one row of the model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub source: ContextId,
    pub cpu: Option<u32>,
    pub victim: Option<Victim>,
    pub cause: Option<Cause>,
    pub function: Option<Symbol>,
    pub part: Option<PartId>,
}

impl Identity {
    pub fn whole(source: ContextId) -> Self {
        Self { source, cpu: None, victim: None, cause: None, function: None, part: None }
    }

    pub fn to_row(&self) -> Row {
        let mut row = Row {
            cpu: self.cpu,
            victim: self.victim.clone(),
            cause: self.cause.clone(),
            function: self.function.as_ref().map(|symbol| symbol.name.clone()),
            module: self.function.as_ref().and_then(|symbol| symbol.module.clone()),
            ..self.source.clone().into()
        };
        if let Some(part) = &self.part {
            part.describe(&mut row);
        }
        row
    }
}

/// A kernel row that has been named.
pub(crate) struct Known {
    pub identity: Identity,
    pub selected: bool,
    /// The address of a hardirq's handler.
    pub handler: u64,
    pub probes: Probes,
    pub is_nested: bool,
}

#[derive(Default)]
pub(crate) struct Namer {
    actions: Actions,
    known: FxHashMap<u64, Known>,
    /// The ids whose rows have been reused, and when we noticed.
    retired: VecDeque<(Instant, u64)>,
    cgroups: CgroupNames,
    namespaces: NetnsNames,
    pub symbols: Symbols,
    /// The address of the stub that stands in for a handler which was forced into a thread.
    pub stub: Option<u64>,
}

impl Namer {
    pub fn new(probe: &Probe) -> Self {
        Self { actions: Actions::new(&probe.plan.interrupts), ..Self::default() }
    }

    pub fn get(&self, row: u64) -> Option<&Known> {
        self.known.get(&row)
    }

    /// Names the rows that are new, and tells the programs which of them need no measuring.
    pub fn update(&mut self, probe: &Probe) {
        let new = self.unnamed(probe);
        let keys = || new.iter().map(|(_, key)| key);
        // A handler's row is older than its thread's, but its CPU may have been looked at first.
        let newer = self.unnamed(probe);
        let handlers =
            || newer.iter().map(|(_, key)| key).filter(|key| kind(key) == Some(Kind::Hardirq));
        self.actions.learn(
            &handlers().map(|key| (handler(key), key.index.get() as u32)).collect::<Vec<_>>(),
        );
        let forced = handlers().find(|key| key.thread_flags.get() & IRQTF_FORCED_THREAD != 0);
        self.stub = self.stub.or(forced.map(|key| key.handler.get()));
        let settings = &probe.plan.settings;
        if settings.by_cgroup != 0 {
            self.cgroups.learn(keys().filter(|key| key.split.is_set()).map(|key| key.cgroup.get()));
        }
        let parts = || keys().filter(|key| kind(key) == Some(Kind::Part));
        self.cgroups.learn(parts().filter_map(part::owners_cgroup));
        self.namespaces.learn(parts().filter_map(part::namespace));
        self.symbols.learn(keys().filter_map(|key| function(probe, key)).collect());
        // Naming a row can depend on the row of its cause or context, which can depend on another.
        let mut waiting: Vec<_> = new.iter().collect();
        let mut before = usize::MAX;
        while waiting.len() < std::mem::replace(&mut before, waiting.len()) {
            waiting.retain(|(id, key)| !self.name(probe, *id, key));
        }
    }

    /// False if the row can't be named yet.
    fn name(&mut self, probe: &Probe, id: u64, key: &Key) -> bool {
        let Some(identity) = self.identify(probe, key) else { return false };
        let selected =
            kind(key) != Some(Kind::Task) && probe.plan.selection.contains(&identity.source);
        if !selected {
            probe.ignore(id);
        }
        let (probes, handler) = (probes(probe, key, &identity.source), key.handler.get());
        let is_nested = kind(key) == Some(Kind::NestedThread);
        self.known.insert(id, Known { identity, selected, handler, probes, is_nested });
        self.retired.extend(id.checked_sub(REUSE).map(|before| (Instant::now(), before)));
        true
    }

    /// Forgets the names of reused rows, given that every record up to `read_until` has been read.
    pub fn forget_retired(&mut self, read_until: Instant) {
        while let Some((_, id)) =
            self.retired.pop_front_if(|(since, _)| *since + NAME_LIFETIME < read_until)
        {
            self.known.remove(&id);
        }
    }

    /// The ids and keys of new rows.
    fn unnamed(&self, probe: &Probe) -> Vec<(u64, Key)> {
        let places = probe.cpus().flat_map(|(_, cpu)| probe.claimed_rows(cpu));
        let rows = places.filter_map(|place| probe.row(place));
        rows.filter(|row| !self.known.contains_key(&row.id.get()))
            .filter_map(|row| row.read_key())
            .collect()
    }

    fn source(&self, probe: &Probe, key: &Key) -> Option<ContextId> {
        let (kind, number) = Kind::unpack(key.context.get())?;
        let labelled = |context, name: &str| Some(ContextId::new(context, name));
        let context = match (kind, probe.plan.ipi_lines.get(&number)) {
            (Kind::Softirq, _) => {
                return labelled(Context::Softirq, SOFTIRQ_NAMES.get(number as usize)?);
            }
            (Kind::Vector, _) => return labelled(Context::Vector, vectors::x86_label(number)),
            (Kind::Hardirq, Some(label)) => return labelled(Context::Vector, label),
            (Kind::Hardirq, None) => Context::Hardirq,
            (Kind::Thread, _) => Context::Thread,
            (Kind::NestedThread, _) => return Some(self.actions.nested_thread(number)),
            (Kind::Napi, _) if probe.plan.settings.napi_dev == 0 => {
                return labelled(Context::Napi, &napi::device_in_name(&device_name(key)));
            }
            (Kind::Napi, _) => return labelled(Context::Napi, &device_name(key)),
            (Kind::Work | Kind::Nmi, _) => {
                let context = if kind == Kind::Work { Context::Work } else { Context::Nmi };
                let function = self.symbols.get(key.function.get());
                return labelled(context, function.map_or("[unknown]", |it| &it.name));
            }
            (Kind::Task, _) => return labelled(Context::Task, ""),
            (Kind::Part, _) => return None,
        };
        let handler = handler(key);
        let id = ContextId::new(context, self.actions.whole_name(&handler));
        Some(id.on_line(Some(number), self.actions.index(&handler)))
    }

    fn identify(&self, probe: &Probe, key: &Key) -> Option<Identity> {
        let settings = &probe.plan.settings;
        if kind(key) == Some(Kind::Part) {
            let part = Some(PartId::new(
                &probe.plan,
                key,
                &self.symbols,
                &self.cgroups,
                &self.namespaces,
            )?);
            return Some(Identity { part, ..self.get(key.parent.get())?.identity.clone() });
        }
        let mut identity = Identity::whole(self.source(probe, key)?);
        if kind(key) == Some(Kind::Task) {
            let cause = Cause { context: Context::Task, sender: sender(key), ..Cause::default() };
            return Some(Identity { cause: Some(cause), ..identity });
        }
        let is_split = key.split.is_set();
        if settings.by_victim | settings.by_cgroup != 0 {
            let mut victim = if is_split && settings.by_victim != 0 {
                process(&key.victim)
            } else {
                Victim::default()
            };
            victim.cgroup = is_split.then(|| self.cgroups.name(key.cgroup.get()));
            identity.victim = Some(victim);
        }
        if settings.by_cause != 0 {
            identity.cause = match identity.source.context {
                Context::Softirq | Context::Napi | Context::Work if !is_split => None,
                Context::Work if identity.source.name == FLUSH_BARRIER => {
                    self.cause(probe, cause::TASK)?
                }
                Context::Softirq | Context::Napi | Context::Work => {
                    self.cause(probe, key.cause.get())?
                }
                _ => Some(Cause {
                    sender: sender(key).filter(|_| is_split),
                    ..as_cause(identity.source.clone())
                }),
            };
        }
        let function = function(probe, key).filter(|_| settings.by_function != 0);
        identity.function = function.and_then(|address| self.symbols.get(address)).cloned();
        Some(identity)
    }

    /// `None` if the cause's own row has yet to be named, and `Some(None)` if it is not known.
    fn cause(&self, probe: &Probe, cause: u64) -> Option<Option<Cause>> {
        let plain = |context, name| Some(Cause { context, name, ..Cause::default() });
        Some(match (cause, self.known.get(&cause)) {
            (cause::TASK, _) => plain(Context::Task, None),
            (cause::IDLE, _) => plain(Context::Idle, None),
            (cause::REMOTE_CALL, _) => {
                plain(Context::Vector, Some(vectors::call_label(&probe.plan.interrupts)))
            }
            (_, Some(known)) if known.identity.source.context == Context::Task => {
                known.identity.cause.clone()
            }
            (_, Some(known)) => Some(Cause {
                function: known.identity.part.as_ref().and_then(PartId::function),
                ..as_cause(known.identity.source.clone())
            }),
            _ if probe.row(cause).is_some_and(|row| row.id.get() == cause) => return None,
            _ => None,
        })
    }
}

fn kind(key: &Key) -> Option<Kind> {
    Some(Kind::unpack(key.context.get())?.0)
}

fn handler(key: &Key) -> Handler {
    let name = text(key.name.iter().map(Word::get));
    // This is how the kernel prints a handler that has no name.
    let name = if name.is_empty() { "(null)".into() } else { name };
    Handler { irq: key.context.get() as u32, dev_id: key.dev_id.get(), name }
}

fn probes(probe: &Probe, key: &Key, source: &ContextId) -> Probes {
    let mut vectors = probe.plan.untraced.vectors.iter();
    let mechanism = match kind(key) {
        Some(Kind::Part | Kind::NestedThread) => Mechanism::ALL.get(key.mechanism.get() as usize),
        // A tasklet, which the programs of parts measure.
        Some(Kind::Softirq) if key.split.is_set() && key.function.is_set() => {
            Some(&Mechanism::Tracepoint)
        }
        Some(Kind::Vector) => vectors.find(|(it, _)| it.label == source.name).map(|(_, by)| by),
        _ => None,
    };
    mechanism.map_or(Probes::Of(source.context), |mechanism| Probes::By(*mechanism))
}

/// The address of the function that a row is named or split by.
fn function(probe: &Probe, key: &Key) -> Option<u64> {
    match kind(key)? {
        Kind::Part if !probe.plan.inside.functions.is_empty() => return None,
        Kind::Part | Kind::Work | Kind::Nmi => {
            return Some(key.function.get()).filter(|it| *it != 0);
        }
        _ => {}
    }
    let is_device = kind(key) == Some(Kind::Hardirq)
        && !probe.plan.ipi_lines.contains_key(&(key.context.get() as u32));
    let address = if is_device { key.handler.get() } else { key.function.get() };
    (probe.plan.settings.by_function != 0 && key.split.is_set() && address != 0).then_some(address)
}

/// A thread's work is its handler's, so that a device has one cause.
fn as_cause(source: ContextId) -> Cause {
    let context = if source.context == Context::Thread { Context::Hardirq } else { source.context };
    ContextId { context, ..source }.into()
}

fn sender(key: &Key) -> Option<Sender> {
    let Victim { pid, comm, .. } = process(&key.sender);
    Some(Sender { cpu: key.sender_cpu.get().checked_sub(1)? as u32, pid, comm })
}
