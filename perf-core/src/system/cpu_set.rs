use std::fmt;
use std::str::FromStr;

use crate::{Error, Root};

/// Eight times the most that Linux can be built for. It bounds what `0-4000000000` allocates.
const HIGHEST_CPU: u32 = 65_535;

/// A set of CPU numbers, written as the kernel writes it: `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuSet {
    /// Ascending, without repeats.
    cpus: Vec<u32>,
}

impl CpuSet {
    /// The CPUs that are running now.
    pub fn online(root: &Root) -> Result<Self, Error> {
        Self::read(root, "online")
    }

    /// The CPUs that are plugged in, running or not.
    pub fn present(root: &Root) -> Result<Self, Error> {
        Self::read(root, "present")
    }

    /// The CPUs that could ever come online.
    pub fn possible(root: &Root) -> Result<Self, Error> {
        Self::read(root, "possible")
    }

    fn read(root: &Root, state: &str) -> Result<Self, Error> {
        let path = root.path("/sys/devices/system/cpu").join(state);
        let text = super::read_trimmed(&path).map_err(|error| Error::reading(&path, error))?;
        text.parse().map_err(|error| Error::machine(format_args!("{}: {error}", path.display())))
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator + Clone + '_ {
        self.cpus.iter().copied()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        self.cpus.binary_search(&cpu).is_ok()
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.cpus.len()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.cpus.is_empty()
    }

    /// The CPUs that are in both sets.
    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().filter(|cpu| other.contains(*cpu)).collect()
    }

    /// The CPUs that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        self.iter().filter(|cpu| !other.contains(*cpu)).collect()
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        let mut cpus: Vec<u32> = cpus.into_iter().collect();
        cpus.sort_unstable();
        cpus.dedup();
        Self { cpus }
    }
}

/// Blank text is the empty set, as in sysfs.
impl FromStr for CpuSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut ranges = text.split(',').map(parse_range).collect::<Result<Vec<_>, _>>()?;
        ranges.sort_unstable();
        let mut cpus: Vec<u32> = Vec::new();
        for (first, last) in ranges {
            let unseen = cpus.last().map_or(first, |seen| first.max(seen + 1));
            cpus.extend(unseen..=last);
        }
        Ok(Self { cpus })
    }
}

fn parse_range(range: &str) -> Result<(u32, u32), Error> {
    let refuse = |why: &str| Error::usage(format_args!("'{}' {why}", range.trim().escape_debug()));
    let number = |text: &str| {
        let digits = text.trim();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(refuse("is no CPU or range of CPUs; write a list such as 0-3,8"));
        }
        let cpu = digits.parse().ok().filter(|cpu| *cpu <= HIGHEST_CPU);
        cpu.ok_or_else(|| refuse(&format!("is past the highest CPU number, {HIGHEST_CPU}")))
    };
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    match (number(first)?, number(last)?) {
        (first, last) if first > last => {
            Err(refuse(&format!("is a range of CPUs that runs backwards; write {last}-{first}")))
        }
        range => Ok(range),
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.pad(&runs.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn overlapping_and_unordered_ranges_merge() {
        let set: CpuSet = " 8, 2-5,0-3 ,3\n".parse().unwrap();
        assert_eq!(set.to_string(), "0-5,8");
        assert!(set.contains(8) && !set.contains(6));
    }

    #[test]
    fn bad_lists_are_usage_errors() {
        for text in ["a", "1,", "1-", "-1", "3-1", "+1", "0-4000000000", "1-2-3", "1 2"] {
            let error = text.parse::<CpuSet>().unwrap_err();
            assert_eq!(error.kind(), crate::ErrorKind::Usage, "{text}");
        }
    }

    proptest! {
        #[test]
        fn printing_and_parsing_are_inverse(cpus in prop::collection::vec(0..40u32, 0..40)) {
            let set: CpuSet = cpus.into_iter().collect();
            prop_assert_eq!(set.to_string().parse::<CpuSet>().unwrap(), set);
        }
    }
}
