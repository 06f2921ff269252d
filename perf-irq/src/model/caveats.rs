//! Puts every loss into words, once, for all outputs.

use std::cmp::Reverse;

use super::{Shortfall, Snapshot, Untimed, Warning, WarningKind};

/// How many CPUs a sentence lists.
const MAX_CPUS: usize = 8;
const MAX_CONTEXTS: usize = 8;

impl Snapshot {
    /// All that is missing from the rows or may be wrong in them: the warnings, then one entry for
    /// each [`untimed`](Self::untimed) interrupt that ran and each [`dropped`](Self::dropped)
    /// counter that is not 0.
    pub fn caveats(&self) -> Vec<Warning> {
        let ran = self.untimed.iter().flatten().filter(|entry| entry.calls > 0);
        let ran = Untimed::totals(ran.cloned(), true);
        let untimed = ran.chunk_by(|a, b| (a.irq, &a.name) == (b.irq, &b.name)).map(untimed);
        let dropped = self.dropped.iter().filter(|(_, count)| *count > 0);
        let dropped = dropped.map(|counter| self::dropped(counter, &self.shortfalls));
        self.warnings.iter().cloned().chain(untimed).chain(dropped).collect()
    }
}

/// `entries` are those of one interrupt.
fn untimed(entries: &[Untimed]) -> Warning {
    let Untimed { name, irq, .. } = &entries[0];
    let subject = label(*irq, name);
    let calls = grouped(entries.iter().fold(0, |sum, entry| entry.calls.saturating_add(sum)));
    let mut cpus: Vec<_> = entries.iter().filter_map(|it| Some((it.cpu?, it.calls))).collect();
    cpus.sort_by_key(|(_, calls)| Reverse(*calls));
    let listed = cpus.iter().take(MAX_CPUS);
    let mut parts: Vec<_> =
        listed.map(|(cpu, calls)| format!("{} on CPU {cpu}", grouped(*calls))).collect();
    if cpus.len() > MAX_CPUS {
        parts.push(format!("{} more CPUs", cpus.len() - MAX_CPUS));
    }
    let places = if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) };
    let message = format!(
        "untimed: {calls} {subject}{places}, counted by /proc and seen by no probe; their time is in whatever they interrupted"
    );
    Warning::new(WarningKind::Untimed, message).about(subject)
}

fn label(irq: Option<u32>, name: &str) -> String {
    match irq {
        Some(irq) => format!("line {irq} {name:?}"),
        None => name.escape_debug().to_string(),
    }
}

/// The contexts that lack the largest share of their calls come first.
fn missing_from(shortfalls: &[Shortfall]) -> String {
    let mut worst: Vec<_> = shortfalls.iter().collect();
    let share = |it: &Shortfall| it.of.map_or(0.0, |of| it.missing as f64 / of.max(1) as f64);
    worst.sort_by(|a, b| share(b).total_cmp(&share(a)).then(b.missing.cmp(&a.missing)));
    let describe = |it: &&Shortfall| {
        let of = it.of.map(|of| format!(" of {}", grouped(of))).unwrap_or_default();
        format!("{} lacks {}{of}", label(it.irq, &it.name), grouped(it.missing))
    };
    let mut parts: Vec<_> = worst.iter().take(MAX_CONTEXTS).map(describe).collect();
    if worst.len() > MAX_CONTEXTS {
        parts.push(format!("{} more lack some", worst.len() - MAX_CONTEXTS));
    }
    if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) }
}

fn dropped((reason, count): (&str, u64), shortfalls: &[Shortfall]) -> Warning {
    let count = grouped(count);
    let low =
        |why: &str| format!("calls were dropped, so the figures are low: {count} {reason} ({why})");
    let message = match reason {
        "unpaired" => low("an entry had no exit, or an exit no entry"),
        "skipped" => low("the kernel skipped a probe that was already running"),
        "failed_reads" => low("a counter could not be read"),
        "table_full" => low("a table had no room; select fewer contexts"),
        "interrupted" => low("hardirqs interrupted every attempt to read the counters"),
        "unseen" => {
            low("/proc counted them, and the kernel ran no probe") + &missing_from(shortfalls)
        }
        "missed_parts" => format!(
            "{count} callbacks, polls or functions were missed, and their time is in the row of what called them"
        ),
        _ => format!(
            "{count} calls came too fast to be listed; list only slower ones, or select fewer contexts"
        ),
    };
    Warning::new(WarningKind::Dropped, message).about(reason)
}

/// `1,234,567`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Dropped;

    #[test]
    fn each_dropped_counter_has_a_sentence_of_its_own() {
        let mut sentences = Vec::new();
        for (reason, _) in Dropped::default().iter() {
            let snapshot: Snapshot =
                serde_json::from_value(json!({"dropped": {reason: 1_002_003}})).unwrap();
            let [caveat] = &snapshot.caveats()[..] else { panic!("{reason}") };
            assert_eq!(caveat.key(), (WarningKind::Dropped, Some(reason.into())));
            assert!(caveat.message.contains("1,002,003"));
            assert_eq!(caveat.message.contains("too fast"), reason == "lost_records");
            sentences.push(caveat.message.clone());
        }
        assert_eq!(sentences.len(), json!(Dropped::default()).as_object().unwrap().len());
    }

    #[test]
    fn unseen_calls_name_their_contexts_with_the_worst_hit_first() {
        let shortfalls = json!([
            {"name": "LOC", "missing": 138, "of": 500_000},
            {"name": "quiet", "irq": 9, "missing": 15, "of": 78},
        ]);
        let fields = json!({"elapsed_ns": 1, "dropped": {"unseen": 153}, "shortfalls": shortfalls});
        let mut snapshot: Snapshot = serde_json::from_value(fields).unwrap();
        let ends = |snapshot: &Snapshot, end| assert!(snapshot.caveats()[0].message.ends_with(end));
        ends(&snapshot, r#": line 9 "quiet" lacks 15 of 78, LOC lacks 138 of 500,000"#);
        snapshot.append(&snapshot.clone());
        ends(&snapshot, r#"lacks 30 of 156, LOC lacks 276 of 1,000,000"#);
        snapshot.append(&Snapshot::default());
        ends(&snapshot, r#": LOC lacks 276, line 9 "quiet" lacks 30"#);
    }

    #[test]
    fn untimed_interrupts_are_named_with_their_cpus() {
        let untimed = json!([
            {"name": "PIW", "cpu": 0, "calls": 3}, {"name": "NMI", "cpu": 0, "calls": 0},
            {"name": "a\nb", "irq": 9, "calls": 1}, {"name": "PIW", "cpu": 2, "calls": 100},
        ]);
        let snapshot: Snapshot = serde_json::from_value(json!({"untimed": untimed})).unwrap();
        let [vector, line] = &snapshot.caveats()[..] else { panic!() };
        assert!(vector.message.starts_with("untimed: 103 PIW (100 on CPU 2, 3 on CPU 0), "));
        assert!(line.message.starts_with(r#"untimed: 1 line 9 "a\nb", "#));
    }
}
