//! Keeps the thread that explains waits out of the way of the tasks that wait.

use std::collections::BTreeMap;

use crate::CpuSet;
use crate::thread::affinity::KeptOff;

/// A CPU is avoided for this long after a watched task has had it.
const MEMORY_NS: u64 = 5_000_000_000;

#[derive(Default)]
pub(super) struct Aside {
    thread: Option<KeptOff>,
    is_released: bool,
    /// By CPU: the sum of the waits that have ended there, and when it last grew.
    used: BTreeMap<u32, (u64, u64)>,
    chosen: CpuSet,
}

impl Aside {
    /// Moves the calling thread, which must always be the same. `sums` are each CPU's waits so far.
    pub fn step(&mut self, sums: impl Iterator<Item = (u32, u64)>, now_ns: u64) {
        if self.is_released {
            return;
        }
        for (cpu, sum) in sums.filter(|(_, sum)| *sum != 0) {
            let known = self.used.entry(cpu).or_default();
            if known.0 != sum {
                *known = (sum, now_ns);
            }
        }
        let thread = self.thread.get_or_insert_with(KeptOff::calling_thread);
        let chosen = least_used(thread.before(), &self.used, now_ns);
        if chosen != self.chosen {
            thread.bind(&chosen);
            self.chosen = chosen;
        }
    }

    /// Gives the thread its CPUs back. Call it before waiting for the thread, which a real-time
    /// task may be starving on the few that it has.
    pub fn release(&mut self) {
        (self.thread, self.is_released) = (None, true);
    }
}

/// Those of `allowed` that no watched task has had lately, or else for the longest time.
fn least_used(allowed: &CpuSet, used: &BTreeMap<u32, (u64, u64)>, now_ns: u64) -> CpuSet {
    let age = |cpu: &u32| used.get(cpu).map_or(MEMORY_NS, |(_, at)| MEMORY_NS.min(now_ns - at));
    let oldest = allowed.iter().map(|cpu| age(&cpu)).max();
    allowed.iter().filter(|cpu| Some(age(cpu)) == oldest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_always_a_cpu_to_run_on() {
        let now_ns = 2 * MEMORY_NS;
        let used = [(0, (1, now_ns)), (1, (1, now_ns)), (2, (1, now_ns - 9)), (3, (1, 1))].into();
        let chosen = |cpus: &str| least_used(&cpus.parse().unwrap(), &used, now_ns).to_string();
        assert_eq!(["0-4", "0-2", "0-1"].map(chosen), ["3-4", "2", "0-1"]);
    }
}
