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
use crate::{Backend, Builder, Error, Setting, Snapshot, Spelling, Warning, WarningKind};

/// The most that a list of the worst can hold.
const MAX_WORST: usize = 100_000;

/// A request for all hardirqs and softirqs. Threaded handlers are told apart as tasks.
fn prepare(builder: Builder, what: &str) -> Result<(Request, Option<KeptOff>), Error> {
    let request = &builder.request;
    let is_plain = request.selectors.is_empty()
        && request.splits.is_empty()
        && request.cgroups.is_empty()
        && request.trace.is_none()
        && request.backend.is_none_or(|backend| backend == Backend::Ebpf);
    let (request, kept_off) = builder.hardirq("all").softirq("all").no_events().prepare()?;
    if !is_plain || !request.events.is_empty() {
        return Err(Error::usage(format!(
            "{what} always looks at every interrupt: give it only CPUs and tasks"
        )));
    }
    Ok((request, kept_off))
}

/// What casts doubt on the results, in the caller's spelling.
fn warnings(snapshot: &Snapshot, own: Vec<Warning>, spelling: Option<Spelling>) -> Vec<Warning> {
    let mut caveats = snapshot.caveats();
    caveats.retain(|it| it.kind != WarningKind::ThreadLeftOut);
    let mut warnings: Vec<_> = own.into_iter().chain(caveats).collect();
    for (warning, spelling) in
        warnings.iter_mut().zip(std::iter::repeat(spelling).map_while(|it| it))
    {
        warning.message = Setting::respell(&warning.message, spelling);
    }
    warnings
}

fn check_worst(worst: usize) -> Result<(), Error> {
    if worst > MAX_WORST {
        return Err(Error::usage(format!("at most {MAX_WORST} of the worst can be kept")));
    }
    Ok(())
}
