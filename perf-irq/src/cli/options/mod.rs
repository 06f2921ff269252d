//! The options that the measuring commands share, and the run that they describe.

pub mod duration;
mod events;
mod measure;
mod run;
mod signals;

pub use events::{EventArgs, VendorArgs};
pub use measure::{ContextArgs, MeasureArgs, TargetArgs};
pub use run::{Run, RunArgs, Wake};
pub use signals::Signals;
