//! A ring buffer and the counters that write to it.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};

use perf_core::Attr;
use perf_core::internal::sampling;
use perf_core::internal::sampling::abi::field;
use perf_core::tracepoint::Format;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::closable::Closable;
use crate::counter::Counter;
use crate::{error, records, system};

struct Writer {
    layout: Attr,
    format: Option<Arc<Format>>,
}

impl Writer {
    fn of(py: Python<'_>, counter: &perf_core::Counter) -> Self {
        // Finding a format by its id means a search of tracefs, and every CPU asks for the same.
        static FORMATS: Mutex<BTreeMap<u64, Option<Arc<Format>>>> = Mutex::new(BTreeMap::new());
        let layout = *counter.attr();
        let find = || {
            let mut formats = FORMATS.lock().unwrap_or_else(PoisonError::into_inner);
            let search = || system::tracepoint_format(layout.config).map(Arc::new);
            formats.entry(layout.config).or_insert_with(search).clone()
        };
        let has_fields = layout.type_ == Attr::TYPE_TRACEPOINT && layout.has(field::RAW);
        Self { layout, format: if has_fields { py.detach(find) } else { None } }
    }
}

struct Mapped {
    ring: sampling::Ring,
    /// By the counter's id.
    writers: BTreeMap<u64, Writer>,
}

impl Mapped {
    /// A child does not inherit the mapping, so unmapping would hit whatever is there now.
    fn drop_in_child(self) {
        let descriptor = self.ring.as_fd().as_raw_fd();
        std::mem::forget(self.ring);
        // SAFETY: the ring owned the descriptor, and will never close it.
        drop(unsafe { OwnedFd::from_raw_fd(descriptor) });
    }
}

#[pyclass(frozen, module = "perf_irq._native")]
pub struct Ring(Closable<Mapped>);

#[pymethods]
impl Ring {
    #[new]
    fn new(py: Python<'_>, counter: &Counter, pages: usize) -> PyResult<Self> {
        counter.open.with(py, |open| {
            let ring = sampling::Ring::new(open.as_fd(), pages);
            let ring = ring.map_err(|cause| cannot_map(pages, open.attr(), &cause))?;
            let writers = BTreeMap::from([(counter.id, Writer::of(py, open))]);
            Ok(Self(Closable::with_child_drop(Mapped { ring, writers }, Mapped::drop_in_child)))
        })
    }

    fn add(&self, py: Python<'_>, counter: &Counter) -> PyResult<()> {
        self.0.with(py, |mapped| {
            counter.open.with(py, |open| {
                mapped.ring.redirect(open.as_fd()).map_err(|cause| {
                    error::machine(format!("these events cannot share a ring buffer: {cause}"))
                })?;
                mapped.writers.insert(counter.id, Writer::of(py, open));
                Ok(())
            })
        })
    }

    /// The id of the counter that wrote the next record, and the record's fields.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Option<(u64, Bound<'py, PyDict>)>> {
        self.0.with(py, |Mapped { ring, writers }| {
            let Some(raw) = ring.next_record() else { return Ok(None) };
            // Only the records of a counter without `sample_id_all` can lack its id.
            let mut identified = Attr::default();
            (identified.sample_type, identified.sample_id_all) = (field::IDENTIFIER, true);
            let writer = raw.event_id(&identified).and_then(|id| writers.get_key_value(&id));
            let writer =
                writer.or_else(|| writers.iter().min_by_key(|(_, w)| w.layout.sample_id_all));
            let unreadable =
                || error::machine(format!("a record of type {} is damaged", raw.kind()));
            let (id, Writer { layout, format }) = writer.ok_or_else(unreadable)?;
            let record = raw.decode(layout).map_err(|_| unreadable())?;
            let fields = records::fields(py, raw, &record, raw.trailer(layout), format.as_deref())?;
            Ok(Some((*id, fields)))
        })
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}

fn cannot_map(pages: usize, attr: &Attr, cause: &io::Error) -> PyErr {
    let failure = format!("cannot map a ring buffer of {pages} pages: {cause}");
    match cause.kind() {
        io::ErrorKind::PermissionDenied => error::permission(format!(
            "{failure}; ask for fewer pages, or raise kernel.perf_event_mlock_kb"
        )),
        io::ErrorKind::InvalidInput if attr.inherit && pages.is_power_of_two() => {
            error::usage(format!("{failure}; an inherited event needs a cpu_map"))
        }
        io::ErrorKind::InvalidInput => error::usage(failure),
        _ => error::machine(failure),
    }
}
