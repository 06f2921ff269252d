//! The figures of our own that can judge a trial.

use std::fmt;
use std::str::FromStr;

use crate::runs::{Line, Report, Run};
use crate::{Bucket, Device, Error, Histogram, Snapshot, Work, WorkUnit};

/// A score that perf-irq measures itself. Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Figure {
    /// `cpu`: the time in the measured contexts, in per cent of one CPU.
    Cpu,
    /// `calls`: their calls in a second.
    Calls,
    /// `time/packet`: nanoseconds for each packet that was received, by the changed devices if any.
    TimePerPacket,
    /// `time/request`: the same for each disk request.
    TimePerRequest,
    /// `late-p99`: the 99th percentile of how long the chosen tasks waited for a CPU, in nanoseconds.
    LateP99,
    /// `late-mean`: the mean of the same.
    LateMean,
}

const NAMES: [(Figure, &str); 6] = [
    (Figure::Cpu, "cpu"),
    (Figure::Calls, "calls"),
    (Figure::TimePerPacket, "time/packet"),
    (Figure::TimePerRequest, "time/request"),
    (Figure::LateP99, "late-p99"),
    (Figure::LateMean, "late-mean"),
];

impl Figure {
    pub(super) fn is_lateness(self) -> bool {
        matches!(self, Self::LateP99 | Self::LateMean)
    }

    pub(super) fn work(self) -> Option<WorkUnit> {
        match self {
            Self::TimePerPacket => Some(WorkUnit::Packets),
            Self::TimePerRequest => Some(WorkUnit::Requests),
            _ => None,
        }
    }

    pub(super) fn unit(self) -> &'static str {
        match self {
            Self::Cpu => "%",
            Self::Calls => "/s",
            _ => "ns",
        }
    }

    /// Its value in one run. `lateness` is that of the run's own wake-ups, and `devices` are
    /// those that the trial changes.
    pub(super) fn of(
        self,
        snapshot: &Snapshot,
        lateness: &Histogram,
        devices: &[&str],
    ) -> Result<f64, Error> {
        let run = Run::new([snapshot.clone()]);
        let report = Report::new(run.setup(), &run.repeats(), &[])?;
        let (total, seconds) = (Line::sum(&report.interrupts()), snapshot.elapsed_ns as f64 / 1e9);
        // No line at all means that nothing ran.
        let sum = |of: fn(&Line) -> Option<u64>| Some(total.as_ref().map_or(Some(0), of)? as f64);
        let each = |unit| {
            let line = total.as_ref()?.serving(unit)?;
            // A machine with containers or tunnels has no sum of all packets, and one device has.
            let is_ours = |it: &Device| it.netns.is_none() && devices.contains(&&*it.name);
            let rows = snapshot.rows.iter().filter(|row| row.device.as_ref().is_some_and(is_ours));
            let work = match line.row().work {
                Some(all) if devices.is_empty() => all,
                _ => rows
                    .filter_map(|row| row.work)
                    .filter(|it| it.unit == unit)
                    .try_fold(Work::none(unit), Work::plus)?,
            };
            work.per_unit(line.row().time_ns?)
        };
        let (value, why) = match self {
            Self::Cpu => (
                sum(|it| it.row().time_ns).map(|ns| ns / 1e7 / seconds),
                "no time was measured; judge by calls",
            ),
            Self::Calls => {
                (sum(|it| it.row().calls).map(|calls| calls / seconds), "no calls were counted")
            }
            Self::TimePerPacket => (
                each(WorkUnit::Packets),
                "no packet came, or two devices may have counted the same ones; judge by cpu",
            ),
            Self::TimePerRequest => (
                each(WorkUnit::Requests),
                "no request ended, or two disks may have counted the same ones; judge by cpu",
            ),
            Self::LateP99 => (p99(lateness), "the tasks never waited"),
            Self::LateMean => {
                (Some(lateness.sum as f64 / lateness.count() as f64), "the tasks never waited")
            }
        };
        value
            .filter(|it| it.is_finite())
            .ok_or_else(|| Error::machine(format!("a run has no {self}: {why}")))
    }
}

/// Interpolated, since a bucket is much wider than the margin.
fn p99(histogram: &Histogram) -> Option<f64> {
    let mut rank = 0.99 * histogram.count() as f64;
    histogram.buckets.iter().find_map(|&Bucket { low, high, count }| {
        let share = rank / count as f64;
        rank -= count as f64;
        (share <= 1.0).then(|| low as f64 + share * high.saturating_sub(low) as f64)
    })
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

impl FromStr for Figure {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let found = NAMES.iter().find(|(_, name)| *name == text).map(|(figure, _)| *figure);
        let names = NAMES.map(|(_, name)| name).join(", ");
        found.ok_or_else(|| {
            Error::usage(format!("there is no figure {text:?}; the figures are {names}"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runs_p99_is_that_of_its_own_wakeups() {
        let histogram = |fast, slow| {
            let buckets = vec![
                Bucket { low: 100, high: 200, count: fast },
                Bucket { low: 900, high: 1000, count: slow },
            ];
            Histogram { buckets, ..Histogram::default() }
        };
        let growth = |before: &Histogram, now: &Histogram| {
            let mut gain = now.clone();
            gain.take_off(before, 0);
            gain
        };
        assert_eq!(p99(&growth(&histogram(5, 500), &histogram(105, 500))), Some(199.0));
        assert_eq!(p99(&histogram(98, 2)), Some(950.0));
        assert_eq!(p99(&growth(&histogram(5, 5), &histogram(5, 5))), None);
    }
}
