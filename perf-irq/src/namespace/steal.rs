//! The time that a hypervisor has taken from each CPU, as /proc/stat gives it.

use std::collections::BTreeMap;

/// Nanoseconds since boot, by CPU. They move in steps of a hundredth of a second.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Steal(BTreeMap<u32, u64>);

impl Steal {
    /// Reads the steal time. It is `None` if all is 0, since the hypervisor may not report it.
    pub fn read() -> Option<Self> {
        let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        Self::parse(&std::fs::read_to_string("/proc/stat").ok()?, tick_ns)
    }

    pub fn parse(text: &str, tick_ns: u64) -> Option<Self> {
        let ticks = super::cpu_ticks(text);
        let steal = Self(ticks.map(|it| (it.cpu, it.steal.saturating_mul(tick_ns))).collect());
        steal.0.values().any(|ns| *ns != 0).then_some(steal)
    }

    /// The sum for those of `cpus` that were online both times, if any was.
    pub fn since(&self, earlier: &Self, cpus: &[u32]) -> Option<u64> {
        let gain = |cpu| Some(self.0.get(cpu)?.saturating_sub(*earlier.0.get(cpu)?));
        cpus.iter().filter_map(gain).reduce(u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kernel_that_has_been_told_of_steal_reports_any() {
        let stat = |zero, three| {
            let all = "cpu  9 9 9 9 9 9 9 99 0 0";
            let text =
                format!("{all}\ncpu0 1 2 3 4 5 6 7 {zero} 0 0\ncpu3 1 2 3 4 5 6 7 {three} 0 0");
            Steal::parse(&text, 10)
        };
        assert_eq!(stat(0, 0), None);
        let (before, after) = (stat(5, 0).unwrap(), stat(6, 20).unwrap());
        let since = |cpus: &[u32]| after.since(&before, cpus);
        assert_eq!([since(&[0, 3]), since(&[0, 1]), since(&[1])], [Some(210), Some(10), None]);
    }
}
