//! `perf-irq doctor`.

mod config;
mod finding;
mod hardware;
mod kernel;
mod rights;

use std::io::Write;
use std::process::ExitCode;

use serde_json::json;

use crate::output::{Format, OutputArgs, Records, escape};
use finding::{Finding, Status};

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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let facts = perf_irq::internal::KernelFacts::gather();
    let (pmu, counters) = hardware::pmu_and_counters();
    let sampling = hardware::nmi_sampling(&pmu);
    let measuring = kernel::measuring();
    let can_measure = measuring.status == Status::Ok;
    let findings = [
        ("kernel", kernel::version(&facts)),
        ("config", config::check(can_measure)),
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
    let checks = findings.iter().map(|(name, it)| (name, it.status.as_str(), &it.text, &it.fix));
    args.out.write(|out| match args.out.format {
        Format::Text => write_text(out, &findings),
Format::Json => {
let object = |(name, status, finding, fix)| json!({"name": name, "status": status, "finding": finding, "fix": fix});
let checks: Vec<_> = checks.map(object).collect();
escape::json_line(out, &json!({ "can_measure": can_measure, "checks": checks }))
}
Format::Csv => Records::new(["name", "status", "finding", "fix"]).with(checks).write_csv(out),
})?;
    Ok(if can_measure { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn write_text(out: &mut impl Write, findings: &[(&str, Finding)]) -> std::io::Result<()> {
    for (name, Finding { status, text, fix }) in findings {
        writeln!(out, "{name:13} {:8} {}", status.as_str(), escape::terminal(text))?;
        if let Some(fix) = fix {
            writeln!(out, "{:13} {:8} {}", "", "fix:", escape::terminal(fix))?;
        }
    }
    Ok(())
}
