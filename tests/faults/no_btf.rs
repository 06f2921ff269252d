//! A kernel whose BTF is hidden, and BTF from files.

use std::fs;
use std::path::Path;

use perf_irq_tests::waiting::Quota;
use perf_irq_tests::{
    Cmd, Context, Result, Rows, Test, binary, ensure, need, perf_irq, scratch_dir, skip, tests,
};

use crate::containers::need_namespaces;
use crate::trial::{STAT, Trial, under, with_mounts, without};

const BTF: &str = "/sys/kernel/btf/vmlinux";
const HIDE: &str = "mount -t tmpfs -o size=4k none /sys/kernel/btf";

pub fn tests() -> Vec<Test> {
    tests![
        counts_are_right_without_btf,
        a_split_that_needs_btf_is_refused_until_a_file_gives_it,
        a_file_that_is_not_this_kernels_btf_is_refused,
        late_blames_nothing_else_for_a_quota_that_it_cannot_read,
        late_needs_no_loopback,
    ]
}

fn hidden() -> Cmd {
    with_mounts(HIDE)
}

fn counts_are_right_without_btf() -> Result {
    need_namespaces()?;
    let container = hidden().words("unshare --pid --fork --mount-proc");
    for wrapper in [hidden(), container, hidden().words(&without("sys_admin"))] {
        Trial::whole(under(wrapper, STAT).words("--by victim"))?.counted_right()?;
    }
    let ended = Trial::whole(under(hidden(), STAT).words("--by callback"))?;
    ended.run.ok()?.stdout_has("process_backlog").map(drop)
}

fn a_split_that_needs_btf_is_refused_until_a_file_gives_it() -> Result {
    need_namespaces()?;
    for split in ["--by device", "--by owner"] {
        let ended = Trial::whole(under(hidden(), STAT).words(split))?;
        ended.refused(&[split]).and_then(|()| ended.refused(&["--btf"]))?;
    }
    let dir = scratch_dir()?;
    under(hidden(), "record --packets true")
        .dir(&dir)
        .run()?
        .exits(1)?
        .stderr_has("--packets needs")?;
    let copy = dir.path().join("vmlinux.btf");
    fs::write(&copy, fs::read(BTF)?)?;
    let named = under(hidden(), STAT).arg("--btf").arg(&copy);
    let usual_place =
        format!("mount -t tmpfs none /boot; cp {BTF} /boot/vmlinux-$(uname -r); {HIDE}");
    for command in [named, under(with_mounts(&usual_place), STAT)] {
        let report = Trial::whole(command.words("--by device"))?.run.ok()?.json()?;
        ensure!(report.rows()?.iter().any(|row| row["device"]["name"] == "lo"), "{report}");
    }
    Ok(())
}

/// This kernel's BTF, with one of its names changed.
fn renamed(name: &str) -> Result<Vec<u8>> {
    let (mut bytes, name) = (fs::read(BTF)?, format!("\0{name}\0"));
    let at = bytes.windows(name.len()).position(|it| it == name.as_bytes());
    bytes[at.context("no such name")? + 1] = b'Z';
    Ok(bytes)
}

fn a_file_that_is_not_this_kernels_btf_is_refused() -> Result {
    need::bpf()?;
    let dir = scratch_dir()?;
    let refused = |path: &Path, why: &str| {
        let run = perf_irq("stat --btf").arg(path).arg("true").run()?;
        run.exits(2)?.stderr_has(why).map(drop)
    };
    for (bytes, why) in [
        (renamed("group_leader")?, "another kernel: this one has task_struct.group_leader"),
        (renamed("hrtimer_start_range_ns")?, "another kernel: this one lacks 1 of its functions"),
        (fs::read(BTF)?[..100_000].into(), "has no BTF"),
        (b"\xfd7zXZ\0".into(), "unpack it"),
        (Vec::new(), "has no BTF"),
    ] {
        fs::write(dir.path().join("file"), bytes)?;
        refused(&dir.path().join("file"), why)?;
    }
    refused(binary(), "has no BTF")?;
    refused(dir.path(), "can't read")?;
    refused(&dir.path().join("missing"), "can't read")
}

fn late_blames_nothing_else_for_a_quota_that_it_cannot_read() -> Result {
    need_namespaces()?;
    let (quota, mut stalls) = (Quota::new("/sys/fs/cgroup")?, None);
    let late = under(hidden(), "late --format json --slower-than 20ms -p");
    let run = late
        .arg(std::process::id().to_string())
        .around(|| quota.stalls(0).map(|it| stalls = Some(it)));
    let lines = run?.ok()?.json_lines()?;
    let check = |stall: &perf_irq_tests::waiting::Stall| {
        stall.check(&lines, "unexplained", "perhaps throttled").map(drop)
    };
    stalls.context("no load")?.iter().try_for_each(check)
}

fn late_needs_no_loopback() -> Result {
    need_namespaces()?;
    if Cmd::new("unshare").words("--net true").run()?.code != Some(0) {
        return skip("needs network namespaces");
    }
    let run =
        under(hidden().words("unshare --net"), "late --format json --duration 200ms").run()?;
    let summary = run.ok()?.json_lines()?.pop().context("no summary")?;
    ensure!(summary.number(&["wakeups"])? > 0, "{summary}");
    ensure!(summary.to_string().contains("polls are not told apart"), "{summary}");
    Ok(())
}
