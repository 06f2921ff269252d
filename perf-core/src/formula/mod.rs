//! Values derived from counts: formula files, inline metrics and vendor metrics.
//!
//! [`Formulas`] collects what the user asked for. Its [`Plan`] says which events to open, and the
//! plan's [`Evaluator`] turns each row of counts into values.
//!
//! ```
//! use perf_core::formula::{Formulas, StoredRun, Variables};
//!
//! let mut formulas = Formulas::new();
//! formulas.add_metric("ipc = instructions / cycles")?;
//!
//! let names = ["cycles", "instructions"];
//! let plan = formulas.plan(&["formula-cpi"], &StoredRun::new(names))?;
//! assert_eq!(plan.events(), ["{cycles,instructions}"]);
//!
//! let counts = [300.0, 150.0];
//! let values = plan.bind(&names)?.evaluate(|event| Some(counts[event]), Variables::new());
//! assert_eq!(values, [Some(2.0), Some(0.5)]);
//! # Ok::<(), perf_core::formula::Error>(())
//! ```

mod compile;
mod environment;
mod error;
mod event_text;
mod expression;
mod file;
mod formulas;
pub(crate) mod literals;
mod plan;
mod program;
mod recipe;
mod source;
#[cfg(test)]
mod tests;

pub use environment::{Environment, StoredRun, VendorMetric};
pub use error::Error;
pub use formulas::Formulas;
pub use plan::{Evaluator, Output, Plan};
pub use program::Variables;
pub use recipe::Recipe;

/// The largest formula file, or inline metric, in bytes.
const MAX_BYTES: usize = 1 << 20;
/// How deep parentheses, conditions and references to later values may nest.
const MAX_NESTING: usize = 64;
