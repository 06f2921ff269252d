//! `trace -i`: shows stored incidents.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::Duration;

use perf_irq::Incident;
use perf_irq::internal::format::calls::CallColumns;

use crate::exit;

/// In order, or the slowest first if only the `worst` are wanted.
pub fn load(
    paths: &[PathBuf],
    slower_than: Option<Duration>,
    worst: Option<usize>,
) -> anyhow::Result<(Vec<Incident>, CallColumns)> {
    let mut incidents = Vec::new();
    for path in paths {
        incidents.extend(Incident::load(path)?);
    }
    let events = incidents.first().map(|it| it.events.clone()).unwrap_or_default();
    if incidents.iter().any(|it| it.events != events) {
        return Err(exit::usage(
            "these incidents count different events; show their files one by one",
        ));
    }
    incidents.retain(|it| slower_than <= Some(Duration::from_nanos(it.call.time_ns)));
    if let Some(worst) = worst {
        incidents.sort_by_key(|it| Reverse(it.call.time_ns));
        incidents.truncate(worst);
    }
    let columns = CallColumns {
        events,
        latency: incidents.iter().any(|it| it.call.latency_ns.is_some()),
        longest_part: incidents.iter().any(|it| it.call.longest_part.is_some()),
    };
    Ok((incidents, columns))
}
