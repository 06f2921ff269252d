//! Runs every test: units, documentation, end-to-end areas and guests.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result};

use crate::lab;
use crate::shell::{self, Checked, Executable, cargo, checkout};
use crate::tally::Tally;
use crate::timing::{self, Stopwatch};

#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests whose names contain this
    filter: Option<String>,
    /// Leave out the guests
    #[arg(long)]
    no_lab: bool,
    /// Fail, not skip, when a guest or the newest perf can't be had
    #[arg(long, conflicts_with = "no_lab")]
    require_lab: bool,
    /// Skip the tests that need root, rather than ask sudo
    #[arg(long)]
    no_sudo: bool,
}

/// One of its tests needs an idle CPU, so nothing runs beside it.
const QUIET_AREA: &str = "record";

pub fn run(args: Args) -> Result<()> {
    // The host's tests run one at a time and mostly sleep. The guests' builds take what is left,
    // and then the guests.
    let lab_builds = (!args.no_lab).then(|| thread::spawn(lab::prepare_when_idle));
    let filter = Vec::from_iter(args.filter);
    let start = Instant::now();
    // One command for both, or the dependencies are built twice with different features.
    let programs = shell::build(cargo().args(["build", "--bins", "--tests"]))?;
    println!("== the build took {} s", start.elapsed().as_secs());
    let binary = programs.iter().find(|program| program.name == "perf-irq" && !program.is_test);
    let binary = &binary.context("cargo built no perf-irq")?.path;

    let mut path = env::var_os("PATH").unwrap_or_default();
    match lab::newest_perf() {
        Ok(dir) => path.extend([":".as_ref(), dir.as_os_str()]),
        Err(error) if args.require_lab => return Err(error),
        Err(error) => eprintln!("warning: going on without the newest perf: {error:#}"),
    }

    let mut doctests = cargo();
    doctests.args(["test", "--doc", "--no-fail-fast", "--"]).args(&filter);
    let mut tally = count("documentation", &mut doctests)?;

    let test = |program: &Executable| {
        let is_end_to_end = program.package == checkout().join("tests");
        let sudo = is_end_to_end && !args.no_sudo && can_sudo();
        count(&program.name, command(program, binary, &path, sudo)?.args(&filter))
    };
    let tests = programs.iter().filter(|it| it.is_test && it.name != "guest");
    let (quiet, others): (Vec<_>, Vec<_>) = tests.partition(|it| it.name == QUIET_AREA);
    let host_core = Mutex::new(());
    thread::scope(|scope| {
        let in_use = host_core.lock();
        let guests = lab_builds.map(|builds| {
            scope.spawn(|| {
                builds.join().expect("the lab's builds don't panic");
                println!(
                    "== the guests' programs were ready after {} s",
                    start.elapsed().as_secs()
                );
                lab::test(&filter, args.require_lab, &host_core)
            })
        });
        for program in others {
            tally += test(program)?;
        }
        drop(in_use);
        if let Some(guests) = guests {
            tally += guests.join().expect("the lab doesn't panic");
            println!("== the guests were done after {} s", start.elapsed().as_secs());
        }
        anyhow::Ok(())
    })?;
    for program in quiet {
        tally += test(program)?;
    }
    timing::print_slowest_tests();
    println!();
    tally.conclude()
}

/// Whether we aren't root and can become it. This may ask for a password.
fn can_sudo() -> bool {
    !shell::is_root() && shell::as_root("true").is_ok_and(|mut sudo| sudo.run().is_ok())
}

fn command(program: &Executable, binary: &Path, path: &OsStr, sudo: bool) -> Result<Command> {
    // sudo clears the environment, so the variables go through env.
    let mut command = if sudo { shell::as_root("env")? } else { Command::new("env") };
    let variables: [(_, OsString); 3] = [
        ("PERF_IRQ_BIN", binary.into()),
        ("CARGO_MANIFEST_DIR", program.package.clone().into()),
        ("PATH", path.into()),
    ];
    for (name, value) in variables {
        command.arg(OsString::from_iter([format!("{name}=").into(), value]));
    }
    command.arg(&program.path).current_dir(&program.package);
    Ok(command)
}

/// Runs a test program, showing its output as it comes.
fn count(name: &str, command: &mut Command) -> Result<Tally> {
    println!("\n== {name}");
    let (start, mut stopwatch) = (Instant::now(), Stopwatch::new(name));
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut tally = Tally::default();
    for line in BufReader::new(child.stdout.take().context("no pipe")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        tally.read(&line);
        stopwatch.read(&line);
        println!("{line}");
    }
    let cpu_time = timing::cpu_time(&child)?;
    println!("== {name} took {} s, and {} s of CPU", start.elapsed().as_secs(), cpu_time.as_secs());
    tally.ended(child.wait()?.success());
    Ok(tally)
}
