//! `perf-irq list`.

mod irqs;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;
use globset::{GlobBuilder, GlobMatcher};

use crate::exit;
use crate::output::{Format, Output};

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

    /// How to print the list
    #[arg(long, default_value = "text")]
    format: Format,

    /// Write to this file and not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Read DIR/proc and DIR/sys, such as an unpacked sosreport
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy)]
enum Kind {
    #[value(alias = "irq", alias = "interrupts")]
    Irqs,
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
    match kind.unwrap_or(Kind::Irqs) {
        Kind::Irqs => irqs::write(&mut list, &args, &pattern)?,
    }
    let mut out = Output::create(args.output.as_deref())?;
    out.write_all(&list)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
