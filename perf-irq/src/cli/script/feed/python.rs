//! Calls of a Python script's handlers, as a pickle that `python/runner.py` loads.

use perf_core::internal::symbols::Machine;
use perf_core::tracepoint::{Field, Format, Value};
use perf_irq::ContextId;
use rustc_hash::FxHashMap;

use super::calls::{Argument, Calls, NANOS, define_names};
use super::pickle::{Memo, Pickle};
use super::sample_dict;
use crate::script::contexts::Common;
use crate::script::interpreter::Handlers;
use crate::script::language::Language;
use crate::script::sample_info::SampleInfo;

/// The parameters of a tracepoint's handler before its fields, and those of `trace_unhandled`.
const COMMON_PARAMETERS: usize = 8;
const UNHANDLED_PARAMETERS: usize = 3;

/// What becomes of one event's samples.
#[derive(Clone, Copy)]
enum Plan {
    Nothing,
    ProcessEvent(Memo),
    Tracepoint { handler: Memo, name: Memo, unhandled: bool, with_sample: bool },
}

#[derive(Default)]
pub struct PythonCalls {
    pickle: Pickle,
    plans: FxHashMap<usize, Plan>,
    functions: FxHashMap<(&'static str, String), Memo>,
    bytearray: Option<Memo>,
    irq_contexts: FxHashMap<ContextId, Memo>,
    contexts: FxHashMap<([i64; 3], Option<Memo>), Memo>,
}

impl PythonCalls {
    fn function(&mut self, module: &'static str, name: &str) -> Memo {
        let known = self.functions.entry((module, name.to_owned()));
        *known.or_insert_with(|| self.pickle.function(module, name))
    }

    fn plan(&mut self, info: &SampleInfo<'_>, handlers: &Handlers) -> Plan {
        let Some(format) = &info.event.tracepoint else {
            return match handlers.get("process_event") {
                Some(handler) => Plan::ProcessEvent(self.function("__main__", &handler.name)),
                None => Plan::Nothing,
            };
        };
        let name = Language::Python.handler(&format.system, &format.name);
        define_names(self, &name, format);
        let (handler, unhandled, parameters) = match handlers.get(&name) {
            Some(handler) => (handler, false, COMMON_PARAMETERS + own_fields(format).count()),
            None => match handlers.get("trace_unhandled") {
                Some(handler) => (handler, true, UNHANDLED_PARAMETERS),
                None => return Plan::Nothing,
            },
        };
        let name = self.pickle.text(&name).remember();
        self.pickle.discard();
        let with_sample = handler.parameters.len() == parameters + 1;
        let handler = self.function("__main__", &handler.name);
        Plan::Tracepoint { handler, name, unhandled, with_sample }
    }

    fn irq_context(&mut self, context: Option<&ContextId>) -> Option<Memo> {
        let context = context?;
        if let Some(&memo) = self.irq_contexts.get(context) {
            return Some(memo);
        }
        let class = self.function("perf_trace_context", "IrqContext");
        let pickle = self.pickle.prepare(class).text(context.context.as_str());
        for number in [context.irq, context.action] {
            pickle.optional(number, Pickle::int);
        }
        pickle.optional(context.name(), Pickle::text);
        let label = context.to_string();
        let memo = pickle.text(&crate::output::escape::terminal(&label)).call().remember();
        pickle.discard();
        self.irq_contexts.insert(context.clone(), memo);
        Some(memo)
    }

    /// Writes the `context` argument. There are few different ones, so each is built once.
    fn context(&mut self, state: [i64; 3], irq_context: Option<Memo>) {
        if let Some(&memo) = self.contexts.get(&(state, irq_context)) {
            self.pickle.recall(memo);
            return;
        }
        let class = self.function("perf_trace_context", "Context");
        let pickle = self.pickle.prepare(class).int(state[0]).int(state[1]).int(state[2]);
        let memo = pickle.optional(irq_context, Pickle::recall).call().remember();
        self.contexts.insert((state, irq_context), memo);
    }

    /// Writes the common values and the fields, as arguments or as the items of a dictionary.
    fn fields(
        &mut self,
        info: &SampleInfo<'_>,
        format: &Format,
        pid: i64,
        keyed: bool,
        machine: &mut Machine,
    ) {
        let bytearray =
            *self.bytearray.get_or_insert_with(|| self.pickle.function("builtins", "bytearray"));
        let pickle = &mut self.pickle;
        let key = |pickle: &mut Pickle, name: &str| {
            if keyed {
                pickle.name(name);
            }
        };
        let time = info.sample.time.unwrap_or(0);
        let cpu = info.sample.cpu.map_or(-1, i64::from);
        let [seconds, nanoseconds] = [time / NANOS, time % NANOS].map(|part| part as i64);
        for (name, value) in [
            ("common_cpu", cpu),
            ("common_s", seconds),
            ("common_ns", nanoseconds),
            ("common_pid", pid),
        ] {
            key(pickle, name);
            pickle.int(value);
        }
        key(pickle, "common_comm");
        pickle.name(&info.comm(machine));
        key(pickle, "common_callchain");
        sample_dict::callchain(pickle, info, machine);
        for field in own_fields(format) {
            key(pickle, &field.name);
            match field.value(info.sample.raw) {
                Some(Value::Unsigned(value)) => pickle.int(value),
                Some(Value::Signed(value)) => pickle.int(value),
                Some(Value::Text(text)) => pickle.text(&String::from_utf8_lossy(text)),
                Some(Value::Bytes(bytes)) => pickle.prepare(bytearray).bytes(bytes).call(),
                None => pickle.none(),
            };
        }
    }

    fn call_in(&mut self, module: &'static str, name: &str, arguments: &[Argument<'_>]) {
        let function = self.function(module, name);
        self.pickle.prepare(function);
        for argument in arguments {
            match *argument {
                Argument::Number(value) => self.pickle.int(value),
                Argument::Boolean(value) => self.pickle.boolean(value),
                Argument::Text(text) => self.pickle.text(text),
                Argument::Context(context) => {
                    let context = self.irq_context(context);
                    self.pickle.optional(context, Pickle::recall)
                }
            };
        }
        self.pickle.call().discard();
    }
}

fn own_fields(format: &Format) -> impl Iterator<Item = &Field> {
    format.fields.iter().filter(|field| !field.is_common())
}

impl Calls for PythonCalls {
    fn sample(
        &mut self,
        info: &SampleInfo<'_>,
        handlers: &Handlers,
        machine: &mut Machine,
    ) -> bool {
        let known = self.plans.get(&info.index).copied();
        let plan = known.unwrap_or_else(|| {
            let plan = self.plan(info, handlers);
            self.plans.insert(info.index, plan);
            plan
        });
        match (plan, &info.event.tracepoint) {
            (Plan::ProcessEvent(handler), _) => {
                let context = self.irq_context(info.context);
                sample_dict::write(self.pickle.prepare(handler), info, context, machine);
            }
            (Plan::Tracepoint { handler, name, unhandled, with_sample }, Some(format)) => {
                let context = self.irq_context(info.context);
                let common = Common::of(format, info.sample.raw);
                self.pickle.prepare(handler).recall(name);
                self.context(common.state(), context);
                if unhandled {
                    self.pickle.open();
                }
                self.fields(info, format, common.pid, unhandled, machine);
                if unhandled {
                    self.pickle.dict();
                }
                if with_sample {
                    sample_dict::write(&mut self.pickle, info, context, machine);
                }
            }
            _ => return false,
        }
        self.pickle.call().discard();
        true
    }

    fn call(&mut self, name: &str, arguments: &[Argument<'_>]) {
        self.call_in("__main__", name, arguments);
    }

    fn call_core(&mut self, name: &str, arguments: &[Argument<'_>]) {
        self.call_in("Core", name, arguments);
    }

    fn begin_interval(&mut self) {
        self.call_in("perf_irq_runner", "begin_interval", &[]);
    }

    fn end(&mut self, complete: bool) {
        self.pickle.boolean(complete).stop();
    }

    fn pending(&self) -> usize {
        self.pickle.pending()
    }

    fn take_batch(&mut self) -> Vec<u8> {
        self.pickle.take_frame()
    }
}
