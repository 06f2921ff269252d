//! Turns a request into the programs' settings, for this machine.

use std::collections::BTreeMap;

use perf_core::{CpuSet, Root};
use perf_ebpf::layout::{Mechanism, SOFTIRQS, line, softirq};
use perf_ebpf::settings::Settings;

use super::function_probe;
use super::inside::Inside;
use super::sizes::{Machine, Sizes};
use super::untraced::Untraced;
use crate::backend::Request;
use crate::backend::ebpf::checks::isolation;
use crate::backend::ebpf::host::kernel;
use crate::backend::ebpf::host::offsets;
use crate::backend::ebpf::host::vectors;
use crate::namespace::{InterruptRow, Interrupts, SOFTIRQ_NAMES};
use crate::selection::Selection;
use crate::{Context, Error, Split};

/// For maps, programs and links.
const OWN_DESCRIPTORS: usize = 96;
const TASKLET_SOFTIRQS: u64 = 1 << softirq::HI | 1 << softirq::TASKLET;
const MAX_CGROUPS: usize = 64;
/// A guest can have room for hundreds of CPUs that are never plugged in. This many get tables.
const SPARE_CPUS: usize = 8;

#[derive(Default)]
pub(crate) struct Plan {
    pub settings: Settings,
    /// The interrupts as they were when the selectors were read.
    pub interrupts: Interrupts,
    pub selection: Selection,
    pub ipi_lines: BTreeMap<u32, String>,
    /// The CPUs that get tables, online or not.
    pub cpus: CpuSet,
    /// The request named them.
    pub has_chosen_cpus: bool,
    pub cpu_numbers: u32,
    pub running_times: bool,
    /// What aya needs of the kernel's BTF, until the object is loaded.
    pub tracepoint_btf: Vec<u8>,
    pub pseudo_nmis: bool,
    pub watches_from_exec: bool,
    /// It keeps a moving window, with a threshold that ordinary calls stay below.
    pub traces_few: bool,
    /// The CPUs that the kernel has been told to leave alone.
    pub isolated: CpuSet,
    pub inside: Inside,
    pub untraced: Untraced,
    /// The ways of probing functions to try, if the run probes any.
    pub mechanisms: Vec<Mechanism>,
}

impl Plan {
    pub fn for_counting(request: &Request) -> Result<Self, Error> {
        Self::new(request, false)
    }

    pub fn for_sampling(request: &Request) -> Result<Self, Error> {
        Self::new(request, true)
    }

    /// Reports the user's mistakes before the machine's shortcomings.
    fn new(request: &Request, is_sampling: bool) -> Result<Self, Error> {
        let (possible, present) =
            (CpuSet::possible(&Root::host())?, CpuSet::present(&Root::host())?);
        let interrupts = Interrupts::read("/".as_ref())?;
        let selection = request.selectors.resolve(&interrupts)?;
        if request.cgroups.len() > MAX_CGROUPS {
            return Err(Error::usage(format!(
                "at most {MAX_CGROUPS} cgroups can be watched: name their parent instead"
            )));
        }
        super::memory::check_start(request)?;
        let inside = Inside::choose(&request.inside)?;
        // If the limit can't rise that far, the run may still fit; if not, the failing call says so.
        let _ = perf_core::internal::reserve_descriptors(
            request.events.len() * present.len() + 4 * inside.functions.len() + OWN_DESCRIPTORS,
        );
        let mut settings = settings_for(request, &selection);
        settings.sampling = is_sampling.into();
        let untraced = if is_sampling {
            Untraced::default()
        } else {
            Untraced::plan(&interrupts, &selection, settings.tracked_softirqs != 0)
        };
        // With parts, only `--by callback` tells tasklets apart.
        let has_tasklets = !is_sampling && settings.softirqs & TASKLET_SOFTIRQS != 0;
        settings.tasklet_calls =
            (has_tasklets && settings.by_function != 0 && settings.parts == 0).into();
        let probes_functions = untraced.has_functions() || !inside.functions.is_empty();
        let mut mechanisms =
            if probes_functions { function_probe::mechanisms() } else { Vec::new() };
        settings.nmi_handlers = untraced.nmi.into();
        settings.nested_threads = (untraced.nested_threads && !mechanisms.is_empty()).into();
        settings.task_calls = settings.work_items | settings.nested_threads;
        settings.scopes = settings.parts | settings.nested_threads;
        kernel::check_architecture()?;
        // A lack of rights is reported before a lack of offsets.
        let offsets = offsets::read(&mut settings);
        let running_times = kernel::gives_running_times()?;
        let (_, tracepoint_btf) = offsets?;
        if settings.scopes != 0 && settings.regs_stack == 0 {
            mechanisms.retain(|mechanism| *mechanism != Mechanism::Kprobe);
        }
        kernel::read_pid_namespace(&mut settings);
        if settings.pid_namespace_inode != 0 {
            for id in request.pids.iter().chain(&request.tids) {
                kernel::check_same_namespace(*id)?;
            }
        }
        settings.preemptible_softirqs =
            (settings.tracked_softirqs != 0 && kernel::is_realtime()).into();
        if interrupts.is_x86() {
            settings.vectors = vectors::x86_mask(|label| {
                follows_all(&settings) || selection.matches(Context::Vector, None, None, label)
            });
        }
        let ipi_lines = vectors::ipi_lines(&interrupts);
        settings.handlers |= u64::from(!ipi_lines.is_empty() && selection.wants(Context::Vector));
        vectors::set_ipi_contexts(&mut settings, &interrupts, &ipi_lines);

        let with_spares = || {
            present.iter().chain(possible.difference(&present).iter().take(SPARE_CPUS)).collect()
        };
        let cpu_numbers = possible.iter().last().map_or(1, |last| last + 1);
        settings.calibration_state = cpu_numbers.into();
        // A run whose tasklets are counted costs more than other softirqs, so it must not stand for them.
        let others = settings.softirqs & !TASKLET_SOFTIRQS;
        let usual =
            if settings.tasklet_calls != 0 && others != 0 { others } else { settings.softirqs };
        settings.calibration_softirq = u64::from(usual.trailing_zeros()) % 64;
        Ok(Self {
            cpus: request.cpus.clone().unwrap_or_else(with_spares),
            has_chosen_cpus: request.cpus.is_some(),
            cpu_numbers,
            pseudo_nmis: kernel::has_pseudo_nmis(),
            watches_from_exec: request.from_exec,
            traces_few: settings.window != 0
                && request.trace >= Some(std::time::Duration::from_micros(100)),
            isolated: isolation::isolated_cpus(),
            settings,
            interrupts,
            selection,
            ipi_lines,
            running_times,
            tracepoint_btf,
            inside,
            untraced,
            mechanisms,
        })
    }

    pub fn sizes(&self, forced_rows: Option<u32>, halvings: u32) -> Sizes {
        let rows = &self.interrupts.rows;
        let machine = Machine {
            cpu_numbers: self.cpu_numbers,
            measured_cpus: self.cpus.len() as u32,
            line_numbers: rows.iter().filter_map(|row| row.irq).max().map_or(0, |last| last + 1),
            actions: rows.iter().map(|row| row.actions.len() as u32).sum(),
        };
        Sizes::new(machine, &self.settings, forced_rows, self.traces_few, halvings)
    }

    /// Attaching a tracepoint sends every CPU some IPIs. So where CPUs are isolated, an error
    /// vector that has never fired is not attached unless it was named. If it does fire, it shows
    /// as untimed.
    pub fn is_worth_attaching(&self, label: &str) -> bool {
        let has_fired = |row: &InterruptRow| row.label == label && row.total() != 0;
        self.isolated.is_empty()
            || !vectors::RARE.contains(&label)
            || self.interrupts.rows.iter().any(has_fired)
            || self.selection.named.iter().any(|source| source.name == label)
    }

    /// The lines that arrive as NMIs, and so can't be measured.
    pub fn nmi_lines(&self) -> Vec<u32> {
        if !self.pseudo_nmis {
            return Vec::new();
        }
        let is_pmu = |row: &&InterruptRow| row.actions.iter().any(|name| name == "arm-pmu");
        let pmus = self.interrupts.rows.iter().filter(is_pmu);
        // Those for backtraces and the debugger come after the six ordinary ones.
        pmus.filter_map(|row| row.irq).chain(self.ipi_lines.keys().copied().skip(6)).collect()
    }

    /// The entry of the line table, unless the line is an NMI.
    pub fn line(&self, irq: u32) -> u64 {
        let selected = match self.ipi_lines.get(&irq) {
            Some(label) => self.selection.matches(Context::Vector, None, None, label),
            None => self.settings.handlers != 0 && self.selection.may_match_line(irq),
        };
        if selected || follows_all(&self.settings) { line::WANTED } else { line::UNWANTED }
    }
}

/// Whether interrupts that are not selected must be known too, as what sets work off.
fn follows_all(settings: &Settings) -> bool {
    settings.by_cause | settings.notes_owners != 0
}

fn settings_for(request: &Request, selection: &Selection) -> Settings {
    let by_cause = request.splits_by(Split::Cause);
    // Whatever can raise a softirq must be known, selected or not.
    let irq_threads = selection.wants(Context::Thread) || by_cause;
    let (napi, work_items) = (selection.wants(Context::Napi), selection.wants(Context::Work));
    let threads = irq_threads || napi || work_items;
    let splits_by_any = |splits: &[Split]| splits.iter().any(|split| request.splits_by(*split));
    let parts = splits_by_any(&[Split::Callback, Split::Device, Split::Inside, Split::Owner]);
    let selected =
        |softirq: &usize| selection.matches(Context::Softirq, None, None, SOFTIRQ_NAMES[*softirq]);
    let softirqs = (0..SOFTIRQS).filter(selected).fold(0, |mask, softirq| mask | 1 << softirq);
    let has_victims = request.pids.len() + request.tids.len() + request.cgroups.len() > 0;
    // A packet's owner is found from its socket. That of any other work is noted when it is asked for.
    let by_owner = request.splits_by(Split::Owner);
    let others = [Context::Hardirq, Context::Vector, Context::Thread, Context::Work];
    let notes_owners = by_owner
        && (softirqs & !(1 << softirq::NET_RX) != 0
            || others.iter().any(|it| selection.wants(*it)));
    Settings {
        softirqs,
        tracked_softirqs: if threads || notes_owners { (1 << SOFTIRQS) - 1 } else { softirqs },
        threads: threads.into(),
        napi: napi.into(),
        work_items: work_items.into(),
        handlers: (irq_threads || notes_owners || selection.wants(Context::Hardirq)).into(),
        split: splits_by_any(&[Split::Victim, Split::Cgroup, Split::Cause, Split::Function]).into(),
        parts: parts.into(),
        by_callback: request.splits_by(Split::Callback).into(),
        by_device: request.splits_by(Split::Device).into(),
        by_owner: by_owner.into(),
        notes_owners: notes_owners.into(),
        marks_unmeasured: (notes_owners && request.cpus.is_some()).into(),
        by_victim: request.splits_by(Split::Victim).into(),
        by_cgroup: request.splits_by(Split::Cgroup).into(),
        by_cause: by_cause.into(),
        by_function: (by_cause || request.splits_by(Split::Function)).into(),
        latency: request.latency.into(),
        whole_calls: (request.whole_calls && parts).into(),
        trace: request.trace.is_some().into(),
        window: (request.window || request.around.is_some()).into(),
        lateness: request.lateness.into(),
        own_process: std::process::id().into(),
        watch: (has_victims && !request.lateness).into(),
        watch_processes: (!request.pids.is_empty()).into(),
        watch_threads: (!request.tids.is_empty()).into(),
        watch_while_counted: request.from_exec.into(),
        watch_cgroups: request.cgroups.len() as u64,
        // The log is a BPF ring buffer, whose lock sleeps on older real-time kernels.
        diagnostics: (log::log_enabled!(log::Level::Debug) && !kernel::is_realtime()).into(),
        ..Settings::default()
    }
}
