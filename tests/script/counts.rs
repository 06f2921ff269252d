//! Stat files.

use perf_irq_tests::{Result, Test, need, tests};

use crate::support::Lab;

pub fn tests() -> Vec<Test> {
    tests![
        counts_reach_handlers_as_in_perf,
        the_early_signature_gets_seconds_and_nanoseconds,
        any_events_name_can_be_a_handlers,
        contexts_come_apart_or_added_up,
        parameters_with_defaults_keep_them,
    ]
}

fn counts_reach_handlers_as_in_perf() -> Result {
    let script = "
def stat__cs(*arguments): print('cs', arguments)
def stat__cpu_clock(*arguments): pass
def stat__interval(time): print(time)
";
    need::cpus(2)?;
    for how in ["-a -I 20", "-a -A -I 20", "-A -C 1", ""] {
        let lab = Lab::perf(&format!("stat record {how} -e cs,cpu-clock sleep 0.05"))?;
        lab.same("")?;
        assert!(lab.write("s.py", script)?.same("-s s.py")?.starts_with("cs ("));
    }
    Ok(())
}

fn the_early_signature_gets_seconds_and_nanoseconds() -> Result {
    let lab = Lab::arm64_counts()?;
    lab.write("new.py", "def stat__cycles(cpu, thread, time, val, ena, run): print(time, val)")?;
    let old = "def stat__cycles(cpu, sec, nsec, val, ena, run): print(sec * 10**9 + nsec, val)";
    assert_eq!(lab.write("old.py", old)?.ours("-s old.py")?, lab.same("-s new.py")?);
    Ok(())
}

fn any_events_name_can_be_a_handlers() -> Result {
    need::root()?;
    let lab = Lab::empty()?;
    lab.run("stat record --unbound -e page-faults:u true").run()?.ok()?;
    lab.write("s.py", "def stat__page_faults_u(*arguments): print(arguments[3])")?;
    lab.write("exact.py", "globals()['stat__page-faults_u'] = lambda *rest: print(rest[3])")?;
    lab.write("s.pl", r#"sub stat__page_faults_u { print "$_[3]\n" }"#)?;
    let faults = lab.same("-s exact.py")?;
    assert!(faults.trim().parse::<u64>()? > 0);
    assert_eq!([lab.ours("-s s.py")?, lab.ours("-s s.pl")?], [&*faults; 2]);
    Ok(())
}

fn contexts_come_apart_or_added_up() -> Result {
    let lab = Lab::softirq_counts()?;
    let reports = lab.run("stat report --format json").run()?.ok()?.json_lines()?;
    let rows = reports.iter().filter_map(|report| report["rows"].as_array()).flatten();
    let cycles = |row: &serde_json::Value| row["events"]["cycles"]["value"].as_u64().unwrap_or(0);
    let all: u64 = rows.clone().map(cycles).sum();
    let network: u64 = rows.filter(|row| row["name"] == "NET_RX").map(cycles).sum();
    assert!(0 < network && network <= all);

    let total = |script: &str| -> Result<u64> {
        let printed = lab.write("s.py", script)?.ours("-s s.py")?;
        Ok(printed.lines().map(str::parse::<u64>).sum::<std::result::Result<_, _>>()?)
    };
    let summed = "
last = {}
def stat__cycles(cpu, thread, time, val, ena, run): last[cpu] = val
def stat__interval(time): print(*last.values())
";
    let apart = "
def stat__cycles(cpu, thread, time, val, ena, run, context):
    print(val if (context.kind, context.name) == ('softirq', 'NET_RX') else 0)
";
    assert_eq!((total(summed)?, total(apart)?), (all, network));
    Ok(())
}

fn parameters_with_defaults_keep_them() -> Result {
    let script = "
def stat__cycles(cpu, thread, time, val, ena, run, scale=1): print(val, scale)
def stat__interval(time, unit='ns'): print(time, unit)
";
    let text = Lab::arm64_counts()?.write("s.py", script)?.same("-s s.py")?;
    assert!(text.contains(" 1\n") && text.ends_with(" ns\n"), "{text}");
    Ok(())
}
