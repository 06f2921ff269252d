//! The commands of the README and the tutorial, typed as they stand.

use std::time::Duration;

use perf_irq_tests::{Interrupts, Result, Test, ensure, need, readme, scratch_dir, tests};

pub fn tests() -> Vec<Test> {
    tests![
        each_command_ends_by_itself_with_an_answer,
        the_tutorial_can_be_followed,
        without_line_8_the_example_says_where_to_look
    ]
}

fn each_command_ends_by_itself_with_an_answer() -> Result {
    need::bpf()?;
    let directory = scratch_dir()?;
    let commands = readme::commands();
    ensure!(commands.len() > 15, "{commands:#?}");
    // A guest runs these two, since not every machine has an RTC and lets functions be probed.
    for command in commands.iter().filter(|it| !it.contains("hwclock") && !it.contains("--inside"))
    {
        // A real exporter may have the default port.
        let command = command.replace(" serve ", " serve --listen 127.0.0.1:0 ");
        let run =
            readme::typed(&command).dir(directory.path()).timeout(Duration::from_secs(60)).run()?;
        let is_verdict =
            ["--budget", "diagnose"].iter().any(|it| command.contains(it)) && run.code == Some(3);
        ensure!(run.code == Some(0) || is_verdict, "{run}");
        ensure!(!run.stdout.is_empty() || !run.stderr.is_empty(), "{run}");
    }
    Ok(())
}

fn the_tutorial_can_be_followed() -> Result {
    need::bpf()?;
    let directory = scratch_dir()?;
    let commands = readme::tutorial_commands();
    // For each command, some text that the tutorial's output has on any machine.
    let expected =
        ["measurable", "p99", "cause", "BLOCK", "VICTIM", "3 runs", "3 runs", "spread", "budget"];
    ensure!(commands.len() == expected.len(), "{commands:#?}");
    for (command, text) in commands.iter().zip(expected) {
        let command = command.replace("count=2000", "count=200").replace("=5us", "=1ns");
        let run = readme::typed(&command).dir(directory.path()).run()?;
        let run = run.exits(if command.contains("--budget") { 3 } else { 0 })?;
        ensure!(run.stdout.contains(text) || run.stderr.contains(text), "{run}");
    }
    Ok(())
}

fn without_line_8_the_example_says_where_to_look() -> Result {
    need::bpf()?;
    if Interrupts::read()?.line("8").is_ok() {
        return perf_irq_tests::skip("needs a machine without line 8");
    }
    let run = readme::typed(&readme::command_with("--hardirq=8")?).run()?;
    run.exits(2)?.stderr_has("no interrupt line matches \"8\"")?.stderr_has("list irqs").map(drop)
}
