//! A record as the attributes of its Python class.

use perf_core::internal::sampling::{RawRecord, Record, Sample, SampleId};
use perf_core::tracepoint::{Format, Value};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};

/// Sets each `"key" => value` in a dictionary.
macro_rules! put {
    ($dict:expr; $($key:literal => $value:expr),+ $(,)?) => {{
        $($dict.set_item(pyo3::intern!($dict.py(), $key), $value)?;)+
    }};
}
pub(crate) use put;

/// What the record lacks is left out, and keeps its class's default.
pub fn fields<'py>(
    py: Python<'py>,
    raw: RawRecord<'_>,
    record: &Record<'_>,
    trailer: SampleId,
    format: Option<&Format>,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    let text = |bytes| String::from_utf8_lossy(bytes);
    put!(dict; "type" => raw.kind(), "misc" => raw.misc());
    identity(
        &dict,
        if let Record::Sample(sample) = record { sample.sample_id() } else { trailer },
    )?;
    match *record {
        Record::Sample(ref sample) => sampled(&dict, sample, format)?,
        Record::Mmap(map) => put!(dict;
            "pid" => map.pid as i32, "tid" => map.tid as i32, "start" => map.start,
            "len" => map.len, "pgoff" => map.pgoff, "filename" => text(map.path),
        ),
        Record::Comm(comm) => {
            put!(dict; "pid" => comm.pid as i32, "tid" => comm.tid as i32, "comm" => text(comm.name));
        }
        Record::Fork(task) | Record::Exit(task) => put!(dict;
            "pid" => task.pid as i32, "ppid" => task.ppid as i32,
            "tid" => task.tid as i32, "ptid" => task.ptid as i32, "time" => task.time,
        ),
        Record::Lost { id, lost } => put!(dict; "id" => id, "lost" => lost),
        Record::LostSamples { lost } => put!(dict; "id" => trailer.id.unwrap_or(0), "lost" => lost),
        Record::Throttle(at) | Record::Unthrottle(at) => {
            put!(dict; "time" => at.time, "id" => at.id, "stream_id" => at.stream_id);
        }
        Record::Switch { other, .. } => {
            let (pid, tid) = other.map_or((-1, -1), |(pid, tid)| (pid as i32, tid as i32));
            put!(dict; "next_prev_pid" => pid, "next_prev_tid" => tid);
        }
        Record::Read { pid, tid, .. } => put!(dict; "pid" => pid as i32, "tid" => tid as i32),
        Record::Stat(stat) => put!(dict;
            "id" => stat.id, "cpu" => stat.cpu, "thread" => stat.thread,
            "val" => stat.value, "ena" => stat.enabled, "run" => stat.running,
        ),
        Record::StatRound(round) => {
            put!(dict; "time" => round.time, "stat_round_type" => u8::from(round.is_final));
        }
        _ => {}
    }
    Ok(dict)
}

fn identity(dict: &Bound<'_, PyDict>, id: SampleId) -> PyResult<()> {
    if let Some((pid, tid)) = id.pid.zip(id.tid) {
        put!(dict; "sample_pid" => pid as i32, "sample_tid" => tid as i32);
    }
    let numbers = [
        ("sample_time", id.time),
        ("sample_id", id.id),
        ("sample_stream_id", id.stream_id),
        ("sample_cpu", id.cpu.map(u64::from)),
    ];
    let mut known = numbers.into_iter().filter_map(|(key, value)| Some((key, value?)));
    known.try_for_each(|(key, value)| dict.set_item(key, value))
}

fn sampled(dict: &Bound<'_, PyDict>, sample: &Sample<'_>, format: Option<&Format>) -> PyResult<()> {
    let words: Vec<u64> = sample.branches.iter().collect();
    let branches =
        words.as_chunks().0.iter().map(|&[from, to, flags]| {
            (from, to, flags & 1 != 0, flags & 2 != 0, (flags >> 4) as u16)
        });
    let frames = sample.frames().map(|(_, address)| (address, None::<&str>, None::<&str>));
    put!(dict;
        "sample_ip" => sample.ip.unwrap_or(0), "sample_addr" => sample.addr.unwrap_or(0),
        "sample_period" => sample.period, "raw_buf" => sample.raw,
        "callchain" => frames.collect::<Vec<_>>(), "brstack" => branches.collect::<Vec<_>>(),
    );
    let fields = PyDict::new(dict.py());
    for field in format.iter().flat_map(|format| &format.fields) {
        let name = &field.name;
        match field.value(sample.raw) {
            Some(Value::Unsigned(value)) => fields.set_item(name, value)?,
            Some(Value::Signed(value)) => fields.set_item(name, value)?,
            Some(Value::Text(text)) => fields.set_item(name, String::from_utf8_lossy(text))?,
            Some(Value::Bytes(bytes)) => {
                fields.set_item(name, PyByteArray::new(dict.py(), bytes))?
            }
            None => {}
        }
    }
    dict.set_item("fields", fields)
}
