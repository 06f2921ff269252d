//! The time that each probe adds to a softirq.

use std::path::Path;

use anyhow::{Result, ensure};

use super::rounds::{self, Probe, WAITER, words};
use super::{loads, verdict};

const ROUNDS: usize = 50;

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Nothing,
    EmptyPair,
    ClockPair,
    Softirqs,
    PerfRecord,
    Ours(&'static str),
    Trace(&'static str),
}

use Contender::{ClockPair, EmptyPair, Nothing, Ours, PerfRecord, Softirqs, Trace};

const TIME: Contender = Ours("--softirq=all -n");
const ONE_EVENT: Contender = Ours("--softirq=all -e cs");
const UNSELECTED: Contender = Ours("--softirq=BLOCK -n");
const WINDOW: Contender = Trace("--softirq=all -n --slower-than 1ms --around 5ms");
const CONTENDERS: [Contender; 11] = [
    Nothing,
    EmptyPair,
    ClockPair,
    Softirqs,
    PerfRecord,
    TIME,
    ONE_EVENT,
    Ours("--softirq=all -e cs,faults,migrations,major-faults"),
    Ours("-n"),
    UNSELECTED,
    WINDOW,
];
const TARGETS: [(Contender, Contender, f64); 4] = [
    (TIME, Softirqs, 0.85),
    (ONE_EVENT, PerfRecord, 0.27),
    (UNSELECTED, EmptyPair, 1.25),
    (WINDOW, TIME, 1.5),
];

/// `against` is a second perf-irq, whose figures are shown in a second column.
pub fn run(binary: &Path, against: Option<&Path>) -> Result<()> {
    rounds::need_peers(&[("softirqs", "libbpf-tools"), ("perf", "linux-perf")])?;
    let scratch = tempfile::tempdir()?;
    let binaries: Vec<_> = [binary].into_iter().chain(against).collect();
    // The other binary may be too old to have a moving window.
    let probe = |contender: Contender, theirs| {
        contender.probe(if contender == WINDOW { binary } else { theirs }, scratch.path())
    };
    let mut probes: Vec<_> =
        CONTENDERS.iter().flat_map(|it| binaries.iter().map(|binary| probe(*it, binary))).collect();
    // The peers are the same for both.
    probes.dedup();
    let fastest = rounds::fastest(&probes, loads::datagrams, ROUNDS)?;
    let added = |contender, binary| {
        let index = probes.iter().position(|it| *it == probe(contender, binary));
        index.map_or(0.0, |index| fastest[index] - fastest[0])
    };
    let columns = |precision: usize, figure: &dyn Fn(usize) -> f64| -> String {
        (0..binaries.len()).map(|index| format!("{:6.precision$}  ", figure(index))).collect()
    };

    println!("Added ns per softirq; a datagram alone takes {:.0} ns", fastest[0]);
    if let Some(against) = against {
        println!("The second column is for {}; the verdicts are for the first", against.display());
    }
    for contender in &CONTENDERS[1..] {
        println!("{}{}", columns(0, &|index| added(*contender, binaries[index])), contender.name());
    }
    let [empty, clock, time] = [EmptyPair, ClockPair, TIME].map(|it| added(it, binary));
    ensure!(
        0.0 < empty && empty < clock && clock < time,
        "the floors are out of order, so the machine was too noisy for any ratio: run it again"
    );
    for (ours, peer, target) in TARGETS {
        let ratio = |index: usize| added(ours, binaries[index]) / added(peer, binary);
        println!(
            "{}{} to {}; at most {target}: {}",
            columns(2, &ratio),
            ours.name(),
            peer.name(),
            verdict(ratio(0), target)
        );
    }
    Ok(())
}

impl Contender {
    fn name(self) -> String {
        match self {
            Nothing => "nothing".into(),
            EmptyPair => "an empty probe pair".into(),
            ClockPair => "a pair that only reads the clock".into(),
            Softirqs => "libbpf-tools softirqs -N".into(),
            PerfRecord => "perf record with :S groups".into(),
            Ours(options) => format!("stat {options}"),
            Trace(options) => format!("trace {options}"),
        }
    }

    fn probe(self, binary: &Path, scratch: &Path) -> Probe {
        match self {
            Nothing => Probe::Nothing,
            EmptyPair | ClockPair => Probe::Pair { reads_clock: self == ClockPair },
            Softirqs => Probe::Endless(words("stdbuf -oL softirqs -N")),
            PerfRecord => {
                let mut command = words("perf record -a -q -N -B --no-bpf-event --synth=no -o");
                command.push(scratch.join("perf.data").into());
                command.extend(words("-e {irq:softirq_entry,cs}:S -e {irq:softirq_exit,cs}:S --"));
                command.push(WAITER.into());
                Probe::Around(command)
            }
            Ours(options) => Probe::stat(binary, options),
            Trace(options) => Probe::ours(binary, &format!("trace -o /dev/null {options}")),
        }
    }
}
