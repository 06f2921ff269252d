//! What the CPU can count.

use perf_core::internal::Arch;
use perf_core::internal::{hardware_counters, spin_check, watchdog_note};
use perf_core::{EventList, OpenErrorKind};

use super::finding::{Finding, Status, booted_with};

pub fn pmu_and_counters() -> (Finding, Finding) {
    let count = match hardware_counters() {
        Ok(count) => count,
        Err(error) if error.kind() == OpenErrorKind::NotSupported => {
            let pmu = Finding::limited(
                "none, so no hardware events; calls, times and software events work",
                "in a virtual machine, have the hypervisor expose the PMU (QEMU: -cpu host)",
            );
            return (pmu, Finding::new(Status::Unknown, "this takes a PMU"));
        }
        Err(error) => {
            let pmu = Finding::from_error(Status::Unknown, error);
            return (pmu, Finding::new(Status::Unknown, "this takes a PMU that can be opened"));
        }
    };
    let pmu = match spin_check() {
        Some(warning) => Finding::from_error(Status::Limited, warning),
        None => Finding::ok(core_pmus()),
    };
    let counters = format!("{count} hardware events fit at once");
    let counters = match watchdog_note() {
        Some(note) => Finding::from_error(Status::Limited, format_args!("{counters}, but {note}")),
        None => Finding::ok(counters),
    };
    (pmu, counters)
}

fn core_pmus() -> String {
    let cycles = "cycles".parse::<EventList>().unwrap_or_default();
    let names = cycles.events().flat_map(|event| event.instances()).map(|on| match on.cpus() {
        Some(cpus) => format!("{} on CPUs {cpus}", on.pmu()),
        None => on.pmu().to_owned(),
    });
    names.collect::<Vec<_>>().join(", ")
}

/// A sample lands inside a hardirq handler only if the PMU's interrupt is an NMI.
pub fn nmi_sampling(pmu: &Finding) -> Finding {
    const BLIND: &str = "samples can land in softirqs and threads, but not in hardirq handlers";
    let asks_for_nmis = |word: &str| {
        let value = word.strip_prefix("irqchip.gicv3_pseudo_nmi=");
        value.is_some_and(|value| value.starts_with(['1', 'y', 'Y']) || value == "on")
    };
    let arch = Arch::of_kernel();
    match pmu.status {
        Status::Unknown => Finding::new(Status::Unknown, "this takes a PMU that can be opened"),
        Status::Limited | Status::Failed => Finding::limited(BLIND, "get a working PMU, as above"),
        Status::Ok if arch.is_x86() => {
            Finding::ok("the PMU interrupts by NMI, so samples land inside handlers")
        }
        Status::Ok if arch == Arch::Arm64 && booted_with(asks_for_nmis) => Finding::ok(
            "pseudo-NMIs were asked for; with CONFIG_ARM64_PSEUDO_NMI, samples land inside handlers",
        ),
        Status::Ok if arch == Arch::Arm64 => Finding::limited(
            BLIND,
            "boot a kernel built with CONFIG_ARM64_PSEUDO_NMI=y, with irqchip.gicv3_pseudo_nmi=1",
        ),
        Status::Ok => Finding::new(Status::Unknown, "not known for this architecture"),
    }
}
