//! Plain counting, as `perf stat` does it.

use super::{Engine, Request};
use crate::Error;

/// Items for `perf_irq::internal`.
pub mod exports {}

pub(crate) fn start(_request: &Request) -> Result<Box<dyn Engine>, Error> {
    Err(Error::machine("plain counting is not built yet"))
}
