//! What every output format of `trace` does.

pub use perf_irq::internal::format::calls::Totals;
use perf_irq::{Context, ContextId, Incident, Invocation, Snapshot, Task};

/// An output format.
pub trait Listing {
    fn add(&mut self, calls: Vec<Invocation>) -> anyhow::Result<()>;
    fn add_incident(&mut self, incident: Incident) -> anyhow::Result<()>;
    fn finish(&mut self, snapshot: &Snapshot, totals: Totals) -> anyhow::Result<()>;
    /// The end of incidents that were read from files, which have no run to sum up.
    fn finish_stored(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// A task's time on a CPU, as far as an incident covers it.
pub struct TimeSlice<'a> {
    pub task: &'a Task,
    pub cpu: u32,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// The time slices on each CPU that had a switch.
pub fn time_slices(incident: &Incident) -> Vec<TimeSlice<'_>> {
    let mut switches: Vec<_> = incident.switches.iter().collect();
    switches.sort_by_key(|switch| (switch.cpu, switch.start_ns));
    let mut time_slices = Vec::new();
    for on_cpu in switches.chunk_by(|a, b| a.cpu == b.cpu) {
        let first = on_cpu[0].prev.as_ref().map(|task| (incident.start_ns, task));
        let starts = first.into_iter().chain(on_cpu.iter().map(|it| (it.start_ns, &it.next)));
        let ends = on_cpu.iter().map(|it| it.start_ns).skip(first.is_none().into());
        for ((start_ns, task), end_ns) in starts.zip(ends.chain([incident.end_ns])) {
            time_slices.push(TimeSlice { task, cpu: on_cpu[0].cpu, start_ns, end_ns });
        }
    }
    time_slices
}

/// Each task's time slice on a CPU as a call of the context `task`, for a timeline. The idle task has none.
pub fn task_slices(incident: &Incident) -> Vec<Invocation> {
    let as_call = |TimeSlice { task, cpu, start_ns, end_ns }| {
        let mut call = Invocation::from(ContextId::new(Context::Task, Task::to_string(task)));
        (call.start_ns, call.end_ns, call.cpu) = (start_ns, end_ns, cpu);
        call.time_ns = end_ns.saturating_sub(start_ns);
        call
    };
    time_slices(incident)
        .into_iter()
        .filter(|slice| slice.task.pid != Some(0))
        .map(as_call)
        .collect()
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
pub(super) enum Format {
    Text,
    Json,
    Csv,
    Perfetto,
    Html,
}
