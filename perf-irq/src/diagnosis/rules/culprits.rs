//! The process, the callback and the layer behind some work.

use std::fmt;

use crate::Row;
use crate::diagnosis::evidence::sum;
use crate::diagnosis::facts::{Facts, percent, ranked, ratio, some_of};

/// A process or cgroup, with its share of the work.
pub(super) struct Culprit {
    pub pid: Option<u32>,
    pub comm: String,
    pub share: f64,
}

impl fmt::Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.comm)?;
        self.pid.map_or(Ok(()), |pid| write!(f, "/{pid}"))
    }
}

/// Less than this does not make a culprit.
const MUCH: f64 = 0.25;

/// The callback that ran most often, with its share of all.
pub(super) fn top_callback<'a>(rows: &[&'a Row]) -> Option<(&'a str, f64)> {
    let calls = ranked(
        rows.iter()
            .filter_map(|row| Some((row.callback.and(row.function.as_deref())?, row.calls?))),
    );
    let (function, most) = *calls.first()?;
    Some((function, ratio(most, sum(calls.iter().map(|(_, count)| *count)))))
}

/// The process that sent the most of these IPIs, where the kernel tells.
pub(super) fn top_sender(rows: &[&Row]) -> Option<Culprit> {
    let calls = || rows.iter().filter(|row| !row.is_part());
    let sent = calls().filter_map(|row| {
        let sender = row.cause.as_ref()?.sender.as_ref().filter(|sender| sender.pid != Some(0))?;
        Some(((sender.pid, sender.comm.as_ref()?), row.calls?))
    });
    let ((pid, comm), most) = ranked(sent).into_iter().next()?;
    let share = ratio(most, sum(calls().filter_map(|row| row.calls)));
    (share >= MUCH).then(|| Culprit { pid, comm: comm.clone(), share })
}

/// The owner with the greatest `amount` of the closer look's rows that are `wanted`.
pub(super) fn top_owner(
    facts: &Facts,
    wanted: impl Fn(&Row) -> bool,
    amount: fn(&Row) -> Option<u64>,
) -> Option<Culprit> {
    let rows = || facts.closer.owners.iter().filter(|row| row.owner.is_some() && wanted(row));
    let owned = rows().filter_map(|row| {
        let owner = row.owner.as_ref()?;
        let name = match (&owner.comm, &owner.cgroup, owner.fate) {
            (Some(comm), ..) => comm.clone(),
            (_, Some(cgroup), _) => format!("the cgroup {cgroup}"),
            (.., fate) => format!("packets that were {}", fate?),
        };
        Some(((owner.pid, name), amount(row)?))
    });
    let ((pid, comm), most) = ranked(owned).into_iter().next()?;
    let share = ratio(most, sum(rows().filter_map(amount)));
    (share >= MUCH).then_some(Culprit { pid, comm, share })
}

/// The layers that NET_RX spends its time in, the greatest first.
pub(super) fn layers<'a>(facts: &'a Facts) -> Vec<(&'a str, f64)> {
    let layers =
        ranked(facts.closer.layers.iter().map(|(layer, samples)| (layer.as_str(), *samples)));
    let shares =
        layers.into_iter().map(|(layer, samples)| (layer, ratio(samples, facts.closer.samples)));
    shares.filter(|(layer, share)| *layer != "other" && *share >= 0.1).take(3).collect()
}

pub(super) fn layers_in_words(facts: &Facts) -> Option<String> {
    let layers = layers(facts);
    let each = layers.iter().map(|(layer, share)| format!("{layer} {}", percent(*share)));
    (!layers.is_empty()).then(|| format!("By layer, NET_RX is {}.", some_of(each, 3)))
}

/// What makes each packet cheaper, where one layer that can be tuned takes much.
pub(super) fn layer_advice(facts: &Facts) -> &'static str {
    match layers(facts).first().filter(|(_, share)| *share >= 0.3).map(|(layer, _)| *layer) {
        Some("netfilter") => "Most goes to firewall rules: put long lists into sets.",
        Some("conntrack") => "Most goes to connection tracking: exempt this traffic with notrack.",
        Some("tc") => "Most goes to traffic control: look at its filters and qdiscs.",
        Some("tunnel") => "Most goes to the tunnel: see whether the NIC can offload it.",
        _ => "",
    }
}
