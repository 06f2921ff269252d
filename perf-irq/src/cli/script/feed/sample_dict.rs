//! The dictionary that `process_event` gets, with perf's keys and its values for what is missing.

use perf_core::internal::sampling::abi::field;
use perf_core::internal::sampling::{CpuMode, Sample};
use perf_core::internal::symbols::{Machine, hex};

use super::pickle::{Memo, Pickle};
use crate::script::describe::{self, Branch};
use crate::script::sample_info::SampleInfo;

/// Every part of `perf_mem_data_src` says "not available".
pub const NO_DATA_SOURCE: u64 = 0x0508_0021;

pub fn write(
    pickle: &mut Pickle,
    info: &SampleInfo<'_>,
    irq_context: Option<Memo>,
    machine: &mut Machine,
) {
    let (sample, layout) = (info.sample, &info.event.layout);
    pickle.open().name("ev_name").name(info.event.base_name());
    pickle.name("attr").bytes(&info.event.attr);
    numbers(pickle.name("sample"), info);
    pickle.name("raw_buf").bytes(sample.raw).name("comm").name(&info.comm(machine));
    let location = info.locate(machine, info.ip());
    if let Some((dso, map)) = location.object {
        pickle.name("dso").name(&dso.path).name("dso_bid").name(&hex(&dso.build_id));
        pickle.name("dso_map_start").int(map.start).name("dso_map_end").int(map.end);
    }
    if let Some(symbol) = &location.symbol {
        pickle.name("symbol").name(symbol.name).name("symoff").int(symbol.offset);
    }
    callchain(pickle.name("callchain"), info, machine);
    branches(pickle, info, machine);
    for (key, mask, registers) in [
        ("iregs", layout.sample_regs_intr, sample.regs_intr),
        ("uregs", layout.sample_regs_user, sample.regs_user),
    ] {
        let text = registers.map(|(_, values)| describe::registers(info.header, mask, values));
        pickle.name(key).text(&text.unwrap_or_default());
    }
    pickle.name("irq_context").optional(irq_context, Pickle::recall).dict();
}

fn numbers(pickle: &mut Pickle, info: &SampleInfo<'_>) {
    let sample = info.sample;
    let (weight, latency) = describe::weights(info);
    let source = sample.data_src.unwrap_or(NO_DATA_SOURCE);
    pickle.open();
    for (key, id) in [("pid", sample.pid), ("tid", sample.tid)] {
        pickle.name(key).int(id.map_or(-1, |id| id as i32));
    }
    for (key, value) in [
        ("cpu", sample.cpu.unwrap_or(u32::MAX).into()),
        ("id", sample.id.unwrap_or(u64::MAX)),
        ("stream_id", sample.stream_id.unwrap_or(u64::MAX)),
        ("ip", sample.ip.unwrap_or(0)),
        ("time", sample.time.unwrap_or(u64::MAX)),
        ("period", sample.period),
        ("phys_addr", sample.phys_addr.unwrap_or(0)),
        ("addr", sample.addr.unwrap_or(0)),
        ("weight", weight),
        ("ins_lat", latency),
        ("transaction", sample.transaction.unwrap_or(0)),
        ("datasrc", source),
        ("cpumode", (info.record.misc() & 7).into()),
    ] {
        pickle.name(key).int(value);
    }
    pickle.name("datasrc_decode").name(&describe::data_source(source));
    if info.event.layout.has(field::READ) {
        counters(pickle, sample);
    }
    pickle.dict();
}

fn counters(pickle: &mut Pickle, sample: &Sample<'_>) {
    let Some(read) = sample.read else { return };
    for (key, time) in [("time_enabled", read.time_enabled), ("time_running", read.time_running)] {
        if let Some(time) = time {
            pickle.name(key).int(time);
        }
    }
    pickle.name("values").open();
    for counter in read.iter() {
        pickle.open().int(counter.id.unwrap_or(0)).int(counter.value);
        if let Some(lost) = counter.lost {
            pickle.int(lost);
        }
        pickle.tuple();
    }
    pickle.list();
}

pub fn callchain(pickle: &mut Pickle, info: &SampleInfo<'_>, machine: &mut Machine) {
    pickle.open();
    for frame in info.frames() {
        let location = info.locate(machine, frame);
        pickle.open().name("ip").int(location.address);
        if let Some(symbol) = &location.symbol {
            pickle.name("sym").open().name("start").int(symbol.start).name("end").int(symbol.end);
            pickle.name("binding").int(symbol.binding).name("name").name(symbol.name).dict();
            pickle.name("sym_off").int(symbol.offset);
        }
        if let Some((dso, _)) = location.object {
            pickle.name("dso").name(&dso.path);
        }
        pickle.dict();
    }
    pickle.list();
}

fn branches(pickle: &mut Pickle, info: &SampleInfo<'_>, machine: &mut Machine) {
    let ends = |branch: &Branch| {
        [branch.from, branch.to].map(|address| {
            let mode = if (address as i64) < 0 { CpuMode::Kernel } else { CpuMode::User };
            (mode, address)
        })
    };
    pickle.name("brstack").open();
    for branch in describe::branches(info.sample) {
        pickle.open().name("from").int(branch.from).name("to").int(branch.to);
        pickle.name("mispred").boolean(branch.mispredicted);
        pickle.name("predicted").boolean(branch.predicted);
        pickle.name("in_tx").boolean(branch.in_transaction).name("abort").boolean(branch.aborted);
        pickle.name("cycles").int(branch.cycles);
        for (key, end) in ["from_dsoname", "to_dsoname"].into_iter().zip(ends(&branch)) {
            pickle.name(key).name(info.locate(machine, end).object_name());
        }
        pickle.dict();
    }
    pickle.list().name("brstacksym").open();
    for branch in describe::branches(info.sample) {
        pickle.open();
        for (key, end) in ["from", "to"].into_iter().zip(ends(&branch)) {
            pickle.name(key).text(&info.locate(machine, end).symbol_name(true));
        }
        for (key, letter) in ["pred", "in_tx", "abort"].into_iter().zip(branch.letters()) {
            pickle.name(key).name(letter);
        }
        pickle.dict();
    }
    pickle.list();
}
