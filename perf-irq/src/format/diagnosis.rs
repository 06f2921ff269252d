//! A diagnosis as one screen of text.

use std::fmt;
use std::io::{self, Write};

use super::{Align, Table, escape, number};
use crate::diagnosis::{Diagnosis, Finding, Severity};

/// The findings that get a line each, after those that are told in full.
const MOST_BRIEF: usize = 6;
/// The width of the labels, with their indent.
const MARGIN: usize = 12;

/// How much room there is, and whether it has colours.
#[derive(Clone, Copy)]
pub struct Screen {
    pub columns: usize,
    /// Findings are told in full while they fit in this many lines. The first always is.
    pub lines: usize,
    pub has_colour: bool,
}

impl Default for Screen {
    fn default() -> Self {
        Self { columns: 100, lines: 40, has_colour: false }
    }
}

impl Screen {
    fn paint(&self, code: &str, text: &str) -> String {
        if self.has_colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }

    /// `text`, escaped and wrapped, with `label` in the margin of its first line.
    fn paragraph(
        &self,
        (label, colour): (&str, &str),
        margin: usize,
        text: &str,
        is_bold: bool,
    ) -> Vec<String> {
        let mut lines = vec![String::new()];
        for word in escape::terminal(text).split(' ') {
            match lines.last_mut() {
                Some(line) if line.is_empty() => line.push_str(word),
                Some(line)
                    if margin + escape::width(line) + 1 + escape::width(word) <= self.columns =>
                {
                    line.extend([" ", word]);
                }
                _ => lines.push(word.into()),
            }
        }
        let labelled = lines.iter().enumerate().map(|(at, line)| {
            let label = if at == 0 && margin > 0 {
                self.paint(colour, &format!("{label:margin$}"))
            } else {
                " ".repeat(margin)
            };
            label + &if is_bold { self.paint("1", line) } else { line.clone() }
        });
        labelled.collect()
    }

    fn field(&self, label: &str, text: &str) -> Vec<String> {
        self.paragraph((label, "2"), MARGIN, text, false)
    }

    /// It is never wrapped, so that it can be copied.
    fn command(&self, label: &str, command: &str) -> String {
        self.paint("2", &format!("{label:MARGIN$}")) + &self.paint("36", &escape::terminal(command))
    }

    fn heading(&self, finding: &Finding, is_bold: bool) -> Vec<String> {
        let label = match finding.severity {
            Severity::Problem => ("PROBLEM", "1;31"),
            Severity::Notice => ("Notice", "1;33"),
        };
        self.paragraph(label, MARGIN, &format!("{} [{}]", finding.summary, finding.kind), is_bold)
    }

    fn in_full(&self, finding: &Finding) -> Vec<String> {
        let mut lines = self.heading(finding, true);
        lines.extend(self.field("  Cost", &finding.cost));
        lines.extend(self.field("  Evidence", &finding.evidence.join(" ")));
        lines.extend(self.field("  Change", &finding.fix));
        lines.extend(trial(finding).map(|command| self.command("  Try", &command)));
        lines.extend(finding.more.iter().map(|command| self.command("  More", command)));
        lines.push(String::new());
        lines
    }

    fn in_brief(&self, findings: &[Finding]) -> Vec<String> {
        if findings.is_empty() {
            return Vec::new();
        }
        let mut lines: Vec<_> =
            findings.iter().take(MOST_BRIEF).flat_map(|it| self.heading(it, false)).collect();
        let hint = match findings.len().saturating_sub(MOST_BRIEF) {
            0 => "--all tells every finding in full.".into(),
            more => format!("There are {more} more; --all tells every finding in full."),
        };
        lines.extend([self.command("", "") + &self.paint("2", &hint), String::new()]);
        lines
    }

    fn closing(&self, diagnosis: &Diagnosis) -> Vec<String> {
        let mut lines = Vec::new();
        if !diagnosis.checked.is_empty() {
            let codes: Vec<_> = diagnosis.checked.iter().map(|kind| kind.code()).collect();
            lines.extend(self.field("Found well", &codes.join(", ")));
        }
        for (at, (codes, why)) in not_checked(diagnosis).iter().enumerate() {
            lines.extend(
                self.field(if at == 0 { "Not checked" } else { "" }, &format!("{codes}: {why}")),
            );
        }
        lines.extend(diagnosis.notes.iter().flat_map(|note| self.field("Note", note)));
        lines
    }
}

/// The command that tests a finding's change, with a word for the workload where it needs one.
pub fn trial(finding: &Finding) -> Option<String> {
    let command = finding.trial.as_ref()?;
    Some(if command.contains(" --duration ") {
        command.trim_end_matches(" --").into()
    } else {
        format!("{command} WORKLOAD")
    })
}

/// The codes that were not checked, together where the reason is the same.
pub fn not_checked(diagnosis: &Diagnosis) -> Vec<(String, String)> {
    let mut groups = Vec::<(String, String)>::new();
    // Files that a copy lacks are one reason, however many they are.
    let is_file =
        |why: &str| ["needs proc/", "needs sys/"].iter().any(|start| why.starts_with(start));
    let has_many = diagnosis.not_checked.iter().filter(|it| is_file(&it.why)).count() > 2;
    for it in &diagnosis.not_checked {
        let why = if has_many && is_file(&it.why) {
            "needs more of /proc and /sys, as in a sosreport"
        } else {
            &it.why
        };
        match groups.iter_mut().find(|(_, known)| known == why) {
            Some((codes, _)) => codes.extend([", ", it.kind.code()]),
            None => groups.push((it.kind.code().into(), why.into())),
        }
    }
    groups
}

/// The costliest sources, or without times the busiest lines.
pub fn sources(diagnosis: &Diagnosis) -> Table {
    let (left, right) = (Align::Left, Align::Right);
    let mut table = Table::new([
        ("line", right),
        ("name", left),
        ("count", right),
        ("%cpu", right),
        ("on CPUs", left),
    ]);
    for source in &diagnosis.sources {
        table.row([
            source.irq.map(|irq| irq.to_string()).unwrap_or_default(),
            source.name.clone(),
            number::count(source.count),
            number::or_missing(source.share, number::percent),
            source.cpus.clone(),
        ]);
    }
    table
}

pub fn write_text(out: &mut impl Write, diagnosis: &Diagnosis, screen: &Screen) -> io::Result<()> {
    let colour = if diagnosis.has_problem() { "1;31" } else { "1;32" };
    let mut lines = vec![screen.paint(colour, &diagnosis.verdict)];
    lines.extend(
        diagnosis.overview.iter().flat_map(|text| screen.paragraph(("", ""), 0, text, false)),
    );
    lines.push(String::new());
    let (closing, mut rest) = (screen.closing(diagnosis), &diagnosis.findings[..]);
    while let Some((finding, later)) = rest.split_first() {
        let full = screen.in_full(finding);
        let height = lines.len() + full.len() + screen.in_brief(later).len() + closing.len();
        if height > screen.lines && rest.len() < diagnosis.findings.len() {
            break;
        }
        lines.extend(full);
        rest = later;
    }
    lines.extend(screen.in_brief(rest));
    lines.iter().chain(&closing).try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}

/// What `perf-irq diagnose --all` prints.
impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::display(f, |out| {
            write_text(out, self, &Screen { lines: usize::MAX, ..Screen::default() })
        })
    }
}
