//! Checks selectors against the machine, and settles what each one means.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::rule::{self, Rule};
use super::{Selection, Selector, device, near};
use crate::namespace::{HIDDEN_X86_VECTORS, Interrupts, IrqDevice};
use crate::{
    Context, ContextId, Error, ErrorKind, Message, Setting, Warning, WarningKind, message,
};

impl Selector {
    /// Fails, with near matches, on a selector that matches nothing.
    pub(crate) fn resolve(&self, interrupts: &Interrupts) -> Result<Selection, Error> {
        let lists = [&self.hardirq, &self.thread, &self.softirq, &self.napi];
        let [hardirq, thread, softirq, napi] = if self.is_empty() {
            lists.map(|_| vec!["all".to_owned()])
        } else {
            lists.map(|list| rule::items(list))
        };
        let machine = Machine::new(interrupts);
        let mut selection = Selection { vectors: Some(Vec::new()), ..Selection::default() };
        for item in &softirq {
            selection.add_softirq(item)?;
        }
        for item in &thread {
            if self.waits && selection.awaits(Context::Thread, item, machine.find(item).err()) {
                selection.thread.extend(device::awaited(item, interrupts.root()));
            } else {
                selection.add_thread(item, hardirq.contains(item), &machine)?;
            }
        }
        for item in &hardirq {
            if self.waits && selection.awaits(Context::Hardirq, item, machine.find(item).err()) {
                selection.hardirq.extend(device::awaited(item, interrupts.root()));
            } else {
                selection.add_hardirq(item, &machine)?;
            }
        }
        for item in &napi {
            match selection.add_napi(item, interrupts.root()) {
                Err(miss) if self.waits && !item.is_empty() => {
                    selection.awaits(Context::Napi, item, Some(miss));
                }
                added => added?,
            }
        }
        let work = rule::items(&self.workqueue);
        for items in work.chunks(if self.waits { 1 } else { work.len().max(1) }) {
            match selection.add_work(items, interrupts.root()) {
                Err(miss) if self.waits && miss.kind() == ErrorKind::Usage => {
                    selection.awaits(Context::Work, &items[0], Some(miss));
                }
                added => added?,
            }
        }
        selection.softirqs.sort_unstable();
        selection.softirqs.dedup();
        selection.named.sort();
        selection.named.dedup();
        Ok(selection)
    }
}

impl Selection {
    /// If `item` matched nothing, selects all that it could match later, and returns true.
    fn awaits(&mut self, context: Context, item: &str, miss: Option<Error>) -> bool {
        let Some(miss) = miss.filter(|_| item != "all" && !item.trim().is_empty()) else {
            return false;
        };
        match context {
            Context::Hardirq => self.hardirq.extend(Rule::readings(item)),
            Context::Thread => self.thread.extend(Rule::readings(item)),
            Context::Napi => self.napi.extend(Rule::by_name(item)),
            _ => self.work.extend(Rule::by_name(item)),
        }
        if self.awaited.iter().all(|(known, _)| known != item) {
            self.awaited.push((item.into(), Message::new(miss)));
        }
        true
    }

    fn add_softirq(&mut self, item: &str) -> Result<(), Error> {
        let (rule, names) =
            rule::softirqs(item).ok_or_else(|| Error::usage(near::explain_softirq_miss(item)))?;
        if !rule.is_all() && !rule.is_glob() {
            self.named.extend(names.iter().map(|name| ContextId::new(Context::Softirq, *name)));
        }
        self.softirqs.extend(names);
        Ok(())
    }

    fn add_thread(
        &mut self,
        item: &str,
        with_hardirq: bool,
        machine: &Machine,
    ) -> Result<(), Error> {
        if item == "all" {
            self.thread.push(Rule::ALL);
            return Ok(());
        }
        let found = machine.find(item)?;
        let threaded = |handler: &ContextId| machine.threading(handler);
        let lines = found.handlers.iter().filter(|h| threaded(h) != Threading::Yes);
        let lines = lines.filter_map(|handler| machine.interrupts.line(handler.irq?));
        let nested: Vec<_> =
            lines.filter(|row| row.may_be_nested()).filter_map(|row| row.irq).collect();
        self.may_be_nested.extend(&nested);
        if !with_hardirq
            && nested.is_empty()
            && found.handlers.iter().all(|h| threaded(h) == Threading::No)
        {
            return Err(Error::usage(message!(
                "{item:?} has no threaded handler; select it with {} or {}",
                Setting::Hardirq,
                Setting::Irq
            )));
        }
        if !with_hardirq && found.handlers.iter().any(|h| threaded(h) == Threading::Unknown) {
            let message = format!(
                "kernel threads can't be seen from here, so {item:?} gets a row only if it has a thread that runs"
            );
            self.warnings.push(Warning::new(WarningKind::ThreadsHidden, message).about(item));
        }
        if !found.rule.is_glob() {
            let sure = found.handlers.iter().filter(|handler| threaded(handler) == Threading::Yes);
            self.named.extend(sure.map(|h| ContextId { context: Context::Thread, ..h.clone() }));
        }
        self.thread.extend(found.handler_rules());
        Ok(())
    }

    fn add_hardirq(&mut self, item: &str, machine: &Machine) -> Result<(), Error> {
        if item == "all" {
            self.hardirq.push(Rule::ALL);
            self.vectors = None;
            return Ok(());
        }
        let found = machine.find(item)?;
        let left_out = found.handlers.iter().find(|handler| {
            !self.matches(Context::Thread, handler.irq, handler.action, &handler.name)
                && matches!(machine.threading(handler), Threading::Yes | Threading::Perhaps)
        });
        if let Some(handler) = left_out {
            let message = message!(
                "{:?} runs threaded, and {} leaves its thread out; {} includes it",
                handler.name,
                Setting::Hardirq,
                Setting::Irq.with(item)
            );
            self.warnings.push(Warning::new(WarningKind::ThreadLeftOut, message).about(item));
        }
        self.hardirq.extend(found.handler_rules());
        if let Some(labels) = &mut self.vectors {
            labels.extend(found.vectors.iter().map(|vector| vector.name.clone()));
        }
        let (untimed, vectors): (Vec<_>, Vec<_>) =
            found.vectors.into_iter().partition(|vector| machine.untimed.contains(&*vector.name));
        if found.handlers.is_empty() && vectors.is_empty() {
            self.only_untimed.push(item.into());
        }
        if !found.rule.is_glob() {
            self.named.extend(found.handlers.into_iter().chain(vectors));
            self.named_untimed.extend(untimed);
        }
        Ok(())
    }
}

/// What one selector matches now.
struct Found {
    rule: Rule,
    handlers: Vec<ContextId>,
    vectors: Vec<ContextId>,
    /// For the handlers that are selected by their device's name.
    device_rules: Vec<Rule>,
}

impl Found {
    fn handler_rules(&self) -> Vec<Rule> {
        if self.handlers.is_empty() && !self.rule.is_glob() {
            return Vec::new();
        }
        let long =
            self.handlers.iter().filter_map(|handler| self.rule.for_long_name(&handler.name));
        long.chain([self.rule.clone()]).chain(self.device_rules.iter().cloned()).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Threading {
    No,
    Yes,
    /// A thread belongs to this action or to another of the same name.
    Perhaps,
    /// Kernel threads can't be seen from here.
    Unknown,
}

struct Machine<'a> {
    interrupts: &'a Interrupts,
    handlers: Vec<ContextId>,
    vectors: Vec<ContextId>,
    /// The labels of those vectors that have no tracepoints.
    untimed: HashSet<&'a str>,
    /// By line and action. It takes a scan of all processes, which the default selection skips.
    threads: OnceCell<Option<HashMap<(u32, u32), Threading>>>,
    devices: OnceCell<Vec<IrqDevice>>,
}

impl<'a> Machine<'a> {
    fn new(interrupts: &'a Interrupts) -> Self {
        let handlers = interrupts.rows.iter().flat_map(|row| {
            (0..).zip(&row.actions).map(|(index, name)| {
                ContextId::new(Context::Hardirq, name).on_line(row.irq, Some(index))
            })
        });
        let shown =
            interrupts.rows.iter().filter(|row| row.irq.is_none() && row.has_own_interrupts());
        let untimed = shown.clone().filter(|row| !row.measurable()).map(|row| row.label.as_str());
        let mut labels: HashSet<&str> = shown.map(|row| row.label.as_str()).collect();
        if interrupts.is_x86() {
            labels.extend(HIDDEN_X86_VECTORS);
        }
        Self {
            interrupts,
            handlers: handlers.collect(),
            untimed: untimed.collect(),
            vectors: labels
                .into_iter()
                .map(|label| ContextId::new(Context::Vector, label))
                .collect(),
            threads: OnceCell::new(),
            devices: OnceCell::new(),
        }
    }

    /// Takes the first reading of `item` that matches anything, and adds the devices that it names.
    /// Many NICs have a handler `eth0` for the link alone, so that match can't be the whole answer.
    fn find(&self, item: &str) -> Result<Found, Error> {
        let mut readings = Rule::readings(item).map(|rule| {
            let hits = |contexts: &[ContextId]| {
                let hits = contexts.iter().filter(|c| rule.matches(c.irq, c.action, &c.name));
                hits.cloned().collect()
            };
            let (handlers, vectors) = (hits(&self.handlers), hits(&self.vectors));
            Found { handlers, vectors, rule, device_rules: Vec::new() }
        });
        let mut found = readings.find(|it| !it.handlers.is_empty() || !it.vectors.is_empty());
        let is_settled = |it: &Found| it.rule.lines.is_some() || it.handlers.is_empty();
        if !found.as_ref().is_some_and(is_settled)
            && let Some((rule, devices)) = device::find(item, self.devices())
        {
            let [handlers, vectors] = Default::default();
            let found =
                found.get_or_insert(Found { rule, handlers, vectors, device_rules: Vec::new() });
            for device in devices {
                found.handlers.extend(device.handlers.iter().cloned());
                found.device_rules.extend(device::rules(device, &self.handlers));
            }
            found.handlers.sort();
            found.handlers.dedup();
        }
        found.ok_or_else(|| Error::usage(near::explain_miss(item.trim(), self.interrupts)))
    }

    fn devices(&self) -> &[IrqDevice] {
        self.devices.get_or_init(|| self.interrupts.devices())
    }

    fn threading(&self, handler: &ContextId) -> Threading {
        let threads = self.threads.get_or_init(|| {
            let mut by_action = HashMap::new();
            for thread in self.interrupts.threads()? {
                let sure = thread.actions.len() == 1;
                let threading = if sure { Threading::Yes } else { Threading::Perhaps };
                by_action.extend(thread.actions.iter().map(|&a| ((thread.irq, a), threading)));
            }
            Some(by_action)
        });
        let Some(threads) = threads else { return Threading::Unknown };
        let thread = handler.irq.zip(handler.action).and_then(|key| threads.get(&key));
        thread.copied().unwrap_or(Threading::No)
    }
}
