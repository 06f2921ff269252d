//! Reads how late the watched tasks' wake-ups were, and the records of the late ones.

use perf_ebpf::Word;
use perf_ebpf::layout::{LateWakeup, MOVES, Window};

use super::decoder::task;
use crate::backend::ebpf::load::probe::Probe;
use crate::backend::ebpf::load::table::Table;
use crate::model::activity::{ArmedTimer, Wait};
use crate::{Error, Histogram};

pub(crate) struct Wakeups {
    cpus: Vec<u32>,
    windows: Table<Window>,
    records: Table<LateWakeup>,
    /// Late wake-ups that were overwritten before they were read.
    overwritten: u64,
}

impl Wakeups {
    /// It forgets the wake-ups of the time in which the programs were attached and calibrated.
    pub fn new(probe: &Probe) -> Result<Self, Error> {
        let (windows, records) =
            (probe.object.table("WINDOWS")?, probe.object.table("LATE_WAKEUPS")?);
        let wakeups =
            Self { cpus: probe.plan.cpus.iter().collect(), windows, records, overwritten: 0 };
        for (_, Window { lateness, .. }) in wakeups.each() {
            lateness.buckets.iter().chain([&lateness.sum, &lateness.max]).for_each(|it| it.set(0));
        }
        Ok(wakeups)
    }

    fn each(&self) -> impl Iterator<Item = (u32, &Window)> {
        self.cpus.iter().filter_map(|&cpu| Some((cpu, self.windows.get(cpu.into())?)))
    }

    /// Wake-ups that are less late than this are only counted.
    pub fn set_threshold(&self, threshold_ns: u64) {
        self.each().for_each(|(_, window)| window.late_threshold.set(threshold_ns));
    }

    /// The late wake-ups since the last call.
    pub fn drain(&mut self) -> Vec<Wait> {
        let (mut waits, mut overwritten) = (Vec::new(), 0);
        for (cpu, window) in self.each() {
            let table = |index| self.records.get(index);
            overwritten +=
                window.late_wakeups.drain(table, 0, |record| waits.push(wait(cpu, record)));
        }
        self.overwritten += overwritten;
        waits
    }

    /// How late all wake-ups were, and how many are missing from the list of late ones.
    pub fn lateness(&self) -> (Histogram, u64) {
        let (mut all, mut lost) = (Histogram::default(), self.overwritten);
        for (_, Window { lateness, collisions, .. }) in self.each() {
            let counts = lateness.buckets.iter().map(Word::get);
            all = all.plus(&Histogram::from_counts(counts, lateness.sum.get(), lateness.max.get()));
            lost += collisions.get();
        }
        (all, lost)
    }
}

fn wait(cpu: u32, record: &LateWakeup) -> Wait {
    let (wait, ran_ns) = (&record.wait, record.ran_at.get());
    let moves = wait.moves.iter().take(wait.move_count.get() as usize);
    let last = (wait.move_count.get() <= MOVES as u64).then_some(cpu);
    let timer = &wait.timer;
    Wait {
        task: task(record.ids.get(), record.own_ids.get(), &record.details),
        timer: timer.due.is_set().then(|| ArmedTimer {
            due_ns: timer.due.get(),
            expiry_ns: timer.expiry.get(),
            noticed_ns: timer.noticed_at.get(),
        }),
        waker_cpu: wait.waker_cpu.get() as u32,
        woken_ns: wait.woken_at.get(),
        segments: moves
            .map(|[at, cpu]| (Some(cpu.get() as u32), at.get()))
            .chain([(last, ran_ns)])
            .collect(),
        cpu,
        ran_ns,
    }
}
