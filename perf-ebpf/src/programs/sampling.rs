//! The programs that tell a sampler which context each sample hit.
//!
//! aya loads a program once, so each variant is a program of its own. aya's `perf_event` attribute
//! always returns 0, which would drop every sample, so the sections are named here.
#![allow(unsafe_code)]

use core::ffi::c_void;

use perf_ebpf::accounting::sample;
use perf_ebpf::layout::{MAX_MEMBERS, SampleMark};
use perf_ebpf::{Machine, opaque};

use crate::kernel::FULL;

/// Marks a tracepoint's samples. A filter would hide them from every other perf user too.
#[inline(never)]
fn mark(context: *mut c_void, tracepoint: u64) {
    let m = FULL;
    let Some(cpu) = m.this_cpu() else { return };
    let row = sample::context_of(m, cpu, false);
    m.write_mark(context, &SampleMark { row, tracepoint, members: [0; MAX_MEMBERS] }, 0);
}

/// Declares [`MARK_PROGRAMS`](perf_ebpf::layout::MARK_PROGRAMS) programs, named by two numbers.
macro_rules! mark_programs {
    ($($high:literal)*) => { $(mark_programs!(@each $high: 0 1 2 3 4 5 6 7);)* };
    (@each $high:literal: $($low:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("mark_", $high, "_", $low))]
            #[unsafe(link_section = "raw_tp")]
            fn program(context: *mut c_void) -> u32 {
                mark(context, const { 8 * $high + $low + 1 });
                0
            }
        };
    )*};
}

mark_programs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// Lets a sample through, behind its mark, only if it hit a selected context.
#[inline(always)]
fn filter(context: *mut c_void, from_timer: bool, leads_group: bool) -> u32 {
    let m = FULL;
    let Some(cpu) = m.this_cpu() else { return 0 };
    let members =
        || if leads_group { opaque(cpu.member_count.get()) & MAX_MEMBERS as u64 } else { 0 };
    let mut mark = SampleMark { row: 0, tracepoint: 0, members: [0; MAX_MEMBERS] };
    for member in 0..MAX_MEMBERS {
        if member as u64 >= members() {
            break;
        }
        let (last, count) =
            (&cpu.members[member], m.read_count(cpu.first_counter.get() + member as u64));
        mark.members[member] = count.map_or(u64::MAX, |count| {
            let change = count.wrapping_sub(last.get());
            last.set(count);
            change
        });
    }
    mark.row = sample::context_of(m, cpu, from_timer);
    (mark.row != SampleMark::UNWANTED && m.write_mark(context, &mark, members())).into()
}

macro_rules! filters {
    ($($name:ident: $from_timer:literal, $leads_group:literal;)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "perf_event")]
        pub fn $name(context: *mut c_void) -> u32 {
            filter(context, $from_timer, $leads_group)
        }
    )*};
}

filters! {
    filter_nmi: false, false;
    filter_nmi_group: false, true;
    filter_timer: true, false;
    filter_timer_group: true, true;
}
