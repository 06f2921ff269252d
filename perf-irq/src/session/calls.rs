//! Fetching the single calls that a [`Session`] has traced.

use super::Session;
use crate::{Error, Incident, Invocation, Setting, message};

impl Session {
    /// The single calls that [`trace`](super::Builder::trace) asked for, since this was last called,
    /// in the order that they ended.
    ///
    /// Each CPU holds some 60,000 on a small machine and 8000 on a large one, and fewer with events.
    /// If more came, this fails and says how many were lost. The next call gives those that were kept.
    pub fn invocations(&mut self) -> Result<Vec<Invocation>, Error> {
        let has_just_failed = !self.held_calls.is_empty();
        let (calls, lost) = self.invocations_and_lost()?;
        if lost == 0 || has_just_failed {
            // Failing twice in a row would hold the calls for ever. The next fetch tells of this loss.
            self.known_lost -= lost;
            return Ok(calls);
        }
        self.held_calls = calls;
        Err(Error::machine(message!(
            "{lost} calls did not fit the trace buffer: fetch them more often, or raise {}",
            Setting::Trace
        )))
    }

    /// As [`invocations`](Self::invocations), but a loss is no error: it gives the number of calls
    /// that were lost since the last fetch.
    pub fn invocations_and_lost(&mut self) -> Result<(Vec<Invocation>, u64), Error> {
        if self.request.trace.is_none() || self.request.around.is_some() {
            return Err(Error::usage(message!(
                "the session keeps no single calls: start it with {} and without {}",
                Setting::Trace,
                Setting::Around
            )));
        }
        let mut calls = std::mem::take(&mut self.held_calls);
        calls.extend(self.engine.lock().invocations());
        self.name_columns(&mut calls);
        let lost = self.engine.lock().lost_calls().saturating_sub(self.known_lost);
        self.known_lost += lost;
        Ok((calls, lost))
    }

    /// The incidents that [`around`](super::Builder::around) asked for, since this was last called.
    /// An incident is ready once the time after its slow call has passed. Some 200,000 calls can
    /// wait to be fetched; the slow calls of further incidents are counted as lost.
    pub fn incidents(&mut self) -> Result<Vec<Incident>, Error> {
        if self.request.around.is_none() {
            let message =
                message!("the session keeps no incidents: start it with {}", Setting::Around);
            return Err(Error::usage(message));
        }
        let mut incidents = self.engine.lock().incidents();
        for incident in &mut incidents {
            self.name_columns(incident.calls.iter_mut().chain([&mut incident.call]));
        }
        Ok(incidents)
    }

    fn name_columns<'a>(&self, calls: impl IntoIterator<Item = &'a mut Invocation>) {
        for call in calls {
            call.columns = Some(self.call_columns.clone());
        }
    }
}
