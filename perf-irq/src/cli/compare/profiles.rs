//! Two recordings.

use std::io::{self, Write};
use std::path::Path;

use perf_irq::profile::{Comparison, Difference, Key, Options, Profile};
use serde_json::{Value, json};

use super::format::{Format, SCHEMA, Writer};
use crate::options::FilterArgs;
use crate::options::sort::{SortArgs, heading, name};
use crate::output::folded::{Folded, Stacks};
use crate::output::html::{Grid, Page, Section, Sum};
use crate::output::{Align, Output, Table, escape, number};
use crate::{exit, flags};

const NOTE: &str = "+- is how far sampling alone moves a change, 19 times in 20. A test takes 10 samples, of recordings that cover the same.";

struct Document {
    files: [String; 2],
    profiles: [Profile; 2],
    keys: Vec<Key>,
    comparison: Comparison,
    warnings: Vec<String>,
}

pub fn compare(
    files: [&Path; 2],
    sort: &SortArgs,
    filter: &FilterArgs,
    format: Format,
) -> anyhow::Result<Writer> {
    let (keys, filter) = (sort.keys(&[], &[Key::Dso, Key::Symbol]), filter.filter()?);
    let mut options = sort.with_fields(Options::default().keep(keys.clone()).keep(filter.keys()));
    if !matches!(format, Format::Text | Format::Json | Format::Csv) {
        options = options.keep([Key::Comm]).callers();
    }
    let read = |file| {
        let mut profile = Profile::read(file, &options)?;
        profile.filter(&filter).map(|()| profile)
    };
    let (profiles, files) =
        ([read(files[0])?, read(files[1])?], files.map(|it| it.display().to_string()));
    let comparison = Comparison::new(&profiles[0], &profiles[1], &keys)?;
    let mut warnings = Vec::from_iter(comparison.warnings.iter().map(ToString::to_string));
    for (file, profile) in files.iter().zip(&profiles) {
        warnings.extend(
            profile.warnings().iter().map(|it| format!("{file}: {}", flags::in_message(it))),
        );
    }
    if profiles.iter().any(|it| it.events().iter().filter(|event| event.samples > 0).count() > 1) {
        warnings.push(format!(
            "one event is compared, here {}; choose with --event",
            comparison.event.name
        ));
    }
    let document = Document { files, profiles, keys, comparison, warnings };
    Ok(Box::new(move |out| {
        document.warnings.iter().for_each(exit::warn);
        document.write(out, format)
    }))
}

impl Document {
    fn write(&self, out: &mut Output, format: Format) -> anyhow::Result<()> {
        match format {
            Format::Text => self.write_text(out)?,
            Format::Json => escape::json_line(out, &self.json())?,
            Format::Csv => self.write_csv(out)?,
            Format::Html => self.page()?.write(out)?,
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
                flamegraph::write(out, self.stacks(), &title, &origins, &self.warnings)?;
            }
        }
        Ok(())
    }

    fn stacks(&self) -> Stacks {
        let fold = |profile| Folded::new(profile, &self.comparison.event, vec![Key::Context]);
        fold(&self.profiles[1]).against(&fold(&self.profiles[0]))
    }

    fn describe(&self, side: usize) -> String {
        let samples = number::count(self.comparison.total.weights[side].samples);
        format!("{}, {samples} samples of {}", self.files[side], self.comparison.event.name)
    }

    fn table(&self) -> Table {
        let Comparison { event, total, rows, .. } = &self.comparison;
        let amount = if event.is_clock { number::time } else { number::count };
        let figures = |row: &Difference| {
            let (change, [a, b]) = (row.change(), row.weights);
            let relative = (a.period > 0).then(|| number::change(change as f64 / a.period as f64));
            [
                format!(
                    "{}{}",
                    if change < 0 { '-' } else { '+' },
                    amount(change.unsigned_abs() as u64)
                ),
                format!("+-{}", amount(row.margin().round() as u64)),
                relative.unwrap_or_else(|| "new".into()),
                row.significance().to_string(),
                amount(a.period),
                amount(b.period),
            ]
        };
        let headings = ["Change", "+-", "Relative", "Verdict", "A", "B"]
            .map(|heading| (heading, Align::Right));
        let keys = self.keys.iter().map(|&key| (heading(key), Align::Elastic));
        let mut table = Table::new(headings.into_iter().chain(keys));
        for row in rows {
            let keys = self.keys.iter().map(|&key| number::or_missing(row.text(key), |text| text));
            table.row(figures(row).into_iter().chain(keys));
        }
        table.rule();
        table.row(figures(total).into_iter().chain(["total".into()]));
        table
    }

    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        let [a, b] = [0, 1].map(|side| escape::terminal(&self.describe(side)).into_owned());
        writeln!(out, " A: {a}\n B: {b}\n")?;
        let columns = out.table_columns();
        self.table().write(out, columns)?;
        writeln!(out, "\n {NOTE}")
    }

    fn page(&self) -> anyhow::Result<Page> {
        let ([a, b], Comparison { event, rows, .. }) = (&self.files, &self.comparison);
        let mut page = Page::new(format!("From recording A, {a}, to recording B, {b}"));
        page.warnings(&self.warnings);
        for (side, (letter, profile)) in ["A", "B"].into_iter().zip(&self.profiles).enumerate() {
            page.side(letter, self.describe(side), profile.provenance(), profile.started_at());
        }
        let sum = if event.is_clock { Sum::Time } else { Sum::Count };
        let periods = |side: usize| rows.iter().map(move |it| Some(it.weights[side].period as f64));
        let grid = Grid::new(self.table())
            .sum("Change", sum, rows.iter().map(|it| Some(it.change() as f64)))
            .sum("A", sum, periods(0))
            .sum("B", sum, periods(1));
        let note = format!(
            "{NOTE} A change that is \"within spread\" is less than that, and may be chance."
        );
        page.add("The greatest changes", note, Section::Table(grid));
        let functions = Comparison::new(&self.profiles[0], &self.profiles[1], &[Key::Symbol])?.rows;
        let note = "Widths are B's. Colour is a function's own change, as in the table: the reddest grew most, the bluest shrank most, and grey is within spread or not tested. What only A has is in the table.";
        page.add("Stacks", note, Section::flame_of_changes(&self.stacks(), &functions));
        Ok(page)
    }

    fn json(&self) -> Value {
        let figures = |row: &Difference| {
            let [a, b] = row.weights.map(|it| json!({"samples": it.samples, "period": it.period}));
            let change = i64::try_from(row.change()).ok();
            json!({"a": a, "b": b, "change": change, "margin": row.margin(), "significant": row.is_significant(), "verdict": row.significance().as_str()})
        };
        let rows = self.comparison.rows.iter().map(|row| {
            let mut object = figures(row);
            self.keys.iter().for_each(|&key| object[name(key)] = row.text(key).into());
            object
        });
        let [a, b] = [0, 1].map(|side| {
            let profile = &self.profiles[side];
            let started_at = profile.started_at().map(number::wall_time);
            json!({"file": self.files[side], "started_at": started_at, "origin": profile.provenance()})
        });
        json!({
            "schema": SCHEMA, "a": a, "b": b, "event": self.comparison.event.name,
            "rows": Vec::from_iter(rows), "total": figures(&self.comparison.total), "warnings": self.warnings,
        })
    }

    fn write_csv(&self, out: &mut Output) -> csv::Result<()> {
        const FIGURES: &str =
            "a_samples,b_samples,a_period,b_period,change,margin,significant,verdict";
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(self.keys.iter().map(|&key| name(key)).chain(FIGURES.split(',')))?;
        for row in &self.comparison.rows {
            let keys = self.keys.iter().map(|&key| Some(escape::csv(&row.text(key)?).into_owned()));
            let (samples, periods) =
                (row.weights.map(|it| it.samples), row.weights.map(|it| it.period));
            let change = (row.change(), row.margin().round(), row.is_significant());
            csv.serialize((
                Vec::from_iter(keys),
                samples,
                periods,
                change,
                row.significance().as_str(),
            ))?;
        }
        Ok(csv.flush()?)
    }
}
