//! The `PERF_EVENT_IOC_SET_HARDIRQ` ABI.

use super::{Engine, Request};
use crate::Error;

/// Items for `perf_irq::internal`.
pub mod exports {}

/// Whether the three-answer probe finds the ABI.
pub(crate) fn is_present() -> bool {
    false
}

/// Whether the ABI gives all that the request asks for.
pub(crate) fn can_serve(_request: &Request) -> bool {
    false
}

pub(crate) fn start(_request: &Request) -> Result<Box<dyn Engine>, Error> {
    Err(Error::machine("the native back end is not built yet"))
}
