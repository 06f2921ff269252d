//! The scripts that come with perf print the same under both tools.

use perf_irq_tests::{Result, Test, tests};

use crate::support::{Lab, SYSCALLS, stock};

pub fn tests() -> Vec<Test> {
    tests![syscall_counts, failed_syscalls_by_pid, stackcollapse, stat_cpi, perl_failed_syscalls]
}

fn syscall_counts() -> Result {
    let script = stock("python/syscall-counts.py")?;
    let lab = Lab::record(SYSCALLS)?;
    assert!(lab.same(&format!("-s {script}"))?.lines().count() > 10);
    assert!(lab.same(&format!("-s {script} ls"))?.contains("syscall events for ls"));
    Ok(())
}

fn failed_syscalls_by_pid() -> Result {
    let script = stock("python/failed-syscalls-by-pid.py")?;
    assert!(Lab::record(SYSCALLS)?.same(&format!("-s {script}"))?.contains("err = ENOENT"));
    Ok(())
}

fn stackcollapse() -> Result {
    let script = stock("python/stackcollapse.py")?;
    // Given a build id that its cache lacks, perf names nothing in the vDSO.
    let lab =
        Lab::record("--no-buildid -g -e cpu-clock:k dd if=/dev/zero of=/dev/null count=100000")?;
    assert!(lab.same(&format!("-s {script}"))?.contains(";vfs_read"));
    assert!(lab.same(&format!("-s {script} -- --kernel --include-tid"))?.contains("_[k]"));
    Ok(())
}

fn stat_cpi() -> Result {
    let script = stock("python/stat-cpi.py")?;
    let text = Lab::arm64_counts()?.same(&format!("-s {script}"))?;
    assert!(text.lines().count() > 1 && !text.contains("cpi 0.000000"), "{text}");
    Ok(())
}

fn perl_failed_syscalls() -> Result {
    let script = stock("perl/failed-syscalls.pl")?;
    let lab = Lab::record("-e raw_syscalls:sys_exit ls /no/such/file")?;
    assert!(lab.same(&format!("-s {script} ls"))?.contains("\nls "));
    Ok(())
}
