//! Samples fall into contexts in proportion to their known lengths.

use perf_irq_tests::{Result, Rows, Test, ensure, perf_irq};
use serde_json::Value;

use crate::machine::{Guest, on_cpu};
use crate::measure::{close, figure, noted};
use crate::module::{Action, Lab};

const CALLS: u64 = 100;
const SHORT: u64 = 200_000;
const PERIOD: u64 = 50_021;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.arm64 => [a_tasklet_and_a_thread_share_samples_by_length, a_group_leaves_out_what_ran_between_kept_samples],
        guest.arm64 && !guest.nmi => [handlers_alone_are_refused_without_an_nmi],
        guest.x86 && !guest.forced => [a_softirq_on_an_idle_cpu_is_in_the_profile],
        guest.nmi => [two_handlers_share_samples_by_length],
    ]
}

fn profile(contexts: &str, action: &Action) -> Result<Value> {
    profile_of("cycles", contexts, action)
}

fn profile_of(events: &str, contexts: &str, action: &Action) -> Result<Value> {
    let record = perf_irq(&format!("record -o /tmp/lab.data -e {events} -c {PERIOD} {contexts}"));
    noted(record.around(|| action.fire(CALLS))?).ok()?;
    noted(perf_irq("report -i /tmp/lab.data --format json").run()?).ok()?.json()
}

/// A context, its name, and the function that does its work.
type Place<'a> = [&'a str; 3];

fn samples(profile: &Value, [context, name, symbol]: Place) -> Result<f64> {
    let there =
        |row: &&Value| row["context"] == context && row["name"] == name && row["symbol"] == symbol;
    let rows = profile.rows()?.iter().filter(there);
    Ok(rows.map(|row| row.number(&["samples"])).sum::<Result<u64>>()? as f64)
}

/// `long` is five times the length of `short`. Each comes with the option that selects it.
fn check_shares(action: &Action, short: (&str, Place), long: (&str, Place)) -> Result {
    let both = profile(&format!("{} {}", short.0, long.0), action)?;
    let (few, many) = (samples(&both, short.1)?, samples(&both, long.1)?);
    figure(format!("{few} and {many} samples"));
    close("the ratio of samples", many / few, 5.0, 0.1)?;
    close("the shorter one's samples", few, (CALLS * SHORT / PERIOD) as f64, 0.1)?;

    for ((option, place), (_, other)) in [(short, long), (long, short)] {
        let alone = profile(option, action)?;
        ensure!(samples(&alone, place)? >= few * 0.8);
        ensure!(
            alone.rows()?.iter().all(|row| row["context"] == place[0] && row["name"] == place[1])
        );
        ensure!(alone.rows()?.iter().all(|row| row["symbol"] != other[2]));
        let in_module = |row: &Value| row["symbol"] == place[2] && row["dso"] == "[irq_lab]";
        ensure!(alone.rows()?.iter().any(in_module));
    }
    Ok(())
}

fn a_tasklet_and_a_thread_share_samples_by_length() -> Result {
    let lab = Lab::load()?;
    let action = lab.add(format!("pci0 threaded=1 tasklet={SHORT} thread={}", SHORT * 5))?;
    let tasklet = ("--softirq=TASKLET", ["softirq", "TASKLET", "lab_tasklet"]);
    check_shares(&action, tasklet, ("--irq-thread=lab0", ["thread", "lab0", "lab_thread"]))
}

fn a_group_leaves_out_what_ran_between_kept_samples() -> Result {
    let lab = Lab::load()?;
    let action = lab.add(format!("pci0 threaded=1 tasklet={SHORT} thread={}", SHORT * 5))?;
    let profile = profile_of("{cycles,instructions}:S", "--softirq=TASKLET", &action)?;
    let is_member =
        |row: &&Value| row["event"].as_str().is_some_and(|e| e.starts_with("instructions"));
    let periods = profile.rows()?.iter().filter(is_member).map(|row| row.number(&["period"]));
    let instructions = periods.sum::<Result<u64>>()? as f64;
    close("the tasklet's instructions", instructions, (CALLS * SHORT) as f64, 0.25)
}

fn two_handlers_share_samples_by_length() -> Result {
    let lab = Lab::load()?;
    let action = lab.add(format!("pci0 work={SHORT}"))?;
    lab.add(format!("pci0 bare=1 work={}", SHORT * 5))?;
    let short = ("--hardirq=lab0", ["hardirq", "lab0", "lab_handler"]);
    check_shares(&action, short, ("--hardirq=lab1", ["hardirq", "lab1", "lab_bare_handler"]))
}

fn a_softirq_on_an_idle_cpu_is_in_the_profile() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 tasklet=10000000")?;
    let record = perf_irq("record -o /tmp/idle.data -e cpu-clock -F 499 --softirq=TASKLET");
    noted(record.around(|| on_cpu(0, || action.fire(30)))?).ok()?;
    let report = perf_irq("report -i /tmp/idle.data --format json --sort context,tid,symbol");
    let profile = noted(report.run()?).ok()?.json()?;
    let on_idle = |row: &Value| row["tid"] == 0 && row["symbol"] == "lab_tasklet";
    ensure!(profile.rows()?.iter().any(|row| row["name"] == "TASKLET" && on_idle(row)));
    Ok(())
}

fn handlers_alone_are_refused_without_an_nmi() -> Result {
    let lab = Lab::load()?;
    lab.add("pci0")?;
    let run = noted(perf_irq("record -o /tmp/blind.data -e cycles --hardirq=lab0 true").run()?);
    ensure!(matches!(run.code, Some(1 | 2)));
    run.stderr_has("irqchip.gicv3_pseudo_nmi=1").map(drop)
}
