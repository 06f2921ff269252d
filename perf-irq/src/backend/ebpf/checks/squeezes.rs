//! How often NET_RX stopped with work left over.

use std::collections::BTreeMap;
use std::fs;

use perf_core::CpuSet;

use crate::backend::Span;
use crate::namespace::softnet_lines;

pub(crate) struct Squeezes {
    cpus: CpuSet,
    last: BTreeMap<u32, u32>,
    total: u64,
    interval: u64,
}

impl Squeezes {
    /// `None` if the kernel does not tell.
    pub fn start(cpus: &CpuSet) -> Option<Self> {
        Some(Self { cpus: cpus.clone(), last: read()?, total: 0, interval: 0 })
    }

    pub fn read(&mut self, span: Span) -> Option<u64> {
        for (cpu, count) in read()?.into_iter().filter(|(cpu, _)| self.cpus.contains(*cpu)) {
            let gain = self.last.insert(cpu, count).map_or(0, |last| count.wrapping_sub(last));
            self.total += u64::from(gain);
            self.interval += u64::from(gain);
        }
        Some(if span == Span::Total { self.total } else { std::mem::take(&mut self.interval) })
    }
}

fn read() -> Option<BTreeMap<u32, u32>> {
    parse(&fs::read_to_string("/proc/net/softnet_stat").ok()?)
}

fn parse(text: &str) -> Option<BTreeMap<u32, u32>> {
    let squeezes: BTreeMap<_, _> =
        softnet_lines(text, &[]).map(|it| (it.cpu, it.squeezed)).collect();
    (!squeezes.is_empty()).then_some(squeezes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_says_which_cpu_it_is_for() {
        let line = |squeezes, cpu| format!("ff 0 {squeezes} 0 0 0 0 0 0 0 0 0 {cpu} 0 0\n");
        let text = line("0000001a", "00000000") + &line("ffffffff", "00000011");
        assert_eq!(parse(&text), Some([(0, 26), (17, u32::MAX)].into()));
        assert_eq!(parse("ff 0 1a 0 0 0 0 0 0 0 0\n"), None);
    }
}
