//! With no script, the text is perf's.

use perf_irq_tests::{Cmd, Result, Test, binary, load, need, tests};

use crate::support::{Lab, SYSCALLS};

pub fn tests() -> Vec<Test> {
    tests![
        tracepoints_print_as_in_perf,
        samples_and_call_chains_print_as_in_perf,
        chosen_fields_and_filters_are_perfs,
        group_reads_become_samples_of_each_counter,
        switches_print_as_in_perf,
        files_of_older_perfs_print_as_in_perf,
        a_pipe_is_read_from_standard_input,
        perfs_files_get_contexts_from_the_irq_tracepoints,
        our_files_have_a_context_for_every_sample,
        a_tasks_name_cannot_act_on_the_terminal,
    ]
}

fn tracepoints_print_as_in_perf() -> Result {
    let events = "raw_syscalls:*,sched:sched_switch,sched:sched_process_exec,kmem:kmalloc";
    let text = Lab::record(&format!("-e {events} sleep 0.01"))?.same("")?;
    for part in ["prev_state=S", "gfp_flags=GFP_KERNEL", "filename=/", "sys_enter: NR"] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    Ok(())
}

fn samples_and_call_chains_print_as_in_perf() -> Result {
    let lab = Lab::record("-g -e cs:k -c 1 sleep 0.01")?;
    assert!(lab.same("--max-stack 4")?.contains("schedule+0x"));
    lab.same("-G --ns")?;
    lab.same("-F comm,ip,dso").map(drop)
}

fn chosen_fields_and_filters_are_perfs() -> Result {
    let lab = Lab::record(&format!("--sample-cpu {SYSCALLS}"))?;
    for words in ["-F pid,tid,cpu,time", "-F +pid,-comm", "-F trace:misc,period,ip,sym", "-c ls"] {
        lab.same(words)?;
    }
    assert_eq!(lab.ours("--pid 1")?, "");
    lab.run("script -F addr").run()?.exits(2)?.stderr_has("perf record -d")?;
    lab.run("script -F comm,nothing").run()?.exits(2)?.stderr_has("choose from comm")?;
    lab.run("script -F comm,+pid").run()?.exits(2)?.stderr_has("+ or -").map(drop)
}

fn group_reads_become_samples_of_each_counter() -> Result {
    let text = Lab::record("-e {cs,page-faults}:S -c 1 sleep 0.01")?.same("-F period,event")?;
    assert!(text.contains("page-faults"), "{text}");
    Ok(())
}

fn switches_print_as_in_perf() -> Result {
    let lab = Lab::record("--switch-events -e cs sleep 0.01")?;
    let text = lab.same("-F tid,time,event --show-switch-events --show-task-events")?;
    assert!(text.contains("PERF_RECORD_SWITCH OUT") && text.contains("PERF_RECORD_EXIT"));
    Ok(())
}

fn files_of_older_perfs_print_as_in_perf() -> Result {
    for name in ["raw-3.4", "group_desc-4.14", "ctx_switch_namespaces-4.14"] {
        let file = need::shared(format!("data/perf-data/{name}.data"))?;
        let lab = Lab::empty()?;
        std::fs::copy(file, lab.path("perf.data"))?;
        lab.same("")?;
    }
    Ok(())
}

fn a_pipe_is_read_from_standard_input() -> Result {
    need::root()?;
    let lab = Lab::empty()?;
    lab.write("ends.py", "def sched__sched_process_exit(*event): print('ended', event[8])")?;
    let pipeline = "\"$1\" record -e sched:sched_process_exit -o - true | \"$2\" script -s ends.py";
    let shell = Cmd::new("sh").args(["-c", pipeline, "sh"]).arg(need::tool("perf")?).arg(binary());
    assert_eq!(shell.dir(lab.path("")).run()?.ok()?.stdout, "ended true\n");
    Ok(())
}

fn perfs_files_get_contexts_from_the_irq_tracepoints() -> Result {
    need::root()?;
    let lab = Lab::empty()?;
    let events = "irq:softirq_entry,irq:softirq_exit,net:netif_receive_skb,net:net_dev_queue";
    let record = Cmd::new(need::tool("perf")?).words("record -N --no-bpf-event -a -m 2048 -e");
    record.arg(events).dir(lab.path("")).around(|| load::loopback(20))?.ok()?;
    let text = lab.ours(&format!("-F context,event --pid {}", std::process::id()))?;
    let count = |words: [&str; 2]| text.lines().filter(|l| l.split_whitespace().eq(words)).count();
    assert!(count(["softirq:NET_RX", "net:netif_receive_skb:"]) >= 20, "{text}");
    assert_eq!(count(["task", "net:netif_receive_skb:"]), 0, "{text}");
    assert!(count(["task", "net:net_dev_queue:"]) >= 20, "{text}");
    Ok(())
}

fn our_files_have_a_context_for_every_sample() -> Result {
    need::bpf()?;
    let lab = Lab::empty()?;
    let record = lab.run("record --softirq=NET_RX -e cpu-clock -F 10000");
    record.around(|| load::loopback(20_000))?.ok()?;
    let text = lab.same("-F tid,cpu,time,period,event,ip")?;
    assert!(text.lines().all(|line| line.contains("cpu-clock@softirq:NET_RX")), "{text}");
    let samples = text.lines().count();
    assert_eq!(lab.ours("-F context,event")?.matches("softirq:NET_RX cpu-clock:").count(), samples);

    lab.write("c.py", "def process_event(d): print(d['ev_name'], d['irq_context'].name)")?;
    lab.write(
        "c.pl",
        "use Perf::Trace::Context; sub process_event { print irq_context()->{name} }",
    )?;
    assert_eq!(lab.ours("-s c.py")?, "cpu-clock NET_RX\n".repeat(samples));
    assert_eq!(lab.ours("-s c.pl")?, "NET_RX".repeat(samples));
    Ok(())
}

fn a_tasks_name_cannot_act_on_the_terminal() -> Result {
    let programs = Lab::empty()?;
    let program = programs.path("a\x1b[2J");
    std::os::unix::fs::symlink(need::tool("true")?, &program)?;
    let lab = Lab::record(&format!("-e sched:sched_process_exit {}", program.display()))?;
    let text = lab.ours("")?;
    assert!(!text.contains('\x1b') && text.contains(r"comm=a\x1b[2J"), "{text:?}");
    Ok(())
}
