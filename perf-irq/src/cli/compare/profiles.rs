//! Two recordings.

use std::io::Write;
use std::path::Path;

use perf_irq::internal::format::profile_diff::{Document, NOTE};
use perf_irq::profile::{Comparison, Key, Options, Profile};

use super::format::Format;
use crate::options::FilterArgs;
use crate::options::sort::SortArgs;
use crate::output::folded::{Folded, Stacks};
use crate::output::html::{Flame, Grid, Page, Section, Sum};
use crate::output::{Output, OutputArgs, escape};
use crate::{exit, flags};

struct Recordings {
    files: [String; 2],
    profiles: [Profile; 2],
    comparison: Comparison,
    layers: Option<Comparison>,
}

/// The comparison is made first, so that bad input leaves the output file as it was.
pub(super) fn compare(
    files: [&Path; 2],
    sort: &SortArgs,
    filter: &FilterArgs,
    output: &OutputArgs<Format>,
) -> anyhow::Result<()> {
    let format = output.format;
    let (keys, filter) = (sort.keys(&[], &[Key::Dso, Key::Symbol]), filter.filter()?);
    let mut options = sort.with_fields(Options::default().keep(keys.clone()).keep(filter.keys()));
    if !matches!(format, Format::Text | Format::Json | Format::Csv) {
        options = options.keep([Key::Comm]).callers();
    }
    let shows_layers = sort.is_empty() && matches!(format, Format::Text | Format::Html);
    options = options.keep(shows_layers.then_some(Key::Layer));
    let read = |file| {
        let mut profile = Profile::read(file, &options)?;
        profile.filter(&filter).map(|()| profile)
    };
    let (profiles, files) =
        ([read(files[0])?, read(files[1])?], files.map(|it| it.display().to_string()));
    let comparison = Comparison::new(&profiles[0], &profiles[1], &keys)?;
    let has_layers = |profile: &Profile| profile.layers().is_ok();
    let layers = (shows_layers
        && profiles.iter().any(Profile::is_layered)
        && profiles.iter().all(has_layers))
    .then(|| Comparison::new(&profiles[0], &profiles[1], &[Key::Layer]))
    .transpose()?;
    let recordings = Recordings { files, profiles, comparison, layers };
    output.write(|out| recordings.write(out, format))
}

impl Recordings {
    fn write(&self, out: &mut Output, format: Format) -> anyhow::Result<()> {
        let mut document = Document::new(&self.comparison, |warning| flags::in_message(warning));
        document.layers = self.layers.as_ref();
        let sampled = |it: &Profile| it.events().iter().filter(|event| event.samples > 0).count();
        if self.profiles.iter().any(|profile| sampled(profile) > 1) {
            let event = &self.comparison.event.name;
            let warning = format!("one event is compared, here {event}; choose with --event");
            document.warnings.push(warning);
        }
        document.warnings.iter().for_each(exit::warn);
        let style = out.style();
        match format {
            Format::Text => document.write_text(out, &style)?,
            Format::Json => escape::json_line(out, &document.json())?,
            Format::Csv => document.records().write_csv(out)?,
            Format::Html => self.page(&document)?.write(out)?,
            Format::Folded => {
                self.stacks().text().try_for_each(|line| out.write_all(line.as_bytes()))?
            }
            #[cfg(feature = "flamegraph")]
            Format::Svg => {
                use crate::output::{flamegraph, origin};
                let title = format!(
                    "{}: {} against {}",
                    self.comparison.event.name, self.files[1], self.files[0]
                );
                let origins = self
                    .profiles
                    .each_ref()
                    .map(|it| origin::line(it.provenance(), it.started_at()));
                flamegraph::write(out, self.stacks(), &title, &origins, &document.warnings)?;
            }
        }
        Ok(())
    }

    fn stacks(&self) -> Stacks {
        let fold = |profile| Folded::new(profile, &self.comparison.event, vec![Key::Context]);
        fold(&self.profiles[1]).against(&fold(&self.profiles[0]))
    }

    fn page(&self, document: &Document) -> anyhow::Result<Page> {
        let ([a, b], Comparison { event, rows, .. }) = (&self.files, &self.comparison);
        let mut page = Page::new(format!("From recording A, {a}, to recording B, {b}"));
        page.findings(document.findings());
        page.warnings(&document.warnings);
        for (side, (letter, profile)) in ["A", "B"].into_iter().zip(&self.profiles).enumerate() {
            page.side(letter, document.describe(side), profile.provenance(), profile.started_at());
        }
        if let Some(table) = document.layer_table() {
            let note =
                "A sample belongs to the innermost function on its stack that marks a layer.";
            page.add("Layers", note, Section::table(table));
        }
        let sum = if event.is_clock { Sum::Time } else { Sum::Count };
        let periods = |side: usize| rows.iter().map(move |it| Some(it.weights[side].period as f64));
        let grid = Grid::new(document.table())
            .sum("Change", sum, rows.iter().map(|it| Some(it.change() as f64)))
            .sum("A", sum, periods(0))
            .sum("B", sum, periods(1));
        let note = format!(
            "{NOTE} A change that is \"within spread\" is less than that, and may be chance."
        );
        page.add("The greatest changes", note, Section::Table(grid));
        let functions = Comparison::new(&self.profiles[0], &self.profiles[1], &[Key::Symbol])?.rows;
        let note = "Widths are B's. Colour is a function's own change over the whole recording: the reddest grew most, the bluest shrank most, and grey is within spread or not tested. What only A has is in the table.";
        let flame = Flame::new(&self.stacks()).with_changes(&functions);
        page.add("Stacks", note, Section::Flame(flame));
        Ok(page)
    }
}
