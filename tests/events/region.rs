//! `perf_core::Region`, on the real kernel.

use perf_core::Region;
use perf_irq_tests::{Result, Test, ensure, need, tests};

pub fn tests() -> Vec<Test> {
    tests![counts_only_while_enabled_and_only_this_thread]
}

const CALLS: &str = "syscalls:sys_enter_getppid";

fn call(times: u64) {
    (0..times).for_each(|_| _ = rustix::process::getppid());
}

fn counts_only_while_enabled_and_only_this_thread() -> Result {
    need::root()?;
    let mut region = Region::new(&format!("task-clock,{CALLS}"))?;
    call(1);
    ensure!(region.read()?.get(CALLS) == Some(0));
    for times in [10, 200] {
        region.enable()?;
        call(times);
        region.disable()?;
        call(3000);
    }
    ensure!(region.read()?.get(CALLS) == Some(210));

    let ((), counts) = region.measure(|| {
        call(7);
        std::thread::scope(|scope| _ = scope.spawn(|| call(50)));
    })?;
    ensure!(counts.get(CALLS) == Some(7) && counts.get("task-clock") > Some(0), "{counts:?}");
    ensure!(!counts.is_scaled());
    Ok(())
}
