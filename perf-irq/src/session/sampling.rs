//! Which options of a [`Builder`] apply to sampling.

use super::Builder;
use crate::backend::{Request, Scope};
use crate::{Backend, Error, EventList};
use crate::{Message, Setting, message};

impl Builder {
    /// The request, and the events if any were named. The builder loses those.
    ///
    /// Both patterns name every field, so a new option does not compile until it is decided here.
    pub(crate) fn take_for_sampling(&mut self) -> Result<(Request, Option<EventList>), Error> {
        let scope = self.scope()?;
        let Self {
            request,
            events,
            bad_cpus,
            // These are in `scope`.
            outside: _,
            unbound: _,
            // These change no figure.
            keep_off_cpus: _,
            spelling: _,
        } = self;
        let Request {
            selectors,
            splits,
            inside,
            raw,
            latency,
            whole_calls,
            max_passing_rows,
            event_histogram,
            trace,
            around,
            incident_spacing,
            backend,
            // Sampling honours these.
            cpus: _,
            all_cpus: _,
            pids: _,
            tids: _,
            cgroups: _,
            workload: _,
            needs_times: _,
            // No method of the builder sets these.
            scope: _,
            events: _,
            from_exec: _,
            window: _,
            lateness: _,
            has_default_events: _,
            table_rows: _,
        } = &*request;
        if let Some(error) = bad_cpus.take() {
            return Err(error);
        }
        let own_backend = if scope == Scope::Unbound { Backend::Perf } else { Backend::Ebpf };
        let refused = [
            ("inside", !inside.is_empty()),
            ("split", !splits.is_empty()),
            ("raw", *raw),
            ("latency", *latency),
            ("whole_calls", *whole_calls),
            ("max_passing_rows", max_passing_rows.is_some()),
            ("event_histogram", event_histogram.is_some()),
            ("trace", trace.is_some()),
            ("around", around.is_some()),
            ("incident_spacing", !incident_spacing.is_zero()),
            ("backend", backend.is_some_and(|backend| backend != own_backend)),
            ("wait_for_matches", selectors.waits),
        ];
        if let Some((option, _)) = refused.iter().find(|(_, is_set)| *is_set) {
            let path = format!("`Builder::{option}`");
            let settings = [Setting::Inside, Setting::Trace, Setting::Around, Setting::Backend];
            let setting = settings.into_iter().find(|setting| setting.to_string() == path);
            let option = setting.map_or_else(|| path.into(), Message::new);
            return Err(Error::usage(message!(
                "{option} does not apply to sampling: leave it out, or start a session"
            )));
        }
        let events = events.take().map(super::validate::join).transpose()?;
        Ok((Request { scope, ..request.clone() }, events))
    }
}
