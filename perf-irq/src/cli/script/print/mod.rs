//! Prints a file's records as `perf script` does.

mod fields;
mod side_band;

use std::cell::RefCell;
use std::io::{self, Write};

use perf_core::internal::data::{Header, Item};
use perf_core::internal::sampling::{CpuMode, SampleId};
use perf_core::internal::symbols::Machine;
use perf_core::tracepoint::{Kernel, PrintFormat};
use rustc_hash::FxHashMap;

use super::counts::Counts;
use super::describe;
use super::sample_info::{Location, SampleInfo};
use super::source::{Sink, Source};
use crate::output::escape::terminal;
use crate::output::{Output, origin};
use fields::{Choice, Field, Fields};

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Printing")]
pub struct PrintArgs {
    /// The fields to print, or +FIELD and -FIELD to change the default; TYPE: (hw, sw, trace, raw
    /// or break) limits it to those events. Fields: comm, pid, tid, cpu, misc, time, context,
    /// period, event, trace, addr, weight, ip, sym, symoff, dso, iregs, uregs, brstack, phys_addr
    #[arg(short = 'F', long, value_name = "[TYPE:]LIST", allow_hyphen_values = true)]
    #[arg(value_parser = Choice::parse)]
    fields: Vec<Choice>,

    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,

    /// Print times since the first line
    #[arg(long, conflicts_with = "deltatime")]
    reltime: bool,

    /// Print times since the line before
    #[arg(long)]
    deltatime: bool,

    /// First say where and when it was recorded
    #[arg(long)]
    header: bool,

    /// Name events as perf does, like cycles@softirq:NET_RX, above call chains too. Stack-folding
    /// tools then take each context for an event of its own
    #[arg(long)]
    context_events: bool,

    /// Leave call chains out
    #[arg(short = 'G', long)]
    hide_call_graph: bool,

    #[command(flatten)]
    show: side_band::Show,
}

pub fn run(args: &PrintArgs, source: &mut Source) -> anyhow::Result<()> {
    let mut printer = Printer {
        args,
        out: Output::stdout(),
        live: source.is_stdin(),
        plans: FxHashMap::default(),
        counts_begun: false,
        zero_ns: None,
    };
    // A field that an event lacks is refused before anything is printed.
    let header = source.header();
    for index in (0..header.events.len()).filter(|index| !header.events[*index].is_dummy()) {
        if !header.is_stat {
            printer.plan(header, index)?;
        }
    }
    printer.plans.clear();
    if args.header {
        let (origin, started_at) = perf_irq::internal::origin_of(header);
        origin::write_header(&mut printer.out, &origin, started_at)?;
    }
    let read = source.read_into(&mut printer);
    printer.out.flush()?;
    read
}

struct Plan {
    fields: Fields,
    call_graph: bool,
    /// Whether an event's name has its context in it.
    names_contexts: bool,
    event_width: usize,
    context_width: usize,
    trace: Option<PrintFormat>,
}

struct Printer<'a> {
    args: &'a PrintArgs,
    out: Output,
    live: bool,
    plans: FxHashMap<usize, Plan>,
    counts_begun: bool,
    /// What `--reltime` or `--deltatime` counts from.
    zero_ns: Option<u64>,
}

impl Printer<'_> {
    fn plan(&mut self, header: &Header, index: usize) -> anyhow::Result<()> {
        if self.plans.contains_key(&index) {
            return Ok(());
        }
        let event = &header.events[index];
        let has_chains = event.layout.has(perf_core::internal::sampling::abi::field::CALLCHAIN);
        let call_graph = has_chains && !self.args.hide_call_graph;
        let fields = fields::choose(&self.args.fields, event, call_graph)?;
        let call_graph = call_graph && fields.has(Field::Ip);
        let names_contexts =
            self.args.context_events || !(call_graph || fields.has(Field::Context));
        let names = header.events.iter().map(|event| shown_name(event, names_contexts).len());
        let contexts =
            header.events.iter().filter_map(|event| event.label::<perf_irq::ContextId>());
        let plan = Plan {
            fields,
            call_graph,
            names_contexts,
            event_width: names.max().unwrap_or(0),
            context_width: contexts.map(|context| context.to_string().len()).max().unwrap_or(24),
            trace: event.tracepoint.as_ref().map(PrintFormat::of),
        };
        self.plans.insert(index, plan);
        Ok(())
    }

    fn with_shown_time(&mut self, id: SampleId) -> SampleId {
        let Some(time) = id.time.filter(|_| self.args.reltime || self.args.deltatime) else {
            return id;
        };
        let zero_ns = *self.zero_ns.get_or_insert(time);
        self.zero_ns = Some(if self.args.deltatime { time } else { zero_ns });
        SampleId { time: Some(time.saturating_sub(zero_ns)), ..id }
    }

    fn end_line(&mut self) -> anyhow::Result<()> {
        writeln!(self.out)?;
        if self.live {
            self.out.flush()?;
        }
        Ok(())
    }
}

fn shown_name(event: &perf_core::internal::data::Event, with_context: bool) -> &str {
    if with_context { &event.name } else { event.base_name() }
}

/// The start of a line: who, where and when.
struct Start<'a> {
    comm: &'a str,
    id: SampleId,
    misc: u16,
}

impl Start<'_> {
    fn write(&self, out: &mut Output, fields: Fields, aligned: bool, ns: bool) -> io::Result<()> {
        if fields.has(Field::Comm) {
            write!(out, "{:>1$} ", terminal(self.comm), if aligned { 16 } else { 0 })?;
        }
        let [pid, tid] = [self.id.pid, self.id.tid].map(|id| id.map_or(-1, |id| id as i32));
        match (fields.has(Field::Pid), fields.has(Field::Tid)) {
            (true, true) => write!(out, "{pid:5}/{tid:<5} ")?,
            (true, false) => write!(out, "{pid:5} ")?,
            (false, true) => write!(out, "{tid:5} ")?,
            (false, false) => {}
        }
        if fields.has(Field::Cpu) {
            write!(out, "[{:03}] ", self.id.cpu.map_or(-1, |cpu| cpu as i32))?;
        }
        if fields.has(Field::Misc) {
            write!(
                out,
                "{:<6}",
                ["", "K", "U", "H", "G", "g", "", ""][usize::from(self.misc & 7)]
            )?;
        }
        let time = self.id.time.unwrap_or(0);
        let (seconds, nanoseconds) = (time / 1_000_000_000, time % 1_000_000_000);
        match (fields.has(Field::Time), ns) {
            (true, true) => write!(out, "{seconds:5}.{nanoseconds:09}: "),
            (true, false) => write!(out, "{seconds:5}.{:06}: ", nanoseconds / 1000),
            (false, _) => Ok(()),
        }
    }
}

impl Sink for Printer<'_> {
    fn sample(&mut self, info: &SampleInfo<'_>, machine: &mut Machine) -> anyhow::Result<()> {
        self.plan(info.header, info.index)?;
        let id = self.with_shown_time(info.sample.sample_id());
        let plan = &self.plans[&info.index];
        if plan.fields == Fields::default() {
            return Ok(());
        }
        let start = Start { comm: &info.comm(machine), id, misc: info.record.misc() };
        start.write(&mut self.out, plan.fields, !plan.call_graph, self.args.ns)?;
        plan.write_what(&mut self.out, info, machine)?;
        plan.write_where(&mut self.out, info, machine)?;
        self.end_line()
    }

    fn record(&mut self, item: &Item<'_>, machine: &Machine) -> anyhow::Result<()> {
        let (Some(text), Some(index)) = (self.args.show.describe(item), item.event) else {
            return Ok(());
        };
        self.plan(item.header, index)?;
        let id = if item.id.time > Some(0) { self.with_shown_time(item.id) } else { item.id };
        let plan = &self.plans[&index];
        let comm = &machine.comm(item.id.tid.unwrap_or(u32::MAX));
        let start = Start { comm, id, misc: item.raw.misc() };
        start.write(&mut self.out, plan.fields, !plan.call_graph, self.args.ns)?;
        write!(self.out, "{}", terminal(&text))?;
        self.end_line()
    }

    fn interval(&mut self, header: &Header, time: u64, counts: &mut Counts) -> anyhow::Result<()> {
        if !std::mem::replace(&mut self.counts_begun, true) {
            let heading = ["VAL", "ENA", "RUN", "TIME"].map(|title| format!("{title:>15}"));
            writeln!(self.out, "CPU   THREAD {} EVENT", heading.join(" "))?;
        }
        for (place, reading) in counts.take_printed() {
            write!(self.out, "{:3} {:8} ", place.cpu, place.thread)?;
            for number in [reading.value, reading.enabled, reading.running, time] {
                write!(self.out, "{number:15} ")?;
            }
            write!(self.out, "{}", terminal(&header.events[place.event].name))?;
            self.end_line()?;
        }
        Ok(())
    }
}

impl Plan {
    fn write_what(
        &self,
        out: &mut Output,
        info: &SampleInfo<'_>,
        machine: &mut Machine,
    ) -> io::Result<()> {
        let has = |field| self.fields.has(field);
        if has(Field::Context) {
            let context = info.context.map_or_else(|| "-".into(), ToString::to_string);
            write!(out, "{:<1$} ", terminal(&context), self.context_width)?;
        }
        if has(Field::Period) {
            write!(out, "{:10} ", info.sample.period)?;
        }
        if has(Field::Event) {
            write!(
                out,
                "{:>1$}: ",
                terminal(shown_name(info.event, self.names_contexts)),
                self.event_width
            )?;
        }
        if has(Field::Trace)
            && let (Some(trace), Some(format)) = (&self.trace, &info.event.tracepoint)
        {
            let text = trace.text(format, info.sample.raw, &KernelOf(info, RefCell::new(machine)));
            write!(out, "{}", terminal(&text))?;
        }
        if has(Field::Addr) {
            write!(out, "{:16x}", info.sample.addr.unwrap_or(0))?;
        }
        if has(Field::Weight) {
            write!(out, "{:16}", describe::weights(info).0)?;
        }
        Ok(())
    }

    fn write_where(
        &self,
        out: &mut Output,
        info: &SampleInfo<'_>,
        machine: &mut Machine,
    ) -> io::Result<()> {
        let (sample, layout) = (info.sample, &info.event.layout);
        if self.call_graph {
            writeln!(out)?;
            for frame in info.frames() {
                let location = info.locate(machine, frame);
                write!(out, "\t{:16x}", location.relative_address())?;
                self.write_names(out, &location)?;
                writeln!(out)?;
            }
        } else if self.fields.has(Field::Ip) {
            let location = info.locate(machine, info.ip());
            write!(out, " {:16x}", location.address)?;
            self.write_names(out, &location)?;
        }
        for (field, mask, registers) in [
            (Field::Iregs, layout.sample_regs_intr, sample.regs_intr),
            (Field::Uregs, layout.sample_regs_user, sample.regs_user),
        ] {
            if let Some((abi, values)) = registers.filter(|_| self.fields.has(field)) {
                write!(out, " ABI:{abi} {}", describe::registers(info.header, mask, values))?;
            }
        }
        for branch in describe::branches(sample).filter(|_| self.fields.has(Field::Brstack)) {
            let letters = branch.letters().join("/");
            write!(out, " {:#x}/{:#x}/{letters}/{} ", branch.from, branch.to, branch.cycles)?;
        }
        if self.fields.has(Field::PhysAddr) {
            write!(out, "{:16x}", sample.phys_addr.unwrap_or(0))?;
        }
        Ok(())
    }

    fn write_names(&self, out: &mut Output, location: &Location<'_>) -> io::Result<()> {
        if self.fields.has(Field::Sym) {
            write!(out, " {}", terminal(&location.symbol_name(self.fields.has(Field::Symoff))))?;
        }
        if self.fields.has(Field::Dso) {
            write!(out, " ({})", terminal(location.object_name()))?;
        }
        Ok(())
    }
}

struct KernelOf<'a>(&'a SampleInfo<'a>, RefCell<&'a mut Machine>);

impl Kernel for KernelOf<'_> {
    fn symbol(&self, address: u64) -> Option<(String, u64)> {
        let mut machine = self.1.borrow_mut();
        let symbol = self.0.locate(&mut machine, (CpuMode::Kernel, address)).symbol?;
        Some((symbol.name.to_string(), symbol.offset))
    }

    fn string(&self, address: u64) -> Option<&str> {
        self.0.header.printk_formats.get(&address).map(String::as_str)
    }
}
