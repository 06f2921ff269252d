//! The native back end against a kernel that has the ABI, and the eBPF one against both.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use libc::{EFAULT, EINVAL, ENOENT};
use perf_core::{Attr, OpenOptions};
use perf_irq_tests::{Cmd, Interrupts, Result, Rows, Test, binary, ensure, perf_irq};

use crate::machine::Variant;
use crate::measure::{INSTRUCTIONS, Report, Row, figure, noted, report, stat};
use crate::module::{Action, Lab};
use crate::probe_cost::{HANDLERS, Load};
use crate::raw;

/// Makes this program run a command that can't use BPF.
pub const WITHOUT_BPF: &str = "--without-bpf";
const CALLS: u64 = 500;

pub fn without_bpf(arguments: &[String]) -> ExitCode {
    let run = || Command::new(&arguments[0]).args(&arguments[1..]).exec();
    eprintln!("can't run without BPF: {}", raw::forbid_bpf().err().unwrap_or_else(run));
    ExitCode::from(125)
}

pub fn tests() -> Vec<Test> {
    on![Variant::Native => [
        the_abi_is_found_and_chosen,
        it_counts_with_bpf_switched_off,
        a_longer_handler_reads_exactly_that_much_longer_and_its_neighbours_add_nothing,
        groups_count_and_several_lines_share_an_event,
        the_kernel_gives_each_error,
        the_back_ends_differ_by_a_constant,
        both_back_ends_costs_are_known,
        events_close_and_the_module_unloads_under_load,
    ]]
}

/// The instructions of the selected handlers, over `CALLS` interrupts of `fired`.
fn count(backend: &str, selector: &str, fired: &Action) -> Result<u64> {
    let options = format!("--backend {backend} --hardirq={selector} -e {INSTRUCTIONS}");
    let report = stat(options, || fired.fire(CALLS))?;
    ensure!(report["backend"] == backend);
    report.sum(&format!("/events/{INSTRUCTIONS}/value"), |_| true)
}

fn the_abi_is_found_and_chosen() -> Result {
    let doctor = noted(perf_irq("doctor").run()?).ok()?;
    let about_it = |line: &&str| line.to_lowercase().contains("native");
    ensure!(doctor.stdout.lines().filter(about_it).any(|line| line.contains("present")));

    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000")?;
    let report = stat(format!("--hardirq={} -e {INSTRUCTIONS}", action.irq), || action.fire(10))?;
    let row = report.of("hardirq", &action)?;
    ensure!(report["backend"] == "native" && row["calls"].is_null() && row["time_ns"].is_null());
    ensure!(row.count(INSTRUCTIONS)? > 20_000);
    // Only eBPF gives a row for each handler.
    ensure!(stat(format!("--hardirq=all -e {INSTRUCTIONS}"), || Ok(()))?["backend"] == "ebpf");
    Ok(())
}

fn it_counts_with_bpf_switched_off() -> Result {
    let lab = Lab::load()?;
    let (action, _) = (lab.add("pci0 work=2000")?, lab.add("pci0 work=1000")?);
    let without_bpf = |options: &str| -> Result<Cmd> {
        let helper = Cmd::new(env::current_exe()?).arg(WITHOUT_BPF).arg(binary());
        Ok(helper.words(&format!("stat --format json -e {INSTRUCTIONS} {options}")))
    };
    noted(without_bpf("--backend ebpf --hardirq=lab0 true")?.run()?).exits(1)?;
    for selector in ["lab0", "lab*"] {
        let report = report(without_bpf(&format!("--hardirq={selector}"))?, || action.fire(CALLS))?;
        ensure!(report["backend"] == "native");
        ensure!(report.rows()?[0].count(INSTRUCTIONS)? == count("native", selector, &action)?);
    }
    Ok(())
}

fn a_longer_handler_reads_exactly_that_much_longer_and_its_neighbours_add_nothing() -> Result {
    let lab = Lab::load()?;
    let actions = [lab.add("pci0")?, lab.add("pci0 work=2000")?, lab.add("pci0")?];
    let (measured, idle) = (&actions[1], lab.add("pci1")?);
    let before = count("native", &measured.selector(), measured)?;
    measured.set("work=4000")?;
    let after = count("native", &measured.selector(), measured)?;
    ensure!(after == before + 2000 * CALLS, "{before} became {after}");
    actions[0].set("work=7000").and_then(|()| actions[2].set("work=9000"))?;
    ensure!(count("native", &measured.selector(), measured)? == after);
    ensure!(count("native", &idle.irq.to_string(), measured)? == 0);
    Ok(())
}

fn groups_count_and_several_lines_share_an_event() -> Result {
    let lab = Lab::load()?;
    let inner = lab.add("pci1 work=3000")?;
    let outer = lab.add(format!("pci0 work=1000 nest={}", inner.id))?;
    let [one, other, both] = ["lab0", "lab1", "lab0,lab1"].map(|it| count("native", it, &outer));
    let (sum, both) = (one? + other?, both?);
    // The kernel's search through the bound lines is a few instructions longer for the second.
    ensure!((sum..sum + 20 * CALLS).contains(&both), "{both} together, {sum} apart");

    let options = format!("--backend native --hardirq=lab0 -e {{{INSTRUCTIONS},cycles:k}}");
    let report = stat(options, || inner.fire(CALLS))?;
    for event in [INSTRUCTIONS, "cycles:k"] {
        let per_call = report.of("hardirq", &inner)?.count(event)? / CALLS;
        figure(format!("in a group, {event}: {per_call}"));
        ensure!((3000..3600).contains(&per_call));
    }
    Ok(())
}

fn the_kernel_gives_each_error() -> Result {
    let lab = Lab::load()?;
    let (action, gone) = (lab.add("pci0")?, lab.add("soft0")?);
    gone.remove()?;
    let (line, empty) = (action.irq as i64, gone.irq as i64);
    let open = |kind, config, on: OpenOptions| {
        let mut attr = Attr::new(kind, config);
        attr.disabled = true;
        on.open_attr(&attr)
    };
    let counter = open(Attr::TYPE_HARDWARE, 1, OpenOptions::cpu(0))?;
    for (words, errno) in [
        (&[][..], EFAULT),
        (&[-1], EINVAL),
        (&[1, i32::MAX.into(), -1], ENOENT),
        (&[1, empty, 1], ENOENT),
        (&[1, line, 0], EINVAL),
        (&[1, line, 2], EINVAL),
        (&[2, line, 1, line, 1], EINVAL),
        (&[1, empty, -1], 0),
        (&[1, line, 1], 0),
    ] {
        let answer = raw::set_hardirq(&counter, words);
        ensure!(answer == errno, "{words:?} gave {answer}, not {errno}");
    }
    counter.enable()?;
    let software = open(Attr::TYPE_SOFTWARE, 0, OpenOptions::cpu(0))?;
    let of_a_task = open(Attr::TYPE_HARDWARE, 1, OpenOptions::this_thread())?;
    for wrong in [counter, software, of_a_task] {
        ensure!(raw::set_hardirq(&wrong, &[1, line, 1]) == EINVAL);
    }
    Ok(())
}

fn the_back_ends_differ_by_a_constant() -> Result {
    let lab = Lab::load()?;
    let (fired, bare) = (lab.add("pci0")?, lab.add("pci0 bare=1")?);
    let mut differences = Vec::new();
    for length in [200, 2000, 20_000] {
        bare.set(format!("work={length}"))?;
        let [native, ebpf] = ["native", "ebpf"].map(|it| count(it, "lab1", &fired));
        let (native, ebpf) = (native? as f64 / CALLS as f64, ebpf? as f64 / CALLS as f64);
        figure(format!("{} reads {native} and {ebpf}", length + 3));
        differences.push(native - ebpf);
    }
    ensure!(differences.iter().all(|it| *it == differences[0]), "{differences:?}");
    Ok(())
}

fn both_back_ends_costs_are_known() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0")?;
    (1..HANDLERS).try_for_each(|_| lab.add("pci0").map(drop))?;
    let fire = |count| action.fire(count);
    let (load, mut costs) = (Load::new(&fire, HANDLERS)?, Vec::new());
    for backend in ["native", "ebpf"] {
        let options = format!("--backend {backend} --hardirq=lab* -e {INSTRUCTIONS}");
        stat(options, || load.added_per_call().map(|cost| costs.push(cost)))?;
    }
    figure(format!("native, eBPF: {costs:?}"));
    ensure!(0 < costs[0] && costs[0] < costs[1]);
    Ok(())
}

/// The check is the one on the kernel's log, which follows every test.
fn events_close_and_the_module_unloads_under_load() -> Result {
    let command =
        format!("stat --format json --backend native --hardirq=lab*,arch_timer -e {INSTRUCTIONS}");
    for _ in 0..5 {
        let lab = Lab::load()?;
        let action = lab.add("pci0 work=2000")?;
        action.every(Duration::from_micros(100))?;
        let before = Interrupts::read()?;
        (0..3).try_for_each(|_| report(perf_irq(&command), || Ok(())).map(drop))?;
        ensure!(Interrupts::read()?.since(&before, "lab0")? > 100);
        let report = report(perf_irq(&command), || {
            drop(lab);
            Ok(())
        })?;
        ensure!(!std::fs::exists("/proc/irq_lab")?, "the module is still there");
        ensure!(report["warnings"].to_string().contains("have changed"));
    }
    Ok(())
}
