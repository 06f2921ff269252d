//! pprof's profile.proto, gzipped. Only the messages and fields that we fill are declared.

use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use flate2::write::GzEncoder;
use perf_irq::profile::{self, Key};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::options::sort::heading;
use crate::output::{Output, escape, origin};
use crate::report::args::Args;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    /// Keeps pprof from looking for the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: FxHashMap<String, i64>,
    /// Ids by the string index of the binary's name.
    mappings: FxHashMap<i64, u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            self.profile.string_table.push(text.to_owned());
            self.profile.string_table.len() as i64 - 1
        })
    }

    /// Adds a function and its one location, which share the id that is returned.
    fn frame(&mut self, name: &str, file: &str, dso: &str) -> u64 {
        let id = self.profile.function.len() as u64 + 1;
        let (name, filename, dso) = (self.string(name), self.string(file), self.string(dso));
        let mapping_id = *self.mappings.entry(dso).or_insert_with(|| {
            let id = self.profile.mapping.len() as u64 + 1;
            self.profile.mapping.push(Mapping { id, filename: dso, has_functions: true });
            id
        });
        self.profile.function.push(Function { id, name, filename });
        self.profile.location.push(Location {
            id,
            mapping_id,
            line: vec![Line { function_id: id }],
        });
        id
    }
}

pub fn write(
    out: &mut Output,
    profile: &profile::Profile,
    warnings: &[String],
    args: &Args,
) -> io::Result<()> {
    let mut builder = Builder::default();
    builder.string("");
    let mut stacks = profile.stacks().peekable();
    let event = stacks.peek().map(|stack| stack.event);
    let measured =
        event.map(|e| (e.name.as_str(), if e.is_clock { "nanoseconds" } else { "count" }));
    for (kind, unit) in [("samples", "count")].into_iter().chain(measured) {
        let value_type = ValueType { kind: builder.string(kind), unit: builder.string(unit) };
        builder.profile.sample_type.push(value_type);
    }
    let functions = profile.functions().iter().map(|function| {
        let file = function.file.as_ref().map_or("", |file| &file.path);
        builder.frame(function.name(), file, function.dso.as_deref().unwrap_or_default())
    });
    let functions: Vec<_> = functions.collect();
    let roots: FxHashMap<_, _> =
        profile.contexts().iter().map(|c| (c, builder.frame(&c.to_string(), "", ""))).collect();

    let mut labels = args.keys();
    if !labels.contains(&Key::Comm) {
        labels.push(Key::Comm);
    }
    for stack in stacks {
        let frames = stack.frames.iter().map(|&id| functions[id as usize]);
        let root = stack.origin.context.as_ref().and_then(|context| roots.get(context)).copied();
        let label = labels.iter().filter_map(|&key| {
            let text = builder.string(&stack.origin.text(key)?);
            Some(Label { key: builder.string(&heading(key).to_lowercase()), text })
        });
        let label = label.collect();
        let value =
            [stack.weight.samples, stack.weight.period].map(|n| n.min(i64::MAX as u64) as i64);
        let location_id = frames.chain(root).collect();
        builder.profile.sample.push(Sample { location_id, value: value.into(), label });
    }
    let warnings = warnings.iter().map(|warning| format!("warning: {warning}"));
    let comments = warnings.chain([origin::line(profile.provenance(), profile.started_at())]);
    builder.profile.comment = comments.map(|it| builder.string(&escape::terminal(&it))).collect();
    let since_1970 = profile.started_at().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    builder.profile.time_nanos = since_1970.map_or(0, |time| time.as_nanos() as i64);
    let mut zipped = GzEncoder::new(out, flate2::Compression::default());
    zipped.write_all(&builder.profile.encode_to_vec())?;
    zipped.try_finish()
}
