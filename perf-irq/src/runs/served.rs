//! What packets and requests cost: the contexts that work for devices, over the devices' work.

use std::collections::BTreeSet;

use super::line::{Line, Measure};
use crate::{Context, ContextId, Figure, Row, Work, WorkUnit};

pub(super) const UNITS: [WorkUnit; 2] = [WorkUnit::Packets, WorkUnit::Requests];

/// The contexts that have a part for a device.
#[derive(Default)]
pub(super) struct Servers(BTreeSet<(ContextId, WorkUnit)>);

impl Servers {
    pub fn of<'a>(rows: impl Iterator<Item = &'a Row>) -> Self {
        // A vector, such as that of remote calls, does much else beside.
        let rows = rows.filter(|row| row.context != Context::Vector);
        Self(rows.filter_map(|row| row.work.map(|work| (row.id(), work.unit))).collect())
    }

    fn has(&self, row: &Row, unit: WorkUnit) -> bool {
        match row.work {
            Some(work) => work.unit == unit,
            None => {
                row.serves == Some(unit) || !self.0.is_empty() && self.0.contains(&(row.id(), unit))
            }
        }
    }
}

/// The part of a line that went to one unit of work.
#[derive(Clone, Debug)]
pub(super) struct Served {
    unit: WorkUnit,
    cost: Line,
    /// For each repeat; `None` if two devices may have counted the same work.
    works: Vec<Option<Work>>,
    /// Without a device's row, the cost is only a part of that of some work.
    has_device: bool,
}

impl Served {
    pub fn of(rows: &[(usize, &Row)], run_count: usize, servers: &Servers) -> Vec<Self> {
        let of_unit = |unit| {
            let rows = Vec::from_iter(rows.iter().copied().filter(|it| servers.has(it.1, unit)));
            let cost = Line::of(&rows, run_count, None)?;
            let mut works = vec![Some(Work::none(unit)); run_count];
            for (run, more) in rows.iter().filter_map(|(run, row)| Some((*run, row.work?))) {
                works[run] = works[run].and_then(|work| work.plus(more));
            }
            let has_device = rows.iter().any(|(_, row)| row.work.is_some());
            Some(Self { unit, cost, works, has_device })
        };
        UNITS.into_iter().filter_map(of_unit).collect()
    }

    pub fn sum(lines: &[&Line]) -> Vec<Self> {
        let of_unit = |unit| {
            let all = lines.iter().flat_map(|line| &line.served).filter(|it| it.unit == unit);
            let cost = Line::sum(&Vec::from_iter(all.clone().map(|it| &it.cost)))?;
            let mut works = vec![Some(Work::none(unit)); all.clone().next()?.works.len()];
            for served in all.clone() {
                for (work, more) in works.iter_mut().zip(&served.works) {
                    *work = work.zip(*more).and_then(|(work, more)| work.plus(more));
                }
            }
            Some(Self { unit, cost, works, has_device: all.clone().any(|it| it.has_device) })
        };
        UNITS.into_iter().filter_map(of_unit).collect()
    }
}

impl Line {
    /// The part of this line that went to packets, or to requests: the devices' rows, the rest of
    /// their contexts, and the devices' handlers. `None` if it has no such device.
    ///
    /// Its row has their [`work`](Row::work), unless two devices may have counted the same.
    pub fn serving(&self, unit: WorkUnit) -> Option<Self> {
        let served = self.served.iter().find(|it| it.unit == unit && it.has_device)?;
        let mut line = served.cost.clone();
        line.area.clone_from(&self.area);
        // Repeats share no work, whatever their devices.
        line.row.work = served.works.iter().try_fold(Work::none(unit), |sum, more| {
            let more = (*more)?;
            Work { source: more.source, ..sum }.plus(more)
        });
        let index = count_of(unit).index()?;
        for (run, work) in line.runs.iter_mut().zip(&served.works) {
            run[index] = work.map_or(0, |work| work.count);
        }
        Some(line)
    }

    /// The packets or requests over all repeats, if all of the line's time went to them.
    pub(super) fn work(&self, unit: WorkUnit) -> Option<u64> {
        self.serving(unit).filter(|it| it.row.time_ns == self.row.time_ns)?.total(count_of(unit))
    }
}

pub(super) fn count_of(unit: WorkUnit) -> Measure {
    Measure::Figure(&Figure::WORK[usize::from(unit == WorkUnit::Requests)])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn row(context: &str, name: &str, time_ns: u64, more: Value) -> Row {
        let mut row = json!({"context": context, "name": name, "calls": 1, "time_ns": time_ns});
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        serde_json::from_value(row).unwrap()
    }

    fn device(name: &str, unit: &str, source: Value) -> Row {
        let work = json!({"unit": unit, "count": 10, "source": source});
        let softirq = if unit == "packets" { "NET_RX" } else { "BLOCK" };
        row("softirq", softirq, 100, json!({"device": {"name": name}, "work": work}))
    }

    /// The total's count, and its time for each.
    fn total(rows: &[Row], unit: WorkUnit) -> Option<(u64, f64)> {
        let servers = Servers::of(rows.iter());
        let line = |row| Line::with_work(&[(0, row)], 1, None, &servers).unwrap();
        let lines = Vec::from_iter(rows.iter().map(line));
        let row = Line::sum(&Vec::from_iter(&lines))?.serving(unit)?.row;
        Some((row.work?.count, row.work?.per_unit(row.time_ns?)?))
    }

    #[test]
    fn a_total_divides_only_the_contexts_that_serve_its_devices() {
        let rows = [
            device("vda", "requests", json!("hardware")),
            row("softirq", "BLOCK", 20, json!({})),
            row("hardirq", "virtio1-req.0", 30, json!({"serves": "requests"})),
            device("eth0", "packets", json!("hardware")),
            row("vector", "LOC", 9000, json!({})),
        ];
        assert_eq!(UNITS.map(|unit| total(&rows, unit)), [Some((10, 10.0)), Some((10, 15.0))]);
    }

    #[test]
    fn a_multipath_request_is_counted_once_and_costs_both_devices() {
        let disk = |name, source| device(name, "requests", json!(source));
        let rows = [disk("sda", "hardware"), disk("dm-0", "paths"), disk("sdb", "hardware")];
        assert_eq!(total(&rows, WorkUnit::Requests), Some((20, 15.0)));
    }

    #[test]
    fn devices_that_can_share_a_packet_have_no_sum() {
        let count = |sources: &[Value]| {
            let rows =
                (0..).zip(sources).map(|(n, it)| device(&format!("d{n}"), "packets", it.clone()));
            total(&Vec::from_iter(rows), WorkUnit::Packets).map(|(count, _)| count)
        };
        let (nic, lo, pair) =
            (|| json!("hardware"), || json!("loopback"), |n| json!({"virtual": n}));
        assert_eq!(count(&[nic(), lo(), nic()]), Some(30));
        assert_eq!(count(&[pair(2), lo(), pair(2)]), Some(30));
        assert_eq!(count(&[nic(), lo(), pair(2)]), None);
        assert_eq!(count(&[pair(2), pair(4), lo()]), None);
    }

    #[test]
    fn a_device_with_xdp_has_no_cost_for_each_packet() {
        let mut rows = ["eth0", "eth1"].map(|name| device(name, "packets", json!("hardware")));
        rows[1].work.as_mut().unwrap().xdp = true;
        assert_eq!(total(&rows, WorkUnit::Packets), None);
        assert_eq!(Figure::named("packets").unwrap().of(&rows[1]), None);
    }
}
