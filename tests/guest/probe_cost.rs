//! The instructions that a probe adds to each interrupt. The count is exact, so growth fails.

use std::ffi::CStr;
use std::thread;
use std::time::Duration;

use perf_core::{EventList, OpenOptions};
use perf_irq_tests::{Cmd, Context, Result, Rows, Signal, Test, ensure, load};

use crate::empty_pair;
use crate::machine::Guest;
use crate::measure::{INSTRUCTIONS, figure, near, stat};
use crate::module::Lab;

/// The options of a run, and its accepted cost on 6.1 and on 6.12. docs/performance.md quotes these.
type Accepted = (&'static str, u64, u64);

const HANDLER_COSTS: [Accepted; 6] = [
    ("--hardirq=lab* -n", 713, 703),
    ("--hardirq=other* -n", 413, 400),
    ("--softirq=BLOCK -n", 369, 355),
    ("--hardirq=lab* -e instructions:k", 1199, 1243),
    ("--hardirq=lab* -e instructions:k,cycles:k", 1808, 1917),
    ("--hardirq=lab* -e instructions:k,cycles:k,instructions:u,instructions", 2879, 3088),
];
const SOFTIRQ_COSTS: [Accepted; 3] = [
    ("--softirq=all -n", 527, 509),
    ("--softirq=BLOCK -n", 211, 220),
    ("--softirq=all -e instructions:k", 1063, 1079),
];
const HANDLER_TRACEPOINTS: [&CStr; 2] = [c"irq_handler_entry", c"irq_handler_exit"];

/// The kernel's own path varies by some 25 instructions an interrupt. Many handlers on the line
/// spread that thin.
pub const HANDLERS: u64 = 25;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![guest.arm64 && guest.debian && guest.btf => [
        instructions_per_hardirq_have_not_grown,
        instructions_per_softirq_have_not_grown,
    ]]
}

/// Something that takes interrupts, and what it takes without any probe.
pub struct Load<'a> {
    /// Runs this many units, each of `calls` calls.
    run: &'a dyn Fn(u64) -> Result,
    calls: u64,
    unprobed: u64,
}

fn instructions_per_hardirq_have_not_grown() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0")?;
    (1..HANDLERS).try_for_each(|_| lab.add("pci0").map(drop))?;
    lab.add("pci1 name=other")?;
    let fire = |count| action.fire(count);
    let load = Load::new(&fire, HANDLERS)?;
    let (empty, peer) = load.floor_and_peer(HANDLER_TRACEPOINTS, "hardirqs")?;
    let [counted, left_out, ..] = load.ours(&HANDLER_COSTS)?[..] else { unreachable!() };
    let ratio = |ours: u64, theirs: u64| ours as f64 / theirs as f64;
    figure(format!(
        "{:.3} of hardirqs; left out, {:.3} of the empty pair",
        ratio(counted, peer),
        ratio(left_out, empty)
    ));
    Ok(())
}

fn instructions_per_softirq_have_not_grown() -> Result {
    let send = |count| load::loopback(3 * count);
    let load = Load::new(&send, 3)?;
    load.floor_and_peer(empty_pair::SOFTIRQS, "softirqs")?;
    load.ours(&SOFTIRQ_COSTS).map(drop)
}

impl<'a> Load<'a> {
    pub fn new(run: &'a dyn Fn(u64) -> Result, calls: u64) -> Result<Self> {
        let load = Self { run, calls, unprobed: 0 };
        Ok(Self { unprobed: load.per_unit()?, ..load })
    }

    /// All that one unit takes, by a counter of our own. The least of several batches has no tick in it.
    fn per_unit(&self) -> Result<u64> {
        let events: EventList = INSTRUCTIONS.parse()?;
        let counter = OpenOptions::cpu(0).open(events.events().next().context("no event")?)?;
        counter.enable()?;
        let read = || Ok::<_, anyhow::Error>(counter.read()?.context("the counter failed")?.value);
        let least = |count| {
            (0..10).try_fold(u64::MAX, |least, _| {
                let start = read()?;
                (self.run)(count)?;
                Ok::<_, anyhow::Error>(least.min(read()? - start))
            })
        };
        // The difference between two batch sizes leaves out the system calls around a batch. A
        // handler that is left out has its name read once in 16 calls.
        Ok((least(18)? - least(2)?) / 16)
    }

    pub fn added_per_call(&self) -> Result<u64> {
        // A tool may need a moment to attach, or to learn which handlers it can leave out.
        (self.run)(1)?;
        thread::sleep(Duration::from_secs(1));
        Ok((self.per_unit()?.saturating_sub(self.unprobed) + self.calls / 2) / self.calls)
    }

    /// Shows both floors and the peer, and returns the cost of the empty pair and the peer's.
    fn floor_and_peer(&self, tracepoints: [&CStr; 2], peer: &str) -> Result<(u64, u64)> {
        let floor = |reads_clock| {
            let _links = empty_pair::attach(tracepoints, reads_clock)?;
            self.added_per_call()
        };
        let (empty, clock) = (floor(false)?, floor(true)?);
        let running = Cmd::new(peer).arg("-N").spawn()?;
        let theirs = self.added_per_call()?;
        running.signal(Signal::INT)?;
        running.wait()?.ok()?;
        figure(format!("empty pair: {empty}, with the clock: {clock}, {peer} -N: {theirs}"));
        ensure!(empty < clock && clock < theirs);
        Ok((empty, theirs))
    }

    /// What each run adds. Its own report of that must be true, and it must not have grown.
    fn ours(&self, runs: &[Accepted]) -> Result<Vec<u64>> {
        let (mut costs, mut reported) = (Vec::new(), Vec::new());
        for (options, ..) in runs {
            let mut added = 0;
            let report = stat(options, || self.added_per_call().map(|cost| added = cost))?;
            // An instruction takes a nanosecond here.
            let pair_ns = report.number(&["probe", "pair_ns"])?;
            let was_counted = report
                .rows()?
                .iter()
                .any(|row| row["calls"].as_u64() > Some(100) && row["name"] != "arch_timer");
            figure(format!(
                "{options}: {added}{}",
                if was_counted { format!(", reported as {pair_ns}") } else { String::new() }
            ));
            reported.extend(was_counted.then_some((pair_ns, added)));
            costs.push(added);
        }
        for (pair_ns, added) in reported {
            // It comes from the guest's clock, which moves in steps of 16 ns.
            near("the reported cost", pair_ns as f64, added as f64, 0.15 * added as f64 + 16.0)?;
        }
        for ((options, on_old, on_new), added) in runs.iter().zip(&costs) {
            let accepted = if Guest::this().old { on_old } else { on_new };
            ensure!(added * 100 <= accepted * 105, "`{options}` grew from {accepted} to {added}");
        }
        Ok(costs)
    }
}
