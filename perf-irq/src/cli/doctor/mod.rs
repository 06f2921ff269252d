//! `perf-irq doctor`.

mod hardware;
mod kernel;
mod rights;

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;

use crate::output::{Format, Output, escape};

/// Check what this kernel, CPU and user allow, and say how to fix what they don't
///
/// Examples:
///   perf-irq doctor
///   sudo perf-irq doctor --format json
///
/// The exit status is 1 if interrupts can't be measured.
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Args {
    /// How to print the findings
    #[arg(long, default_value = "text")]
    format: Format,

    /// Write to this file and not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Ok,
    /// Interrupts can be measured, but some events or commands won't work.
    Limited,
    Failed,
    /// Another failure kept this from being checked.
    Unknown,
}

impl Status {
    fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Limited => "limited",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }
}

struct Finding {
    status: Status,
    text: String,
    fix: Option<String>,
}

impl Finding {
    fn new(status: Status, text: impl Display) -> Self {
        Self { status, text: text.to_string(), fix: None }
    }

    fn ok(text: impl Display) -> Self {
        Self::new(Status::Ok, text)
    }

    fn limited(text: impl Display, fix: impl Display) -> Self {
        Self { fix: Some(fix.to_string()), ..Self::new(Status::Limited, text) }
    }

    fn failed(text: impl Display, fix: impl Display) -> Self {
        Self { status: Status::Failed, ..Self::limited(text, fix) }
    }

    /// The library's messages end in their fix.
    fn from_error(status: Status, error: impl Display) -> Self {
        let message = crate::flags::in_message(error);
        match message.rsplit_once("; ").or_else(|| message.rsplit_once(": ")) {
            Some((text, fix)) => Self { status, ..Self::limited(text, fix) },
            None => Self::new(status, message),
        }
    }
}

#[derive(Serialize)]
struct Check<'a> {
    name: &'a str,
    status: &'a str,
    finding: &'a str,
    fix: Option<&'a str>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let facts = perf_irq::internal::KernelFacts::gather();
    let (pmu, counters) = hardware::pmu_and_counters();
    let sampling = hardware::nmi_sampling(&pmu);
    let measuring = kernel::measuring();
    let can_measure = measuring.status == Status::Ok;
    let findings = [
        ("kernel", kernel::version(&facts)),
        ("btf", kernel::btf(&facts)),
        ("helpers", kernel::helpers(&facts)),
        ("rights", rights::capabilities()),
        ("paranoid", rights::paranoid()),
        ("lockdown", rights::lockdown()),
        ("tracefs", rights::tracefs()),
        ("symbols", rights::symbols()),
        ("pmu", pmu),
        ("counters", counters),
        ("nmi-sampling", sampling),
        ("native-abi", kernel::native_abi()),
        ("measuring", measuring),
    ];
    let checks = findings.each_ref().map(|(name, finding)| Check {
        name,
        status: finding.status.as_str(),
        finding: &finding.text,
        fix: finding.fix.as_deref(),
    });

    let mut out = Output::create(args.output.as_deref())?;
    match args.format {
        Format::Text => write_text(&mut out, &checks)?,
        Format::Json => {
            let report = serde_json::json!({ "can_measure": can_measure, "checks": checks });
            escape::json_line(&mut out, &report)?;
        }
        Format::Csv => {
            let mut csv = csv::Writer::from_writer(&mut out);
            checks.iter().try_for_each(|check| csv.serialize(check))?;
            csv.flush()?;
        }
    }
    out.flush()?;
    Ok(if can_measure { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn write_text(out: &mut impl Write, checks: &[Check<'_>]) -> std::io::Result<()> {
    for Check { name, status, finding, fix } in checks {
        writeln!(out, "{name:13} {status:8} {}", escape::terminal(finding))?;
        if let Some(fix) = fix {
            writeln!(out, "{:13} {:8} {}", "", "fix:", escape::terminal(fix))?;
        }
    }
    Ok(())
}

/// A small file of this machine's, if it can be read.
fn read(path: &str) -> Option<String> {
    perf_core::Root::host().read(path).ok()
}

fn booted_with(is_wanted: impl Fn(&str) -> bool) -> bool {
    read("/proc/cmdline").is_some_and(|line| line.split_whitespace().any(is_wanted))
}
