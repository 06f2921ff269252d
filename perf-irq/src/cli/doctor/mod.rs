//! `perf-irq doctor`.

mod finding;
mod hardware;
mod kernel;
mod rights;

use std::io::Write;
use std::process::ExitCode;

use serde::Serialize;

use crate::output::{Format, OutputArgs, Records, escape};
use finding::Status;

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
    #[command(flatten)]
    out: OutputArgs<Format>,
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
        ("clock", kernel::clock(&facts)),
        ("rights", rights::capabilities()),
        ("paranoid", rights::paranoid()),
        ("lockdown", rights::lockdown()),
        ("tracefs", rights::tracefs()),
        ("symbols", rights::symbols()),
        ("pmu", pmu),
        ("counters", counters),
        ("nmi-sampling", sampling),
        ("splits", kernel::splits(&facts)),
        ("functions", kernel::functions(&facts, can_measure)),
        ("native-abi", kernel::native_abi()),
        ("measuring", measuring),
    ];
    let checks = findings.each_ref().map(|(name, finding)| Check {
        name,
        status: finding.status.as_str(),
        finding: &finding.text,
        fix: finding.fix.as_deref(),
    });

    args.out.write(|out| match args.out.format {
        Format::Text => write_text(out, &checks),
        Format::Json => {
            let report = serde_json::json!({ "can_measure": can_measure, "checks": checks });
            escape::json_line(out, &report)
        }
        Format::Csv => Records::new(["name", "status", "finding", "fix"])
            .with(checks.iter().map(|it| (it.name, it.status, it.finding, it.fix)))
            .write_csv(out),
    })?;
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
