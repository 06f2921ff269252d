use std::io::{self, Write};
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::{Totals, counts};
use crate::format::escape;
use crate::format::json::{Header, Object};
use crate::model::SCHEMA;
use crate::{
    Context, Dropped, Incident, Invocation, LongestPart, Provenance, Snapshot, Switch, Untimed,
    Victim, Warning,
};

/// A call in JSON. `events` is an object in a line of its own, and a list within an incident.
#[derive(Serialize)]
struct Call<'a, E> {
    #[serde(with = "humantime_serde")]
    at: Option<SystemTime>,
    start_ns: u64,
    end_ns: u64,
    cpu: u32,
    context: Context,
    irq: Option<u32>,
    action: Option<u32>,
    name: Option<&'a str>,
    time_ns: u64,
    raw_time_ns: u64,
    steal_ns: Option<u64>,
    latency_ns: Option<u64>,
    victim: &'a Victim,
    events: E,
    /// The outer `Option` says whether the key is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    longest_part: Option<&'a Option<LongestPart>>,
}

impl<'a, E> Call<'a, E> {
    fn new(call: &'a Invocation, events: E, with_part: bool) -> Self {
        Self {
            at: call.at,
            start_ns: call.start_ns,
            end_ns: call.end_ns,
            cpu: call.cpu,
            context: call.context,
            irq: call.irq,
            action: call.action,
            name: call.name.as_deref(),
            time_ns: call.time_ns,
            raw_time_ns: call.raw_time_ns,
            steal_ns: call.steal_ns,
            latency_ns: call.latency_ns,
            victim: &call.victim,
            events,
            longest_part: with_part.then_some(&call.longest_part),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Line<'a> {
    Invocation {
        schema: u32,
        #[serde(flatten)]
        call: Call<'a, Object<'a, Option<u64>>>,
    },
    Incident {
        schema: u32,
        #[serde(with = "humantime_serde")]
        at: Option<SystemTime>,
        origin: &'a Provenance,
        call: Call<'a, &'a [Option<u64>]>,
        start_ns: u64,
        end_ns: u64,
        incomplete: bool,
        events: &'a [String],
        calls: Vec<Call<'a, &'a [Option<u64>]>>,
        switches: &'a [Switch],
    },
    Summary {
        #[serde(flatten)]
        header: Header<'a>,
        steal_ns: Option<u64>,
        elapsed_ns: u64,
        #[serde(flatten)]
        totals: Totals,
        untimed: &'a Option<Vec<Untimed>>,
        dropped: Dropped,
        #[serde(flatten, with = "crate::model::warnings_json")]
        warnings: &'a [Warning],
    },
}

/// The line that `perf-irq trace --format json` prints for it.
impl Serialize for Invocation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let columns = self.columns();
        let call = Call::new(self, Object(counts(self, &columns).collect()), columns.longest_part);
        Line::Invocation { schema: SCHEMA, call }.serialize(serializer)
    }
}

/// The line that `perf-irq trace --around TIME --format json` prints for it.
impl Serialize for Incident {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn listed(call: &Invocation) -> Call<'_, &[Option<u64>]> {
            Call::new(call, &call.events, call.longest_part.is_some())
        }
        let line = Line::Incident {
            schema: SCHEMA,
            at: self.at,
            origin: &self.origin,
            call: listed(&self.call),
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            incomplete: self.incomplete,
            events: &self.events,
            calls: self.calls.iter().map(listed).collect(),
            switches: &self.switches,
        };
        line.serialize(serializer)
    }
}

pub fn write_json_summary(
    out: &mut impl Write,
    snapshot: &Snapshot,
    totals: Totals,
) -> io::Result<()> {
    let origin = Provenance::here();
    let summary = Line::Summary {
        header: Header::new(snapshot.started_at, &origin),
        steal_ns: snapshot.steal_ns,
        elapsed_ns: snapshot.elapsed_ns,
        totals,
        untimed: &snapshot.untimed,
        dropped: snapshot.dropped,
        warnings: &snapshot.warnings,
    };
    escape::json_line(out, &summary)
}
