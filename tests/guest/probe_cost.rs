//! The instructions that the probe adds to each hardirq. The count is exact, so growth fails.

use perf_core::{EventList, OpenOptions};
use perf_irq_tests::{Context, Result, Test, ensure};

use crate::machine::Guest;
use crate::measure::{INSTRUCTIONS, figure, stat};
use crate::module::{Action, Lab};

/// The number of events, and the accepted cost on 6.1 and on 6.12. docs/performance.md quotes these.
const ACCEPTED: [(usize, u64, u64); 3] = [(0, 1195, 1180), (1, 2117, 1838), (4, 4661, 3617)];

/// The kernel's own path varies by some 25 instructions an interrupt. Many handlers on the line
/// spread that thin.
const HANDLERS: u64 = 25;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![guest.arm64 && !guest.nmi => [instructions_per_hardirq_have_not_grown]]
}

fn instructions_per_hardirq_have_not_grown() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0")?;
    (1..HANDLERS).try_for_each(|_| lab.add("pci0").map(drop))?;
    let unprobed = per_interrupt(&action)?;
    let mut grown = Vec::new();
    for (events, on_old, on_new) in ACCEPTED {
        let options: String =
            (0..events).map(|n| format!(" -e instructions/name=i{n}/k")).collect();
        let options = if events == 0 { " -n" } else { &options };
        let mut added = 0;
        stat(format!("--hardirq=lab*{options}"), || {
            added = (per_interrupt(&action)? - unprobed + HANDLERS / 2) / HANDLERS;
            Ok(())
        })?;
        figure(format!("{events} events: {added}"));
        let accepted = if Guest::this().old { on_old } else { on_new };
        if added * 100 > accepted * 105 {
            grown.push(format!("from {accepted} to {added} with {events} events"));
        }
    }
    ensure!(grown.is_empty(), "the probe grew {}", grown.join(", "));
    Ok(())
}

/// All that one interrupt takes, by a counter of our own. The least of several batches has no tick in it.
fn per_interrupt(action: &Action) -> Result<u64> {
    let events: EventList = INSTRUCTIONS.parse()?;
    let counter = OpenOptions::cpu(0).open(events.events().next().context("no event")?)?;
    counter.enable()?;
    let read = || Ok::<_, anyhow::Error>(counter.read()?.context("the counter failed")?.value);
    let least = |count| {
        (0..20).try_fold(u64::MAX, |least, _| {
            let start = read()?;
            action.fire(count)?;
            Ok::<_, anyhow::Error>(least.min(read()? - start))
        })
    };
    // The difference between two batch sizes leaves out the system calls around a batch.
    Ok((least(6)? - least(2)?) / 4)
}
