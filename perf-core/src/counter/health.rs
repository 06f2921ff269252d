//! Asks the CPU's PMU what it can do, and whether its answers can be believed.

use std::hint::black_box;

use super::{OpenError, OpenOptions, TIME_ENABLED, TIME_RUNNING};
use crate::Attr;
use crate::sys as abi;

const CYCLES: u64 = abi::PERF_COUNT_HW_CPU_CYCLES as u64;
const INSTRUCTIONS: u64 = abi::PERF_COUNT_HW_INSTRUCTIONS as u64;

/// The iterations of the test loop: at least one instruction each, and about 0.1 ms in all.
const TURNS: u64 = 100_000;

/// The generic events that are tried, each with a count that no real CPU stays under.
const FLOORS: [(&str, u64, u64); 2] =
    [("instructions", INSTRUCTIONS, TURNS / 2), ("cycles", CYCLES, TURNS / 32)];

fn in_user_mode(config: u64) -> Attr {
    let read_format = TIME_ENABLED | TIME_RUNNING;
    let generic = Attr::new(Attr::TYPE_HARDWARE, config);
    Attr { read_format, exclude_kernel: true, exclude_hv: true, ..generic }
}

/// Spins for a known number of instructions, and returns a warning if the PMU claims to have been
/// counting and saw far fewer, as some hypervisors' do. Call it before the PMU is filled.
pub fn spin_check() -> Option<String> {
    FLOORS.into_iter().find_map(|(name, config, floor)| {
        let counter = OpenOptions::this_thread().open_attr(&in_user_mode(config)).ok()?;
        for turn in 0..TURNS {
            black_box(turn);
        }
        let reading = counter.read().ok()??;
        // A counter that had to share the PMU may have missed the loop altogether.
        let ran_throughout = reading.running_ns > 0 && reading.running_ns == reading.enabled_ns;
        (ran_throughout && reading.value < floor).then(|| {
            format!(
                "this machine's PMU claims to run but counted {} {name} in a loop of {TURNS} \
                 turns, so don't trust hardware events here; calls and times are not affected. \
                 In a virtual machine, have the hypervisor pass the PMU through",
                reading.value
            )
        })
    })
}

/// How many counters can count `instructions` at once, or failing that `cycles`.
pub fn hardware_counters() -> Result<usize, OpenError> {
    const MORE_THAN_ANY_PMU: usize = 64;
    let alone = OpenOptions::this_thread();
    let lead = |config| alone.open_attr(&Attr { disabled: true, ..in_user_mode(config) });
    let leader = lead(INSTRUCTIONS).or_else(|_| lead(CYCLES))?;
    let member = in_user_mode(leader.attr().config);
    let members = std::iter::repeat_with(|| alone.leader(Some(&leader)).open_attr(&member));
    // Keep them open, so that the group grows until the kernel refuses a member.
    let members: Vec<_> = members.take(MORE_THAN_ANY_PMU).map_while(Result::ok).collect();
    Ok(1 + members.len())
}
