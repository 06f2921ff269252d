//! Calls of a Perl script's handlers, packed for `perl/runner.pl`.

use std::fmt::Write;

use perf_core::internal::sampling::Sample;
use perf_core::internal::symbols::Machine;
use perf_core::tracepoint::{Field, Format, Value};
use perf_irq::ContextId;
use rustc_hash::FxHashMap;

use super::calls::{Argument, Calls, NANOS, define_names};
use super::sample_dict::NO_DATA_SOURCE;
use crate::output::escape;
use crate::script::contexts::Common;
use crate::script::interpreter::{Handlers, put_counted};
use crate::script::language::Language;
use crate::script::sample_info::SampleInfo;

/// What stands in place of a signature's index.
const DECLARE: i32 = -1;
const END: i32 = -2;
const ABANDON: i32 = -3;
const INTERVAL: i32 = -4;

/// One call's arguments, and how to unpack them.
#[derive(Default)]
struct Packed {
    bytes: Vec<u8>,
    template: String,
    /// ` POSITION=HOW` for each argument that the runner rebuilds from a string.
    expansions: String,
    count: usize,
}

impl Packed {
    /// Every call begins with its context, which `irq_context()` then returns.
    fn new(state: [i64; 3], context: Option<&ContextId>) -> Self {
        let mut bytes = state.map(i64::to_le_bytes).concat();
        let number = |number: Option<u32>| number.map(|n| n.to_string()).unwrap_or_default();
        let texts = context.map(|context| {
            let name = context.name.clone();
            let label = escape::terminal(&context.to_string()).into_owned();
            [context.context.to_string(), number(context.irq), number(context.action), name, label]
        });
        texts.unwrap_or_default().iter().for_each(|text| put_counted(&mut bytes, text.as_bytes()));
        let mut packed = Self::default();
        packed.expanded("context", &bytes);
        packed
    }

    fn number(&mut self, value: impl Into<i128>) -> &mut Self {
        let value = value.into();
        self.template.push(if value < 0 { 'q' } else { 'Q' });
        self.bytes.extend((value as u64).to_le_bytes());
        self.count += 1;
        self
    }

    fn string(&mut self, bytes: &[u8]) -> &mut Self {
        self.template.push_str("L/a ");
        put_counted(&mut self.bytes, bytes);
        self.count += 1;
        self
    }

    fn expanded(&mut self, how: &str, bytes: &[u8]) -> &mut Self {
        let _ = write!(self.expansions, " {}={how}", self.count);
        self.string(bytes)
    }

    fn field(&mut self, field: &Field, raw: &[u8]) -> &mut Self {
        match field.value(raw).unwrap_or(Value::Text(b"")) {
            Value::Unsigned(value) => self.number(value),
            Value::Signed(value) => self.number(value),
            Value::Text(text) => self.string(text),
            Value::Bytes(bytes) if !matches!(field.element_size, 1 | 2 | 4 | 8) => {
                self.string(bytes)
            }
            Value::Bytes(bytes) => {
                let words = field.elements(bytes).flat_map(|element| match element {
                    Value::Signed(value) => value.to_le_bytes(),
                    Value::Unsigned(value) => value.to_le_bytes(),
                    Value::Text(_) | Value::Bytes(_) => [0; 8],
                });
                let how = if field.signed { "signed" } else { "unsigned" };
                self.expanded(how, &words.collect::<Vec<_>>())
            }
        }
    }
}

#[derive(Default)]
pub struct PerlCalls {
    batch: Vec<u8>,
    signatures: FxHashMap<String, i32>,
    /// The handler of each tracepoint met so far, and whether it takes the fields.
    plans: FxHashMap<usize, Option<(String, bool)>>,
}

impl PerlCalls {
    fn put(&mut self, index: i32, bytes: &[u8]) {
        put_counted(&mut self.batch, &[&index.to_le_bytes(), bytes].concat());
    }

    fn send(&mut self, name: &str, packed: &Packed) {
        let key = format!("{name}\n{}\n{}", packed.template, packed.expansions);
        let next = self.signatures.len() as i32;
        let index = *self.signatures.entry(key).or_insert(next);
        if index == next {
            let parts = [name, &packed.template].into_iter();
            let mut declaration = Vec::new();
            for part in parts.chain(packed.expansions.split_whitespace()) {
                put_counted(&mut declaration, part.as_bytes());
            }
            self.put(DECLARE, &declaration);
        }
        self.put(index, &packed.bytes);
    }

    fn tracepoint(
        &mut self,
        info: &SampleInfo<'_>,
        format: &Format,
        handlers: &Handlers,
        machine: &mut Machine,
    ) -> bool {
        let name = Language::Perl.handler(&format.system, &format.name);
        if !self.plans.contains_key(&info.index) {
            define_names(self, &name, format);
            let own = handlers.get(&name).map(|handler| (handler.name.clone(), true));
            let any = handlers.get("trace_unhandled").map(|handler| (handler.name.clone(), false));
            self.plans.insert(info.index, own.or(any));
        }
        let Some((handler, with_fields)) = self.plans[&info.index].clone() else { return false };

        let (sample, time) = (info.sample, info.sample.time.unwrap_or(0));
        let common = Common::of(format, sample.raw);
        let mut packed = Packed::new(common.state(), info.context);
        packed.string(name.as_bytes()).expanded("current", b"");
        packed.number(sample.cpu.map_or(-1, i64::from)).number(time / NANOS).number(time % NANOS);
        packed.number(common.pid).string(info.comm(machine).as_bytes());
        packed.expanded("callchain", &callchain(info, machine));
        for field in format.fields.iter().filter(|field| with_fields && !field.is_common()) {
            packed.field(field, sample.raw);
        }
        self.send(&handler, &packed);
        true
    }
}

fn callchain(info: &SampleInfo<'_>, machine: &mut Machine) -> Vec<u8> {
    let mut bytes = Vec::new();
    for frame in info.frames() {
        let location = info.locate(machine, frame);
        let symbol =
            location.symbol.map(|symbol| (symbol.start, symbol.end, symbol.binding, symbol.name));
        let (start, end, binding, name) = symbol.unwrap_or_default();
        bytes.extend(
            [location.address, start, end, binding.into()].map(u64::to_le_bytes).as_flattened(),
        );
        put_counted(&mut bytes, name.as_bytes());
        put_counted(&mut bytes, location.object.map_or("", |(dso, _)| &dso.path).as_bytes());
    }
    bytes
}

/// The start of perf's `struct perf_sample`, which scripts unpack.
fn sample_struct(sample: &Sample<'_>) -> Vec<u8> {
    let word = |value: Option<u64>, missing| value.unwrap_or(missing).to_ne_bytes().to_vec();
    let half = |value: Option<u32>| value.unwrap_or(u32::MAX).to_ne_bytes().to_vec();
    let (instructions, cycles) = (word(None, 0), word(None, 0));
    [
        word(sample.ip, 0),
        half(sample.pid),
        half(sample.tid),
        word(sample.time, u64::MAX),
        word(sample.addr, 0),
        word(sample.id, u64::MAX),
        word(sample.stream_id, u64::MAX),
        word(Some(sample.period), 0),
        word(sample.weight, 0),
        word(sample.transaction, 0),
        instructions,
        cycles,
        half(sample.cpu),
        half(Some(sample.raw.len() as u32)),
        word(sample.data_src, NO_DATA_SOURCE),
        word(sample.phys_addr, 0),
    ]
    .concat()
}

impl Calls for PerlCalls {
    fn sample(
        &mut self,
        info: &SampleInfo<'_>,
        handlers: &Handlers,
        machine: &mut Machine,
    ) -> bool {
        let format = info.event.tracepoint.as_ref();
        let handled = format.is_some_and(|format| self.tracepoint(info, format, handlers, machine));
        // Unlike in Python, perf calls this for tracepoints as well.
        let Some(handler) = handlers.get("process_event") else { return handled };
        let mut packed = Packed::new([0; 3], info.context);
        packed.string(info.record.bytes()).string(&info.event.attr);
        packed.string(&sample_struct(info.sample)).string(info.sample.raw);
        self.send(&handler.name, &packed);
        true
    }

    fn call(&mut self, name: &str, arguments: &[Argument<'_>]) {
        let mut packed = Packed::new([0; 3], None);
        for argument in arguments {
            match *argument {
                Argument::Number(value) => packed.number(value),
                Argument::Boolean(value) => packed.number(value),
                Argument::Text(text) => packed.string(text.as_bytes()),
                // Only handlers that declare a context get one, and Perl subs declare no parameters.
                Argument::Context(_) => continue,
            };
        }
        self.send(name, &packed);
    }

    fn call_core(&mut self, name: &str, arguments: &[Argument<'_>]) {
        self.call(&format!("Perf::Trace::Core::{name}"), arguments);
    }

    fn begin_interval(&mut self) {
        self.put(INTERVAL, &[]);
    }

    fn end(&mut self, complete: bool) {
        self.put(if complete { END } else { ABANDON }, &[]);
    }

    fn pending(&self) -> usize {
        self.batch.len()
    }

    fn take_batch(&mut self) -> Vec<u8> {
        let mut batch = Vec::new();
        put_counted(&mut batch, &self.batch);
        self.batch.clear();
        batch
    }
}
