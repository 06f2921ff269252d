//! What each language must encode: the calls of a script's handlers.

use perf_core::internal::symbols::Machine;
use perf_core::tracepoint::{Format, PrintFormat};
use perf_irq::ContextId;

use crate::script::interpreter::Handlers;
use crate::script::sample_info::SampleInfo;

pub const NANOS: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Number(i128),
    Boolean(bool),
    Text(&'a str),
    Context(Option<&'a ContextId>),
}

pub fn number(value: impl Into<i128>) -> Argument<'static> {
    Argument::Number(value.into())
}

/// One language's encoding of calls.
pub trait Calls {
    /// Calls whichever handlers take the sample, and says whether there was one.
    fn sample(&mut self, info: &SampleInfo<'_>, handlers: &Handlers, machine: &mut Machine)
    -> bool;
    /// Calls a function of the script.
    fn call(&mut self, name: &str, arguments: &[Argument<'_>]);
    /// Calls a function of the `Core` helper.
    fn call_core(&mut self, name: &str, arguments: &[Argument<'_>]);
    /// From here on, Ctrl-C stops the script only at these marks: half an interval would mislead.
    fn begin_interval(&mut self);
    /// Ends the stream, and says whether `trace_end` is to run.
    fn end(&mut self, complete: bool);
    fn pending(&self) -> usize;
    fn take_batch(&mut self) -> Vec<u8>;
}

/// Tells `flag_str` and `symbol_str` the names in a tracepoint's format.
pub fn define_names(calls: &mut impl Calls, event: &str, format: &Format) {
    for (index, table) in PrintFormat::of(format).tables() {
        let field = &format.fields[index];
        let [event, name] = [event, &field.name].map(Argument::Text);
        if let Some(delimiter) = &table.delimiter {
            calls.call_core("define_flag_field", &[event, name, Argument::Text(delimiter)]);
        }
        for (value, text) in &table.names {
            let (define, value) = match table.delimiter {
                Some(_) => ("define_flag_value", number(*value)),
                None if field.signed => ("define_symbolic_value", number(*value as i64)),
                None => ("define_symbolic_value", number(*value)),
            };
            calls.call_core(define, &[event, name, value, Argument::Text(text)]);
        }
    }
}
