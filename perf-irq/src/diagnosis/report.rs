//! The rules' findings as a whole, with a verdict.

use std::cmp::Reverse;
use std::time::SystemTime;

use serde::Serialize;

use super::evidence::{Evidence, sum};
use super::facts::{Facts, line_of, long_time, name_of, percent, plural, ranked, ratio};
use super::finding::{Finding, FindingKind, Severity};
use super::rules;
use crate::format::number;
use crate::{Context, Provenance};

/// What the rules made of some [`Evidence`]. `Display` and `Serialize` give what
/// `perf-irq diagnose` prints. Each kind is in exactly one of the three lists.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    schema: u32,
    /// The wall-clock time at which the evidence begins, if it was watched.
    #[serde(with = "humantime_serde")]
    pub started_at: Option<SystemTime>,
    /// Where it was gathered: the `host`, its `kernel` release, and the `command`'s words.
    pub origin: Provenance,
    /// The time that it covers; `None` for counts since boot, or if that is not known.
    pub elapsed_ns: Option<u64>,
    /// Whether probes ran. Without them no single call or wake-up was timed.
    pub probed: bool,
    /// The answer, in a sentence or two.
    pub verdict: String,
    /// What was looked at, and its main figures. The names in it come from outside.
    pub overview: Vec<String>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// What was checked, and found well.
    pub checked: Vec<FindingKind>,
    /// What the evidence can't tell.
    pub not_checked: Vec<NotChecked>,
    /// What a reader must know before trusting the findings.
    pub notes: Vec<String>,
    /// The costliest sources. Without times, they are the busiest lines.
    #[serde(skip)]
    pub(crate) sources: Vec<Source>,
}

/// A rule that lacked its evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NotChecked {
    /// The rule. JSON calls it `code`.
    #[serde(rename = "code")]
    pub kind: FindingKind,
    /// What it lacked.
    pub why: String,
}

/// A line or another context, with all that it set off.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub irq: Option<u32>,
    pub name: String,
    pub count: u64,
    pub share: Option<f64>,
    pub cpus: String,
}

impl Diagnosis {
    /// Whether any finding is a [`Severity::Problem`].
    pub fn has_problem(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Problem)
    }
}

impl Evidence {
    /// Runs every rule. It reads nothing but the evidence.
    pub fn judge(&self) -> Diagnosis {
        let facts = Facts::new(self);
        let (mut findings, mut checked, mut not_checked) = (Vec::new(), Vec::new(), Vec::new());
        for &kind in FindingKind::ALL {
            match rules::rule(kind)(&facts) {
                Ok(found) if found.is_empty() => checked.push(kind),
                Ok(found) => findings.extend(found),
                Err(why) => not_checked.push(NotChecked { kind, why }),
            }
        }
        // A quota is a problem only for the service that was asked about, and then outweighs the rest.
        let is_later =
            |it: &Finding| (it.kind, it.severity) != (FindingKind::Throttled, Severity::Problem);
        findings.sort_by_key(|it| (it.severity, is_later(it), it.kind, Reverse(it.weight)));
        let unprobed = self.unprobed.iter().map(|why| format!("No probes ran: {why}"));
        Diagnosis {
            schema: crate::model::SCHEMA,
            started_at: self.started_at,
            origin: self.origin.clone(),
            elapsed_ns: self.span.ns.filter(|_| !self.span.since_boot),
            probed: !facts.rows.is_empty(),
            verdict: verdict(!facts.rows.is_empty(), &findings),
            overview: [Some(basis(&facts)), wakeups(&facts)].into_iter().flatten().collect(),
            notes: unprobed.chain(self.notes.iter().cloned()).collect(),
            sources: sources(&facts),
            findings,
            checked,
            not_checked,
        }
    }
}

pub(super) fn verdict(probed: bool, findings: &[Finding]) -> String {
    let (problems, notices): (Vec<_>, Vec<_>) =
        findings.iter().partition(|finding| finding.severity == Severity::Problem);
    let notices = Some(notices.len()).filter(|count| *count > 0).map(|it| plural(it, "notice"));
    if problems.is_empty() {
        let limit = if probed { "" } else { " in what could be checked" };
        return format!(
            "No problem found{limit}{}.",
            notices.map(|it| format!("; {it}")).unwrap_or_default()
        );
    }
    let notices = notices.map(|it| format!(", and {it}")).unwrap_or_default();
    let is_interrupts = problems.iter().any(|problem| problem.kind.is_about_interrupts());
    let other = if is_interrupts { "" } else { " The trouble is not an interrupt." };
    format!("{} found{notices}.{other}", plural(problems.len(), "problem"))
}

fn basis(facts: &Facts) -> String {
    let total = sum(facts.lines.iter().map(|line| line.counts.total()));
    let cpus = plural(facts.cpus.len(), "CPU");
    if facts.span.since_boot {
        return format!(
            "These are counts {}, and not rates: {} on the numbered lines of {cpus}.",
            facts.during(),
            plural(total, "interrupt")
        );
    }
    let busiest = facts.shares.iter().max_by(|a, b| a.1.total_cmp(b.1));
    let (Some((cpu, most)), Some(ns)) = (busiest, facts.span.ns) else {
        return format!(
            "{} came on the numbered lines of {cpus} {}.",
            plural(total, "interrupt"),
            facts.during()
        );
    };
    let mean = facts.shares.values().sum::<f64>() / facts.shares.len() as f64;
    let by = if facts.shares_are_probed { "" } else { ", by /proc/stat" };
    let has_threads = facts.waits.is_some() && facts.target.is_none();
    let by = if has_threads { ", our own timers included" } else { by };
    let most = match facts.cpus.len() > 1 && *most >= 0.001 {
        true => format!(" and at most {} of one (CPU {cpu})", percent(*most)),
        false => String::new(),
    };
    format!("In {}, interrupts took {} of {cpus}{most}{by}.", long_time(ns), percent(mean))
}

fn wakeups(facts: &Facts) -> Option<String> {
    let waits = facts.waits.as_ref()?;
    let who = facts.target.as_ref().map_or("Test threads", |target| &target.name).replacen(
        "the cgroup",
        "The cgroup",
        1,
    );
    let cause = waits.worst_cause.as_ref().map(|it| format!(", {it}")).unwrap_or_default();
    Some(format!(
        "{who} ran at most {} late in 99% of cases, and {} at worst{cause}.",
        number::time(waits.p99_ns?),
        number::time(waits.max_ns?)
    ))
}

fn sources(facts: &Facts) -> Vec<Source> {
    const MOST: usize = 100;
    let line = |irq: u32, share| {
        let line = facts.line(irq)?;
        let (name, count, cpus) =
            (line.name(), line.counts.total(), line.counts.cpus().to_string());
        Some(Source { irq: Some(irq), name, count, share, cpus })
    };
    if facts.rows.is_empty() {
        let busiest = ranked(facts.lines.iter().map(|line| (line.irq, line.counts.total())));
        return busiest.into_iter().take(MOST).filter_map(|(irq, _)| line(irq, None)).collect();
    }
    let rows = facts.rows_where(|row| row.context != Context::Work || line_of(row).is_some());
    let key = |row| line_of(row).ok_or(name_of(row));
    let costliest = ranked(rows.iter().map(|row| (key(row), row.time_ns.unwrap_or(0))));
    let source = |(source, ns)| {
        let share = Some(ratio(ns, facts.probed.as_ref()?.elapsed_ns));
        let name: &str = match source {
            Ok(irq) => return line(irq, share),
            Err(name) => name,
        };
        let own = rows.iter().filter(|row| key(row) == source && !row.is_part());
        let cpus = crate::CpuSet::from_iter(own.clone().filter_map(|row| row.cpu)).to_string();
        Some(Source {
            irq: None,
            name: name.into(),
            count: sum(own.filter_map(|row| row.calls)),
            share,
            cpus,
        })
    };
    costliest.into_iter().take(MOST).filter_map(source).collect()
}
