//! Adds up the results of many test programs.

use std::ops::AddAssign;

use anyhow::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

impl Tally {
    /// Takes in a line of a test program's output. Only libtest's summary counts.
    pub fn read(&mut self, line: &str) {
        let Some(summary) = line.strip_prefix("test result: ") else { return };
        let words: Vec<_> = summary.split(' ').collect();
        for pair in words.windows(2) {
            match (pair[0].parse::<u32>(), pair[1]) {
                (Ok(count), "passed;") => self.passed += count,
                (Ok(count), "failed;") => self.failed += count,
                (Ok(count), "ignored;") => self.skipped += count,
                _ => {}
            }
        }
    }

    /// Makes sure that a program that failed is counted, even if it printed no summary.
    pub fn ended(&mut self, success: bool) {
        self.failed = self.failed.max(u32::from(!success));
    }

    /// Prints the totals as the last line of output, and exits with 1 if any test failed.
    pub fn conclude(self) -> Result<()> {
        println!("{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped);
        if self.failed > 0 {
            std::process::exit(1);
        }
        Ok(())
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_add_up() {
        let mut tally = Tally::default();
        tally.read("test says::7 passed; ... ok");
        tally.read("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 9 filtered out");
        tally
            .read("test result: FAILED. 1 passed; 2 failed; 0 ignored; 0 measured; 0 filtered out");
        tally.ended(false);
        assert_eq!(tally, Tally { passed: 4, failed: 2, skipped: 1 });
    }

    #[test]
    fn a_crash_is_a_failure() {
        let mut tally = Tally::default();
        tally.ended(false);
        assert_eq!(tally.failed, 1);
    }
}
