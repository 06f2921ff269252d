//! Starting, reading and stopping a measurement.

mod absent;
mod awaited;
mod builder;
mod calls;
mod coverage;
mod hint;
mod origin;
mod sampling;
mod validate;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use builder::Builder;
pub(crate) use origin::Origin;
pub use validate::{CONTEXT_EVENTS, PLAIN_EVENTS};

use crate::backend::{Request, Running, Span};
use crate::model::CallColumns;
use crate::thread::{affinity, privileges};
use crate::{Error, Invocation, Snapshot, Spelling, Warning};

/// A measurement in progress. Dropping it takes everything out of the kernel.
///
/// ```no_run
/// let mut session = perf_irq::Session::builder().softirq("NET_RX").no_events().start()?;
/// for _ in 0..10 {
///     std::thread::sleep(std::time::Duration::from_secs(1));
///     let row = &session.interval()?.rows[0];
///     println!("{:?} calls, the longest {:?} ns", row.calls, row.max_ns);
/// }
/// # Ok::<(), perf_irq::Error>(())
/// ```
pub struct Session {
    engine: Running,
    absent: absent::Absent,
    coverage: crate::model::Coverage,
    awaited: awaited::Awaited,
    request: Request,
    /// How many of the back end's lost calls the caller knows of.
    known_lost: u64,
    /// The calls that were fetched when a loss was reported.
    held_calls: Vec<Invocation>,
    call_columns: Arc<CallColumns>,
    /// Of the total, and of the interval.
    origins: [Origin; 2],
    spelling: Option<Spelling>,
    _kept_off: Option<affinity::KeptOff>,
}

impl Session {
    /// Starts describing a session. As it stands, it measures every interrupt context on every
    /// CPU, with cycles and instructions where the machine can count them.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The results since the start, or since [`reset`](Self::reset).
    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        self.read(Span::Total)
    }

    /// The results since this was last called. It does not affect [`snapshot`](Self::snapshot).
    pub fn interval(&mut self) -> Result<Snapshot, Error> {
        self.read(Span::Interval)
    }

    fn read(&mut self, span: Span) -> Result<Snapshot, Error> {
        let mut snapshot = self.absent.explain(self.engine.lock().read(span)?);
        match span {
            Span::Total => drop(self.origins[0].stamp(&mut snapshot)),
            Span::Interval => self.origins[1] = self.origins[1].stamp(&mut snapshot),
        }
        if snapshot.lacks_a_clock() {
            snapshot.rows.iter_mut().for_each(crate::Row::forget_times);
        }
        snapshot.coverage = Some(self.coverage.clone());
        snapshot.warn_all(self.awaited.warnings()?);
        if hint::misses_callbacks(&self.request) {
            snapshot.warn_all(hint::callbacks(&snapshot));
        }
        Warning::spell_all(&mut snapshot.warnings, self.spelling);
        Ok(snapshot)
    }

    /// With [`Builder::wait_for_matches`]: the selectors that matched nothing at the last read.
    pub fn awaited(&self) -> impl Iterator<Item = &str> {
        self.awaited.misses.iter().map(|(item, _)| item.as_str())
    }

    /// Forgets all results so far.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.origins.fill(Origin::now());
        self.engine.lock().reset()?;
        self.held_calls.clear();
        self.known_lost = self.engine.lock().lost_calls();
        Ok(())
    }

    /// Changes the threshold of [`Builder::trace`]. To keep only the slowest calls, raise it as they
    /// come, and the kernel stops sending the others.
    pub fn set_slower_than(&mut self, threshold: Duration) {
        self.engine.lock().set_slower_than(threshold);
    }

    /// Gives up, for good, the rights that starting took. The calling thread loses all
    /// capabilities and, if it is root, becomes `nobody`. The session's own thread does the same,
    /// but keeps what it needs to reopen counters when a CPU comes back online. Call it before
    /// starting other threads: it does not reach them.
    pub fn drop_privileges(&mut self) -> Result<(), Error> {
        self.engine.drop_privileges()?;
        privileges::keep_only(rustix::thread::CapabilitySet::empty())
    }
}

impl CallColumns {
    /// Those of the calls that `session` traces.
    pub fn of(session: &Session) -> Self {
        Self::clone(&session.call_columns)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
