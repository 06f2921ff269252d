//! The interrupt context of a tracepoint's sample in a file that was not bound to contexts.
//!
//! The kernel marks each sample as in a hardirq, a softirq or neither. If the file has the irq:*
//! entry and exit tracepoints too, they say which one.

use perf_core::internal::data::{Event, Header};
use perf_core::tracepoint::{Field, Format, Value};
use perf_irq::internal::SOFTIRQ_NAMES;
use perf_irq::{Context, ContextId};
use rustc_hash::FxHashMap;

const HARDIRQ: u64 = 0x08;
const SOFTIRQ: u64 = 0x10;
const NMI: u64 = 0x40;

/// The fields that every tracepoint has. One that this kernel lacks is 0.
#[derive(Default)]
pub struct Common {
    pub pid: i64,
    flags: i64,
    preempt_count: i64,
    lock_depth: i64,
}

impl Common {
    pub fn of(format: &Format, raw: &[u8]) -> Self {
        let mut common = Self::default();
        for field in format.fields.iter().take_while(|field| field.is_common()) {
            *match field.name.as_str() {
                "common_pid" => &mut common.pid,
                "common_flags" => &mut common.flags,
                "common_preempt_count" => &mut common.preempt_count,
                "common_lock_depth" => &mut common.lock_depth,
                _ => continue,
            } = integer(field, raw).unwrap_or(0);
        }
        common
    }

    /// What a handler's `context` argument holds.
    pub fn state(&self) -> [i64; 3] {
        [self.flags, self.preempt_count, self.lock_depth]
    }
}

fn number(format: &Format, name: &str, raw: &[u8]) -> Option<i64> {
    integer(format.field(name)?, raw)
}

fn integer(field: &Field, raw: &[u8]) -> Option<i64> {
    match field.value(raw)? {
        Value::Unsigned(value) => Some(value as i64),
        Value::Signed(value) => Some(value),
        Value::Text(_) | Value::Bytes(_) => None,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Level {
    Task,
    Softirq,
    Hardirq,
    Nmi,
}

pub struct Contexts {
    /// By [`Level`].
    unnamed: [ContextId; 4],
    running: FxHashMap<(Option<u32>, Level), ContextId>,
    /// The context of the latest entry or exit tracepoint: the one that it enters or leaves.
    edge: ContextId,
}

impl Default for Contexts {
    fn default() -> Self {
        let unnamed = [Context::Task, Context::Softirq, Context::Hardirq, Context::Nmi]
            .map(|kind| ContextId::new(kind, ""));
        Self { unnamed, running: FxHashMap::default(), edge: ContextId::default() }
    }
}

impl Contexts {
    /// Records are missing, and an exit may have been among them.
    pub fn forget(&mut self) {
        self.running.clear();
    }

    /// Call it for every tracepoint sample, in order.
    pub fn of(
        &mut self,
        header: &Header,
        format: &Format,
        cpu: Option<u32>,
        raw: &[u8],
    ) -> Option<&ContextId> {
        let (level, exit, enters) = match (format.system.as_str(), format.name.as_str()) {
            ("irq", "irq_handler_entry") => (Level::Hardirq, "irq_handler_exit", true),
            ("irq", "softirq_entry") => (Level::Softirq, "softirq_exit", true),
            ("irq", exit @ "irq_handler_exit") => (Level::Hardirq, exit, false),
            ("irq", exit @ "softirq_exit") => (Level::Softirq, exit, false),
            _ => {
                let level = match number(format, "common_flags", raw)? as u64 {
                    flags if flags & NMI != 0 => Level::Nmi,
                    flags if flags & HARDIRQ != 0 => Level::Hardirq,
                    flags if flags & SOFTIRQ != 0 => Level::Softirq,
                    _ => return Some(&self.unnamed[Level::Task as usize]),
                };
                return self.running.get(&(cpu, level)).or(Some(&self.unnamed[level as usize]));
            }
        };
        let named = named_by(format, raw, &self.unnamed[level as usize]);
        let entered = self.running.remove(&(cpu, level));
        if enters && cpu.is_some() && has_all(header, &format.name) && has_all(header, exit) {
            self.running.insert((cpu, level), named.clone());
        }
        // A handler's exit has its line but not its name.
        let same = |entered: &ContextId| named.name.is_empty() && entered.irq == named.irq;
        self.edge = entered.filter(same).unwrap_or(named);
        Some(&self.edge)
    }
}

pub fn is_irq_tracepoint(event: &Event) -> bool {
    event.tracepoint.as_ref().is_some_and(|format| format.system == "irq")
}

fn irq_events<'a>(header: &'a Header, name: &'a str) -> impl Iterator<Item = &'a Event> {
    let named = move |format: &Format| format.system == "irq" && format.name == name;
    header.events.iter().filter(move |event| event.tracepoint.as_ref().is_some_and(named))
}

/// Whether the file has every hit of an irq:* tracepoint. With -F or -c, the next exit in the file
/// may be that of a much later call.
fn has_all(header: &Header, name: &str) -> bool {
    let mut events = irq_events(header, name).peekable();
    events.peek().is_some()
        && events.all(|event| event.layout.sample_period == 1 && !event.layout.freq)
}

/// Why pairing the file's irq:* entries with exits would give wrong times, if it would.
pub fn why_unpairable(header: &Header) -> Option<String> {
    let has = |name: &str| irq_events(header, name).next().is_some();
    let pairs = [["irq_handler_entry", "irq_handler_exit"], ["softirq_entry", "softirq_exit"]];
    let mut names = pairs.into_iter().flatten().chain(["softirq_raise"]);
    if let Some(name) = names.find(|name| has(name) && !has_all(header, name)) {
        return Some(format!("the file has only some hits of irq:{name}, as with -F or -c"));
    }
    let [entry, exit] = pairs.into_iter().find(|[entry, exit]| has(entry) && !has(exit))?;
    Some(format!("the file has irq:{entry} but not irq:{exit}"))
}

fn named_by(format: &Format, raw: &[u8], unnamed: &ContextId) -> ContextId {
    let vector = number(format, "vec", raw).and_then(|vector| SOFTIRQ_NAMES.get(vector as usize));
    let name = match format.field("name").and_then(|field| field.value(raw)) {
        Some(Value::Text(name)) => Some(String::from_utf8_lossy(name).into_owned()),
        _ => vector.map(|name| (*name).to_owned()),
    };
    let irq = number(format, "irq", raw).map(|irq| irq as u32);
    ContextId::new(unnamed.context, name.unwrap_or_default()).on_line(irq, None)
}
