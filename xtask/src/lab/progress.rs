//! Follows the tests on a guest's console, to say in which one the guest died, and why.

#[derive(Default)]
pub struct Progress {
    pub passed: Vec<String>,
    running: Option<String>,
    /// Whether a test failed, or the kernel complained, before any `int3` oops.
    has_fault: bool,
    has_int3: bool,
}

impl Progress {
    pub fn read(&mut self, line: &str) {
        // What follows an oops is its consequence.
        if self.has_int3 {
            return;
        }
        // The number in brackets counts the kernel's oopses.
        self.has_int3 = line.contains("int3: 0000 [#1]");
        let faults = ["FAILED", "BUG", "WARNING", "[#1]", "Kernel panic"];
        self.has_fault |= !self.has_int3 && faults.iter().any(|word| line.contains(word));

        if let Some((name, _)) = line.strip_prefix("test ").and_then(|it| it.split_once(" ... ")) {
            self.running = Some(name.trim_end().into());
        }
        if line == "ok" || line.ends_with(" ok") {
            self.passed.extend(self.running.take());
        }
    }

    /// Whether all that went wrong is that QEMU ran a breakpoint which the kernel had taken out.
    pub fn only_int3(&self) -> bool {
        self.has_int3 && !self.has_fault
    }

    pub fn whereabouts(&self) -> String {
        self.running.as_ref().map_or("outside any test".into(), |name| format!("in {name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT3: &str = "test a::second  ... [   31.2] int3: 0000 [#1] PREEMPT_RT SMP NOPTI";
    const PANIC: &str = "[   31.4] Kernel panic - not syncing: Fatal exception in interrupt";

    fn after(lines: &[&str]) -> Progress {
        let mut progress = Progress::default();
        lines.iter().for_each(|line| progress.read(line));
        progress
    }

    #[test]
    fn the_emulators_oops_is_known_and_costs_only_the_test_that_it_hit() {
        let progress = after(&["test a::first   ... (7 calls) ok", INT3, PANIC]);
        assert!(progress.only_int3());
        assert_eq!(progress.passed, ["a::first"]);
        assert_eq!(progress.whereabouts(), "in a::second");
    }

    #[test]
    fn it_hides_no_other_fault() {
        for fault in [
            "test a::first   ... FAILED",
            "[   30.0] BUG: scheduling while atomic: swapper/1/0/0x00010002",
            "[   30.0] invalid opcode: 0000 [#1] PREEMPT_RT SMP NOPTI",
        ] {
            assert!(!after(&[fault, INT3, PANIC]).only_int3(), "{fault}");
        }
        assert!(!after(&[PANIC]).only_int3());
    }
}
