//! Spellings of the newest perf, and folders and captures that can be read only in part.

use perf_irq_tests::{Cmd, Result, Rows, Test, checkout, need, perf_irq, tests};

pub fn tests() -> Vec<Test> {
    tests![
        the_newest_perfs_spellings_count,
        an_event_can_be_kept_to_one_kind_of_core,
        two_definitions_are_never_guessed_between,
        a_processors_folder_finds_its_architectures_events,
        intels_own_metrics_are_said_to_be_unread,
        xenomais_columns_are_no_names,
    ]
}

fn in_case(case: &str, words: &str) -> Cmd {
    perf_irq(words).dir(checkout().join("tests/events/fixtures/cases").join(case))
}

fn the_newest_perfs_spellings_count() -> Result {
    const EVENTS: &str = "software/cpu-clock/,tool/duration_time/,cpu-clock/cpu=0/,cs:X,num_cpus_online,CS,Task-Clock";
    need::root()?;
    let stat = perf_irq("stat --unbound --format json -e").arg(EVENTS).words("taskset -c 0 true");
    let report = stat.run()?.ok()?.json()?;
    let value = |event| report.rows()?[0].number(&["events", event, "value"]);
    EVENTS.split(',').try_for_each(|event| value(event).map(drop))?;
    assert_eq!(
        value("num_cpus_online")?,
        perf_irq_tests::Interrupts::read()?.lines[0].counts.len() as u64
    );

    need::cpus(2)?;
    let per_cpu = perf_irq("stat --unbound -a -A -x, -e cpu-clock/cpu=1/ true").run()?.ok()?.stderr;
    assert!(per_cpu.starts_with("CPU1,") && per_cpu.lines().count() == 1, "{per_cpu}");
    Ok(())
}

fn an_event_can_be_kept_to_one_kind_of_core() -> Result {
    let explain =
        |event| in_case("hybrid-folder", "explain --format json --root root -e").arg(event).run();
    let cpus = |event| Ok::<_, anyhow::Error>(explain(event)?.ok()?.json()?[0]["cpus"].clone());
    assert_eq!(cpus("cs/cpu=cpu_atom/")?, cpus("cpu_atom/event=1/")?);
    explain("cs/cpu=cpu_tiny/")?.exits(2)?.stderr_has("cpu= takes").map(drop)
}

fn two_definitions_are_never_guessed_between() -> Result {
    let run = |words| in_case("hybrid-folder", words).words("--root root --event-dir events").run();
    let both = "demo_big_core.json and demo_small_core.json";
    run("explain -e DEMO.RESTEER")?.exits(2)?.stderr_has(both)?;
    run("list events")?.ok()?.stderr_has(both).map(drop)
}

fn a_processors_folder_finds_its_architectures_events() -> Result {
    let explain = "explain --format json --root root --event-dir arm64/vendor/core -e DEMO_REFILL";
    assert_eq!(in_case("arm-folder", explain).run()?.ok()?.json()?[0]["config"], 0x17);

    let alone = tempfile::tempdir()?;
    std::fs::write(alone.path().join("cache.json"), r#"[{"ArchStdEvent": "DEMO_REFILL"}]"#)?;
    let explain =
        in_case("arm-folder", "explain --root root -e DEMO_REFILL --event-dir").arg(alone.path());
    explain.run()?.exits(2)?.stderr_has("the architecture's standard events").map(drop)
}

fn intels_own_metrics_are_said_to_be_unread() -> Result {
    let stat =
        in_case("intel-metrics", "stat --unbound --event-dir metrics -M Faults_Per_Switch true");
    stat.run()?.exits(2)?.stderr_has("dialect of metrics is not read").map(drop)
}

fn xenomais_columns_are_no_names() -> Result {
    let list = in_case("xenomai", "list irqs --format json --root .").run()?.ok()?.json()?;
    assert_eq!(
        [0, 1].map(|row| list["irqs"][row]["actions"].to_string()),
        [r#"["lan0"]"#, r#"["demo wakeup"]"#]
    );
    Ok(())
}
