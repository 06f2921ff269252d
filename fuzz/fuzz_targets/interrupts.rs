//! Two readings of /proc/interrupts or /proc/softirqs, and the difference between them.
#![no_main]

use perf_irq::internal::Softirqs;
use perf_irq::namespace::Interrupts;
use perf_irq_fuzz::{file, halves, root};

fn read(text: &[u8]) -> (Option<Interrupts>, Option<Softirqs>) {
    file("proc/interrupts", text);
    file("proc/softirqs", text);
    (Interrupts::read(&root()).ok(), Softirqs::read(&root()).ok())
}

libfuzzer_sys::fuzz_target!(
    init: {
        file("sys/kernel/irq/8/actions", "rtc0\n");
        file("sys/kernel/irq/11/actions", "a,b,two\nlines\n");
    },
    |data: &[u8]| {
        let (first, second) = halves(data);
        let (before, after) = (read(first), read(second));
        if let (Some(before), Some(after)) = (before.0, after.0) {
            let mut lines = after.rows.iter().filter(|row| row.irq.is_some());
            assert!(lines.all(|row| row.counts.len() == after.cpus.len()));
            let growth = after.since(&before);
            assert_eq!(growth.rows.len(), after.rows.len());
            std::hint::black_box(growth.total());
            let _ = perf_irq::testing::resolve(&perf_irq::Selector::new().hardirq("all,8"), &after);
        }
        if let (Some(before), Some(after)) = (before.1, after.1) {
            assert_eq!(after.since(&before).rows.len(), after.rows.len());
        }
    }
);
