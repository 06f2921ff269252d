//! The rules. Each is a pure function of the evidence; docs/diagnose.md states their thresholds.
//!
//! A false alarm costs more than a miss. So what a healthy machine can show under load is at most a
//! notice, and where a cost is known it decides, not a rate.

mod advice;
mod culprits;
mod floods;
mod isolation;
mod lines;
mod load;
mod machine;
mod network;
mod queues;
mod slow;
mod storm;

pub(super) use floods::{is_ipis, is_timers};

use super::facts::Facts;
use super::finding::{Finding, FindingKind};

/// What a rule found, or what it lacks to tell.
type Outcome = Result<Vec<Finding>, String>;

const NEEDS_LINES: &str = "needs the numbered lines of /proc/interrupts";
const NEEDS_PROBES: &str = "needs probes";

pub(super) fn rule(kind: FindingKind) -> fn(&Facts) -> Outcome {
    match kind {
        FindingKind::LineDisabled => lines::disabled,
        FindingKind::Unclaimed => lines::unclaimed,
        FindingKind::CrowdedLine => lines::crowded,
        FindingKind::Storm => storm::storm,
        FindingKind::SlowHandler => slow::handler,
        FindingKind::IrqsOff => slow::irqs_off,
        FindingKind::IsolatedCpuDisturbed => isolation::audit,
        FindingKind::OneCpuForAllQueues => queues::one_cpu,
        FindingKind::OneBusyQueue => queues::one_queue,
        FindingKind::RemoteNode => queues::remote_node,
        FindingKind::BacklogDrops => network::backlog_drops,
        FindingKind::ReceiveDrops => network::receive_drops,
        FindingKind::TimeSqueeze => network::time_squeeze,
        FindingKind::TimerFlood => floods::timers,
        FindingKind::TlbShootdowns => floods::shootdowns,
        FindingKind::IpiFlood => floods::ipis,
        FindingKind::CpuSaturated => load::saturated,
        FindingKind::KsoftirqdSpill => load::spill,
        FindingKind::Throttled => machine::throttled,
        FindingKind::Steal => machine::steal,
        FindingKind::PoorClock => machine::poor_clock,
    }
}

/// The outcome of a rule that finds gross cases in any evidence, and all of them only if `is_whole`.
fn unless_partial(found: Vec<Finding>, is_whole: bool, why: impl Into<String>) -> Outcome {
    if is_whole || !found.is_empty() { Ok(found) } else { Err(why.into()) }
}

fn lacks(file: &str) -> String {
    format!("needs {file}")
}
