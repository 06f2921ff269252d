//! Counts the packets that a recording's contexts receive, so that its samples can be given for each.

use serde::{Deserialize, Serialize};

use crate::backend::Scope;
use crate::{
    Builder, ContextId, Error, Session, Setting, Snapshot, Split, Warning, WarningKind, Work,
    WorkUnit, message,
};

/// As a recording holds them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Packets {
    pub count: u64,
    /// Those that received them.
    pub contexts: Vec<ContextId>,
}

/// Counts by device, in the contexts, CPUs and tasks that `builder` samples.
pub(super) fn start(mut builder: Builder) -> Result<Session, Error> {
    let (request, _sampled_events) = builder.take_for_sampling()?;
    if matches!(request.scope, Scope::Unbound | Scope::Outside) {
        let packets = Setting::Packets;
        return Err(Error::usage(message!("{packets} counts in interrupt contexts; select those")));
    }
    if !crate::backend::ebpf::has_btf() {
        let (packets, btf) = (Setting::Packets, Setting::Btf);
        return Err(Error::machine(message!(
            "{packets} needs the kernel's BTF; name a file that has it with {btf}"
        )));
    }
    builder.no_events().split(Split::Device).start()
}

/// The session's packets, or why they have no sum.
pub(super) fn count(session: &mut Session) -> Result<Packets, Warning> {
    let packets = session.snapshot().map_err(|error| error.to_string()).and_then(|it| sum(&it));
    packets.map_err(|why| warning(&why))
}

pub(crate) fn warning(why: &str) -> Warning {
    let message = format!("there are no figures for each packet: {why}");
    Warning::new(WarningKind::SamplingLimit, message).about("packets")
}

fn sum(snapshot: &Snapshot) -> Result<Packets, String> {
    let (mut sum, mut contexts) = (Work::none(WorkUnit::Packets), Vec::new());
    for row in &snapshot.rows {
        let Some(work) = row.work.filter(|work| work.unit == WorkUnit::Packets) else { continue };
        sum = sum.plus(work).ok_or("several devices may have counted the same packets")?;
        if work.count > 0 && !contexts.contains(&row.id()) {
            contexts.push(row.id());
        }
    }
    match sum.whole_count() {
        None => Err("a device runs XDP, whose packets are not all counted".into()),
        Some(0) => Err("the selected contexts received none".into()),
        // A few misses are far below the sampling error.
        Some(count) if snapshot.dropped.total() > count / 100 => {
            Err("the probes missed too many calls".into())
        }
        Some(count) => Ok(Packets { count, contexts }),
    }
}
