//! The program that copies kernel memory for the loader. It is attached only before a run.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use perf_ebpf::Scheduler;
use perf_ebpf::settings::tier;

use crate::kernel::{Kernel, element};
use crate::{arg, maps};

program! { fn survey(m, context) {
    let survey = element(&maps::SURVEY, 0)?;
    let ids = survey.ids.get();
    if ids != 0 && ids == m.current_own_ids() {
        survey.ids.set(0);
        survey.task.set(m.current_task());
        survey.kernel_ids.set(m.ids());
        survey.stack.set(context.as_ptr() as u64);
        survey.argument.set(arg(context, 0));
        let address = if survey.address.is_set() { survey.address.get() } else { arg(context, 0) };
        survey.is_copied.set(m.read_memory(address, survey.size.get(), &survey.bytes).into());
    }
}}
