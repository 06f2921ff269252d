//! What a container takes away. Each case has namespaces of its own.

use std::process::ExitCode;

use perf_irq_tests::{
    Cmd, Result, Rows, Run, Test, load, need, perf_irq, scratch_dir, skip, tests,
};

use crate::trial::{DATAGRAMS, STAT, Trial, under, with_mounts, without};

/// With this argument the test program only sends datagrams, as a process inside the container.
pub const SEND: &str = "--send-datagrams";

const NO_TRACEFS: &str = "for dir in /sys/kernel/tracing /sys/kernel/debug; do \
                          [ ! -d $dir ] || mount -t tmpfs -o size=4k none $dir; done";

pub fn tests() -> Vec<Test> {
    tests![
        counting_needs_no_tracefs,
        a_tracepoint_mounts_tracefs_or_says_how,
        hidden_kernel_files_are_named,
        counts_are_right_in_a_pid_namespace,
        victims_have_the_namespaces_ids,
        a_pid_means_the_namespaces_process,
        a_recording_does_not_take_outsiders_for_the_idle_task,
        another_namespaces_proc_is_not_taken_for_ours,
    ]
}

pub fn send() -> ExitCode {
    eprintln!("sender {}", std::process::id());
    if load::loopback(DATAGRAMS).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn need_namespaces() -> Result {
    need::bpf()?;
    need::tool("setpriv")?;
    let run = Cmd::new(need::tool("unshare")?).words("--pid --fork --mount-proc true").run()?;
    if run.code == Some(0) { Ok(()) } else { skip("needs mount and pid namespaces") }
}

fn own_pids() -> Cmd {
    Cmd::new("unshare").words("--pid --fork --mount-proc")
}

fn counting_needs_no_tracefs() -> Result {
    need_namespaces()?;
    let container = with_mounts(NO_TRACEFS).words(&without("sys_admin"));
    Trial::whole(under(container, STAT))?.counted_right().map(drop)
}

fn a_tracepoint_mounts_tracefs_or_says_how() -> Result {
    need_namespaces()?;
    let words = format!("{STAT} -e net:netif_receive_skb");
    let ended = Trial::whole(under(with_mounts(NO_TRACEFS), &words))?;
    ended.counted_right()?;
    let path = ["events", "net:netif_receive_skb", "value"];
    assert!(ended.run.json()?.row("softirq", "NET_RX")?.number(&path)? >= DATAGRAMS);

    let unable = with_mounts(NO_TRACEFS).words(&without("sys_admin"));
    Trial::whole(under(unable, &words))?.refused(&["mount -t tracefs"])
}

fn hidden_kernel_files_are_named() -> Result {
    need_namespaces()?;
    for (path, hide) in [
        ("/sys/kernel", "mount -t tmpfs -o size=4k none"),
        // As container runtimes mask it.
        ("/proc/interrupts", "mount --bind /dev/null"),
    ] {
        let ended = Trial::whole(under(with_mounts(&format!("{hide} {path}")), STAT))?;
        match ended.expected {
            Some(_) => drop(ended.counted_right()?),
            None => ended.refused(&[path])?,
        }
    }
    Ok(())
}

fn counts_are_right_in_a_pid_namespace() -> Result {
    need_namespaces()?;
    // The second keeps the /proc of the namespace outside, where our id is another process's.
    for container in [own_pids(), Cmd::new("unshare").words("--pid --fork")] {
        Trial::whole(under(container, STAT).words("--by victim"))?.counted_right()?;
    }
    Ok(())
}

/// A kernel may leave some of a sender's softirqs to ksoftirqd.
fn check_sender_is_the_victim(run: &Run) -> Result {
    let sender = run.stderr.lines().find_map(|line| line.strip_prefix("sender ")?.parse().ok());
    let report = run.json()?;
    let rows = report.rows()?.iter().filter(|row| row["victim"]["pid"].as_u64() == sender);
    let calls = rows.map(|row| row.number(&["calls"])).sum::<Result<u64>>()?;
    assert!(sender.is_some() && calls >= DATAGRAMS / 2, "{calls} calls hit the sender in {run}");
    Ok(())
}

fn victims_have_the_namespaces_ids() -> Result {
    need_namespaces()?;
    let command = under(own_pids(), STAT).words("--by victim --").arg(std::env::current_exe()?);
    let run = command.arg(SEND).run()?.ok()?;
    check_sender_is_the_victim(&run)
}

fn a_recording_does_not_take_outsiders_for_the_idle_task() -> Result {
    need_namespaces()?;
    let dir = scratch_dir()?;
    let words = "record --softirq=NET_RX -e net:netif_receive_skb -c 1";
    Trial::whole(under(own_pids(), words).dir(&dir))?.run.ok()?.stderr_has("pid namespace")?;
    let report = perf_irq("report --sort comm").dir(&dir).run()?.ok()?;
    let report = report.stderr_has("pid namespace")?.stdout_has("idle-or-outside")?;
    assert!(!report.stdout.contains("swapper"), "{report}");
    Ok(())
}

fn another_namespaces_proc_is_not_taken_for_ours() -> Result {
    need_namespaces()?;
    let container = Cmd::new("unshare").words("--pid --fork");
    let run = under(container, "stat --unbound -p 1 true").run()?;
    run.exits(1)?.stderr_has("/proc does not list").map(drop)
}

fn a_pid_means_the_namespaces_process() -> Result {
    need_namespaces()?;
    let dir = scratch_dir()?;
    let script = format!(
        "mkfifo go done; (read -r line <go; exec \"$0\" {SEND} >done) & \
         exec \"$@\" --by victim -p $! -- sh -c 'echo >go; cat done'"
    );
    let container = own_pids().words("sh -c").arg(script).arg(std::env::current_exe()?);
    let run = under(container, STAT).dir(&dir).run()?.ok()?;
    assert_eq!(run.json()?.rows()?.len(), 1, "{run}");
    check_sender_is_the_victim(&run)
}
