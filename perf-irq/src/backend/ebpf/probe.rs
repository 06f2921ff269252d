//! The maps set up and the programs attached: what counting and sampling both stand on.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use perf_ebpf::layout::{Cpu, Kind, Loss, Pool, Row, SOFTIRQS, line, watched};

use super::object::{Loaded, refused};
use super::plan::Plan;
use super::sizes::Sizes;
use super::sys::{self, Table};
use super::vectors;
use crate::backend::Request;
use crate::{Error, Warning, WarningKind};

pub(super) struct Probe {
    /// First, so that the programs are detached before anything else goes.
    links: Vec<OwnedFd>,
    programs: BTreeMap<&'static str, OwnedFd>,
    spent: Mutex<Vec<OwnedFd>>,
    pub object: Loaded,
    pub plan: Plan,
    pub sizes: Sizes,
    cpus: Table<Cpu>,
    rows: Table<Row>,
    /// The labels of vectors that this kernel has no tracepoints for.
    pub blind_vectors: Vec<&'static str>,
    pub warnings: Vec<Warning>,
}

impl Probe {
    pub fn new(plan: Plan, request: &Request) -> Result<Self, Error> {
        let sizes = plan.sizes(request.table_rows);
        let object = Loaded::new(&sizes.maps(&plan.settings))?;
        let probe = Self {
            links: Vec::new(),
            programs: BTreeMap::new(),
            spent: Mutex::default(),
            cpus: object.table("CPUS")?,
            rows: object.table("ROWS")?,
            blind_vectors: Vec::new(),
            warnings: plan.selection.warnings().to_vec(),
            object,
            plan,
            sizes,
        };
        for (place, (number, cpu)) in probe.cpus().enumerate() {
            probe.lay_out(place as u32, number, cpu);
        }
        probe.fill_lines()?;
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

    pub fn row(&self, id: u64) -> Option<&Row> {
        self.rows.get(id.checked_sub(1)?)
    }

    /// The ids of the rows that a CPU has claimed. The last of each pool may be half made.
    pub fn claimed_rows(&self, cpu: &Cpu) -> impl Iterator<Item = u64> + use<> {
        let first = cpu.softirq_rows.get();
        (first..cpu.soft_pool.next_row.get())
            .chain(cpu.soft_pool.limit.get()..cpu.hard_pool.next_row.get())
    }

    pub fn lost(&self, loss: Loss) -> u64 {
        self.cpus().flat_map(|(_, cpu)| &cpu.lost).map(|layer| layer[loss as usize].get()).sum()
    }

    /// How often the kernel skipped a program that the accounting depends on. Before 6.1 it skips none.
    pub fn skipped(&self) -> u64 {
        let counted = self.programs.iter().filter(|(name, _)| !name.starts_with("ipi_"));
        counted
            .filter_map(|(_, program)| sys::program_info(program.as_fd()).ok())
            .map(|info| info.recursion_misses)
            .sum()
    }

    /// Whether another BPF tool is attached where a call begins or ends, and so runs inside it.
    pub fn has_neighbours(&self) -> bool {
        let linked = sys::linked_tracepoints();
        let is_shared =
            |tracepoint: &str| linked.iter().filter(|name| *name == tracepoint).count() > 1;
        [
            ("handler_exit", "irq_handler_exit"),
            ("vector_exit", "local_timer_exit"),
            ("softirq_exit", "softirq_exit"),
        ]
        .iter()
        .any(|(program, tracepoint)| self.programs.contains_key(program) && is_shared(tracepoint))
    }

    /// Keeps a program that is no longer needed. Freeing it would send IPIs during the run.
    pub fn keep(&self, program: OwnedFd) {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner).push(program);
    }

    pub fn any_program_id(&self) -> Option<u32> {
        let name = ["handler_exit", "vector_exit"]
            .into_iter()
            .find(|name| self.programs.contains_key(name))?;
        Some(sys::program_info(self.programs[name].as_fd()).ok()?.id)
    }

    fn lay_out(&self, place: u32, number: u32, cpu: &Cpu) {
        let sizes = &self.sizes;
        let first = 1 + u64::from(place * sizes.rows_per_cpu());
        for softirq in 0..SOFTIRQS as u32 {
            if let Some(row) = self.row(first + u64::from(softirq)) {
                row.key.context.set(Kind::Softirq.context(softirq));
            }
        }
        cpu.softirq_rows.set(first);
        let index = place * (sizes.soft_index() + sizes.hard_index());
        let soft = (sizes.soft_split_rows, 0);
        give_rows(&cpu.soft_pool, first + SOFTIRQS as u64, soft, index, sizes.soft_index());
        let hard = (sizes.hard_split_rows, sizes.hard_whole_rows);
        give_rows(
            &cpu.hard_pool,
            cpu.soft_pool.limit.get(),
            hard,
            index + sizes.soft_index(),
            sizes.hard_index(),
        );
        cpu.measured.set(u64::from(number) + 1);
    }

    fn fill_lines(&self) -> Result<(), Error> {
        let lines = self.object.table::<perf_ebpf::Word>("LINES")?;
        let nmis = self.plan.nmi_lines();
        for (irq, entry) in (0..).map_while(|irq: u32| Some((irq, lines.get(irq.into())?))) {
            entry.set(if nmis.contains(&irq) { line::NMI } else { self.plan.line(irq) });
        }
        Ok(())
    }

    fn fill_watched(&self, request: &Request) -> Result<(), Error> {
        let namespace =
            if self.plan.settings.pid_namespace_inode == 0 { 0 } else { watched::IN_NAMESPACE };
        let when = if request.from_exec { watched::FROM_EXEC } else { 0 };
        let processes = request.pids.iter().map(|pid| u64::from(process_of(*pid)) | when);
        for id in processes.chain(request.tids.iter().map(|tid| u64::from(*tid) | watched::THREAD))
        {
            sys::update(self.object.map("WATCHED"), &(id | namespace).to_ne_bytes(), &[0; 8])
                .map_err(|error| refused("list the processes to watch", error))?;
        }
        for (index, name) in request.cgroups.iter().enumerate() {
            let dir = File::open(super::cgroups::dir(name)?);
            dir.and_then(|dir| {
                sys::store_fd(self.object.map("CGROUPS"), index as u32, dir.as_fd())
            })
            .map_err(|error| refused(&format!("watch the cgroup '{name}'"), error))?;
        }
        Ok(())
    }

    /// Exits go before entries, and inner layers before outer ones, so that no frame is left open.
    pub fn attach(&mut self) -> Result<(), Error> {
        let settings = self.plan.settings;
        let (softirqs, is_x86) = (settings.tracked_softirqs != 0, self.plan.interrupts.is_x86());
        if settings.watch_processes | settings.watch_threads != 0 {
            self.require(&[
                ("task_free", "sched_process_free"),
                ("task_rename", "task_rename"),
                ("task_fork", "sched_process_fork"),
            ])?;
        }
        // A handler can run inside any other context, a vector included.
        self.require(&[
            ("handler_exit", "irq_handler_exit"),
            ("handler_entry", "irq_handler_entry"),
        ])?;
        for (vector, label, stem) in vectors::X86.into_iter().filter(|_| is_x86) {
            if (softirqs || settings.vectors >> (vector % 64) & 1 != 0)
                && !(self.hook("vector_exit", &format!("{stem}_exit"))?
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
        if !self.programs.contains_key(program) {
            self.programs.insert(program, self.object.program(program, &self.plan.settings)?);
        }
        let link = link(&self.programs[program], tracepoint)?;
        Ok(link.map(|link| self.links.push(link)).is_some())
    }
}

/// `None` if there is no such tracepoint.
pub(super) fn link(program: &OwnedFd, tracepoint: &str) -> Result<Option<OwnedFd>, Error> {
    match sys::attach(program.as_fd(), tracepoint) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result
            .map(Some)
            .map_err(|error| refused(&format!("attach to the tracepoint {tracepoint}"), error)),
    }
}

/// Gives a pool `rows.0` rows that can be split and `rows.1` more that can't, and its index.
pub(super) fn give_rows(
    pool: &Pool,
    first: u64,
    rows: (u32, u32),
    index_start: u32,
    index_length: u32,
) {
    pool.next_row.set(first);
    pool.split_limit.set(first + u64::from(rows.0));
    pool.limit.set(first + u64::from(rows.0 + rows.1));
    pool.index_start.set(index_start.into());
    pool.index_mask.set(u64::from(index_length) - 1);
}

/// The process that a thread belongs to, as `-p` may be given either.
fn process_of(id: u32) -> u32 {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok()).unwrap_or(id)
}
