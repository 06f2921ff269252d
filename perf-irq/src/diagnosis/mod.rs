//! What is wrong with a machine's interrupts, and what to change.
//!
//! [`Evidence`] comes from watching this machine, or from another's files. Each rule is a pure
//! function of it, and [`Evidence::judge`] runs them all.
//!
//! ```no_run
//! use perf_irq::diagnosis::{Evidence, Examination};
//!
//! let examination = Examination::builder().start()?;
//! std::thread::sleep(std::time::Duration::from_secs(10));
//! println!("{}", examination.finish()?.judge());
//!
//! for finding in Evidence::read("sosreport".as_ref())?.judge().findings {
//!     println!("{}: {} {}", finding.kind, finding.summary, finding.fix);
//! }
//! # Ok::<(), perf_irq::Error>(())
//! ```

mod evidence;
pub(crate) mod facts;
mod finding;
mod gather;
mod live;
mod monitor;
mod report;
mod rules;
mod saved;
#[cfg(test)]
mod tests;

pub use evidence::Evidence;
pub use finding::{Finding, FindingKind, Severity, Subject};
pub use live::{Examination, ExaminationBuilder};
pub use monitor::{Monitor, findings};
pub use report::{Diagnosis, NotChecked};
