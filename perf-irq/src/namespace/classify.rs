//! Which rows can be measured, and which count the same interrupts as another.

use std::collections::HashSet;

use super::InterruptRow;

/// The labels of the x86 vectors that have entry and exit tracepoints.
const X86_VECTORS: [&str; 10] =
    ["LOC", "RES", "CAL", "IWI", "SPU", "ERR", "PLT", "TRM", "THR", "DFR"];

/// Vectors that every x86 machine has, but that /proc/interrupts may leave out until they fire.
pub(crate) const HIDDEN_X86_VECTORS: [&str; 3] = ["SPU", "ERR", "PLT"];

/// Rows of x86 that count the APIC driver's retries and workarounds, and not interrupts.
pub(super) const NOT_INTERRUPTS: [&str; 2] = ["RTR", "MIS"];

/// Other architectures have a `LOC` too, under another description.
pub(super) const X86_DESCRIPTIONS: [(&str, &str); 8] = [
    ("LOC", "Local timer interrupts"),
    ("RES", "Rescheduling interrupts"),
    ("CAL", "Function call interrupts"),
    ("TLB", "TLB shootdowns"),
    ("IWI", "IRQ work interrupts"),
    ("HYP", "Hypervisor callback interrupts"),
    ("MCP", "Machine check polls"),
    ("PIN", "Posted-interrupt notification event"),
];

/// Any row of x86 identifies the architecture, since a copy may hold only a few.
pub(super) fn is_x86(rows: &[InterruptRow]) -> bool {
    let has = |label: &&str| rows.iter().any(|row| row.label == *label);
    // Only x86 has these together, and they tell it in a copy that has lost its descriptions.
    ["LOC", "CAL", "TLB"].iter().all(has)
        || rows.iter().any(|row| X86_DESCRIPTIONS.contains(&(&row.label, &row.description)))
}

/// Older kernels leave shootdowns out of `CAL`, which shows in a `TLB` that is the larger. On newer
/// ones that only means that one IPI brought several; all that have the row `NPI` are such.
fn counts_tlb_apart(rows: &[InterruptRow]) -> bool {
    let row = |label| rows.iter().find(|row| row.label == label);
    let (Some(tlb), Some(cal), None) = (row("TLB"), row("CAL"), row("NPI")) else { return false };
    tlb.total() > cal.total()
}

/// Only a pasted copy can come from a kernel older than those that perf-irq runs on.
pub(super) fn classify(rows: &mut [InterruptRow], cpus: usize, is_copy: bool) {
    let machine =
        Machine { tlb_apart: is_copy && counts_tlb_apart(rows), ..Machine::of(rows, cpus) };
    for row in rows {
        row.overlaps = machine.overlap(row);
        row.unmeasurable = machine.obstacle(row);
    }
}

struct Machine {
    cpus: usize,
    x86: bool,
    tlb_apart: bool,
    labels: HashSet<String>,
    /// The handlers of Xen's event channels, without the CPU's number.
    xen_handlers: HashSet<String>,
}

impl Machine {
    fn of(rows: &[InterruptRow], cpus: usize) -> Self {
        let named = rows.iter().filter(|row| row.irq.is_none());
        let xen = rows.iter().filter(|row| row.description.starts_with("xen-"));
        let stem = |name: &String| name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        Self {
            cpus,
            x86: is_x86(rows),
            tlb_apart: false,
            labels: named.map(|row| row.label.clone()).collect(),
            xen_handlers: xen.flat_map(|row| &row.actions).map(stem).collect(),
        }
    }

    fn overlap(&self, row: &InterruptRow) -> Option<String> {
        let existing =
            |label: &str| (label != row.label && self.labels.contains(label)).then(|| label.into());
        if row.irq.is_some() {
            // s390 delivers MSIs as adapter interrupts.
            return existing("AIO");
        }
        // An s390 detail row names its class: `[EXT] Clock Comparator`.
        if let Some((class, _)) = row.description.strip_prefix('[').and_then(|d| d.split_once(']'))
        {
            return existing(class);
        }
        let xen_lines = |present: bool| present.then(|| "the Xen event lines".into());
        match row.label.as_str() {
            _ if !self.x86 => None,
            "TLB" if !self.tlb_apart => existing("CAL"),
            "PMI" => existing("NMI"),
            "PMN" => Some("the MSI lines that it delivers".into()),
            "MCP" => existing("LOC"),
            "HYP" => xen_lines(!self.xen_handlers.is_empty()),
            "RES" => xen_lines(self.xen_handlers.contains("resched")),
            "CAL" => xen_lines(self.xen_handlers.contains("callfunc")),
            "IWI" => xen_lines(self.xen_handlers.contains("irqwork")),
            _ => None,
        }
    }

    fn obstacle(&self, row: &InterruptRow) -> Option<String> {
        if row.irq.is_some() {
            return row.actions.is_empty().then(|| "it has no handler".into());
        }
        if let Some(other) = &row.overlaps {
            return Some(format!("it is part of {other}"));
        }
        let ipi = row.label.strip_prefix("IPI").is_some_and(|index| index.parse::<u32>().is_ok());
        let traced = (self.x86 && X86_VECTORS.contains(&row.label.as_str()))
            || (ipi && row.counts.len() == self.cpus);
        (!traced).then(|| "it has no tracepoints".into())
    }
}

/// Parts of the names of controllers that interrupt a CPU themselves.
const ROOT_CONTROLLERS: [&str; 13] = [
    "pic", "gic", "its", "msi", "intc", "aic", "xics", "xive", "xen", "dmar", "amd-vi", "iommu",
    "armctrl",
];

impl InterruptRow {
    fn controller(&self) -> String {
        self.description.split_whitespace().next().unwrap_or_default().to_lowercase()
    }

    /// Whether the line's handlers may run in another line's thread. /proc does not tell for sure.
    pub(crate) fn may_be_nested(&self) -> bool {
        let controller = self.controller();
        self.irq.is_some() && !ROOT_CONTROLLERS.iter().any(|root| controller.contains(root))
    }

    /// Whether its controller is reached over I2C or SPI, as in `1-0020` and `spi0.1`. Reading such
    /// a controller sleeps, so its lines' handlers run in the thread of its own line.
    pub(crate) fn is_on_slow_bus(&self) -> bool {
        let controller = self.controller();
        let is_i2c = controller.split_once('-').is_some_and(|(bus, address)| {
            bus.parse::<u32>().is_ok()
                && address.len() == 4
                && u16::from_str_radix(address, 16).is_ok()
        });
        self.irq.is_some()
            && (is_i2c || controller.starts_with("spi") || controller.contains("regmap"))
    }
}
