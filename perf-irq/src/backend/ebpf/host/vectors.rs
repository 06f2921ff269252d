//! The interrupts that /proc/interrupts shows by label: x86 vectors, and the IPIs of Arm.

use std::collections::BTreeMap;
use std::fs;

use perf_ebpf::layout::Kind;
use perf_ebpf::settings::Settings;

use crate::namespace::Interrupts;

/// Each x86 vector's number (stable since Linux 4.17), label, and tracepoint prefix.
pub(crate) const X86: [(u32, &str, &str); 11] = [
    (0xec, "LOC", "local_timer"),
    (0xf4, "DFR", "deferred_error_apic"),
    (0xf6, "IWI", "irq_work"),
    (0xf7, "PLT", "x86_platform_ipi"),
    (0xf9, "THR", "threshold_apic"),
    (0xfa, "TRM", "thermal_apic"),
    (0xfb, "CAL", "call_function_single"),
    (0xfc, "CAL", "call_function"),
    (0xfd, "RES", "reschedule"),
    (0xfe, "ERR", "error_apic"),
    (0xff, "SPU", "spurious_apic"),
];

/// A vector of x86 that has no tracepoints, and is timed by probing its function.
pub(crate) struct FunctionVector {
    number: u32,
    pub label: &'static str,
    /// The function's possible names: each kind of hypervisor has its own.
    pub functions: &'static [&'static str],
    /// Under some hypervisors, the tick or every device arrives by it.
    pub can_be_main_path: bool,
}

pub(crate) static X86_FUNCTIONS: [FunctionVector; 4] = [
    FunctionVector {
        number: 0xed,
        label: "HVS",
        functions: &["__sysvec_hyperv_stimer0"],
        can_be_main_path: true,
    },
    FunctionVector {
        number: 0xee,
        label: "HRE",
        functions: &["__sysvec_hyperv_reenlightenment"],
        can_be_main_path: false,
    },
    FunctionVector {
        number: 0xf1,
        label: "PIW",
        functions: &["__sysvec_kvm_posted_intr_wakeup_ipi"],
        can_be_main_path: false,
    },
    FunctionVector {
        number: 0xf3,
        label: "HYP",
        functions: &[
            "__sysvec_hyperv_callback",
            "__sysvec_xen_hvm_callback",
            "__sysvec_acrn_hv_callback",
            "__sysvec_kvm_asyncpf_interrupt",
        ],
        can_be_main_path: true,
    },
];

/// The vectors that a healthy machine may never see.
pub(crate) const RARE: [&str; 6] = ["DFR", "PLT", "THR", "TRM", "ERR", "SPU"];

/// A spurious interrupt can come with any number.
pub(crate) fn x86_label(vector: u32) -> &'static str {
    let traced = X86.iter().map(|(number, label, _)| (*number, *label));
    let mut all = traced.chain(X86_FUNCTIONS.iter().map(|it| (it.number, it.label)));
    all.find(|(number, _)| *number == vector).map_or("SPU", |(_, label)| label)
}

/// The value for [`Settings::vectors`].
pub(crate) fn x86_mask(is_wanted: impl Fn(&str) -> bool) -> u64 {
    (0xc0..=0xff)
        .filter(|vector| is_wanted(x86_label(*vector)))
        .fold(0, |mask, vector| mask | 1 << (vector % 64))
}

/// The lines that carry IPIs, with their labels. /proc/interrupts hides their numbers.
pub(crate) fn ipi_lines(interrupts: &Interrupts) -> BTreeMap<u32, String> {
    if !interrupts.rows.iter().any(|row| row.label == "IPI0") {
        return BTreeMap::new();
    }
    let read = |irq, file| fs::read_to_string(format!("/sys/kernel/irq/{irq}/{file}")).ok();
    // The IPIs are the first lines that the kernel allocates.
    let hidden = (0..64).filter(|irq| interrupts.line(*irq).is_none());
    let ipis =
        hidden.filter(|irq| read(*irq, "actions").is_some_and(|actions| actions.trim() == "IPI"));
    ipis.filter_map(|irq| Some((irq, format!("IPI{}", read(irq, "hwirq")?.trim())))).collect()
}

/// The label of the IPI that carries remote function calls.
pub(crate) fn call_label(interrupts: &Interrupts) -> String {
    let row = interrupts.rows.iter().find(|row| row.description.starts_with("Function call"));
    row.map_or("CAL", |row| &row.label).into()
}

/// Tells the programs in which contexts each kind of IPI arrives.
pub(crate) fn set_ipi_contexts(
    settings: &mut Settings,
    interrupts: &Interrupts,
    lines: &BTreeMap<u32, String>,
) {
    if interrupts.is_x86() {
        [settings.reschedule_ipi, settings.call_ipi, settings.single_call_ipi, settings.work_ipi] =
            [0xfd, 0xfc, 0xfb, 0xf6].map(|vector| Kind::Vector.context(vector));
        return;
    }
    let described = |text: &str| {
        let row = interrupts.rows.iter().find(|row| row.description.starts_with(text))?;
        lines
            .iter()
            .find(|(_, label)| **label == row.label)
            .map(|(irq, _)| Kind::Hardirq.context(*irq))
    };
    [settings.reschedule_ipi, settings.call_ipi, settings.work_ipi] =
        ["Rescheduling", "Function call", "IRQ work"].map(|text| described(text).unwrap_or(0));
}
