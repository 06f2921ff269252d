//! A diagnosis as a page, for a bug report.

use perf_irq::diagnosis::Diagnosis;
use perf_irq::internal::format::diagnosis::{not_checked, sources, trial};

use crate::output::html::{Card, Page, Section};

pub fn page(diagnosis: &Diagnosis) -> Page {
    let mut page = Page::new(&diagnosis.verdict);
    page.remarks(diagnosis.overview.iter().chain(&diagnosis.notes));
    page.origin(&diagnosis.origin, diagnosis.started_at, &[]);
    let cards = diagnosis.findings.iter().map(|finding| {
        let mut card = Card::new(finding.severity, &finding.summary);
        card.text("Cost", [&finding.cost]);
        card.text("Evidence", &finding.evidence);
        card.text("Change", [&finding.fix]);
        card.code("Try", trial(finding));
        card.code("More", finding.more.clone());
        card.code("Code", Some(finding.kind.to_string()));
        card
    });
    page.add("Findings", "The worst comes first.", Section::Cards { cards: cards.collect() });
    let mut rules = Card::new("", "");
    let well: Vec<_> = diagnosis.checked.iter().map(|kind| kind.code()).collect();
    rules.text("Found well", (!well.is_empty()).then(|| well.join(", ")));
    rules.text(
        "Not checked",
        not_checked(diagnosis).iter().map(|(codes, why)| format!("{codes}: {why}")),
    );
    page.add("The other rules", "", Section::Cards { cards: vec![rules] });
    let (heading, note) = match diagnosis.probed {
        true => {
            ("The costliest sources", "A line's share of one CPU includes all that it set off.")
        }
        false => ("The busiest lines", "No times were measured."),
    };
    page.add(heading, note, Section::table(sources(diagnosis)));
    page
}
