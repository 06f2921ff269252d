use std::time::Duration;

use crate::{Builder, Spelling};

/// Describes a [`Noise`](super::Noise). It has only the options that apply to one:
///
/// ```
/// let builder = perf_irq::noise::Noise::builder().worst(1);
/// ```
///
/// ```compile_fail,E0599
/// let builder = perf_irq::noise::Noise::builder().pid(1);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct NoiseBuilder {
    pub(super) session: Builder,
    pub(super) threshold: Option<Duration>,
    pub(super) worst: usize,
    pub(super) priority: Option<u32>,
    pub(super) per_cpu: bool,
}

impl NoiseBuilder {
    /// Measures on these CPUs.
    pub fn cpus(self, cpus: impl ToString) -> Self {
        Self { session: self.session.cpus(cpus), ..self }
    }

    /// As [`Builder::keep_off_cpus`].
    pub fn keep_off_cpus(self) -> Self {
        Self { session: self.session.keep_off_cpus(), ..self }
    }

    /// As [`Builder::spelling`].
    pub fn spelling(self, spelling: Spelling) -> Self {
        Self { session: self.session.spelling(spelling), ..self }
    }

    /// The shortest gap that counts; 1 us by default. It is raised to eight readings of the clock.
    pub fn threshold(self, threshold: Duration) -> Self {
        Self { threshold: Some(threshold), ..self }
    }

    /// Keeps this many of the longest gaps.
    pub fn worst(self, worst: usize) -> Self {
        Self { worst, ..self }
    }

    /// Runs the loops under `SCHED_FIFO`. They then rest for 10 ms in every 210, so that other tasks
    /// don't starve, and one CPU must be left out.
    pub fn priority(self, priority: u32) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Gives each source a row for each CPU, and has a budget judge each CPU.
    pub fn per_cpu(self) -> Self {
        Self { per_cpu: true, ..self }
    }
}
