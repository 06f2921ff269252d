//! The options that the measuring commands share, and the run that they describe.

mod budget;
pub mod duration;
mod ending;
mod events;
pub mod files;
mod filter;
mod followed;
mod formulas;
mod listing;
mod measure;
mod run;
mod signals;
pub mod sort;
pub mod split;

pub use budget::BudgetArgs;
pub use ending::Ending;
pub use events::{EventArgs, VendorArgs};
pub use filter::FilterArgs;
pub use formulas::FormulaArgs;
pub use listing::ListingArgs;
pub use measure::{ContextArgs, MeasureArgs, TargetArgs, cpu_list};
pub use run::{Run, RunArgs, Wake};
pub use signals::Signals;
