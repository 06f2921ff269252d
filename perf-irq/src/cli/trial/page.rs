//! The result of a trial as a page.

use perf_irq::internal::format::trial::{
    KEEP, headline, letter, method, moved, scores, state, totals, value,
};
use perf_irq::trial::TrialReport;

use crate::output::html::{Bars, Page, Section};
use crate::output::{Align, Table};

pub fn page(report: &TrialReport) -> Page {
    let mut page = Page::new(headline(report));
    page.warnings(&report.notes);
    page.caveats(&report.warnings);
    page.origin(&report.origin, report.started_at, &[]);
    page.add(
        "The score",
        format!("{} {}", method(report), state(report)),
        Section::table(scores(report)),
    );

    let rounds = |(rank, candidate): (usize, &perf_irq::trial::Candidate)| {
        let pairs = (1..).zip(report.a_scores.iter().zip(&candidate.scores));
        let rows = pairs
            .flat_map(|(round, (a, b))| [(format!("round {round}, A"), *a), (letter(rank), *b)]);
        Bars::values(candidate.name.clone(), rows.collect(), |score| value(report, score))
    };
    let groups = report.candidates.iter().enumerate().map(rounds);
    page.add(
        "Each round",
        "Only the difference within a round counts, so drift between rounds cancels.",
        Section::bars(groups),
    );

    page.add("All interrupts", "The mean of a run, in A and in B.", Section::table(totals(report)));
    let note = "The contexts that changed beyond the spread of their runs, or went to another CPU.";
    page.add("What moved", note, Section::table(moved(report, usize::MAX)));
    let mut commands = Table::new([("step", Align::Right), ("command", Align::Left)]);
    (1..).zip(&report.keep).for_each(|(step, it)| commands.row([&step.to_string(), it]));
    page.add("To keep it", KEEP, Section::table(commands));
    page
}
