//! Turns a request into the action masks of the native ABI, and notes what the ABI can't do.

use perf_core::{Event, EventClass};

use super::abi::{ALL_ACTIONS, Binding};
use crate::backend::{Request, Scope};
use crate::namespace::Interrupts;
use crate::selection::Selection;
use crate::{Context, ContextId, Error, Row, Split, Warning, WarningKind};

pub(super) struct Plan {
    pub bindings: Vec<Binding>,
    /// A row for each selected action, without counts.
    pub handlers: Vec<Row>,
    pub warnings: Vec<Warning>,
    /// Whether contexts that were asked for go unmeasured.
    pub is_partial: bool,
}

impl Plan {
    pub fn new(request: &Request, interrupts: &Interrupts) -> Result<Self, Error> {
        check_options(request)?;
        let selection = request.selectors.resolve(interrupts)?;
        if let Some(named) = selection.named.iter().find(|n| n.context != Context::Hardirq) {
            return Err(cannot(format_args!("measure the {} {:?}", named.context, named.name)));
        }
        let (bindings, handlers) = bind(&selection, interrupts)?;
        if handlers.is_empty() {
            return Err(cannot("measure anything but handlers, and none is selected"));
        }
        let mut warnings = selection.warnings.clone();
        let left_out = [(Context::Vector, "system vectors"), (Context::Thread, "threads")];
        let left_out: Vec<&str> = (left_out.into_iter().chain([(Context::Softirq, "softirqs")]))
            .filter_map(|(context, name)| selection.wants(context).then_some(name))
            .collect();
        if !left_out.is_empty() {
            let message = format!("the native ABI does not measure {}", left_out.join(" or "));
            warnings.push(Warning::new(WarningKind::BackendLimit, message).about("contexts"));
        }
        if handlers.len() > 1 {
            let count = handlers.len();
            let message = format!("the native ABI gives one total for all {count} handlers");
            warnings.push(Warning::new(WarningKind::BackendLimit, message).about("handlers"));
        }
        Ok(Self { bindings, handlers, warnings, is_partial: !left_out.is_empty() })
    }
}

/// The checks that need only the request, and not /proc/interrupts.
pub(super) fn check_options(request: &Request) -> Result<(), Error> {
    let has_victims = [&request.pids, &request.tids].iter().any(|ids| !ids.is_empty());
    let unavailable = [
        (request.scope != Scope::Contexts, "count outside interrupts"),
        (!request.selectors.softirq.is_empty(), "measure softirqs"),
        (!request.selectors.napi.is_empty(), "measure NAPI threads"),
        (!request.selectors.workqueue.is_empty(), "measure work items"),
        (has_victims || !request.cgroups.is_empty(), "tell who was interrupted"),
        (request.splits.iter().any(|split| split.makes_parts()), "see inside a context"),
        (request.splits.iter().any(|split| *split != Split::Cpu), "split rows but by CPU"),
        (request.latency, "measure latency"),
        (request.trace.is_some() || request.event_histogram.is_some(), "see single calls"),
        (request.events.is_empty(), "give calls or time, and there is no hardware event to count"),
    ];
    if let Some((_, what)) = unavailable.iter().find(|(asked, _)| *asked) {
        return Err(cannot(what));
    }
    match request.events.events().find(|event| !is_on_the_core_pmu(event)) {
        Some(event) => {
            Err(cannot(format_args!("bind {}, only the CPU's own counters", event.name())))
        }
        None => Ok(()),
    }
}

fn is_on_the_core_pmu(event: &Event) -> bool {
    let is_core = |pmu: &str| pmu.starts_with("cpu") || pmu.starts_with("armv");
    event.class() == EventClass::Hardware
        && !event.is_topdown_metric()
        && event.instances().iter().all(|instance| is_core(instance.pmu()))
}

fn bind(selection: &Selection, interrupts: &Interrupts) -> Result<(Vec<Binding>, Vec<Row>), Error> {
    let (mut bindings, mut handlers) = (Vec::new(), Vec::new());
    for line in interrupts.rows.iter().filter(|line| line.measurable()) {
        let Some(irq) = line.irq else { continue };
        let is_selected = |(action, name): &(u32, &String)| {
            selection.matches(Context::Hardirq, line.irq, Some(*action), name)
        };
        let selected: Vec<(u32, &String)> = (0..).zip(&line.actions).filter(is_selected).collect();
        let actions = match selected.len() {
            0 => continue,
            all if all == line.actions.len() => Some(ALL_ACTIONS),
            _ => selected.iter().try_fold(0, |mask, (n, _)| Some(mask | 1u64.checked_shl(*n)?)),
        };
        let actions = actions.ok_or_else(|| cannot("single out an action past a line's 64th"))?;
        bindings.push(Binding { irq: irq as i32, actions });
        handlers.extend(selected.into_iter().map(|(action, name)| {
            Row::from(ContextId::new(Context::Hardirq, name).on_line(line.irq, Some(action)))
        }));
    }
    Ok((bindings, handlers))
}

fn cannot(what: impl std::fmt::Display) -> Error {
    Error::usage(format!("the native ABI can't {what}; that takes the eBPF back end"))
}
