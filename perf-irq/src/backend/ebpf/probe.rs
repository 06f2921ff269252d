//! Sets up the maps and attaches the programs. Counting and sampling both use it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;

use aya::maps::{Array, CgroupArray};
use aya::programs::links::{FdLink, LinkType};
use aya::programs::{loaded_links, loaded_programs};
use perf_ebpf::layout::{
    Cpu, Key, Kind, Loss, Pool, Row, SOFTIRQS, Supply, UNMEASURED_DEPTH, line, watched,
};

use super::object::Loaded;
use super::plan::Plan;
use super::refusal::refused;
use super::sizes::Sizes;
use super::sys::errno;
use super::table::Table;
use super::{sys, vectors};
use crate::backend::Request;
use crate::{Error, Warning, WarningKind};

pub(super) struct Probe {
    links: Vec<FdLink>,
    attached: BTreeSet<&'static str>,
    pub object: Loaded,
    pub plan: Plan,
    pub sizes: Sizes,
    cpus: Table<Cpu>,
    rows: Table<Row>,
    /// The labels of vectors that this kernel has no tracepoints for, or that we left unattached.
    pub blind_vectors: Vec<&'static str>,
    pub warnings: Vec<Warning>,
}

impl Drop for Probe {
    /// Last first: `tracepoint_remove_func` waits for a grace period if a tracepoint's first program goes before the others.
    fn drop(&mut self) {
        while self.links.pop().is_some() {}
    }
}

impl Probe {
    pub fn new(mut plan: Plan, request: &Request) -> Result<Self, Error> {
        let sizes = plan.sizes(request.table_rows);
        let nmis = plan.nmi_lines();
        let line = |irq| if nmis.contains(&irq) { line::NMI } else { plan.line(irq) };
        let lines: Vec<_> = (0..sizes.lines()).map(line).collect();
        plan.settings.filters_lines = lines.iter().any(|line| *line != line::WANTED).into();
        let mut object = Loaded::new(
            &plan.settings,
            &sizes.maps(&plan.settings),
            sizes.counters(&plan.settings),
        )?;
        object.tracepoint_btf = std::mem::take(&mut plan.tracepoint_btf);
        let line_table = object.table::<perf_ebpf::Word>("LINES")?;
        for (irq, line) in (0..).zip(lines) {
            line_table.get(irq).into_iter().for_each(|entry| entry.set(line));
        }
        let mut probe = Self {
            links: Vec::new(),
            attached: BTreeSet::new(),
            cpus: object.table("CPUS")?,
            rows: object.table("ROWS")?,
            blind_vectors: Vec::new(),
            warnings: plan.selection.warnings().to_vec(),
            object,
            plan,
            sizes,
        };
        for number in (0..probe.plan.cpu_numbers).filter(|cpu| !probe.plan.cpus.contains(*cpu)) {
            probe.cpu(number).into_iter().for_each(|cpu| cpu.hard_depth.set(UNMEASURED_DEPTH));
        }
        for (place, (number, cpu)) in probe.cpus().enumerate() {
            probe.lay_out(place as u32, number, cpu);
        }
        if log::log_enabled!(log::Level::Debug) && probe.plan.settings.diagnostics == 0 {
            let message = "the BPF programs log nothing here: on PREEMPT_RT, writing the log is not safe in an interrupt";
            probe.warnings.push(Warning::new(WarningKind::KernelLogOff, message));
        }
        probe.fill_watched(request)?;
        Ok(probe)
    }

    pub fn cpu(&self, number: u32) -> Option<&Cpu> {
        self.cpus.get(number.into())
    }

    /// The measured CPUs, with their numbers.
    pub fn cpus(&self) -> impl Iterator<Item = (u32, &Cpu)> {
        self.plan.cpus.iter().filter_map(|number| Some((number, self.cpu(number)?)))
    }

    /// Takes a row's id, or its place in the table.
    pub fn row(&self, id: u64) -> Option<&Row> {
        self.rows.get(u64::from(id as u32).checked_sub(1)?)
    }

    /// Tells the programs that a row is not selected.
    pub fn ignore(&self, id: u64) {
        let place = (id as u32 - 1) / self.sizes.rows_per_cpu();
        if let (Some(row), Some((_, cpu))) = (self.row(id), self.cpus().nth(place as usize)) {
            cpu.ignore(row);
        }
    }

    /// The places of the rows that a CPU has claimed.
    pub fn claimed_rows(&self, cpu: &Cpu) -> impl Iterator<Item = u64> + use<> {
        let claimed = supplies(cpu).map(|supply| supply.first_row.get()..supply.next_row.get());
        (cpu.softirq_rows.get()..).take(SOFTIRQS).chain(claimed.into_iter().flatten())
    }

    pub fn supplies(&self) -> impl Iterator<Item = &Supply> {
        self.cpus().flat_map(|(_, cpu)| supplies(cpu))
    }

    pub fn lost(&self, loss: Loss) -> u64 {
        self.cpus().flat_map(|(_, cpu)| &cpu.lost).map(|layer| layer[loss as usize].get()).sum()
    }

    /// How often the kernel skipped a program that the accounting depends on. Before 6.1 it skips none.
    pub fn skipped(&self) -> u64 {
        let counted = self
            .attached
            .iter()
            .filter(|name| !name.starts_with("ipi_") && !name.starts_with("cal_"));
        let programs = counted.filter_map(|name| self.object.loaded(name)?.fd().ok());
        programs.filter_map(|program| sys::recursion_misses(program.as_fd()).ok()).sum()
    }

    /// The ids and names of other tools' programs that are attached where a call ends, and so run inside it.
    pub fn other_tracers(&self) -> BTreeMap<u32, String> {
        let ends = [
            ("handler_exit", "irq_handler_exit"),
            ("vector_exit", "local_timer_exit"),
            ("softirq_exit", "softirq_exit"),
        ];
        let ours = ends.map(|(program, tracepoint)| {
            Some((tracepoint, self.object.loaded(program)?.info().ok()?.id()))
        });
        // Without `CAP_SYS_ADMIN` the list is an error.
        let links = loaded_links()
            .take_while(|link| !matches!(link, Err(error) if errno(error) == Some(libc::EPERM)));
        let mut others = BTreeSet::new();
        for link in links
            .flatten()
            .filter(|link| link.link_type().is_ok_and(|kind| kind == LinkType::RawTracePoint))
        {
            let tracepoint = sys::linked_tracepoint(link.id()).unwrap_or_default();
            if ours.iter().flatten().any(|(end, id)| *end == tracepoint && *id != link.program_id())
            {
                others.insert(link.program_id());
            }
        }
        let programs = loaded_programs().take_while(|_| !others.is_empty()).flatten();
        let programs = programs.filter(|program| others.contains(&program.id()));
        programs
            .map(|program| (program.id(), String::from_utf8_lossy(program.name()).into_owned()))
            .collect()
    }

    fn lay_out(&self, place: u32, number: u32, cpu: &Cpu) {
        let sizes = &self.sizes;
        let first = 1 + u64::from(place * sizes.rows_per_cpu());
        for softirq in 0..SOFTIRQS as u32 {
            let (id, key) = (first + u64::from(softirq), Key::default());
            key.context.set(Kind::Softirq.context(softirq));
            self.row(id).into_iter().for_each(|row| row.assign(id, &key));
        }
        cpu.softirq_rows.set(first);
        let index = place * (sizes.soft_index() + sizes.hard_index());
        let soft = (sizes.soft_split_rows, 0);
        give_rows(&cpu.soft_pool, first + SOFTIRQS as u64, soft, index, sizes.soft_index());
        let hard = (sizes.hard_split_rows, sizes.hard_whole_rows);
        give_rows(
            &cpu.hard_pool,
            cpu.soft_pool.whole.limit.get(),
            hard,
            index + sizes.soft_index(),
            sizes.hard_index(),
        );
        let mut first_record = u64::from(place * sizes.ring_lengths.iter().sum::<u32>());
        for (ring, length) in cpu.rings.iter().zip(sizes.ring_lengths) {
            ring.first.set(first_record);
            ring.mask.set(u64::from(length.saturating_sub(1)));
            first_record += u64::from(length);
        }
        cpu.measured.set(u64::from(number) + 1);
    }

    fn fill_watched(&mut self, request: &Request) -> Result<(), Error> {
        let namespace = if self.plan.settings.pid_namespace_inode == 0 { 0 } else { watched::IDS };
        let flag = if request.from_exec { watched::FROM_EXEC } else { watched::PROCESS };
        let processes = request
            .pids
            .iter()
            .map(|pid| (perf_core::internal::process_of(*pid).unwrap_or(*pid), flag));
        let mut pages = BTreeMap::new();
        for (id, flag) in processes.chain(request.tids.iter().map(|tid| (*tid, watched::THREAD))) {
            let id = (u64::from(id) + namespace) as usize;
            pages.entry((id / watched::PAGE) as u32).or_insert([0; watched::PAGE])
                [id % watched::PAGE] |= flag;
        }
        for (index, page) in pages {
            Array::<_, [u8; watched::PAGE]>::try_from(self.object.map("WATCHED"))
                .and_then(|mut table| table.set(index, page, 0))
                .map_err(|error| refused("list the processes to watch", error))?;
        }
        for (index, name) in (0..).zip(&request.cgroups) {
            let action = format!("watch the cgroup '{name}'");
            let dir =
                File::open(super::cgroups::dir(name)?).map_err(|error| refused(&action, error))?;
            CgroupArray::try_from(self.object.map("CGROUPS"))
                .and_then(|mut cgroups| cgroups.set(index, dir, 0))
                .map_err(|error| refused(&action, error))?;
        }
        Ok(())
    }

    /// Attaches exits before entries, and inner layers before outer ones, so that no frame is
    /// opened without a program to close it.
    pub fn attach(&mut self) -> Result<(), Error> {
        let settings = self.plan.settings;
        let (softirqs, is_x86) = (settings.tracked_softirqs != 0, self.plan.interrupts.is_x86());
        if self.plan.watches_from_exec {
            self.require(&[("task_rename", "task_rename")])?;
        }
        if settings.watch_processes | settings.watch_threads != 0 {
            self.require(&[("task_fork", "sched_process_fork")])?;
        }
        // A handler can run inside any other context, a vector included.
        self.require(&[
            ("handler_exit", "irq_handler_exit"),
            ("handler_entry", "irq_handler_entry"),
        ])?;
        for (vector, label, stem) in vectors::X86.into_iter().filter(|_| is_x86) {
            if (softirqs || settings.vectors >> (vector % 64) & 1 != 0)
                && !(self.plan.is_worth_attaching(label)
                    && self.hook("vector_exit", &format!("{stem}_exit"))?
                    && self.hook("vector_entry", &format!("{stem}_entry"))?)
            {
                self.blind_vectors.push(label);
            }
        }
        if settings.threads | settings.preemptible_softirqs != 0 {
            self.require(&[("task_switch", "sched_switch")])?;
        }
        if softirqs {
            self.require(&[("softirq_exit", "softirq_exit"), ("softirq_entry", "softirq_entry")])?;
        }
        if softirqs && settings.by_cause | settings.latency != 0 {
            self.require(&[("softirq_raise", "softirq_raise")])?;
        }
        if settings.threads & settings.latency != 0 {
            self.require(&[("task_waking", "sched_waking")])?;
        }
        self.attach_details()
    }

    /// The hooks that older kernels lack.
    fn attach_details(&mut self) -> Result<(), Error> {
        const TASKLET_SOFTIRQS: u64 = 1 << 0 | 1 << 6;
        let settings = self.plan.settings;
        if settings.by_function != 0
            && settings.softirqs & TASKLET_SOFTIRQS != 0
            && !(self.hook("tasklet_exit", "tasklet_exit")?
                && self.hook("tasklet_entry", "tasklet_entry")?)
        {
            let message =
                "tasklets are not told apart: this kernel lacks the tasklet_entry tracepoint";
            self.warnings.push(Warning::new(WarningKind::NoTracepoint, message).about("tasklets"));
        }
        // Without these, a remote call that sends no IPI has the idle task for its cause.
        if settings.by_cause != 0
            && settings.softirqs != 0
            && self.hook("remote_call_exit", "csd_function_exit")?
        {
            self.hook("remote_call_entry", "csd_function_entry")?;
        }
        if settings.by_cause != 0
            && self.plan.selection.wants(crate::Context::Vector)
            && !(self.hook("ipi_send", "ipi_send_cpu")?
                && self.hook("ipi_queue", "csd_queue_cpu")?)
        {
            let message =
                "the senders of IPIs are not known: that takes the tracepoints of Linux 6.5";
            self.warnings.push(Warning::new(WarningKind::NoTracepoint, message).about("senders"));
        }
        Ok(())
    }

    fn require(&mut self, hooks: &[(&'static str, &str)]) -> Result<(), Error> {
        for (program, tracepoint) in hooks {
            if !self.hook(program, tracepoint)? {
                return Err(Error::machine(format!(
                    "the kernel has no {tracepoint} tracepoint; boot one built with CONFIG_BPF_EVENTS=y"
                )));
            }
        }
        Ok(())
    }

    /// Attaches a program for as long as the probe lives; false if there is no such tracepoint.
    pub fn hook(&mut self, program: &'static str, tracepoint: &str) -> Result<bool, Error> {
        let link = self.object.attach(program, tracepoint)?;
        self.attached.insert(program);
        Ok(link.map(|link| self.links.push(link)).is_some())
    }
}

/// Softirqs that are not split have fixed rows, so their pool needs only the one supply.
fn supplies(cpu: &Cpu) -> [&Supply; 3] {
    [&cpu.soft_pool.split, &cpu.hard_pool.split, &cpu.hard_pool.whole]
}

/// Gives a pool `rows.0` rows that can be split and `rows.1` more that can't, and its index.
pub(super) fn give_rows(
    pool: &Pool,
    first: u64,
    rows: (u32, u32),
    index_start: u32,
    index_length: u32,
) {
    let mut next = first;
    for (supply, rows) in [(&pool.split, rows.0), (&pool.whole, rows.1)] {
        supply.first_row.set(next);
        supply.next_row.set(next);
        next += u64::from(rows);
        supply.limit.set(next);
    }
    pool.index_start.set(index_start.into());
    pool.index_mask.set(u64::from(index_length) - 1);
}
