//! For this project's own tests, benchmarks and fuzz targets. It may change in any release.

pub use crate::backend::ebpf::{fuzz_btf, made_up_snapshot};
use crate::namespace::Interrupts;
use crate::{Builder, ContextId, Error, Selector};

/// Sets how many rows each CPU has for handlers, so that a test can fill the table.
pub fn with_table_rows(mut builder: Builder, rows: u32) -> Builder {
    builder.request.table_rows = Some(rows);
    builder
}

/// Checks a selector against a machine as a session does, and gives a test for what it selects.
pub fn resolve(
    selector: &Selector,
    interrupts: &Interrupts,
) -> Result<impl Fn(&ContextId) -> bool + use<>, Error> {
    let selection = selector.resolve(interrupts)?;
    Ok(move |id: &ContextId| selection.contains(id))
}
