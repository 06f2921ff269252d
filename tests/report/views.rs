//! Call trees, ranges of time, fields, origins, and stack-folding tools.

use inferno::collapse::Collapse;
use perf_irq_tests::{Context, Result, Rows, Test, load, need, perf_irq, tests};
use serde_json::Value;

use crate::fixture;
use crate::program::Program;

pub fn tests() -> Vec<Test> {
    tests![
        callers_and_callees_are_the_programs,
        a_range_of_time_has_what_script_prints_in_it,
        a_field_that_points_to_a_function_is_named,
        each_export_says_where_it_was_measured,
        script_goes_whole_through_a_stack_folder,
        a_function_table_is_read_by_its_heading,
    ]
}

fn callers_and_callees_are_the_programs() -> Result {
    let program = Program::build()?;
    program.record("-g ./work 100 0 1000")?;
    let tree = |direction: &str, function: &str| -> Result<Vec<(u64, Value)>> {
        let report = program.report(&format!("-g {direction}"))?;
        let row = report.rows()?.iter().find(|row| row["symbol"] == function).context("no row")?;
        let calls = row[direction].as_array().context("no tree")?.iter();
        calls.map(|call| Ok((call.number(&["depth"])?, call["symbol"].clone()))).collect()
    };
    assert_eq!(tree("callers", "first")?[0], (0, "main".into()));
    let callees = tree("callees", "main")?;
    for call in [(0, "first".into()), (0, "middle".into()), (1, "leaf".into())] {
        assert!(callees.contains(&call), "{callees:?}");
    }
    // Without --children, the rows are those of a flat report.
    let shares = |options| {
        Ok::<_, anyhow::Error>(Vec::from_iter(
            program.report(options)?.rows()?.iter().map(|it| it["share"].clone()),
        ))
    };
    assert_eq!(shares("-g")?, shares("")?);
    program.run("$0 report -g")?.stdout_has("<- main")?;
    program.run("$0 report -g graph,0.5,caller")?.stdout_has("-> leaf").map(drop)
}

fn a_range_of_time_has_what_script_prints_in_it() -> Result {
    let program = Program::build()?;
    program.record("./work 50 50 0")?;
    let times = |options: &str| -> Result<Vec<String>> {
        let text = program.run(&format!("$0 script --ns -F time {options}"))?.stdout;
        Ok(text.lines().map(|line| line.trim_matches([' ', ':']).into()).collect())
    };
    let (all, since_first) = (times("")?, times("--reltime")?);
    for range in
        [format!("{},{}", all[10], all[29]), format!("+{},+{}", since_first[10], since_first[29])]
    {
        assert_eq!(times(&format!("--time {range}"))?, all[10..30]);
        let report = program.report(&format!("--time {range}"))?;
        assert_eq!(
            report.rows()?.iter().filter_map(|row| row["samples"].as_u64()).sum::<u64>(),
            20
        );
    }
    program.shell("$0 report --time 10%,20%").run()?.exits(2)?.stderr_has("START,END").map(drop)
}

fn a_field_that_points_to_a_function_is_named() -> Result {
    let program = Program::build()?;
    program.run("$0 record --unbound -e timer:hrtimer_start sleep 0.01")?;
    for key in ["field:function", "hrtimer_start.function"] {
        let report = program.report(&format!("-s {key}"))?;
        assert!(report.rows()?.iter().any(|row| row["field"] == "hrtimer_wakeup"), "{report}");
    }
    program
        .shell("$0 report -s funktion")
        .run()?
        .exits(2)?
        .stderr_has("expires, function")
        .map(drop)
}

fn each_export_says_where_it_was_measured() -> Result {
    let program = Program::build()?;
    program.record("-g ./work 20 0 0")?;
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease")?;
    for command in [
        "report --header",
        "report --format json",
        "report --format svg",
        "report --format html",
        "report --format pprof | gunzip",
        "script --header",
        "diff perf.data perf.data --format svg",
        "stat --unbound --format json true",
    ] {
        program.run(&format!("$0 {command}"))?.stdout_has(kernel.trim())?;
    }
    Ok(())
}

fn script_goes_whole_through_a_stack_folder() -> Result {
    need::bpf()?;
    let program = Program::build()?;
    let record = perf_irq("record -g --softirq=all -e irq:softirq_entry").dir(program.0.path());
    let load = || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        load::loopback(200)
    };
    record.around(load)?.ok()?;
    let report = program.report("-s context")?;
    assert!(report.rows()?.len() > 1, "only one context ran");
    // inferno takes a tracepoint's fields for a frame, in perf's output too.
    let (script, mut folded) = (program.run("$0 script -F -trace")?.stdout, Vec::new());
    inferno::collapse::perf::Folder::default().collapse(script.as_bytes(), &mut folded)?;
    let counts = str::from_utf8(&folded)?
        .lines()
        .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok());
    assert_eq!(report["samples"], counts.sum::<u64>());
    for options in ["--context-events", "-G"] {
        program
            .run(&format!("$0 script {options}"))?
            .stdout_has("irq:softirq_entry@softirq:NET_RX:")?;
    }
    Ok(())
}

fn a_function_table_is_read_by_its_heading() -> Result {
    let report =
        perf_irq("report --trace trace.csv --func-input functions.csv").dir(fixture("table-order"));
    report.run()?.ok()?.stdout_has(r#""main","main.c",1,100.00%"#).map(drop)
}
