//! Machines larger than any that we have, as files. `cargo xtask bench scale` uses them too.

use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

/// What each CPU runs besides handlers, as context and name.
const PER_CPU: [(&str, &str); 4] =
    [("vector", "LOC"), ("vector", "RES"), ("softirq", "TIMER"), ("softirq", "NET_RX")];
const FIRST_LINE: u32 = 24;
const QUEUES: u32 = 50;
/// The time of a call.
pub const CALL_NS: u64 = 1500;

#[derive(Clone, Copy)]
pub struct Machine {
    pub cpus: u32,
    pub lines: u32,
}

pub const MACHINES: [Machine; 2] =
    [Machine { cpus: 128, lines: 400 }, Machine { cpus: 1280, lines: 4000 }];

/// One queue of a device, which interrupts one CPU.
pub struct Line {
    pub irq: u32,
    pub name: String,
    pub cpu: u32,
    pub calls: u64,
}

impl Machine {
    pub fn lines(self) -> impl Iterator<Item = Line> {
        (0..self.lines).map(move |index| Line {
            irq: FIRST_LINE + index,
            name: format!("nvme{}q{}", index / QUEUES, index % QUEUES),
            cpu: index * 7 % self.cpus,
            calls: 1000 + u64::from(index),
        })
    }

    /// Writes what `list irqs --root` reads.
    pub fn write_root(self, root: &Path) -> io::Result<()> {
        let mut table = String::from("     ");
        (0..self.cpus).for_each(|cpu| _ = write!(table, "      CPU{cpu:<4}"));
        let zeros = |count: u32| "          0".repeat(count as usize);
        for Line { irq, name, cpu, calls } in self.lines() {
            let (before, after) = (zeros(cpu), zeros(self.cpus - cpu - 1));
            let _ = write!(table, "\n{irq:4}:{before}{calls:11}{after}");
            let _ = write!(table, "  PCI-MSI {irq}-edge      {name}");
            let settings = root.join(format!("proc/irq/{irq}"));
            fs::create_dir_all(&settings)?;
            fs::write(settings.join("smp_affinity_list"), format!("{cpu}\n"))?;
        }
        let ticks = " 4000000000".repeat(self.cpus as usize);
        let _ = writeln!(table, "\n LOC:{ticks}   Local timer interrupts");
        fs::write(root.join("proc/interrupts"), table)
    }

    /// The rows of a run that was split by CPU, with two events.
    pub fn rows(self) -> Vec<Value> {
        let handlers = self.lines().map(|Line { irq, name, cpu, calls }| {
            let mut row = row("hardirq", &name, cpu, calls);
            (row["irq"], row["action"], row["handled"]) = (irq.into(), 0.into(), calls.into());
            row
        });
        let on_cpu = |cpu| PER_CPU.map(|(context, name)| row(context, name, cpu, 250));
        handlers.chain((0..self.cpus).flat_map(on_cpu)).collect()
    }

    /// Writes [`rows`](Self::rows) as a stored run: a perf.data in pipe form with our two notes.
    pub fn write_run(self, path: &Path) -> io::Result<()> {
        let place = |cpu: u32| json!({"cpu": cpu, "position": [cpu / 64, 0, cpu % 64 / 2]});
        let setup = json!({
            "title": "'system wide'", "aggregation": "cpu",
            "places": Vec::from_iter((0..self.cpus).map(place)),
        });
        let measurement = json!({"snapshot": {
            "elapsed_ns": 1_000_000_000, "cpus": Vec::from_iter(0..self.cpus),
            "events": [{"name": "cycles"}, {"name": "instructions"}], "rows": self.rows(),
        }});
        let mut file = [*b"PERFILE2", 16u64.to_le_bytes()].concat();
        note(&mut file, 1, &setup.to_string());
        note(&mut file, 2, &measurement.to_string());
        fs::write(path, file)
    }
}

fn row(context: &str, name: &str, cpu: u32, calls: u64) -> Value {
    let count =
        |value: u64| json!({"state": "counted", "value": value, "raw": value, "coverage": 1.0});
    let time = calls * CALL_NS;
    json!({
        "context": context, "name": name, "cpu": cpu, "calls": calls,
        "time_ns": time, "raw_time_ns": time, "max_ns": CALL_NS, "p50_ns": CALL_NS, "p99_ns": CALL_NS,
        "time_histogram": {
            "buckets": [{"low": CALL_NS, "high": CALL_NS, "count": calls}], "sum": time, "max": CALL_NS,
        },
        "events": [count(4000 * calls), count(2000 * calls)],
    })
}

/// As perf-core's `Writer::note`, which xtask does without so as to build quickly.
pub fn note(file: &mut Vec<u8>, tag: u32, text: &str) {
    const KIND: u32 = 65;
    const PIECE: usize = 32 << 10;
    for (index, piece) in text.as_bytes().chunks(PIECE).enumerate() {
        let (start, size) = (file.len(), (32 + piece.len()).next_multiple_of(8));
        let place = [tag, text.len() as u32, (index * PIECE) as u32, piece.len() as u32];
        file.extend([KIND, (size as u32) << 16].map(u32::to_le_bytes).concat());
        file.extend([b"PERF-IRQ", &place.map(u32::to_le_bytes).concat()[..], piece].concat());
        file.resize(start + size, 0);
    }
}
