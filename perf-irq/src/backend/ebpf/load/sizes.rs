//! How big the tables are. docs/performance.md gives the same as a formula.

use std::mem::offset_of;

use perf_ebpf::layout::{
    CallRecord, LAYERS, LEDGER_BITS, MAX_MEMBERS, MECHANISMS, Reading, Row, SLEEPERS, SOFTIRQS,
    WAKE_TIME_BITS, WINDOW_RINGS, WindowRecord, watched,
};
use perf_ebpf::settings::Settings;

/// What a small machine gets all the same, for handlers that register or reload during the run.
const LEAST_ROW_BYTES: usize = 2 << 20;
/// What all CPUs share for rows that are split by victim or cgroup.
const VICTIM_ROW_BYTES: usize = 64 << 20;
/// What all trace rings share, and the least and the most that one gets.
const TRACE_BYTES: u32 = 32 << 20;
const RING_BYTES: (u32, u32) = (768 << 10, 6 << 20);
/// For a trace ring that gets only the slow calls of a moving window.
const SLOW_RING_BYTES: u32 = 128 << 10;
/// The least and the most that one of the window's rings gets of [`TRACE_BYTES`].
const WINDOW_RING_BYTES: (u32, u32) = (256 << 10, 1 << 20);
/// What any ring keeps where memory is short.
const LEAST_RING_BYTES: u32 = 128 << 10;
/// After this many halvings, every table is as small as it gets.
pub(crate) const MOST_HALVINGS: u32 = 6;
pub(crate) const TIMER_INTERRUPTS: u32 = 256;
pub(crate) const LATE_WAKEUPS: u32 = 1024;
/// A range this small still lasts until its rows are next offered for reuse.
const LEAST_ROWS: u32 = 128;

/// What all CPUs and layers share for the rows of parts, and the least and the most that one gets.
const PART_ROW_BYTES: usize = 64 << 20;
const PART_ROWS: (u32, u32) = (LEAST_ROWS, 768);
const NMI_ROWS: u32 = 16;
/// Two for softirqs, two for handlers, and one for the parts of each mechanism.
pub(crate) const CALIBRATION_ROWS: u32 = 4 + MECHANISMS as u32;
pub(crate) const CALIBRATION_PART_INDEX: u32 = 8;

/// The rows of one pool: those that are split, or are parts, and those of whole contexts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PoolSize {
    pub split: u32,
    pub whole: u32,
}

impl PoolSize {
    /// The length of its index.
    pub fn index(self) -> u32 {
        (2 * (self.split + self.whole)).next_power_of_two()
    }
}

/// A map's number of entries and, if its values are cut short, their size.
pub(crate) struct MapSize {
    pub name: &'static str,
    pub entries: u32,
    pub value: Option<u32>,
}

/// The dimensions of a machine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    /// One more than the highest possible CPU number.
    pub cpu_numbers: u32,
    pub measured_cpus: u32,
    /// One more than the highest line's number.
    pub line_numbers: u32,
    pub actions: u32,
}

/// The rows of one measured CPU: its softirqs, then those of each pool.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub machine: Machine,
    /// The soft pool, the hard one, then that of each layer's workspace.
    pub pools: [PoolSize; 2 + LAYERS],
    /// Whether the CPUs have [`Details`](perf_ebpf::layout::Details).
    pub has_details: bool,
    /// The records in each layer's trace ring.
    pub ring_lengths: [u32; LAYERS],
    /// The records in each ring of a CPU's window.
    pub window_lengths: [u32; WINDOW_RINGS],
    row_bytes: u32,
    record_bytes: u32,
    halvings: u32,
}

impl Sizes {
    /// Each of the `halvings` takes half of every table, down to the least with which it works.
    pub fn new(
        machine: Machine,
        settings: &Settings,
        forced_rows: Option<u32>,
        traces_few: bool,
        halvings: u32,
    ) -> Self {
        let shrunk = |size: u32, least: u32| (size >> halvings).max(least);
        let counts = (settings.slots + settings.events) as usize;
        let row_bytes = (offset_of!(Row, counts) + 8 * counts).next_multiple_of(align_of::<Row>());
        let cpus = machine.measured_cpus.max(1);
        let share_of = |bytes: usize| (bytes / row_bytes) as u32 / cpus;
        // A handler and its thread take a row each. No CPU serves all lines of a large machine.
        let contexts = 2 * machine.actions;
        let needed = 48 + contexts.min((8 * contexts / cpus).max(208)).max(LEAST_ROWS - 48);
        let roomy = shrunk(share_of(LEAST_ROW_BYTES), needed);
        let split_rows = match settings {
            Settings { by_victim: 1, .. } | Settings { by_cgroup: 1, .. } => {
                shrunk(share_of(VICTIM_ROW_BYTES).min(4096), 2 * LEAST_ROWS)
            }
            Settings { split: 1, .. } => 2 * roomy,
            _ => 0,
        };
        let split_rows = forced_rows.map_or(split_rows, |rows| split_rows.min(2 * rows));
        let has_handlers = settings.vectors | settings.threads | settings.handlers != 0;
        let whole_rows = if has_handlers { roomy } else { 16 };
        let record_bytes = (offset_of!(CallRecord, own) + offset_of!(Reading, slots)) as u32
            + 8 * CallRecord::slots(settings.slots, settings.parts) as u32;
        let (has_softirqs, has_nmis) = (settings.softirqs != 0, settings.nmi_handlers != 0);
        let part_rows = shrunk((share_of(PART_ROW_BYTES) / 3).min(PART_ROWS.1), PART_ROWS.0);
        let part_rows = forced_rows.unwrap_or(part_rows);
        let when = |is_needed: bool, rows: u32| if is_needed { rows } else { 0 };
        let parts = |runs_here: bool| when(runs_here && settings.parts != 0, part_rows);
        let task_rows = when(settings.task_calls != 0, part_rows);
        let pool = |split, whole| PoolSize { split, whole };
        let pools = [
            pool(split_rows / 2, 0),
            pool(split_rows / 2, forced_rows.unwrap_or(whole_rows)),
            pool(parts(has_handlers), 0),
            pool(parts(has_softirqs) + when(settings.tasklet_calls != 0, split_rows / 2), 0),
            pool(parts(settings.threads != 0) + when(settings.split != 0, task_rows), task_rows),
            pool(when(has_nmis && settings.split != 0, LEAST_ROWS), when(has_nmis, NMI_ROWS)),
        ];
        let traced_layers = [has_handlers, has_softirqs, settings.task_calls != 0, has_nmis]
            .map(|is_used| u32::from(is_used && settings.trace != 0));
        let rings = (cpus * traced_layers.iter().sum::<u32>()).max(1);
        let ring_bytes = if traces_few {
            SLOW_RING_BYTES
        } else {
            shrunk((TRACE_BYTES / rings).clamp(RING_BYTES.0, RING_BYTES.1), LEAST_RING_BYTES)
        };
        let ring_length = 1 << (ring_bytes / record_bytes).ilog2();
        let part_layers = [has_handlers, has_softirqs, settings.threads != 0, false];
        let part_layers = part_layers.map(|is_used| u32::from(is_used && settings.parts != 0));
        let window_rings = [&traced_layers[..], &part_layers, &[1]].concat();
        let window_bytes = TRACE_BYTES / (cpus * window_rings.iter().sum::<u32>());
        let window_bytes = window_bytes.clamp(WINDOW_RING_BYTES.0, WINDOW_RING_BYTES.1);
        let window_length =
            shrunk(window_bytes, LEAST_RING_BYTES) / size_of::<WindowRecord>() as u32;
        let window_length = when(settings.window != 0, 1 << window_length.ilog2());
        Self {
            machine,
            window_lengths: std::array::from_fn(|ring| window_rings[ring] * window_length),
            ring_lengths: traced_layers.map(|used| used * ring_length),
            record_bytes,
            halvings,
            pools,
            has_details: settings.scopes
                | settings.tasklet_calls
                | settings.task_calls
                | settings.nmi_handlers
                != 0,
            row_bytes: row_bytes as u32,
        }
    }

    pub fn rows_per_cpu(&self) -> u32 {
        SOFTIRQS as u32 + self.pools.iter().map(|pool| pool.split + pool.whole).sum::<u32>()
    }

    pub fn index_per_cpu(&self) -> u32 {
        self.pools.iter().map(|pool| pool.index()).sum()
    }

    /// The first of the [`CALIBRATION_ROWS`].
    pub fn calibration_row(&self) -> u64 {
        1 + u64::from(self.machine.measured_cpus * self.rows_per_cpu())
    }

    /// The first of calibration's index entries: four, then those for parts.
    pub fn calibration_index(&self) -> u32 {
        self.machine.measured_cpus * self.index_per_cpu()
    }

    pub fn counters(&self, settings: &Settings) -> u32 {
        let per_cpu =
            if settings.sampling == 0 { settings.events as u32 } else { MAX_MEMBERS as u32 };
        self.machine.cpu_numbers * per_cpu
    }

    pub fn lines(&self) -> u32 {
        self.machine.line_numbers + 1024
    }

    pub fn maps(&self, settings: &Settings) -> Vec<MapSize> {
        let Machine { cpu_numbers, measured_cpus, actions, .. } = self.machine;
        // One row more than is used, so that a whole `Row` fits behind the start of the last.
        let rows = self.calibration_row() as u32 + CALIBRATION_ROWS;
        let when = |setting: u64, entries: u32| if setting == 0 { 0 } else { entries };
        let page = rustix::param::page_size() as u32;
        // A small machine has few tasks asleep in their calls, beside those that go by its CPUs.
        let others = |tasks: u32| (tasks >> self.halvings).max(16);
        let parked = when(settings.threads, others(64) + (2 * actions).min(8 * measured_cpus))
            + when(settings.preemptible_softirqs, others(64) + 4 * measured_cpus)
            + when(settings.work_items, others(256) + 8 * measured_cpus);
        let preemptible_tasklets = settings.tasklet_calls & settings.preemptible_softirqs;
        let namespaces = if settings.pid_namespace_inode == 0 { 1 } else { 2 };
        let watched_pages = namespaces * watched::IDS as u32 / watched::PAGE as u32;
        // As for the rows, a whole `CallRecord` must fit behind the start of the last.
        let records = measured_cpus * self.ring_lengths.iter().sum::<u32>()
            + size_of::<CallRecord>() as u32 / self.record_bytes;
        let entries = [
            ("CPUS", cpu_numbers + 1),
            ("ROW_INDEX", self.calibration_index() + 4 + CALIBRATION_PART_INDEX),
            ("LATENCIES", when(settings.latency, rows)),
            ("EVENT_COUNTS", when(settings.histogram_event, rows)),
            ("LINES", self.lines()),
            ("DETAILS", when(self.has_details.into(), measured_cpus + 1)),
            ("PARKED", parked),
            ("PARKED_PARTS", when(settings.scopes | preemptible_tasklets, parked)),
            ("WAKEUPS", when(settings.latency | settings.by_cause, 1 << WAKE_TIME_BITS)),
            ("LEDGER", when(settings.by_owner, 1 << LEDGER_BITS)),
            ("WATCHED", when(settings.watch_processes | settings.watch_threads, watched_pages)),
            ("CGROUPS", settings.watch_cgroups as u32),
            ("WINDOWS", when(settings.window, cpu_numbers + 1)),
            // The first record takes what is written to a ring that has none of its own.
            ("WINDOW_RECORDS", 1 + measured_cpus * self.window_lengths.iter().sum::<u32>()),
            ("TIMER_IRQS", when(settings.lateness, measured_cpus * TIMER_INTERRUPTS)),
            ("LATE_WAKEUPS", when(settings.lateness, measured_cpus * LATE_WAKEUPS)),
            ("SLEEPERS", when(settings.lateness, SLEEPERS)),
            ("HANDOFFS", when(settings.lateness, 1 << perf_ebpf::layout::HANDOFF_BITS)),
            ("RELAYS", when(settings.lateness, 1 << perf_ebpf::layout::RELAY_BITS)),
            ("MARKS", when(settings.sampling, cpu_numbers)),
            ("AYA_LOGS", when(settings.diagnostics, 1 << 17).max(page)),
        ];
        let mut maps =
            Vec::from(entries.map(|(name, entries)| MapSize { name, entries, value: None }));
        maps.push(MapSize { name: "ROWS", entries: rows, value: Some(self.row_bytes) });
        maps.push(MapSize { name: "CALLS", entries: records, value: Some(self.record_bytes) });
        maps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_do_not_grow_as_lines_times_cpus() {
        let rows = |cpus, actions| {
            let machine =
                Machine { cpu_numbers: cpus, measured_cpus: cpus, line_numbers: actions, actions };
            let sizes = Sizes::new(
                machine,
                &Settings { handlers: 1, ..Settings::default() },
                None,
                false,
                0,
            );
            u64::from(sizes.rows_per_cpu())
        };
        // Few CPUs have room for every handler and its thread; many have room for eight times their share.
        assert!(rows(8, 16_384) > 2 * 16_384);
        assert!(rows(128, 4000) > 8 * 2 * 4000 / 128);
        assert_eq!(rows(1280, 4000), 266);
        assert_eq!(rows(4096, 16_384), 266);
    }
}
