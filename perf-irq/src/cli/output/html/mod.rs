//! `--format html`: one page that needs no other file. Commands fill a [`Page`] with sections, and
//! its scripts draw them. All text reaches it as JSON, and the document only as text nodes.

mod flame;
mod sections;
mod table;

use std::io::{self, Write};
use std::time::SystemTime;

pub use flame::Flame;
use perf_irq::Warning;
use perf_irq::internal::Provenance;
pub use sections::{Bars, Card, Lane, Section, Series, Timeline};
use serde::Serialize;
use serde_json::Value;
pub use table::{Grid, Sum};

use super::{escape, origin};

const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("numbers.js"),
    include_str!("table.js"),
    include_str!("heat.js"),
    include_str!("bars.js"),
    include_str!("cards.js"),
    include_str!("chart.js"),
    include_str!("flame.js"),
    include_str!("timelines.js"),
    include_str!("page.js"),
);

#[derive(Default, Serialize)]
pub struct Page {
    title: String,
    /// Each with its kind: `Finding`, `Warning` or `Note`.
    notes: Vec<(&'static str, String)>,
    /// One list, or one for each side of a comparison.
    origins: Vec<Vec<(&'static str, String)>>,
    /// Each with its heading, and a sentence on how to read it.
    sections: Vec<(String, String, Section)>,
}

impl Page {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub fn findings(&mut self, findings: impl IntoIterator<Item = impl ToString>) {
        self.notes.extend(findings.into_iter().map(|text| ("Finding", text.to_string())));
    }

    pub fn warnings(&mut self, warnings: impl IntoIterator<Item = impl ToString>) {
        self.notes.extend(warnings.into_iter().map(|text| ("Warning", text.to_string())));
    }

    pub fn remarks(&mut self, remarks: impl IntoIterator<Item = impl ToString>) {
        self.notes.extend(remarks.into_iter().map(|text| ("Note", text.to_string())));
    }

    pub fn caveats(&mut self, caveats: &[Warning]) {
        let kind = |it: &Warning| if it.kind.is_note() { "Note" } else { "Warning" };
        self.notes.extend(caveats.iter().map(|it| (kind(it), crate::flags::in_message(it))));
    }

    /// `more` goes after the host, the kernel, the time and the command.
    pub fn origin(
        &mut self,
        origin: &Provenance,
        at: Option<SystemTime>,
        more: &[(&'static str, String)],
    ) {
        self.origins.push([&origin::facts(origin, at), more].concat());
    }

    /// The origin of one side of a comparison, under its letter.
    pub fn side(
        &mut self,
        letter: &'static str,
        description: String,
        origin: &Provenance,
        at: Option<SystemTime>,
    ) {
        self.origins.push([&[(letter, description)][..], &origin::facts(origin, at)].concat());
    }

    /// A section that has nothing to show is left out.
    pub fn add(&mut self, heading: impl Into<String>, note: impl Into<String>, section: Section) {
        if !section.is_empty() {
            self.sections.push((heading.into(), note.into(), section));
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut data = serde_json::to_value(self)?;
        make_inert(&mut data);
        // Without a `<`, nothing can end the element that holds it.
        let data = data.to_string().replace('<', "\\u003c");
        let (style, script) = (include_str!("page.css"), SCRIPT);
        write!(out, include_str!("page.html"), style = style, data = data, script = script)
    }
}

/// Control characters and the marks that reorder text are shown as they are in a terminal.
fn make_inert(value: &mut Value) {
    match value {
        Value::String(text) => *text = escape::terminal(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(make_inert),
        Value::Object(fields) => fields.values_mut().for_each(make_inert),
        _ => {}
    }
}
