//! The time that a task loses, and what took it. `noise` and `late` both find delays, and look
//! their times up in the moving window that the programs keep.

pub mod late;
pub mod noise;
mod runner;
mod source;
mod threads;
mod timeline;

pub use source::{Share, Source, SourceKind};

use crate::backend::Request;
use crate::thread::affinity::KeptOff;
use crate::{Builder, Error, Snapshot, Spelling, Warning, WarningKind};

/// The most that a list of the worst can hold.
const MAX_WORST: usize = 100_000;

/// A request for all hardirqs and softirqs. Threaded handlers are told apart as tasks.
fn prepare(builder: Builder) -> Result<(Request, Option<KeptOff>), Error> {
    builder.hardirq("all").softirq("all").no_events().prepare()
}

/// What casts doubt on the results, in the caller's spelling.
fn warnings(snapshot: &Snapshot, own: Vec<Warning>, spelling: Option<Spelling>) -> Vec<Warning> {
    let mut caveats = snapshot.caveats();
    caveats.retain(|it| it.kind != WarningKind::ThreadLeftOut);
    let mut warnings: Vec<_> = own.into_iter().chain(caveats).collect();
    Warning::spell_all(&mut warnings, spelling);
    warnings
}

fn check_worst(worst: usize) -> Result<(), Error> {
    if worst > MAX_WORST {
        return Err(Error::usage(format!("at most {MAX_WORST} of the worst can be kept")));
    }
    Ok(())
}
