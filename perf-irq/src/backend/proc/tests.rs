use std::fs;

use super::*;
use crate::selection::Selector;

/// A made-up /proc.
pub(crate) struct Machine(tempfile::TempDir);

impl Machine {
    pub fn new(rows: &str) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        fs::create_dir(machine.root().join("proc")).unwrap();
        machine.set(rows);
        machine.set_net_rx(0);
        machine
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn set(&self, rows: &str) {
        self.set_on("CPU0 CPU1", rows);
    }

    pub fn set_on(&self, cpus: &str, rows: &str) {
        let zeros = "0 ".repeat(cpus.split(' ').count());
        let text = format!("{cpus}\n{rows}\nLOC: {zeros} Local timer interrupts\n");
        fs::write(self.root().join("proc/interrupts"), text).unwrap();
    }

    pub fn set_net_rx(&self, runs: u64) {
        let text = format!("CPU0 CPU1\nNET_RX: {runs} 0\n");
        fs::write(self.root().join("proc/softirqs"), text).unwrap();
    }
}

pub(crate) fn hardirq(list: &str) -> Selector {
    Selector::new().hardirq(list)
}

fn start(machine: &Machine, selectors: Selector) -> Counter {
    let request = Request { selectors, splits: vec![Split::Cpu], ..Request::default() };
    Counter::start(&request, machine.root()).unwrap()
}

fn rows(snapshot: &Snapshot) -> String {
    let row = |row: &Row| {
        format!("{}@{}={}", row.name.as_ref().unwrap(), row.cpu.unwrap(), row.calls.unwrap())
    };
    snapshot.rows.iter().map(row).collect::<Vec<_>>().join(" ")
}

fn kinds(snapshot: &Snapshot) -> Vec<WarningKind> {
    snapshot.caveats().iter().map(|caveat| caveat.kind).collect()
}

#[test]
fn totals_outgrow_the_kernels_32_bits() {
    let line = |count: u64| format!("9: {} 0  IO-APIC 9-edge  nic", count % (1 << 32));
    let machine = Machine::new(&line(5));
    let mut counter = start(&machine, Selector::default());
    // A larger step than a CPU can take between two readings would mean that the line was freed.
    for step in 1..=1800 {
        machine.set(&line(5 + step * 5_000_000));
        assert_eq!(rows(&counter.read(Span::Interval).unwrap()), "nic@0=5000000");
    }
    let total = counter.read(Span::Total).unwrap();
    assert_eq!((rows(&total).as_str(), total.rows[0].time_ns), ("nic@0=9000000000", None));
}

#[test]
fn each_interrupt_is_counted_once() {
    let table = |n: u64| {
        let labels = ["NMI", "PMI", "PMN", "RTR", "MIS"].map(|label| format!("{label}: 0 {n} x"));
        format!("9: 0 {n}  IR-PCI-MSI 9-edge  nic\n{}", labels.join("\n"))
    };
    let machine = Machine::new(&table(0));
    let mut counter = start(&machine, Selector::default());
    machine.set(&table(7));
    machine.set_net_rx(3);
    assert_eq!(rows(&counter.read(Span::Total).unwrap()), "nic@1=7 NMI@1=7 NET_RX@0=3");
}

#[test]
fn named_contexts_have_rows_and_a_shared_line_is_said_to_be() {
    let table = |n: u64| format!("11: {n} 0  IO-APIC 11-fasteoi  a, b\nNMI: 0 0 x\nPIW: {n} 0 y");
    let machine = Machine::new(&table(0));
    let mut counter = start(&machine, hardirq("11:1,NMI"));
    machine.set(&table(4));
    let snapshot = counter.read(Span::Total).unwrap();
    assert_eq!(rows(&snapshot), "a, b@0=4 a, b@1=0 NMI@0=0 NMI@1=0");
    assert_eq!(
        (snapshot.rows[0].action, kinds(&snapshot)),
        (None, vec![WarningKind::BackendLimit])
    );
}

#[test]
fn what_proc_lost_sight_of_is_said_in_its_interval() {
    let machine = Machine::new("9: 5 5  IO-APIC 9-edge  nic");
    let mut counter = start(&machine, Selector::default());
    machine.set_on("CPU0", "9: 6  IO-APIC 9-edge  nic");
    assert_eq!(kinds(&counter.read(Span::Interval).unwrap()), [WarningKind::CpuNotMeasured]);
    machine.set_on("CPU0", "");
    assert_eq!(kinds(&counter.read(Span::Interval).unwrap()), [WarningKind::HandlersChanged]);
    assert_eq!(kinds(&counter.read(Span::Interval).unwrap()), []);
    assert_eq!(kinds(&counter.read(Span::Total).unwrap()).len(), 2);
}
