//! A kernel without BPF. A seccomp filter gives perf-irq the answer that such a kernel would.
#![allow(unsafe_code)]

use std::{io, thread};

use perf_irq::{Backend, Session, WarningKind};
use perf_irq_tests::{
    Cmd, Context, Interrupts, Result, Rows, Test, binary, load, need, perf_irq, scratch_dir, tests,
};

pub fn tests() -> Vec<Test> {
    tests![
        stat_and_top_count_as_proc_does_and_say_so,
        what_proc_cannot_serve_names_the_cause,
        a_budget_passes_only_on_what_proc_counts,
        a_lack_of_rights_is_no_reason_to_fall_back,
        doctor_gives_the_config_lines_that_are_missing,
    ]
}

/// Runs `work` in a thread for which, as for its children, bpf(2) fails with `errno`.
fn bpf_fails_with<T: Send>(errno: i32, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let filtered = || {
        let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut filter = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_bpf as u32),
            step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
            step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
        ];
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: the program and its filter outlive the call.
        match unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) } {
            0 => work(),
            _ => Err(io::Error::last_os_error().into()),
        }
    };
    let ended = thread::scope(|scope| scope.spawn(filtered).join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn stat_and_top_count_as_proc_does_and_say_so() -> Result {
    bpf_fails_with(libc::ENOSYS, || {
        let before = Interrupts::read_softirqs()?;
        let run = perf_irq("stat --format json").around(|| load::loopback(1000))?.ok()?;
        let (report, most) = (run.json()?, Interrupts::read_softirqs()?.since(&before, "NET_RX")?);
        let row = report.row("softirq", "NET_RX")?;
        assert!((950..=most).contains(&row.number(&["calls"])?), "at most {most}: {report}");
        assert!(report["backend"] == "proc" && row["time_ns"].is_null() && row["max_ns"].is_null());
        assert_eq!(report["warning_details"][0]["code"], "counts_only", "{report}");
        perf_irq("stat true").run()?.ok()?.stderr_has("counts only, from /proc")?;

        let top = perf_irq("top -n 1 -d 50ms").run()?.ok()?.stdout_has("CONFIG_BPF_SYSCALL")?;
        assert_eq!(top.stdout.matches("from /proc").count(), 1, "{top}");

        let snapshot = Session::builder().start()?.snapshot()?;
        assert_eq!(snapshot.backend, Backend::Proc);
        assert!(snapshot.warnings.iter().any(|it| it.kind == WarningKind::CountsOnly));
        assert!(Session::builder().no_fallback().start().is_err());
        Ok(())
    })
}

fn what_proc_cannot_serve_names_the_cause() -> Result {
    bpf_fails_with(libc::ENOSYS, || {
        for words in [
            "stat -e cs",
            "stat --by victim",
            "stat --budget max=1s",
            "stat --hist",
            "stat --latency",
            "stat -p 1",
            "stat --irq-thread=all",
            "stat --backend ebpf",
            "top -e cs",
            "trace",
        ] {
            let run = perf_irq(words).words("-- echo ran").run()?.exits(1)?;
            assert!(run.stderr_has("CONFIG_BPF_SYSCALL")?.stdout.is_empty(), "{words}");
        }
        let serve = perf_irq("serve --listen 127.0.0.1:0 --duration 50ms");
        serve.run()?.exits(1)?.stderr_has("CONFIG_BPF_SYSCALL").map(drop)
    })
}

fn a_budget_passes_only_on_what_proc_counts() -> Result {
    bpf_fails_with(libc::ENOSYS, || {
        let stat = |words| perf_irq("stat").words(words).around(|| load::loopback(100));
        stat("--softirq=NET_RX --budget calls=100000000")?.ok()?;
        stat("--softirq=NET_RX --budget calls=50")?.exits(3)?;
        // The default selection holds threads.
        stat("--budget calls=100000000")?.exits(1)?.stderr_has("not proven").map(drop)
    })
}

fn a_lack_of_rights_is_no_reason_to_fall_back() -> Result {
    bpf_fails_with(libc::EPERM, || {
        perf_irq("stat true").run()?.exits(1)?.stderr_has("CAP_BPF").map(drop)
    })
}

fn doctor_gives_the_config_lines_that_are_missing() -> Result {
    need::root()?;
    let (unshare, dir) = (need::tool("unshare")?, scratch_dir()?);
    let fix_with = |config: &str| {
        let script = "mount -t tmpfs none /boot; printf \"$1\" > /boot/config-$(uname -r)
            if [ -e /proc/config.gz ]; then
                printf \"$1\" | gzip > config.gz; mount --bind config.gz /proc/config.gz; rm /boot/*
            fi
            exec \"$0\" doctor --format json";
        let doctor = Cmd::new(&unshare).words("-m sh -ec").arg(script).arg(binary()).arg(config);
        let report =
            bpf_fails_with(libc::ENOSYS, || doctor.dir(dir.path()).run()?.exits(1)?.json())?;
        let checks = report["checks"].as_array().context("checks")?;
        let check = checks.iter().find(|check| check["name"] == "config").context("config")?;
        check["fix"].as_str().map(String::from).with_context(|| format!("a fix in {check}"))
    };
    let small = r"CONFIG_PERF_EVENTS=y\n# CONFIG_BPF_SYSCALL is not set\nCONFIG_FTRACE=y\nCONFIG_KPROBES=y\nCONFIG_KPROBE_EVENTS=y\nCONFIG_BPF_JIT=y\n";
    assert_eq!(
        fix_with(small)?,
        "build the kernel with CONFIG_BPF_SYSCALL=y CONFIG_BPF_EVENTS=y CONFIG_DEBUG_INFO_BTF=y"
    );
    assert!(fix_with(r"CONFIG_BPF_EVENTS=y\n")?.contains("seccomp"));
    assert!(fix_with("")?.contains("CONFIG_BPF_SYSCALL=y CONFIG_PERF_EVENTS=y CONFIG_FTRACE=y"));
    Ok(())
}
