//! Who causes by who pays, on a run's page.

use std::collections::BTreeMap;

use perf_irq::internal::ranked;
use perf_irq::runs::{Measure, Report};
use perf_irq::{Owner, Row, Split};

use crate::output::html::{Bars, Page, Section};
use crate::output::{Align, Table, number};

/// The most columns of the table, and bars of a group. The rest are added up.
const MOST: usize = 12;

pub fn add(page: &mut Page, report: &Report) {
    if ![Split::Owner, Split::Cgroup].iter().all(|split| report.setup().by.contains(split)) {
        return;
    }
    let mut times = Vec::new();
    for line in report.interrupts() {
        let payer = line.row().victim.as_ref().and_then(|victim| victim.cgroup.as_ref());
        let payer = number::or_missing(payer, Clone::clone);
        times.extend(
            line.total(Measure::TIME).map(|ns| (owner(line.row()), payer, report.mean(ns))),
        );
    }
    times.retain(|(.., ns)| *ns > 0);
    let owners = ranked(times.iter().map(|(owner, _, ns)| (owner.clone(), *ns)));
    let payers = ranked(times.iter().map(|(_, payer, ns)| (payer.clone(), *ns)));

    let groups = payers.iter().map(|(payer, total)| {
        let paid = times.iter().filter(|(_, it, _)| it == payer);
        let bars = folded(ranked(paid.map(|(owner, _, ns)| (owner.clone(), *ns))));
        Bars::times(format!("{payer} paid {}", number::time(*total)), bars)
    });
    let note =
        "The time that interrupts took from each cgroup, by the cgroup that they worked for.";
    page.add("Who pays for whom", note, Section::bars(groups));

    let columns = folded(payers.clone());
    let mut cells = BTreeMap::<&String, Vec<Option<u64>>>::new();
    for (owner, payer, ns) in &times {
        let column = columns.iter().position(|(it, _)| it == payer).unwrap_or(columns.len() - 1);
        let row = cells.entry(owner).or_insert_with(|| vec![None; columns.len()]);
        row[column] = Some(row[column].unwrap_or(0).saturating_add(*ns));
    }
    let headings = columns.iter().map(|(payer, _)| payer.as_str()).chain(["all"]);
    let headings = headings.map(|heading| (heading, Align::Right));
    let mut table = Table::new([("owner", Align::Elastic)].into_iter().chain(headings));
    for (owner, total) in &owners {
        let times = cells[owner].iter().copied().chain([Some(*total)]);
        table.row(
            [owner.clone()].into_iter().chain(times.map(|ns| number::or_missing(ns, number::time))),
        );
    }
    let note = "Each row is for whom the work was done, and each column the cgroup that paid.";
    page.add("Who causes, by who pays", note, Section::table(table));
}

/// A row's owner, with the processes of one cgroup together.
fn owner(row: &Row) -> String {
    let without_process = |mut owner: Owner| {
        if owner.cgroup.is_some() {
            (owner.pid, owner.comm) = (None, None);
        }
        owner.to_string()
    };
    row.owner.clone().map_or_else(|| "(rest)".into(), without_process)
}

fn folded(mut sums: Vec<(String, u64)>) -> Vec<(String, u64)> {
    if sums.len() > MOST {
        let rest = sums.split_off(MOST - 1);
        let total = rest.iter().fold(0, |total, (_, ns)| ns.saturating_add(total));
        sums.push((format!("{} more", rest.len()), total));
    }
    sums
}
