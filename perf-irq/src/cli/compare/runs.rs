//! Two stored runs.

use std::path::Path;

use perf_irq::internal::format::run_diff::{Document, TESTED, cells, line};
use perf_irq::runs::{Comparison, Run};

use super::format::Format;
use crate::output::html::{Grid, Page, Section};
use crate::output::{Align, OutputArgs, Table, escape};
use crate::{exit, flags};

const SPREAD: &str = "+- is the standard error of repeated runs. \"Within spread\" means that chance or the error of the probe's cost may explain the change; \"beyond spread\" that they can't.";

pub(super) fn compare(files: [&Path; 2], output: &OutputArgs<Format>) -> anyhow::Result<()> {
    let comparison = Comparison::new(&Run::load(files[0])?, &Run::load(files[1])?)?;
    if !matches!(output.format, Format::Text | Format::Json | Format::Csv | Format::Html) {
        return Err(exit::usage("stored runs have no stacks; use --format html"));
    }
    let document = Document::new(&comparison, |warning| flags::in_message(warning));
    output.write(|out| match output.format {
        Format::Json => escape::json_line(out, &document),
        Format::Csv => document.records(true).write_csv(out),
        Format::Html => page(&document).write(out),
        _ => {
            let style = out.style();
            document.write_text(out, &style)
        }
    })?;
    document.warnings.iter().for_each(exit::warn);
    Ok(())
}

fn page(document: &Document) -> Page {
    let [a, b] = document.sides().map(|(_, side)| side.file.as_deref().unwrap_or_default());
    let mut page = Page::new(format!("From run A, {a}, to run B, {b}"));
    page.warnings(&document.warnings);
    for (letter, side) in document.sides() {
        page.side(letter, side.describe(), &side.origin, side.started_at);
    }
    let headed = |keys: &[&'static str]| {
        let figures = ["A", "A +-", "B", "B +-", "change"].map(|it| (it, Align::Right));
        let names = keys.iter().chain(&["measure"]).map(|&it| (it, Align::Left));
        Table::new(names.chain(figures).chain([("verdict", Align::Left)]))
    };
    let (mut total, mut each) = (headed(&[]), headed(&["line", "name"]));
    document.total.iter().for_each(|measure| total.row(cells(measure)));
    for row in &document.rows {
        let part = row.part.map(|part| format!(": {part}")).unwrap_or_default();
        let keys = [line(row), format!("{}{part}", row.name.unwrap_or_default())];
        row.measures.iter().for_each(|it| each.row(keys.clone().into_iter().chain(cells(it))));
    }
    let note = "Time per packet or request counts only the contexts that work for those devices.";
    page.add(
        "All interrupt contexts together",
        format!("{SPREAD} {TESTED} {note}"),
        Section::table(total),
    );
    let ids = document.rows.iter().flat_map(|row| {
        let at = row.b.or(row.a).map_or((None, None), |at| (at.irq, at.action));
        let id = perf_irq::ContextId::new(row.context, row.name.unwrap_or_default());
        std::iter::repeat_n(id.on_line(at.0, at.1), row.measures.len())
    });
    page.add("Each context", "", Section::Table(Grid::new(each).contexts(ids)));
    page
}
