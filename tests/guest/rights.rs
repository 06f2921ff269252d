//! What users other than root can do, and what these kernels say they offer.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use perf_irq_tests::{Cmd, Result, Test, binary, ensure, perf_irq};
use rustix::process::Uid;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::machine::{Guest, Setting};
use crate::measure::{Report, Row, noted, report, stat};
use crate::module::{Lab, run};

/// Makes this program run a command as nobody, with the capability bits that come first.
pub const AS_USER: &str = "--as-user";

const TRACING: CapabilitySet = CapabilitySet::BPF.union(CapabilitySet::PERFMON);
const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

pub fn as_user(arguments: &[String]) -> ExitCode {
    let become_nobody = || -> Result {
        let kept = CapabilitySet::from_bits_retain(arguments[0].parse()?);
        if Guest::this().oldest {
            // As docs/requirements.md asks for on this kernel alone.
            let unlimited = rustix::process::Rlimit { current: None, maximum: None };
            rustix::process::setrlimit(rustix::process::Resource::Memlock, unlimited)?;
        }
        thread::set_keep_capabilities(true)?;
        thread::set_thread_uid(Uid::from_raw(65534))?;
        let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: kept };
        thread::set_capabilities(None, sets)?;
        kept.iter().try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))?;
        Err(Command::new(&arguments[1]).args(&arguments[2..]).exec().into())
    };
    eprintln!("can't run as nobody: {:?}", become_nobody());
    ExitCode::from(125)
}

fn perf_irq_with(capabilities: CapabilitySet, words: &str) -> Result<Cmd> {
    let helper = Cmd::new(env::current_exe()?).arg(AS_USER).arg(capabilities.bits().to_string());
    Ok(helper.arg(binary()).words(words))
}

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        true => [
            cap_bpf_and_cap_perfmon_are_enough,
            hidden_addresses_come_with_a_warning,
            no_rights_is_an_error_that_names_the_fix,
            the_native_abi_is_found_absent,
            an_unsupported_event_comes_with_its_reason,
        ],
        guest.debian => [debians_paranoid_level_still_allows_calls_and_time],
    ]
}

fn cap_bpf_and_cap_perfmon_are_enough() -> Result {
    let _upstream_default = Setting::new(PARANOID, 2)?;
    let lab = Lab::load()?;
    let action = lab.add("pci0 no_thread=1 threaded=1 tasklet=100")?;
    let stat = perf_irq_with(TRACING, "stat --format json --irq=lab0 --softirq=TASKLET -e cs")?;
    let report = report(stat, || action.fire(30))?;
    for context in ["hardirq", "thread"] {
        let row = report.of(context, &action)?;
        ensure!(row.calls()? == 30);
        ensure!(row["events"]["cs"]["state"] == "counted");
    }
    Ok(())
}

fn hidden_addresses_come_with_a_warning() -> Result {
    let _upstream_default = Setting::new(PARANOID, 2)?;
    let _lab = Lab::load()?;
    for (capabilities, function) in
        [(TRACING, "[unknown]"), (TRACING | CapabilitySet::SYSLOG, "lab_wheel_timer")]
    {
        let words = "stat --format json --softirq=TIMER -n --by callback";
        let report = report(perf_irq_with(capabilities, words)?, || run("lab_wheel_timer", 5))?;
        ensure!(report.sum("/calls", |row| row["function"] == function)? >= 5, "{report}");
        let is_warned = report["warning_details"].to_string().contains("no_symbols");
        ensure!(is_warned == (function == "[unknown]"), "{report}");
    }
    Ok(())
}

/// At 3, Debian's kernels keep perf events for CAP_SYS_ADMIN.
fn debians_paranoid_level_still_allows_calls_and_time() -> Result {
    const ENOUGH: &str = "sysctl kernel.perf_event_paranoid=2";
    let _debian_default = Setting::new(PARANOID, 3)?;
    let lab = Lab::load()?;
    let action = lab.add("pci0")?;
    let stat = perf_irq_with(TRACING, "stat --format json --hardirq=lab0 -n")?;
    ensure!(report(stat, || action.fire(30))?.of("hardirq", &action)?.calls()? == 30);
    let refused = noted(perf_irq_with(TRACING, "stat --hardirq=lab0 -e cs true")?.run()?);
    refused.exits(1)?.stderr_has(ENOUGH)?;

    let plain = report(perf_irq_with(TRACING, "stat --format json")?, || action.fire(30))?;
    ensure!(plain.of("hardirq", &action)?.calls()? == 30);
    // Without a PMU there are no default events to miss.
    ensure!(plain["warnings"].to_string().contains(ENOUGH) == Guest::this().arm64);
    Ok(())
}

fn an_unsupported_event_comes_with_its_reason() -> Result {
    // The emulated PMU counts no branches.
    let reason = if Guest::this().arm64 { "no such event" } else { "no PMU" };
    for scope in ["--softirq=TIMER", "--unbound"] {
        let stat = |format| perf_irq("stat -e branch-misses").args([scope, format, "true"]).run();
        let table = noted(stat("--format=text")?).ok()?.stderr_has("<not supported>")?;
        table.stderr_has("cannot count branch-misses")?.stderr_has(reason)?;
        let fields = noted(stat("-x,")?).ok()?;
        ensure!(!fields.stderr.contains(reason), "scripts read these lines");
    }
    Ok(())
}

fn no_rights_is_an_error_that_names_the_fix() -> Result {
    let run = perf_irq_with(CapabilitySet::empty(), "stat -n -- echo started")?.run()?;
    let run = noted(run).exits(1)?.stderr_has("CAP_BPF")?;
    ensure!(run.stdout.is_empty(), "the workload ran");
    Ok(())
}

/// On these kernels the ABI's attribute bit means something else, and opening with it succeeds.
fn the_native_abi_is_found_absent() -> Result {
    let doctor = noted(perf_irq("doctor").run()?).ok()?;
    let about_it = |line: &&str| line.to_lowercase().contains("native");
    ensure!(doctor.stdout.lines().filter(about_it).any(|line| line.contains("absent")));

    let lab = Lab::load()?;
    lab.add("pci0")?;
    noted(perf_irq("stat --backend native --hardirq=lab0 -e cycles true").run()?).exits(1)?;
    ensure!(stat("--backend auto --hardirq=lab0 -e cycles", || Ok(()))?["backend"] == "ebpf");
    Ok(())
}
