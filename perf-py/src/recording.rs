//! A perf.data file, record by record.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{BorrowedFd, RawFd};

use perf_core::internal::data::{self, Members, Reader};
use perf_core::internal::sampling::{CpuMode, Record, Sample};
use perf_core::internal::symbols::Machine;
use perf_irq::ContextId;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::closable::Closable;
use crate::error;
use crate::event::Event;
use crate::records::{self, put};

/// Reading returns to the interpreter at least this often, to notice Ctrl-C.
const RECORDS_BETWEEN_SIGNALS: usize = 4096;

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Recording {
    name: String,
    reading: Closable<Reading>,
    /// It holds no descriptor, so threads can still be looked up once the file is closed.
    machine: Closable<Machine>,
}

fn unreadable(name: &str, cause: data::Error) -> PyErr {
    match cause {
        data::Error::Io(io) if io.get_ref().is_some_and(|inner| inner.is::<PyErr>()) => io.into(),
        _ => error::usage(format!("cannot read {name}: {cause}")),
    }
}

/// A pipe whose blocked read ends with the exception that a signal's handler raises.
struct Interruptible(File);

impl Read for Interruptible {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = self.0.read(buffer);
        if result.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Interrupted) {
            Python::attach(|py| py.check_signals()).map_err(io::Error::other)?;
        }
        result
    }
}

fn open(descriptor: BorrowedFd<'_>) -> Result<Reader, data::Error> {
    let file = File::from(descriptor.try_clone_to_owned()?);
    if file.metadata()?.is_file() {
        Reader::from_file(file)
    } else {
        Reader::from_pipe(Interruptible(file))
    }
}

#[pymethods]
impl Recording {
    #[new]
    fn new(py: Python<'_>, name: String, descriptor: RawFd) -> PyResult<Self> {
        // SAFETY: the only caller opens the descriptor for this call and closes it afterwards.
        let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
        let reader = py.detach(|| open(descriptor)).map_err(|cause| unreadable(&name, cause))?;
        let machine = Closable::new(Machine::new(reader.header()));
        let reading = Closable::new(Reading { reader, members: Members::default() });
        Ok(Self { name, reading, machine })
    }

    /// The next samples, count or end of an interval, each with the index of its event. At the end
    /// of the file there is none.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Found<'py>> {
        loop {
            for _ in 0..RECORDS_BETWEEN_SIGNALS {
                if let Some(found) = self.reading.with(py, |reading| self.step(py, reading))? {
                    return Ok(found);
                }
            }
            py.check_signals()?;
        }
    }

    fn event(&self, py: Python<'_>, index: usize) -> PyResult<Event> {
        self.reading.with(py, |reading| {
            let event = reading.reader.header().events.get(index);
            event.map(Event::recorded).ok_or_else(|| error::usage("the file has no such event"))
        })
    }

    fn comm(&self, py: Python<'_>, tid: u32) -> PyResult<Option<String>> {
        let comm = self.machine.with(py, |machine| Ok(machine.comm(tid).into_owned()))?;
        Ok(Some(comm).filter(|comm| *comm != format!(":{}", tid as i32)))
    }

    /// What was wrong with the file, and why symbols were missing.
    fn warnings(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let damage = self.reading.with(py, |reading| Ok(reading.reader.warnings()))?;
        let all = self.machine.with(py, |machine| Ok([&damage, machine.warnings()].concat()))?;
        Ok(all.into_iter().map(|warning| warning.message).collect())
    }

    fn close(&self, py: Python<'_>) {
        self.reading.close(py);
    }
}

type Found<'py> = Vec<(Option<usize>, Bound<'py, PyDict>)>;

struct Reading {
    reader: Reader,
    members: Members,
}

impl Recording {
    /// Reads one record. `None` means that it was of no interest.
    fn step<'py>(&self, py: Python<'py>, reading: &mut Reading) -> PyResult<Option<Found<'py>>> {
        let Reading { reader, members } = reading;
        let item = py.detach(|| reader.next_record());
        let Some(item) = item.map_err(|cause| unreadable(&self.name, cause))? else {
            return Ok(Some(Found::new()));
        };
        self.machine.with(py, |machine| {
            machine.update(&item);
            let mut found = Found::new();
            let mut add = |index: Option<usize>, record: &Record<'_>| -> PyResult<()> {
                let event = index.map(|index| &item.header.events[index]);
                let format = event.and_then(|event| event.tracepoint.as_ref());
                let fields = records::fields(py, item.raw, record, item.id, format)?;
                if let Some(context) = event.and_then(|event| event.label()) {
                    put!(fields; "irq_context" => describe(py, &context)?);
                }
                if let Record::Sample(sample) = record {
                    add_symbols(&fields, sample, machine)?;
                }
                found.push((index, fields));
                Ok(())
            };
            use Record::{Lost, LostSamples, Stat, StatRound};
            match (&item.record, item.event) {
                (Record::Sample(sample), Some(index)) => {
                    members.expand(item.header, index, sample, |index, sample| {
                        add(Some(index), &Record::Sample(*sample))
                    })?;
                }
                (Stat(_) | StatRound(_) | Lost { .. } | LostSamples { .. }, index) => {
                    add(index, &item.record)?;
                }
                _ => {}
            }
            Ok(Some(found).filter(|found| !found.is_empty()))
        })
    }
}

fn describe<'py>(py: Python<'py>, context: &ContextId) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    put!(dict;
        "kind" => context.context.as_str(), "irq" => context.irq, "action" => context.action,
        "name" => context.name(), "label" => context.to_string(),
    );
    Ok(dict)
}

fn add_symbols(
    fields: &Bound<'_, PyDict>,
    sample: &Sample<'_>,
    machine: &mut Machine,
) -> PyResult<()> {
    let mut resolve = |(mode, address): (CpuMode, u64)| {
        let location = machine.resolve(sample.pid.unwrap_or(u32::MAX), mode, address);
        let function = machine.function(location.function);
        (address, function.name.clone(), function.dso.map(|dso| machine.dso(dso).path.clone()))
    };
    let (_, symbol, dso) = resolve((sample.mode, sample.ip.unwrap_or(0)));
    let callchain: Vec<_> = sample.frames().map(resolve).collect();
    put!(fields; "symbol" => symbol, "dso" => dso, "callchain" => callchain);
    Ok(())
}
