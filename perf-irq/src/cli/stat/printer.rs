//! Sends each report to the renderer and the stream that the options ask for.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use perf_core::formula::Plan;
use perf_irq::internal::Figure;
use perf_irq::runs::{Measurement, Report, Setup};
use perf_irq::{Warning, WarningKind};

use super::args::ViewArgs;
use super::render;
use crate::exit;
use crate::output::{Output, PageFormat as Format, Style, escape};

pub struct Printer<'a> {
    view: &'a ViewArgs,
    out: Output,
    is_stderr: bool,
    is_first: bool,
    /// The last columns of CSV.
    trailing: Vec<Figure>,
    /// A warning is not repeated for every interval.
    warned: HashSet<(WarningKind, Option<String>)>,
    /// A page is written at the end, from all of the results.
    page: render::html::Results,
}

impl<'a> Printer<'a> {
    /// Empties the file at `path`, so the usage must be known to be good.
    pub fn open(view: &'a ViewArgs, path: Option<&Path>) -> anyhow::Result<Self> {
        if view.append && view.format == Format::Html {
            return Err(exit::usage("a page needs a file of its own; drop --append"));
        }
        let is_stderr = path.is_none() && view.format == Format::Text;
        let out = match (is_stderr, view.append) {
            (true, _) => Output::stderr(),
            (_, true) => Output::append(path)?,
            _ => Output::create(path)?,
        };
        // A CSV file that is added to has its header already.
        let header =
            path.filter(|_| view.format == Format::Csv && view.append).and_then(first_line);
        let (is_first, trailing) = (header.is_none(), render::csv::trailing(header.as_deref()));
        Ok(Self {
            view,
            out,
            is_stderr,
            is_first,
            trailing,
            warned: HashSet::new(),
            page: <_>::default(),
        })
    }

    /// `damage` is that of the file that the results were read from.
    pub fn finish(
        mut self,
        setup: &Setup,
        plans: &[Plan],
        damage: &[Warning],
    ) -> anyhow::Result<()> {
        if self.view.format == Format::Html {
            self.page.page(setup, plans, damage)?.write(&mut self.out)?;
        }
        Ok(self.out.flush()?)
    }

    /// `runs` are what the report was made from.
    pub fn print(&mut self, report: &Report, runs: &[Measurement]) -> anyhow::Result<()> {
        let (view, is_first) = (self.view, std::mem::take(&mut self.is_first));
        let out = &mut self.out;
        let is_table =
            view.format == Format::Text && view.field_separator.is_none() && !view.json_output;
        // The table and the JSON have the losses in them.
        let shows_losses = is_table || view.format == Format::Json;
        let mut warnings = report.snapshot().caveats();
        if view.field_separator.is_some() || view.json_output {
            // Scripts that read perf's lines expect nothing else for such an event.
            warnings.retain(|warning| warning.kind != WarningKind::EventNotSupported);
        }
        warnings.retain(|warning| {
            if warning.kind.is_loss() { !shows_losses } else { self.warned.insert(warning.key()) }
        });
        match (view.format, &view.field_separator) {
            (Format::Html, _) => self.page.add(runs),
            (Format::Json, _) => escape::json_line(out, report)?,
            (Format::Csv, _) => render::csv::write(out, report, &self.trailing, is_first)?,
            (_, Some(separator)) => render::fields::write_separated(out, report, separator)?,
            _ if view.json_output => render::fields::write_json(out, report)?,
            _ => {
                let style = Style {
                    is_first,
                    fold: !view.no_fold,
                    big_numbers: !view.no_big_num,
                    wall_clock: view.wall_clock,
                    ..out.style()
                };
                render::text::write(out, report, &style)?;
                if !self.is_stderr {
                    render::text::write_warnings(out, &warnings)?;
                }
            }
        }
        out.flush()?;
        warnings.iter().for_each(exit::caveat);
        Ok(())
    }
}

/// `None` for an empty file, and for a pipe or device, which has no length and is not read.
fn first_line(path: &Path) -> Option<String> {
    const LONGEST: u64 = 1 << 20;
    path.metadata().ok().filter(|file| file.len() > 0)?;
    let line = File::open(path).ok().and_then(|it| BufReader::new(it.take(LONGEST)).lines().next());
    Some(line.and_then(Result::ok).unwrap_or_default())
}
