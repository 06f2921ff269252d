use std::str::FromStr;

use crate::Error;

/// A part of a recording, written `START,END`. Each is in seconds as `script` prints them or, after
/// a `+`, since the first sample. Either may be left out, and both are inclusive.
///
/// ```
/// let range: perf_irq::profile::TimeRange = "+1.5,+2".parse()?;
/// assert!(range.contains(11_600_000_000, 10_000_000_000));
/// # Ok::<(), perf_irq::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeRange([Option<Bound>; 2]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Bound {
    ns: u64,
    is_relative: bool,
}

impl TimeRange {
    /// Whether it has this time, in a recording whose first sample is at `first_ns`.
    pub fn contains(&self, time_ns: u64, first_ns: u64) -> bool {
        let absolute = |it: Bound| it.ns.saturating_add(if it.is_relative { first_ns } else { 0 });
        let [start, end] = self.0.map(|bound| bound.map(absolute));
        (start.unwrap_or(0)..=end.unwrap_or(u64::MAX)).contains(&time_ns)
    }
}

impl FromStr for TimeRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bound = |text: &str| {
            let seconds = text.trim().trim_start_matches('+');
            let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
            let ns =
                format!("{whole}{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)?;
            Some((!seconds.is_empty()).then_some(Bound { ns, is_relative: text.contains('+') }))
        };
        match text.split_once(',').map(|(start, end)| [start, end].map(bound)) {
            Some([Some(Some(start)), Some(Some(end))])
                if start.is_relative == end.is_relative && start.ns > end.ns =>
            {
                Err(Error::usage("the range ends before it starts"))
            }
            Some([Some(start), Some(end)]) => Ok(Self([start, end])),
            _ => Err(Error::usage(
                "write START,END in seconds, such as 4711.25,4712 or, from the first sample, +1,+2.5",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_exact_to_the_nanosecond() {
        let kept = |text: &str| {
            let range: TimeRange = text.parse().unwrap();
            Vec::from_iter((0..4).filter(|ns| range.contains(5_000_000_000 + ns, 5_000_000_000)))
        };
        assert_eq!(kept("5.000000001,5.000000002"), [1, 2]);
        assert_eq!((kept("+0.000000003,"), kept(",5")), (vec![3], vec![0]));
        for bad in ["", "5", "2,1", "10%,20%", "-1,", "1.0000000001,", "99999999999999,"] {
            assert!(bad.parse::<TimeRange>().is_err(), "{bad}");
        }
    }
}
