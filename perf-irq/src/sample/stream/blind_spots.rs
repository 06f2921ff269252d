//! What can't be sampled. Hardirq handlers run with interrupts off: only an NMI gets in.

use std::path::Path;

use crate::Setting::{Events, Stacks};
use crate::backend::ebpf::Gate;
use crate::namespace::Interrupts;
use crate::{Context, Message, message};
use perf_core::internal::Arch;
use perf_core::{Attr, Event, EventClass};

use super::{SampledEvent, limit_warning, rate};
use crate::{Error, Warning};

fn what_works() -> Message {
    message!(
        "What does work there: a hardware event such as {} on x86, or \
    on arm64 booted with irqchip.gicv3_pseudo_nmi=1 (a virtual machine needs a virtual PMU); \
    tracepoints such as {} {Stacks}; `perf-irq stat` or `trace` for their time; \
    and `perf-irq stat --inside FUNC` for the calls and time of chosen functions within them, which needs no PMU",
        Events.with("cycles"),
        Events.with("irq:softirq_raise")
    )
}

fn boot_option(is_it: impl Fn(&str) -> bool) -> bool {
    std::fs::read_to_string("/proc/cmdline").is_ok_and(|text| text.split_whitespace().any(is_it))
}

fn counters_raise_nmis() -> bool {
    let file_has = |path, text| std::fs::read_to_string(path).is_ok_and(|all| all.contains(text));
    let asks = |option: &str| {
        let value = option
            .replace('-', "_")
            .strip_prefix("irqchip.gicv3_pseudo_nmi=")
            .map(str::to_lowercase);
        value.is_some_and(|value| value.starts_with(['1', 'y', 't']) || value == "on")
    };
    // A kernel that was built without pseudo-NMIs ignores the option, and lacks its parser.
    Arch::of_kernel().is_x86()
        || (boot_option(asks)
            && file_has("/proc/interrupts", "GICv3")
            && file_has("/proc/kallsyms", "enable_pseudo_nmi"))
}

pub(super) fn fires_from_interrupt(event: &Event, attr: &Attr) -> bool {
    rate::is_timer(attr) || (event.class() == EventClass::Hardware && !counters_raise_nmis())
}

fn selects_a_running_thread(gate: &Gate) -> bool {
    let Ok(interrupts) = Interrupts::read(Path::new("/")) else { return true };
    let Some(threads) = interrupts.threads() else { return true };
    threads.iter().any(|thread| {
        thread.actions.iter().any(|&action| {
            let name =
                interrupts.line(thread.irq).and_then(|line| line.actions.get(action as usize));
            let id = crate::ContextId::new(Context::Thread, name.map_or("", |n| n));
            gate.selects(&id.on_line(Some(thread.irq), Some(action)))
        })
    })
}

/// Refuses if nothing that is selected can be sampled, and else names what can't.
pub(super) fn check(
    gate: &Gate,
    events: &[SampledEvent],
    chosen: bool,
) -> Result<Vec<Warning>, Error> {
    let sampling = || events.iter().filter(|event| event.attr.sample_period > 0);
    let names: Vec<_> = sampling().filter(|e| e.from_timer).map(|e| e.event.name()).collect();
    let blind = match (gate.wants(Context::Hardirq), gate.wants(Context::Vector)) {
        (true, true) => Some("hardirq handlers and system vectors"),
        (true, false) => Some("hardirq handlers"),
        (false, true) => Some("system vectors"),
        (false, false) => None,
    };
    let mut warnings = Vec::new();
    let Some(first) = names.first() else { return Ok(Vec::new()) };
    let (all_blind, names) = (names.len() == sampling().count(), names.join(" and "));
    if let Some(blind) = blind {
        let why = format!("{names} can't sample inside {blind}, which run with interrupts off");
        let has_others =
            [Context::Softirq, Context::Napi, Context::Work].into_iter().any(|it| gate.wants(it));
        if all_blind && !has_others && !selects_a_running_thread(gate) {
            let message = message!("{why}, and nothing else is selected. {}", what_works());
            let is_mistake = chosen && sampling().all(|event| rate::is_timer(&event.attr));
            return Err(if is_mistake { Error::usage(message) } else { Error::machine(message) });
        }
        warnings
            .push(format!("{why}: the profile is blind to them, and shows softirqs and threads"));
    }
    if gate.wants(Context::Thread) && boot_option(|option| option == "threadirqs") {
        let is_realtime =
            rustix::system::uname().version().to_string_lossy().contains("PREEMPT_RT");
        if !is_realtime {
            warnings.push(format!("{first} is blind to handlers that `threadirqs` forces into threads: they run with interrupts off"));
        }
    }
    Ok(warnings.into_iter().map(limit_warning).collect())
}
