//! `perf-irq doctor`, and the native ABI's probe on a real kernel.

use perf_irq_tests::{Context, Result, Test, ensure, need, perf_irq, tests};
use serde_json::Value;

use crate::as_nobody;

pub fn tests() -> Vec<Test> {
    tests![
        root_can_measure_and_each_limit_has_a_fix,
        without_rights_it_fails_and_names_them,
        two_capabilities_are_enough,
        a_real_kernel_has_no_native_abi,
    ]
}

fn check<'a>(report: &'a Value, name: &str) -> Result<&'a Value> {
    let checks = report["checks"].as_array().context("checks")?;
    checks.iter().find(|check| check["name"] == name).with_context(|| format!("{name} in {report}"))
}

fn root_can_measure_and_each_limit_has_a_fix() -> Result {
    need::bpf()?;
    let report = perf_irq("doctor --format json").run()?.ok()?.json()?;
    for name in ["kernel", "btf", "rights", "paranoid", "lockdown", "measuring"] {
        ensure!(check(&report, name)?["status"] == "ok", "{name} in {report}");
    }
    for check in report["checks"].as_array().context("checks")? {
        ensure!(check["status"] != "limited" || check["fix"].is_string(), "{check}");
    }
    let functions = check(&report, "functions")?;
    let finding = functions["finding"].as_str().context("finding")?;
    ensure!(!functions.to_string().contains("sudo") && !finding.contains(';'), "{functions}");
    ensure!((check(&report, "pmu")?["status"] == "ok") == need::pmu().is_ok(), "{report}");
    Ok(())
}

fn without_rights_it_fails_and_names_them() -> Result {
    let (_dir, nobody) = as_nobody("")?;
    nobody.arg("doctor").run()?.exits(1)?.stdout_has("without CAP_BPF or")?.stdout_has("setcap")?;
    Ok(())
}

fn two_capabilities_are_enough() -> Result {
    need::bpf()?;
    let (_dir, nobody) = as_nobody("+bpf,+perfmon")?;
    let report = nobody.words("doctor --format json").run()?.json()?;
    ensure!(check(&report, "rights")?["finding"] == "CAP_BPF and CAP_PERFMON", "{report}");
    let forbidden = check(&report, "paranoid")?["status"] != "ok";
    ensure!(report["can_measure"] == true || forbidden, "{report}");
    Ok(())
}

fn a_real_kernel_has_no_native_abi() -> Result {
    need::root()?;
    perf_irq("doctor").run()?.stdout_has("absent, as on all mainline kernels")?;
    let run = perf_irq("stat --backend native --hardirq=all -e cycles -- echo ran").run()?;
    ensure!(run.exits(1)?.stderr_has("this kernel lacks it")?.stdout.is_empty());
    Ok(())
}
