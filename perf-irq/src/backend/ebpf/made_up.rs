//! Snapshots of a machine larger than any at hand, for the scale test and benchmark.

use std::time::{Duration, Instant};

use perf_core::CpuSet;
use perf_ebpf::histogram;
use perf_ebpf::layout::{Key, Kind, Row, SOFTIRQS};
use perf_ebpf::settings::Settings;

use super::cost::calibration::Calibration;
use super::load::counters::Counters;
use super::load::plan::Plan;
use super::load::probe::Probe;
use super::meter::{Meter, Purpose};
use crate::backend::{Engine, Request, Span};
use crate::namespace::{InterruptRow, Interrupts};
use crate::{Error, Snapshot, Split};

/// Creates real maps for a made-up machine, writes into them one call of `1000 + n` ns for line `n`
/// and one of 1000 ns for each softirq on each CPU, and times a snapshot by CPU. Nothing is attached.
pub fn made_up_snapshot(cpus: u32, lines: u32) -> Result<(Snapshot, Duration), Error> {
    let request = Request { splits: vec![Split::Cpu], ..Request::default() };
    let mut interrupts = Interrupts::default();
    interrupts.rows = (0..lines)
        .map(|irq| InterruptRow {
            irq: Some(irq),
            actions: vec!["queue".into()],
            ..InterruptRow::default()
        })
        .collect();
    let plan = Plan {
        settings: Settings { handlers: 1, ..Settings::default() },
        selection: request.selectors.resolve(&interrupts)?,
        cpus: (0..cpus).collect(),
        cpu_numbers: cpus,
        interrupts,
        ..Plan::default()
    };
    let probe = Probe::new(plan, &request)?;
    for (number, cpu) in probe.cpus() {
        let softirqs = (cpu.softirq_rows.get()..).take(SOFTIRQS);
        softirqs.filter_map(|id| probe.row(id)).for_each(|row| add_call(row, 1000));
        for irq in (number..lines).step_by(cpus as usize) {
            let (id, key) = (cpu.hard_pool.whole.next_row.get(), Key::default());
            let Some(row) = probe.row(id) else { break };
            cpu.hard_pool.whole.next_row.add(1);
            key.name[0].set(u64::from_ne_bytes(*b"queue\0\0\0"));
            key.context.set(Kind::Hardirq.context(irq));
            row.assign(id, &key);
            add_call(row, 1000 + u64::from(irq));
        }
    }
    let counters = Counters::open(&request.events, &CpuSet::default(), true)?;
    let mut meter = Meter::new(probe, counters, Calibration::default(), &request, Purpose::Report)?;
    let started = Instant::now();
    Ok((meter.read(Span::Total)?, started.elapsed()))
}

fn add_call(row: &Row, time: u64) {
    row.version.set(2);
    row.durations.sum.set(time);
    row.durations.max.set(time);
    row.durations.buckets[histogram::bucket(time)].set(1);
}
