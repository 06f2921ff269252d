//! The values of the tracepoint fields that samples are told apart by.

use std::collections::BTreeSet;

use perf_core::internal::data::{Event, Header};
use perf_core::internal::sampling::CpuMode;
use perf_core::internal::symbols::Machine;
use perf_core::tracepoint::{Field, Value};

use crate::Error;

/// The fields' values in a sample, joined by blanks; `None` unless its event has one of them.
pub fn text(names: &[String], event: &Event, raw: &[u8], machine: &mut Machine) -> Option<String> {
    let fields = names.iter().filter_map(|name| find(event, name));
    let texts: Vec<_> = fields.filter_map(|field| value(field, raw, machine)).collect();
    (!texts.is_empty()).then(|| texts.join(" "))
}

/// As in perf, a name may have its tracepoint and a dot in front.
fn find<'a>(event: &'a Event, name: &str) -> Option<&'a Field> {
    let format = event.tracepoint.as_ref()?;
    let (tracepoint, name) = name.rsplit_once('.').unwrap_or((&format.name, name));
    format.field(name).filter(|_| tracepoint.rsplit(':').next() == Some(&format.name))
}

fn value(field: &Field, raw: &[u8], machine: &mut Machine) -> Option<String> {
    // Kernel addresses are often kept in an `unsigned long`. Those of 64 bits have the top bit set;
    // those of 32 begin wherever the kernel's configuration says.
    let is_address = |number: u64| field.c_type.contains('*') || number >> 63 == 1;
    let is_short_long = field.size == 4 && field.c_type == "unsigned long";
    Some(match field.value(raw)? {
        Value::Unsigned(address) if is_address(address) || is_short_long => {
            let place = machine.resolve(u32::MAX, CpuMode::Kernel, address);
            match (&machine.function(place.function).name, place.offset) {
                (Some(function), 0) => function.clone(),
                (Some(function), offset) => format!("{function}+{offset:#x}"),
                (None, _) if is_address(address) => format!("{address:#x}"),
                (None, _) => address.to_string(),
            }
        }
        Value::Unsigned(number) => number.to_string(),
        Value::Signed(number) => number.to_string(),
        Value::Text(text) => String::from_utf8_lossy(text).into_owned(),
        Value::Bytes(bytes) => perf_core::internal::symbols::hex(bytes),
    })
}

pub fn check(names: &[String], header: &Header) -> Result<(), Error> {
    let is_known = |name: &&String| header.events.iter().any(|event| find(event, name).is_some());
    let Some(unknown) = names.iter().find(|name| !is_known(name)) else { return Ok(()) };
    let fields = header.events.iter().flat_map(|event| &event.tracepoint).flat_map(|it| &it.fields);
    let known: BTreeSet<_> =
        fields.filter(|it| !it.is_common()).map(|it| it.name.as_str()).collect();
    let fields = match Vec::from_iter(known).join(", ") {
        none if none.is_empty() => "only a tracepoint's samples have fields".into(),
        list => format!("the fields are {list}"),
    };
    Err(Error::usage(format!(
        "{unknown:?} is no sort key and no field; the keys are context, comm, pid, tid, cgroup, cpu, symbol, dso and file, and {fields}"
    )))
}
