//! What `--hardirq`, `--irq-thread` and `--softirq` take.
#![no_main]

use std::sync::LazyLock;

use perf_irq::internal::SOFTIRQ_NAMES;
use perf_irq::namespace::Interrupts;
use perf_irq::{Context, ContextId, ErrorKind, Selector};
use perf_irq_fuzz::{file, root};

const INTERRUPTS: &str = "     CPU0
  3:    0  IO-APIC   3-edge
  8:    1  IO-APIC   8-edge      rtc0
 11:    2  IO-APIC  11-fasteoi   dup, lab_b, dup
 24:    3  PCI-MSI   0-edge      nvme0q0
 30:    4  IO-APIC  30-fasteoi   ehci_hcd:usb1, ahci[0000:00:1f.2], 1-0048, é
LOC:    5  Local timer interrupts
CAL:    6  Function call interrupts
TLB:    7  TLB shootdowns
";

static MACHINE: LazyLock<Interrupts> = LazyLock::new(|| {
    file("proc/interrupts", INTERRUPTS);
    file("proc/40/stat", "40 (irq/11-lab_b) S 2 0 0 0 -1 2097216");
    Interrupts::read(&root()).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    for (kind, selector) in [
        (Context::Hardirq, Selector::new().hardirq(text)),
        (Context::Thread, Selector::new().irq_thread(text)),
        (Context::Softirq, Selector::new().softirq(text)),
    ] {
        let selects = match perf_irq::testing::resolve(&selector, &MACHINE) {
            Ok(selects) => selects,
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Usage, "{error}");
                continue;
            }
        };
        // No text makes one option select the contexts of another.
        for row in &MACHINE.rows {
            for (action, name) in (0..).zip(&row.actions) {
                let selects = |context| {
                    selects(&ContextId::new(context, name).on_line(row.irq, Some(action)))
                };
                assert!(!selects(Context::Hardirq) || kind == Context::Hardirq);
                assert!(!selects(Context::Thread) || kind == Context::Thread);
            }
        }
        let any =
            SOFTIRQ_NAMES.iter().any(|name| selects(&ContextId::new(Context::Softirq, *name)));
        assert_eq!(any, kind == Context::Softirq);
    }
});
