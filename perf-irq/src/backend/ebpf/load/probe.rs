//! Sets up the maps and attaches the programs. Counting and sampling both use it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;

use aya::maps::{Array, CgroupArray};
use aya::programs::links::{FdLink, LinkType};
use aya::programs::{loaded_links, loaded_programs};
use perf_ebpf::layout::{
    Cpu, Details, Key, Kind, Loss, Mechanism, Pool, Row, RowRange, SOFTIRQS, UNMEASURED_DEPTH,
    line, watched,
};

use super::function_probe::FunctionProbe;
use super::object::Loaded;
use super::plan::Plan;
use super::refusal::refused;
use super::sizes::{PoolSize, Sizes};
use super::sys;
use super::sys::errno;
use super::table::Table;
use crate::backend::Request;
use crate::backend::ebpf::cost::charge::Probes;
use crate::{Error, Warning, WarningKind};

pub(crate) struct Probe {
    links: Vec<FdLink>,
    /// Each with whether it measures a part.
    functions: Vec<(FunctionProbe, bool)>,
    attached: BTreeSet<&'static str>,
    pub object: Loaded,
    pub plan: Plan,
    pub sizes: Sizes,
    cpus: Table<Cpu>,
    details: Table<Details>,
    rows: Table<Row>,
    /// The labels of vectors that this kernel has no tracepoints for, or that we left unattached.
    pub blind_vectors: Vec<&'static str>,
    pub warnings: Vec<Warning>,
}

/// How often the kernel skipped a program. Before 6.1 it skips none, or does not tell.
#[derive(Default)]
pub(crate) struct Skipped {
    pub calls: u64,
    pub parts: u64,
}

impl Drop for Probe {
    /// Detaches in reverse order: `tracepoint_remove_func` waits for a grace period if a tracepoint's first program goes before the others.
    fn drop(&mut self) {
        self.functions.clear();
        while self.links.pop().is_some() {}
    }
}

impl Probe {
    pub fn new(mut plan: Plan, request: &Request) -> Result<Self, Error> {
        let sizes = super::fit::fitting_sizes(&plan, request.table_rows)?;
        let nmis = plan.nmi_lines();
        let line = |irq| if nmis.contains(&irq) { line::NMI } else { plan.line(irq) };
        let lines: Vec<_> = (0..sizes.lines()).map(line).collect();
        plan.settings.filters_lines = lines.iter().any(|line| *line != line::WANTED).into();
        let mut object = Loaded::new(
            &plan.settings,
            &sizes.maps(&plan.settings),
            sizes.counters(&plan.settings),
        )?;
        // A run without BTF tracepoints has none.
        let btf = Some(std::mem::take(&mut plan.tracepoint_btf)).filter(|btf| !btf.is_empty());
        let btf = btf.map(|btf| aya::Btf::parse(&btf, Default::default())).transpose();
        object.tracepoint_btf = btf.map_err(|error| refused("read the kernel's BTF", error))?;
        let line_table = object.table::<perf_ebpf::Word>("LINES")?;
        for (irq, line) in (0..).zip(lines) {
            if let Some(entry) = line_table.get(irq) {
                entry.set(line);
            }
        }
        let mut probe = Self {
            links: Vec::new(),
            functions: Vec::new(),
            attached: BTreeSet::new(),
            details: object.table("DETAILS")?,
            cpus: object.table("CPUS")?,
            rows: object.table("ROWS")?,
            blind_vectors: Vec::new(),
            warnings: plan.selection.warnings.clone(),
            object,
            plan,
            sizes,
        };
        for number in (0..probe.plan.cpu_numbers).filter(|cpu| !probe.plan.cpus.contains(*cpu)) {
            if let Some(cpu) = probe.cpu(number) {
                cpu.hard_depth.set(UNMEASURED_DEPTH);
            }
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

    pub fn details(&self, cpu: &Cpu) -> Option<&Details> {
        self.details.get(cpu.details.get()).filter(|_| self.sizes.has_details)
    }

    /// In the order of [`Sizes::pools`].
    fn pools<'a>(&'a self, cpu: &'a Cpu) -> impl Iterator<Item = &'a Pool> {
        let workspaces = self.details(cpu).into_iter().flat_map(|details| &details.workspaces);
        [&cpu.soft_pool, &cpu.hard_pool].into_iter().chain(workspaces.map(|it| &it.pool))
    }

    fn row_ranges_of<'a>(&'a self, cpu: &'a Cpu) -> impl Iterator<Item = &'a RowRange> {
        self.pools(cpu).flat_map(|pool| [&pool.split, &pool.whole])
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
    pub fn claimed_rows<'a>(&'a self, cpu: &'a Cpu) -> impl Iterator<Item = u64> {
        let claimed = |range: &RowRange| range.first_row.get()..range.next_row.get();
        (cpu.softirq_rows.get()..).take(SOFTIRQS).chain(self.row_ranges_of(cpu).flat_map(claimed))
    }

    pub fn row_ranges(&self) -> impl Iterator<Item = &RowRange> {
        self.cpus().flat_map(|(_, cpu)| self.row_ranges_of(cpu))
    }

    pub fn lost(&self, loss: Loss) -> u64 {
        self.cpus().flat_map(|(_, cpu)| &cpu.lost).map(|layer| layer[loss as usize].get()).sum()
    }

    /// It leaves out the programs that the accounting does not depend on.
    pub fn skipped(&self) -> Skipped {
        let is_optional = |name: &str| {
            ["ipi_", "cal_", "owner_socket", "late_packet"].iter().any(|it| name.starts_with(it))
        };
        let names = self.attached.iter().filter(|it| !is_optional(it));
        let kprobes = ["part_kprobe", "part_kretprobe", "part_readable_kprobe"];
        let of_programs = names.chain(&kprobes).filter_map(|name| {
            let program = self.object.loaded(name)?.fd().ok()?;
            Some((
                sys::recursion_misses(program.as_fd()).ok()?,
                name.starts_with("part_") || name.starts_with("owner_"),
            ))
        });
        let of_functions = self.functions.iter().map(|(it, is_part)| (it.skipped(), *is_part));
        let mut skipped = Skipped::default();
        for (count, is_part) in of_programs.chain(of_functions) {
            *(if is_part { &mut skipped.parts } else { &mut skipped.calls }) += count;
        }
        skipped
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
        if let Some(info) = self.object.loaded("late_handler").and_then(|it| it.info().ok()) {
            others.remove(&info.id());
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
            if let Some(row) = self.row(id) {
                row.assign(id, &key);
            }
        }
        cpu.softirq_rows.set(first);
        cpu.details.set(place.into());
        let (mut row, mut index) = (first + SOFTIRQS as u64, place * sizes.index_per_cpu());
        for (pool, size) in self.pools(cpu).zip(sizes.pools) {
            give_rows(pool, row, size, index, size.index());
            (row, index) = (pool.whole.limit.get(), index + size.index());
        }
        let mut first_record = place * sizes.ring_lengths.iter().sum::<u32>();
        for (ring, length) in cpu.rings.iter().zip(sizes.ring_lengths) {
            ring.lay_out(first_record, length);
            first_record += length;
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
            let dir = File::open(crate::backend::ebpf::host::cgroups::dir(name)?)
                .map_err(|error| refused(&action, error))?;
            CgroupArray::try_from(self.object.map("CGROUPS"))
                .and_then(|mut cgroups| cgroups.set(index, dir, 0))
                .map_err(|error| refused(&action, error))?;
        }
        Ok(())
    }

    /// Attaches a program for as long as the probe lives; false if there is no such tracepoint.
    pub fn hook(&mut self, program: &'static str, tracepoint: &str) -> Result<bool, Error> {
        let link = self.object.attach(program, tracepoint)?;
        self.attached.insert(program);
        Ok(link.map(|link| self.links.push(link)).is_some())
    }

    /// How most parts are probed.
    pub fn usual_part(&self) -> Probes {
        // The function that `--by owner` probes only tells of a packet, and measures nothing.
        let chosen = self
            .functions
            .iter()
            .filter(|(_, is_part)| *is_part && self.plan.settings.by_owner == 0);
        let count = |by: &Mechanism| chosen.clone().filter(|(it, _)| it.mechanism == *by).count();
        let most = [Mechanism::Kprobe, Mechanism::Fentry, Mechanism::Tracepoint]
            .into_iter()
            .max_by_key(count);
        Probes::By(most.unwrap_or(Mechanism::Tracepoint))
    }

    /// Keeps a function probed for as long as the probe lives. `stem` names its programs.
    pub fn keep(&mut self, stem: &str, function: FunctionProbe) -> Mechanism {
        let mechanism = function.mechanism;
        self.functions.push((function, stem.starts_with("part")));
        mechanism
    }
}

pub(crate) fn give_rows(
    pool: &Pool,
    first: u64,
    rows: PoolSize,
    index_start: u32,
    index_length: u32,
) {
    let mut next = first;
    for (range, rows) in [(&pool.split, rows.split), (&pool.whole, rows.whole)] {
        range.first_row.set(next);
        range.next_row.set(next);
        next += u64::from(rows);
        range.limit.set(next);
    }
    pool.index_start.set(index_start.into());
    pool.index_mask.set(u64::from(index_length) - 1);
}
