//! The offsets that are found without BTF are those that this kernel's BTF gives.

use perf_irq_tests::{Result, Test, ensure, perf_irq};

use crate::machine::Guest;
use crate::measure::noted;
use crate::module::Lab;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.btf && guest.x86 => [offsets_on_x86_are_btfs],
        guest.btf && guest.arm64 && guest.debian => [offsets_on_arm64_are_btfs],
    ]
}

fn offsets_on_x86_are_btfs() -> Result {
    check(&["task_struct.cpu"])
}

/// With one CPU, nothing shows where a task keeps its CPU's number.
fn offsets_on_arm64_are_btfs() -> Result {
    check(&[])
}

/// `--btf` refuses a file that differs in any member that was found.
fn check(more: &[&str]) -> Result {
    let lab = Lab::load()?;
    let _shared = [lab.add("pci0 threaded=1")?, lab.add("pci0")?];
    let run = noted(perf_irq("list irqs -v --btf /sys/kernel/btf/vmlinux").run()?).ok()?;
    let last_of_each_step = [
        "task_struct.thread.sp",
        "kthread.data",
        "irqaction.name",
        "hrtimer_clock_base.offset",
        "timer_list.function",
        "work_struct.func",
        "napi_struct.poll",
        "net_device.name",
    ];
    for member in last_of_each_step.iter().chain(more) {
        ensure!(run.stderr.contains(member), "{member} was not found");
    }
    Ok(())
}
