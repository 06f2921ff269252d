//! The files and options of the newest perf, which `cargo xtask test` unpacks as `perf-newest`.

use std::collections::BTreeMap;

use perf_irq_tests::{Cmd, Result, Rows, Test, need, perf_irq, skip, tests};

use crate::program::Program;

const RECORDINGS: [(&str, &str); 4] = [
    ("plain", "-g"),
    ("compressed", "-g -z"),
    ("deferred", "--call-graph fp,defer"),
    ("clocked", "-g -k mono"),
];

pub fn tests() -> Vec<Test> {
    let recorded = RECORDINGS.map(|(name, options)| {
        Test::new(format!("newest_perf::a_{name}_recording_has_perfs_stacks"), move || {
            has_perfs_stacks(options)
        })
    });
    let others = tests![
        a_directory_is_read_as_its_error_says,
        dwarf_samples_keep_their_own_function,
        tool_events_of_a_stored_run_are_read,
        it_reads_our_files,
        each_option_and_command_is_done_or_has_its_advice,
    ];
    recorded.into_iter().chain(others).collect()
}

fn program() -> Result<Program> {
    need::tool("perf-newest")?;
    Program::build()
}

/// How often each stack comes. Outside the kernel and our program, the two may know other names.
fn stacks(script: &str) -> BTreeMap<Vec<&str>, usize> {
    fn name(line: &str) -> &str {
        let is_shared = line.ends_with("kallsyms])") || line.ends_with("/work)");
        line.split_whitespace().nth(1).filter(|_| is_shared).unwrap_or("?")
    }
    let mut stacks = BTreeMap::new();
    for sample in script.split("\n\n").filter(|sample| !sample.trim().is_empty()) {
        let mut stack: Vec<_> = sample.trim().lines().map(name).collect();
        // A task that exits never gets its deferred frames. perf then shows their cookie as a frame.
        if stack.contains(&"do_exit") {
            stack.retain(|frame| *frame != "?");
        }
        *stacks.entry(stack).or_default() += 1;
    }
    stacks
}

fn has_perfs_stacks(options: &str) -> Result {
    let program = program()?;
    let record = program
        .shell(&format!("perf-newest record -q -N -e cpu-clock {options} ./work 20 0 1000"))
        .run()?;
    if record.code != Some(0) && options.contains("defer") {
        return skip("needs a kernel that defers call chains");
    }
    record.ok()?;
    let theirs = program.run("perf-newest script -i perf.data --no-inline -F ip,sym,dso")?.stdout;
    let ours = program.run("$0 script -F ip,sym,dso")?.stdout;
    assert_eq!(stacks(&ours), stacks(&theirs));
    let report = program.report("")?;
    assert_eq!(report["samples"], stacks(&theirs).values().sum::<usize>());
    assert_eq!(report["started_at"].is_string(), options.contains("-k"));
    program.run("$0 report --format folded")?.stdout_has(";main;middle;leaf;").map(drop)
}

fn a_directory_is_read_as_its_error_says() -> Result {
    const ADVICE: &str = "perf inject -i DIRECTORY -o - | perf-irq report -i -";
    let program = program()?;
    program.run("perf-newest record -q -N -a --threads -e cpu-clock -o DIRECTORY ./work 20 0 0")?;
    for path in ["DIRECTORY", "DIRECTORY/data"] {
        program.shell(&format!("$0 report -i {path}")).run()?.exits(2)?.stderr_has(ADVICE)?;
    }
    let piped = ADVICE.replace("perf ", "perf-newest ").replace("perf-irq", "$0");
    let report = program.run(&format!("{piped} --format json"))?.json()?;
    assert_eq!(
        report["samples"],
        program.run("perf-newest script -i DIRECTORY")?.stdout.lines().count()
    );
    Ok(())
}

fn dwarf_samples_keep_their_own_function() -> Result {
    let program = program()?;
    program.run("perf-newest record -q -N -e cpu-clock --call-graph dwarf,1024 ./work 20 0 0")?;
    program.run("$0 script")?.stdout_has(" first+0x")?.stderr_has("are not unwound").map(drop)
}

fn tool_events_of_a_stored_run_are_read() -> Result {
    let program = program()?;
    for (options, has_constant) in [
        ("", false),
        ("-e duration_time,cs,num_cpus_online", true),
        ("-a -e user_time,duration_time,num_cpus_online", true),
    ] {
        let mut record = format!("perf-newest stat record {options} -- sleep 0.1");
        if options.is_empty() {
            // Its default events can't be opened on an Intel CPU that has no PMU.
            record += " || perf-newest stat record -e task-clock,duration_time -- sleep 0.1";
        }
        let theirs = program.run(&record)?;
        let report = program.run("$0 stat report --format json")?.json()?;
        let value = |event| report.rows()?[0].number(&["events", event, "value"]);
        assert_eq!(value("duration_time")?, report.number(&["elapsed_ns"])?, "{report}");
        if has_constant {
            let line = theirs.stderr.lines().find(|line| line.contains("num_cpus_online"));
            let printed = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
            assert_eq!(Some(value("num_cpus_online")?), printed, "{report}");
        }
    }
    Ok(())
}

fn it_reads_our_files() -> Result {
    let program = program()?;
    program.record("-g ./work 20 0 100")?;
    let theirs = program.run("perf-newest script -i perf.data --no-inline -F ip,sym,dso")?.stdout;
    assert_eq!(stacks(&program.run("$0 script -F ip,sym,dso")?.stdout), stacks(&theirs));
    program.run("$0 stat record --unbound -e page-faults true")?;
    program.run("perf-newest stat report -i perf.data")?.stderr_has("page-faults").map(drop)
}

fn each_option_and_command_is_done_or_has_its_advice() -> Result {
    let mut unanswered = Vec::new();
    let mut check = |words: String| {
        // What follows is never reached if the words are refused, and else keeps anything from
        // running. An option may take the first for its value.
        let run = perf_irq(&words).args(["--no-such-option"; 2]).run()?;
        let is_advice = run.stderr.contains("is not offered; ") && run.stderr.lines().count() == 1;
        let (typed, first_line) =
            (words.rsplit(' ').next().unwrap_or_default(), run.stderr.lines().next());
        let is_unknown = first_line.is_some_and(|it| {
            it.contains(&format!("unexpected argument '{typed}'"))
                || it.contains("unrecognized subcommand")
        });
        unanswered.extend((is_unknown && !is_advice).then_some(words));
        Ok::<_, anyhow::Error>(())
    };
    let (mut options, perfs) =
        (std::collections::BTreeSet::new(), [need::tool("perf")?, need::tool("perf-newest")?]);
    for perf in perfs {
        for command in ["stat", "record", "report", "script", "top"] {
            let help = Cmd::new(&perf).args([command, "-h"]).run()?;
            for line in (help.stdout + &help.stderr)
                .lines()
                .filter(|line| line.trim_start().starts_with('-'))
            {
                let names =
                    line.split_whitespace().take(2).take_while(|word| word.starts_with('-'));
                let names = names.filter_map(|name| name.split([',', '[', '=']).next());
                options.extend(names.map(|name| format!("{command} {name}")));
            }
            let subcommands = Cmd::new(&perf).args([command, "--list-cmds"]).run()?.stdout;
            for subcommand in subcommands.split_whitespace() {
                perf_irq(command).args([subcommand, "-h"]).run()?.ok()?;
            }
        }
        let commands = Cmd::new(&perf).arg("--list-cmds").run()?.stdout;
        options.extend(commands.split_whitespace().filter(|it| *it != "help").map(String::from));
    }
    assert!(options.len() > 400, "perf's help was not understood");
    options.into_iter().try_for_each(&mut check)?;
    assert_eq!(unanswered, [""; 0]);
    perf_irq("record -k mono true").run()?.exits(2)?.stderr_has("perf's -k is not offered; ")?;
    perf_irq("stat irq --backend proc --duration 1ms").run()?.ok().map(drop)
}
