//! `perf-irq list`.

mod events;
mod functions;
mod irqs;
mod metrics;
mod napi;
mod pattern;
mod section;

use std::io::Write;
use std::process::ExitCode;

use clap::ValueEnum;

use crate::exit;
use crate::options::{ListingArgs, VendorArgs};
use crate::output::Format;
use pattern::Pattern;

/// Show what can be selected or counted here
///
/// Examples:
///   perf-irq list irqs 'nvme*'
///   perf-irq list events cache
///   perf-irq list functions '[e1000e]'
///   perf-irq list irqs --root sosreport-db1/ --format json
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// irqs, napi, functions, events or metrics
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
    Napi,
    Functions,
    #[value(alias = "event")]
    Events,
    #[value(alias = "metric", alias = "metricgroups", alias = "formulas")]
    Metrics,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let kind = args.kind.as_deref().and_then(|word| Kind::from_str(word, true).ok());
    let pattern = match (kind, &args.kind, &args.pattern) {
        (None, Some(word), Some(_)) => {
            return Err(exit::usage(format_args!(
                "{word:?} is none of irqs, napi, functions, events and metrics"
            )));
        }
        (None, pattern, _) | (Some(_), _, pattern) => pattern.as_deref().unwrap_or_default(),
    };
    let pattern = Pattern::new(pattern)?;
    // The list is made first, so that bad input leaves the output file as it was.
    let mut list = Vec::new();
    let root = args.listing.machine()?;
    // One JSON object or CSV table can hold only one kind.
    let kinds = match kind {
        None if args.listing.out.format == Format::Text && root.is_host() => {
            // There are too many functions to list unasked.
            vec![Kind::Irqs, Kind::Napi, Kind::Events, Kind::Metrics]
        }
        kind => vec![kind.unwrap_or(Kind::Irqs)],
    };
    let parser = args.vendor.parser(root);
    if kinds.iter().any(|kind| matches!(kind, Kind::Events | Kind::Metrics)) {
        parser.table_warnings().iter().for_each(exit::warn);
    }
    for kind in kinds {
        match kind {
            Kind::Irqs => irqs::write(&mut list, &args.listing, &pattern)?,
            Kind::Napi => napi::write(&mut list, &args.listing, &pattern)?,
            Kind::Functions => functions::write(&mut list, &args.listing, &pattern)?,
            Kind::Events => events::write(&mut list, args.listing.out.format, &parser, &pattern)?,
            Kind::Metrics => metrics::write(&mut list, args.listing.out.format, &parser, &pattern)?,
        }
    }
    if list.is_empty() {
        exit::say("note", "nothing matches");
    }
    args.listing.out.write(|out| out.write_all(list.strip_prefix(b"\n").unwrap_or(&list)))?;
    Ok(ExitCode::SUCCESS)
}
