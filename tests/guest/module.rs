//! Drives the test module.

use std::cell::Cell;
use std::fs::{self, File};
use std::time::Duration;

use perf_irq_tests::{Context, Result, skip, wait_until};
use rustix::system::{delete_module, finit_module};

use crate::machine::{Guest, on_cpu, write};

const CONTROL: &str = "/proc/irq_lab";
const ROUTINES: &str = "/proc/irq_lab_routines";
const MODULE: &str = "/lab/irq_lab.ko";

/// The module's tracepoint, which each context fires `marks=` times a call.
pub const MARK: &str = "irq_lab:lab_mark";

pub fn command(words: impl AsRef<str>) -> Result {
    let words = words.as_ref();
    fs::write(CONTROL, words).with_context(|| format!("the module refused `{words}`"))
}

/// The loaded module. Dropping it frees all its actions.
pub struct Lab {
    next_id: Cell<u32>,
}

impl Lab {
    pub fn load() -> Result<Self> {
        if !fs::exists(MODULE)? {
            return skip("the test module can't be built for this kernel");
        }
        // A test that timed out, or whose events were still open, may have left it loaded.
        wait_until("the module to unload", || {
            Ok(!fs::exists(CONTROL)? || delete_module(c"irq_lab", 0).is_ok())
        })?;
        finit_module(File::open(MODULE)?, c"", 0).context("can't load the module")?;
        Ok(Self { next_id: Cell::new(0) })
    }

    /// Sends `cpu` interrupts that pass no tracepoint, from CPU 0. /proc counts them as PIW.
    pub fn send_untraced(&self, cpu: u32, count: u64) -> Result {
        on_cpu(0, || command(format!("piw {cpu} {count}")))
    }

    /// Requests an action: a line such as `pci0`, then the options of irq_lab.h.
    /// A PCI line is sent to [`Guest::target_cpu`].
    pub fn add(&self, description: impl AsRef<str>) -> Result<Action> {
        let (id, description) = (self.next_id.get(), description.as_ref());
        self.next_id.set(id + 1);
        command(format!("add {id} {description}"))?;
        let table = table()?;
        let ours = table.iter().find(|entry| entry.id == id).context("the action is not listed")?;
        let index = table.iter().filter(|entry| entry.irq == ours.irq).count() as u64 - 1;
        let action = Action { id, irq: ours.irq, index, name: ours.name.clone() };
        if description.starts_with("pci") && index == 0 && Guest::this().x86 {
            action.send_to(Guest::this().target_cpu())?;
        }
        Ok(action)
    }
}

/// Changes a routine: one of the module's callbacks or plain functions, by its name.
pub fn tune(routine: &str, options: impl AsRef<str>) -> Result {
    command(format!("tune {routine} {}", options.as_ref()))
}

/// Has the kernel call a routine `count` times, one after the other.
pub fn run(routine: &str, count: u64) -> Result {
    command(format!("run {routine} {count}"))
}

/// How often a routine has run since the module was loaded, by its own count.
pub fn runs(routine: &str) -> Result<u64> {
    let table = fs::read_to_string(ROUTINES)?;
    let count = table.lines().find_map(|line| line.strip_prefix(routine)?.strip_prefix(' '));
    Ok(count.with_context(|| format!("no routine {routine}"))?.parse()?)
}

impl Drop for Lab {
    fn drop(&mut self) {
        // If this fails, the next load tries again.
        let _ = delete_module(c"irq_lab", 0);
    }
}

pub struct Action {
    pub id: u32,
    pub irq: u64,
    /// Its place on the line, when it was added.
    pub index: u64,
    pub name: String,
}

impl Action {
    /// `line:index`, as perf-irq takes it.
    pub fn selector(&self) -> String {
        format!("{}:{}", self.irq, self.index)
    }

    /// Raises `count` interrupts for this action, each after the last has been dealt with.
    pub fn fire(&self, count: u64) -> Result {
        command(format!("fire {} {count}", self.id))
    }

    /// The same from [`Guest::target_cpu`], so that the interrupts hit the caller.
    pub fn fire_at_self(&self, count: u64) -> Result {
        on_cpu(Guest::this().target_cpu(), || self.fire(count))
    }

    /// Raises interrupts from a timer, until the period is set to zero.
    pub fn every(&self, period: Duration) -> Result {
        command(format!("every {} {}", self.id, period.as_micros()))
    }

    pub fn set(&self, options: impl AsRef<str>) -> Result {
        command(format!("set {} {}", self.id, options.as_ref()))
    }

    pub fn remove(&self) -> Result {
        command(format!("del {}", self.id))
    }

    /// Sets its line's affinity. On x86 only a later interrupt moves it, so this raises some.
    pub fn send_to(&self, cpu: u32) -> Result {
        write(&format!("/proc/irq/{}/smp_affinity_list", self.irq), cpu)?;
        let effective = format!("/proc/irq/{}/effective_affinity_list", self.irq);
        wait_until("the line to move", || {
            self.fire(1)?;
            Ok(fs::read_to_string(&effective)?.trim() == cpu.to_string())
        })?;
        // One may already have been on its way to the old CPU.
        self.fire(2)
    }

    /// What the module itself has counted.
    pub fn truth(&self) -> Result<Truth> {
        table()?.into_iter().find(|entry| entry.id == self.id).context("the action is gone")
    }
}

/// A row of /proc/irq_lab.
pub struct Truth {
    id: u32,
    irq: u64,
    name: String,
    pub calls: u64,
    pub tasklet_runs: u64,
    /// Tasklet runs during which the task was preempted.
    pub preempted: u64,
}

fn table() -> Result<Vec<Truth>> {
    let parse = |line: &str| {
        let fields: Vec<_> = line.splitn(8, ' ').collect();
        Ok(Truth {
            id: fields[0].parse()?,
            irq: fields[1].parse()?,
            calls: fields[2].parse()?,
            tasklet_runs: fields[5].parse()?,
            preempted: fields[6].parse()?,
            name: fields[7].into(),
        })
    };
    fs::read_to_string(CONTROL)?.lines().skip(1).map(parse).collect()
}
