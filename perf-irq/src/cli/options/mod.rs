//! The options that the measuring commands share, and the run that they describe.

mod budget;
pub mod duration;
mod ending;
mod events;

mod filter;
mod followed;
mod formulas;
mod listing;
mod measure;
mod on_breach;
mod run;
mod signals;
pub mod sort;
pub mod split;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use budget::BudgetArgs;
pub use ending::Ending;
pub use events::{EventArgs, VendorArgs};
pub use filter::FilterArgs;
pub use formulas::FormulaArgs;
pub use listing::ListingArgs;
pub use measure::{ContextArgs, MeasureArgs, TargetArgs, cpu_list};
pub use on_breach::{Action, BreachArgs};
pub use run::{Run, RunArgs, Wake};
pub use signals::Signals;

pub const DEFAULT_PATH: &str = "perf.data";

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}
