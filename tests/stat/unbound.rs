//! `--unbound` and `--outside-irq`, against `perf stat`.

use perf_irq_tests::{Cmd, Result, Rows, Test, load, need, perf_irq, tests};
use serde_json::Value;

/// It makes exactly 1000 writes, of 3 bytes each.
pub const WRITES: &str = "dd if=/dev/zero of=/dev/null bs=3 count=1000 status=none";

pub fn tests() -> Vec<Test> {
    tests![
        counts_equal_perfs,
        separated_fields_are_perfs,
        json_keys_are_perfs,
        a_filter_binds_to_the_event_before_it,
        a_run_ends_with_the_process_that_it_counts,
        outside_leaves_softirqs_out,
    ]
}

/// perf's standard error, and ours, for the same options.
fn both(options: &str) -> Result<[String; 2]> {
    need::root()?;
    let run = |command: Cmd| Ok(command.words(options).words(WRITES).run()?.ok()?.stderr);
    // With -I, perf prints nothing if the workload has ended before its first look.
    let mut attempts = (0..20).map(|_| run(Cmd::new(need::tool("perf")?).arg("stat")));
    let perfs = attempts.find(|text: &Result<String>| !matches!(text.as_deref(), Ok("")));
    Ok([perfs.transpose()?.unwrap_or_default(), run(perf_irq("stat --unbound"))?])
}

fn counts_equal_perfs() -> Result {
    let counts = both("-x, -e syscalls:sys_enter_write,syscalls:sys_enter_read")?.map(|text| {
        // perf may grumble about a tracepoint's format first.
        let counts = text.lines().filter(|line| line.contains(','));
        counts.map(|line| line.split(',').take(3).collect::<Vec<_>>().join(",")).collect::<Vec<_>>()
    });
    assert_eq!(counts[0], counts[1]);
    assert_eq!(counts[1][0], "1000,,syscalls:sys_enter_write");
    Ok(())
}

const LAYOUTS: [&str; 6] = ["", "-r 2", "-a -A", "-a --per-core", "-a --per-socket", "-I 100000"];

/// Each field with its digits taken out, and a rate without its prefix.
fn shape(text: &str) -> String {
    let text = text.replace("K/sec", "/sec").replace("M/sec", "/sec");
    text.replace(|c: char| c.is_ascii_digit(), "")
}

fn separated_fields_are_perfs() -> Result {
    for layout in LAYOUTS {
        let [perfs, ours] = both(&format!("-x, -e task-clock,page-faults,cycles {layout}"))?;
        assert_eq!(shape(&perfs), shape(&ours), "{layout}");
    }
    Ok(())
}

fn json_keys_are_perfs() -> Result {
    for layout in LAYOUTS {
        let [perfs, ours] = both(&format!("-j -e task-clock,page-faults {layout}"))?;
        assert_eq!(shape(&perfs), shape(&ours), "{layout}");
        assert!(ours.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    }
    Ok(())
}

fn a_filter_binds_to_the_event_before_it() -> Result {
    need::root()?;
    let write = "-e syscalls:sys_enter_write";
    let options =
        format!("stat --unbound -x, {write} --filter count==4 {write} {write} --filter count==3");
    let run = perf_irq(&options).words(WRITES).run()?.ok()?;
    let counts: Vec<_> = run.stderr.lines().filter_map(|line| line.split(',').next()).collect();
    assert_eq!(counts, ["0", "1000", "1000"]);
    Ok(())
}

fn a_run_ends_with_the_process_that_it_counts() -> Result {
    need::root()?;
    let mut target =
        Cmd::new("sh").arg("-c").arg(format!("read -r line; exec {WRITES}")).spawn()?;
    let options = "stat --unbound -e syscalls:sys_enter_write -I 10 --summary --format json -p";
    let mut counting = perf_irq(options).arg(target.pid().to_string()).spawn()?;
    counting.wait_for("schema")?;
    target.write("\n")?;
    let reports = counting.wait()?.ok()?.json_lines()?;
    let summary = reports.last().expect("a summary");
    assert_eq!(summary["rows"][0].number(&["events", "syscalls:sys_enter_write", "value"])?, 1000);
    Ok(())
}

fn outside_leaves_softirqs_out() -> Result {
    need::bpf()?;
    need::root()?;
    // Loopback receives in NET_RX, and sends outside it.
    let options =
        "stat --outside-irq -e net:netif_receive_skb,syscalls:sys_enter_sendto --format json -p";
    let run =
        perf_irq(options).arg(std::process::id().to_string()).around(|| load::loopback(2000))?;
    let row = &run.ok()?.json()?["rows"][0];
    assert_eq!(row["context"], "outside");
    assert_eq!(row.number(&["events", "syscalls:sys_enter_sendto", "value"])?, 2000);
    assert_eq!(row.number(&["events", "net:netif_receive_skb", "value"])?, 0);
    Ok(())
}
