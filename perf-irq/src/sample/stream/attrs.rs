//! What each event is asked to record.

use crate::Setting::Unbound;
use perf_core::internal::sampling::abi::{field, read};
use perf_core::{Attr, Event, EventClass, EventList};

use super::rate::{self, Limits};
use super::{SampledEvent, blind_spots};
use crate::backend::Scope;
use crate::sample::Options;
use crate::{Error, Warning, message};

/// Every event has these, so that all records of a ring or file end alike.
const COMMON_FIELDS: u64 = field::IDENTIFIER | field::TID | field::TIME | field::CPU;
const DUMMY: u64 = perf_core::internal::sys::PERF_COUNT_SW_DUMMY as u64;
const BPF_OUTPUT: u64 = perf_core::internal::sys::PERF_COUNT_SW_BPF_OUTPUT as u64;

/// The event that never samples, and reports tasks and, with `user_code`, their mappings.
pub fn tracker(tasks: bool, user_code: bool) -> Attr {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, DUMMY);
    (attr.sample_type, attr.sample_id_all) = (COMMON_FIELDS | field::IP, true);
    (attr.sample_period, attr.read_format) = (1, read::LOST);
    (attr.disabled, attr.exclude_kernel, attr.exclude_hv) = (true, true, true);
    (attr.comm, attr.comm_exec, attr.task, attr.ksymbol) = (tasks, tasks, tasks, tasks);
    (attr.mmap, attr.mmap2, attr.build_id) = (user_code, user_code, user_code);
    attr
}

/// Drops the most recent kernel feature that the tracker uses. Returns false if none is left.
pub(super) fn ask_for_less(tracker: &mut Attr) -> bool {
    std::mem::take(&mut tracker.read_format) != 0
        || std::mem::take(&mut tracker.build_id)
        || std::mem::take(&mut tracker.ksymbol)
}

/// Marks are the bulk of a ring, so they carry nothing but their data.
pub(super) fn side_channel(read_format: u64) -> Attr {
    let mut attr = Attr::new(Attr::TYPE_SOFTWARE, BPF_OUTPUT);
    attr.sample_type = field::IDENTIFIER | field::RAW;
    (attr.sample_period, attr.read_format, attr.disabled) = (1, read_format, true);
    attr
}

/// Checks the events and works out their attrs, before anything is opened.
pub(super) fn plan(
    list: &EventList,
    scope: Scope,
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<SampledEvent>, Error> {
    let (limits, mut planned) = (Limits::of_this_kernel(), Vec::<SampledEvent>::new());
    let bound = scope != Scope::Unbound;
    for group in list.groups() {
        let events = group.events();
        let range = planned.len()..planned.len() + events.len();
        let reads = events[0].samples_read();
        if reads && bound && planned.iter().any(SampledEvent::reads_group) {
            return Err(Error::usage("only one group can have :S; put the events in that one"));
        }
        for (position, event) in events.iter().enumerate() {
            let only_counts = reads && position > 0;
            let mut attr = sampleable(event, bound, reads && position == 0)?;
            if bound && planned.iter().any(|other| other.event.name() == event.name()) {
                let name = event.name();
                return Err(Error::usage(format!("{name} is given twice; rename one with name=")));
            }
            if only_counts {
                (attr.sample_period, attr.freq) = (0, false);
            } else {
                limits.apply(&mut attr, event, options, warnings)?;
            }
            (attr.sample_type, attr.sample_id_all) = (fields(event, &attr, options)?, true);
            attr.disabled = position == 0;
            attr.exclude_callchain_user = scope == Scope::Contexts;
            if let Some(depth) = event.setting("max-stack") {
                attr.sample_max_stack =
                    depth.parse().map_err(|_| Error::usage("max-stack takes a number"))?;
            }
            if bound && !attr.freq && (attr.precise_ip > 0 || event.wants_highest_precision()) {
                // Without it the PMU may buffer precise samples and store them past the filter.
                attr.wakeup_events = 1024;
            }
            if reads {
                // perf decodes a member's share of a sample with the member's own attr.
                attr.sample_type =
                    planned.get(range.start).map_or(attr.sample_type, |l| l.attr.sample_type);
                attr.sample_type |= field::READ;
                attr.read_format = read::GROUP | read::ID;
            }
            let from_timer = blind_spots::fires_from_interrupt(event, &attr);
            let (event, group) = (event.clone(), range.clone());
            planned.push(SampledEvent { event, attr, group, from_timer });
        }
    }
    Ok(planned)
}

fn sampleable(event: &Event, bound: bool, leads_reads: bool) -> Result<Attr, Error> {
    let name = event.name();
    let instance = event.instances().first().filter(|_| event.class() != EventClass::PackageWide);
    let Some(instance) = instance else {
        return Err(Error::usage(format!(
            "{name} can be counted but not sampled; use `perf-irq stat`"
        )));
    };
    if bound && leads_reads && event.tracepoint().is_some() {
        return Err(Error::usage(message!(
            "the tracepoint {name} can't lead a group with :S inside a context; \
             lead with cycles or cpu-clock, or use {Unbound}"
        )));
    }
    Ok(*instance.attr())
}

fn fields(event: &Event, attr: &Attr, options: &Options) -> Result<u64, Error> {
    let stacks = match event.setting("call-graph") {
        None => options.stacks,
        Some("fp") => true,
        Some("no") => false,
        Some(other) => {
            return Err(Error::usage(format!(
                "call-graph={other} is not offered; use fp, or perf"
            )));
        }
    };
    // With `PERF_SAMPLE_PERIOD` set, `perf_swevent_event` samples every occurrence and ignores
    // a fixed period.
    let period = attr.freq
        || attr.sample_period == 1
        || rate::is_timer(attr)
        || event.class() == EventClass::Hardware;
    let optional = [
        (field::CALLCHAIN, stacks),
        (field::PERIOD, period),
        (field::RAW, event.tracepoint().is_some()),
        (field::ADDR, options.addresses),
        (field::CGROUP, options.cgroups),
    ];
    let wanted = optional.into_iter().filter(|(_, wanted)| *wanted);
    Ok(wanted.fold(COMMON_FIELDS | field::IP, |all, (field, _)| all | field))
}
