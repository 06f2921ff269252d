//! A program's functions are found wherever perf finds them.

use perf_irq_tests::{Cmd, Result, Rows, Test, binary, need, perf_irq, tests};

use crate::fixture;
use crate::program::Program;

pub fn tests() -> Vec<Test> {
    tests![
        in_mini_debug_info,
        behind_a_debug_link,
        in_a_container,
        under_a_path_that_is_not_utf8,
        in_a_kcore_directory,
        never_in_another_kernel_unwarned
    ]
}

/// perf gives 54.90%, which is 56 of 102 samples.
fn in_a_kcore_directory() -> Result {
    for path in ["kcore.data", "kcore.data/data"] {
        let run = perf_irq("report -s symbol --format json -i").arg(fixture(path)).run()?.ok()?;
        let report = run.json()?;
        let top = &report.rows()?[0];
        assert!(top["symbol"] == "rep_stos_alternative" && top["samples"] == 56, "{report}");
        assert!(report["samples"] == 102 && run.stderr.is_empty(), "{run}");
    }
    Ok(())
}

/// `perf inject` leaves out the build ids, and writes the release of the kernel that it runs on.
fn never_in_another_kernel_unwarned() -> Result {
    need::tool("perf")?;
    let line = "perf inject -f -i kcore.data -o - | \"$0\" report -i -";
    let run = Cmd::new("sh").arg("-c").arg(line).arg(binary()).dir(fixture("")).run()?.ok()?;
    assert!(
        run.stderr.contains("--kallsyms") || run.stderr.contains("shows no addresses"),
        "{run}"
    );
    Ok(())
}

fn is_named(program: &Program) -> Result {
    let report = program.report("-s symbol")?;
    assert_eq!(report.rows()?[0]["symbol"], "first", "{report}");
    Ok(())
}

fn stripped(and_then: &str) -> Result {
    let program = Program::build()?;
    need::tool("objcopy").and(need::tool("xz"))?;
    program.run(&format!("objcopy --only-keep-debug work symbols; strip work; {and_then}"))?;
    program.record("./work 50 0 0")?;
    is_named(&program)
}

fn in_mini_debug_info() -> Result {
    stripped("xz symbols; objcopy --add-section .gnu_debugdata=symbols.xz work; rm symbols.xz")
}

fn behind_a_debug_link() -> Result {
    stripped("objcopy --add-gnu-debuglink=symbols work; mkdir .debug; mv symbols .debug")
}

/// Outside the container, its path leads to another program.
fn in_a_container() -> Result {
    let program = Program::build()?;
    need::tool("unshare")?;
    let inside = "mount --bind work service; echo mounted; exec ./service 1000000 0 0";
    let mut container = program
        .shell(&format!("cp /bin/true service; exec unshare -m sh -ec '{inside}'"))
        .spawn()?;
    container.wait_for("mounted")?;
    program.record(&format!("-p {} --duration 500ms", container.pid()))?;
    is_named(&program)
}

fn under_a_path_that_is_not_utf8() -> Result {
    let program = Program::build()?;
    program.run(r"mv work w$(printf '\366')rk")?;
    program.record("./w*rk 50 0 0")?;
    is_named(&program)
}
