//! What a file's command line says, for the files of perf and for those of ours that say no more.

use std::path::Path;
use std::time::Duration;

use perf_core::CpuSet;
use perf_core::internal::parse_duration;

use crate::model::{Coverage, CoveredTask};

/// The options of `record` and `stat record` that take a value, in perf and in perf-irq.
const SHORT_WITH_VALUE: &str = "CptGefMIrDxoFcmjku";
const LONG_WITH_VALUE: &str = "hardirq irq-thread irq softirq napi workqueue cpu pid tid cgroup event \
    event-dir cpuid filter backend formula metric metrics by inside budget interval interval-print \
    interval-count repeat delay duration timeout format field-separator output freq count \
    call-graph mmap-pages max-size branch-filter clockid uid";

pub(crate) struct CommandLine<'a> {
    is_perfs: bool,
    options: Vec<(&'a str, &'a str)>,
    workload: Option<&'a str>,
}

impl<'a> CommandLine<'a> {
    /// `None` unless it is that of `record` or `stat record`.
    pub fn parse(words: &'a [String]) -> Option<Self> {
        let mut words = words.iter().map(String::as_str);
        let program = file_name(words.next()?);
        let is_perfs = program.split(['_', '.']).next() == Some("perf");
        let (mut options, mut workload, mut records) = (Vec::new(), None, false);
        while let Some(word) = words.next() {
            if word == "--" {
                workload = words.next();
                break;
            } else if let Some(name) = word.strip_prefix("--") {
                let has_value = LONG_WITH_VALUE.split(' ').any(|it| it == name);
                let value = if has_value { words.next()? } else { "" };
                options.push(name.split_once('=').unwrap_or((name, value)));
            } else if let Some(letters) = word.strip_prefix('-') {
                for (at, letter) in letters.char_indices() {
                    let (name, rest) = letters[at..].split_at(letter.len_utf8());
                    if SHORT_WITH_VALUE.contains(letter) {
                        let value = if rest.is_empty() { words.next()? } else { rest };
                        options.push((name, value.trim_start_matches('=')));
                        break;
                    }
                    options.push((name, ""));
                }
            } else if records {
                workload = Some(word);
                break;
            } else if word == "record" {
                records = true;
            } else if word != "stat" {
                return None;
            }
        }
        records.then_some(Self { is_perfs, options, workload })
    }

    /// Whether its length was chosen, and is not the time that some work took.
    pub fn is_timed(&self) -> bool {
        self.workload.is_none_or(|program| matches!(file_name(program), "sleep" | "timeout"))
            || self.options.iter().any(|(name, _)| matches!(*name, "duration" | "timeout"))
    }

    /// The time that `--duration` or `--interval-count` asks of each repeat.
    pub fn time_asked(&self, interval: Option<Duration>) -> Option<Duration> {
        let duration = self.value(&["duration"]).and_then(|it| parse_duration(it, "s").ok());
        let count = self.value(&["interval-count"]).and_then(|it| it.parse().ok());
        let intervals = interval.zip(count).map(|(each, count)| each.saturating_mul(count));
        duration.into_iter().chain(intervals).min()
    }

    pub fn repeats(&self) -> usize {
        self.value(&["r", "repeat"]).and_then(|it| it.parse().ok()).unwrap_or(1)
    }

    fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.options.iter().rfind(|(name, _)| names.contains(name)).map(|(_, value)| *value)
    }

    pub fn coverage(&self) -> Option<Coverage> {
        let (mut coverage, mut cpus, mut all_cpus) = (Coverage::default(), Vec::new(), false);
        if self.is_perfs {
            coverage.contexts.insert("unbound".into());
        }
        for &(name, value) in &self.options {
            match name {
                "hardirq" | "irq-thread" | "softirq" | "napi" | "workqueue" => {
                    coverage.select(name, value);
                }
                "irq" => ["hardirq", "irq-thread"].iter().for_each(|it| coverage.select(it, value)),
                "unbound" | "outside-irq" => _ = coverage.contexts.insert(name.into()),
                "a" | "all-cpus" => all_cpus = true,
                "C" | "cpu" => cpus.extend(value.parse::<CpuSet>().ok()?.iter()),
                "G" | "cgroup" => value.split(',').for_each(|it| coverage.add_cgroup(it)),
                "p" | "pid" | "t" | "tid" => {
                    for id in value.split(',') {
                        let (id, is_thread) = (id.parse().ok()?, name.starts_with('t'));
                        coverage.tasks.push(CoveredTask { id, is_thread, comm: None });
                    }
                }
                "u" | "uid" => return None,
                _ => {}
            }
        }
        if !cpus.is_empty() {
            coverage.cpus = Some(CpuSet::from_iter(cpus).to_string());
        }
        coverage.workload_only = self.workload.is_some()
            && !coverage.is_of_interrupts()
            && !all_cpus
            && coverage.cpus.is_none()
            && coverage.tasks.is_empty()
            && coverage.cgroups.is_empty();
        Some(coverage)
    }
}

fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(line: &str) -> Option<String> {
        let words = Vec::from_iter(line.split(' ').map(String::from));
        let command = CommandLine::parse(&words)?;
        let it = command.coverage()?;
        let parts = [it.describe_contexts(), it.describe_cpus(), it.describe_tasks()];
        Some(format!("{}; {}", parts.join("; "), command.is_timed()))
    }

    #[test]
    fn a_workloads_options_are_not_the_commands() {
        for (line, expected) in [
            (
                "perf-irq stat record -r 3 ping -C 1 -p 2",
                "all interrupt contexts; all CPUs; all tasks; false",
            ),
            (
                "perf-irq record -gC0 --irq 8 -C 1 -- sleep 1",
                "hardirq=8 irq-thread=8; CPU 0-1; all tasks; true",
            ),
            (
                "perf-irq stat record --softirq=BLOCK -G web/ -p 7",
                "softirq=BLOCK; all CPUs; process 7 and cgroup /web; true",
            ),
            ("/usr/bin/perf record -g -e cs make -a", "unbound; all CPUs; its workload; false"),
            ("perf_6.1 stat record -a make", "unbound; all CPUs; all tasks; false"),
        ] {
            assert_eq!(described(line).as_deref(), Some(expected));
        }
        assert_eq!(described("python3 measure.py record"), None);
    }
}
