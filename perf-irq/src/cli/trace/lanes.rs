//! An incident as the lanes of a page's timeline: for each CPU, its calls and its tasks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use perf_irq::internal::format::calls::heading;
use perf_irq::{Incident, Victim};

use super::listing::{TimeSlice, time_slices};
use crate::output::html::{Lane, Timeline};

/// In each timeline. Those farthest from the slow call go first.
const MAX_SLICES: usize = 2500;

struct Slice {
    cpu: u32,
    start_ns: u64,
    end_ns: u64,
    kind: &'static str,
    label: String,
    /// A task has none.
    own_ns: Option<u64>,
}

/// `bash (pid 4711)`, or `idle`.
pub fn victim(victim: &Victim) -> String {
    task_label(victim.comm.as_deref().unwrap_or("unknown"), victim.pid, None)
}

fn task_label(comm: &str, pid: Option<u32>, tid: Option<u32>) -> String {
    match (pid, tid) {
        (Some(0), _) => "idle".into(),
        (Some(pid), Some(tid)) if pid != tid => format!("{comm} (pid {pid}, tid {tid})"),
        (Some(pid), _) => format!("{comm} (pid {pid})"),
        (None, Some(tid)) => format!("{comm} (tid {tid})"),
        (None, None) => comm.into(),
    }
}

fn tasks(incident: &Incident) -> Vec<Slice> {
    let slow = &incident.call;
    let slice = |cpu, start_ns, end_ns, label| {
        let is_hit = cpu == slow.cpu && (start_ns..end_ns).contains(&slow.start_ns);
        let kind = if is_hit { "victim" } else { "task" };
        Slice { cpu, start_ns, end_ns, kind, label, own_ns: None }
    };
    let mut slices = Vec::new();
    for TimeSlice { task, cpu, start_ns, end_ns } in time_slices(incident) {
        slices.push(slice(cpu, start_ns, end_ns, task_label(&task.comm, task.pid, task.tid)));
    }
    // A CPU with no switch ran one task throughout, which its calls name as their victim.
    let mut known: BTreeSet<_> = slices.iter().map(|it| it.cpu).collect();
    for call in [slow].into_iter().chain(&incident.calls) {
        if !incident.incomplete && call.victim.comm.is_some() && known.insert(call.cpu) {
            slices.push(slice(call.cpu, incident.start_ns, incident.end_ns, victim(&call.victim)));
        }
    }
    // Where switches may be missing, the victim is known for the slow call alone.
    if !slices.iter().any(|it| it.kind == "victim") {
        slices.push(slice(slow.cpu, slow.start_ns, slow.end_ns, victim(&slow.victim)));
    }
    slices
}

pub fn timeline(incident: &Incident) -> Timeline {
    let (slow, mut slices) = (&incident.call, tasks(incident));
    let others = incident.calls.iter().filter(|call| *call != slow);
    slices.extend([slow].into_iter().chain(others).map(|call| Slice {
        cpu: call.cpu,
        start_ns: call.start_ns,
        end_ns: call.end_ns,
        kind: if call == slow { "slow" } else { call.context.as_str() },
        label: call.name.clone().unwrap_or_else(|| call.context.to_string()),
        own_ns: Some(call.time_ns),
    }));
    let distance = |it: &Slice| {
        it.start_ns.saturating_sub(slow.end_ns).max(slow.start_ns.saturating_sub(it.end_ns))
    };
    slices.sort_by_key(|it| (it.cpu != slow.cpu, distance(it)));
    let mut title = heading(incident);
    if slices.len() > MAX_SLICES {
        title += &format!("; the nearest {MAX_SLICES} calls and time slices are drawn");
        slices.truncate(MAX_SLICES);
    }
    slices.sort_by_key(|it| (it.start_ns, Reverse(it.end_ns)));

    let since = |ns: u64| ns.wrapping_sub(slow.start_ns) as i64;
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for Slice { cpu, start_ns, end_ns, kind, label, own_ns } in slices {
        let lane = lanes.entry((cpu != slow.cpu, cpu, own_ns.is_none())).or_default();
        lane.push((since(start_ns), end_ns.saturating_sub(start_ns), kind, label, own_ns));
    }
    let lanes = lanes.into_iter().map(|((_, cpu, is_tasks), slices)| Lane {
        name: format!("CPU {cpu}{}", if is_tasks { " tasks" } else { "" }),
        slices,
    });
    Timeline {
        title,
        span: [incident.start_ns, incident.end_ns].map(since),
        lanes: lanes.collect(),
    }
}
