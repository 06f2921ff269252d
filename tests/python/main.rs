//! End-to-end tests of the `perf_irq` wheel, installed in a fresh virtual environment.
//!
//! Each `test_*` function of the Python files here runs as one test, in an interpreter of its own.

mod wheel;

use std::path::Path;
use std::time::Duration;

use perf_irq_tests::example::check_before_and_after;
use perf_irq_tests::load::Disk;
use perf_irq_tests::{
    Cmd, Interrupts, Result, Test, binary, checkout, need, run_tests, skip, tests,
};

/// The first test that runs builds the wheel.
const WITH_BUILD: Duration = Duration::from_secs(900);
/// The status with which a Python test says that it can't run here.
const SKIPPED: i32 = 77;

fn source(name: &str) -> std::path::PathBuf {
    checkout().join("tests/python").join(name)
}

fn python_tests(module: &'static str) -> Vec<Test> {
    let text = std::fs::read_to_string(source(&format!("{module}.py"))).expect("it is checked in");
    let names = text.lines().filter_map(|line| line.strip_prefix("def test_")?.split_once('('));
    let test = |(name, _): (&str, _)| {
        let code = format!("import {module}; {module}.test_{name}()");
        Test::new(format!("{module}::{name}"), move || run_python(&code))
    };
    names.map(test).collect()
}

fn run_python(code: &str) -> Result {
    need::root()?;
    let directory = tempfile::tempdir()?;
    let python = wheel::python()?.args(["-B", "-c", code]).dir(directory.path());
    let run = python.env("PYTHONPATH", source("")).env("PERF_IRQ_BIN", binary()).run()?;
    if run.code == Some(SKIPPED) { skip(run.stdout.trim()) } else { run.ok().map(drop) }
}

fn the_wheel_counts_real_disk_interrupts() -> Result {
    const READS: u64 = 500;
    const CODE: &str = "
import subprocess, sys, perf_irq
assert perf_irq.__file__.startswith(sys.prefix)
with perf_irq.Session(irq=int(sys.argv[1]), events='irq:softirq_raise') as session:
    subprocess.run(sys.argv[2:], check=True)
[row] = session.rows
print(row['name'], row['calls'], row['irq:softirq_raise.state'], row['time_ns'] > 0)
";
    need::bpf()?;
    let (disk, python) = (Disk::find()?, wheel::python()?);
    let before = Interrupts::read()?;
    let run =
        python.args(["-c", CODE, disk.irq()]).args(disk.workload(READS)).dir("/").run()?.ok()?;
    let ceiling = Interrupts::read()?.since(&before, disk.irq())?;
    let words: Vec<_> = run.stdout.split_whitespace().collect();
    assert_eq!([words[0], words[2], words[3]], [disk.handler(), "counted", "True"]);
    // Other reads on the machine can share an interrupt with ours.
    assert!((READS / 2..=ceiling).contains(&words[1].parse()?), "at most {ceiling}: {run}");
    Ok(())
}

fn a_short_script_samples_stores_compares_traces_and_judges() -> Result {
    const SCRIPT: &str = "perf-py/examples/before_and_after.py";
    need::bpf()?;
    let directory = tempfile::tempdir()?;
    let run = wheel::python()?.arg(checkout().join(SCRIPT)).dir(directory.path()).run()?.ok()?;
    let number_after = |start| {
        let rest = run.stdout.lines().find_map(|line| line.strip_prefix(start))?;
        rest.split(' ').next()?.parse::<f64>().ok()
    };
    assert!(number_after("traced: ") >= Some(950.0), "{run}");
    assert!(number_after("over budget: NET_RX calls ") >= Some(950.0), "{run}");
    assert_eq!(run.stdout.matches("over budget").count(), 1, "{run}");
    check_before_and_after(SCRIPT, &run.stdout, directory.path())
}

/// Python checks the names that it is given here against the command's JSON for the same run.
fn every_figure_of_the_table_reaches_python() -> Result {
    let figures = perf_irq::internal::Figure::ALL.iter().chain(perf_irq::internal::Figure::LATENCY);
    let names: Vec<_> = figures.map(|figure| figure.name).collect();
    run_python(&format!("import results; results.check_figures({names:?})"))
}

/// Both modules watch at once, so they must see the very same events.
fn a_task_watcher_sees_what_it_sees_with_linuxs_module() -> Result {
    const DEBIAN_PYTHON: &str = "/usr/bin/python3";
    need::root()?;
    if Cmd::new(need::file(DEBIAN_PYTHON)?).args(["-c", "import perf"]).run()?.code != Some(0) {
        return skip("needs Linux's perf module for /usr/bin/python3");
    }
    let original = std::fs::read_to_string(source("watch_tasks.py"))?;
    let changed = original.replacen("\nimport perf\n", "\nfrom perf_irq import perf\n", 1);
    assert_ne!(original, changed);

    let mut shell =
        Cmd::new("sh").args(["-c", "echo held; read _; /bin/true; ls / | cat"]).spawn()?;
    shell.wait_for("held")?;
    let watch = |python: Cmd, code: &str| -> Result<_> {
        let command = python.args(["-c", code, &shell.pid().to_string()]).dir(Path::new("/"));
        let mut watcher = command.spawn()?;
        watcher.wait_for("watching")?;
        Ok(watcher)
    };
    let watchers = [watch(Cmd::new(DEBIAN_PYTHON), &original)?, watch(wheel::python()?, &changed)?];
    shell.write("\n")?;
    let [theirs, ours] = watchers.map(|watcher| watcher.wait()?.ok());
    let (theirs, ours) = (theirs?.stdout, ours?.stdout);
    assert_eq!(ours, theirs);
    let count = |kind| ours.matches(&format!("type: {kind}")).count();
    assert_eq!(["fork", "comm", "exit"].map(count), [3, 3, 4], "{ours}");
    Ok(())
}

fn main() -> std::process::ExitCode {
    let groups = [
        tests![
            the_wheel_counts_real_disk_interrupts,
            a_short_script_samples_stores_compares_traces_and_judges,
            every_figure_of_the_table_reaches_python,
            a_task_watcher_sees_what_it_sees_with_linuxs_module
        ],
        python_tests("delays"),
        python_tests("results"),
        python_tests("sessions"),
        python_tests("stand_in"),
        python_tests("trials"),
    ];
    let status =
        run_tests(groups.map(|group| group.into_iter().map(|t| t.timeout(WITH_BUILD)).collect()));
    wheel::remove();
    status
}
