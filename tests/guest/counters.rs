//! More events than counters.

use perf_irq_tests::{Interrupts, Result, Rows, Test, ensure, perf_irq};

use crate::machine::Guest;
use crate::measure::{INSTRUCTIONS, Report, Row, close, figure, noted, stat};
use crate::module::Lab;
use crate::raw;

/// The guest's PMU has these for any event, and one more for cycles.
const GENERAL_COUNTERS: usize = 6;

pub fn tests(guest: Guest) -> Vec<Test> {
    on![
        guest.arm64 => [
            nine_events_are_scaled_or_else_pinned,
            an_occupied_pmu_is_not_read_as_zero,
            a_group_too_large_is_refused_unless_it_is_weak,
            pinned_events_that_do_not_fit_are_not_counted,
        ],
        guest.arm64 => [a_group_that_needs_a_held_counter_falls_apart_or_says_so],
        guest.arm64 && guest.old => [
            many_rotated_events_are_all_corrected,
            pinning_leaves_room_for_other_tools,
        ],
        // It spins for two billion instructions, so one guest is enough.
        guest.arm64 && guest.old => [the_default_counters_raise_no_interrupts],
        true => [sixteen_events_count_at_once],
    ]
}

fn named(event: &str, count: usize, modifiers: &str) -> String {
    (0..count).map(|n| format!(" -e {event}/name=e{n}/{modifiers}")).collect()
}

fn nine_events_are_scaled_or_else_pinned() -> Result {
    const LENGTH: f64 = 20_003.0;
    let lab = Lab::load()?;
    let (action, bare) = (lab.add("pci0")?, lab.add("pci0 bare=1 work=20000")?);
    let options = format!("--hardirq=lab1{}", named("instructions", 9, "k"));
    let report = stat(&options, || action.fire(5000))?;
    let row = report.of("hardirq", &bare)?;
    let names: Vec<_> = (0..9).map(|n| format!("e{n}")).collect();
    let in_state = |state: &str| {
        names.iter().filter(|name| row["events"][name]["state"] == state).collect::<Vec<_>>()
    };

    let can_scale = raw::has_read_value_helper();
    ensure!(can_scale || !Guest::this().old, "6.1 has the helper, so the probe for it is wrong");
    if can_scale {
        ensure!(in_state("scaled").len() == 9);
        let mut worst = 0f64;
        for name in &names {
            close(name, row.per_call(name)?, LENGTH, 0.1)?;
            close(
                "coverage",
                row["events"][name]["coverage"].as_f64().unwrap_or(0.0),
                6.0 / 9.0,
                0.25,
            )?;
            worst = worst.max((row.per_call(name)? / LENGTH - 1.0).abs());
        }
        figure(format!("scaled, off by {:.2}% at most", worst * 100.0));
    } else {
        figure("pinned".into());
        ensure!(in_state("counted").len() == GENERAL_COUNTERS);
        ensure!(in_state("not-counted").len() == 9 - GENERAL_COUNTERS);
        ensure!(in_state("not-counted").iter().all(|name| row["events"][name]["value"].is_null()));
        for name in in_state("counted") {
            close(name, row.per_call(name)?, LENGTH, 0.01)?;
        }
    }
    let text = noted(perf_irq("stat").words(&options).around(|| action.fire(2000))?).ok()?;
    text.stderr_has(if can_scale { "scaled" } else { "<not counted>" }).map(drop)
}

fn an_occupied_pmu_is_not_read_as_zero() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000")?;
    let options =
        format!("--hardirq=lab0 -e {INSTRUCTIONS},cycles:k --metric half={INSTRUCTIONS}/2");
    stat(format!("--unbound -a{}", named("instructions", GENERAL_COUNTERS, "D")), || {
        let report = stat(&options, || action.fire(5000))?;
        let row = report.of("hardirq", &action)?;
        ensure!(row.calls()? == 5000);
        ensure!(row["events"][INSTRUCTIONS]["state"] == "not-counted");
        ensure!(row["events"][INSTRUCTIONS]["value"].is_null());
        ensure!(row["metrics"].get("half").is_some_and(|half| half.is_null()));
        // The cycle counter was left free, and the run is long enough for its event to get a turn.
        ensure!(row.per_call("cycles:k")? >= 1900.0);
        Ok(())
    })
    .map(drop)
}

fn pinning_leaves_room_for_other_tools() -> Result {
    for events in [GENERAL_COUNTERS - 2, GENERAL_COUNTERS] {
        stat(format!("--softirq=all{}", named("instructions", events, "k")), || {
            let other = stat(format!("--unbound -a{}", named("instructions", 3, "D")), || Ok(()))?;
            let counts = &other["total"]["events"];
            let is_counted = |event: &&str| counts[event]["state"] == "counted";
            ensure!(["e0", "e1", "e2"].iter().all(is_counted), "beside {events} events");
            Ok(())
        })?;
    }
    Ok(())
}

fn has_warning(report: &serde_json::Value, code: &str) -> bool {
    report["warning_details"].as_array().into_iter().flatten().any(|it| it["code"] == code)
}

/// A pinned counter stands in for the NMI watchdog's.
fn a_group_that_needs_a_held_counter_falls_apart_or_says_so() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000")?;
    let members = (0..GENERAL_COUNTERS).map(|n| format!("instructions/name=e{n}/"));
    let options = format!("--hardirq=lab0 -e {{{}}}:k", members.collect::<Vec<_>>().join(","));
    stat(format!("--unbound -a{}", named("instructions", 1, "D")), || {
        let weak = stat(format!("{options}W"), || action.fire(3000))?;
        ensure!(has_warning(&weak, "group_split"));
        close("e0", weak.of("hardirq", &action)?.per_call("e0")?, 2003.0, 0.1)?;
        let strong = stat(&options, || action.fire(100))?;
        ensure!(strong.of("hardirq", &action)?["events"]["e0"]["value"].is_null());
        ensure!(has_warning(&strong, "event_not_counted"));
        Ok(())
    })
    .map(drop)
}

fn many_rotated_events_are_all_corrected() -> Result {
    const EVENTS: usize = 30;
    let lab = Lab::load()?;
    let action = lab.add("pci0 work=2000")?;
    let options = format!("--hardirq=lab0{}", named("instructions", EVENTS, "k"));
    let report = stat(options, || action.fire(500))?;
    ensure!((0..EVENTS).all(|n| report["probe"]["events"][format!("e{n}")].as_u64() > Some(0)));
    ensure!(
        has_warning(&report, "counters_rotated") && !has_warning(&report, "probe_cost_unknown")
    );
    Ok(())
}

fn a_group_too_large_is_refused_unless_it_is_weak() -> Result {
    let members: Vec<_> = (0..9).map(|n| format!("instructions/name=e{n}/")).collect();
    let group = format!("{{{}}}", members.join(","));
    let refused = perf_irq("stat --unbound -e").arg(&group).arg("true").run()?;
    refused.exits(1)?.stderr_has("counters")?;

    let report = stat(format!("--unbound -a -e {group}:W"), keep_busy)?;
    for n in 0..9 {
        ensure!(report["rows"][0]["events"][format!("e{n}")]["state"] == "scaled");
        let count = report["rows"][0].count(&format!("e{n}"))?;
        close("a scaled count", count as f64, BUSY as f64, 0.15)?;
    }
    Ok(())
}

fn pinned_events_that_do_not_fit_are_not_counted() -> Result {
    let report = stat(format!("--unbound -a{}", named("instructions", 8, "D")), keep_busy)?;
    let count = |n| &report["rows"][0]["events"][format!("e{n}")];
    ensure!((0..GENERAL_COUNTERS).all(|n| count(n)["state"] == "counted"));
    ensure!((GENERAL_COUNTERS..8).all(|n| count(n)["value"].is_null()));
    Ok(())
}

fn the_default_counters_raise_no_interrupts() -> Result {
    // A 32-bit counter starts half full.
    const PAST_AN_OVERFLOW: u64 = (1 << 31) + BUSY;
    let before = Interrupts::read()?;
    let report = stat("", || {
        raw::spin(PAST_AN_OVERFLOW);
        Ok(())
    })?;
    for event in ["cycles", "instructions"] {
        ensure!(report["total"]["events"][event]["state"] == "counted");
    }
    ensure!(Interrupts::read()?.since(&before, "arm-pmu")? == 0);
    Ok(())
}

/// Long enough for the kernel to rotate nine events through the counters twice.
const BUSY: u64 = 100_000_000;

fn keep_busy() -> Result {
    raw::spin(BUSY);
    Ok(())
}

fn sixteen_events_count_at_once() -> Result {
    let lab = Lab::load()?;
    let action = lab.add("pci0 marks=2 tasklet=100")?;
    let events: String = (0..16).map(|n| format!(" -e irq_lab:lab_mark/name=e{n}/")).collect();
    let report = stat(events, || action.fire(20))?;
    let handler = report.of(if Guest::this().forced { "thread" } else { "hardirq" }, &action)?;
    for row in [handler, report.row("softirq", "TASKLET")?] {
        for n in 0..16 {
            ensure!(row.count(&format!("e{n}"))? == 40);
        }
    }
    Ok(())
}
