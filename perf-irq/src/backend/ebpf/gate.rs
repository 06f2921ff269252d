//! Filters samples by interrupt context, and labels each with the context that it hit.
//!
//! A mark is a record with that context. The BPF programs write it into the sample's own ring:
//! before the sample from a filter, and after it from a tracepoint.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use crate::Setting::Unbound;
use aya::programs::links::FdLink;
use perf_core::Counter;
use perf_core::internal::Target;
use perf_ebpf::layout::{Loss, MARK_PROGRAMS, MAX_MEMBERS, SampleMark};

use super::checks::isolation;
use super::load::hooks;
use super::load::plan::Plan;
use super::load::probe::Probe;
use super::load::refusal::refused;
use super::load::sys;
use super::rows::identity::Namer;
use super::rows::reuse::Reuse;
use crate::backend::{Request, Scope};
use crate::thread::affinity::KeptOff;
use crate::{Context, ContextId, Dropped, Error, message};

/// What a mark says of its sample.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Mark {
    /// False if the sample is to be dropped. The other fields may then say nothing.
    pub selected: bool,
    /// The context that the sample hit.
    pub id: ContextId,
    /// Which of the gate's tracepoints wrote it, modulo [`Gate::MARKS`]; `None` for a filter.
    pub tracepoint: Option<usize>,
    /// Each group member's change since the overflow before; `None` if it could not be read.
    pub members: Vec<Option<u64>>,
}

/// The context tracking for a sampler.
pub(crate) struct Gate {
    _links: Vec<FdLink>,
    probe: Probe,
    namer: Namer,
    reuse: Reuse,
    next_offer: Instant,
    /// The losses during attachment, which are not the recording's.
    lost_before: Dropped,
    _kept_off: Option<KeptOff>,
}

impl Gate {
    /// How many tracepoints get marks of their own.
    pub const MARKS: usize = MARK_PROGRAMS;

    /// Starts tracking the request's contexts. Its events are not opened.
    ///
    /// Each of `tracepoints` writes a mark at every firing. Open their events first: the kernel
    /// calls probes in the order that they were added, and perf's may be there already.
    pub fn start(
        mut request: Request,
        kept_off: Option<KeptOff>,
        tracepoints: &[&str],
    ) -> Result<Self, Error> {
        request.splits.clear();
        request.inside.clear();
        if let (Scope::Outside, Target::Workload(pid)) = (request.scope, request.target()) {
            request.pids.push(pid);
        }
        let mut plan = Plan::for_sampling(&request)?;
        plan.selection.refuse_untimed()?;
        plan.settings.sample_outside = (request.scope == Scope::Outside).into();
        let mut probe = Probe::new(plan, &request)?;
        for (number, cpu) in probe.cpus() {
            cpu.first_counter.set(u64::from(number) * MAX_MEMBERS as u64);
        }
        // An exit tracepoint belongs to the call that is ending, so mark it before our own exit
        // program closes the frame.
        let (exits, others): (Vec<_>, Vec<_>) =
            tracepoints.iter().copied().enumerate().partition(|(_, name)| name.ends_with("_exit"));
        let mut links = mark(&mut probe, &exits)?;
        hooks::attach(&mut probe)?;
        links.extend(mark(&mut probe, &others)?);
        probe.warnings.extend(isolation::note(&probe.plan.isolated, &probe.plan.interrupts));
        sys::release_free_memory();
        let namer = Namer::new(&probe);
        let mut gate = Self {
            _links: links,
            probe,
            namer,
            reuse: Reuse::default(),
            next_offer: Instant::now(),
            lost_before: Dropped::default(),
            _kept_off: kept_off,
        };
        gate.lost_before = gate.dropped();
        Ok(gate)
    }

    /// Whether any context of this kind is selected.
    pub fn wants(&self, context: Context) -> bool {
        self.probe.plan.settings.sample_outside == 0 && self.probe.plan.selection.wants(context)
    }

    /// Whether one context is selected.
    pub fn selects(&self, id: &ContextId) -> bool {
        self.wants(id.context) && self.probe.plan.selection.contains(id)
    }

    pub fn warnings(&self) -> Vec<crate::Warning> {
        self.probe.warnings.clone()
    }

    /// The losses that can have put samples in the wrong context.
    pub fn dropped(&self) -> Dropped {
        Dropped {
            unpaired: self.probe.lost(Loss::Unpaired) - self.lost_before.unpaired,
            skipped: self.probe.skipped().calls.saturating_sub(self.lost_before.skipped),
            table_full: self.probe.lost(Loss::TableFull) - self.lost_before.table_full,
            ..Dropped::default()
        }
    }

    /// Names the `PERF_COUNT_SW_BPF_OUTPUT` event through which a CPU's marks are written.
    pub fn set_side_channel(&self, cpu: u32, event: BorrowedFd<'_>) -> Result<(), Error> {
        sys::set_event(self.probe.object.marks(), cpu, Some(event))
            .map_err(|error| refused("hand a ring to BPF", error))
    }

    /// Filters the leader of the one sampled group on `cpu`, whose marks then carry its members.
    /// `from_timer` says that the leader fires from an ordinary interrupt and not an NMI.
    pub fn filter_leader(
        &mut self,
        event: &Counter,
        cpu: u32,
        from_timer: bool,
        members: &[&Counter],
    ) -> Result<(), Error> {
        if members.len() > MAX_MEMBERS {
            return Err(Error::usage(format!(
                "a sampled group can have {MAX_MEMBERS} members beside its leader, not {}",
                members.len()
            )));
        }
        for (index, member) in (cpu * MAX_MEMBERS as u32..).zip(members) {
            sys::set_event(self.probe.object.counters.as_fd(), index, Some(member.as_fd()))
                .map_err(|error| refused("hand a counter to BPF", error))?;
        }
        if let Some(state) = self.probe.cpu(cpu).filter(|_| !members.is_empty()) {
            state.member_count.set(members.len() as u64);
        }
        let source = if from_timer { "timer" } else { "nmi" };
        let name = format!("filter_{source}{}", if members.is_empty() { "" } else { "_group" });
        let program = self.probe.object.load(&name, "")?;
        let filter = program.fd().map_err(|error| refused("filter an event", error))?;
        event.set_bpf(filter.as_fd())
    }

    /// Frees the rows of handlers that are gone. Call it whenever the rings have been read.
    pub fn maintain(&mut self) {
        let now = Instant::now();
        if now >= self.next_offer && Reuse::is_due(&self.probe) {
            self.namer.update(&self.probe);
            // A sampler's rows hold no totals.
            self.reuse.offer(&self.probe, &self.namer, |_, _| true);
            self.namer.forget_retired(now);
            self.next_offer = now + self.reuse.period(&self.probe);
        }
    }

    /// Reads a mark from the raw data of a side channel's sample.
    pub fn decode(&mut self, raw: &[u8]) -> Option<Mark> {
        let mut words = raw.as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
        let (row, tracepoint) = (words.next()?, (words.next()? as usize).checked_sub(1));
        let mark = Mark {
            tracepoint,
            members: words.map(|change| (change != u64::MAX).then_some(change)).collect(),
            ..Mark::default()
        };
        match row {
            SampleMark::UNWANTED => return Some(mark),
            SampleMark::OUTSIDE => {
                return Some(Mark {
                    selected: true,
                    id: ContextId::new(Context::Outside, ""),
                    ..mark
                });
            }
            _ if self.namer.get(row).is_none() => self.namer.update(&self.probe),
            _ => {}
        }
        let known = self.namer.get(row)?;
        Some(Mark { selected: known.selected, id: known.identity.source.clone(), ..mark })
    }
}

fn mark(probe: &mut Probe, tracepoints: &[(usize, &str)]) -> Result<Vec<FdLink>, Error> {
    let attach = |(number, tracepoint): &(usize, &str)| {
        let program = format!("mark_{}_{}", number % MARK_PROGRAMS / 8, number % 8);
        let name = tracepoint.rsplit(':').next().unwrap_or(tracepoint);
        probe.object.attach(&program, name)?.ok_or_else(|| {
            Error::usage(message!("'{tracepoint}' is no static tracepoint, so its context can't be told; record it with {Unbound}"))
        })
    };
    tracepoints.iter().map(attach).collect()
}
