//! How two stored runs differ in what they cover, and in how they were measured.

use super::{Measurement, Report, Run};
use crate::comparable::{Mismatch, Side};
use crate::{Backend, Split};

pub(super) fn between(runs: [&Run; 2], reports: &[Report; 2]) -> Mismatch {
    let mut found = Mismatch::between([0, 1].map(|at| {
        let (report, snapshot) = (&reports[at], reports[at].snapshot());
        let ran = report.lines().iter().filter(|line| line.row.calls != Some(0));
        Side {
            coverage: snapshot.coverage.as_ref(),
            origin: &runs[at].setup.origin,
            cpus: &snapshot.cpus,
            elapsed_ns: Some(report.mean(snapshot.elapsed_ns)),
            contexts: ran.map(|line| line.row.id()).collect(),
        }
    }));
    let backends = reports.each_ref().map(|report| backend(report.snapshot().backend).into());
    found.note("backend", backends, "so a change may be the method's");
    let effect = "so the probes cost more in one, and only parts that are split alike are compared";
    found.note("splits", runs.map(splits), effect);
    if let [Some(a), Some(b)] = runs.map(packet_rule) {
        found.in_work = a != b;
        let effect =
            "so figures of packets and requests are not tested; record both with one release";
        found.note("counting", [a.into(), b.into()], effect);
    }
    found
}

/// What a run with devices took for a packet. Files that don't say what they cover counted a packet
/// at each hop, and some requests twice.
fn packet_rule(run: &Run) -> Option<&'static str> {
    let repeats = run.repeats();
    let has_work = |it: &&Measurement| it.snapshot.rows.iter().any(|row| row.work.is_some());
    let snapshot = &repeats.iter().find(has_work)?.snapshot;
    Some(if snapshot.coverage.is_some() { "packets received" } else { "what polls returned" })
}

fn backend(backend: Backend) -> &'static str {
    match backend {
        Backend::Ebpf => "ebpf",
        Backend::Native => "native",
        Backend::Perf => "perf",
        Backend::Proc => "proc",
    }
}

fn splits(run: &Run) -> String {
    let used = Split::all().filter(|it| *it != Split::Cpu && run.setup.by.contains(it));
    let names = Vec::from_iter(used.map(|split| split.as_str()));
    if names.is_empty() { "none".into() } else { names.join(",") }
}
