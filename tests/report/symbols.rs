//! A program's functions are found wherever perf finds them.

use perf_irq_tests::{Result, Rows, Test, need, tests};

use crate::program::Program;

pub fn tests() -> Vec<Test> {
    tests![in_mini_debug_info, behind_a_debug_link, in_a_container, under_a_path_that_is_not_utf8]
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
