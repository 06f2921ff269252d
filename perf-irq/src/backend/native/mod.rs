//! The `PERF_EVENT_IOC_SET_HARDIRQ` ABI, with which the kernel itself starts a counter when a
//! handler is entered and stops it on the way out.

mod abi;
mod plan;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use perf_core::{CounterSet, OpenOptions, Root};
use plan::Plan;

use super::unbound::counting::{Counting, Place};
use super::{Engine, Request, Running, Span};
use crate::namespace::Interrupts;
use crate::{Backend, Error, Row, Setting, Snapshot, Warning, WarningKind, message};

pub use abi::NativeAbi;

/// Whether the running kernel has the ABI.
pub(crate) fn is_present() -> bool {
    NativeAbi::probe() == NativeAbi::Present
}

/// Whether the ABI is here and gives the rows that the request asks for. The ABI gives one total
/// for each event, so the request must select a single handler.
pub(crate) fn can_serve(request: &Request) -> bool {
    let plan = || Plan::new(request, &read_interrupts(&Root::host())?);
    // Reading /proc/interrupts is slow on a large machine, so it comes last.
    plan::check_options(request).is_ok()
        && is_present()
        && plan().is_ok_and(|plan| plan.handlers.len() == 1 && !plan.is_partial)
}

pub(crate) fn start(request: &Request) -> Result<Running, Error> {
    Ok(Running::new(Native::start(request, Root::host())?))
}

struct Native {
    counting: Counting,
    root: Root,
    /// Each bound line with the actions that it had at the start. A mask selects actions by
    /// position, so it goes wrong if they change.
    lines: Vec<(u32, Vec<String>)>,
}

impl Native {
    fn start(request: &Request, root: Root) -> Result<Self, Error> {
        let why = match NativeAbi::probe() {
            NativeAbi::Present => None,
            NativeAbi::Absent => Some("this kernel lacks it, as all mainline kernels do".into()),
            NativeAbi::Unknown(why) => Some(why),
        };
        if let Some(why) = why {
            return Err(Error::machine(message!(
                "can't use the native ABI (PERF_EVENT_IOC_SET_HARDIRQ): {why}; leave {} out to use eBPF",
                Setting::Backend
            )));
        }
        let interrupts = read_interrupts(&root)?;
        let plan = Plan::new(request, &interrupts)?;
        let row = Row::total(&plan.handlers).unwrap_or_default();
        let mut counting = Counting::new(request, Backend::Native, &root)?;
        plan.warnings.iter().for_each(|warning| counting.warn(warning.clone()));
        for cpu in counting.cpus.clone().iter() {
            let options = OpenOptions::cpu(cpu).adjust(abi::set_hardirq_flag);
            let counters =
                CounterSet::open(request.events.groups(), options, |_, on| on.serves(cpu))?;
            for (event, counter) in counters.counters() {
                abi::bind(counter, &plan.bindings).map_err(|error| {
                    let name = request.events.events().nth(event).map_or("", |event| event.name());
                    Error::machine(format!(
                        "the kernel refused to bind {name} on CPU {cpu}: {error}; if a handler has \
                         just been removed, try again"
                    ))
                    .with_source(error)
                })?;
            }
            counting.add(&row, Place::whole_cpu(cpu, counters));
        }
        counting.begin(true)?;
        let lines = plan.bindings.iter().map(|binding| binding.irq as u32);
        let lines = lines.map(|irq| (irq, actions_of(&interrupts, irq).to_vec())).collect();
        Ok(Self { counting, root, lines })
    }
}

impl Engine for Native {
    fn read(&mut self, span: Span) -> Result<Snapshot, Error> {
        let interrupts = read_interrupts(&self.root)?;
        for (irq, actions) in &self.lines {
            if actions_of(&interrupts, *irq) != actions {
                let message = format!(
                    "the handlers of line {irq} have changed, so the counts may be another's"
                );
                self.counting.warn(Warning::new(WarningKind::HandlersChanged, message).about(irq));
            }
        }
        self.counting.read(span)
    }

    fn reset(&mut self) -> Result<(), Error> {
        self.counting.reset()
    }
}

fn read_interrupts(root: &Root) -> Result<Interrupts, Error> {
    Interrupts::read(&root.path("/"))
}

fn actions_of(interrupts: &Interrupts, irq: u32) -> &[String] {
    interrupts.line(irq).map_or(&[], |line| &line.actions)
}
