//! `perf-irq list`.

mod events;
mod irqs;
mod metrics;

use std::io::Write;
use std::process::ExitCode;

use clap::ValueEnum;
use globset::{GlobBuilder, GlobMatcher};

use crate::exit;
use crate::options::{ListingArgs, VendorArgs};
use crate::output::{Format, Output, escape};

/// Show what can be selected or counted here
///
/// Examples:
///   perf-irq list irqs 'nvme*'
///   perf-irq list events cache
///   perf-irq list irqs --root sosreport-db1/ --format json
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// irqs, events or metrics
    kind: Option<String>,

    /// Only what contains this text or matches this glob, in either case
    pattern: Option<String>,

    #[command(flatten)]
    listing: ListingArgs,

    #[command(flatten)]
    vendor: VendorArgs,
}

#[derive(ValueEnum, Clone, Copy)]
enum Kind {
    #[value(alias = "irq", alias = "interrupts")]
    Irqs,
    #[value(alias = "event")]
    Events,
    #[value(alias = "metric", alias = "metricgroups", alias = "formulas")]
    Metrics,
}

/// What the user is looking for.
struct Pattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    fn new(text: &str) -> anyhow::Result<Self> {
        const MAX_BYTES: usize = 1024;
        if text.len() > MAX_BYTES {
            return Err(exit::usage(format_args!("the pattern is longer than {MAX_BYTES} bytes")));
        }
        let glob = GlobBuilder::new(text).case_insensitive(true).build().ok();
        Ok(Self { text: text.to_lowercase(), glob: glob.map(|glob| glob.compile_matcher()) })
    }

    /// Whether it names a kind of entry, as in `perf list hw`.
    fn is(&self, kind: &str) -> bool {
        [(kind, kind), ("hw", "hardware"), ("sw", "software"), ("hwcache", "cache")]
            .contains(&(self.text.as_str(), kind))
    }

    fn matches(&self, name: &str) -> bool {
        name.to_lowercase().contains(&self.text)
            || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let kind = args.kind.as_deref().and_then(|word| Kind::from_str(word, true).ok());
    let pattern = match (kind, &args.kind, &args.pattern) {
        (None, Some(word), Some(_)) => {
            return Err(exit::usage(format_args!("{word:?} is none of irqs, events and metrics")));
        }
        (None, pattern, _) | (Some(_), _, pattern) => pattern.as_deref().unwrap_or_default(),
    };
    let pattern = Pattern::new(pattern)?;
    // The list is made first, so that bad input leaves the output file as it was.
    let mut list = Vec::new();
    let root = args.listing.machine()?;
    // One JSON object or CSV table can hold only one kind.
    let kinds = match kind {
        None if args.listing.format == Format::Text && root.is_host() => {
            Kind::value_variants().to_vec()
        }
        kind => vec![kind.unwrap_or(Kind::Irqs)],
    };
    let parser = args.vendor.parser_at(root);
    for kind in kinds {
        match kind {
            Kind::Irqs => irqs::write(&mut list, &args, &pattern)?,
            Kind::Events => events::write(&mut list, args.listing.format, &parser, &pattern)?,
            Kind::Metrics => metrics::write(&mut list, args.listing.format, &parser, &pattern)?,
        }
    }
    if list.is_empty() {
        exit::say("note", "nothing matches");
    }
    let mut out = Output::create(args.listing.output.as_deref())?;
    out.write_all(list.strip_prefix(b"\n").unwrap_or(&list))?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Names with a remark beside each. One long name does not push all the remarks out.
fn write_section(
    out: &mut impl Write,
    heading: &str,
    rows: Vec<(String, String)>,
) -> std::io::Result<()> {
    const WIDEST: usize = 44;
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0).min(WIDEST);
    writeln!(out, "\n{heading}")?;
    for (name, remark) in &rows {
        let line = format!("  {:width$}  {}", escape::terminal(name), escape::terminal(remark));
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
